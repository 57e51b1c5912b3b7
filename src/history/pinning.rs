//! Which turn `/context pin` and `/context unpin` mean.

use serde::{Deserialize, Serialize};

use super::{Conversation, Record, Who};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pinning {
    /// That turn, or the latest.
    Pin(Option<u64>),
    /// That turn, or the latest that is pinned.
    Unpin(Option<u64>),
}

impl Pinning {
    /// The record that does it, or why there is nothing to do.
    pub fn record(self, context: &Conversation, by: Who) -> Result<Record, String> {
        let present = context.turns();
        let pins = context.pinned_turns();
        let (turn, pinned) = match self {
            Self::Pin(turn) => (turn.or(present.last().copied()), true),
            Self::Unpin(turn) => (turn.or(pins.last().copied()), false),
        };
        Err(match turn {
            None if pinned => "There is no turn in the context to pin.".to_owned(),
            None => "No turn is pinned.".to_owned(),
            Some(turn) if !present.contains(&turn) => {
                format!("Turn {turn} is not in the context. /context lists those that are.")
            }
            Some(turn) if pins.contains(&turn) == pinned => {
                format!("Turn {turn} is {} pinned.", if pinned { "already" } else { "not" })
            }
            Some(turn) => return Ok(Record::Pin { turn, pinned, by }),
        })
    }
}
