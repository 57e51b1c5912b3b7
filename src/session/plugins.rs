//! A person's orders about plugins: in a conversation, and for scripts in a session with no model.

use vouchsafe_broker::{Console, Grantor};
use vouchsafe_common::cancel::Cancel;

use super::actor::Actor;
use super::{Attendance, Launch, SessionError, Sink};
use crate::config::plugins::Store;
use crate::config::{Nowhere, SessionKind, WorkspaceState};
use crate::extensions::plugins::{Clerk, Fetch, Switch};
use crate::history::{Logged, TurnEnd};

impl Actor {
    /// The refresh stops the servers and hooks of a plugin that is no longer loaded.
    pub(super) fn switch_plugins(&self, order: &Switch, by: &Grantor) -> Result<(), SessionError> {
        Clerk::new(&self.broker, Store::new(&self.launch.dirs), by).switch(order)?;
        if matches!(order, Switch::Reload) {
            self.extensions.doubt_plugins();
        }
        Ok(self.extensions.refresh(&self.broker)?)
    }

    /// How each errand ended is in its outcome, which the client is shown.
    pub(super) fn fetch_plugins(
        &self,
        order: &Fetch,
        by: &Grantor,
        cancel: &Cancel,
    ) -> Result<TurnEnd, SessionError> {
        Clerk::new(&self.broker, Store::new(&self.launch.dirs), by).fetch(order, cancel)?;
        self.extensions.refresh(&self.broker)?;
        self.broker.log().commit()?;
        Ok(TurnEnd::Finished)
    }
}

/// Lends `work` a broker with a journal of its own.
pub fn manage_plugins<T>(
    launch: &Launch,
    attendance: Attendance,
    sink: &Sink,
    work: impl FnOnce(&Console) -> Result<T, SessionError>,
) -> Result<T, SessionError> {
    let (launch, _nowhere) = anywhere(launch)?;
    let (broker, _courier) = launch.open(SessionKind::Plugins, attendance.person(sink), sink)?;
    let done = work(&broker);
    broker.close()?;
    done
}

/// Plugins belong to no workspace, so a directory that cannot be one, such as the home, is no
/// obstacle. An empty one stands in for it.
pub(super) fn anywhere(launch: &Launch) -> Result<(Launch, Option<Nowhere>), SessionError> {
    if launch.dirs.ground(launch.workspace.clone()).admit(&launch.workspace).is_ok() {
        return Ok((launch.clone(), None));
    }
    let nowhere = launch.dirs.nowhere()?;
    Ok((Launch { workspace: nowhere.workspace.clone(), ..launch.clone() }, Some(nowhere)))
}
