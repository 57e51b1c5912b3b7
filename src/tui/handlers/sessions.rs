//! `/sessions`, `/resume` and `/fork`: going on in another session.

use super::{App, Done, refuse};
use crate::broker::JournalError;
use crate::session::{self, AuthorityFlags, Launch, Resume, SessionError};
use crate::text::clip;
use crate::tui::draw::{Choice, Picker, Role};
use crate::tui::menu::{Among, Menu};
use crate::views::{Listed, Sessions};

impl App {
    pub(super) fn sessions(&mut self, words: &str) -> Done {
        let (all, query): (Vec<_>, Vec<_>) =
            words.split_whitespace().partition(|word| word.eq_ignore_ascii_case("--all"));
        let within = all.is_empty().then_some(&self.launch.workspace);
        let found = Sessions::list(&self.launch.dirs.store(), within, &query.join(" "))?;
        if found.sessions.is_empty() {
            return self.show(&found);
        }
        for id in &found.unreadable {
            self.feed.note(Role::Warn, &format!("Session {id} cannot be read."));
        }
        let current = Some(&*self.session.id);
        let first = found.sessions.iter().position(|it| !it.open).unwrap_or(0);
        let room = self.feed.pen.width / 2;
        let row = |it: &Listed| {
            let (title, facts) = (it.title(), it.facts(current));
            let label = clip(&title, room.saturating_sub(8));
            // The filter searches the note too, so it ends with what the label had no room for.
            let rest = if label == title { "" } else { &title };
            Choice { note: format!("{facts}  {}  {rest}", it.session_id), label }
        };
        let picker =
            Picker::new("Resume a session", found.sessions.iter().map(row).collect(), first);
        let ids = found.sessions.into_iter().map(|it| it.session_id).collect();
        self.menus.push(Menu::Pick { picker, among: Among::Sessions(ids) });
        Ok(())
    }

    pub(in crate::tui) fn resume(&mut self, given: &str) -> Done {
        if given.is_empty() {
            return self.sessions("");
        }
        let id = self.launch.find_session(given, session::Among::Conversations)?;
        if id == self.session.id {
            self.feed.note(Role::Dim, "You are in that session already.");
            return Ok(());
        }
        let earlier = self.switch(Resume::Id(id.clone()))?;
        self.feed.note(Role::Good, &format!("Resumed {id}. /resume {earlier} goes back."));
        Ok(())
    }

    pub(super) fn fork(&mut self) -> Done {
        let parent = self.switch(Resume::Fork(Box::new(Resume::Id(self.session.id.clone()))))?;
        let id = &self.session.id;
        let said = format!("You are in the fork, {id}. /resume {parent} goes back.");
        self.feed.note(Role::Good, &said);
        Ok(())
    }

    /// Gives the id of the session that was left. The flags of this launch were for that one, so
    /// the next gets only the authority in its own journal.
    fn switch(&mut self, resume: Resume) -> Result<String, SessionError> {
        if self.busy.is_some() {
            return Err(refuse("A turn is running. Press Esc to interrupt it first.".to_owned()));
        }
        if self.state.jobs.values().any(|running| *running) {
            return Err(refuse("A job is running. /jobs stop ends it first.".to_owned()));
        }
        let flags = AuthorityFlags { sandbox: self.launch.flags.sandbox, ..Default::default() };
        let earlier = self.session.id.clone();
        match self.restart(Launch { flags, resume, ..self.launch.clone() }) {
            Err(SessionError::Journal(error @ JournalError::Damaged(damage))) => {
                Err(refuse(format!("Not opened: {error}. {}", damage.recovery())))
            }
            restarted => restarted.map(|()| earlier),
        }
    }
}
