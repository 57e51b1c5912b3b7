//! The tool lists of MCP servers, as a person saw them. They live outside the workspace.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vouchsafe_policy::AbsPath;

use super::{Dirs, Origin, UsageError, read_text, write_text};
use crate::mcp_client::Catalog;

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
    pub fn new(dirs: &Dirs, workspace: &AbsPath, origin: &Origin, server: &str) -> Self {
        Self(dirs.pin_file(workspace, origin, server))
    }

    /// One that is damaged counts as none, so the person is asked again.
    #[expect(clippy::disallowed_methods, reason = "keeps servers' pins")]
    pub fn load(&self) -> Option<Pin> {
        let pin: Pin = serde_json::from_str(&read_text(&self.0).ok()??).ok()?;
        (pin.digest == pin.catalog.digest()).then_some(pin)
    }

    #[expect(clippy::disallowed_methods, reason = "keeps servers' pins")]
    pub fn store(&self, pin: &Pin) -> Result<(), UsageError> {
        write_text(&self.0, &serde_json::to_string(pin).map_err(UsageError::from_cause)?)
    }
}
