//! The user's `config.toml`, under the administrator's. A project has no such file: it never
//! chooses an endpoint.

use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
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

/// Declares each setting once: its key, its type, what `/config` says of it, and the default that it
/// shows.
macro_rules! settings {
    ($($key:ident: $type:ty, $about:literal, $default:literal;)*) => {
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Settings {
            $(pub $key: Option<$type>,)*
            #[serde(default)]
            pub providers: Definitions,
            #[serde(default)]
            pub models: Overrides,
            #[serde(default)]
            pub credentials: vouchsafe_broker::CredentialDefinitions,
            #[serde(default)]
            pub witness: super::outbound::Witnesses,
            #[serde(default)]
            pub telemetry: super::Telemetry,
            #[serde(skip)]
            pub sources: Sources,
        }

        impl Settings {
            /// Every key that holds one value, as it stands.
            pub fn all(&self) -> Vec<Setting> {
                vec![$(Setting {
                    key: stringify!($key),
                    about: $about,
                    default: $default,
                    stored: self.$key.as_ref().map(ToString::to_string),
                    source: self.sources.of(stringify!($key)),
                }),*]
            }
        }

        /// The TOML value for what a person typed after this key.
        fn typed(key: &str, text: &str) -> Value {
            match key {
                $(stringify!($key) => <$type>::value(text),)*
                _ => text.into(),
            }
        }
    };
}

settings! {
    provider: String, "who serves the model", "by key";
    base_url: String, "its address, up to /v1", "the provider's";
    model: String, "the model's id", "the provider's";
    effort: Effort, "a level that /effort offers", "the model's";
    max_turns: NonZeroU32, "model requests for one prompt", "200";
    stall_timeout_s: NonZeroU16, "seconds of a provider's silence", "600, or 1800 on this machine";
    cache_lifetime_s: NonZeroU16, "seconds that the provider keeps a cached prompt", "300";
    retention_days: NonZeroU32, "days until an unused session's content is erased", "for ever";
    daemon_idle_s: NonZeroU32, "seconds until the daemon parks a session, or exits", "900";
    daemon_sessions: NonZeroU8, "sessions that the daemon keeps loaded", "112";
    theme: String, "dark, light or none", "dark";
    show_reasoning: bool, "true or false", "false";
    bell: bool, "ring when a question waits", "true";
}

/// How a setting of this type is written in the file.
trait Stored {
    /// A number or a boolean. Anything else is kept as text, so that parsing names the mistake.
    fn value(text: &str) -> Value {
        text.to_lowercase().parse().unwrap_or_else(|_| text.into())
    }
}

impl Stored for bool {}
impl Stored for NonZeroU8 {}
impl Stored for NonZeroU16 {}
impl Stored for NonZeroU32 {}

impl Stored for String {
    fn value(text: &str) -> Value {
        text.into()
    }
}

impl Stored for Effort {
    fn value(text: &str) -> Value {
        text.into()
    }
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

/// The settings of one launch. The files are read when something first asks, and every part of the
/// launch then sees the same values, or the same error.
#[derive(Clone, Debug, Default)]
pub struct LaunchSettings(Arc<OnceLock<Result<Settings, UsageError>>>);

impl LaunchSettings {
    pub fn get(&self, dirs: &Dirs) -> Result<&Settings, UsageError> {
        self.0.get_or_init(|| Settings::load(dirs)).as_ref().map_err(Clone::clone)
    }
}

impl Settings {
    pub fn path(dirs: &Dirs) -> PathBuf {
        dirs.config.join("config.toml")
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the person's settings")]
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

    /// Sets or removes keys, keeping the rest of the file as the person wrote it. Nothing is
    /// written unless `accept` takes the result, and a locked value never is.
    #[expect(clippy::disallowed_methods, reason = "keeps the person's settings")]
    pub fn store<T>(
        dirs: &Dirs,
        changes: &[(&str, Option<&str>)],
        accept: impl FnOnce(Self) -> Result<T, UsageError>,
    ) -> Result<T, UsageError> {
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
#[expect(clippy::disallowed_methods, reason = "keeps the person's settings")]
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

#[expect(clippy::disallowed_methods, reason = "keeps the person's settings")]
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
