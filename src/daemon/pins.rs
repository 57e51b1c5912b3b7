//! The pinned sessions. Only an id and a directory are kept: no key, flag or variable.

use std::collections::BTreeMap;
use std::path::PathBuf;

use vouchsafe_policy::AbsPath;

use crate::config::{Dirs, UsageError, read_text, write_json};

pub struct Pins {
    path: PathBuf,
    pub all: BTreeMap<String, AbsPath>,
}

impl Pins {
    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's pins")]
    pub fn load(dirs: &Dirs) -> Result<Self, UsageError> {
        let path = super::socket::directory(dirs).join("pins.json");
        let text = read_text(&path)?.unwrap_or_default();
        let all = match text.trim() {
            "" => BTreeMap::new(),
            text => serde_json::from_str(text).map_err(|why| {
                UsageError(format!("cannot read {}: {why}; mend or delete it", path.display()))
            })?,
        };
        Ok(Self { path, all })
    }

    /// With no directory, it unpins.
    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's pins")]
    pub fn set(&mut self, id: &str, workspace: Option<&AbsPath>) -> Result<(), UsageError> {
        if self.all.get(id) == workspace {
            return Ok(());
        }
        let mut all = self.all.clone();
        match workspace {
            Some(workspace) => all.insert(id.to_owned(), workspace.clone()),
            None => all.remove(id),
        };
        write_json(&self.path, &all)?;
        self.all = all;
        Ok(())
    }
}
