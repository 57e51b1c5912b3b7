//! A session whose actor runs in the daemon. A thread here takes the actor's place, and passes each
//! message on.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::channel;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::{Inbox, Launch, Message, Request, Session, SessionError};
use crate::history::Point;

/// What a client asks of a session, and waits for. None of it needs the input.
#[derive(Serialize, Deserialize)]
pub enum Query {
    Settle,
    Jobs,
    Extensions,
    Tools,
    Preview(Point),
}

pub trait Remote: Send + Sync {
    fn send(&self, request: Request);
    fn ask(&self, query: Query) -> Result<Value, SessionError>;
}

fn ask<T: DeserializeOwned>(remote: &dyn Remote, query: Query) -> Result<T, SessionError> {
    Ok(serde_json::from_value(remote.ask(query)?).map_err(io::Error::from)?)
}

impl Session {
    /// Closing it ends only the stand-in.
    pub fn remote(id: &str, launch: &Launch, remote: Arc<dyn Remote>) -> Self {
        let (own, messages) = channel();
        let actor = std::thread::spawn(move || {
            let remote = &*remote;
            for message in messages {
                match message {
                    Message::Request(request) => remote.send(request),
                    Message::Settle(to) => drop(to.send(ask(remote, Query::Settle))),
                    Message::Jobs(to) => drop(ask(remote, Query::Jobs).map(|it| to.send(it))),
                    Message::Extensions(to) => drop(to.send(ask(remote, Query::Extensions))),
                    Message::Preview(point, to) => {
                        drop(to.send(ask(remote, Query::Preview(point))))
                    }
                    Message::Tools(to) => drop(to.send(ask(remote, Query::Tools))),
                    Message::WorkOver(_) | Message::Pinged(_) | Message::Close => break,
                }
            }
            Ok(())
        });
        Self { id: id.to_owned(), masker: Arc::new(launch.masker()), inbox: Inbox(own), actor }
    }

    /// The daemon's side of a query.
    pub fn answer(&self, query: Query) -> Result<Value, SessionError> {
        let answer = match query {
            Query::Settle => to_value(self.settle()?),
            Query::Tools => to_value(self.tools()?),
            Query::Jobs => to_value(self.jobs()),
            Query::Extensions => to_value(self.extensions()?),
            Query::Preview(point) => to_value(self.preview_rewind(point)?),
        };
        Ok(answer.map_err(io::Error::from)?)
    }
}
