//! An extension process's authority is what was declared for it, under the session's restrictions.

use serde::{Deserialize, Serialize};

use crate::{Authority, Change, CommandFacts, Expansion, Host, Scope, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessFacts {
    /// As a rule names it after `extension:`.
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Scope>,
    #[serde(rename = "standing")]
    pub approval: ApprovalStatus,
    pub command: CommandFacts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalStatus {
    /// By the person's own configuration, or a plugin that they installed.
    Declared,
    /// A project's, with the digest that a person approved.
    Approved,
    Unapproved,
}

impl ProcessFacts {
    pub fn is_hook(&self) -> bool {
        self.name.starts_with("hook/")
    }

    pub fn hosts(&self) -> Vec<Host> {
        self.grants.iter().filter_map(Scope::host).cloned().collect()
    }
}

impl Authority {
    /// This authority with all that it grants taken away, and these scopes in its place.
    pub fn of_extension(&self, grants: &[Scope]) -> Self {
        let mut own = self.clone();
        own.apply(&Change::SensitiveTransfer(false));
        own.revision = self.revision;
        own.is_extension = true;
        own.added_directories.clear();
        for layer in &mut own.policy.layers {
            layer.rules.retain(|(verdict, _)| *verdict != Verdict::Allow);
        }
        let declared = |scope: &Scope| Expansion {
            id: "declared".to_owned(),
            scope: scope.clone(),
            expires_at: None,
        };
        own.expansions = grants.iter().map(declared).collect();
        own
    }
}
