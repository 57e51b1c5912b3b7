//! When an idle session pings its provider.

use std::time::{Duration, SystemTime};

use vouchsafe_common::cancel::Cancel;

use super::actor::Actor;
use super::{Event, SessionError, Work};
use crate::agent::Metered;
use crate::history::{Cooled, Logged, Record, TurnEnd};
use crate::provider::Model;

/// By the wall clock, which a provider's cache follows while this machine sleeps.
fn since(then: Option<SystemTime>) -> Duration {
    then.map_or(Duration::MAX, |then| then.elapsed().unwrap_or_default())
}

impl Actor {
    pub(super) fn until_ping(&self) -> Option<Duration> {
        let log = self.broker.log();
        let (warming, _) = log.state().warmth.active()?;
        Some(warming.interval().saturating_sub(since(log.requested().any)))
    }

    /// Work that is interrupted while it waits for a ping to end. Its client takes it to be running.
    pub(super) fn give_back(&self, work: Work) {
        if let Work::Prompt { text, .. } = work {
            (self.sink)(Event::Rewound(text));
        }
        (self.sink)(Event::WorkOver(Ok(TurnEnd::Interrupted)));
    }

    pub(super) fn ping(&self, model: &dyn Model, cancel: &Cancel) -> Result<(), SessionError> {
        let broker = &self.broker;
        let requested = self.broker.log().requested();
        if self.admit_work().is_err() {
            return Ok(broker.log().append(Record::Cooled { why: Cooled::Failed }, &[])?);
        }
        self.extensions.refresh(broker)?;
        let model = Metered { model, broker, parent: None, thread: None };
        let turn = self.turn(broker, &model, cancel, &|_| {});
        Ok(turn.keep_warm(since(requested.conversation), since(requested.any))?)
    }
}
