//! `activity` on a long journal, read back from its end.

use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Recent, Store};

use super::Activity;
use crate::views::{Stored, is_shown};

/// A shorter journal is always read whole.
const LONG: u64 = 16 << 20;
/// A first guess at the journal's bytes for each row.
const ROW_BYTES: u64 = 2 << 10;
/// Rows that are read but not shown, as the oldest may lack their first records.
const MARGIN: usize = 100;

/// How much of a journal was verified, when that is not all of it.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Partial {
    pub verified_from: u64,
    pub verified_to: u64,
    /// The unread records decide these, so they hold only a placeholder or a lower bound.
    pub unknown_fields: [&'static str; 4],
}

impl Activity {
    /// The latest `limit` rows from the end of a long journal. It gives `None` when the journal
    /// should be read whole: it is short, most of it is wanted, or its end is damaged.
    pub fn recent(store: &Store, id: &str, limit: usize) -> Result<Option<Self>, JournalError> {
        let length = store.length(id)?;
        let mut bytes = (limit.saturating_add(MARGIN) as u64).saturating_mul(ROW_BYTES);
        while limit > 0 && length >= LONG && bytes < length / 2 {
            let Some(Recent { entries, content }) = store.read_recent(id, bytes)? else { break };
            let Some((first, last)) = entries.first().zip(entries.last()) else { break };
            let partial = Partial {
                verified_from: first.seq,
                verified_to: last.seq,
                unknown_fields: [
                    "truncatedCount", "corruptCount", "promptRoundId", "authorityRevision",
                ],
            };
            let stored =
                Stored::of_entries(id, entries, &content, is_shown).noting_if_open(store)?;
            let activity = Self::fold(&stored, limit, Some(partial));
            if activity.truncated_count >= MARGIN {
                return Ok(Some(activity));
            }
            bytes *= 4;
        }
        Ok(None)
    }
}
