//! The sessions that the daemon holds: opening, pinning, parking and closing them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use vouchsafe_policy::AbsPath;

use super::hosted::Hosted;
use super::pins::Pins;
use super::reach::PROCESS_WIDE;
use super::report::{Row, Rows};
use super::room::Visitor;
use super::turns::{Turn, Turns};
use super::wire::{Attach, Intent, Welcome};
use super::{lock, refuse};
use crate::config::{Dirs, Env};
use crate::history::Summary;
use crate::session::{AuthorityFlags, Launch, Resume, SessionError};

const MAX_PARKED: usize = 1_000;

pub struct Roster {
    dirs: Dirs,
    /// The daemon's own.
    env: Env,
    /// Read during any change to a session, so that stopping waits for those under way.
    stopping: RwLock<bool>,
    /// A session's id is held while it is opened, closed or joined. A workspace's path is held while
    /// a session with no id yet is opened there, and is never waited for with an id in hand.
    turns: Turns,
    /// How many sessions are loaded or being opened.
    places: Mutex<usize>,
    most_places: usize,
    loaded: Mutex<BTreeMap<String, Arc<Hosted>>>,
    parked: Mutex<VecDeque<Row>>,
    pins: Mutex<Pins>,
}

impl Roster {
    pub fn new(dirs: Dirs, env: Env, most_places: usize) -> Result<Self, SessionError> {
        let (stopping, turns, places, loaded, parked) = Default::default();
        let pins = Pins::load(&dirs)?.into();
        Ok(Self { dirs, env, stopping, turns, places, most_places, loaded, parked, pins })
    }

    /// No client is served yet.
    pub fn restore(&self) {
        let pins = lock(&self.pins).all.clone();
        pins.into_iter().for_each(|(id, workspace)| self.restore_one(&id, workspace));
    }

    /// A pin that cannot be loaded stays, and its session is listed as parked.
    fn restore_one(&self, id: &str, workspace: AbsPath) {
        if let Err(why) = self.load_dormant(id, workspace) {
            eprintln!("cannot load the pinned session {id}: {why}");
        }
    }

    fn load_dormant(&self, id: &str, workspace: AbsPath) -> Result<Arc<Hosted>, SessionError> {
        let dirs = self.dirs.clone();
        let env = Env::default();
        let flags = AuthorityFlags::default();
        let resume = Resume::Id(id.to_owned());
        let launch = Launch { resume, flags, ..Launch::new(dirs, env, workspace) };
        let hosted = self.list(self.open(launch, true)?);
        hosted.room().rest_if_alone();
        Ok(hosted)
    }

    fn open(&self, launch: Launch, dormant: bool) -> Result<Hosted, SessionError> {
        while !self.take_place() {
            let (_, longest, _turn) =
                self.unused().max_by_key(|(time, ..)| *time).ok_or_else(|| {
                    refuse(format!(
                        "every session in the daemon is in use, and daemon_sessions is {}; close or \
                         unpin one",
                        self.most_places
                    ))
                })?;
            self.park(&longest);
        }
        Hosted::open(launch, dormant).inspect_err(|_| *lock(&self.places) -= 1)
    }

    fn take_place(&self) -> bool {
        let mut places = lock(&self.places);
        let is_free = *places < self.most_places;
        *places += usize::from(is_free);
        is_free
    }

    fn list(&self, hosted: Hosted) -> Arc<Hosted> {
        let pinned = lock(&self.pins).all.contains_key(&hosted.id);
        let hosted = Arc::new(hosted);
        hosted.room().pinned = pinned;
        lock(&self.parked).retain(|row| row.session_id != hosted.id);
        lock(&self.loaded).insert(hosted.id.clone(), Arc::clone(&hosted));
        hosted
    }

    /// Each session that nobody has a use for, with how long that has been so and with its turn.
    fn unused(&self) -> impl Iterator<Item = (Duration, Arc<Hosted>, Turn<'_>)> {
        self.all().into_iter().filter_map(|listed| {
            let turn = self.turns.if_free(&listed.id)?;
            // It may have been closed since it was listed.
            let hosted = self.get(&listed.id)?;
            let time = hosted.room().unused_for()?;
            Some((time, hosted, turn))
        })
    }

    fn all(&self) -> Vec<Arc<Hosted>> {
        lock(&self.loaded).values().cloned().collect()
    }

    fn get(&self, id: &str) -> Option<Arc<Hosted>> {
        lock(&self.loaded).get(id).cloned()
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.loaded).is_empty()
    }

    fn change(&self) -> Result<RwLockReadGuard<'_, bool>, SessionError> {
        let stopping = self.stopping.read().unwrap_or_else(PoisonError::into_inner);
        if *stopping { Err(refuse("the daemon is stopping; try again")) } else { Ok(stopping) }
    }

    pub fn attach(
        &self,
        attach: &Attach,
        visitor: &Visitor,
    ) -> Result<(Arc<Hosted>, Welcome), SessionError> {
        let _changing = self.change()?;
        let (hosted, _turn) = self.find_or_load(attach)?;
        if attach.joining.pin {
            self.mark(&hosted, true)?;
        }
        let mut room = hosted.room();
        let seat_status = room.seat(visitor, attach.joining.intent)?;
        let seq = room.state.as_ref().map_or(0, |state| state.seq);
        drop(room);
        let welcome = Welcome { id: hosted.id.clone(), seq, seat_status };
        Ok((hosted, welcome))
    }

    fn find_or_load(&self, attach: &Attach) -> Result<(Arc<Hosted>, Turn<'_>), SessionError> {
        let launch = &attach.launch;
        // `--continue` must not find a session that is half opened. One that is loaded is whole.
        let (place, earlier) = match launch.earlier_id() {
            named if matches!(launch.resume, Resume::Id(_)) => (None, named),
            Ok(Some(id)) if self.get(&id).is_some() => (None, Ok(Some(id))),
            _ => (Some(self.turns.wait(launch.workspace.as_str())), launch.earlier_id()),
        };
        let Some(id) = earlier? else {
            let hosted = self.open_for(attach, launch.resume.clone(), None)?;
            let turn = self.turns.wait(&hosted.id);
            return Ok((self.list(hosted), turn));
        };
        drop(place);
        let turn = self.turns.wait(&id);
        let held = self.get(&id);
        if let Some(held) = &held {
            held.require_place(launch)?;
            if !held.dormant && !held.room().failed {
                return held.require_same_flags(attach).map(|()| (Arc::clone(held), turn));
            }
        }
        // Another may be the latest by now. One that is missing is still reported as the latest.
        let resume =
            self.dirs.store().exists(&id).map_or(launch.resume.clone(), |()| Resume::Id(id));
        Ok((self.list(self.open_for(attach, resume, held.as_deref())?), turn))
    }

    /// `stale` is the same session, dormant or failed.
    fn open_for(
        &self,
        attach: &Attach,
        resume: Resume,
        stale: Option<&Hosted>,
    ) -> Result<Hosted, SessionError> {
        let launch = &attach.launch;
        if attach.joining.intent == Intent::Observe {
            return Err(refuse("that session is not live; attach to it without --observe first"));
        }
        let differs = |name: &&&str| self.env.get(name) != launch.env.get(name);
        if let Some(name) = PROCESS_WIDE.iter().find(differs) {
            return Err(refuse(format!(
                "the daemon was started with another {name}, which holds for all its sessions. \
                 Use the same, or run `vouchsafe daemon stop` first"
            )));
        }
        stale.inspect(|stale| self.park(stale));
        self.open(Launch { resume, ..launch.again() }, false).inspect_err(|_| {
            if let Some(pinned) = stale.filter(|it| lock(&self.pins).all.contains_key(&it.id)) {
                self.restore_one(&pinned.id, pinned.launch.workspace.clone());
            }
        })
    }

    fn mark(&self, hosted: &Hosted, on: bool) -> Result<(), SessionError> {
        lock(&self.pins).set(&hosted.id, on.then_some(&hosted.launch.workspace))?;
        let mut room = hosted.room();
        room.pinned = on;
        room.announce();
        Ok(())
    }

    pub fn pin(&self, id: &str, on: bool) -> Result<(), SessionError> {
        let _changing = (self.change()?, self.turns.wait(id));
        let hosted = match self.get(id) {
            Some(hosted) => hosted,
            None if !on => return Ok(lock(&self.pins).set(id, None)?),
            None => {
                let summary = Summary::of(&self.dirs.store().glance(id)?);
                let unreadable = || refuse(format!("session {id} cannot be read"));
                self.load_dormant(id, summary.ok_or_else(unreadable)?.workspace)?
            }
        };
        self.mark(&hosted, on)
    }

    /// `by` is the client that asked, which stays connected to hear the result.
    pub fn close(&self, id: &str, force: bool, by: Option<&Visitor>) -> Result<(), SessionError> {
        let _changing = (self.change()?, self.turns.wait(id));
        if !self.rows().sessions.iter().any(|row| row.session_id == id) {
            return Err(refuse(format!("the daemon does not hold session {id}")));
        }
        let hosted = self.get(id);
        if let Some(what) = hosted.as_ref().and_then(|it| it.room().in_flight()).filter(|_| !force)
        {
            let forced = match by {
                Some(_) => "/close force".to_owned(),
                None => format!("`vouchsafe daemon close --force {id}`"),
            };
            return Err(SessionError::Refused(format!("Not closed: {what}. {forced} ends it.")));
        }
        lock(&self.pins).set(id, None)?;
        lock(&self.parked).retain(|row| row.session_id != id);
        let Some(hosted) = hosted else { return Ok(()) };
        by.inspect(|by| hosted.room().unseat(by.serial));
        let who = by.map_or("another terminal".to_owned(), |by| by.identity.to_string());
        self.unload(&hosted, &format!("The session was closed by {who}."))
    }

    fn unload(&self, hosted: &Hosted, why: &str) -> Result<(), SessionError> {
        let closed = hosted.close(why);
        lock(&self.loaded).remove(&hosted.id);
        *lock(&self.places) -= 1;
        closed
    }

    fn park(&self, hosted: &Hosted) {
        let mut parked = lock(&self.parked);
        parked.truncate(MAX_PARKED - 1);
        parked.push_front(hosted.parked_row());
        drop(parked);
        if let Err(why) = self.unload(hosted, "The session was parked.") {
            eprintln!("session {} did not close cleanly: {why}", hosted.id);
        }
    }

    /// Parks those that nobody has used for `time`.
    pub fn park_unused(&self, time: Duration) {
        let Ok(_changing) = self.change() else { return };
        for (_, hosted, _turn) in self.unused().filter(|(unused, ..)| *unused >= time) {
            self.park(&hosted);
        }
    }

    /// Parks it at once, if nobody has a use for it.
    pub fn release(&self, id: &str) {
        let (Ok(_changing), _turn) = (self.change(), self.turns.wait(id)) else { return };
        if let Some(hosted) = self.get(id).filter(|it| it.room().unused_for().is_some()) {
            self.park(&hosted);
        }
    }

    /// Closes every session, and keeps the pins.
    pub fn stop(&self, force: bool) -> Result<(), SessionError> {
        let mut stopping = self.stopping.write().unwrap_or_else(PoisonError::into_inner);
        let all = self.all();
        let busy = all.iter().find_map(|it| Some((&it.id, it.room().in_flight()?)));
        if let Some((id, what)) = busy.filter(|_| !force) {
            let why = format!("Not stopped: {what} in session {id}. --force ends it.");
            return Err(SessionError::Refused(why));
        }
        *stopping = true;
        for hosted in &all {
            if let Err(why) = self.unload(hosted, "The daemon was stopped.") {
                eprintln!("session {} did not close cleanly: {why}", hosted.id);
            }
        }
        Ok(())
    }

    pub fn rows(&self) -> Rows {
        let loaded: Vec<_> = self.all().iter().map(|it| it.row()).collect();
        let parked: Vec<_> = lock(&self.parked).iter().cloned().collect();
        Rows::of(loaded.into_iter().chain(parked), &lock(&self.pins))
    }
}

impl Rows {
    /// The first row of each session counts, and a pin without one is a parked session.
    pub(super) fn of(rows: impl Iterator<Item = Row>, pins: &Pins) -> Self {
        let mut all = BTreeMap::new();
        let pinned = pins.all.iter();
        for row in rows.chain(pinned.map(|(id, workspace)| Row::parked(id, workspace, None))) {
            let pinned = pins.all.contains_key(&row.session_id);
            all.entry(row.session_id.clone()).or_insert(Row { pinned, ..row });
        }
        Self { sessions: all.into_values().rev().collect() }
    }
}
