//! `/side`: a second, read-only conversation. Only its id and its cost reach the parent's journal.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_sandbox::Sandbox;

use super::actor::Actor;
use super::launch::new_id;
use super::{Event, OWN_PROGRAM, SessionError};
use crate::agent::Metered;
use crate::broker::{Broker, JournalError, Parts};
use crate::config::SessionKind;
use crate::history::{Header, Log, Record, TurnEnd};
use crate::kept::Keeper;
use crate::provider::Model;

#[derive(Default)]
pub(super) struct Side(Mutex<Option<Arc<Broker>>>);

impl Side {
    fn open(&self) -> MutexGuard<'_, Option<Arc<Broker>>> {
        lock(&self.0)
    }

    /// So that what a person takes back from the parent is taken from a running side turn too.
    pub fn follow(&self, parent: &Broker) -> Result<(), JournalError> {
        self.open().iter().try_for_each(|side| side.follow(parent))
    }

    /// As its parent ends, which needs no record.
    pub fn abandon(&self) -> Result<(), JournalError> {
        self.open().take().map_or(Ok(()), Broker::close)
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
        *self.side.open() = Some(Arc::clone(broker));
        self.side.follow(&self.broker)?;
        broker.review()?;
        broker.load_instructions(&self.launch.workspace, cancel)?;
        let model = &Metered { model, broker, parent: Some(&self.broker), thread: None };
        let live = &|live| (self.sink)(Event::Live(live));
        let ended = self.turn(broker, model, cancel, live).run(question, || Ok(()));
        self.broker.account_for(broker)?;
        Ok(ended?)
    }

    /// It has no person to ask, and none of the kept grants but those that the parent still holds.
    fn open_side(&self) -> Result<Arc<Broker>, SessionError> {
        let (launch, id) = (&self.launch, new_id()?);
        let parent = self.broker.log().state().clone();
        let ground = parent.authority.ground;
        let workspace = launch.open_workspace(&id, &ground)?;
        let header = Header {
            side_of: Some(parent.id),
            ..launch.header_in(&workspace, SessionKind::Side, ground, &parent.authority.policy)
        };
        let mut log = Log::create(launch.dirs.store(), &id, &header, launch.masker())?;
        log.commit()?;
        let sink = Arc::clone(&self.sink);
        log.observe(move |line| sink(Event::Aside(line.clone())));
        let side = Broker::new(Parts {
            log,
            sandbox: Sandbox::start_with(Path::new(OWN_PROGRAM), launch.flags.sandbox, None),
            workspace,
            marks: launch.marks(),
            env: launch.env.clone(),
            dirs: launch.dirs.clone(),
            keeper: Keeper::new(&launch.dirs, &launch.workspace),
            guarded: Vec::new(),
            person: None,
        });
        self.broker.log().append(Record::Side { session: id, open: true }, &[])?;
        Ok(side)
    }
}
