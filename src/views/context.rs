//! `/context`: what the next request would carry, in sizes and never in content.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Entry, Hash, Store};
use vouchsafe_policy::{Taint, Trust};

use super::status::Percent;
use super::{Stored, row, token};
use crate::history::{
    Band, Conversation, Kind, Label, Line, Measurement, Record, Rewound, Run, State, call_of,
    is_aside, part,
};
use crate::provider::{Image, Message, tokens_in};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    estimated_tokens: Option<u64>,
    effective_capacity: Option<u64>,
    utilization_percent: Percent,
    band: Option<Band>,
    pinned_turn_count: usize,
    pinned_turns: BTreeSet<u64>,
    contributors: Vec<Contributor>,
    omissions: Vec<Omission>,
    /// Changes whenever the contributors do.
    manifest_id: String,
    measurement: Measurement,
    cached_prefix_change: Option<Prefix>,
}

#[derive(Clone, Debug, Serialize)]
struct Contributor {
    role: Role,
    inclusion: Inclusion,
    provenance: String,
    trust: Trust,
    tokens: u64,
    bytes: usize,
    /// A prompt's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<u64>,
    #[serde(rename = "untrustedSources", skip_serializing_if = "BTreeSet::is_empty")]
    sources: BTreeSet<Taint>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Role {
    System,
    Tools,
    Summary,
    Instructions,
    Attachment,
    Image,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Inclusion {
    Whole,
    /// Only its start and end.
    Windowed,
    /// Only a reference to it.
    Quarantined,
    /// Only a note that says so.
    Erased,
    /// Only what a summary says of it.
    Summarised,
    Rewound,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Omission {
    item_id: String,
    reason: Inclusion,
}

/// A change to what was sent before. It costs the provider's cache from there on.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Prefix {
    Model,
    Tools,
    System,
    Summary,
    Rewind,
}

/// Where a part of the conversation came from.
#[derive(Clone)]
struct Origin {
    item_id: String,
    role: Role,
    inclusion: Inclusion,
    provenance: String,
    trust: Trust,
    sources: BTreeSet<Taint>,
}

/// Follows the very fold that builds the model's context.
#[derive(Default)]
struct Manifest {
    conversation: Conversation,
    rewound: Rewound,
    /// The tool list, as far as the records have been read.
    tools: Vec<u8>,
    briefing: Vec<Origin>,
    /// By the record that made each.
    messages: HashMap<u64, Origin>,
    /// By the reply's operation and the call's index.
    results: HashMap<(String, usize), Origin>,
    /// What left no message: erased replies, and all that was summarised or rewound.
    gone: Vec<Omission>,
    change: Option<Prefix>,
}

impl Context {
    pub fn of(store: &Store, id: &str) -> Result<Self, JournalError> {
        let stored = Stored::read_parts(store, id, |_, name| !part::is_bulky(name))?;
        let lines: Vec<_> = stored.lines().map(|(_, line)| line).collect();
        let conversation = Conversation::of(lines.clone());
        let rewound = Rewound::of(lines);
        let pinned_turns = conversation.pinned_turns();
        let mut manifest = Manifest { conversation, rewound, ..Manifest::default() };
        let last = stored.state()?;
        let mut before = None;
        for (entry, line) in stored.lines() {
            match &mut before {
                None => before = State::fold(id, [line]),
                Some(state) => {
                    if line.thread().is_none() {
                        manifest.apply(entry, line, state);
                    }
                    state.apply(line);
                }
            }
        }
        let left = manifest.rewound.0.iter().map(|run| format!("journal:{run}"));
        manifest.gone.extend(left.map(|item_id| Omission { item_id, reason: Inclusion::Rewound }));
        let parts = manifest.parts();
        let listed = parts.iter().map(|(it, (bytes, _), _)| format!("{} {bytes}\n", it.item_id));
        let listed: String = [format!("{id}\n")].into_iter().chain(listed).collect();
        let partial = parts.iter().filter(|(it, ..)| it.inclusion != Inclusion::Whole);
        let omissions =
            partial.map(|(it, ..)| Omission { item_id: it.item_id.clone(), reason: it.inclusion });
        let omissions = omissions.chain(manifest.gone).collect();
        let contributor = |(origin, (bytes, tokens), turn)| {
            let Origin { role, inclusion, provenance, trust, sources, .. } = origin;
            Contributor { role, inclusion, provenance, trust, tokens, bytes, turn, sources }
        };
        Ok(Self {
            estimated_tokens: last.context.tokens,
            effective_capacity: last.model.as_ref().and_then(|model| model.context_window),
            utilization_percent: Percent(last.context_percent()),
            band: last.context_percent().map(Band::of),
            pinned_turn_count: pinned_turns.len(),
            pinned_turns,
            contributors: parts.into_iter().map(contributor).collect(),
            omissions,
            manifest_id: hex::encode(&Hash::of(listed.as_bytes()).0[..8]),
            measurement: last.context.measurement,
            cached_prefix_change: manifest.change,
        })
    }
}

impl Manifest {
    fn apply(&mut self, entry: &Entry, line: &Line, before: &State) {
        let inclusion =
            match [part::TEXT, part::REPLY].iter().any(|it| line.content.contains_key(*it)) {
                false => Inclusion::Erased,
                true if entry.content.contains_key(part::REFERENCE) => Inclusion::Quarantined,
                true if entry.content.contains_key(part::FULL) => Inclusion::Windowed,
                true => Inclusion::Whole,
            };
        let origin = |operation: Option<&String>, role, provenance: &str, trust| {
            let item_id = operation.cloned().unwrap_or_else(|| format!("journal:{}", line.seq));
            let provenance = provenance.to_owned();
            let sources = BTreeSet::new();
            Origin { item_id, role, inclusion, provenance, trust, sources }
        };
        let labelled = |operation, role, label: &Label| Origin {
            sources: label.untrusted.clone(),
            ..origin(operation, role, &label.origin, label.trust())
        };
        let stands = !self.rewound.contains(line.seq);
        let sent = before.totals.requests > 0;
        let message = match &line.record {
            Record::Model(_) if sent => return self.change = Some(Prefix::Model),
            Record::Instructions {} => {
                let tools = line.content.get(part::TOOLS).cloned().unwrap_or_default();
                let changed = if tools == self.tools { Prefix::System } else { Prefix::Tools };
                self.tools = tools;
                self.change = sent.then_some(changed);
                let own = |role| origin(None, role, "vouchsafe", Trust::Trusted);
                return self.briefing = vec![own(Role::System), own(Role::Tools)];
            }
            Record::Outcome(outcome) => {
                let label = &outcome.label;
                let operation = &outcome.operation;
                let result = labelled(Some(operation), Role::Tool, label);
                let call = call_of(operation).map(|(reply, index)| (reply.to_owned(), index));
                self.results.extend(call.map(|call| (call, result)));
                if line.shown_picture().is_none() {
                    return;
                }
                origin(None, Role::Image, &label.origin, label.trust())
            }
            Record::Attachment { label, image: Some(_), .. } => {
                origin(None, Role::Image, &label.origin, label.trust())
            }
            Record::Attachment { label, instructions, .. } => {
                let role = if *instructions { Role::Instructions } else { Role::Attachment };
                labelled(None, role, label)
            }
            Record::Rewind(_) => return self.change = Some(Prefix::Rewind),
            Record::Compaction(made) => {
                self.change = Some(Prefix::Summary);
                let records = made.replaces.iter().map(ToString::to_string);
                let replaced = made.parent.map(|it| it.to_string()).into_iter().chain(records);
                if stands {
                    // The earlier summary stands for all that it replaced.
                    self.gone.retain(|it| it.reason != Inclusion::Summarised);
                    self.gone.extend(replaced.map(|records| Omission {
                        item_id: format!("journal:{records}"),
                        reason: Inclusion::Summarised,
                    }));
                }
                Origin {
                    provenance: made.model.clone(),
                    ..labelled(None, Role::Summary, &made.label)
                }
            }
            Record::Prompt {} => origin(None, Role::User, "the person", Trust::Trusted),
            Record::Reply { operation, .. } if !is_aside(operation) => {
                // A reply is no more to be trusted than what the model had read.
                let trust =
                    if before.authority.tainted() { Trust::Untrusted } else { Trust::Trusted };
                let model = before.model.as_ref().map_or("the model", |it| &it.model);
                if stands && inclusion == Inclusion::Erased {
                    self.gone
                        .push(Omission { item_id: operation.clone(), reason: Inclusion::Erased });
                }
                origin(Some(operation), Role::Assistant, model, trust)
            }
            _ => origin(None, Role::Attachment, "vouchsafe", Trust::Trusted),
        };
        self.messages.insert(line.seq, message);
    }

    /// In the order in which they are sent, each with its bytes and tokens, and a prompt with its turn.
    fn parts(&self) -> Vec<(Origin, (usize, u64), Option<u64>)> {
        let size = |bytes| (bytes, tokens_in(bytes));
        let Conversation { system, tools, messages, slots, .. } = &self.conversation;
        let briefing = self.briefing.iter().cloned().zip([system.len(), tools.len()]);
        let mut parts: Vec<_> =
            briefing.map(|(origin, bytes)| (origin, size(bytes), None)).collect();
        for (slot, message) in slots.iter().zip(messages.iter()) {
            let Some(origin) = self.messages.get(&slot.seq) else { continue };
            let (sized, results) = match message {
                Message::User(text) => (size(text.len()), &[][..]),
                Message::Image(Image { facts, .. }) => ((facts.bytes, facts.tokens()), &[][..]),
                Message::Exchange { reply, results } => (size(reply.bytes()), &results[..]),
            };
            parts.push((origin.clone(), sized, (slot.kind == Kind::Prompt).then_some(slot.turn)));
            for (index, result) in results.iter().enumerate() {
                // A call with no outcome is answered in vouchsafe's own words.
                let own = || Origin {
                    role: Role::Tool,
                    provenance: "vouchsafe".into(),
                    trust: Trust::Trusted,
                    ..origin.clone()
                };
                let known = self.results.get(&(origin.item_id.clone(), index)).cloned();
                parts.push((known.unwrap_or_else(own), size(result.text.len()), None));
            }
        }
        parts
    }
}

impl fmt::Display for Context {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_unknown = |value: Option<String>| [value.unwrap_or_else(|| "unknown".to_owned())];
        row(to, "Estimated tokens", or_unknown(self.estimated_tokens.map(|it| it.to_string())))?;
        row(to, "Capacity", or_unknown(self.effective_capacity.map(|it| it.to_string())))?;
        row(to, "Utilization", [self.utilization_percent])?;
        row(to, "Band", or_unknown(self.band.as_ref().map(token)))?;
        let which = Run::turns(&Run::all(self.pinned_turns.iter().copied()));
        let which =
            if self.pinned_turns.is_empty() { String::new() } else { format!(" ({which})") };
        row(to, "Pinned turns", [format!("{}{which}", self.pinned_turn_count)])?;
        let contributors = self.contributors.iter().map(|it| {
            let Contributor { provenance, trust, tokens, bytes, .. } = it;
            let role = token(&it.role);
            let inclusion = token(&it.inclusion);
            let trust = trust.to_string();
            let turn = it.turn.map(|turn| format!(", turn {turn}")).unwrap_or_default();
            let sources = it.sources.iter().map(Taint::to_string).filter(|it| it != provenance);
            let sources = sources.collect::<Vec<_>>().join(", ");
            let from = if sources.is_empty() { sources } else { format!(", from {sources}") };
            let sizes = format!("{tokens:>6} tok {bytes:>7} B");
            format!("{role:<12} {inclusion:<11} {trust:<9} {sizes}  {provenance}{turn}{from}")
        });
        row(to, "Contributors", contributors)?;
        row(
            to,
            "Omissions",
            self.omissions.iter().map(|it| format!("{} {}", it.item_id, token(&it.reason))),
        )?;
        row(to, "Manifest", [&self.manifest_id])?;
        row(to, "Measurement", [token(&self.measurement)])?;
        row(to, "Last prefix change", self.cached_prefix_change.iter().map(token))
    }
}
