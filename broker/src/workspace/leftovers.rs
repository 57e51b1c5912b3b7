//! Deals with what killed sessions left unsettled in the workspace.
//!
//! A command's supervisor outlives vouchsafe, and releases git's locks and puts back protected files
//! by itself. This is for when it was killed too, or the power failed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use vouchsafe_sandbox::write_gate::ledger::{Note, Reader};
use vouchsafe_sandbox::write_gate::{StateDirs, recover};

use super::copies::{children, kept_files_of};
use super::withdrawals;

/// In a workspace's state, the directory in which each ledger that is open has a second name.
pub const OPEN_LEDGERS: &str = "open-ledgers";

/// Closes the workspace's abandoned ledgers, and says what a person should know.
pub fn settle(state: &Path, workspace_state: &Path) -> Vec<String> {
    let is_abandoned = |ledger: &PathBuf| File::open(ledger).is_ok_and(|it| it.try_lock().is_ok());
    let mut remarks = Vec::new();
    for ledger in children(&workspace_state.join(OPEN_LEDGERS)).filter(is_abandoned) {
        let Some((session, command)) = StateDirs::owner_of(&ledger) else { continue };
        let dir = kept_files_of(state, session).join(command);
        let remark = match recover(&dir) {
            Ok(()) => {
                let _ = fs::remove_file(&ledger);
                format!(
                    "Session {session} was killed during a command. {}\
                     `vouchsafe undo --session {session}` takes back what that changed.",
                    remarks_on_git(&dir)
                )
            }
            Err(error) => format!("What session {session} left cannot be settled: {error}."),
        };
        remarks.push(remark);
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

fn remarks_on_git(dir: &Path) -> String {
    let mut reader = Reader::default();
    // It has just been read whole.
    let _ = reader.read(dir, u64::MAX);
    let remark = |note: &Note| match note {
        Note::Withdrawal(how, path) => {
            Some(withdrawals::remark(*how, &path.to_string_lossy()) + " ")
        }
        _ => None,
    };
    reader.notes.dedup();
    reader.notes.iter().filter_map(remark).collect()
}

/// Version 0.1.0 gave each command a copy of the git directory, and copied it back afterwards.
fn private_git_directories(workspace_state: &Path) -> impl Iterator<Item = PathBuf> {
    let sessions = children(&workspace_state.join("scratch"));
    sessions.filter(|dir| children(dir).any(|copy| copy.join("manifest").exists()))
}
