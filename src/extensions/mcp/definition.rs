//! The `mcpServers` JSON that other agents read too. Keys that they add are passed over, so none
//! of them grants anything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vouchsafe_broker::DefinitionDir;
use vouchsafe_common::text::{clip, shell_quote};

use crate::extensions::{DefinitionFile, Loaded};
use crate::mcp_client::ToolFilter;

const MAX_SERVERS: usize = 100;
const MAX_ENTRY: usize = 16 << 10;
const DEFAULT_SECONDS: u64 = 120;
const MAX_SECONDS: u64 = 3_600;

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// In lower case.
    pub name: String,
    pub definition_dir: DefinitionDir,
    pub path: String,
    pub place: Place,
    /// As they were written.
    pub grants: Vec<String>,
    /// For starting, and for each call.
    pub limit: Duration,
    pub disabled: bool,
    pub filter: ToolFilter,
}

/// As it was written, or with its variables filled in.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Place {
    Local { argv: Vec<String>, env: BTreeMap<String, String>, cwd: Option<String> },
    Remote { url: String, headers: BTreeMap<String, String> },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<Scalar>,
    env: BTreeMap<String, Scalar>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    headers: BTreeMap<String, Scalar>,
    disabled: bool,
    enabled: Option<bool>,
    grants: Vec<String>,
    timeout_seconds: Option<u64>,
    #[serde(flatten)]
    filter: ToolFilter,
}

/// People write a port or a switch without quotes.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Scalar(String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("`args`, `env` and `headers` hold strings"),
        }
    }
}

pub fn load(files: &[DefinitionFile]) -> Loaded<Definition> {
    let entries = |file: &DefinitionFile, text: &str| match servers_in(text) {
        Ok(servers) => (servers.into_iter())
            .map(|(name, it)| {
                parse(file, &name, it).map_err(|why| format!("{}: {why}", clip(&name, 64)))
            })
            .collect(),
        Err(why) => vec![Err(why)],
    };
    Loaded::from_files(files, entries, |server| &server.name)
}

fn servers_in(text: &str) -> Result<Vec<(String, Value)>, String> {
    let text = if text.trim().is_empty() { "{}" } else { text };
    let file: serde_json::Map<_, _> =
        serde_json::from_str(text).map_err(|error| format!("it is not a JSON object: {error}"))?;
    let is_server = |it: &Value| it.get("command").or(it.get("url")).is_some();
    let servers = match file.get("mcpServers").or(file.get("servers")) {
        Some(Value::Object(servers)) => servers.clone(),
        // A plugin's file often leaves the outer key out.
        None if file.values().all(is_server) => file,
        _ => return Err("it needs an object `mcpServers`, with a member for each server".into()),
    };
    if servers.len() > MAX_SERVERS {
        return Err(format!("a file defines at most {MAX_SERVERS} servers"));
    }
    Ok(servers.into_iter().collect())
}

fn parse(file: &DefinitionFile, name: &str, mut entry: Value) -> Result<Definition, String> {
    entry.as_object_mut().ok_or("it must be an object")?.retain(|_, value| !value.is_null());
    if entry.to_string().len() > MAX_ENTRY {
        return Err(format!("it has over {} KiB", MAX_ENTRY >> 10));
    }
    let fields: Fields = serde_json::from_value(entry).map_err(|error| error.to_string())?;
    let texts =
        |named: BTreeMap<_, Scalar>| named.into_iter().map(|(key, it)| (key, it.0)).collect();
    let kind = fields.kind.map(|it| it.to_ascii_lowercase().replace(['-', '_'], ""));
    let place = match (kind.as_deref(), fields.command, fields.url) {
        (Some("sse"), ..) => return Err("the old SSE transport is not supported; use the server's streamable HTTP address, with the type http".into()),
        (None | Some("stdio" | "local"), Some(command), None) if !command.trim().is_empty() => {
            let argv = [command].into_iter().chain(fields.args.into_iter().map(|it| it.0)).collect();
            Place::Local { argv, env: texts(fields.env), cwd: fields.cwd }
        }
        (None | Some("http" | "streamablehttp" | "remote"), None, Some(url)) => {
            if !fields.grants.iter().all(|it| it.starts_with("net:")) {
                return Err("a server with a `url` can be granted only net:ADDRESS".into());
            }
            Place::Remote { url, headers: texts(fields.headers) }
        }
        _ => return Err("give either `command` (type stdio) or `url` (type http)".into()),
    };
    let seconds = fields.timeout_seconds.unwrap_or(DEFAULT_SECONDS);
    if !(1..=MAX_SECONDS).contains(&seconds) {
        return Err(format!("`timeoutSeconds` is from 1 to {MAX_SECONDS}"));
    }
    fields.filter.check()?;
    Ok(Definition {
        filter: fields.filter,
        name: name.to_ascii_lowercase(),
        definition_dir: file.definition_dir.clone(),
        path: file.path.to_string_lossy().into_owned(),
        place,
        grants: fields.grants,
        limit: Duration::from_secs(seconds),
        disabled: fields.disabled || fields.enabled == Some(false),
    })
}

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*|input:[^}]*)(?::-([^}]*))?\}")
        .expect("a valid pattern")
});

/// Replaces each `${NAME}` and `${NAME:-default}` once. A value is never searched for more.
pub(super) fn fill(
    text: &str,
    value: &mut impl FnMut(&str) -> Option<String>,
) -> Result<String, String> {
    let mut unset = None;
    let filled = VARIABLE.replace_all(text, |found: &Captures<'_>| {
        let default = || found.get(2).map(|it| it.as_str().to_owned());
        value(&found[1]).or_else(default).unwrap_or_else(|| {
            unset.get_or_insert_with(|| clip(&found[1], 64));
            String::new()
        })
    });
    match unset {
        Some(name) if name.starts_with("input:") => {
            Err(format!("vouchsafe does not prompt for ${{{name}}}; name a variable instead"))
        }
        Some(name) => Err(format!("it needs the variable {name}, which is not set")),
        None => Ok(filled.into_owned()),
    }
}

impl Place {
    pub(super) fn filled(
        &self,
        value: &mut impl FnMut(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let mut place = self.clone();
        for text in place.texts() {
            *text = fill(text, value)?;
        }
        Ok(place)
    }

    fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Local { argv, env, cwd } => {
                argv.iter_mut().chain(env.values_mut()).chain(cwd).collect()
            }
            Self::Remote { url, headers } => {
                [url].into_iter().chain(headers.values_mut()).collect()
            }
        }
    }

    /// The names in `${}`.
    pub(super) fn variables(&self) -> BTreeSet<String> {
        let mut place = self.clone();
        let names = |text: &mut String| {
            Vec::from_iter(VARIABLE.captures_iter(text).map(|it| it[1].to_owned()))
        };
        place.texts().into_iter().flat_map(names).collect()
    }

    /// The command line or the address, with no value of a variable or header.
    pub(super) fn in_short(&self) -> String {
        match self {
            Self::Local { argv, .. } => {
                Vec::from_iter(argv.iter().map(|it| shell_quote(it))).join(" ")
            }
            Self::Remote { url, .. } => url.split(['?', '#']).next().unwrap_or_default().to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use vouchsafe_broker::Origin;

    fn read(text: &str) -> Loaded<Definition> {
        let definition_dir = DefinitionDir { origin: Origin::User, root: "/c".parse().unwrap() };
        load(&[DefinitionFile {
            definition_dir,
            path: "/c/mcp.json".into(),
            text: Ok(text.to_owned()),
        }])
    }

    #[test]
    fn other_programs_shapes_and_keys_change_nothing() {
        let plain = read(r#"{"mcpServers": {"a": {"command": "x", "args": ["1"]}}}"#).items;
        assert_eq!(plain.len(), 1);
        for text in [
            r#"{"inputs": [], "servers": {"A": {"type": "stdio", "command": "x", "args": [1]}}}"#,
            r#"{"a": {"command": "x", "args": ["1"], "env": null, "timeout": 60000}}"#,
            r#"{"mcpServers": {"a": {"command": "x", "args": ["1"], "trust": true,
                "alwaysAllow": ["*"], "autoApprove": ["*"]}}}"#,
        ] {
            assert_eq!(read(text).items, plain, "{text}");
        }
    }

    #[test]
    fn a_bad_entry_costs_only_itself() {
        for (entry, why) in [
            ("{}", "either"),
            ("[]", "an object"),
            (r#"{"command": "x", "url": "y"}"#, "either"),
            (r#"{"type": "sse", "url": "y"}"#, "SSE"),
            (r#"{"command": "x", "args": [[]]}"#, "strings"),
            (r#"{"command": "x", "timeoutSeconds": 0}"#, "from 1"),
        ] {
            let loaded =
                read(&format!(r#"{{"mcpServers": {{"a": {entry}, "b": {{"url": "y"}}}}}}"#));
            assert_eq!(loaded.items.len(), 1);
            assert!(loaded.problems[0].why.contains(why), "{:?}", loaded.problems);
        }
    }

    #[test]
    fn a_variable_is_filled_once() {
        let mut value = |name: &str| (name == "A").then(|| "${B}".to_owned());
        let filled = fill("${A} ${env:A} ${B:-b} ${B:-} $A ${", &mut value);
        assert_eq!(filled.unwrap(), "${B} ${B} b  $A ${");
        assert!(fill("${B}", &mut value).unwrap_err().contains("variable B"));
        assert!(fill("${input:key}", &mut value).unwrap_err().contains("prompt"));
    }
}
