//! The user's `config.toml`. A project has no such file: it never chooses an endpoint.

use serde::Deserialize;

use super::{Dirs, UsageError, read_text};
use crate::provider::{Choice, Effort};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub max_turns: Option<u32>,
}

impl Settings {
    pub fn load(dirs: &Dirs) -> Result<Self, UsageError> {
        let path = dirs.config.join("config.toml");
        let text = read_text(&path)?.unwrap_or_default();
        toml::from_str(&text).map_err(|error| UsageError(format!("{}: {error}", path.display())))
    }

    /// Flags win. The stored address and model belong to the stored provider, so a flag that names
    /// another endpoint leaves them behind.
    pub fn choice(&self, flags: Choice) -> Choice {
        let effort = flags.effort.or(self.effort);
        let elsewhere = (flags.provider.is_some() && flags.provider != self.provider)
            || (flags.base_url.is_some() && flags.base_url != self.base_url);
        if elsewhere {
            return Choice { effort, ..flags };
        }
        Choice {
            provider: self.provider.clone(),
            base_url: self.base_url.clone(),
            model: flags.model.or_else(|| self.model.clone()),
            effort,
        }
    }
}
