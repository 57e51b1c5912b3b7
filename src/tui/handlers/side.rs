//! `/side`.

use super::{App, Done};
use crate::history::{Line, Record};
use crate::session::Work;
use crate::tui::draw::Role;
use crate::tui::work::Queued;
use crate::views::{Item, Stats, Stored};

impl App {
    pub(super) fn side(&mut self, words: &str) -> Done {
        let shown = format!("/side {words}");
        let is_idle = self.busy.is_none() && self.queue.is_empty();
        let work = match (words.to_lowercase().as_str(), self.state.side.clone()) {
            ("" | "status", Some(id)) => {
                self.feed.note(Role::Text, "A side conversation is open. /side close ends it.");
                return self.show(&Stats::of(&Stored::read(&self.launch.dirs.store(), &id)?)?);
            }
            (word @ ("" | "status" | "close"), None) if word != "close" || is_idle => {
                self.feed
                    .note(Role::Dim, "No side conversation is open. /side QUESTION starts one.");
                return Ok(());
            }
            ("close", _) => Work::CloseSide,
            _ => Work::Side { question: words.to_owned() },
        };
        if self.busy.is_some() {
            self.feed.note(Role::Dim, "It waits for the running turn to end.");
        }
        self.queue.push_back(Queued::command(&shown, work));
        Ok(())
    }

    /// Draws a record of the side conversation, and keeps it out of the transcript.
    pub(in crate::tui) fn aside(&mut self, line: &Line) {
        match (&line.record, Item::of(line)) {
            (Record::Prompt {}, _) => self.feed.note(Role::Accent, "Side conversation, read-only:"),
            (_, None | Some(Item::Authority { .. })) => return,
            _ => {}
        }
        self.feed.record(line);
        self.feed.items.pop();
        if matches!(line.record, Record::TurnEnd { .. }) {
            self.feed
                .note(Role::Accent, "Back in the main conversation. /side QUESTION asks more.");
            self.feed.gap();
        }
    }
}
