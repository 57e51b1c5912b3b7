//! A terminal's end of the socket. It stands in for the actor, so the interface holds an ordinary
//! [`Session`].

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use serde_json::Value;
use vouchsafe_broker::{Grantor, Question};

use super::frame::{self, FrameError, Frames, MAX_FRAME};
use super::lock;
use super::reach::{Connection, PATIENCE};
use super::wire::{Attach, Down, Joining, Opening, Query, SeatStatus, Up, Welcome};
use crate::history::{self, Line, State, part};
use crate::provider::Choice;
use crate::session::{self, Event, Launch, Remote, Request, Session, SessionError, Sink};

type Reply = Result<Value, SessionError>;

pub enum Notice {
    SeatStatus(SeatStatus),
    /// The session was closed on purpose.
    Closed(String),
    Lost(SessionError),
}

pub struct Joined {
    pub client: DaemonClient,
    pub session: Session,
    pub state: State,
    pub earlier: Vec<Line>,
    pub seat_status: SeatStatus,
}

/// Dropping it detaches.
pub struct DaemonClient {
    shared: Arc<Shared>,
    /// Until it listens.
    unheard: Option<(Frames<UnixStream>, Sender<Reply>)>,
    listener: Option<JoinHandle<()>>,
}

struct Shared {
    id: String,
    stream: UnixStream,
    writing: Mutex<()>,
    /// Locked for the length of a query, since replies carry no number.
    replies: Mutex<Receiver<Reply>>,
    sink: Sink,
    /// A question that is dropped from now on stays open in the daemon.
    leaving: AtomicBool,
    /// Why nothing more can be sent.
    ended: OnceLock<String>,
}

impl DaemonClient {
    /// Starts the daemon if need be. No event reaches `sink` before [`DaemonClient::listen`].
    pub fn join(
        launch: &Launch,
        model: Choice,
        joining: Joining,
        sink: Sink,
    ) -> Result<Joined, SessionError> {
        let mut connection = Connection::find_or_start(&launch.dirs, &launch.env)?;
        let opening = Opening::Attach(Box::new(Attach { launch: launch.clone(), model, joining }));
        let Welcome { id, seq, seat_status } = connection.open(&launch.dirs, &opening)?;
        let mut earlier =
            history::read(&launch.dirs.store(), &id, |_, name| !part::is_bulky(name))?;
        earlier.retain(|line| line.seq <= seq);
        let state =
            State::fold(&id, &earlier).filter(|state| state.seq == seq).ok_or_else(|| {
                SessionError::Unverified(format!("the journal of session {id} lacks record {seq}"))
            })?;
        let (stream, (reply, replies)) = (connection.0.source().try_clone()?, channel());
        stream.set_read_timeout(None)?;
        let (writing, leaving, ended) = Default::default();
        let replies = Mutex::new(replies);
        let shared = Arc::new(Shared { id, stream, writing, replies, sink, leaving, ended });
        let session = Session::remote(&shared.id, launch, Arc::clone(&shared) as _);
        let client = Self { shared, unheard: Some((connection.0, reply)), listener: None };
        Ok(Joined { client, session, state, earlier, seat_status })
    }

    pub fn listen(&mut self, notify: impl Fn(Notice) + Send + 'static) {
        let Some((mut frames, replies)) = self.unheard.take() else { return };
        let shared = Arc::clone(&self.shared);
        self.listener = Some(thread::spawn(move || {
            let last = loop {
                match frames.next(MAX_FRAME) {
                    Ok(Down::Event(event)) => (shared.sink)(event),
                    Ok(Down::Question { serial, question }) => shared.put(serial, question),
                    Ok(Down::SeatStatus(seat_status)) => notify(Notice::SeatStatus(seat_status)),
                    Ok(Down::Reply(reply)) => drop(replies.send(reply)),
                    Ok(Down::Closed(why)) => {
                        break Notice::Closed(shared.ended.get_or_init(|| why).clone());
                    }
                    Ok(Down::Dropped(why)) => break Notice::Lost(shared.lose(&why)),
                    Err(why) => break Notice::Lost(shared.lose(&why.to_string())),
                }
            };
            if !shared.leaving.load(Ordering::SeqCst) {
                notify(last);
            }
        }));
    }

    pub fn use_model(&self, choice: Choice) {
        self.shared.post(&Up::UseModel(choice));
    }

    pub fn ask(&self, query: Query) -> Result<(), SessionError> {
        self.shared.query(query).map(drop)
    }

    /// Returns once the input is free for the next client.
    pub fn leave(self, release: bool) {
        self.shared.leaving.store(true, Ordering::SeqCst);
        // A daemon that cannot be told finds out when the connection ends.
        let _ = self.ask(Query::Leave { release });
    }
}

impl Drop for DaemonClient {
    fn drop(&mut self) {
        self.shared.leaving.store(true, Ordering::SeqCst);
        let _ = self.shared.stream.shutdown(Shutdown::Both);
        self.listener.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn lose(&self, why: &str) -> SessionError {
        let said = self.ended.get_or_init(|| {
            format!(
                "lost the daemon: {why}. Nothing is sent twice; `vouchsafe --attach --resume {}` \
                 shows how the session stands",
                self.id
            )
        });
        SessionError::Hosted(said.clone())
    }

    /// A connection that has failed is reported by the listener, which may know why.
    fn post(&self, message: &Up<Grantor>) {
        let _writing = lock(&self.writing);
        if let Err(why @ (FrameError::Oversized { .. } | FrameError::Malformed(_))) =
            frame::write(&self.stream, message)
        {
            let why = SessionError::Refused(format!("Not sent: {why}."));
            let is_work = matches!(message, Up::Request(Request::Work(_)));
            (self.sink)(if is_work { Event::WorkOver(Err(why)) } else { Event::Refused(why) });
        }
    }

    fn query(&self, query: Query) -> Reply {
        let replies = lock(&self.replies);
        self.post(&Up::Query(query));
        replies.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            let lost = self.lose("it does not answer");
            let _ = self.stream.shutdown(Shutdown::Both);
            Err(lost)
        })
    }

    fn put(self: &Arc<Self>, serial: u64, question: Box<Question>) {
        let ((to, answers), shared) = (channel(), Arc::clone(self));
        thread::spawn(move || {
            let answer = answers.recv().ok();
            if answer.is_some() || !shared.leaving.load(Ordering::SeqCst) {
                shared.post(&Up::Answer { question: serial, answer });
            }
        });
        (self.sink)(Event::Question(question, to));
    }
}

impl Remote for Shared {
    fn send(&self, request: Request) {
        self.post(&Up::Request(request));
    }

    fn ask(&self, query: session::Query) -> Reply {
        self.query(Query::Session(query))
    }
}
