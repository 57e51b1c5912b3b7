//! The actor that owns one session: typed requests in, typed events out. Every client, whether a
//! terminal or a script, drives a session through this and nothing else.

mod launch;
mod program;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

pub use launch::{AuthorityFlags, Launch, OWN_PROGRAM, Resume, SessionError};
pub use program::run_program;

pub use crate::agent::Live;
use crate::agent::Turn;
use crate::broker::{Broker, JournalError, Labelled};
use crate::cancel::Cancel;
use crate::config::SessionKind;
use crate::history::{Line, TurnEnd};
use crate::provider::Model;

pub const DEFAULT_MAX_TURNS: u32 = 200;

pub enum Request {
    /// Starts a turn, or waits for the running one to end.
    Prompt { text: String, attachments: Vec<Labelled<String>> },
    /// Stops the running turn and drops the prompts that wait.
    Interrupt,
}

#[derive(Debug)]
pub enum Event {
    /// A record was added to the journal.
    Recorded(Line),
    Live(Live),
    /// A turn is over, and its records are durable unless this is an error.
    TurnOver(Result<TurnEnd, SessionError>),
}

/// Receives events, on the session's threads. It must not wait for the session.
pub type Sink = Arc<dyn Fn(Event) + Send + Sync>;

enum Message {
    Request(Request),
    TurnOver(Result<TurnEnd, SessionError>),
    Close,
}

pub struct Session {
    pub id: String,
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
        model: Arc<dyn Model>,
        max_requests: u32,
        sink: Sink,
    ) -> Result<Self, SessionError> {
        let broker = launch.open(SessionKind::Conversation, None, &sink)?;
        let id = broker.log().state().id.clone();
        let (sender, messages) = channel();
        let actor = Actor { broker, model, max_requests, sink, own: sender.clone() };
        Ok(Self { id, inbox: Inbox(sender), actor: thread::spawn(|| actor.serve(messages)) })
    }

    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    /// Interrupts a running turn, and returns once the journal is durable.
    pub fn close(self) -> Result<(), SessionError> {
        let _ = self.inbox.0.send(Message::Close);
        Ok(self.actor.join().map_err(|_| SessionError::Crashed)??)
    }
}

struct Actor {
    broker: Broker,
    model: Arc<dyn Model>,
    max_requests: u32,
    sink: Sink,
    own: Sender<Message>,
}

impl Actor {
    fn serve(self, messages: Receiver<Message>) -> Result<(), JournalError> {
        if let Some(problem) = self.broker.probe()?.problem {
            let message = format!("commands will be refused: {problem}");
            (self.sink)(Event::Live(Live::Warning { message }));
        }
        thread::scope(|scope| {
            let (mut waiting, mut running) = (VecDeque::new(), None::<Cancel>);
            for message in messages {
                match message {
                    Message::Request(Request::Prompt { text, attachments }) => {
                        waiting.push_back((text, attachments));
                    }
                    Message::Request(Request::Interrupt) => {
                        waiting.clear();
                        running.iter().for_each(Cancel::cancel);
                    }
                    Message::TurnOver(end) => {
                        running = None;
                        (self.sink)(Event::TurnOver(end));
                    }
                    Message::Close => break,
                }
                if running.is_none()
                    && let Some((text, attachments)) = waiting.pop_front()
                {
                    match Cancel::new() {
                        Ok(cancel) => {
                            running = Some(cancel.clone());
                            let actor = &self;
                            scope.spawn(move || actor.turn(&text, attachments, &cancel));
                        }
                        Err(error) => (self.sink)(Event::TurnOver(Err(error.into()))),
                    }
                }
            }
            running.iter().for_each(Cancel::cancel);
        });
        self.broker.close()
    }

    fn turn(&self, prompt: &str, attachments: Vec<Labelled<String>>, cancel: &Cancel) {
        let Self { broker, max_requests, .. } = self;
        let live = |live| (self.sink)(Event::Live(live));
        let turn =
            Turn { broker, model: &*self.model, cancel, max_requests: *max_requests, live: &live };
        let run = std::panic::AssertUnwindSafe(|| {
            attachments.into_iter().try_for_each(|content| broker.attach(content))?;
            Ok(turn.run(prompt)?)
        });
        // A client that never heard of the turn's end would wait for ever.
        let end = std::panic::catch_unwind(run).unwrap_or(Err(SessionError::Crashed));
        let _ = self.own.send(Message::TurnOver(end));
    }
}
