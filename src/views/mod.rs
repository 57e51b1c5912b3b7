//! What a session's journal says, as serialisable structs that also display as text. A view changes
//! nothing and asks nothing.

mod activity;
mod agents;
pub mod audit;
mod chain;
mod check;
mod connections;
mod context;
mod cost;
mod diff;
mod evidence;
mod export;
mod extensions;
mod hooks;
mod marks;
pub mod meaning;
mod models;
mod permissions;
mod plugins;
mod receipt;
mod servers;
mod sessions;
mod skills;
mod status;
mod tools;
mod trace;
mod transcript;
mod tunables;
mod usage;
mod verify;
mod workflows;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Authenticity, ContentReader, Damage, Entry, Head, Store};
use vouchsafe_broker::workspace::Links;
use vouchsafe_policy::Checkouts;

use crate::history::{Header, Line, Record, State, load, part};
pub use activity::{Activity, Order, Row};
pub use agents::Agents;
pub use chain::Chain;
pub use check::{Check, probe_files};
pub use connections::{Connections, Contacts, Pinged};
pub use context::Context;
pub use cost::{Cost, Stats};
pub use diff::{Diff, FileDiff};
pub use evidence::Evidence;
pub(crate) use export::export;
pub use extensions::{ExtensionAudit, ExtensionConfig, ExtensionStatus};
pub use hooks::Hooks;
pub use marks::marked_diffs;
pub use models::Models;
pub use permissions::{Permissions, expansion};
pub use plugins::{Marketplaces, Matches, Plugins};
pub use receipt::{Receipt, Receipts};
pub use servers::{Listing, Servers};
pub use sessions::{Held, Listed, Sessions};
pub use skills::Skills;
pub use status::{Status, Vouched, confinement};
pub use tools::{Tool, Tools};
pub use trace::Traces;
pub use transcript::{ContextChange, Item};
pub use tunables::{Tunable, Tunables};
pub use usage::Usage;
pub use verify::Verified;
pub use workflows::Workflows;

pub use vouchsafe_common::text::{LABEL_WIDTH, row, token, yes_no};

/// A session as it stands on disk, damaged or not.
pub struct Stored {
    id: String,
    /// Each entry, with its record if that can be read.
    entries: Vec<(Entry, Option<Line>)>,
    pub damage: Vec<Damage>,
    head: Option<Head>,
    /// Some process is known to have the session now.
    open: bool,
}

/// Says whether a piece of an entry's content is to be read, by its name.
trait Wanted: Fn(&Entry, &str) -> bool {}
impl<T: Fn(&Entry, &str) -> bool> Wanted for T {}

impl Stored {
    pub fn workspace(&self) -> Result<vouchsafe_policy::AbsPath, JournalError> {
        Ok(self.state()?.brokers.authority.ground.workspace)
    }

    pub fn read(store: &Store, id: &str) -> Result<Self, JournalError> {
        Self::read_parts(store, id, is_shown)?.noting_if_open(store)
    }

    fn noting_if_open(self, store: &Store) -> Result<Self, JournalError> {
        Ok(Self { open: store.glance(&self.id)?.is_open(), ..self })
    }

    /// Only some of a session's records, all of them verified.
    fn of_entries(
        id: &str,
        entries: Vec<Entry>,
        content: &ContentReader,
        wanted: impl Wanted,
    ) -> Self {
        let entries = entries.into_iter().map(|entry| {
            let line = load(&entry, content, |name| wanted(&entry, name));
            (entry, line)
        });
        let id = id.to_owned();
        let entries = entries.collect();
        Self { id, entries, damage: Vec::new(), head: None, open: false }
    }

    fn read_parts(store: &Store, id: &str, wanted: impl Wanted) -> Result<Self, JournalError> {
        let reading = store.read(id)?;
        let content = store.content(id)?;
        let damage = reading.damage;
        let head = reading.verification.head;
        Ok(Self { damage, head, ..Self::of_entries(id, reading.entries, &content, wanted) })
    }

    /// `None` unless a signature vouches for it.
    fn header(&self) -> Option<&Header> {
        match &self.lines().next()?.1.record {
            Record::Session(header) => Some(header),
            _ => None,
        }
    }

    /// The links that each of its launches found, by that launch's first record. A policy's paths are
    /// followed anew at each.
    fn links(&self) -> BTreeMap<u64, Links> {
        let mut launches = BTreeMap::from([(0, Links::default())]);
        for (_, line) in self.lines() {
            match &line.record {
                Record::Resumed { .. } | Record::Forked(_) => {
                    drop(launches.insert(line.seq, Links::default()))
                }
                Record::Outcome(outcome) if let Some(found) = &outcome.facts.links => {
                    launches.values_mut().next_back().into_iter().for_each(|it| it.extend(found));
                }
                _ => {}
            }
        }
        launches
    }

    /// The checkouts of each repository that it met which had several.
    fn checkouts(&self) -> BTreeSet<&Checkouts> {
        let recorded = self.lines().flat_map(|(_, line)| match &line.record {
            Record::Outcome(outcome) => &outcome.facts.checkouts[..],
            _ => &[],
        });
        recorded.collect()
    }

    /// The records that are a fork's copies of its parent's. Record 0 says which, and so does the
    /// `forked` record that follows them.
    fn inherited(&self) -> Range<u64> {
        let mut records = self.entries.iter().map(|(_, line)| line.as_ref().map(|it| &it.record));
        let parent = match records.next().flatten() {
            Some(Record::Session(header)) => header.forked_from.as_ref(),
            _ => records.flatten().rev().find_map(|record| match record {
                Record::Forked(parent) => Some(parent),
                _ => None,
            }),
        };
        1..parent.map_or(1, |parent| parent.head.seq.saturating_add(1))
    }

    fn verified(&self) -> impl Iterator<Item = &(Entry, Option<Line>)> {
        self.entries.iter().filter(|(entry, _)| entry.authenticity == Authenticity::Verified)
    }

    /// The verified records that can be read.
    fn lines(&self) -> impl Iterator<Item = (&Entry, &Line)> {
        self.verified().filter_map(|(entry, line)| Some((entry, line.as_ref()?)))
    }

    /// The verified entries, less those that a fork copied from its parent.
    fn own(&self) -> impl Iterator<Item = &(Entry, Option<Line>)> {
        let fork = self.verified().filter(|(entry, _)| entry.kind == "forked").last();
        let start = fork.map_or(0, |(entry, _)| entry.seq);
        self.verified().filter(move |(entry, _)| entry.seq >= start)
    }

    /// The fold of every record. Authority is never shown from a journal that cannot be believed.
    pub fn state(&self) -> Result<State, JournalError> {
        let mut state = self.first_state()?;
        self.lines().skip(1).for_each(|(_, line)| state.apply(line));
        Ok(state)
    }

    /// The state that record 0 gives, if every record can be believed and read.
    fn first_state(&self) -> Result<State, JournalError> {
        if let Some(damage) = self.damage.first() {
            return Err(JournalError::Damaged(*damage));
        }
        let header = self.header().filter(|_| self.verified().all(|(_, line)| line.is_some()));
        let unreadable = || JournalError::InvalidRecord("it needs a newer build".to_owned());
        Ok(State::new(&self.id, header.ok_or_else(unreadable)?))
    }
}

/// A row that is there only when something is left out.
fn left_out(to: &mut fmt::Formatter<'_>, problems: &[impl fmt::Display]) -> fmt::Result {
    if problems.is_empty() { Ok(()) } else { row(to, "Left out", problems) }
}

fn is_shown(entry: &Entry, name: &str) -> bool {
    entry.kind == "prompt" || [part::SUMMARY, part::VOUCH].contains(&name)
}
