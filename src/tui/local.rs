//! What the editor needs from the person's machine: its history, file names and `$EDITOR`. None of
//! it is reachable by a model.

use std::cell::Cell;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use vouchsafe_broker::host::{Launcher, NOT_FOUND};
use vouchsafe_common::text::{as_text, utf8};
use vouchsafe_policy::AbsPath;

use super::editor::{HistoryEntry, MAX_DRAFT};
use super::mailbox::{Mail, Post};
use crate::session::Launch;

const MAX_ENTRIES: usize = 1_000;
/// A longer line can be recalled in this session, but is not saved.
const MAX_ENTRY: usize = 16 << 10;
const MAX_FILES: usize = 200_000;
const FRESH_FOR: Duration = Duration::from_secs(5);

/// The lines entered in one workspace, oldest first.
pub struct History(PathBuf);

impl History {
    pub fn new(launch: &Launch) -> Self {
        Self(launch.dirs.workspace_state(&launch.workspace).join("history.jsonl"))
    }

    #[expect(clippy::disallowed_methods, reason = "serves the person alone")]
    pub fn load(&self) -> Vec<HistoryEntry> {
        let text = as_text(&fs::read(&self.0).unwrap_or_default());
        let lines: Vec<_> = text.lines().collect();
        let recent = &lines[lines.len().saturating_sub(MAX_ENTRIES)..];
        if lines.len() > 2 * MAX_ENTRIES {
            // If this fails the file only stays longer than it need be.
            let _ = crate::config::write_text(&self.0, &(recent.join("\n") + "\n"));
        }
        recent.iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    #[expect(clippy::disallowed_methods, reason = "serves the person alone")]
    pub fn append(&self, entry: &HistoryEntry) -> io::Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        if line.len() > MAX_ENTRY {
            return Ok(());
        }
        OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&self.0)?
            .write_all(line.as_bytes())
    }
}

/// The workspace's file names, for `@` completion. The interface never waits for them.
#[derive(Default)]
pub struct Files {
    names: Arc<Vec<String>>,
    asked: Cell<Option<Instant>>,
}

impl Files {
    pub fn get(&self, workspace: &AbsPath, post: &Post) -> Arc<Vec<String>> {
        if self.asked.get().is_none_or(|asked| asked.elapsed() > FRESH_FOR) {
            self.asked.set(Some(Instant::now()));
            let root = workspace.clone();
            post.later(move || Some(Mail::Files(list(&root))));
        }
        Arc::clone(&self.names)
    }

    pub fn refreshed(&mut self, names: Vec<String>) {
        self.names = Arc::new(names);
        self.asked.set(Some(Instant::now()));
    }
}

#[expect(clippy::disallowed_methods, reason = "serves the person alone")]
fn list(root: &AbsPath) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let files =
        walk.build().flatten().filter(|it| it.file_type().is_some_and(|kind| !kind.is_dir()));
    let names =
        files.filter_map(|it| Some(it.path().strip_prefix(root).ok()?.to_str()?.to_owned()));
    let mut names: Vec<_> = names.take(MAX_FILES).collect();
    names.sort();
    names
}

/// The draft lives in vouchsafe's own directory, which is also where the editor starts: some
/// editors run the configuration that they find around them.
#[expect(clippy::disallowed_methods, reason = "serves the person alone")]
pub fn edit_externally(launch: &Launch, launcher: &Launcher, draft: &str) -> io::Result<String> {
    let directory = launch.dirs.workspace_state(&launch.workspace);
    let mut file =
        tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile_in(&directory)?;
    file.write_all(draft.as_bytes())?;
    let editor = launch.env.text("VISUAL").or_else(|| launch.env.text("EDITOR"));
    let line = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
    let status = launcher
        .command("/bin/sh")
        .args(["-c", &line, "sh"])
        .arg(file.path())
        .current_dir(directory)
        .status()?;
    if !status.success() {
        let note = launcher.note_on_path().filter(|_| status.code() == Some(NOT_FOUND));
        return Err(io::Error::other(note.unwrap_or_else(|| status.to_string())));
    }
    let mut bytes = Vec::new();
    fs::File::open(file.path())?.take(MAX_DRAFT as u64 + 1).read_to_end(&mut bytes)?;
    let why = match utf8(&bytes) {
        _ if bytes.len() > MAX_DRAFT => "a message holds 4 MiB at most".to_owned(),
        Ok(_) => return Ok(as_text(&bytes).trim_end().to_owned()),
        Err(why) => why.to_string(),
    };
    Err(io::Error::other(format!("{why}. What you wrote is in {}", file.keep()?.1.display())))
}
