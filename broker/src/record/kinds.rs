//! The two kinds of record. Only the broker writes a [`Record`], and authority is folded from those
//! alone. Anybody may append an [`Annotation`]. `docs/journal-records.md` specifies both.
//!
//! A body stays in the chain for good, so it holds only facts, paths and hosts. Anything that a
//! person, a model or a file wrote goes in the record's content, which can be erased.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use vouchsafe_journal::{Entry, Error};
use vouchsafe_policy::{AbsPath, AgentLimits, Change};
use vouchsafe_sandbox::Confinement;

use super::client::Client;
use super::decision::{OwnRule, Ruling, Who};
use super::header::{Header, Parent};
use super::origin::Origin;
use super::outcome::{Label, Outcome};

/// A record's pieces of content, by the names in `part`.
pub type Content = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", content = "body", rename_all = "kebab-case")]
#[serde(rename_all_fields = "camelCase")]
pub enum Record {
    Session(Box<Header>),
    /// The records before this one are copies of the parent's, and not this session's own doing.
    Forked(Parent),
    Authority {
        change: Change,
        by: Who,
        /// New sessions in this workspace will inherit it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        kept: bool,
    },
    /// The calls or prompts that follow come from this program.
    Client(Client),
    Confinement(Confinement),
    /// Content that joins the next prompt.
    Attachment {
        label: Label,
        /// It is the repository's instructions, not material to work on.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        instructions: bool,
        /// What kind of picture it is, if it is one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        image: Option<serde_json::Value>,
    },
    Thread {
        thread: String,
        step: Step,
    },
    Decision(Box<Ruling>),
    Outcome(Box<Outcome>),
    /// What a command has changed that its outcome will not list: it is still running, or vouchsafe
    /// was killed before it could record one.
    Changes {
        operation: String,
        files_changed: usize,
        withheld: usize,
    },
    /// The conversation is about to be written to this new file.
    Exported {
        path: AbsPath,
        by: Who,
    },
}

/// What happens to a subagent's thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Step {
    /// Its text is the task. The label is that of the agent's instructions.
    Started { call: String, agent: Box<AgentFacts>, label: Label },
    /// Its later steps are annotations.
    #[serde(other)]
    Later,
}

/// The part of a definition that stays in the chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentFacts {
    pub name: String,
    /// `None` if it is built in.
    pub origin: Option<Origin>,
    #[serde(rename = "remit")]
    pub limits: AgentLimits,
    pub max_requests: Option<u32>,
}

/// The kinds of record that give no authority and report no decision or effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Annotation {
    // The conversation.
    Instructions,
    Prompt,
    Retried,
    Request,
    Reply,
    Failure,
    TurnEnd,
    Compaction,
    Pin,
    Rewind,
    // Its costs.
    Model,
    Ping,
    Budget,
    Shared,
    Unreported,
    KeepWarm,
    Cooled,
    TraceNext,
    Trace,
    // The session.
    Resumed,
    Collector,
    Named,
    Side,
    Memory,
    Tool,
    Plugin,
    Agents,
    Unplugged,
    /// Any step of a subagent's thread but its start.
    Thread,
}

impl Record {
    /// A change that vouchsafe makes by a rule of its own.
    pub(crate) fn by_rule(rule: OwnRule, change: Change) -> Self {
        Self::Authority { change, by: rule.into(), kept: false }
    }

    /// `None` for a kind that leaves authority as it is.
    pub(crate) fn bearing_on_authority(entry: &Entry) -> Result<Option<Self>, Error> {
        const KINDS: [&str; 8] = [
            "session", "forked", "authority", "client", "confinement", "attachment", "thread",
            "outcome",
        ];
        if !KINDS.contains(&entry.kind.as_str()) {
            return Ok(None);
        }
        parse(&entry.kind, entry.body.get()).map(Some).ok_or_else(|| unreadable(entry.seq))
    }
}

/// Reads a kind and a body as the enum that has them as its tag and content.
pub fn parse<T: serde::de::DeserializeOwned>(kind: &str, body: &str) -> Option<T> {
    let kind = serde_json::to_string(kind).ok()?;
    serde_json::from_str(&format!(r#"{{"kind":{kind},"body":{body}}}"#)).ok()
}

pub fn unreadable(seq: u64) -> Error {
    Error::InvalidRecord(format!("record {seq} needs a newer build"))
}
