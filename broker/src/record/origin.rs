//! Who supplied an extension.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "type", content = "name", rename_all = "kebab-case")]
pub enum Origin {
    User,
    Project,
    Plugin(String),
    /// Only servers come from one.
    Editor,
}

impl Origin {
    /// A repository can write a project's files, and the settings that an editor reads there.
    pub fn needs_approval(&self) -> bool {
        matches!(self, Self::Project | Self::Editor)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => write!(to, "user"),
            Self::Project => write!(to, "project"),
            Self::Editor => write!(to, "editor"),
            Self::Plugin(name) => write!(to, "plugin {name}"),
        }
    }
}
