//! What retention remembers between launches. Losing it only makes retention warn again.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Dirs, UsageError, write_json};

/// Sessions by id, each with the length of its journal then. Any use of a session changes that.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Swept {
    /// A person has been warned of these.
    pub named: BTreeMap<String, u64>,
    /// These hold no content or are damaged, so they need not be read again.
    pub settled: BTreeMap<String, u64>,
}

impl Swept {
    #[expect(clippy::disallowed_methods, reason = "keeps the time of the last sweep")]
    pub fn load(dirs: &Dirs) -> Self {
        let bytes = fs::read(path(dirs)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the time of the last sweep")]
    pub fn store(&self, dirs: &Dirs) -> Result<(), UsageError> {
        write_json(&path(dirs), self)
    }
}

fn path(dirs: &Dirs) -> PathBuf {
    dirs.state.join("retention.json")
}
