//! The tool lists of MCP servers, as a person saw them. They live outside the workspace.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vouchsafe_policy::AbsPath;

use super::{Dirs, Origin, UsageError, read_text, write_text};
use crate::link::Catalog;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    /// The digest of the definition of the server that gave the list.
    pub definition: String,
    /// The catalog's.
    pub digest: String,
    pub catalog: Catalog,
}

#[derive(Clone, Debug)]
pub struct PinFile(PathBuf);

impl PinFile {
    /// A project's or an editor's server is pinned for one workspace. Both names have been checked.
    pub fn new(dirs: &Dirs, workspace: &AbsPath, origin: &Origin, server: &str) -> Self {
        let directory = match origin {
            Origin::User => dirs.state.join("pins"),
            Origin::Plugin(name) => dirs.state.join("pins/plugins").join(name),
            Origin::Project => dirs.workspace_state(workspace).join("pins"),
            Origin::Editor => dirs.workspace_state(workspace).join("pins/editor"),
        };
        Self(directory.join(format!("{server}.json")))
    }

    /// One that is damaged counts as none, so the person is asked again.
    pub fn load(&self) -> Option<Pin> {
        let pin: Pin = serde_json::from_str(&read_text(&self.0).ok()??).ok()?;
        (pin.digest == pin.catalog.digest()).then_some(pin)
    }

    pub fn store(&self, pin: &Pin) -> Result<(), UsageError> {
        write_text(&self.0, &serde_json::to_string(pin).map_err(UsageError::from_cause)?)
    }
}
