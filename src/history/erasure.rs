//! Destroying the content of sessions. It is planned first, so that it can be announced.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::journal::{Authenticity, Error, Problem, Reading, Store, kind};
use vouchsafe_broker::record::upkeep::Upkeep;
use vouchsafe_broker::workspace::erase_kept_files;
use vouchsafe_common::text::{Inert, count};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Erasure {
    /// Whether it was carried out.
    pub erased: bool,
    pub sessions: Vec<Doomed>,
    /// Sessions that are open or damaged.
    pub left: Vec<Left>,
    /// Sessions with an earlier erasure, which a crash may have cut short.
    #[serde(skip)]
    earlier: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Doomed {
    pub session_id: String,
    pub last_used: Timestamp,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Left {
    pub session_id: String,
    pub error: String,
}

impl Erasure {
    /// Those of these sessions and their side conversations that hold content,
    /// and have had none added since `before`.
    pub fn plan(store: &Store, ids: &[String], before: Option<Timestamp>) -> Self {
        let mut plan = Self::default();
        let mut left: BTreeSet<_> = ids.iter().cloned().collect();
        let mut seen = BTreeSet::new();
        while let Some(id) = left.pop_first() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let found = store.read(&id).and_then(|reading| {
                left.extend(sides(&reading).filter(|side| store.exists(side).is_ok()));
                let was_erased = reading.entries.iter().any(|it| it.kind == kind::ERASED);
                plan.earlier.extend(was_erased.then(|| id.clone()));
                doomed(&reading, &id)
            });
            match found {
                Ok(found) => {
                    let old = |it: &Doomed| before.is_none_or(|before| it.last_used < before);
                    plan.sessions.extend(found.filter(old));
                }
                Err(error) => plan.leave(&id, &error),
            }
        }
        plan
    }

    #[expect(clippy::disallowed_methods, reason = "erases stored sessions")]
    pub fn carry_out(&mut self, store: &Store, reason: &str) {
        for session in std::mem::take(&mut self.sessions) {
            let opened = Upkeep::open(store, &session.session_id);
            // The kept files go first, so that a crash leaves the session still to be erased.
            let erased = opened.map_err(|error| error.to_string()).and_then(|opened| {
                erase_kept_files(store.state_dir(), &session.session_id)
                    .map_err(|error| error.to_string())?;
                opened.erase(reason).map_err(|error| error.to_string())
            });
            match erased {
                Ok(()) => self.sessions.push(session),
                Err(error) => self.leave(&session.session_id, &error),
            }
        }
        // Opening a session finishes its erasures, so one that is open has had that done.
        for id in std::mem::take(&mut self.earlier) {
            match Upkeep::open(store, &id) {
                Ok(_) | Err(Error::Locked(_) | Error::Damaged(_)) => {}
                Err(error) => self.leave(&id, &error),
            }
        }
        self.erased = true;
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

fn doomed(reading: &Reading, id: &str) -> Result<Option<Doomed>, Error> {
    if let Some(damage) = reading.damage.iter().find(|it| it.problem != Problem::UnsignedTail) {
        return Err(Error::Damaged(*damage));
    }
    let since_erased = reading.entries.iter().rev().take_while(|it| it.kind != kind::ERASED);
    let holding = since_erased.filter(|it| !it.content.is_empty());
    let bytes = holding.clone().flat_map(|it| it.content.values()).map(|it| it.len).sum();
    let last_used = holding.map(|it| it.time).max();
    Ok(last_used.map(|last_used| Doomed { session_id: id.to_owned(), last_used, bytes }))
}

impl fmt::Display for Erasure {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Doomed { session_id, last_used, bytes } in &self.sessions {
            writeln!(to, "{session_id}  last used {last_used:.0}  {bytes} bytes")?;
        }
        for Left { session_id, error } in &self.left {
            writeln!(to, "{session_id}  is left: {}", Inert::line(error))?;
        }
        let sessions = count(self.sessions.len(), "session");
        match (self.sessions.is_empty(), self.erased) {
            (true, _) => writeln!(to, "No content was erased."),
            (false, true) => writeln!(to, "Erased the content of {sessions}, and recorded that."),
            (false, false) => writeln!(
                to,
                "Nothing is erased yet. --yes destroys the prompts, replies, commands, output and \
                 file copies of {sessions} for good."
            ),
        }
    }
}
