//! What a person chose to keep for one workspace. It lives outside the workspace, and each new
//! session there records what it inherits.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::own_files::{MAX_FILE, UsageError, read_text, write_text};
use vouchsafe_policy::{AbsPath, Scope, TrustRule};

use crate::dirs::Dirs;
use crate::record::{Approval, Vouch};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "kebab-case")]
#[serde(rename_all_fields = "camelCase")]
pub enum Kept {
    Trust(TrustRule),
    Expansion {
        scope: Scope,
        expires_at: Option<i64>,
    },
    /// With the digests that it had when it was given, so that it can still lapse.
    Vouch(Vouch),
    Approval(Approval),
}

impl Kept {
    pub fn is_about(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Trust(one), Self::Trust(other)) => one.subject == other.subject,
            (Self::Expansion { scope, .. }, Self::Expansion { scope: other, .. }) => scope == other,
            (Self::Vouch(one), Self::Vouch(other)) => one.command == other.command,
            (Self::Approval(one), Self::Approval(other)) => one.name == other.name,
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Keeper(PathBuf);

impl Keeper {
    pub fn new(dirs: &Dirs, workspace: &AbsPath) -> Self {
        Self(dirs.workspace_state(workspace).join("kept.json"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn load(&self) -> Result<Vec<Kept>, UsageError> {
        let Some(text) = read_text(&self.0)? else { return Ok(Vec::new()) };
        serde_json::from_str(&text).map_err(|error| {
            UsageError(format!("{}: {error}; delete it to start afresh", self.0.display()))
        })
    }

    pub(crate) fn keep(&self, item: Kept) -> Result<(), UsageError> {
        let mut all = self.load()?;
        all.retain(|known| !known.is_about(&item));
        all.push(item);
        self.store(&all)
    }

    /// Drops whatever is kept about the same thing as `item`.
    pub(crate) fn forget(&self, item: &Kept) -> Result<(), UsageError> {
        let (dropped, rest): (Vec<_>, _) =
            self.load()?.into_iter().partition(|it| it.is_about(item));
        if dropped.is_empty() { Ok(()) } else { self.store(&rest) }
    }

    fn store(&self, all: &[Kept]) -> Result<(), UsageError> {
        let text = serde_json::to_string_pretty(all).map_err(UsageError::from_cause)?;
        // A longer file could not be read back, and no session would start here.
        if text.len() as u64 > MAX_FILE {
            let why = "what is kept for a workspace may take 1 MiB at most; revoke something first";
            return Err(UsageError(why.to_owned()));
        }
        write_text(&self.0, &text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_can_be_read_back_is_refused_and_the_rest_stays_kept() {
        let folder = tempfile::tempdir().unwrap();
        let keeper = Keeper(folder.path().join("kept.json"));
        let item = Kept::Expansion { scope: "env:A".parse().unwrap(), expires_at: None };
        keeper.keep(item.clone()).unwrap();
        assert!(keeper.store(&vec![item.clone(); 20_000]).unwrap_err().0.contains("1 MiB"));
        assert_eq!(keeper.load().unwrap(), [item]);
    }
}
