//! Where vouchsafe keeps its files.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use vouchsafe_common::env::Env;
use vouchsafe_common::paths::resolve;
use vouchsafe_journal::{Hash, Store};
use vouchsafe_policy::{AbsPath, Ground};

use super::UsageError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SessionKind {
    Conversation,
    /// A read-only conversation beside another, which its header names.
    Side,
    /// One program, started by `vouchsafe run`.
    Run,
    /// The calls of an outside agent, through `vouchsafe mcp serve`.
    Served,
    /// The probes of `vouchsafe check`.
    Check,
    /// One order of `vouchsafe plugins`.
    Plugins,
    /// A trial of a policy, made by `/lab`.
    Lab,
}

/// How far a session has got. `--continue` passes over one that was opened and left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Progressed {
    Run,
    Opened,
    Conversation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dirs {
    pub home: AbsPath,
    pub config: AbsPath,
    pub state: AbsPath,
}

/// An empty workspace for one session. It goes when this is dropped, with all that is kept for it.
pub struct Nowhere {
    pub workspace: AbsPath,
    state: PathBuf,
    _folder: tempfile::TempDir,
}

impl Drop for Nowhere {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.state);
    }
}

impl Dirs {
    pub fn find(env: &Env) -> Result<Self, UsageError> {
        let xdg = etcetera::choose_base_strategy()
            .map_err(|_| UsageError("cannot find your home directory; set HOME".into()))?;
        let (config, state) = match env.get("VOUCHSAFE_HOME") {
            Some(root) => (root.into(), root.into()),
            None => {
                let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir());
                (xdg.config_dir().join("vouchsafe"), state.join("vouchsafe"))
            }
        };
        let real = |path: &Path| {
            let absolute = std::path::absolute(path).map_err(UsageError::from_cause)?;
            resolve(&absolute).map_err(UsageError::from_cause)
        };
        Ok(Self { home: real(xdg.home_dir())?, config: real(&config)?, state: real(&state)? })
    }

    pub fn ground(&self, workspace: AbsPath) -> Ground {
        let mut own_directories = vec![self.config.clone(), self.state.clone()];
        own_directories.dedup();
        own_directories.extend(AbsPath::new(super::managed::DIRECTORY));
        Ground { workspace, home: self.home.clone(), own_directories }
    }

    pub fn store(&self) -> Store {
        Store::new(self.state.to_path_buf())
    }

    /// What is kept for one workspace across its sessions.
    pub fn workspace_state(&self, workspace: &AbsPath) -> PathBuf {
        self.state.join("workspaces").join(workspace_id(workspace))
    }

    /// Whether it has been a workspace or an added directory, so that commands may have written in it.
    pub fn was_writable(&self, dir: &AbsPath) -> bool {
        ["sessions", "added"].iter().any(|name| self.workspace_state(dir).join(name).exists())
    }

    pub fn note_added(&self, dir: &AbsPath) -> Result<(), UsageError> {
        super::write_text(&self.workspace_state(dir).join("added"), "")
    }

    /// With a state directory that lasts as long as the handle, and holds copies of the small files
    /// that are kept for this workspace.
    pub fn scratch_copy(&self, workspace: &AbsPath) -> io::Result<(Self, tempfile::TempDir)> {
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

    pub fn nowhere(&self) -> io::Result<Nowhere> {
        let folder = tempfile::tempdir()?;
        let workspace = resolve(folder.path()).map_err(io::Error::other)?;
        Ok(Nowhere { state: self.workspace_state(&workspace), workspace, _folder: folder })
    }

    /// Lists a session as the workspace's latest. The list is kept apart from the journals so that
    /// damaging or deleting the latest one cannot make an older, intact one stand in for it.
    pub fn note_session(&self, workspace: &AbsPath, id: &str, kind: Progressed) -> io::Result<()> {
        let list = self.workspace_state(workspace).join("sessions");
        let line = format!("{}\n", serde_json::to_string(&(id, kind))?);
        OpenOptions::new().create(true).append(true).open(list)?.write_all(line.as_bytes())
    }

    pub fn latest_session(&self, workspace: &AbsPath, only: Option<Progressed>) -> Option<String> {
        let mut sessions = self.listed_sessions(workspace).into_iter();
        sessions.find(|(_, kind)| only.is_none_or(|only| only == *kind)).map(|(id, _)| id)
    }

    /// Those that have had a prompt or run a program, the latest first.
    pub fn recent_sessions(&self, workspace: &AbsPath) -> Vec<String> {
        let mut seen = HashSet::new();
        let used = self
            .listed_sessions(workspace)
            .into_iter()
            .filter(|(_, kind)| *kind != Progressed::Opened);
        used.map(|(id, _)| id).filter(|id| seen.insert(id.clone())).collect()
    }

    fn listed_sessions(&self, workspace: &AbsPath) -> Vec<(String, Progressed)> {
        let list = fs::read_to_string(self.workspace_state(workspace).join("sessions"));
        list.unwrap_or_default()
            .lines()
            .rev()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }
}

pub fn workspace_id(workspace: &AbsPath) -> String {
    hex::encode(&Hash::of(workspace.as_str().as_bytes()).0[..12])
}
