//! `/pin`, `/clients`, `/takeover` and `/close`, and the daemon's part of `/sessions`.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{App, Done, Exit, first_word, refuse, usage};
use crate::commands::{Command, Group};
use crate::daemon::{self, Clients, Order, Query, Row};
use crate::session::SessionError;
use crate::tui::draw::Role;
use crate::tui::seat::Seat;

impl App {
    fn seated(&self) -> Result<&Seat, SessionError> {
        self.seat.as_ref().ok_or_else(|| {
            refuse(format!(
                "This session is not in the daemon. To move it there, /exit and run \
                 `vouchsafe --attach --resume {}`.",
                self.session.id
            ))
        })
    }

    /// Without the input a terminal can only look. The daemon refuses the rest in any case.
    pub(super) fn require_input(&self, command: Command, words: &str) -> Done {
        use Command::*;
        let (verb, rest) = first_word(words);
        let looks = match (command, verb.as_str()) {
            (Permissions | Context | Trust | Vouch | Confirms | Mode, _) => words.is_empty(),
            (Budget | KeepWarm | Trace | Side, "" | "status") => rest.is_empty(),
            (Boundaries | Memory | Plugins | Tools | Jobs, "" | "list") => true,
            (Jobs, "attach" | "refresh" | "detach") | (Mcp, "status") => true,
            (Tools, "browse" | "inspect" | "diagnose") | (Tools | Plugins, "search") => true,
            (Check | Ping, _) => false,
            (Agents | Watch | Workflows | Chain | Extensions | Tunables, _) => true,
            (Help | Keybinds | Theme | Sessions | Resume | Clients | Takeover | Exit, _) => true,
            _ => {
                command.group() == Group::Inspect
                    || (command.group() == Group::Extend && words.is_empty())
            }
        };
        self.lacks_input().filter(|_| !looks).map_or(Ok(()), |why| Err(refuse(why)))
    }

    pub(super) fn pin_session(&mut self, word: &str) -> Done {
        let (on, said) = match word.to_lowercase().as_str() {
            "" | "on" => {
                (true, "Pinned: it stays loaded, and comes back when the daemon restarts.")
            }
            "off" => (false, "Unpinned: it is parked once it is idle and nobody is attached."),
            _ => return Err(usage(Command::Pin)),
        };
        self.seated()?.client.ask(Query::Pin(on))?;
        self.feed.note(Role::Good, said);
        Ok(())
    }

    pub(super) fn clients(&mut self) -> Done {
        let clients = self.seated()?.seat_status.clients.clone();
        self.show(&Clients(&clients))
    }

    pub(super) fn take_over(&mut self) -> Done {
        self.seated()?.client.ask(Query::TakeOver)
    }

    pub(super) fn close_session(&mut self, word: &str) -> Done {
        let force = word.eq_ignore_ascii_case("force");
        if !force && !word.is_empty() {
            return Err(usage(Command::Close));
        }
        self.seated()?.client.ask(Query::Close { force })?;
        self.feed.note(Role::Dim, "The session is closed.");
        self.seat = None;
        self.exit = Exit::Now;
        Ok(())
    }

    /// The daemon's sessions, if there is a daemon. None is started for this.
    pub(super) fn live_sessions(&mut self) -> Vec<Row> {
        let report = daemon::order(&self.launch.dirs, &self.launch.env, Order::Report);
        report.map(|it| it.rows.sessions).unwrap_or_else(|why| {
            self.feed.note(Role::Warn, &why.to_string());
            Vec::new()
        })
    }

    /// Ctrl-K and Ctrl-X on a row of `/sessions`. `None` for any other key.
    pub(in crate::tui) fn session_key(&mut self, key: KeyEvent, id: &str) -> Option<Done> {
        let pins = match (key.code, key.modifiers) {
            (KeyCode::Char('k'), KeyModifiers::CONTROL) => true,
            (KeyCode::Char('x'), KeyModifiers::CONTROL) => false,
            _ => return None,
        };
        Some(self.pin_or_close(id.to_owned(), pins))
    }

    fn pin_or_close(&mut self, id: String, pins: bool) -> Done {
        let on = !self.live_sessions().iter().any(|it| it.session_id == id && it.pinned);
        if id == self.session.id {
            self.require_input(Command::Close, "")?;
            return if pins {
                self.pin_session(if on { "on" } else { "off" })
            } else {
                self.close_session("")
            };
        }
        if self.seat.as_ref().is_some_and(|it| it.seat_status.role == daemon::Role::Observer) {
            self.require_input(Command::Close, "")?;
        }
        let (done, order) = match (pins, on) {
            (true, true) => ("Pinned", Order::Pin { id: id.clone(), on }),
            (true, false) => ("Unpinned", Order::Pin { id: id.clone(), on }),
            (false, _) => ("Closed", Order::Close { id: id.clone(), force: false }),
        };
        daemon::order(&self.launch.dirs, &self.launch.env, order)?;
        self.feed.note(Role::Good, &format!("{done} {id}."));
        Ok(())
    }
}
