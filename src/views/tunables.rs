//! `/tunables`: every setting, with its default, the value in force and where that comes from.

use std::fmt;

use vouchsafe_common::text::{Inert, clip};
use vouchsafe_policy::{Layer, Policy, Setting};

use crate::config::{MANAGED_SETTINGS, Settings, Source};

/// The keys in tables of `config.toml`, with their defaults. `*` is a name that the user chooses.
const IN_TABLES: [(&str, &str, &str); 21] = [
    ("providers.*.format", "openai-compatible", "its wire format"),
    ("providers.*.base_url", "the preset's", "its address, up to /v1"),
    ("providers.*.model", "the server's first", "its default model"),
    ("providers.*.key_env", "the preset's", "the variable that holds its key"),
    ("providers.*.key_command", "none", "a command that prints its key"),
    ("providers.*.key_timeout_s", "30", "that command's time limit"),
    ("providers.*.headers", "none", "sent with every request"),
    ("providers.*.oauth", "none", "where to log in with a browser"),
    ("models.*.context_window", "the table's", "in tokens"),
    ("models.*.input", "the table's", "price of a million tokens read"),
    ("models.*.output", "the table's", "price of a million tokens written"),
    ("models.*.cache_read", "the table's", "price of a million cached tokens"),
    ("models.*.cache_write", "the table's", "price of caching a million tokens"),
    ("models.*.dated", "none", "when those prices held"),
    ("witness.syslog", "none", "where signed heads are logged"),
    ("witness.directory", "none", "where signed heads are kept"),
    ("witness.command", "none", "a program that takes signed heads"),
    ("witness.interval_seconds", "30", "how often heads are sent during work"),
    ("telemetry.endpoint", "none", "the OTLP collector"),
    ("telemetry.headers_env", "none", "the variable that holds its headers"),
    ("telemetry.content", "false", "whether content is sent too"),
];
/// These can hold a secret.
const UNSHOWN: [&str; 4] = ["key_command", "headers", "oauth", "command"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tunable {
    pub key: String,
    pub about: &'static str,
    pub default: &'static str,
    pub value: String,
    pub source: String,
}

#[derive(Debug, Default)]
pub struct Tunables(pub Vec<Tunable>);

impl Tunable {
    pub fn new(
        key: &str,
        about: &'static str,
        default: &'static str,
        stored: Option<String>,
        source: Source,
    ) -> Self {
        let source = match source {
            Source::Managed => format!("locked by {MANAGED_SETTINGS}"),
            Source::User if stored.is_some() => "config.toml".to_owned(),
            Source::User | Source::Default => "default".to_owned(),
        };
        let value = stored.unwrap_or_else(|| default.to_owned());
        Self { key: key.to_owned(), about, default, value, source }
    }
}

impl Tunables {
    pub fn add_tables(&mut self, settings: &Settings) {
        let file = settings.sources.in_force();
        for (pattern, default, about) in IN_TABLES {
            let (table, rest) = pattern.split_once('.').unwrap_or_default();
            let table = file.get(table);
            let last = rest.trim_start_matches("*.");
            let named =
                table.and_then(|it| it.as_table()).filter(|it| !it.is_empty() && last != rest);
            let places = match named {
                Some(all) => all.iter().map(|(name, it)| (name.as_str(), Some(it))).collect(),
                None => vec![("NAME", table)],
            };
            for (name, place) in places {
                let key = pattern.replace('*', name);
                let shown = |it: &toml::Value| match it {
                    toml::Value::String(text) if !UNSHOWN.contains(&last) => text.clone(),
                    toml::Value::Integer(number) => number.to_string(),
                    toml::Value::Float(number) => number.to_string(),
                    toml::Value::Boolean(on) => on.to_string(),
                    toml::Value::Datetime(date) => date.to_string(),
                    _ => "set, and not shown".to_owned(),
                };
                let stored = place.and_then(|it| it.get(last)).map(shown);
                self.0.push(Tunable::new(&key, about, default, stored, settings.sources.of(&key)));
            }
        }
    }

    /// A row for each layer that sets a key, since each of them binds.
    pub fn add_policy(&mut self, policy: &Policy) {
        let mut add = |key: &str, default, about, value: &dyn Fn(&Layer) -> Option<String>| {
            let row = |value, source| Tunable {
                key: format!("policy.{key}"),
                about,
                default,
                value,
                source,
            };
            let set =
                |it: &Layer| Some(row(value(it)?, format!("{} policy {}", it.kind, it.origin)));
            let rows: Vec<_> = policy.layers.iter().filter_map(set).collect();
            let unset = rows.is_empty().then(|| row(default.to_owned(), "default".to_owned()));
            self.0.extend(rows.into_iter().chain(unset));
        };
        for Setting { key, default, about, value } in Setting::ALL {
            add(key, default, about, &value);
        }
        let listed = |all: Vec<String>| Some(all.join(", ")).filter(|it| !it.is_empty());
        for key in ["deny", "ask", "allow"] {
            add(key, "none", "rules", &|layer| {
                let rules = layer.rules.iter().filter(|(verdict, _)| verdict.name() == key);
                listed(rules.map(|(_, rule)| rule.to_string()).collect())
            });
        }
        for (key, trust) in [("trusted", "trusted"), ("untrusted_sources", "untrusted")] {
            add(key, "none", "paths and hosts", &|layer| {
                let rules = layer.trust.iter().filter(|it| it.trust.name() == trust);
                listed(rules.map(|it| it.subject.to_string()).collect())
            });
        }
    }

    /// Keeps the rows that have every word.
    pub fn search(&mut self, query: &str) {
        let query = query.to_lowercase().replace('-', "_");
        self.0.retain(|Tunable { key, about, value, source, .. }| {
            let text = format!("{key} {about} {value} {source}").to_lowercase().replace('-', "_");
            query.split_whitespace().all(|word| text.contains(word))
        });
    }
}

impl fmt::Display for Tunables {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Tunable { key, about, default, value, source } in &self.0 {
            writeln!(to, "{}", Inert::line(&format!("{key} = {} ({source})", clip(value, 400))))?;
            let default = (source != "default").then(|| format!("; by default {default}"));
            writeln!(to, "    {about}{}", default.unwrap_or_default())?;
        }
        Ok(())
    }
}
