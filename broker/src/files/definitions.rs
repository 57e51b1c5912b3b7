//! Reads the files that define extensions. A project's are inert unless they are trusted, unmarked
//! and its own, like its instructions.

use std::path::Path;

use vouchsafe_common::paths::resolve;
use vouchsafe_common::target::{Target, read_at_most};
use vouchsafe_common::text::{NotText, as_text, utf8};
use vouchsafe_policy::{AbsPath, Action, DecidingRule, Invalid, Verdict};

use crate::clock::now;
use crate::record::Origin;
use crate::state::Broker;

const MAX_DEFINITION: u64 = 1 << 20;

/// A directory that holds definitions: the user's configuration, a plugin or the workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefinitionDir {
    pub origin: Origin,
    pub root: AbsPath,
}

/// Why a definition is left out.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it is a link that leads out of {0}")]
    LeadsOut(AbsPath),
    #[error("it must be a regular file of at most 1 MiB")]
    Irregular,
    #[error("rule `{0}` keeps it from being read")]
    Ruled(DecidingRule),
    #[error("it is a link to a file that the agent can change")]
    Unprotected,
    #[error("it is untrusted or marked; see /trust")]
    Untrusted,
    #[error(transparent)]
    Path(#[from] Invalid),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Text(#[from] NotText),
}

impl Broker {
    /// With no byte-order mark, and with line feeds alone.
    pub fn read_definition(
        &self,
        definition_dir: &DefinitionDir,
        path: &Path,
    ) -> Result<String, Unusable> {
        if definition_dir.origin == Origin::Project
            && !self.log().state().authority.trusts_workspace()
        {
            return Err(Unusable::Untrusted);
        }
        let real = resolve(path)?;
        // People link their own configuration to wherever they keep it.
        if definition_dir.origin != Origin::User && !definition_dir.root.contains(&real) {
            return Err(Unusable::LeadsOut(definition_dir.root.clone()));
        }
        let target = Target::locate(&real)?;
        let identity = target.identity();
        let bytes = target.open_file().and_then(|file| read_at_most(file, MAX_DEFINITION));
        let bytes = bytes.map_err(|error| match error.kind() {
            std::io::ErrorKind::Other => Unusable::Irregular,
            _ => error.into(),
        })?;
        // Judged once it is read, so that a command that changes it meanwhile has left its mark.
        let reach = self.log().state().authority.reach(now());
        if reach.iter().any(|root| root.path.contains(&real)) {
            let facts = self.facts(real.clone(), identity);
            let unprotected = facts.protected.is_none();
            let decision = self.prospect(Action::Read(facts));
            if decision.verdict != Verdict::Allow {
                return Err(Unusable::Ruled(decision.rule));
            }
            if unprotected {
                return Err(Unusable::Unprotected);
            }
            if !self.sources_of_file(&real).is_empty() {
                return Err(Unusable::Untrusted);
            }
        }
        Ok(utf8(&bytes).map(|_| as_text(&bytes))?)
    }
}
