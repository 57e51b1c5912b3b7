//! What each slash command does. Only an [`Invocation`], which holds a `Typed`, gets here.

mod authority;
mod budget;
mod changes;
mod context;
mod daemon;
mod effort;
mod hooks;
mod inspect;
mod jobs;
mod lab;
mod marks;
mod mcp;
mod memory;
mod plugins;
mod sessions;
mod settings;
mod side;
mod tools;
mod trace;
mod tunables;
mod warmth;
mod words;

pub(super) use self::lab::Promotion;
use vouchsafe_common::text::clip;

use self::words::first_word;
use super::app::{App, Exit};
use super::draw::{Mode, Role};
use super::work::Queued;
use crate::commands::{Command, Invocation, help};
use crate::config::UsageError;
use crate::session::{Request, SessionError, Work};
use crate::undo::Direction;
use crate::views::{Agents, Chain, Context, Cost, Skills, Stats, Status, Usage, Workflows};

type Done = Result<(), SessionError>;

const BUSY: &str = "A turn is running. Press Esc to interrupt it first.";
const INIT: &str = "Study this repository and write an AGENTS.md at its root for a coding agent \
    that is new to it: what the project is, how to build it, test it and run one test, how the \
    code is laid out, and the conventions that the code does not make obvious. Check each command \
    against the repository, and keep the file under 60 lines. If there is an AGENTS.md or \
    CLAUDE.md already, improve it and keep what is still true.";

impl App {
    pub(super) fn dispatch(&mut self, invocation: Invocation) {
        let hidden = invocation.may_hold_a_key();
        let (command, argument, typed) = invocation.into_parts();
        let name = format!("/{}", command.name());
        let pen = self.feed.pen;
        self.feed.gap();
        let shown = if hidden { String::new() } else { clip(&argument, 300) };
        let echo = pen.span(Role::Person, format!("{name} {shown}").trim_end());
        self.feed.print(pen.marked(Role::Person, ">", vec![echo]));
        let by = typed.into_grantor(&name);
        let words = argument.trim();
        // So that the command sees every change that was asked for before it.
        let wants_help = ["help", "--help", "-h"].iter().any(|it| words.eq_ignore_ascii_case(it));
        let (command, words) =
            if wants_help { (Command::Help, command.name()) } else { (command, words) };
        let ready = self.settle().and_then(|()| self.require_input(command, words));
        let done = ready.and_then(|()| match command {
            _ if !command.argument().admits(words) => Err(usage(command)),
            Command::Status => self.show(&Status::of(&self.stored()?)?),
            Command::Permissions => self.permissions(words, by),
            Command::Activity => self.activity(words),
            Command::Context if words.is_empty() => {
                self.show(&Context::of(&self.launch.dirs.store(), &self.session.id)?)
            }
            Command::Context => self.pin(words, by),
            Command::Compact => self.compact(words),
            Command::Chain => self.show(&Chain::of(&self.stored()?)?),
            Command::Rewind => self.rewind(words),
            Command::Connections => self.connections(),
            Command::Models => self.list_models(),
            Command::Ping => self.ping(words),
            Command::Usage => self.show(&Usage::of(&self.stored()?)?),
            Command::Cost => self.show(&Cost::of(&self.stored()?)?),
            Command::Stats => self.show(&Stats::of(&self.stored()?)?),
            Command::Telemetry => self.telemetry(),
            Command::Diff => self.diff(),
            Command::Undo => self.undo(Direction::Undo, words, by),
            Command::Redo => self.undo(Direction::Redo, words, by),
            Command::AddDir => self.add_dir(&argument, by),
            Command::Trust => self.trust(words, by),
            Command::Untrust => self.untrust(words, by),
            Command::Vouch => self.vouch(words, by),
            Command::Boundaries => self.boundaries(words, by),
            Command::Mode => self.work_mode(words, by),
            Command::AllowCode => self.allow_code(words, by),
            Command::Confirms => self.confirms(words, by),
            Command::Mcp => self.mcp(words, by),
            Command::Jobs => self.jobs(words, by),
            Command::Agents => {
                let on_disk = self.session.extensions()?.agents;
                self.show(&Agents::of(&self.state, on_disk, &self.session.masker))
            }
            Command::Watch => self.watch(words),
            Command::Workflows => self.show(&Workflows::of(&self.stored()?)?),
            Command::Check => {
                self.queue.push_back(Queued::command("/check", Work::Check { by }));
                Ok(())
            }
            Command::Clear => {
                let earlier = self.state.budget.allowances();
                self.clear().and_then(|()| self.keep_budget(earlier, &by))
            }
            Command::Rename => self.rename(words),
            Command::Sessions => self.sessions(words),
            Command::Resume => self.resume(words, by),
            Command::Fork => self.fork(),
            Command::Export => {
                self.send(Request::Export { path: words.to_owned(), by });
                Ok(())
            }
            Command::Memory => self.memory(words, by),
            Command::Side => self.side(words),
            Command::Model if first_word(words).0 == "retry" => self.retry(first_word(words).1),
            Command::Model => self.model(words),
            Command::Trace => self.trace(words, by),
            Command::Budget => self.budget(words, by),
            Command::KeepWarm => self.keep_warm(words, by),
            Command::Effort => self.effort(words),
            Command::Hooks => self.hooks(words, by),
            Command::Tools => self.tools(words, by),
            Command::Skills => self.show(&Skills(self.session.extensions()?.skills)),
            Command::Plugins if words.is_empty() && self.can_pick() => self.pick_plugin(),
            Command::Plugins => self.plugins(words, by),
            Command::Extensions => self.extensions(words),
            Command::Pin => self.pin_session(words),
            Command::Clients => self.clients(),
            Command::Takeover => self.take_over(),
            Command::Close => self.close_session(words),
            Command::Config => self.config(),
            Command::Settings if words.is_empty() && self.can_pick() => self.pick_setting(),
            Command::Settings => self.change_setting(words),
            Command::Login => self.login(words),
            Command::Theme => self.theme(words),
            Command::Tunables => self.tunables(words),
            Command::Lab => self.lab(words, by),
            Command::Help => self.help(words),
            Command::Transcript => {
                self.transcript(words);
                Ok(())
            }
            Command::Init => {
                self.queue.push_back(Queued::text(INIT.to_owned()));
                Ok(())
            }
            Command::Review => {
                let (flag, rest) = first_word(words);
                let base = if flag == "--base" { rest } else { words };
                let base = Some(base.to_owned()).filter(|it| !it.is_empty());
                self.queue.push_back(Queued::command("/review", Work::Review { base, by }));
                Ok(())
            }
            Command::Keybinds => {
                self.feed.print(pen.markdown(&help::keys()));
                Ok(())
            }
            Command::Exit => {
                self.exit = Exit::Now;
                Ok(())
            }
        });
        let done =
            done.and_then(|()| if matches!(self.exit, Exit::Now) { Ok(()) } else { self.settle() });
        self.report(done);
        self.feed.gap();
    }

    /// In plain mode a picker shows one row at a time, so a list serves better.
    fn can_pick(&self) -> bool {
        self.mode == Mode::Rich && self.lacks_input().is_none()
    }

    fn require_idle(&self) -> Done {
        if self.busy.is_some() { Err(refuse(BUSY.to_owned())) } else { Ok(()) }
    }

    fn require_room_to_ask(&self) -> Done {
        if self.ask.is_some() { Err(refuse(BUSY.to_owned())) } else { self.require_idle() }
    }

    fn start_alone(&mut self, work: Work) -> Done {
        self.require_idle()?;
        self.start(work);
        Ok(())
    }

    fn retry(&mut self, model: &str) -> Done {
        self.require_idle()?;
        if !model.is_empty() && self.state.totals.rounds > 0 {
            self.model(model)?;
        }
        self.queue.push_back(Queued::command("/model retry", Work::Retry));
        Ok(())
    }
}

fn refuse(why: String) -> SessionError {
    UsageError(why).into()
}

fn usage(command: Command) -> SessionError {
    refuse(format!("Usage: {}", command.usage()))
}
