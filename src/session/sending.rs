//! Ties a session to the witnesses and the collector in the user's settings.

use std::sync::Arc;

use vouchsafe_broker::Console;
use vouchsafe_policy::Policy;

use super::actor::Actor;
use super::{Event, Launch, Live, SessionError, Sink};
use crate::config::UsageError;
use crate::history::Logged;
use crate::outbox::{Courier, Outbox};

impl Launch {
    pub fn outbox(&self) -> Result<Outbox, UsageError> {
        Ok(Outbox::new(self.settings()?, &self.dirs, &self.env))
    }

    pub(super) fn open_sending(
        &self,
        sink: &Sink,
        open: impl FnOnce(&Outbox) -> Result<Console, SessionError>,
    ) -> Result<(Console, Courier), SessionError> {
        let sink = Arc::clone(sink);
        let warn = move |message| sink(Event::Live(Live::Warning { message }));
        let loaded = self.outbox();
        let outbox = loaded.clone().unwrap_or_default();
        outbox.keep_out_of(&self.workspace)?;
        let broker = open(&outbox)?;
        if let Err(why) = loaded {
            warn(format!("nothing is sent to a witness or collector: {why}"));
        }
        if let Some(disclosure) = outbox.disclosure.clone() {
            broker.log().append(disclosure, &[])?;
        }
        let id = broker.log().state().id.clone();
        Ok((broker, Courier::start(outbox, &id, warn)?))
    }
}

impl Actor {
    pub(super) fn admit_work(&self) -> Result<(), SessionError> {
        let policy = self.broker.log().state().authority.policy.clone();
        admit(&self.courier.outbox, &policy)
    }
}

/// Refuses new work while a required witness is behind.
pub(super) fn admit(outbox: &Outbox, policy: &Policy) -> Result<(), SessionError> {
    outbox.objection(policy).map_or(Ok(()), |why| Err(SessionError::Refused(why)))
}
