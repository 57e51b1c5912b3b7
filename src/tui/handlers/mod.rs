//! What each slash command does. Only an [`Invocation`], which holds a `Typed`, gets here.

mod agents;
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
mod skills;
mod tools;
mod tunables;
mod usage;
mod warmth;

pub(super) use self::lab::Promotion;
use super::app::{App, Exit};
use super::draw::Role;
use super::work::Queued;
use crate::broker::Grantor;
use crate::commands::{Command, Invocation, help};
use crate::config::UsageError;
use crate::session::{AuthorityFlags, Launch, Request, Resume, SessionError};
use crate::text::clip;

type Done = Result<(), SessionError>;

const MAX_NAME: usize = 200;
const INIT: &str = "Study this repository and write an AGENTS.md at its root for a coding agent \
    that is new to it: what the project is, how to build it, test it and run one test, how the \
    code is laid out, and the conventions that the code does not make obvious. Check each command \
    against the repository, and keep the file under 60 lines. If there is an AGENTS.md or \
    CLAUDE.md already, improve it and keep what is still true.";

impl App {
    pub(super) fn dispatch(&mut self, invocation: Invocation) {
        let hidden = invocation.may_hold_a_key();
        let (command, argument, typed) = invocation.into_parts();
        let (name, pen) = (format!("/{}", command.name()), self.feed.pen);
        self.feed.gap();
        let shown = if hidden { String::new() } else { clip(&argument, 300) };
        let echo = pen.span(Role::Person, format!("{name} {shown}").trim_end());
        self.feed.print(pen.marked(Role::Person, ">", vec![echo]));
        let (by, words) = (Grantor::typed(typed, &name), argument.trim());
        // So that the command sees every change that was asked for before it.
        let ready = self.settle().and_then(|()| self.require_input(command, words));
        let done = ready.and_then(|()| match command {
            _ if !command.argument().admits(words) => Err(usage(command)),
            Command::Status => self.status(),
            Command::Permissions => self.permissions(words, by),
            Command::Activity => self.activity(words),
            Command::Context if words.is_empty() => self.context(),
            Command::Context => self.pin(words, by),
            Command::Compact => self.compact(words),
            Command::Chain => self.chain(),
            Command::Rewind => self.rewind(words),
            Command::Connections => self.connections(),
            Command::Models => self.list_models(),
            Command::Ping => self.ping(words),
            Command::Usage => self.tokens_used(),
            Command::Cost => self.cost(),
            Command::Stats => self.stats(),
            Command::Telemetry => self.telemetry(),
            Command::Diff => self.diff(),
            Command::Undo => self.undo(words, by),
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
            Command::Agents => self.agents(),
            Command::Watch => self.watch(words),
            Command::Workflows => self.workflows(),
            Command::Check => self.check(by),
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
            Command::Skills => self.skills(),
            Command::Plugins => self.plugins(words, by),
            Command::Extensions => self.extensions(words),
            Command::Pin => self.pin_session(words),
            Command::Clients => self.clients(),
            Command::Takeover => self.take_over(),
            Command::Close => self.close_session(words),
            Command::Config => self.config(),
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

    fn retry(&mut self, model: &str) -> Done {
        if self.busy.is_some() {
            return Err(refuse("A turn is running. Press Esc to interrupt it first.".to_owned()));
        }
        if !model.is_empty() && self.state.totals.rounds > 0 {
            self.model(model)?;
        }
        self.queue.push_back(Queued::command("/model retry", crate::session::Work::Retry));
        Ok(())
    }

    fn rename(&mut self, name: &str) -> Done {
        if name.chars().count() > MAX_NAME || name.contains('\n') {
            return Err(refuse(format!("A name is one line of at most {MAX_NAME} characters.")));
        }
        self.send(Request::Rename(name.to_owned()));
        self.feed.note(Role::Good, &format!("This session is now named {name}."));
        Ok(())
    }

    /// A launch flag carries over only while it still holds, so clearing never widens anything.
    fn clear(&mut self) -> Done {
        if self.busy.is_some() {
            return Err(refuse("A turn is running. Press Esc to interrupt it first.".to_owned()));
        }
        let (flags, authority) = (&self.launch.flags, &self.state.authority);
        let from_flag = authority.policy.layers.iter().find(|layer| layer.from_flag);
        let flags = AuthorityFlags {
            trust: flags
                .trust
                .filter(|trust| *trust == authority.trust_of_path(&self.launch.workspace)),
            mode: flags.mode.filter(|mode| *mode == authority.mode),
            profile: flags.profile.filter(|profile| *profile == authority.profile()),
            policy: from_flag.map(|layer| layer.origin.clone()),
            sandbox: flags.sandbox,
            ..AuthorityFlags::default()
        };
        let earlier = self.session.id.clone();
        self.restart(Launch { flags, resume: Resume::No, ..self.launch.clone() })?;
        self.feed.note(
            Role::Dim,
            &format!("A new session. `vouchsafe --resume {earlier}` returns to the last."),
        );
        Ok(())
    }
}

fn refuse(why: String) -> SessionError {
    UsageError(why).into()
}

fn usage(command: Command) -> SessionError {
    refuse(format!("Usage: {}", command.usage()))
}

/// The first word in lower case, and the rest as it was written.
fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word.to_lowercase(), rest.trim())
}
