//! Destroying the content of sessions, and its copies in the state directory. It is planned first,
//! so that it can be announced.

mod beyond;
mod copies;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::journal::{
    Authenticity, ContentRef, Entry, Erase, Eraser, Error, Problem, Reading, Store, kind,
};
use vouchsafe_broker::record::upkeep::Upkeep;
use vouchsafe_broker::workspace::erase_kept_files;
use vouchsafe_common::text::{Inert, count, some_of};

use self::copies::Copies;
pub use self::text::{Remnant, Text};
use super::Summary;

/// What is to go from the sessions that were named.
pub enum Target {
    /// All that they hold, with their side conversations and their forks' copies. If they are
    /// `every` session, so does whatever can no longer be traced to one.
    Sessions { every: bool },
    /// All of those that have had nothing added since this time. A fork ages by itself.
    UnusedSince(Option<Timestamp>),
    /// Only the pieces of content that hold this.
    Holding(Text),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Erasure {
    /// Whether it was carried out.
    pub erased: bool,
    pub sessions: Vec<Doomed>,
    /// Sessions that are open or damaged.
    pub left: Vec<Left>,
    #[serde(flatten)]
    copies: Copies,
    /// Where else the content went, in words.
    pub not_reached: BTreeSet<String>,
    /// The files in the state directory that hold the text, and that erasure does not change.
    pub still_in: Vec<PathBuf>,
    /// The others that hold a part of it, once nothing is left to erase.
    pub parts_in: Vec<Remnant>,
    /// Sessions with an earlier erasure, which a crash may have cut short.
    #[serde(skip)]
    earlier: Vec<String>,
    /// The sessions that were asked for.
    #[serde(skip)]
    named: BTreeSet<String>,
    #[serde(skip)]
    target: Target,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Doomed {
    pub session_id: String,
    pub last_used: Timestamp,
    pub bytes: u64,
    /// It is a fork, and only its copies of that session's content go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork_of: Option<String>,
    /// `None` for all of it.
    #[serde(skip)]
    pieces: Option<Vec<ContentRef>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Left {
    pub session_id: String,
    pub error: String,
}

impl Erasure {
    pub fn plan(store: &Store, ids: &[String], target: Target) -> Self {
        let mut plan = Self {
            erased: false,
            sessions: Vec::new(),
            left: Vec::new(),
            copies: Copies::default(),
            not_reached: BTreeSet::new(),
            still_in: Vec::new(),
            parts_in: Vec::new(),
            earlier: Vec::new(),
            named: ids.iter().cloned().collect(),
            target,
        };
        let mut pending = plan.named.clone();
        let mut seen = BTreeSet::new();
        let mut chosen = BTreeSet::new();
        while let Some(id) = pending.pop_first() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let added = plan.read(store, &id).and_then(|reading| {
                pending.extend(sides(&reading).filter(|side| store.exists(side).is_ok()));
                plan.add(store, &id, &reading)
            });
            match added {
                Ok(is_chosen) => chosen.extend(is_chosen.then_some(id)),
                Err(error) => plan.leave(&id, &error),
            }
        }
        match &plan.target {
            Target::Holding(text) => {
                plan.still_in = plan.copies.add_holding(store, text, &plan.left);
                if plan.is_empty() {
                    plan.find_parts(store);
                }
            }
            Target::Sessions { every: true } if plan.left.is_empty() => plan.copies.add_all(store),
            Target::Sessions { .. } | Target::UnusedSince(_) => plan.add_forks(store, &chosen),
        }
        plan
    }

    fn read(&mut self, store: &Store, id: &str) -> Result<Reading, Error> {
        let reading = store.read(id)?;
        if let Some(damage) = reading.damage.iter().find(|it| it.problem != Problem::UnsignedTail) {
            return Err(Error::Damaged(*damage));
        }
        let was_erased = reading.entries.iter().any(|it| it.kind == kind::ERASED);
        self.earlier.extend(was_erased.then(|| id.to_owned()));
        Ok(reading)
    }

    /// Says whether the target takes in this session, even if nothing is left of it.
    fn add(&mut self, store: &Store, id: &str, reading: &Reading) -> Result<bool, Error> {
        let content = store.content(id)?;
        let doomed = match &self.target {
            Target::Holding(text) => {
                let holds = |piece: &ContentRef| content.get(piece).is_ok_and(|it| text.is_in(&it));
                Doomed::of(id, reading, |_, piece| holds(piece))
            }
            Target::UnusedSince(Some(before)) if last_used(reading) >= *before => return Ok(false),
            Target::Sessions { .. } | Target::UnusedSince(_) => {
                self.copies.add_session(store, id, reading, &content);
                Doomed::of(id, reading, |_, _| true).map(|it| Doomed { pieces: None, ..it })
            }
        };
        if let Some(doomed) = doomed {
            let goes_by_age = matches!(self.target, Target::UnusedSince(_));
            let is_named = |id: &str| !goes_by_age && self.named.contains(id);
            self.not_reached.extend(beyond::places(reading, &content, is_named));
            self.sessions.push(doomed);
        }
        Ok(true)
    }

    /// A fork's copies have the numbers that their originals have.
    fn add_forks(&mut self, store: &Store, chosen: &BTreeSet<String>) {
        if chosen.is_empty() {
            return;
        }
        let mut forks = BTreeMap::<_, Vec<_>>::new();
        for id in store.sessions().unwrap_or_default() {
            let parent = store.glance(&id).ok().and_then(|it| Summary::of(&it)?.forked_from);
            if let Some(parent) = parent.filter(|_| !chosen.contains(&id)) {
                forks.entry(parent).or_default().push(id);
            }
        }
        let mut parents: Vec<_> = chosen.iter().map(|id| (id.clone(), id, u64::MAX)).collect();
        while let Some((parent, origin, last_copied)) = parents.pop() {
            for fork in forks.remove(&parent).unwrap_or_default() {
                if !matches!(self.target, Target::Sessions { .. }) {
                    self.not_reached
                        .insert(format!("The fork {fork} has a copy, and ages by itself."));
                    continue;
                }
                match self.read(store, &fork) {
                    Ok(reading) => {
                        let forked = reading.entries.iter().rfind(|it| it.kind == "forked");
                        let last_copied = last_copied.min(forked.map_or(0, |it| it.seq));
                        let copies =
                            Doomed::of(&fork, &reading, |entry, _| entry.seq <= last_copied);
                        let fork_of = Some(origin.clone());
                        // It has sent its copy on, perhaps to another provider.
                        let content = store.content(&fork).ok().filter(|_| copies.is_some());
                        let places =
                            content.iter().flat_map(|it| beyond::places(&reading, it, |_| true));
                        self.not_reached.extend(places);
                        self.sessions.extend(copies.map(|it| Doomed { fork_of, ..it }));
                        parents.push((fork, origin, last_copied));
                    }
                    Err(error) => self.leave(&fork, &error),
                }
            }
        }
    }

    /// Whether there is nothing to erase.
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty() && self.copies.is_empty()
    }

    #[expect(clippy::disallowed_methods, reason = "erases stored sessions")]
    pub fn carry_out(&mut self, store: &Store, by: Eraser, reason: &str) {
        for session in std::mem::take(&mut self.sessions) {
            let id = &session.session_id;
            let erase = || -> Result<(), Box<dyn std::error::Error>> {
                let opened = Upkeep::open(store, id)?;
                // The copies go first, so that a crash leaves the session still to be erased.
                if session.pieces.is_none() {
                    erase_kept_files(store.state_dir(), id)?;
                }
                self.copies.remove(|owner| owner == Some(id))?;
                Ok(opened.erase(
                    session.pieces.as_deref().map_or(Erase::All, Erase::Only),
                    by,
                    reason,
                )?)
            };
            match erase() {
                Ok(()) => self.sessions.push(session),
                Err(error) => self.leave(id, &error),
            }
        }
        // Opening a session finishes its erasures, so one that is open has had that done.
        for id in std::mem::take(&mut self.earlier) {
            match Upkeep::open(store, &id) {
                Ok(_) | Err(Error::Locked(_) | Error::Damaged(_)) => {}
                Err(error) => self.leave(&id, &error),
            }
        }
        let is_left = |id: &String| self.left.iter().any(|it| it.session_id == *id);
        self.copies.keep_only(|owner| !owner.is_some_and(is_left));
        if let Err(error) = self.copies.remove(|_| true) {
            self.leave("the state directory", &error);
        }
        if let Target::Holding(text) = &self.target {
            self.still_in = text.files_in(store.state_dir(), |_| true);
        }
        self.find_parts(store);
        self.erased = true;
    }

    fn find_parts(&mut self, store: &Store) {
        if let Target::Holding(text) = &self.target {
            self.parts_in = text.remnants_in(store.state_dir());
            self.parts_in.retain(|it| !self.still_in.contains(&it.file));
        }
    }

    fn leave(&mut self, id: &str, error: &dyn fmt::Display) {
        self.left.push(Left { session_id: id.to_owned(), error: error.to_string() });
    }
}

/// A fork's copies of its parent's records name the parent's side conversations, not its own.
fn sides(reading: &Reading) -> impl Iterator<Item = String> {
    let own = reading.entries.iter().rev().take_while(|it| it.kind != "forked");
    let opened = own.filter(|it| it.kind == "side" && it.authenticity == Authenticity::Verified);
    opened
        .filter_map(|it| Some(it.body::<serde_json::Value>().ok()?["session"].as_str()?.to_owned()))
}

fn last_used(reading: &Reading) -> Timestamp {
    let holding = reading.entries.iter().filter(|it| !it.content.is_empty());
    holding.map(|it| it.time).max().unwrap_or_default()
}

impl Doomed {
    /// `None` if no piece that is left is `wanted`.
    fn of(
        id: &str,
        reading: &Reading,
        wanted: impl Fn(&Entry, &ContentRef) -> bool,
    ) -> Option<Self> {
        let all =
            reading.entries.iter().flat_map(|it| it.content.values().map(move |piece| (it, piece)));
        let chosen = all.filter(|(entry, piece)| !reading.is_erased(piece) && wanted(entry, piece));
        let pieces: Vec<_> = chosen.map(|(_, piece)| piece.clone()).collect();
        (!pieces.is_empty()).then(|| Self {
            session_id: id.to_owned(),
            last_used: last_used(reading),
            bytes: pieces.iter().map(|it| it.len).sum(),
            fork_of: None,
            pieces: Some(pieces),
        })
    }
}

impl fmt::Display for Erasure {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Doomed { session_id, last_used, bytes, fork_of, pieces } in &self.sessions {
            let part = match (fork_of, pieces) {
                (Some(parent), _) => format!(", copied from {parent}"),
                (None, Some(pieces)) => format!(", in {}", count(pieces.len(), "piece")),
                (None, None) => String::new(),
            };
            writeln!(to, "{session_id}  last used {last_used:.0}  {bytes} bytes{part}")?;
        }
        write!(to, "{}", self.copies)?;
        for Left { session_id, error } in &self.left {
            writeln!(to, "{session_id}  is left: {}", Inert::line(error))?;
        }
        let what = match self.target {
            Target::Holding(_) => "the content that holds the text in",
            _ if self.erased => "the content of",
            _ => "the prompts, replies, commands, output and file copies of",
        };
        let forks = self.sessions.iter().filter(|it| it.fork_of.is_some()).count();
        let mut sessions = count(self.sessions.len() - forks, "session");
        if forks > 0 {
            sessions += &format!(" and its copies in {}", count(forks, "fork"));
        }
        match (self.is_empty(), self.erased) {
            (true, _) => writeln!(to, "No content was erased.")?,
            (false, true) if self.sessions.is_empty() => writeln!(to, "Erased those copies.")?,
            (false, true) => writeln!(to, "Erased {what} {sessions}, and recorded that.")?,
            (false, false) => {
                writeln!(to, "Nothing is erased yet. --yes destroys {what} {sessions} for good.")?
            }
        }
        if forks > 0 {
            writeln!(to, "What was said in a fork itself stays. Name the fork to erase that too.")?;
        }
        for Remnant { file, lines } in &self.parts_in {
            let numbers = some_of(lines.iter().map(ToString::to_string)).unwrap_or_default();
            let file = file.to_string_lossy();
            writeln!(
                to,
                "{} still holds a part of the text, from line {numbers}.",
                Inert::line(&file)
            )?;
        }
        if !self.parts_in.is_empty() {
            writeln!(to, "If such a line or its value is a secret, erase that by itself too.")?;
        }
        let files = self.still_in.iter().map(|it| format!("{} holds the text.", it.display()));
        let always = (!self.is_empty()).then(|| beyond::ALWAYS.to_owned());
        let beyond: Vec<_> = files.chain(self.not_reached.iter().cloned()).chain(always).collect();
        if !beyond.is_empty() {
            writeln!(to, "\nOut of its reach:")?;
        }
        beyond.iter().try_for_each(|it| writeln!(to, "  {}", Inert::line(it)))
    }
}
