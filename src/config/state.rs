//! What is kept about a workspace's sessions, and stand-ins for a workspace and its state.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vouchsafe_common::paths::resolve;
use vouchsafe_policy::AbsPath;

use super::Dirs;

/// How far a session has got. `--continue` passes over one that was opened and left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Progressed {
    Run,
    Opened,
    Conversation,
}

/// An empty workspace for one session. It goes when this is dropped, with all that is kept for it.
pub struct Nowhere {
    pub workspace: AbsPath,
    state: PathBuf,
    _folder: tempfile::TempDir,
}

impl Drop for Nowhere {
    #[expect(clippy::disallowed_methods, reason = "keeps the state directory")]
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.state);
    }
}

pub trait WorkspaceState {
    /// With a state directory that lasts as long as the handle, and holds copies of the small files
    /// that are kept for this workspace.
    fn scratch_copy(&self, workspace: &AbsPath) -> io::Result<(Dirs, tempfile::TempDir)>;

    fn nowhere(&self) -> io::Result<Nowhere>;

    /// Lists a session as the workspace's latest. The list is kept apart from the journals so that
    /// damaging or deleting the latest one cannot make an older, intact one stand in for it.
    fn note_session(&self, workspace: &AbsPath, id: &str, kind: Progressed) -> io::Result<()>;

    fn latest_session(&self, workspace: &AbsPath, only: Option<Progressed>) -> Option<String>;

    /// Those that have had a prompt or run a program, the latest first.
    fn recent_sessions(&self, workspace: &AbsPath) -> Vec<String>;
}

impl WorkspaceState for Dirs {
    #[expect(clippy::disallowed_methods, reason = "keeps the state directory")]
    fn scratch_copy(&self, workspace: &AbsPath) -> io::Result<(Dirs, tempfile::TempDir)> {
        let scratch =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        let state = resolve(scratch.path()).map_err(io::Error::other)?;
        let copy = Self { state, ..self.clone() };
        let to = copy.workspace_state(workspace);
        for place in ["", "marks"] {
            fs::create_dir_all(to.join(place))?;
            let entries = fs::read_dir(self.workspace_state(workspace).join(place));
            for entry in entries.into_iter().flatten().flatten() {
                if entry.path().extension().is_some_and(|it| it == "json") {
                    fs::copy(entry.path(), to.join(place).join(entry.file_name()))?;
                }
            }
        }
        Ok((copy, scratch))
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the state directory")]
    fn nowhere(&self) -> io::Result<Nowhere> {
        let folder = tempfile::tempdir()?;
        let workspace = resolve(folder.path()).map_err(io::Error::other)?;
        Ok(Nowhere { state: self.workspace_state(&workspace), workspace, _folder: folder })
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the state directory")]
    fn note_session(&self, workspace: &AbsPath, id: &str, kind: Progressed) -> io::Result<()> {
        let list = self.workspace_state(workspace).join("sessions");
        let line = format!("{}\n", serde_json::to_string(&(id, kind))?);
        OpenOptions::new().create(true).append(true).open(list)?.write_all(line.as_bytes())
    }

    fn latest_session(&self, workspace: &AbsPath, only: Option<Progressed>) -> Option<String> {
        let mut sessions = listed_sessions(self, workspace).into_iter();
        sessions.find(|(_, kind)| only.is_none_or(|only| only == *kind)).map(|(id, _)| id)
    }

    fn recent_sessions(&self, workspace: &AbsPath) -> Vec<String> {
        let mut seen = HashSet::new();
        let used = listed_sessions(self, workspace)
            .into_iter()
            .filter(|(_, kind)| *kind != Progressed::Opened);
        used.map(|(id, _)| id).filter(|id| seen.insert(id.clone())).collect()
    }
}

#[expect(clippy::disallowed_methods, reason = "keeps the state directory")]
fn listed_sessions(dirs: &Dirs, workspace: &AbsPath) -> Vec<(String, Progressed)> {
    let list = fs::read_to_string(dirs.workspace_state(workspace).join("sessions"));
    list.unwrap_or_default()
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}
