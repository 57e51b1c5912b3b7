//! Lays the managed settings over the user's, and remembers which file set what.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use toml::{Table, Value};

use super::models::{Choice, Effort};
use super::{MANAGED_SETTINGS, UsageError};

/// These hold a table for each name, and each of those is a setting. Any other table is one
/// setting, so that no key of the user's can change what a managed table means.
const BY_NAME: [&str; 3] = ["providers", "models", "credentials"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Default,
    User,
    /// Locked by the administrator, at a value or at its default.
    Managed,
}

impl fmt::Display for Source {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.pad(match self {
            Self::Default => "default",
            Self::User => "user",
            Self::Managed => "managed",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sources {
    user: BTreeSet<String>,
    locked: BTreeSet<String>,
    /// The managed file's strings and other plain values, as a person would type them.
    values: Vec<(String, String)>,
    in_force: Table,
}

impl Sources {
    /// Returns the settings in force too.
    pub(super) fn merge(mut user: Table, managed: Table) -> (Self, Table) {
        let mut locked = settings_in(&managed);
        // A gateway is a provider, an address and a table together: any one could lead elsewhere.
        if locked.contains("provider") || locked.contains("base_url") {
            locked.extend(["provider", "base_url"].map(str::to_owned));
            let name = managed.get("provider").and_then(Value::as_str);
            locked.extend(name.map(|name| named("providers", name.trim())));
            // The user's model belongs to the user's endpoint.
            let differs = |key| user.get(key).is_some_and(|own| Some(own) != managed.get(key));
            if differs("provider") || differs("base_url") {
                user.remove("model");
            }
        }
        user.retain(|key, value| match value {
            Value::Table(tables) if BY_NAME.contains(&key) => {
                tables.retain(|name, _| !locked.contains(&named(key, name)));
                true
            }
            _ => !locked.contains(key),
        });
        let values = managed.iter().filter_map(|(key, it)| Some((key.clone(), typed(it)?)));
        let own = settings_in(&user);
        let values = values.collect();
        for (key, value) in managed {
            match (user.get_mut(&key), value) {
                (Some(Value::Table(own)), Value::Table(tables)) => own.extend(tables),
                (_, value) => drop(user.insert(key, value)),
            }
        }
        (Self { user: own, locked, values, in_force: user.clone() }, user)
    }

    /// Both files as one. It can hold secrets.
    pub fn in_force(&self) -> &Table {
        &self.in_force
    }

    /// `key` may have dots, as `providers.work` and `providers.work.base_url` do.
    pub fn of(&self, key: &str) -> Source {
        let key = key.to_lowercase();
        let within = |it: &String| {
            key.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        match (self.locked.iter().any(within), self.user.iter().any(within)) {
            (true, _) => Source::Managed,
            (false, true) => Source::User,
            (false, false) => Source::Default,
        }
    }

    pub fn require_unlocked(&self, key: &str) -> Result<(), UsageError> {
        match self.of(key) {
            Source::Managed => Err(UsageError(format!("{key} is locked by {MANAGED_SETTINGS}"))),
            Source::Default | Source::User => Ok(()),
        }
    }

    /// Asking for the very value that is locked is no conflict.
    pub fn admit(&self, key: &str, wanted: Option<&str>) -> Result<(), UsageError> {
        let plain = |text: &str| text.trim().trim_end_matches('/').to_lowercase();
        if self.value(key).map(plain) == wanted.map(plain) {
            return Ok(());
        }
        self.require_unlocked(key)
    }

    /// The choice with the locked values in it, unless it asks for others.
    pub fn settle(&self, choice: &Choice) -> Result<Choice, UsageError> {
        let settle = |key, wanted: Option<&str>| {
            wanted.map(|it| self.admit(key, Some(it))).transpose()?;
            Ok::<_, UsageError>(self.value(key).or(wanted).map(str::to_owned))
        };
        let effort = settle("effort", choice.effort.map(Effort::as_str))?;
        Ok(Choice {
            provider: settle("provider", choice.provider.as_deref())?,
            base_url: settle("base_url", choice.base_url.as_deref())?,
            model: settle("model", choice.model.as_deref())?,
            effort: effort.map(|it| it.parse()).transpose().map_err(UsageError::from_cause)?,
        })
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.values.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }
}

fn settings_in(file: &Table) -> BTreeSet<String> {
    let each = file.iter().flat_map(|(key, value)| match value {
        Value::Table(tables) if BY_NAME.contains(&key.as_str()) => {
            tables.keys().map(|name| named(key, name)).collect()
        }
        _ => vec![key.clone()],
    });
    each.collect()
}

fn named(key: &str, name: &str) -> String {
    format!("{key}.{}", name.to_lowercase())
}

fn typed(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Boolean(on) => Some(on.to_string()),
        _ => None,
    }
}
