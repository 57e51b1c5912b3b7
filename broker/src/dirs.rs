//! Where vouchsafe keeps its files.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use vouchsafe_common::env::Env;
use vouchsafe_common::own_files::{UsageError, write_text};
use vouchsafe_common::paths::resolve;
use vouchsafe_journal::{Hash, Store};
use vouchsafe_policy::{AbsPath, Ground};
use vouchsafe_sandbox::gitfiles::Checkout;

/// In the state directory, where each workspace has its part.
pub(crate) const WORKSPACES: &str = "workspaces";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dirs {
    pub home: AbsPath,
    pub config: AbsPath,
    pub state: AbsPath,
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
        own_directories.extend(AbsPath::new(crate::managed::DIRECTORY));
        Ground { workspace, home: self.home.clone(), own_directories }
    }

    /// The top of the checkout that holds the workspace, if that lies above it and may be reached.
    pub fn checkout_above(&self, workspace: &AbsPath) -> Option<AbsPath> {
        let checkout = Checkout::around(workspace).filter(|it| it.top != **workspace)?;
        // As for git, a `.git` that another user left in a shared directory makes no checkout.
        let owner = |path: &Path| path.symlink_metadata().ok().map(|it| it.uid());
        let is_genuine = owner(&checkout.git_dir.join("HEAD"))? == owner(workspace)?;
        let top = AbsPath::new(checkout.top).ok().filter(|_| is_genuine)?;
        self.ground(workspace.clone()).admit(&top).is_ok().then_some(top)
    }

    pub fn store(&self) -> Store {
        Store::new(self.state.to_path_buf())
    }

    /// What is kept for one workspace across its sessions.
    pub fn workspace_state(&self, workspace: &AbsPath) -> PathBuf {
        self.state.join(WORKSPACES).join(workspace_id(workspace))
    }

    /// Whether it has been a workspace, an added directory or granted for writing, so that commands may
    /// have written there.
    pub fn was_writable(&self, dir: &AbsPath) -> bool {
        ["sessions", "added"].iter().any(|name| self.workspace_state(dir).join(name).exists())
    }

    pub(crate) fn note_added(&self, dir: &AbsPath) -> Result<(), UsageError> {
        write_text(&self.workspace_state(dir).join("added"), "")
    }
}

pub fn workspace_id(workspace: &AbsPath) -> String {
    hex::encode(&Hash::of(workspace.as_str().as_bytes()).0[..12])
}
