//! What crosses the socket. Each side sends a [`Hello`], the client an [`Opening`], and the daemon
//! its result. An attached client then sends [`Up`] and gets [`Down`].

use std::io::Read;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use vouchsafe_broker::{Answer, Question};

use super::attest::Name;
use super::report::{Client, Role};
use crate::provider::Choice;
use crate::session::{Event, Launch, OWN_PROGRAM, Request, SessionError};

const PROTOCOL: u32 = 1;
/// The start of a program's file has the size of each segment, and the linker's build id.
const PROGRAM_HEAD: u64 = 4 << 10;

/// The one message whose shape never changes. The rest follow the program's own types, so both sides
/// must be the same build.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub build: String,
}

impl Hello {
    #[expect(clippy::disallowed_methods, reason = "identifies the running program")]
    pub fn own() -> Self {
        let mut head = Vec::new();
        // A program that cannot be read goes by its version alone.
        let _ = std::fs::File::open(OWN_PROGRAM)
            .and_then(|it| it.take(PROGRAM_HEAD).read_to_end(&mut head));
        let id = hex::encode(&Sha256::digest(head)[..4]);
        Self { protocol: PROTOCOL, build: format!("{}+{id}", crate::BUILD) }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Opening {
    /// Answered with a [`Welcome`].
    Attach(Box<Attach>),
    /// Answered with a report, and then the connection ends.
    Order(Order),
}

#[derive(Serialize, Deserialize)]
pub struct Attach {
    pub launch: Launch,
    /// The model flags.
    pub model: Choice,
    pub joining: Joining,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Joining {
    pub name: Name,
    pub intent: Intent,
    pub pin: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    /// Own the input if nobody does.
    Join,
    TakeOver,
    Observe,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Report,
    Pin { id: String, on: bool },
    Close { id: String, force: bool },
    Stop { force: bool },
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub id: String,
    /// The client reads the records up to this one from the journal, and is sent the rest.
    pub seq: u64,
    pub seat_status: SeatStatus,
}

/// How a session stands, for one of its clients.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeatStatus {
    pub clients: Vec<Client>,
    /// The receiver's own role.
    pub role: Role,
    pub working: bool,
    pub pinned: bool,
    pub model: Option<Choice>,
}

impl SeatStatus {
    pub fn owner(&self) -> Option<&Client> {
        self.clients.iter().find(|it| it.role == Role::Owner)
    }
}

/// A client writes it with grantors, and the daemon reads it with claims.
#[derive(Serialize, Deserialize)]
pub enum Up<By> {
    Request(Request<By>),
    /// With no answer, the question is withdrawn.
    Answer {
        question: u64,
        answer: Option<Answer<By>>,
    },
    UseModel(Choice),
    /// Answered in order, each with a [`Down::Reply`].
    Query(Query),
}

#[derive(Serialize, Deserialize)]
pub enum Query {
    Session(crate::session::Query),
    TakeOver,
    Pin(bool),
    Close {
        force: bool,
    },
    /// With `release`, a session that nobody else has a use for is parked at once.
    Leave {
        release: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Down {
    Event(Event),
    Question {
        serial: u64,
        question: Box<Question>,
    },
    SeatStatus(SeatStatus),
    Reply(Result<serde_json::Value, SessionError>),
    /// The session was closed on purpose, for this reason.
    Closed(String),
    /// This client is cut off, for this reason.
    Dropped(String),
}
