//! A turn's side of its hooks.

use vouchsafe_broker::{JournalError, Refusal};

use super::{Live, Turn, end_turn};
use crate::extensions::hooks::Hooking;
use crate::history::{Logged, Record, TurnEnd, part};

const WITHHELD: &str = "[This prompt was not sent.]";

impl Turn<'_> {
    pub(super) fn hooking(&self) -> Hooking<'_> {
        let warn = Box::new(|message| (self.live)(Live::Warning { message }));
        Hooking { hooks: &self.extensions.hooks, broker: self.broker, cancel: self.cancel, warn }
    }

    /// Ends a turn that a hook stopped. Its prompt is left out, so that no later request holds it.
    pub(super) fn withhold(&self, refusal: Refusal) -> Result<TurnEnd, JournalError> {
        let mut log = self.broker.log();
        let (end, why) = match refusal {
            Refusal::Journal(error) => return Err(error),
            Refusal::Cancelled => (TurnEnd::Interrupted, None),
            refusal => (TurnEnd::Failed, Some(format!("The prompt was not sent. {refusal}"))),
        };
        log.append(Record::Prompt {}, &[(part::TEXT, WITHHELD.as_bytes())])?;
        end_turn(&mut log, end, why)
    }
}
