//! Moving through history, and searching it.

use super::draft::{Draft, HistoryEntry};

pub struct Recall {
    entries: Vec<HistoryEntry>,
    /// The entry that is shown, and the draft that it displaced.
    visiting: Option<(usize, Draft)>,
}

impl Recall {
    pub fn new(entries: Vec<HistoryEntry>) -> Self {
        Self { entries, visiting: None }
    }

    pub fn add(&mut self, entry: &HistoryEntry) {
        self.visiting = None;
        if self.entries.last() != Some(entry) {
            self.entries.push(entry.clone());
        }
    }

    fn position(&self) -> usize {
        self.visiting.as_ref().map_or(self.entries.len(), |(index, _)| *index)
    }

    /// Shows an entry, or the displaced draft for the position past the last.
    fn visit(&mut self, index: usize, draft: &mut Draft) {
        let own = self.visiting.take().map_or_else(|| std::mem::take(draft), |(_, own)| own);
        match self.entries.get(index) {
            Some(entry) => (*draft, self.visiting) = (Draft::of(entry.units()), Some((index, own))),
            None => *draft = own,
        }
    }

    pub fn step(&mut self, by: isize, draft: &mut Draft) {
        let index = self.position().checked_add_signed(by);
        index.into_iter().for_each(|index| self.visit(index, draft));
    }

    pub fn back_to_draft(&mut self, draft: &mut Draft) {
        self.visit(self.entries.len(), draft);
    }

    /// Shows the latest entry that holds `query`, or with `older` the one before that shown.
    pub fn search(&mut self, query: &str, older: bool, draft: &mut Draft) -> bool {
        let query = query.to_lowercase();
        let end = if older { self.position() } else { self.entries.len() };
        let found =
            self.entries[..end].iter().rposition(|it| it.text().to_lowercase().contains(&query));
        found.map(|index| self.visit(index, draft)).is_some()
    }
}
