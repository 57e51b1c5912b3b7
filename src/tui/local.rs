//! What the editor needs from the person's machine: its history, file names and `$EDITOR`. None of
//! it is reachable by a model.

use std::cell::Cell;
use std::fs;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use vouchsafe_broker::host::{Launcher, NOT_FOUND};
use vouchsafe_common::text::{as_text, utf8};
use vouchsafe_policy::AbsPath;

use super::editor::{HistoryEntry, MAX_DRAFT};
use super::mailbox::{Mail, Post};
use crate::config::{EnteredLine, EnteredLines};
use crate::session::Launch;

const MAX_FILES: usize = 200_000;
const FRESH_FOR: Duration = Duration::from_secs(5);

/// The lines entered in one workspace, oldest first.
pub struct History(EnteredLines);

impl History {
    pub fn new(launch: &Launch) -> Self {
        Self(EnteredLines::of(&launch.dirs.workspace_state(&launch.workspace)))
    }

    pub fn load(&self) -> Vec<HistoryEntry> {
        self.0.recent().iter().map(|line| HistoryEntry(line.runs().to_vec())).collect()
    }

    pub fn append(&self, session: &str, entry: &HistoryEntry) -> io::Result<()> {
        self.0
            .append(&EnteredLine::InSession { session: session.to_owned(), runs: entry.0.clone() })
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
