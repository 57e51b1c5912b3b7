//! The daemon's process: it takes connections, and ends when told to or when it has nothing to hold.

use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::attest::{Claim, Identity};
use super::frame::{self, FrameError, Frames, MAX_FRAME, MAX_HELLO};
use super::hosted::Hosted;
use super::outlet::Outlet;
use super::report::{Report, Status};
use super::room::Visitor;
use super::roster::Roster;
use super::socket::Place;
use super::wire::{Attach, Down, Hello, Opening, Order, Query, Up};
use super::{lock, peer, refuse};
use crate::config::{Dirs, Env, Settings};
use crate::session::{self, Event, SessionError};

const MAX_CONNECTIONS: usize = 256;
/// A session needs about twenty.
const DESCRIPTORS: u64 = 8_192;
const OPENING_TIME: Duration = Duration::from_secs(10);
/// For the last frames to reach their clients.
const FAREWELL: Duration = Duration::from_millis(100);

struct Daemon {
    dirs: Dirs,
    place: Place,
    roster: Roster,
    started: Timestamp,
    /// How many there are, and when one last ended.
    connections: Mutex<(usize, Instant)>,
    stop: Sender<()>,
}

/// Runs until it is stopped or idle. It is false if another daemon is running already.
#[expect(clippy::disallowed_methods, reason = "sets up the daemon's process")]
pub fn serve(dirs: Dirs, env: Env, detach: bool) -> Result<bool, SessionError> {
    if detach {
        rustix::process::setsid().map_err(io::Error::from)?;
        let _ = rustix::thread::set_name(c"vouchsafe");
    }
    // A `!` line would read it.
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?).map_err(io::Error::from)?;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|it| it.max(DESCRIPTORS.min(maximum.unwrap_or(DESCRIPTORS))));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).map_err(io::Error::from)?;
    vouchsafe_sandbox::share_holders_of(crate::session::OWN_PROGRAM.as_ref());
    let settings = Settings::load(&dirs)?;
    let idle = settings.daemon_idle();
    let place = Place::make(&dirs)?;
    let roster = Roster::new(dirs.clone(), env, settings.daemon_sessions())?;
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let Some(listener) = place.listen()? else { return Ok(false) };
    roster.restore();
    let ((stop, stopped), connections) = (channel(), Mutex::new((0, Instant::now())));
    let started = Timestamp::now();
    let daemon = Arc::new(Daemon { dirs, place, roster, started, connections, stop: stop.clone() });
    thread::spawn(move || signals.forever().for_each(|_| _ = stop.send(())));
    let accepting = Arc::clone(&daemon);
    thread::spawn(move || accepting.accept(&listener));

    let mut emptied = Instant::now();
    while stopped.recv_timeout(idle / 8) == Err(RecvTimeoutError::Timeout) {
        if !daemon.roster.is_empty() {
            daemon.roster.park_unused(idle);
            emptied = Instant::now();
        }
        let connections = lock(&daemon.connections);
        let (open, ended) = *connections;
        if open == 0 && daemon.roster.is_empty() && ended.max(emptied).elapsed() >= idle {
            daemon.place.withdraw();
            // A client that is connecting just now gets no hello, and so starts another daemon.
            std::mem::forget(connections);
            return Ok(true);
        }
    }
    daemon.place.withdraw();
    daemon.roster.stop(true)?;
    thread::sleep(FAREWELL);
    Ok(true)
}

/// One of the connections that are counted.
struct Counted(Arc<Daemon>);

impl Drop for Counted {
    fn drop(&mut self) {
        let mut connections = lock(&self.0.connections);
        *connections = (connections.0 - 1, Instant::now());
    }
}

impl Daemon {
    fn accept(self: Arc<Self>, listener: &UnixListener) {
        for (serial, stream) in (0..).zip(listener.incoming()) {
            let Ok(stream) = stream else {
                // Descriptors may have run out, which only time can mend.
                thread::sleep(FAREWELL);
                continue;
            };
            lock(&self.connections).0 += 1;
            let counted = Counted(Arc::clone(&self));
            let _ = thread::Builder::new().spawn(move || {
                let counted = counted;
                if let Err(why) = counted.0.converse(serial, &stream) {
                    let _ = frame::write(&stream, &Err::<(), _>(why));
                }
            });
        }
    }

    /// An error is for the client, in place of the answer to its opening.
    fn converse(&self, serial: u64, stream: &UnixStream) -> Result<(), SessionError> {
        let unread = |why: FrameError| refuse(format!("the daemon refused this client: {why}"));
        let mut frames = Frames::new(stream);
        stream.set_read_timeout(Some(OPENING_TIME))?;
        frame::write(stream, &Hello::own()).map_err(unread)?;
        let pid = peer::check(stream)
            .map_err(|why| refuse(format!("the daemon refused this client: {why}")))?;
        if lock(&self.connections).0 > MAX_CONNECTIONS {
            return Err(refuse(format!("the daemon has {MAX_CONNECTIONS} connections already")));
        }
        if frames.next::<Hello>(MAX_HELLO).map_err(unread)? != Hello::own() {
            return Err(refuse(format!(
                "the daemon is {}, and this client is not",
                Hello::own().build
            )));
        }
        match frames.next(MAX_FRAME).map_err(unread)? {
            Opening::Attach(attach) => {
                let identity = Identity { name: attach.joining.name.clone(), pid };
                let outlet = Arc::new(Outlet::new(stream.try_clone()?));
                stream.set_read_timeout(None)?;
                self.attend(*attach, &Visitor { serial, identity, outlet }, frames)
            }
            Opening::Order(order) => {
                let stops = matches!(order, Order::Stop { .. });
                let _ = frame::write(stream, &Ok::<_, ()>(self.obey(order)?));
                if stops {
                    let _ = self.stop.send(());
                    // The connection ends with the process, which is what the client waits for.
                    loop {
                        thread::park();
                    }
                }
                Ok(())
            }
        }
    }

    fn obey(&self, order: Order) -> Result<Report, SessionError> {
        match order {
            Order::Report => {}
            Order::Pin { id, on } => self.roster.pin(&id, on)?,
            Order::Close { id, force } => self.roster.close(&id, force, None)?,
            Order::Stop { force } => self.roster.stop(force)?,
        }
        let status = Status {
            running: true,
            pid: Some(std::process::id()),
            build: Some(crate::BUILD.to_owned()),
            started_at: Some(self.started),
            ..Status::default()
        };
        Ok(Report::new(&self.dirs, status, self.roster.rows()))
    }

    fn attend(
        &self,
        attach: Attach,
        visitor: &Visitor,
        mut frames: Frames<&UnixStream>,
    ) -> Result<(), SessionError> {
        let (hosted, welcome) = self.roster.attach(&attach, visitor)?;
        drop(attach);
        // The client reads the journal as far as the welcome says, so that much must be on disk.
        let attended = hosted.query(session::Query::Settle).and_then(|_| {
            frame::write(*frames.source(), &Ok::<_, ()>(welcome)).map_err(io::Error::other)?;
            thread::scope(|scope| {
                thread::Builder::new().spawn_scoped(scope, || visitor.outlet.pump())?;
                let why = loop {
                    match frames.next(MAX_FRAME) {
                        Ok(message) => self.take(&hosted, visitor, message),
                        Err(why) => break why,
                    }
                };
                hosted.room().unseat(visitor.serial);
                visitor.outlet.end(Some(&Down::Dropped(why.to_string())));
                Ok(())
            })
        });
        hosted.room().unseat(visitor.serial);
        attended
    }

    fn take(&self, hosted: &Hosted, from: &Visitor, message: Up<Claim>) {
        match message {
            Up::Request(request) => hosted.room().request(from, request),
            Up::Answer { question, answer } => hosted.room().answer(from, question, answer),
            Up::UseModel(choice) => {
                let owns = hosted.room().as_owner(from.serial);
                if let Err(why) = owns.and_then(|_| hosted.use_model(choice)) {
                    from.outlet.send(&Down::Event(Event::Refused(why)));
                }
                hosted.room().announce();
            }
            Up::Query(query) => from.outlet.send(&Down::Reply(self.reply(hosted, from, query))),
        }
    }

    fn reply(&self, hosted: &Hosted, from: &Visitor, query: Query) -> Result<Value, SessionError> {
        if matches!(query, Query::Pin(_) | Query::Close { .. }) {
            hosted.room().as_owner(from.serial)?;
        }
        match query {
            Query::Session(query) => return hosted.query(query),
            Query::TakeOver => hosted.room().take_over(from.serial)?,
            Query::Pin(on) => self.roster.pin(&hosted.id, on)?,
            Query::Close { force } => self.roster.close(&hosted.id, force, Some(from))?,
            Query::Leave { release } => {
                hosted.room().unseat(from.serial);
                if release {
                    self.roster.release(&hosted.id);
                }
            }
        }
        Ok(Value::Null)
    }
}
