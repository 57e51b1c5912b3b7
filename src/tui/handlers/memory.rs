//! `/memory`: a person's notes for this workspace.

use vouchsafe_broker::Grantor;

use super::{App, Done, first_word, usage};
use crate::commands::Command;
use crate::config::Notebook;
use crate::session::{NoteOrder, Request};
use crate::tui::draw::Role;

impl App {
    pub(super) fn memory(&mut self, words: &str, by: Grantor) -> Done {
        let (verb, rest) = first_word(words);
        let order = match (&*verb, rest.parse()) {
            ("" | "list", _) if rest.is_empty() => return self.list_notes(),
            ("add", _) => NoteOrder::Add(rest.to_owned()),
            ("forget", Ok(id)) => NoteOrder::Forget(id),
            _ => return Err(usage(Command::Memory)),
        };
        self.send(Request::Memory { order, by });
        Ok(())
    }

    fn list_notes(&mut self) -> Done {
        let notes = Notebook::new(&self.launch.dirs, &self.launch.workspace).load()?.notes;
        if notes.is_empty() {
            self.feed.note(Role::Dim, "This workspace has no notes. /memory add TEXT keeps one.");
        }
        for note in notes {
            self.feed.note(Role::Text, &format!("{}. {}", note.id, note.text));
        }
        Ok(())
    }
}
