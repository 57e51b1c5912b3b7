//! Deals with what killed sessions left unsettled in the workspace.
//!
//! A command's supervisor outlives vouchsafe, and releases git's locks and puts back protected files
//! by itself. This is for when it was killed too, or the power failed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::copies::{children, kept_files_of};
use crate::disk;
use crate::write_gate::{ledger, recover};

/// It holds a file for each session that has run a command, locked while the session lives.
const LIVE: &str = "live";

/// Says, for as long as it exists, that a session's ledgers are its own to close.
pub struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub fn announce(workspace_state: &Path, session: &str) -> io::Result<Self> {
        let dir = workspace_state.join(LIVE);
        disk::make_private(&dir)?;
        // It has its lock before it has its name, so it is never taken for a dead session's.
        let staged = tempfile::NamedTempFile::new_in(workspace_state)?;
        staged.as_file().lock()?;
        let path = dir.join(session);
        Ok(Self { _lock: staged.persist(&path)?, path })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Settles the commands of the workspace's dead sessions, and says what a person should know.
pub fn settle(state: &Path, workspace_state: &Path) -> Vec<String> {
    let mut remarks = Vec::new();
    for marker in children(&workspace_state.join(LIVE)) {
        let Some(_lock) = File::open(&marker).ok().filter(|it| it.try_lock().is_ok()) else {
            continue;
        };
        let session = marker.file_name().unwrap_or_default().to_string_lossy();
        let commands = children(&kept_files_of(state, &session));
        let unfinished: Vec<_> = commands.filter(|dir| dir.join(ledger::FILE).exists()).collect();
        match unfinished.iter().try_for_each(|dir| recover(dir)) {
            Ok(()) => drop(fs::remove_file(&marker)),
            Err(error) => remarks.push(format!("Session {session} cannot be settled: {error}.")),
        }
        if !unfinished.is_empty() {
            remarks.push(format!(
                "Session {session} was killed during a command. \
                 `vouchsafe undo --session {session}` takes back what that changed."
            ));
        }
    }
    remarks.extend(private_git_directories(workspace_state).map(|dir| {
        format!(
            "Version 0.1.0 was killed here with changes to git's refs or index still in {}. Run \
             one command with that version to bring them back, or remove that directory.",
            dir.display()
        )
    }));
    remarks
}

/// Version 0.1.0 gave each command a copy of the git directory, and copied it back afterwards.
fn private_git_directories(workspace_state: &Path) -> impl Iterator<Item = PathBuf> {
    let sessions = children(&workspace_state.join("scratch"));
    sessions.filter(|dir| children(dir).any(|copy| copy.join("manifest").exists()))
}
