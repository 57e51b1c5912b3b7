//! The kinds of record that the agent writes. `docs/journal-records.md` specifies them.
//!
//! A record's body stays in the chain for good, so it holds only facts, paths and hosts. Anything
//! that a person, a model or a file wrote goes in its content, which can be erased.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use vouchsafe_policy::{Change, Decision, Ground, Policy, Request};
use vouchsafe_sandbox::Confinement;

use super::{Allowance, Capture, Label, Outcome, Trace};
use crate::config::SessionKind;
use crate::provider::{ImageFacts, ModelInfo, Stop, Usage};

/// The kinds in the journal of a `/lab` trial, which no fold reads.
pub mod lab {
    pub const TRIAL: &str = "trial";
    pub const PROMOTED: &str = "promoted";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", content = "body", rename_all = "kebab-case")]
#[serde(rename_all_fields = "camelCase")]
pub enum Record {
    Session(Box<Header>),
    Resumed {
        build: String,
    },
    /// The records before this one are copies of the parent's, and not this session's own doing.
    Forked(super::Parent),
    Authority {
        change: Change,
        by: Who,
        /// New sessions in this workspace will inherit it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        kept: bool,
    },
    Named {},
    /// The calls or prompts that follow come from this program.
    Client(super::Client),
    /// The conversation is about to be written to this new file.
    Exported {
        path: vouchsafe_policy::AbsPath,
        by: Who,
    },
    /// A change to the workspace's notes. The note's text is its summary.
    Memory {
        change: NoteChange,
        note: u64,
        by: Who,
    },
    /// A change to the plugins or marketplaces, or a check of a pin. The source is its summary.
    Plugin(super::PluginFact),
    Confinement(Confinement),
    Model(ModelInfo),
    /// A person had a provider asked whether it answers.
    Ping(crate::provider::Ping),
    Budget {
        allowance: Allowance,
        by: Who,
    },
    /// All that another session under the same dollar ceiling has spent so far.
    Shared {
        session: String,
        spent_usd: f64,
    },
    /// The provider's cache is to be kept warm between turns, or with `None` no longer.
    KeepWarm {
        warming: Option<super::Warming>,
        by: Who,
    },
    Cooled {
        why: super::Cooled,
    },
    /// A person switched a tool on or off. The id that the model knows it by is the summary.
    Tool {
        tool: String,
        enabled: bool,
        by: Who,
    },
    /// A side conversation was opened or closed.
    Side {
        session: String,
        open: bool,
    },
    /// The subagents that files define, for the whole session.
    Agents {
        agents: Vec<super::AgentFacts>,
    },
    /// The plugins that those came from and that are no longer loaded.
    Unplugged {
        plugins: BTreeSet<String>,
    },
    /// A step of a subagent's thread. Its requests and calls name it in their operations.
    Thread {
        thread: String,
        step: Box<super::Step>,
    },
    /// The next request is to be traced.
    TraceNext {
        capture: Capture,
        by: Who,
    },
    Trace(Box<Trace>),
    /// The system prompt and tool list from here on.
    Instructions {},
    /// Text that joins the next prompt.
    Attachment {
        label: Label,
        /// It is the repository's instructions, not material to work on.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        instructions: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        image: Option<ImageFacts>,
    },
    Prompt {},
    /// The latest round goes on, without its answer if it had one.
    Retried {},
    /// The instructions in force and every message since `context_from` went to this provider.
    Request {
        operation: String,
        provider: String,
        model: String,
        host: String,
        context_from: u64,
        estimated_tokens: u64,
        /// If there are any, it is a processor's: only these and this record's content went.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        references: Vec<String>,
    },
    Reply {
        operation: String,
        stop: Stop,
        /// The tool of each call. Call `n`, from 1, is the operation `{operation}.{n}`.
        calls: Vec<String>,
        usage: Option<Usage>,
        cost_usd: Option<f64>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        rate_limits: BTreeMap<String, String>,
    },
    /// An estimate for an attempt at a request that the provider reported no usage for.
    Unreported {
        operation: String,
        usage: Usage,
        cost_usd: Option<f64>,
    },
    /// A request got no reply.
    Failure {
        operation: String,
        cancelled: bool,
    },
    /// A summary takes the place of older messages.
    Compaction(Box<super::Compaction>),
    /// A pinned turn is never summarised.
    Pin {
        turn: u64,
        pinned: bool,
        by: Who,
    },
    /// The context goes back to an earlier point. Authority does not.
    Rewind(super::Rewind),
    Decision(Box<Ruling>),
    Outcome(Box<Outcome>),
    /// What a command has changed that its outcome will not list: it is still running, or vouchsafe
    /// was killed before it could record one.
    Changes {
        operation: String,
        files_changed: usize,
        withheld: usize,
    },
    TurnEnd {
        end: TurnEnd,
    },
    /// Written by the journal itself.
    #[serde(skip)]
    Other(String),
}

impl Record {
    /// A change that vouchsafe makes by a rule of its own.
    pub fn by_rule(rule: &str, change: Change) -> Self {
        Self::Authority { change, by: Who::Rule(rule.to_owned()), kept: false }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub purpose: SessionKind,
    pub build: String,
    pub user: String,
    pub host: String,
    pub repository: Option<String>,
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ci: Option<super::CiRun>,
    pub ground: Ground,
    pub policy: Policy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<super::Parent>,
    /// The parent of a side conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side_of: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoteChange {
    Added,
    Forgotten,
}

/// Who granted, approved or refused something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "name", rename_all = "kebab-case")]
pub enum Who {
    Flag(String),
    /// The command or key that was typed.
    Keystroke(String),
    /// The option that was chosen in the editor that launched vouchsafe.
    Editor(String),
    /// A person kept it for this workspace in an earlier session.
    Kept,
    /// The policy files were read again.
    PolicyFile,
    /// Vouchsafe narrowed authority by a rule of its own.
    Rule(String),
}

impl fmt::Display for Who {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(to, "flag {flag}"),
            Self::Keystroke(typed) => write!(to, "keystroke {typed}"),
            Self::Editor(option) => write!(to, "editor {option}"),
            Self::Kept => write!(to, "kept for this workspace"),
            Self::PolicyFile => write!(to, "policy file"),
            Self::Rule(rule) => write!(to, "rule {rule}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ruling {
    pub operation: String,
    pub evaluator: u32,
    pub request: Request,
    pub decision: Decision,
    /// Present when the verdict is to ask, and whenever a person said no.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Resolution>,
}

/// How a question ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "by", rename_all = "kebab-case")]
pub enum Resolution {
    Yes(Who),
    No(Who),
    /// There was nobody to ask.
    Unanswered,
    /// The turn was interrupted first.
    Withdrawn,
}

impl Ruling {
    /// If this is about a connection or a write that a call made on its way, that call's operation.
    pub fn within(&self) -> Option<&str> {
        super::operation::enclosing_call(&self.operation)
    }

    /// Who said yes, if anyone was asked and did.
    pub fn approver(&self) -> Option<&Who> {
        if let Some(Resolution::Yes(by)) = &self.answer { Some(by) } else { None }
    }

    pub fn permits(&self) -> bool {
        use vouchsafe_policy::Verdict::{Allow, Ask};
        matches!(
            (self.decision.verdict, &self.answer),
            (Allow, None) | (Ask, Some(Resolution::Yes(_)))
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TurnEnd {
    Finished,
    /// It finished, but a call needed an approval that nobody could give.
    NeededApproval,
    Interrupted,
    Failed,
}

/// A record in its place, with as much of its content as was asked for and is still there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub seq: u64,
    pub record: Record,
    #[serde(with = "super::part::in_base64")]
    pub content: BTreeMap<String, Vec<u8>>,
    /// The size of what a model would be shown of it, whether or not that was asked for.
    pub text_bytes: usize,
}

impl Line {
    pub fn text(&self, part: &str) -> Option<String> {
        self.content.get(part).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn json<T: DeserializeOwned>(&self, part: &str) -> Option<T> {
        serde_json::from_slice(self.content.get(part)?).ok()
    }
}
