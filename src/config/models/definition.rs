//! The `[providers.NAME]` tables of `config.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::SecretString;
use serde::Deserialize;
use vouchsafe_policy::is_variable;

use super::preset::{COMPATIBLE, Preset, preset, preset_of_format};
use crate::config::address::{is_private, parse_base};

/// They frame or route a request, so the HTTP client alone sets them.
const RESERVED: [&str; 10] = [
    "host", "content-length", "content-type", "transfer-encoding", "connection", "keep-alive",
    "upgrade", "te", "trailer", "expect",
];
const SECRET_WORDS: [&str; 6] = ["auth", "key", "token", "secret", "pass", "cookie"];

/// By name, in lower case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Table>")]
pub struct Definitions(BTreeMap<String, Definition>);

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub preset: &'static Preset,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub key_env: Option<String>,
    pub key_command: Option<String>,
    pub key_timeout_s: Option<NonZeroU16>,
    pub headers: Vec<Header>,
    pub oauth: Option<Issuer>,
    /// The PEM files that hold a client certificate and its key.
    pub client_identity: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Header {
    pub name: HeaderName,
    pub prefix: String,
    pub value: Given,
    pub secret: bool,
}

#[derive(Clone, Debug)]
pub enum Given {
    Literal(SecretString),
    Variable(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    format: Option<String>,
    base_url: Option<String>,
    model: Option<String>,
    key_env: Option<String>,
    key_command: Option<String>,
    key_timeout_s: Option<NonZeroU16>,
    #[serde(default)]
    headers: BTreeMap<String, Written>,
    oauth: Option<Issuer>,
    client_cert: Option<PathBuf>,
    client_key: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a header is a string, or a table of env or value, prefix, secret")]
enum Written {
    Plain(String),
    Detailed(Detailed),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Detailed {
    value: Option<String>,
    env: Option<String>,
    #[serde(default)]
    prefix: String,
    secret: Option<bool>,
}

impl Definitions {
    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.0.get(&name.to_ascii_lowercase())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &Definition> {
        self.0.values()
    }
}

impl TryFrom<BTreeMap<String, Table>> for Definitions {
    type Error = String;

    fn try_from(tables: BTreeMap<String, Table>) -> Result<Self, String> {
        let mut all = BTreeMap::new();
        for (name, table) in tables {
            let definition = Definition::new(name.to_ascii_lowercase(), table)
                .map_err(|why| format!("[providers.{name}]: {why}"))?;
            if all.insert(definition.name.clone(), definition).is_some() {
                return Err(format!("[providers.{name}] is there twice, in different letter case"));
            }
        }
        Ok(Self(all))
    }
}

impl Definition {
    /// No error repeats a value, which may be a secret in the wrong place.
    fn new(name: String, table: Table) -> Result<Self, String> {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(fits) {
            return Err("a name is up to 64 letters, digits, `-`, `_` and `.`".to_owned());
        }
        let Table {
            format,
            base_url,
            model,
            key_env,
            key_command,
            key_timeout_s,
            headers,
            oauth,
            client_cert,
            client_key,
        } = table;
        if client_cert.is_none() && client_key.is_some() {
            return Err("client_key needs client_cert".to_owned());
        }
        let client_identity: Vec<_> = client_cert.into_iter().chain(client_key).collect();
        if !client_identity.iter().all(|path| path.is_absolute() || path.starts_with("~")) {
            return Err("client_cert and client_key are paths that start with / or ~/".to_owned());
        }
        let [format, base_url, model, key_env, key_command] =
            [format, base_url, model, key_env, key_command]
                .map(|text| text.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()));
        let format = format.map(|format| {
            preset_of_format(&format)
                .ok_or("format is openai-compatible, openai, anthropic, bedrock, vertex or azure")
        });
        // A table with an address says by its format what answers there, whichever cloud hosts it.
        let named = preset(&name).filter(|it| it.cloud().is_none() || base_url.is_none());
        let preset = match (named, format.transpose()?) {
            (Some(preset), Some(other)) if preset.format != other.format => {
                return Err("a preset keeps its format; give the table another name".to_owned());
            }
            (Some(preset), _) => preset,
            (None, _) if base_url.is_none() => return Err("base_url is missing".to_owned()),
            (None, format) => format.unwrap_or(&COMPATIBLE),
        };
        base_url.as_deref().map(parse_base).transpose().map_err(|error| error.to_string())?;
        if key_env.as_deref().is_some_and(|name| !is_variable(name)) {
            return Err("key_env is the name of a variable, and not the key".to_owned());
        }
        if key_command.is_some() && oauth.is_some() {
            return Err("give key_command or oauth, and not both".to_owned());
        }
        oauth.as_ref().map(Issuer::check).transpose()?;
        let headers = headers.into_iter().map(|(name, written)| Header::new(&name, written));
        let headers = headers.collect::<Result<_, _>>()?;
        Ok(Self {
            name,
            preset,
            base_url,
            model,
            key_env,
            key_command,
            key_timeout_s,
            headers,
            oauth,
            client_identity,
        })
    }
}

impl Header {
    fn new(name: &str, written: Written) -> Result<Self, String> {
        let name = HeaderName::try_from(name)
            .map_err(|_| "a header's name holds a space, a colon or a control character")?;
        if RESERVED.contains(&name.as_str()) {
            return Err(format!("the header {name} cannot be set"));
        }
        let Detailed { value, env, prefix, secret } = match written {
            Written::Plain(value) => Detailed { value: Some(value), ..Detailed::default() },
            Written::Detailed(detailed) => detailed,
        };
        if header_value(&[&prefix, value.as_deref().unwrap_or_default().trim()].concat()).is_none()
        {
            return Err(format!("the header {name} must be one line of printable ASCII"));
        }
        let named_as_secret = SECRET_WORDS.iter().any(|word| name.as_str().contains(word));
        let secret = secret.unwrap_or(named_as_secret || env.is_some());
        let value = match (value, env) {
            (Some(value), None) => Given::Literal(value.into()),
            (None, Some(variable)) if is_variable(&variable) => Given::Variable(variable),
            _ => {
                return Err(format!(
                    "the header {name} needs a value, or a variable's name in env"
                ));
            }
        };
        Ok(Self { name, prefix, value, secret })
    }
}

pub fn header_value(text: &str) -> Option<HeaderValue> {
    let printable = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    HeaderValue::from_str(text).ok().filter(|_| printable)
}

/// Where to log in with a browser.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    pub device_url: String,
    pub token_url: String,
    pub client_id: String,
    /// Google gives one even to a program that cannot keep it secret.
    pub client_secret: Option<String>,
    pub scope: Option<String>,
    pub audience: Option<String>,
}

impl Issuer {
    fn check(&self) -> Result<(), String> {
        let usable = |url: &str| parse_base(url.trim()).is_ok_and(|url| is_private(&url));
        if usable(&self.device_url) && usable(&self.token_url) {
            return Ok(());
        }
        Err("device_url and token_url must be https:// addresses, or on loopback".to_owned())
    }
}
