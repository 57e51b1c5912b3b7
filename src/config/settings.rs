//! The user's `config.toml`, under the administrator's. A project has no such file: it never
//! chooses an endpoint.

use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml_edit::{DocumentMut, Value};
use vouchsafe_broker::managed;
use vouchsafe_policy::Profile;

use super::models::definition::Definitions;
use super::models::price::Overrides;
use super::models::{Choice, Effort};
use super::{Dirs, MANAGED_SETTINGS, Source, Sources, UsageError, read_text, write_text};

pub const DEFAULT_MAX_TURNS: u32 = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub providers: Definitions,
    pub effort: Option<Effort>,
    pub max_turns: Option<NonZeroU32>,
    pub stall_timeout_s: Option<NonZeroU16>,
    pub cache_lifetime_s: Option<NonZeroU16>,
    #[serde(default)]
    pub models: Overrides,
    #[serde(default)]
    pub witness: super::outbound::Witnesses,
    #[serde(default)]
    pub telemetry: super::Telemetry,
    pub retention_days: Option<NonZeroU32>,
    pub daemon_idle_s: Option<NonZeroU32>,
    pub daemon_sessions: Option<NonZeroU8>,
    pub theme: Option<String>,
    pub show_reasoning: Option<bool>,
    pub bell: Option<bool>,
    #[serde(skip)]
    pub sources: Sources,
}

/// One key of the file.
#[derive(Debug)]
pub struct Setting {
    pub key: &'static str,
    pub about: &'static str,
    pub default: &'static str,
    pub stored: Option<String>,
    pub source: Source,
}

impl Settings {
    pub fn path(dirs: &Dirs) -> PathBuf {
        dirs.config.join("config.toml")
    }

    pub fn load(dirs: &Dirs) -> Result<Self, UsageError> {
        let path = Self::path(dirs);
        Self::resolve(&path, &read_text(&path)?.unwrap_or_default())
    }

    /// What would be in force with this as the user's file.
    pub fn resolve(path: &Path, text: &str) -> Result<Self, UsageError> {
        let over = managed::read(MANAGED_SETTINGS)?.unwrap_or_default();
        let table = |path: &Path, text: &str| {
            // Alone first, while a mistake still has a file and a line.
            parse::<Self>(path, text).and_then(|_| parse(path, text))
        };
        let (sources, merged) =
            Sources::merge(table(path, text)?, table(MANAGED_SETTINGS.as_ref(), &over)?);
        let merged = Self::deserialize(merged).map_err(|it| mistake(path, "", None, it.message()));
        Ok(Self { sources, ..merged? })
    }

    /// The model requests for one prompt, where a session's budget does not say.
    pub fn most_requests(&self) -> u32 {
        self.max_turns.map_or(DEFAULT_MAX_TURNS, Into::into)
    }

    pub fn cache_lifetime_s(&self) -> u64 {
        self.cache_lifetime_s.map_or(300, |it| it.get().into())
    }

    pub fn daemon_idle(&self) -> Duration {
        Duration::from_secs(self.daemon_idle_s.map_or(900, |it| it.get().into()))
    }

    /// Each takes one of the 128 inotify instances that Linux gives a user by default.
    pub fn daemon_sessions(&self) -> usize {
        self.daemon_sessions.map_or(112, |it| it.get().into())
    }

    pub fn all(&self) -> [Setting; 13] {
        fn setting(
            key: &'static str,
            about: &'static str,
            default: &'static str,
            value: Option<impl ToString>,
        ) -> Setting {
            let stored = value.map(|value| value.to_string());
            Setting { key, about, default, stored, source: Source::Default }
        }
        [
            setting("provider", "who serves the model", "by key", self.provider.as_ref()),
            setting("base_url", "its address, up to /v1", "the provider's", self.base_url.as_ref()),
            setting("model", "the model's id", "the provider's", self.model.as_ref()),
            setting("effort", "a level that /effort offers", "the model's", self.effort),
            setting("max_turns", "model requests for one prompt", "200", self.max_turns),
            setting(
                "stall_timeout_s", "seconds of a provider's silence",
                "600, or 1800 on this machine", self.stall_timeout_s,
            ),
            setting(
                "cache_lifetime_s",
                "seconds that the provider keeps a cached prompt",
                "300",
                self.cache_lifetime_s,
            ),
            setting(
                "retention_days",
                "days until an unused session's content is erased",
                "for ever",
                self.retention_days,
            ),
            setting(
                "daemon_idle_s",
                "seconds until the daemon parks a session, or exits",
                "900",
                self.daemon_idle_s,
            ),
            setting(
                "daemon_sessions", "sessions that the daemon keeps loaded", "112",
                self.daemon_sessions,
            ),
            setting("theme", "dark, light or none", "dark", self.theme.as_ref()),
            setting("show_reasoning", "true or false", "false", self.show_reasoning),
            setting("bell", "ring when a question waits", "true", self.bell),
        ]
        .map(|it| Setting { source: self.sources.of(it.key), ..it })
    }

    /// Sets or removes keys, keeping the rest of the file as the person wrote it. Nothing is
    /// written unless `accept` takes the result, and a locked value never is.
    pub fn store<T>(
        dirs: &Dirs,
        changes: &[(&str, Option<&str>)],
        accept: impl FnOnce(Self) -> Result<T, UsageError>,
    ) -> Result<T, UsageError> {
        let typed = |key: &str, text: &str| match key {
            "max_turns" | "stall_timeout_s" | "cache_lifetime_s" | "retention_days"
            | "daemon_idle_s" | "daemon_sessions" | "show_reasoning" | "bell" => {
                text.to_lowercase().parse().unwrap_or_else(|_| text.into())
            }
            _ => Value::from(text),
        };
        let locks = Self::resolve(&Self::path(dirs), "")?.sources;
        changes.iter().try_for_each(|(key, text)| locks.admit(key, *text))?;
        let own = |&(key, text): &(_, Option<_>)| {
            (key, text.filter(|_| locks.of(key) != Source::Managed))
        };
        let changes = changes.iter().map(own);
        let changes = changes.map(|(key, text)| (key, text.map(|text| typed(key, text))));
        let text = edited(&Self::path(dirs), changes)?;
        toml::from_str::<Self>(&text).map_err(|error| UsageError(plainly(error.message())))?;
        let accepted = accept(Self::resolve(&Self::path(dirs), &text)?)?;
        write_text(&Self::path(dirs), &text)?;
        Ok(accepted)
    }

    /// Flags win. The stored address and model belong to the stored provider, so a flag that names
    /// another endpoint leaves them behind. A flag that goes against a lock is refused by `Access`.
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

/// Makes this the profile of new sessions, in the user's policy file.
pub fn store_profile(dirs: &Dirs, profile: Profile) -> Result<(), UsageError> {
    let path = super::user_policy_path(dirs);
    write_text(&path, &edited(&path, [("profile", Some(profile.name().into()))])?)
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, UsageError> {
    toml::from_str(text).map_err(|error| mistake(path, text, error.span(), error.message()))
}

/// It shows the line only as far as its key, since a value may be a secret.
fn mistake(path: &Path, text: &str, at: Option<Range<usize>>, why: &str) -> UsageError {
    let place = at.and_then(|at| text.get(..at.start)).map(|before| {
        let line = before.matches('\n').count();
        let key = text.lines().nth(line).and_then(|it| it.split_once('='));
        let key = key.map(|(key, _)| format!(" ({})", key.trim())).unwrap_or_default();
        format!(", line {}{key}", line + 1)
    });
    UsageError(format!("{}{}: {}", path.display(), place.unwrap_or_default(), plainly(why)))
}

/// Serde names Rust's types.
fn plainly(why: &str) -> String {
    why.replace("a nonzero u32", "a whole number from 1")
        .replace("a nonzero u16", "a whole number from 1 to 65535")
        .replace("a nonzero u8", "a whole number from 1 to 255")
        .replace("a boolean", "true or false")
}

fn edited<'a>(
    path: &Path,
    changes: impl IntoIterator<Item = (&'a str, Option<Value>)>,
) -> Result<String, UsageError> {
    let text = read_text(path)?.unwrap_or_default();
    let document = text.parse::<DocumentMut>();
    let mut document =
        document.map_err(|error| mistake(path, &text, error.span(), error.message()))?;
    for (key, value) in changes {
        match value {
            Some(mut value) => {
                if let Some(old) = document.get(key).and_then(|item| item.as_value()) {
                    *value.decor_mut() = old.decor().clone();
                }
                document[key] = value.into();
            }
            None => drop(document.remove(key)),
        }
    }
    Ok(document.to_string())
}
