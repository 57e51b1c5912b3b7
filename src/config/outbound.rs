//! The `[witness]` and `[telemetry]` tables: where heads and records are sent.

use std::fmt;
use std::num::NonZeroU16;
use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;
use vouchsafe_policy::{AbsPath, Ground, Layer, LayerKind};

use super::UsageError;

const DEFAULT_INTERVAL: u16 = 30;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witnesses {
    pub syslog: Option<Syslog>,
    pub directory: Option<FixedPath>,
    pub command: Option<Program>,
    pub interval_seconds: Option<NonZeroU16>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Telemetry {
    pub endpoint: Option<LogsUrl>,
    /// The variable that holds the request's headers.
    pub headers_env: Option<String>,
    #[serde(default)]
    pub content: bool,
}

impl Witnesses {
    pub fn interval(&self) -> Duration {
        Duration::from_secs(self.interval_seconds.map_or(DEFAULT_INTERVAL, Into::into).into())
    }

    /// The files that whoever could change them could silence a witness with, or run code through.
    pub fn paths(&self) -> Vec<AbsPath> {
        let socket = self.syslog.iter().filter_map(|it| match it {
            Syslog::Socket(path) => Some(path.clone()),
            _ => None,
        });
        let words = self.command.iter().flat_map(|it| it.0.clone());
        let named = words.filter_map(|word| FixedPath::try_from(word).ok());
        socket.chain(self.directory.clone()).chain(named).map(|it| it.0).collect()
    }

    /// A layer that denies every write to those.
    pub(super) fn guard(&self, ground: &Ground) -> Result<Option<Layer>, UsageError> {
        let rules: Vec<_> = self.paths().iter().map(|path| format!("write:{path}")).collect();
        if rules.is_empty() {
            return Ok(None);
        }
        let text = format!("deny = {}", toml_edit::Array::from_iter(rules));
        let origin = "[witness]";
        let resolve = vouchsafe_common::paths::resolve;
        let layer = Layer::parse_resolving(&text, LayerKind::User, origin, ground, &resolve);
        layer.map(Some).map_err(UsageError::from_cause)
    }
}

/// An absolute path that a policy rule can name.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct FixedPath(pub AbsPath);

impl TryFrom<String> for FixedPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let plain = text.starts_with('/') && !text.contains(['*', '?', '[', '{']);
        let path = AbsPath::new(&text).ok().filter(|_| plain);
        path.map(Self).ok_or("give an absolute path, with none of * ? [ {")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Syslog {
    Socket(FixedPath),
    /// Each with `HOST:PORT`.
    Udp(String),
    Tcp(String),
}

impl TryFrom<String> for Syslog {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const FORMS: &str = "give a socket's absolute path, udp://HOST[:PORT] or tcp://HOST[:PORT]";
        if text.starts_with('/') {
            return text.try_into().map(Self::Socket);
        }
        let url = Url::parse(&text).map_err(|_| FORMS)?;
        let host = url.host_str().filter(|_| ["", "/"].contains(&url.path())).ok_or(FORMS)?;
        let address = format!("{host}:{}", url.port().unwrap_or(514));
        match url.scheme() {
            "udp" => Ok(Self::Udp(address)),
            "tcp" => Ok(Self::Tcp(address)),
            _ => Err(FORMS),
        }
    }
}

impl fmt::Display for Syslog {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => write!(to, "{}", path.0),
            Self::Udp(address) => write!(to, "udp://{address}"),
            Self::Tcp(address) => write!(to, "tcp://{address}"),
        }
    }
}

/// A program and its arguments. It is never looked up in `PATH`, which may lead into a workspace.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Program(pub Vec<String>);

impl TryFrom<Vec<String>> for Program {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        let program = FixedPath::try_from(words.first().cloned().unwrap_or_default());
        program.map(|_| Self(words)).map_err(|_| "start the list with a program's absolute path")
    }
}

/// A collector's address, ending in `/v1/logs`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct LogsUrl(pub Url);

impl TryFrom<String> for LogsUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or("give the collector's http:// or https:// address")?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err("put credentials in the variable that headers_env names, not the address");
        }
        let base = url.path().trim_end_matches('/').trim_end_matches("/v1/logs").to_owned();
        url.set_path(&format!("{base}/v1/logs"));
        Ok(Self(url))
    }
}

impl Telemetry {
    /// The variable is read as `OTEL_EXPORTER_OTLP_HEADERS` is: `name=value` pairs between commas,
    /// with percent escapes.
    pub fn headers(&self, env: &super::Env) -> Result<Vec<(String, String)>, UsageError> {
        let Some(name) = &self.headers_env else { return Ok(Vec::new()) };
        let text = env.text(name).ok_or_else(|| UsageError(format!("{name} is not set")))?;
        pairs(name, &text)
    }

    /// What OpenTelemetry's own variable says about this machine.
    pub fn resource_attributes(env: &super::Env) -> Result<Vec<(String, String)>, UsageError> {
        const NAME: &str = "OTEL_RESOURCE_ATTRIBUTES";
        pairs(NAME, &env.text(NAME).unwrap_or_default())
    }
}

fn pairs(variable: &str, text: &str) -> Result<Vec<(String, String)>, UsageError> {
    let pair = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value = percent_encoding::percent_decode_str(value.trim()).decode_utf8().ok()?;
        Some((name.trim().to_owned(), value.into_owned()))
    };
    let pairs: Option<_> = text.split(',').filter(|it| !it.trim().is_empty()).map(pair).collect();
    pairs.ok_or_else(|| UsageError(format!("{variable} must hold name=value pairs between commas")))
}
