//! One destination, with how far each session has got to it.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::{Cursor, Disclosure, Hash, HeadLine, Store};

use super::Fault;
use super::collector::Collector;
use super::witness::Witness;
use crate::config::{Dirs, make_private, read_text, write_json};

/// The longest that one send may take.
pub(super) const LIMIT: Duration = Duration::from_secs(10);
pub(super) const GLANCE: Duration = Duration::from_millis(5);
/// No session has this id.
const STATUS_FILE: &str = ".standing";

/// When to give up on everything, once that is known.
#[derive(Clone, Default)]
pub(super) struct Patience(Arc<OnceLock<Instant>>);

impl Patience {
    pub fn lasting(time: Duration) -> Self {
        Self(Arc::new((Instant::now() + time).into()))
    }

    pub fn end_in(&self, time: Duration) {
        self.0.get_or_init(|| Instant::now() + time);
    }

    pub fn is_spent(&self) -> bool {
        self.0.get().is_some_and(|end| *end <= Instant::now())
    }
}

pub(super) enum Target {
    Witness(Witness),
    Collector(Collector),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeliveryStatus {
    pub last_success: Option<Timestamp>,
    pub last_error: Option<Failed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failed {
    pub time: Timestamp,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Backlog {
    pub sessions: usize,
    pub records: u64,
    /// When the first of those was written.
    pub oldest: Option<Timestamp>,
    /// The sessions with no good head, which therefore have nothing to send.
    pub damaged: Vec<String>,
}

pub(super) struct Route {
    pub target: Target,
    store: Store,
    /// Named for the address, so that a new destination gets everything.
    directory: PathBuf,
}

impl Route {
    pub fn new(target: Target, dirs: &Dirs) -> Self {
        let identity = match &target {
            Target::Witness(Witness::Command(program, _)) => program.0.join("\0"),
            other => format!("{} {}", other.kind(), other.address()),
        };
        let name = hex::encode(&Hash::of(identity.as_bytes()).0[..12]);
        Self { target, store: dirs.store(), directory: dirs.state.join("outbox").join(name) }
    }

    pub fn is_witness(&self) -> bool {
        matches!(self.target, Target::Witness(_))
    }

    pub fn sessions(&self) -> Vec<String> {
        self.store.sessions().unwrap_or_default()
    }

    pub fn has_session(&self, id: &str) -> bool {
        self.store.exists(id).is_ok()
    }

    pub fn status(&self) -> DeliveryStatus {
        self.read(STATUS_FILE).unwrap_or_default()
    }

    /// A cursor that cannot be read counts as none, so its session is sent again.
    #[expect(clippy::disallowed_methods, reason = "keeps a destination's cursors")]
    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(&read_text(&self.directory.join(name)).ok()??).ok()
    }

    #[expect(clippy::disallowed_methods, reason = "keeps a destination's cursors")]
    fn write(&self, name: &str, value: &impl Serialize) -> Result<(), Fault> {
        write_json(&self.directory.join(name), value).map_err(|it| Fault::Destination(it.0))
    }

    fn waiting(
        &self,
        id: &str,
    ) -> vouchsafe_broker::journal::Result<Option<(Option<Cursor>, HeadLine)>> {
        let cursor = self.read::<Cursor>(id);
        Ok(self.store.head_after(id, cursor.map(|it| it.head))?.map(|head| (cursor, head)))
    }

    pub fn backlog(&self) -> Backlog {
        let mut backlog = Backlog::default();
        for id in self.sessions() {
            let Ok(waiting) = self.waiting(&id) else {
                backlog.damaged.push(id);
                continue;
            };
            let Some((cursor, HeadLine { head, .. })) = waiting else { continue };
            // If the first record to wait cannot be read, nothing shows that it is recent.
            let mut first = (0, Timestamp::UNIX_EPOCH);
            let _ = self.store.follow(&id, cursor, head, |next| {
                first = (next.entry.seq, next.entry.time);
                false
            });
            backlog.sessions += 1;
            backlog.records += head.seq - first.0 + 1;
            backlog.oldest = backlog.oldest.into_iter().chain([first.1]).min();
        }
        backlog
    }

    /// Sends what these sessions have waiting.
    pub fn deliver(self: &Arc<Self>, ids: &[String], patience: &Patience) -> Result<(), Fault> {
        let mut status = DeliveryStatus::default();
        let mut outcome = Ok(());
        for id in ids.iter().take_while(|_| !patience.is_spent()) {
            match self.catch_up(id, patience, &mut status) {
                Ok(()) => {}
                Err(fault @ Fault::Session(_)) => {
                    outcome = Err(Fault::Session(format!("session {id}: {fault}")));
                }
                Err(fault) => {
                    outcome = Err(fault);
                    break;
                }
            }
        }
        if let Err(fault) = &outcome {
            status.last_error = Some(Failed { time: Timestamp::now(), message: fault.to_string() });
        }
        if status.last_success.is_some() || status.last_error.is_some() {
            let before = self.status();
            status.last_success = status.last_success.or(before.last_success);
            status.last_error = status.last_error.or(before.last_error);
            self.write(STATUS_FILE, &status)?;
        }
        outcome
    }

    fn catch_up(
        self: &Arc<Self>,
        id: &str,
        patience: &Patience,
        status: &mut DeliveryStatus,
    ) -> Result<(), Fault> {
        let Ok(Some(_)) = self.waiting(id) else { return Ok(()) };
        while !patience.is_spent() {
            let Some(_turn) = self.take_turn(patience)? else { break };
            // Another process may have sent it meanwhile.
            let Ok(Some((cursor, head))) = self.waiting(id) else { break };
            let end = head.head;
            self.note_disclosure(id)?;
            let (reached, rejected) = self.send_in_time(cursor, head, patience)?;
            self.write(id, &reached)?;
            status.last_success = Some(Timestamp::now());
            if let Some(rejected) = rejected {
                let message = format!("session {id}: {rejected}");
                status.last_error = Some(Failed { time: Timestamp::now(), message });
            }
            if reached.head == end {
                break;
            }
        }
        Ok(())
    }

    /// Call this before any of a session is sent. It may have been closed before the collector was
    /// named, so that its own journal says nothing of that.
    fn note_disclosure(&self, id: &str) -> Result<(), Fault> {
        let Target::Collector(collector) = &self.target else { return Ok(()) };
        let Some(host) = collector.host_for_content() else { return Ok(()) };
        let mark = format!(".disclosed-{id}");
        if self.read(&mark) == Some(collector.is_managed) {
            return Ok(());
        }
        let disclosure = Disclosure {
            time: Timestamp::now(),
            session: id.to_owned(),
            host,
            managed: collector.is_managed,
        };
        self.store.note_disclosure(&disclosure).map_err(|it| Fault::Destination(it.to_string()))?;
        self.write(&mark, &collector.is_managed)
    }

    /// A name lookup or a dead mount cannot be interrupted, so the send gets a thread to hang.
    fn send_in_time(
        self: &Arc<Self>,
        cursor: Option<Cursor>,
        head: HeadLine,
        patience: &Patience,
    ) -> Result<(Cursor, Option<String>), Fault> {
        let ((tell, told), route, own) = (mpsc::channel(), Arc::clone(self), patience.clone());
        thread::Builder::new().spawn(move || tell.send(route.send(cursor, &head, &own)))?;
        let started = Instant::now();
        loop {
            let last = patience.is_spent() || started.elapsed() > LIMIT;
            // A command is killed at the same moment, and this wait lets that finish.
            match told.recv_timeout(Duration::from_millis(100)) {
                Ok(sent) => return sent,
                Err(mpsc::RecvTimeoutError::Timeout) if !last => {}
                Err(_) => return Err(Fault::Destination("no answer in time".to_owned())),
            }
        }
    }

    /// Returns the new cursor, and what a collector said of records that it will never take.
    fn send(
        &self,
        cursor: Option<Cursor>,
        head: &HeadLine,
        patience: &Patience,
    ) -> Result<(Cursor, Option<String>), Fault> {
        match &self.target {
            Target::Witness(witness) => {
                witness.tell(head, patience)?;
                Ok((Cursor { head: head.head, offset: None }, None))
            }
            Target::Collector(collector) => collector.send(&self.store, cursor, head),
        }
    }

    /// Keeps two processes from sending the same thing. `None` if patience ran out first.
    #[expect(clippy::disallowed_methods, reason = "keeps a destination's cursors")]
    fn take_turn(&self, patience: &Patience) -> Result<Option<Turn>, Fault> {
        make_private(&self.directory)?;
        let file = File::open(&self.directory)?;
        let started = Instant::now();
        while started.elapsed() < 2 * LIMIT {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Turn(file))),
                Err(TryLockError::WouldBlock) if patience.is_spent() => return Ok(None),
                Err(TryLockError::WouldBlock) => thread::sleep(GLANCE),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        Err(Fault::Destination("another vouchsafe is still sending to it".to_owned()))
    }
}

struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        // A child that has not yet called `exec` would keep the lock past the close.
        let _ = self.0.unlock();
    }
}

impl Target {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Witness(Witness::Syslog(_)) => "syslog",
            Self::Witness(Witness::Directory(_)) => "directory",
            Self::Witness(Witness::Command(..)) => "command",
            Self::Collector(_) => "collector",
        }
    }

    /// A command's arguments may hold a secret, and are left out.
    pub fn address(&self) -> String {
        match self {
            Self::Witness(Witness::Syslog(syslog)) => syslog.to_string(),
            Self::Witness(Witness::Directory(path)) => path.to_string(),
            Self::Witness(Witness::Command(program, _)) => program.0[0].clone(),
            Self::Collector(collector) => collector.url.to_string(),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} {}", self.target.kind(), self.target.address())
    }
}
