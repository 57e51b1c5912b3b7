//! Every kind of record, as it is read. `docs/journal-records.md` specifies them. The broker writes
//! some, and the rest are appended as annotations.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::record::{self as brokers, Content};
use vouchsafe_policy::Change;
use vouchsafe_sandbox::Confinement;

use super::{Allowance, Capture, Header, Label, Outcome, Ruling, Trace, Who, part};
use crate::provider::{ImageFacts, ModelInfo, Stop, Usage};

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
    /// A collector at this host is sent the content of this machine's sessions.
    Collector {
        host: String,
        /// The administrator's settings name it.
        managed: bool,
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
    /// The same record as the broker's fold takes it, if it bears on authority.
    pub(super) fn for_authority(&self) -> Option<brokers::Record> {
        Some(match self {
            Self::Forked(parent) => brokers::Record::Forked(parent.clone()),
            Self::Authority { change, by, kept } => {
                brokers::Record::Authority { change: change.clone(), by: by.clone(), kept: *kept }
            }
            Self::Client(client) => brokers::Record::Client(*client),
            Self::Confinement(confinement) => brokers::Record::Confinement(confinement.clone()),
            Self::Attachment { label, instructions, .. } => brokers::Record::Attachment {
                label: label.clone(),
                instructions: *instructions,
                image: None,
            },
            Self::Thread { thread, step }
                if let super::Step::Started { call, agent, label } = &**step =>
            {
                let step = brokers::Step::Started {
                    call: call.clone(),
                    agent: Box::new(agent.clone()),
                    label: label.clone(),
                };
                brokers::Record::Thread { thread: thread.clone(), step }
            }
            Self::Outcome(outcome) => brokers::Record::Outcome(outcome.clone()),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoteChange {
    Added,
    Forgotten,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TurnEnd {
    Finished,
    /// It finished, but a call needed an approval that nobody could give.
    NeededApproval,
    /// It made way for a prompt that the person sent meanwhile, whose turn goes on from it.
    Steered,
    Interrupted,
    Failed,
}

/// A record in its place, with as much of its content as was asked for and is still there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub seq: u64,
    pub record: Record,
    #[serde(with = "in_base64")]
    pub content: Content,
    /// The size of what a model would be shown of it, whether or not that was asked for.
    pub text_bytes: usize,
}

impl Line {
    /// The picture that a call showed the model, if this is its outcome.
    pub fn shown_picture(&self) -> Option<(ImageFacts, &[u8])> {
        let Record::Outcome(outcome) = &self.record else { return None };
        let bytes = self.content.get(part::PICTURE).filter(|_| !outcome.facts.quarantined)?;
        Some((ImageFacts::of(bytes).ok()??, bytes))
    }

    pub fn text(&self, part: &str) -> Option<String> {
        self.content.get(part).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn json<T: DeserializeOwned>(&self, part: &str) -> Option<T> {
        serde_json::from_slice(self.content.get(part)?).ok()
    }
}

/// A line's content as JSON, for the daemon's socket.
mod in_base64 {
    use std::collections::BTreeMap;

    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    type Content = BTreeMap<String, Vec<u8>>;

    pub fn serialize<S: Serializer>(content: &Content, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(content.iter().map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Content, D::Error> {
        let parts = BTreeMap::<String, String>::deserialize(from)?.into_iter();
        parts
            .map(|(name, text)| Ok((name, BASE64_STANDARD.decode(text).map_err(Error::custom)?)))
            .collect()
    }
}
