//! `sessions`: the conversations on disk. No journal is verified for this, so it only helps a
//! person to choose one.

use std::cmp::Reverse;
use std::fmt;

use bstr::ByteSlice;
use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{ContentRef, Glance, Store};
use vouchsafe_common::text::{Inert, clip, count};
use vouchsafe_policy::AbsPath;

use crate::config::SessionKind;
use crate::history::Summary;

/// How much of a first prompt is listed and searched, in characters.
const MAX_PROMPT: usize = 200;

#[derive(Clone, Debug, Serialize)]
pub struct Sessions {
    /// The last used first.
    pub sessions: Vec<Listed>,
    /// Journals whose first record cannot be read, so that they could be any directory's.
    pub unreadable: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub session_id: String,
    pub name: Option<String>,
    pub first_prompt: Option<String>,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    pub turns: usize,
    pub workspace_root: AbsPath,
    /// A process has it open.
    pub open: bool,
    /// How the daemon holds it, if it does.
    pub live: Option<Held>,
    pub forked_from: Option<String>,
}

/// What the daemon says of a session, for JSON and in words.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Held {
    pub row: serde_json::Value,
    #[serde(skip)]
    pub facts: String,
}

impl Sessions {
    /// `within` keeps to one directory, and leaves out the sessions that were only opened and left.
    /// Every word of `query` must occur, in any letter case.
    pub fn list(
        store: &Store,
        within: Option<&AbsPath>,
        query: &str,
    ) -> Result<Self, JournalError> {
        let query = query.to_lowercase();
        let mut sessions = Vec::new();
        let mut unreadable = Vec::new();
        for id in store.sessions()? {
            let glance = store.glance(&id)?;
            match Summary::of(&glance) {
                None => unreadable.push(id),
                Some(it) if it.purpose != SessionKind::Conversation => {}
                Some(it) if within.is_some_and(|here| *here != it.workspace) => {}
                Some(it) => sessions.push(Listed::new(id, it, &glance)),
            }
        }
        sessions.retain(|it| within.is_none() || it.turns > 0 || it.open || it.name.is_some());
        sessions.retain(|it| query.split_whitespace().all(|word| it.mentions(word, within)));
        sessions.sort_by_key(|it| Reverse(it.updated_at));
        Ok(Self { sessions, unreadable })
    }
}

impl Listed {
    fn new(session_id: String, summary: Summary, glance: &Glance) -> Self {
        let text = |at: Option<ContentRef>| {
            let start: String = glance.content(&at?)?.chars().take(MAX_PROMPT + 1).collect();
            Some(clip(&start, MAX_PROMPT))
        };
        Self {
            session_id,
            name: text(summary.name),
            first_prompt: text(summary.first_prompt),
            started_at: summary.started,
            updated_at: summary.updated,
            turns: summary.turns,
            workspace_root: summary.workspace,
            open: glance.is_open(),
            live: None,
            forked_from: summary.forked_from,
        }
    }

    /// Within one directory, a word of its path would match every session.
    fn mentions(&self, word: &str, within: Option<&AbsPath>) -> bool {
        let directory = within.is_none().then(|| self.workspace_root.as_str());
        [Some(&*self.session_id), self.name.as_deref(), self.first_prompt.as_deref(), directory]
            .iter()
            .any(|text| text.is_some_and(|text| text.to_lowercase().contains(word)))
    }

    /// Its name and its first prompt, on one line.
    pub fn title(&self) -> String {
        let prompt = match &self.first_prompt {
            Some(prompt) => prompt.split_whitespace().collect::<Vec<_>>().join(" "),
            None if self.turns == 0 => "(no prompt yet)".to_owned(),
            None => "(content unavailable)".to_owned(),
        };
        let title = match &self.name {
            Some(name) => format!("[{name}] {prompt}"),
            None => prompt,
        };
        Inert::line(&title).to_string()
    }

    /// Its age, its length and who has it. `current` is the session that is asking.
    pub fn facts(&self, current: Option<&str>) -> String {
        let mut facts = vec![age(self.updated_at, Timestamp::now()), count(self.turns, "turn")];
        if current == Some(&self.session_id) {
            facts.push("this session".to_owned());
        } else if self.open && self.live.is_none() {
            facts.push("open elsewhere".to_owned());
        }
        facts.extend(self.live.as_ref().map(|held| held.facts.clone()));
        facts.extend(self.forked_from.is_some().then(|| "a fork".to_owned()));
        facts.join(", ")
    }
}

fn age(then: Timestamp, now: Timestamp) -> String {
    match (now.as_second() - then.as_second()) / 60 {
        ..1 => "just now".to_owned(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

impl fmt::Display for Sessions {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for it in &self.sessions {
            let parent = it.forked_from.as_ref().map(|id| format!(" of {id}")).unwrap_or_default();
            let facts = format!("{}{parent}, in {}", it.facts(None), it.workspace_root);
            writeln!(to, "{}  {}\n    {}", it.session_id, it.title(), Inert::line(&facts))?;
        }
        if self.sessions.is_empty() {
            writeln!(to, "No session was found. Without --all, only this directory's are listed.")?;
        }
        self.unreadable.iter().try_for_each(|id| {
            writeln!(to, "{id}  cannot be read; try `vouchsafe audit verify --session {id}`")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_takes_the_largest_unit_that_fits() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let ages = [-90, 59, 60, 3_600, 172_799, 172_800].map(|seconds| age(at(0), at(seconds)));
        assert_eq!(
            ages,
            ["just now", "just now", "1 min ago", "1 h ago", "47 h ago", "2 days ago"]
        );
    }
}
