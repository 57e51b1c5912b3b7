//! Decides whom each key is for.

use crossterm::event::{KeyCode, KeyModifiers};
use nix::sys::signal::{Signal, raise};
use vouchsafe_broker::host::Launcher;
use vouchsafe_broker::{Grant, Lifetime, now};
use vouchsafe_policy::Mode as WorkMode;

use super::app::{App, Exit};
use super::draw::Role;
use super::editor::{Action, Submission};
use super::local::edit_externally;
use super::menu::Menu;
use super::offer::Offers;
use super::work::Queued;
use crate::commands::help;
use crate::keyboard::{Input, Keystroke};
use crate::session::{Request, SessionError};
use crate::views::Item;

impl App {
    pub fn input(&mut self, input: Input) {
        self.hint = None;
        self.release_held_key(&input).into_iter().for_each(|key| self.edit(key));
        let primed = matches!(std::mem::replace(&mut self.exit, Exit::No), Exit::Primed);
        match input {
            Input::Key(key) => self.key(key, primed),
            Input::Paste(text) => match self.menus.last_mut() {
                Some(Menu::Page { pager, .. }) => pager.paste(&text),
                Some(Menu::Address(field) | Menu::Value(_, field)) => field.paste(&text),
                Some(Menu::Login(login)) => login.paste(&text),
                _ => {
                    if !self.ask_paste(&text) {
                        self.hint = self.editor.paste(&text).err();
                    }
                }
            },
        }
    }

    fn key(&mut self, key: Keystroke, primed: bool) {
        let event = key.event();
        let control = match event.code {
            KeyCode::Char(letter) if event.modifiers == KeyModifiers::CONTROL => Some(letter),
            _ => None,
        };
        if control != Some('x') {
            self.offers.iter_mut().for_each(Offers::release);
        }
        match control {
            Some('c') => self.control_c(primed),
            Some('z') => self.suspend(),
            _ if !self.menus.is_empty() => self.menu_key(key),
            Some('d') if self.editor.is_empty() && !self.typing_a_reason() => self.exit = Exit::Now,
            Some('o') => self.transcript(""),
            Some('t') => self.toggle_reasoning(),
            Some('x') => self.offers.iter_mut().zip([key]).for_each(|(it, key)| it.hold(key)),
            // A question is about what is printed above it.
            Some('l') if self.ask.is_some() => {}
            Some('l') => drop(self.screen.clear()),
            _ if event.code == KeyCode::Esc
                && !self.editor.is_busy()
                && !self.typing_a_reason() =>
            {
                match self.ask {
                    Some(_) => self.dismiss_ask(key),
                    None => self.interrupt(),
                }
            }
            _ if matches!(event.code, KeyCode::Up | KeyCode::Down)
                && event.modifiers == KeyModifiers::ALT
                && self.ask.is_none() =>
            {
                self.watch_next(event.code == KeyCode::Down)
            }
            _ if event.code == KeyCode::BackTab && !self.editor.is_busy() => self.toggle_mode(key),
            _ => self.ask_key(key).into_iter().for_each(|key| self.edit(key)),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "starts the person's editor")]
    fn edit(&mut self, key: Keystroke) {
        let files = || self.files.get(&self.launch.workspace, &self.mailbox.post);
        match self.editor.key(key, &files) {
            Action::None => {}
            Action::Hint(hint) => self.hint = Some(hint),
            Action::ShowKeys => self.feed.block(self.feed.pen.markdown(&help::keys())),
            Action::OpenExternal => {
                let launch = self.launch.clone();
                let writable = self.state.authority.writable_roots(now());
                let launcher = Launcher::new(&launch.dirs, launch.env.clone(), writable);
                let draft = self.editor.text();
                match self.lend_terminal(|_| edit_externally(&launch, &launcher, &draft)) {
                    Ok(text) => self.editor.replace_untyped(&text),
                    Err(error) => {
                        self.hint =
                            Some(format!("The editor failed, and the draft is as it was: {error}"))
                    }
                }
            }
            Action::Submit(submission, entry) => {
                // A line with a secret in it can be recalled in this session, but is not saved.
                if !self.session.masker.finds(entry.text().as_bytes())
                    && !matches!(&submission, Submission::Command(it) if it.may_hold_a_key())
                    && let Err(error) = self.history.append(&self.session.id, &entry)
                {
                    self.hint = Some(format!("That line was not saved to history: {error}"));
                }
                match submission {
                    Submission::Command(invocation) => self.dispatch(invocation),
                    _ if let Some(why) = self.lacks_input() => {
                        self.feed.note(Role::Warn, &format!("Not sent. {why}"));
                    }
                    Submission::Prompt { text, attach, typed } if self.watching.is_some() => {
                        self.steer(text, !attach.is_empty(), typed)
                    }
                    Submission::Prompt { text, attach, typed } => {
                        self.hint_at_skill(&text);
                        let prompt = Queued::prompt(text, attach, typed, &self.launch);
                        self.enqueue_prompt(prompt.entered_as(entry));
                    }
                    Submission::Shell { line, typed } => {
                        self.queue.push_back(Queued::shell(line, typed).entered_as(entry))
                    }
                }
            }
        }
    }

    fn hint_at_skill(&mut self, prompt: &str) {
        let Some(word) = prompt.strip_prefix('/').and_then(|it| it.split_whitespace().next())
        else {
            return;
        };
        let skills = self.session.extensions().map(|it| it.skills.items).unwrap_or_default();
        if let Some(skill) = skills.iter().find(|it| it.name.eq_ignore_ascii_case(word)) {
            let name = &skill.name;
            let hint = format!(
                "{name} is a skill, not a command. This goes as a prompt, and the model can fetch it."
            );
            self.feed.note(Role::Dim, &hint);
        }
    }

    fn control_c(&mut self, primed: bool) {
        if let Some(menu) = self.menus.pop() {
            return self.abandon(menu);
        }
        if !self.editor.is_empty() {
            self.editor.clear();
        } else if primed {
            self.exit = Exit::Now;
        } else {
            self.interrupt();
            self.exit = Exit::Primed;
            self.hint = Some("Ctrl-C again exits.".to_owned());
        }
    }

    fn toggle_mode(&mut self, key: Keystroke) {
        let planning = self.state.authority.mode == WorkMode::Plan;
        let grants = vec![Grant::Mode(if planning { WorkMode::Build } else { WorkMode::Plan })];
        let by = key.into_typed().into_grantor("shift-tab");
        self.send_and_settle(Request::Grant { grants, by, lifetime: Lifetime::Session });
    }

    fn toggle_reasoning(&mut self) {
        let feed = &mut self.feed;
        feed.show_reasoning ^= true;
        let latest = feed.items.iter().rev().find_map(|item| match item {
            Item::Reply { reasoning, .. } if !reasoning.trim().is_empty() => Some(reasoning),
            _ => None,
        });
        let rows =
            latest.filter(|_| feed.show_reasoning).map(|it| feed.pen.quoted(Role::Dim, it.trim()));
        feed.block(rows.unwrap_or_default());
        self.hint =
            Some(format!("Reasoning is {}.", if feed.show_reasoning { "shown" } else { "hidden" }));
    }

    pub fn suspend(&mut self) {
        // Commands would run on with nothing to put back what they change.
        let working = self.busy.is_some() || self.running_jobs() > 0;
        if working && self.seat.is_none() {
            self.hint = Some(
                "Not suspended: a turn or a job is running. Esc or /jobs stop ends it.".to_owned(),
            );
            return;
        }
        // SIGTSTP is caught so that the terminal can be restored first.
        let _ = self.lend_terminal(|_| raise(Signal::SIGSTOP));
    }

    /// Whatever was typed while another program had the terminal was not typed for us.
    pub fn lend_terminal<T>(&mut self, borrower: impl FnOnce(&super::mailbox::Mailbox) -> T) -> T {
        let _ = self.screen.draw(&self.feed.take_finished(), &[], None);
        let result = self.screen.suspend(|| borrower(&self.mailbox));
        self.keyboard.distrust_pending();
        self.resized();
        result
    }

    pub fn report(&mut self, done: Result<(), SessionError>) {
        if let Err(error) = done {
            self.feed.note(Role::Bad, &error.to_string());
        }
    }
}
