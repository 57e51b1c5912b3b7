//! What a person is asked, and what they can answer.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_policy::{AbsPath, Action, Decision, Host, Request, Scope, Taint};

use super::grantor::{Grantor, Lifetime};
use crate::record::Approval;

/// Somebody who can answer. A session without one treats every question as a denial.
pub trait Person: Send {
    /// `None` if the turn was interrupted first.
    fn ask(&self, question: Question, cancel: &Cancel) -> Option<Answer>;

    /// If not, there is nobody to ask about it.
    fn can_answer(&self, _action: &Action) -> bool {
        true
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub operation: String,
    pub request: Request,
    pub detail: Detail,
    pub decision: Decision,
    /// Why the rule asks.
    pub reason: String,
    /// Further things to know before answering.
    pub notes: Vec<String>,
    /// Each way to say yes.
    pub offers: Vec<Offer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Detail {
    /// The request's path says it all.
    #[default]
    Path,
    /// The whole command line.
    Command(String),
    /// The whole command line, and the quarantined content for its standard input.
    Piped { line: String, input: String },
    /// Quarantined text, all of which the model would read.
    Text(String),
    /// Text for a job's standard input.
    Input(String),
    /// All that a plugin asks for.
    Plugin(String),
    /// The whole change, as a unified diff.
    Diff(String),
    /// The command or URL that a connection is for.
    Purpose(String),
    /// What a call that a hook asks about would do.
    Call(String),
    /// An extension's whole definition, and the approval that it lacks.
    Extension { text: String, approval: Option<Box<Approval>> },
    /// An MCP server's tool, and all of its arguments.
    Arguments { tool: String, json: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Offer {
    Once,
    /// Treat this tool as `assisted` does for the rest of the session.
    AssistTool,
    /// Allow every call to this extension for the rest of the session.
    AllowExtension(String),
    /// Treat commands with these prefixes as `assisted` does for the rest of the session.
    AllowPrefixes(Vec<String>),
    Vouch,
    /// Let a project's extension run for as long as it stays as it was shown.
    Approve,
    Expand(Scope),
    /// Grant this host, and trust what is fetched from it.
    TrustHost(Host),
    /// Endorse these sources, which clears the taint.
    Endorse(Vec<Taint>),
    /// Reveal the text shown as trusted. Its source stays as it is.
    EndorseText,
    /// Let this command make its other changes in this directory too, unseen.
    RestOfDirectory(AbsPath),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer<By = Grantor> {
    Yes { offer: Offer, lifetime: Lifetime, by: By },
    No { reason: Option<String>, by: By },
}

/// Whoever answers a session's questions, if anybody does.
pub(crate) struct Attendant {
    /// Locked while a question is open, so that concurrent calls ask one at a time.
    pub person: Mutex<Option<Box<dyn Person>>>,
    pub is_present: bool,
}

impl Attendant {
    pub fn new(person: Option<Box<dyn Person>>) -> Self {
        Self { is_present: person.is_some(), person: Mutex::new(person) }
    }
}

impl<By> Answer<By> {
    pub fn map_by<To>(self, to: &impl Fn(By) -> To) -> Answer<To> {
        match self {
            Self::Yes { offer, lifetime, by } => Answer::Yes { offer, lifetime, by: to(by) },
            Self::No { reason, by } => Answer::No { reason, by: to(by) },
        }
    }
}
