//! A person's notes for one workspace. They live outside it, where the agent cannot reach.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vouchsafe_policy::AbsPath;

use super::{Dirs, UsageError, lock_directory, read_json, write_json};

const FILE: &str = "memory.json";
const MAX_NOTES: usize = 100;
const MAX_CHARACTERS: usize = 1_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub id: u64,
    pub text: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notes {
    /// So that no id ever stands for a second note.
    last_id: u64,
    pub notes: Vec<Note>,
}

impl Notes {
    pub fn add(&mut self, text: &str) -> Result<Note, UsageError> {
        let text = text.replace("\r\n", "\n").trim().to_owned();
        let why = if text.is_empty() || text.chars().count() > MAX_CHARACTERS {
            format!(
                "A note has 1 to {MAX_CHARACTERS} characters. Longer text belongs in AGENTS.md."
            )
        } else if vouchsafe_common::text::Inert::block(&text).to_string() != text {
            "A note cannot hold control or invisible characters.".to_owned()
        } else if let Some(same) = self.notes.iter().find(|it| it.text == text) {
            format!("Note {} says that already.", same.id)
        } else if self.notes.len() >= MAX_NOTES {
            format!("A workspace has at most {MAX_NOTES} notes. Forget one first.")
        } else {
            self.last_id = self.last_id.saturating_add(1);
            let note = Note { id: self.last_id, text };
            self.notes.push(note.clone());
            return Ok(note);
        };
        Err(UsageError(why))
    }

    pub fn forget(&mut self, id: u64) -> Result<Note, UsageError> {
        let at = self.notes.iter().position(|it| it.id == id);
        let missing = || UsageError(format!("There is no note {id}. /memory list shows them."));
        Ok(self.notes.remove(at.ok_or_else(missing)?))
    }
}

/// Where a workspace's notes are kept.
pub struct Notebook(PathBuf);

impl Notebook {
    pub fn new(dirs: &Dirs, workspace: &AbsPath) -> Self {
        Self(dirs.workspace_state(workspace))
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the person's notes")]
    pub fn load(&self) -> Result<Notes, UsageError> {
        read_json(&self.0.join(FILE))
    }

    /// One session at a time. If `change` fails, nothing is stored.
    #[expect(clippy::disallowed_methods, reason = "keeps the person's notes")]
    pub fn edit<E: From<UsageError>>(
        &self,
        change: impl FnOnce(&mut Notes) -> Result<(), E>,
    ) -> Result<(), E> {
        let turn = lock_directory(&self.0);
        let _turn = turn.map_err(|why| UsageError(format!("{}: {why}", self.0.display())))?;
        let mut notes = self.load()?;
        change(&mut notes)?;
        Ok(write_json(&self.0.join(FILE), &notes)?)
    }
}
