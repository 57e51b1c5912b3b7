//! The writes to a journal that has no live session: erasing its content, and the records of a
//! policy's trial. None of them can be a grant, a decision or an outcome.

use serde::Serialize;
use vouchsafe_journal::{Erase, Eraser, Error, Store, Writer};

use super::header::{Header, SessionKind};

/// The record of a trial's results.
pub const TRIAL: &str = "trial";
/// The record that a trial's policy became the user's.
pub const PROMOTED: &str = "promoted";

/// A stored session that nothing else can open while this lasts.
pub struct Upkeep {
    store: Store,
    writer: Writer,
}

impl Upkeep {
    /// Opening a session finishes any erasure that a crash cut short.
    pub fn open(store: &Store, id: &str) -> Result<Self, Error> {
        Ok(Self { store: store.clone(), writer: Writer::open(store, id)?.0 })
    }

    /// Records the erasure, and then destroys the content.
    pub fn erase(mut self, what: Erase, by: Eraser, reason: &str) -> Result<(), Error> {
        self.writer.erase(what, by, reason)?;
        self.writer.close(&self.store)
    }

    pub fn note_promotion(
        mut self,
        body: &impl Serialize,
        content: &[(&str, &[u8])],
    ) -> Result<(), Error> {
        self.writer.append(PROMOTED, body, content)?;
        self.writer.close(&self.store)
    }
}

/// Makes a journal that holds one trial.
pub fn store_trial(
    store: &Store,
    id: &str,
    header: &Header,
    body: &impl Serialize,
    content: &[(&str, &[u8])],
) -> Result<(), Error> {
    // A trial's journal is never resumed, so its header gives no authority.
    let header = Header { purpose: SessionKind::Lab, ..header.clone() };
    let mut writer = Writer::create(store, id, &header)?;
    writer.append(TRIAL, body, content)?;
    writer.commit()
}
