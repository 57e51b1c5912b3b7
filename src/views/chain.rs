//! `/chain`: where each summary came from, in sizes and never in content.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_policy::{Taint, Trust};

use super::{Stored, row, token};
use crate::history::{Record, Rewound, Run, Trigger};

#[derive(Clone, Debug, Serialize)]
pub struct Chain {
    /// Oldest first.
    summaries: Vec<Summary>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    item_id: String,
    state: Presence,
    created_at: Timestamp,
    trigger: Trigger,
    model_id: String,
    turns: Vec<Run>,
    /// Those that it takes in, directly or not, the latest first.
    earlier_summaries: Vec<String>,
    tokens_before: u64,
    tokens_after: u64,
    requests: Vec<String>,
    trust: Trust,
    untrusted_sources: BTreeSet<Taint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Presence {
    InContext,
    Summarised,
    Rewound,
}

impl Chain {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        stored.state()?;
        let rewound = Rewound::of(stored.lines().map(|(_, line)| line));
        let mut summaries: Vec<Summary> = Vec::new();
        for (entry, line) in stored.lines() {
            let Record::Compaction(made) = &line.record else { continue };
            let stands = !rewound.contains(line.seq);
            let parent = made.parent.map(|seq| format!("journal:{seq}"));
            let mut earlier_summaries = Vec::from_iter(parent.clone());
            if let Some(it) = summaries.iter_mut().find(|it| Some(&it.item_id) == parent.as_ref()) {
                earlier_summaries.extend(it.earlier_summaries.iter().cloned());
                it.state = if stands { Presence::Summarised } else { it.state };
            }
            summaries.push(Summary {
                item_id: format!("journal:{}", line.seq),
                state: if stands { Presence::InContext } else { Presence::Rewound },
                created_at: entry.time,
                trigger: made.trigger,
                model_id: made.model.clone(),
                turns: made.turns.clone(),
                earlier_summaries,
                tokens_before: made.tokens_before,
                tokens_after: made.tokens_after,
                requests: made.requests.clone(),
                trust: made.label.trust(),
                untrusted_sources: made.label.untrusted.clone(),
            });
        }
        Ok(Self { summaries })
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.summaries.is_empty() {
            return writeln!(to, "Nothing has been summarised.");
        }
        let joined = |all: &[String]| Some(all.join(", ")).filter(|it| !it.is_empty());
        for (index, it) in self.summaries.iter().enumerate() {
            if index > 0 {
                writeln!(to)?;
            }
            row(to, "Summary", [format!("{}, {}", it.item_id, token(&it.state))])?;
            row(to, "Created", [format!("{:.0}", it.created_at)])?;
            row(to, "Trigger", [token(&it.trigger)])?;
            row(to, "Model", [&it.model_id])?;
            row(to, "Covers", [Run::turns(&it.turns)])?;
            row(to, "Earlier summaries", joined(&it.earlier_summaries))?;
            row(to, "Tokens", [format!("{} before, {} after", it.tokens_before, it.tokens_after)])?;
            row(to, "Requests", joined(&it.requests))?;
            row(to, "Trust", [it.trust])?;
            row(to, "Untrusted sources", &it.untrusted_sources)?;
        }
        Ok(())
    }
}
