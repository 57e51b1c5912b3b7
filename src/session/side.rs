//! `/side`: a second, read-only conversation. Only its id and its cost reach the parent's journal.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use vouchsafe_broker::record::Log;
use vouchsafe_broker::{Broker, Console, JournalError, Parts};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_sandbox::Sandbox;

use super::actor::Actor;
use super::launch::new_id;
use super::{Event, OWN_PROGRAM, SessionError};
use crate::agent::Metered;
use crate::config::SessionKind;
use crate::history::{
    Header, Logged, Record, State, Transcript, TurnEnd, account_for, share_budget,
};
use crate::provider::Model;

#[derive(Default)]
pub(super) struct Side(Mutex<Option<Console>>);

impl Side {
    fn open(&self) -> MutexGuard<'_, Option<Console>> {
        lock(&self.0)
    }

    /// So that what a person takes back from the parent is taken from a running side turn too.
    pub fn follow(&self, parent: &Broker) -> Result<(), JournalError> {
        self.open()
            .iter()
            .try_for_each(|side| side.follow(parent).and_then(|()| share_budget(side, parent)))
    }

    /// As its parent ends, which needs no record.
    pub fn abandon(&self) -> Result<(), JournalError> {
        self.open().take().map_or(Ok(()), Console::close)
    }

    pub fn close(&self, parent: &Broker) -> Result<(), JournalError> {
        let Some(side) = self.open().take() else { return Ok(()) };
        let session = side.log().state().id.clone();
        side.close()?;
        let mut log = parent.log();
        log.append(Record::Side { session, open: false }, &[])?;
        log.commit()
    }
}

impl Actor {
    pub(super) fn ask_aside(
        &self,
        question: &str,
        model: &dyn Model,
        cancel: &Cancel,
    ) -> Result<TurnEnd, SessionError> {
        let open = self.side.open().clone();
        let broker = &open.map_or_else(|| self.open_side(), Ok)?;
        *self.side.open() = Some(broker.clone());
        self.side.follow(&self.broker)?;
        broker.review()?;
        self.extensions.instructions.load(broker, &self.launch.workspace, cancel)?;
        let model = &Metered { model, broker, parent: Some(&self.broker), thread: None };
        let live = &|live| (self.sink)(Event::Live(live));
        let ended = self.turn(broker, model, cancel, live).run(question, || Ok(()));
        account_for(&self.broker, broker)?;
        Ok(ended?)
    }

    /// It has no person to ask, and none of the kept grants but those that the parent still holds.
    #[expect(clippy::disallowed_methods, reason = "opens a session")]
    fn open_side(&self) -> Result<Console, SessionError> {
        // The settings may name a key that they did not at the launch.
        let launch = self.launch.again();
        let id = new_id()?;
        let parent = self.broker.log().state().clone();
        let ground = parent.authority.ground.clone();
        let workspace = launch.open_workspace(&id, &ground)?;
        let header = Header {
            side_of: Some(parent.id.clone()),
            ..launch.header_in(&workspace, SessionKind::Side, ground, &parent.authority.policy)
        };
        let mut log = Log::create(launch.dirs.store(), &id, &header, launch.masker())?;
        log.commit()?;
        let sink = Arc::clone(&self.sink);
        log.set_follower(Transcript::new(State::new(&id, &header), &[], move |line| {
            sink(Event::Aside(line))
        }));
        let side = Console::open(Parts {
            log,
            sandbox: Sandbox::start_with(Path::new(OWN_PROGRAM), launch.flags.sandbox, None),
            workspace,
            env: launch.env.clone(),
            dirs: launch.dirs.clone(),
            guarded: Vec::new(),
            person: None,
            diagnose: crate::diagnosis::add_causes,
            credentials: Default::default(),
        });
        self.broker.log().append(Record::Side { session: id, open: true }, &[])?;
        Ok(side)
    }
}
