//! The file of the lines that were entered in one workspace, oldest first.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::text::as_text;

use super::{lock_directory, write_text};

const MAX_LINES: usize = 1_000;
/// A longer line can be recalled in this session, but is not saved.
const MAX_LINE: usize = 16 << 10;

/// A part of a line. Only what was typed can be a command when it is recalled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Run {
    Typed(String),
    Pasted(String),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum EnteredLine {
    /// Erasing the session takes it too.
    InSession { session: String, runs: Vec<Run> },
    /// As version 0.1.0 stored it.
    Bare(Vec<Run>),
}

impl EnteredLine {
    pub fn runs(&self) -> &[Run] {
        let (Self::InSession { runs, .. } | Self::Bare(runs)) = self;
        runs
    }
}

pub fn text_of_runs(runs: &[Run]) -> String {
    runs.iter().map(|(Run::Typed(text) | Run::Pasted(text))| text.as_str()).collect()
}

pub struct EnteredLines(PathBuf);

impl EnteredLines {
    pub fn of(workspace_state: &Path) -> Self {
        Self(workspace_state.join("history.jsonl"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn recent(&self) -> Vec<EnteredLine> {
        let mut lines = self.all();
        let old = lines.len().saturating_sub(MAX_LINES);
        if old > MAX_LINES {
            let mut positions = 0..;
            // If this fails the file only stays longer than it need be.
            let _ = self.remove(|_| positions.next() < Some(old));
        }
        lines.split_off(old)
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the editor's history")]
    pub fn all(&self) -> Vec<EnteredLine> {
        let text = as_text(&fs::read(&self.0).unwrap_or_default());
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the editor's history")]
    pub fn append(&self, line: &EnteredLine) -> io::Result<()> {
        let line = serde_json::to_string(line)? + "\n";
        if line.len() > MAX_LINE {
            return Ok(());
        }
        let _turn = lock_directory(&self.0.with_file_name(""))?;
        let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&self.0)?;
        file.write_all(line.as_bytes())
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the editor's history")]
    pub fn remove(&self, mut is_unwanted: impl FnMut(&EnteredLine) -> bool) -> io::Result<()> {
        let _turn = lock_directory(&self.0.with_file_name(""))?;
        let mut text = String::new();
        for line in self.all().iter().filter(|line| !is_unwanted(line)) {
            text += &(serde_json::to_string(line)? + "\n");
        }
        write_text(&self.0, &text).map_err(io::Error::other)
    }
}
