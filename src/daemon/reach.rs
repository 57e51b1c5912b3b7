//! Finding the daemon from a client, and starting it.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use vouchsafe_broker::JournalError;
use vouchsafe_common::text::{Inert, clip};

use super::frame::{self, FrameError, Frames, MAX_FRAME, MAX_HELLO};
use super::pins::Pins;
use super::report::{Report, Rows, Status};
use super::socket::{self, Place};
use super::wire::{Hello, Opening, Order};
use super::{peer, refuse};
use crate::config::{Dirs, Env};
use crate::session::{OWN_PROGRAM, SessionError};

/// Libraries read these from the process and not from a session's environment, so a session is
/// opened only for a client that agrees with the daemon on them.
pub const PROCESS_WIDE: [&str; 13] = [
    "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "SSL_CERT_FILE", "SSL_CERT_DIR", "ALL_PROXY",
    "all_proxy", "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy",
];
/// The most that the daemon may take over one answer.
pub const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(3);

/// A connection to this user's daemon, of this build.
pub struct Connection(pub Frames<UnixStream>);

fn failed(dirs: &Dirs, why: impl std::fmt::Display) -> SessionError {
    SessionError::Hosted(format!(
        "cannot use the daemon at {}: {why}",
        socket::path(dirs).display()
    ))
}

impl Connection {
    /// `None` if no daemon listens, whether or not one has left its socket behind.
    pub fn find(dirs: &Dirs) -> Result<Option<Self>, SessionError> {
        let stream = match Place::open(dirs).and_then(|place| place.connect()) {
            Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                return Ok(None);
            }
            connected => connected.map_err(|why| failed(dirs, why))?,
        };
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut frames = Frames::new(stream);
        let theirs: Hello = match frames.next(MAX_HELLO) {
            Err(FrameError::Ended) => return Ok(None),
            hello => hello.map_err(|why| failed(dirs, why))?,
        };
        let pid = peer::check(frames.source()).map_err(|it| failed(dirs, it))?;
        let ours = Hello::own();
        if theirs != ours {
            let named = |it: &Hello| {
                format!("{} (protocol {})", Inert::line(&clip(&it.build, 60)), it.protocol)
            };
            let theirs = named(&theirs);
            let ours = named(&ours);
            let advice =
                format!("Use that build, or `kill {pid}`, which ends its turns and keeps its pins");
            return Err(failed(dirs, format!("it is {theirs}, and this is {ours}. {advice}")));
        }
        // A daemon that refuses this client has hung up already, and its answer says why.
        let _ = frame::write(frames.source(), &ours);
        Ok(Some(Self(frames)))
    }

    pub fn find_or_start(dirs: &Dirs, env: &Env) -> Result<Self, SessionError> {
        let deadline = Instant::now() + PATIENCE;
        let mut child = None::<Child>;
        loop {
            if let Some(connection) = Self::find(dirs)? {
                child.map(|mut child| thread::spawn(move || child.wait()));
                return Ok(connection);
            }
            match child.as_mut().map(Child::try_wait).transpose()? {
                _ if Instant::now() > deadline => return Err(failed(dirs, "it does not answer")),
                Some(None) => thread::sleep(POLL),
                Some(Some(ended)) if !ended.success() => {
                    let why = Place::open(dirs)?.last_logged();
                    return Err(failed(dirs, format!("it did not start: {why}")));
                }
                // Another daemon had the place, and was just starting or just ending.
                Some(Some(_)) => {
                    thread::sleep(POLL * 30);
                    child = None;
                }
                None => child = Some(spawn(dirs, env).map_err(|why| failed(dirs, why))?),
            }
        }
    }

    pub fn open<T: DeserializeOwned>(
        &mut self,
        dirs: &Dirs,
        opening: &Opening,
    ) -> Result<T, SessionError> {
        let sent = frame::write(self.0.source(), opening);
        if let Err(why @ (FrameError::Oversized { .. } | FrameError::Malformed(_))) = sent {
            return Err(failed(dirs, why));
        }
        self.0.next(MAX_FRAME).map_err(|why| failed(dirs, why))?
    }
}

/// It gets no key: those come with each session.
#[expect(clippy::disallowed_methods, reason = "starts the daemon")]
fn spawn(dirs: &Dirs, env: &Env) -> io::Result<Child> {
    let mut command = Command::new(OWN_PROGRAM);
    command.arg0("vouchsafe").args(["daemon", "run", "--detach"]).current_dir("/").env_clear();
    let passed = PROCESS_WIDE.iter().chain(&["XDG_STATE_HOME", "TZ"]);
    command.envs(passed.filter_map(|name| Some((name, env.get(name)?))));
    command.envs(env.get("VOUCHSAFE_HOME").map(|_| ("VOUCHSAFE_HOME", dirs.state.as_str())));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Place::make(dirs)?.log()?).spawn()
}

impl Report {
    pub(super) fn new(dirs: &Dirs, status: Status, rows: Rows) -> Self {
        let all = || rows.sessions.iter();
        let status = Status {
            socket: socket::path(dirs).to_string_lossy().into_owned(),
            loaded: all().filter(|it| it.is_loaded()).count(),
            pinned: all().filter(|it| it.pinned).count(),
            clients: all().map(|it| it.clients.len()).sum(),
            ..status
        };
        Self { status, rows }
    }
}

pub fn start(dirs: &Dirs, env: &Env) -> Result<Report, SessionError> {
    Connection::find_or_start(dirs, env)?.open(dirs, &Opening::Order(Order::Report))
}

/// Gives how things stand afterwards. Only a new pin starts a daemon.
pub fn order(dirs: &Dirs, env: &Env, order: Order) -> Result<Report, SessionError> {
    let found = match order {
        Order::Pin { on: true, .. } => Some(Connection::find_or_start(dirs, env)?),
        _ => Connection::find(dirs)?,
    };
    let stops = matches!(order, Order::Stop { .. });
    let unpinned = match (found, order) {
        (Some(mut connection), order) => {
            let report = connection.open(dirs, &Opening::Order(order))?;
            if !stops {
                return Ok(report);
            }
            let _ = connection.0.next::<()>(0);
            None
        }
        (None, Order::Close { id, .. }) if !Pins::load(dirs)?.all.contains_key(&id) => {
            return Err(refuse(format!("no daemon is running, so none holds session {id}")));
        }
        (None, Order::Pin { id, .. } | Order::Close { id, .. }) => Some(id),
        (None, Order::Report | Order::Stop { .. }) => None,
    };
    let mut pins = Pins::load(dirs)?;
    unpinned.map(|id| pins.set(&id, None)).transpose()?;
    Ok(Report::new(dirs, Status::default(), Rows::of(std::iter::empty(), &pins)))
}

/// If a session could not be opened because the daemon holds it, says how to attach.
pub fn explain_lock(dirs: &Dirs, error: SessionError) -> SessionError {
    let SessionError::Journal(JournalError::Locked(id)) = &error else { return error };
    let holds =
        |it: Report| it.rows.sessions.iter().any(|it| it.session_id == *id && it.is_loaded());
    if !order(dirs, &Env::default(), Order::Report).is_ok_and(holds) {
        return error;
    }
    SessionError::Refused(format!(
        "session {id} is live in the daemon: attach with `vouchsafe --attach --resume {id}`, or \
         end it there with `vouchsafe daemon close {id}`"
    ))
}
