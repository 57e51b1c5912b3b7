//! `audit verify`.

use std::fmt;

use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Store, Verification};

use super::row;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    pub session_id: String,
    pub verified: bool,
    pub journal: String,
    pub first_bad_sequence: Option<u64>,
    #[serde(flatten)]
    pub verification: Verification,
    /// The record at which the ledger last has it closed. A rollback to before that shows.
    pub closed_at: Option<u64>,
    pub recovery: Option<&'static str>,
}

impl Verified {
    pub fn check(store: &Store, id: &str) -> Result<Self, JournalError> {
        // Before the journal, which may be added to and closed meanwhile.
        let ledger = store.ledger_for(|listed| listed == id)?;
        let verification = ledger.judge(id, store.verify(id)?);
        Ok(Self {
            session_id: id.to_owned(),
            verified: verification.damage.is_none(),
            journal: store.journal_path(id)?.to_string_lossy().into_owned(),
            first_bad_sequence: verification.damage.map(|damage| damage.seq),
            recovery: verification.damage.map(|damage| damage.recovery()),
            closed_at: ledger.closed.get(id).map(|head| head.seq),
            verification,
        })
    }
}

impl fmt::Display for Verified {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Verification { records, head, public_key, erased, damage } = &self.verification;
        match damage {
            None => {
                writeln!(to, "Verified: the chain, its signature, its head and its content hold.")?
            }
            Some(damage) => writeln!(to, "FAILED: {damage}.\n{}", damage.recovery())?,
        }
        row(to, "Session", [&self.session_id])?;
        row(to, "Journal", [&self.journal])?;
        row(to, "First bad sequence", self.first_bad_sequence)?;
        row(to, "Verified records", [records])?;
        row(to, "Head", head.map(|head| format!("{} {}", head.seq, head.hash)))?;
        let closed = self.closed_at.map(|seq| format!("at record {seq}, by the ledger"));
        row(to, "Last closed", [closed.as_deref().unwrap_or("unknown")])?;
        row(to, "Trusted key", [public_key])?;
        row(to, "Erased content", [erased])
    }
}
