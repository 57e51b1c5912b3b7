//! Which records a rewind takes out of the context, and the points that one can go back to.

use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::{Authenticity, Error, Store};

use super::{Line, Record, Run, Who, load, part};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rewind {
    /// The first turn that leaves the context.
    pub turn: u64,
    /// The first record that does.
    pub from: u64,
    pub estimated_tokens: u64,
    pub by: Who,
}

/// The records that rewinds have left behind.
#[derive(Debug, Default)]
pub struct Rewound(pub Vec<Run>);

impl Rewound {
    pub fn of<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Self {
        let mut rewound = Self::default();
        for line in lines {
            if let Record::Rewind(rewind) = &line.record {
                rewound.add(Run(rewind.from, line.seq.saturating_sub(1)));
            }
        }
        rewound
    }

    pub(super) fn add(&mut self, run: Run) {
        self.0.retain(|earlier| earlier.0 < run.0);
        self.0.push(run);
    }

    pub fn contains(&self, seq: u64) -> bool {
        self.0.iter().any(|run| run.contains(seq))
    }
}

/// The moment before a prompt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Point {
    pub turn: u64,
    pub prompt: Option<String>,
    /// The prompt's record.
    pub seq: u64,
    /// The record of the first attachment that came with it, or else the prompt's.
    pub from: u64,
}

impl Point {
    /// Oldest first, without those that were rewound past.
    pub fn all(store: &Store, id: &str) -> Result<Vec<Self>, Error> {
        let lines = read(store, id, |kind, name| kind == "prompt" && name == part::TEXT)?;
        let mut points = Vec::new();
        let mut first = None;
        let mut stands_alone = false;
        for line in &lines {
            match &line.record {
                Record::Prompt {} => points.push(Self {
                    turn: points.len() as u64 + 1,
                    prompt: line.text(part::TEXT),
                    seq: line.seq,
                    from: first.take().unwrap_or(line.seq),
                }),
                Record::Attachment { instructions: true, .. } => stands_alone = false,
                Record::Attachment { .. } if !stands_alone => first = first.or(Some(line.seq)),
                Record::Attachment { .. } | Record::Compaction(_) | Record::Rewind(_) => {
                    first = None;
                    stands_alone = false;
                }
                // What a `!` line or an undo tells the model belongs to no prompt.
                Record::Outcome(outcome) => {
                    stands_alone = matches!(
                        &*outcome.tool,
                        "shell" | super::Timeline::UNDO | super::Timeline::REDO
                    );
                }
                Record::TurnEnd { .. } | Record::Resumed { .. } => stands_alone = false,
                _ => {}
            }
        }
        let rewound = Rewound::of(&lines);
        points.retain(|point| !rewound.contains(point.seq));
        Ok(points)
    }
}

/// The lines of a journal that verifies, with the content that is `wanted` by kind and name.
pub fn read(store: &Store, id: &str, wanted: fn(&str, &str) -> bool) -> Result<Vec<Line>, Error> {
    let reading = store.read(id)?;
    let content = store.content(id)?;
    if let Some(damage) = reading.damage.first() {
        return Err(Error::Damaged(*damage));
    }
    let verified = reading.entries.iter().filter(|it| it.authenticity == Authenticity::Verified);
    Ok(verified.filter_map(|it| load(it, &content, |name| wanted(&it.kind, name))).collect())
}
