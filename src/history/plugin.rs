//! What a `plugin` record says.

use std::fmt;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::Hash;

use super::Who;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginFact {
    pub change: PluginChange,
    pub name: String,
    pub digest: Hash,
    pub by: Who,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PluginChange {
    Installed,
    Updated,
    Removed,
    Enabled,
    Disabled,
    /// Its copy matches its pin, and this session uses it from here on.
    Loaded,
    /// Its copy does not, so this session does not use it.
    Altered,
    MarketplaceAdded,
    MarketplaceRefreshed,
    MarketplaceRemoved,
}

impl fmt::Display for PluginFact {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, digest, .. } = self;
        let digest = &digest.to_string()[..12];
        match self.change {
            PluginChange::Installed => write!(to, "Plugin {name} is installed at {digest}."),
            PluginChange::Updated => write!(to, "Plugin {name} is updated to {digest}."),
            PluginChange::Removed => write!(to, "Plugin {name} is removed."),
            PluginChange::Enabled => write!(to, "Plugin {name} is enabled."),
            PluginChange::Disabled => write!(to, "Plugin {name} is disabled."),
            PluginChange::Loaded => write!(to, "Plugin {name} is loaded at {digest}."),
            PluginChange::Altered => write!(
                to,
                "Plugin {name} is not loaded: its copy no longer matches its pin. Update or remove it."
            ),
            PluginChange::MarketplaceAdded => write!(to, "Marketplace {name} is added."),
            PluginChange::MarketplaceRefreshed => write!(to, "Marketplace {name} is refreshed."),
            PluginChange::MarketplaceRemoved => write!(to, "Marketplace {name} is removed."),
        }
    }
}
