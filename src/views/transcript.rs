//! The records that a person follows a turn by. Every client draws these, and `--json` prints them.

use std::num::NonZeroUsize;

use serde::Serialize;
use vouchsafe_policy::{Change, Source, Trust};

use super::permissions::expansion;
use crate::history::{
    Line, PluginChange, Record, Resolution, Ruling, Run, Status, Step, TurnEnd, Vouch, part,
};
use crate::provider::{Block, ImageFacts, Reply, Usage};

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Item {
    Prompt {
        text: String,
    },
    Attachment {
        origin: String,
        trust: Trust,
        bytes: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        image: Option<ImageFacts>,
    },
    Authority {
        summary: String,
        by: String,
    },
    /// Something that a person did to the session, in vouchsafe's words.
    Note {
        text: String,
    },
    /// Something that the person counts on is not so.
    Warning {
        message: String,
    },
    /// Any of the others, in a subagent's thread. A prompt there is a person's steering.
    Agent {
        agent: String,
        item: Box<Item>,
    },
    /// The context changed other than by growing.
    Context {
        change: ContextChange,
        summary: String,
        /// What a model wrote in place of the older messages.
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
    /// The last reply of a turn has no calls, and is its answer.
    Reply {
        text: String,
        reasoning: String,
        calls: usize,
        usage: Option<Usage>,
    },
    Decision {
        operation_id: String,
        tool: String,
        summary: String,
        allowed: bool,
        rule: String,
        decided_by: String,
        /// Whether the rule put it to a person.
        asked: bool,
        /// The call that is under way, if this is about one of its connections.
        #[serde(skip_serializing_if = "Option::is_none")]
        within: Option<String>,
    },
    Result {
        operation_id: String,
        tool: String,
        summary: String,
        status: Status,
        trust: Trust,
        /// The model was given a reference in place of `text`.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        quarantined: bool,
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
        /// How many of its command's changes were refused.
        #[serde(skip_serializing_if = "Option::is_none")]
        refused_changes: Option<NonZeroUsize>,
    },
    /// It comes just before the turn's end.
    Receipt(super::Receipt),
    TurnEnd {
        end: TurnEnd,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ContextChange {
    Compacted,
    Pinned,
    Unpinned,
    Rewound,
}

impl Item {
    /// The end of an extension's program, with nothing to tell but its exit code or its limit.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::Result { tool, text, exit_code: Some(_), .. }
            if tool == vouchsafe_broker::EXTENSION_TOOL && !text.contains('\n'))
    }

    pub fn of(line: &Line) -> Option<Self> {
        let Some(agent) = line.thread() else { return Self::plain(line) };
        let item = match &line.record {
            Record::Thread { step, .. } => match **step {
                Step::Steered { .. } => Self::Prompt { text: line.text(part::TEXT)? },
                Step::Heard => return None,
                Step::Started { .. } => Self::Note {
                    text: format!("Task: {}", line.text(part::TEXT).unwrap_or_default()),
                },
                _ => Self::plain(&line.as_main()?)?,
            },
            _ => Self::plain(line)?,
        };
        Some(Self::Agent { agent: agent.to_owned(), item: Box::new(item) })
    }

    /// Without regard to whose thread it is in.
    pub fn into_plain(self) -> Self {
        if let Self::Agent { item, .. } = self { *item } else { self }
    }

    fn plain(line: &Line) -> Option<Self> {
        let text = |name| line.text(name).unwrap_or_default();
        Some(match &line.record {
            Record::Prompt {} => Self::Prompt { text: text(part::TEXT) },
            Record::Attachment { label, image, .. } => Self::Attachment {
                origin: label.origin.clone(),
                trust: label.trust(),
                bytes: image
                    .map_or(line.content.get(part::TEXT).map_or(0, Vec::len), |it| it.bytes),
                image: *image,
            },
            Record::Authority { change, by, .. } => {
                Self::Authority { summary: describe(change, line), by: by.to_string() }
            }
            Record::Forked(parent) => Self::Note {
                text: format!("Forked from {}, where all of the above happened.", parent.session),
            },
            Record::Client(client) => {
                Self::Note { text: format!("Connected: {client} {}", text(part::SUMMARY)) }
            }
            Record::Retried {} => Self::Note {
                text: "Asking again. Finished calls stand, and any answer is set aside.".to_owned(),
            },
            Record::Side { open: false, .. } => {
                Self::Note { text: "The side conversation is closed.".to_owned() }
            }
            Record::Cooled { why } => Self::Note { text: format!("Keep-warm has stopped: {why}.") },
            Record::Exported { path, .. } => Self::Note { text: format!("Exported to {path}") },
            Record::Plugin(fact) => match fact.change {
                PluginChange::Loaded => return None,
                PluginChange::Altered => Self::Warning { message: fact.to_string() },
                _ => Self::Note { text: fact.to_string() },
            },
            Record::Memory { change, note, .. } => Self::Note {
                text: format!("Note {note} {}: {}", super::token(change), text(part::SUMMARY)),
            },
            Record::Compaction(_) | Record::Pin { .. } | Record::Rewind(_) => {
                let (change, summary) = context_change(&line.record)?;
                Self::Context { change, summary, text: line.text(part::TEXT) }
            }
            Record::Reply { calls, usage, .. } => {
                let reply: Reply = line.json(part::REPLY)?;
                let reasoning = reply.blocks.iter().filter_map(|block| match block {
                    Block::Reasoning { text, .. } => Some(text.as_str()),
                    _ => None,
                });
                let reasoning = reasoning.collect();
                let calls = calls.len();
                Self::Reply { text: reply.text(), reasoning, calls, usage: *usage }
            }
            Record::Decision(ruling) => Self::Decision {
                operation_id: ruling.operation.clone(),
                tool: ruling.request.tool.clone(),
                summary: text(part::SUMMARY),
                allowed: ruling.permits(),
                rule: ruling.decision.rule.to_string(),
                decided_by: decider(ruling),
                asked: ruling.answer.is_some(),
                within: ruling.within().map(str::to_owned),
            },
            Record::Outcome(outcome) => Self::Result {
                operation_id: outcome.operation.clone(),
                tool: outcome.tool.clone(),
                summary: text(part::SUMMARY),
                status: outcome.status,
                trust: outcome.label.trust(),
                quarantined: outcome.facts.quarantined,
                text: text(part::TEXT),
                exit_code: outcome.facts.command.as_ref().map(|command| command.exit_code),
                diff: line.text(part::DIFF),
                refused_changes: outcome
                    .facts
                    .command
                    .as_ref()
                    .and_then(|it| NonZeroUsize::new(it.withheld)),
            },
            Record::TurnEnd { end } => Self::TurnEnd { end: *end, error: line.text(part::TEXT) },
            _ => return None,
        })
    }
}

pub(super) fn context_change(record: &Record) -> Option<(ContextChange, String)> {
    Some(match record {
        Record::Compaction(made) => {
            let turns = Run::turns(&made.turns);
            let trigger = super::token(&made.trigger);
            let before = made.tokens_before;
            let after = made.tokens_after;
            let trust = made.label.trust();
            let sizes = format!("about {before} tokens to {after}");
            (ContextChange::Compacted, format!("summarised {turns}: {sizes} ({trigger}, {trust})"))
        }
        Record::Pin { turn, pinned: true, .. } => {
            (ContextChange::Pinned, format!("pinned turn {turn}"))
        }
        Record::Pin { turn, .. } => (ContextChange::Unpinned, format!("unpinned turn {turn}")),
        Record::Rewind(rewind) => (
            ContextChange::Rewound,
            format!("rewound the conversation to before turn {}", rewind.turn),
        ),
        _ => return None,
    })
}

pub(super) fn decider(ruling: &Ruling) -> String {
    match (&ruling.answer, &ruling.decision.source) {
        (Some(Resolution::Yes(who) | Resolution::No(who)), _) => who.to_string(),
        (Some(Resolution::Unanswered), _) => "nobody to ask".to_owned(),
        (Some(Resolution::Withdrawn), _) => "interrupted".to_owned(),
        (None, Source::BuiltIn) => "built-in rule".to_owned(),
        (None, source) => source.to_string(),
    }
}

fn few(names: &[impl ToString]) -> String {
    vouchsafe_common::text::some_of(names.iter().map(ToString::to_string)).unwrap_or_default()
}

pub(super) fn describe(change: &Change, line: &Line) -> String {
    let kept = matches!(line.record, Record::Authority { kept: true, .. });
    let summary = match change {
        Change::Rule { capability, verdict: Some(verdict) } => {
            format!("rule {verdict} {capability}")
        }
        Change::Rule { capability, verdict: None } => format!("no session rule for {capability}"),
        Change::Policy(policy) => {
            let origins: Vec<_> = policy.layers.iter().map(|layer| layer.origin.as_str()).collect();
            format!("policy {}", origins.join(", "))
        }
        Change::Mode(mode) => format!("mode {mode}"),
        Change::Profile(profile) => format!("profile {profile}"),
        Change::SensitiveTransfer(on) => {
            format!("sensitive transfer {}", if *on { "on" } else { "off" })
        }
        Change::Trust(rule) => format!("{} {}", rule.trust, rule.subject),
        Change::AddDirectory(path) => format!("added directory {path}"),
        Change::Checkout(Some(top)) => format!("the workspace is part of the checkout {top}"),
        Change::Checkout(None) => "the workspace is no longer part of a larger checkout".to_owned(),
        Change::AllowPrefix(words) => format!("`{words} …` runs unasked"),
        Change::Expand(granted) => format!("granted {}", expansion(granted)),
        Change::Approve(name) if let Some(server) = name.strip_prefix(Change::TOOL_PIN) => {
            format!("pinned the tools of {server}")
        }
        Change::Approve(name) => format!("{name} may run until it changes"),
        Change::Vouch(id) => {
            let command = line.json::<Vouch>(part::VOUCH).map(|vouch| vouch.command);
            format!("vouched {id} {}", command.as_deref().unwrap_or("(erased)"))
        }
        Change::Revoke(id) => format!("revoked {id}"),
        Change::Assist(tool) => format!("{tool} allowed within reach"),
        Change::AllowExtension(name) => format!("every call to {name} allowed"),
        Change::Confirm(name) => format!("{name} asks again"),
        Change::Taint(source) => format!("tainted by {source}"),
        Change::Endorse(source) => format!("endorsed {source}"),
        Change::Mark { paths, cause } => format!("marked {}: {}", few(paths), cause.in_words()),
        Change::Unmark(paths) => format!("no longer marked: {}", few(paths)),
        Change::Lapse { id, changed } if changed.is_empty() => format!("vouch {id} holds again"),
        Change::Lapse { id, changed } => format!("vouch {id} lapsed: {} changed", few(changed)),
        Change::SecretSeen => "had access to a secret file".to_owned(),
    };
    if kept { summary + ", kept for this workspace" } else { summary }
}
