//! The actor that owns one session: typed requests in, typed events out. Every client, whether a
//! terminal or a script, drives a session through this and nothing else.

mod actor;
mod attachments;
mod crossing;
mod error;
mod flags;
mod launch;
mod lookup;
mod memory;
mod moving;
mod orders;
mod plugins;
mod ports;
mod program;
mod refusals;
mod remote;
mod repository;
mod resuming;
mod retention;
mod review;
mod sending;
mod served;
mod servers;
mod side;
mod survey;
mod tools;
mod undoing;
mod warming;
mod work;
mod worktree;

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::redact::Masker;
use vouchsafe_broker::{
    Answer, Grant, Grantor, JobView, JournalError, Labelled, Lifetime, Person, Question,
};
use vouchsafe_common::cancel::Cancel;

use self::actor::Actor;
use crate::config::{SessionKind, UsageError};
use crate::extensions::{Extensions, Report};
use crate::history::{Allowance, Capture, Line, Logged, Pinning, Point, State, TurnEnd};
use crate::provider::{Model, ModelInfo};
use crate::undo::{Preview, Rewinding};
use crate::views::{Check, Tools};
pub use attachments::Mention;
pub use error::SessionError;
pub use flags::{earlier_policy_flag, trust_answer, trust_is_settled};
pub use launch::{AuthorityFlags, Launch, OWN_PROGRAM, Resume};
pub use lookup::{Among, is_part_of};
pub use memory::NoteOrder;
pub use moving::announce_move;
pub use orders::JobOrder;
pub use plugins::manage_plugins;
pub use program::{check_runtimes, dry_run, run_program};
pub use remote::{Query, Remote};
pub use retention::{Notice, Retention};
pub use served::{Served, ServedRequest, ServedTool};
pub use servers::{PinWhen, inspect_server};
pub use survey::{list_hooks, list_servers, list_tools, survey_extensions};
pub use tools::Switch;
pub use undoing::undo;
pub use worktree::{Changes as WorktreeChanges, Worktree};

pub use crate::agent::Live;
pub use crate::config::DEFAULT_MAX_TURNS;

/// A dollar ceiling cannot be kept on a model that has no price. One that cannot be reached passes
/// here, and is checked again before its first request.
pub fn require_price(model: &dyn Model) -> Result<(), UsageError> {
    let Ok(info) = model.describe() else { return Ok(()) };
    info.priced().map(drop).map_err(UsageError::from_cause)
}

/// A person's act has a `by: By`. On the daemon's socket that is only a claim, which `crossing`
/// exchanges for a [`Grantor`].
#[derive(Serialize, Deserialize)]
pub enum Request<By = Grantor> {
    /// Starts once the work ahead of it has ended.
    Work(Work<By>),
    /// Stops the running work and drops what waits.
    Interrupt,
    /// Whether a prompt waits, for which the running turn is to end before its next request.
    GiveWay(bool),
    /// No work is expected soon, so memory matters more than the next command's start.
    Rest,
    /// For the turns that start from now on.
    #[serde(skip)]
    UseModel(Arc<dyn Model>),
    /// Records what the model is ahead of its first turn, for the views.
    NoteModel(ModelInfo),
    NotePing(crate::provider::Ping),
    Budget {
        allowance: Allowance,
        by: By,
    },
    KeepWarm {
        warming: Option<crate::history::Warming>,
        by: By,
    },
    Switch {
        switch: Switch,
        by: By,
    },
    Trace {
        capture: Capture,
        by: By,
    },
    Grant {
        grants: Vec<Grant>,
        by: By,
        lifetime: Lifetime,
    },
    /// Ends the marks of these files, if they are still as the person saw them.
    TrustFiles {
        seen: Vec<vouchsafe_broker::workspace::marks::Marked>,
        by: By,
    },
    /// Puts the policy files, as they now read, in force.
    ReloadPolicy,
    Rename(String),
    /// Records which program drives the session, and what it calls itself.
    #[serde(skip)]
    Client {
        client: crate::history::Client,
        name: String,
    },
    /// The editor's MCP servers, in the shape of an `mcp.json`.
    #[serde(skip)]
    OfferServers(String),
    /// For the MCP server of this name, or for all.
    Server {
        name: Option<String>,
        order: crate::extensions::mcp::ServerOrder,
    },
    /// Writes the conversation to a new file.
    Export {
        path: String,
        by: By,
    },
    Memory {
        order: NoteOrder,
        by: By,
    },
    Plugins {
        order: crate::extensions::plugins::Switch,
        by: By,
    },
    /// Words for a running subagent, which it gets before its next request.
    Steer {
        thread: String,
        text: String,
        by: By,
    },
    Pin {
        pinning: Pinning,
        by: By,
    },
    Job {
        id: String,
        order: JobOrder,
        by: By,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Work<By = Grantor> {
    Check {
        by: By,
    },
    Prompt {
        text: String,
        attachments: Vec<Attachment<By>>,
    },
    /// A turn that only reads, about the uncommitted changes or all since `base`.
    Review {
        base: Option<String>,
        by: By,
    },
    /// Tries a tool.
    Retest {
        id: String,
        by: By,
    },
    /// The latest prompt again.
    Retry,
    /// For the side conversation, which is opened if need be.
    Side {
        question: String,
    },
    CloseSide,
    /// For an outside agent.
    #[serde(skip)]
    Serve(ServedRequest),
    /// Starts an MCP server, and has its tools pinned.
    StartServer {
        name: String,
        afresh: bool,
    },
    /// A line for the person's own shell.
    Shell {
        line: String,
        by: By,
    },
    Plugins {
        order: Box<crate::extensions::plugins::Fetch>,
        by: By,
    },
    Compact {
        focus: String,
    },
    Rewind {
        point: Point,
        what: Rewinding,
        by: By,
    },
    /// Puts back the files that the last turn changed, or that the last undo did.
    Undo {
        direction: crate::undo::Direction,
        on_edit: crate::undo::OnEdit,
        by: By,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Attachment<By = Grantor> {
    #[serde(skip)]
    Text(Box<Labelled<String>>),
    #[serde(skip)]
    Mention(Mention),
    /// Files that a person named, and so trusts.
    Paths { paths: Vec<String>, by: By },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The first event: the session's state, and the lines that led to it if it was resumed.
    /// Applying each later record to the state keeps a client in step.
    #[serde(skip)]
    Opened(Box<State>, Vec<Line>),
    /// A record was added to the journal.
    Recorded(Line),
    /// A record was added to the side conversation's journal.
    Aside(Line),
    Live(Live),
    Checked(Check),
    Served(Served),
    /// How a tool passed its test.
    Retested(String),
    /// The conversation went back to before this prompt.
    Rewound(String),
    /// A call waits for the answer. Dropping the sender withdraws the question.
    #[serde(skip)]
    Question(Box<Question>, Sender<Answer>),
    /// A request was not carried out.
    Refused(SessionError),
    /// A piece of work is over, and its records are durable unless this is an error.
    WorkOver(Result<TurnEnd, SessionError>),
}

/// Receives events, on the session's threads. It must not wait for the session.
pub type Sink = Arc<dyn Fn(Event) + Send + Sync>;

/// Whether the client can put questions to a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attendance {
    Attended,
    /// Through an editor, which is not asked everything.
    Editor,
    Unattended,
}

impl Attendance {
    fn person(self, sink: &Sink) -> Option<Box<dyn Person>> {
        (self != Self::Unattended).then(|| Box::new(Client(sink.clone(), self)) as _)
    }
}

enum Message {
    Jobs(Sender<Vec<JobView>>),
    Extensions(Sender<Result<Report, SessionError>>),
    Tools(Sender<Result<Tools, SessionError>>),
    Pinged(Result<(), SessionError>),
    Preview(Point, Sender<Result<Preview, SessionError>>),
    Request(Request),
    WorkOver(Result<TurnEnd, SessionError>),
    Settle(Sender<Result<(), SessionError>>),
    Close,
}

pub struct Session {
    pub id: String,
    pub masker: Arc<Masker>,
    inbox: Inbox,
    actor: JoinHandle<Result<(), JournalError>>,
}

/// Sends requests to a session, from any thread.
#[derive(Clone)]
pub struct Inbox(Sender<Message>);

impl Inbox {
    pub fn send(&self, request: Request) {
        // A session that has closed has nothing left to act on.
        let _ = self.0.send(Message::Request(request));
    }
}

impl Session {
    pub fn start(
        launch: &Launch,
        attendance: Attendance,
        max_requests: u32,
        sink: Sink,
    ) -> Result<Self, SessionError> {
        Self::start_as(SessionKind::Conversation, launch, attendance, max_requests, sink)
    }

    pub fn start_as(
        purpose: SessionKind,
        launch: &Launch,
        attendance: Attendance,
        max_requests: u32,
        sink: Sink,
    ) -> Result<Self, SessionError> {
        let (broker, courier) = launch.open(purpose, attendance.person(&sink), &sink)?;
        let id = broker.log().state().id.clone();
        let masker = Arc::clone(broker.masker());
        let (own, messages) = channel();
        let inbox = Inbox(own.clone());
        let side = side::Side::default();
        let extensions = Extensions::new(&launch.dirs, &launch.workspace);
        let actor = Actor {
            launch: launch.clone(),
            broker,
            extensions,
            side,
            controls: Default::default(),
            courier,
            max_requests,
            sink,
            own,
        };
        Ok(Self { id, masker, inbox, actor: thread::spawn(|| actor.serve(messages)) })
    }

    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    /// Returns once every request sent so far has been taken and the journal is on disk, so that a
    /// view read from it is current.
    pub fn settle(&self) -> Result<(), SessionError> {
        self.ask(Message::Settle)?
    }

    pub fn jobs(&self) -> Vec<JobView> {
        self.ask(Message::Jobs).unwrap_or_default()
    }

    pub fn extensions(&self) -> Result<Report, SessionError> {
        self.ask(Message::Extensions)?
    }

    pub fn tools(&self) -> Result<Tools, SessionError> {
        self.ask(Message::Tools)?
    }

    pub fn preview_rewind(&self, point: Point) -> Result<Preview, SessionError> {
        self.ask(|to| Message::Preview(point, to))?
    }

    fn ask<T>(&self, message: impl FnOnce(Sender<T>) -> Message) -> Result<T, SessionError> {
        let (to, answer) = channel();
        let _ = self.inbox.0.send(message(to));
        answer.recv().map_err(|_| SessionError::Crashed)
    }

    /// Interrupts running work, and returns once the journal is durable.
    pub fn close(self) -> Result<(), SessionError> {
        let _ = self.inbox.0.send(Message::Close);
        Ok(self.actor.join().map_err(|_| SessionError::Crashed)??)
    }
}

struct Client(Sink, Attendance);

impl Person for Client {
    fn can_answer(&self, action: &vouchsafe_policy::Action) -> bool {
        self.1 != Attendance::Editor || crate::history::editor_may_approve(action)
    }

    fn ask(&self, question: Question, cancel: &Cancel) -> Option<Answer> {
        let (sender, answers) = channel();
        (self.0)(Event::Question(Box::new(question), sender));
        loop {
            match answers.recv_timeout(Duration::from_millis(250)) {
                Err(RecvTimeoutError::Timeout) if !cancel.is_cancelled() => {}
                answered => return answered.ok(),
            }
        }
    }
}
