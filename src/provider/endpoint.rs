//! Decides where requests go and which key, if any, goes with them. No I/O.

use std::net::IpAddr;

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use super::wire::Format;
use super::{Choice, Effort, SetupError};

/// The key for an endpoint that is no vendor's.
const GENERAL_KEY: &str = "VOUCHSAFE_API_KEY";

#[derive(Debug, PartialEq)]
pub(super) struct Preset {
    pub id: &'static str,
    pub format: Format,
    kind: Kind,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Vendor { host: &'static str, path: &'static str, key: &'static str, model: &'static str },
    Local { port: u16 },
    Anywhere,
}

pub(super) const ANTHROPIC: Preset = Preset {
    id: "anthropic",
    format: Format::Messages,
    kind: Kind::Vendor {
        host: "api.anthropic.com",
        path: "/v1",
        key: "ANTHROPIC_API_KEY",
        model: "claude-sonnet-5-5",
    },
};
/// Later models need the Responses API to reason and call tools in one request.
const OPENAI_OVER_CHAT: &str = "gpt-5.2";
pub(super) const OPENAI: Preset = Preset {
    id: "openai",
    format: Format::Responses,
    kind: Kind::Vendor {
        host: "api.openai.com",
        path: "/v1",
        key: "OPENAI_API_KEY",
        model: "gpt-6.2-sol",
    },
};
pub(super) const OPENROUTER: Preset = Preset {
    id: "openrouter",
    format: Format::Chat,
    kind: Kind::Vendor {
        host: "openrouter.ai",
        path: "/api/v1",
        key: "OPENROUTER_API_KEY",
        model: "anthropic/claude-sonnet-5.5",
    },
};
pub(super) const OLLAMA: Preset = local("ollama", 11434);
pub(super) const LLAMA_CPP: Preset = local("llama.cpp", 8080);
const VLLM: Preset = local("vllm", 8000);
const COMPATIBLE: Preset =
    Preset { id: "openai-compatible", format: Format::Chat, kind: Kind::Anywhere };

const NAMED: [&Preset; 7] =
    [&ANTHROPIC, &OPENAI, &COMPATIBLE, &OPENROUTER, &OLLAMA, &LLAMA_CPP, &VLLM];
/// In the order in which their keys are looked for.
const VENDORS: [&Preset; 3] = [&ANTHROPIC, &OPENAI, &OPENROUTER];

/// The environment variables that a provider's key is read from.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    let vendors = VENDORS.into_iter().filter_map(|vendor| match vendor.kind {
        Kind::Vendor { key, .. } => Some(key),
        Kind::Local { .. } | Kind::Anywhere => None,
    });
    vendors.chain([GENERAL_KEY])
}

const fn local(id: &'static str, port: u16) -> Preset {
    Preset { id, format: Format::Chat, kind: Kind::Local { port } }
}

impl Preset {
    pub fn owns(&self, authority: &str) -> bool {
        matches!(self.kind, Kind::Vendor { host, .. } if host == authority)
    }

    pub fn is_local(&self) -> bool {
        matches!(self.kind, Kind::Local { .. })
    }

    fn key_name(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Vendor { key, .. } => Some(key),
            _ => None,
        }
    }

    fn default_model(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Vendor { model, .. } => Some(model),
            _ => None,
        }
    }

    fn default_url(&self) -> Option<String> {
        match self.kind {
            Kind::Vendor { host, path, .. } => Some(format!("https://{host}{path}")),
            Kind::Local { port } => Some(format!("http://127.0.0.1:{port}/v1")),
            Kind::Anywhere => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub(super) preset: &'static Preset,
    base: Url,
    host: String,
    key: Option<Key>,
    chosen_model: Option<String>,
    default_model: Option<&'static str>,
    effort: Option<Effort>,
}

#[derive(Clone, Debug)]
struct Key {
    source: &'static str,
    secret: SecretString,
}

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Endpoint {
    pub fn resolve(
        choice: &Choice,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, SetupError> {
        let (url, model) = (given(&choice.base_url), given(&choice.model));
        let preset = match (given(&choice.provider), url) {
            (Some(name), _) => named(name)?,
            (None, Some(_)) => &COMPATIBLE,
            (None, None) => vendor_with_key(model, env).ok_or(SetupError::NoProvider)?,
        };
        let url = url.map(str::to_owned).or_else(|| preset.default_url());
        let base = parse_base(&url.ok_or(SetupError::NoBaseUrl)?)?;
        let name = base.host_str().unwrap_or_default();
        let host = base.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"));

        // A vendor's host gets that vendor's key and no other. Any other host gets a vendor's key
        // only here, where the preset and the address can both have come only from the person.
        let owner = VENDORS.into_iter().find(|vendor| vendor.owns(&host));
        let key = match (owner.and_then(Preset::key_name), preset.key_name()) {
            (Some(variable), _) => {
                Some(read_key(variable, env).ok_or(SetupError::NoKey { variable })?)
            }
            (None, vendor) => {
                vendor.into_iter().chain([GENERAL_KEY]).find_map(|name| read_key(name, env))
            }
        };
        if let Some(Key { source: variable, secret }) = &key {
            if !secret.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(SetupError::BadKey { variable });
            }
            if base.scheme() == "http" && !is_loopback(&base) {
                return Err(SetupError::KeyInClear { variable, host });
            }
        }
        Ok(Self {
            preset,
            base,
            host,
            key,
            chosen_model: model.map(str::to_owned),
            default_model: match owner.unwrap_or(preset) {
                &OPENAI if preset.format == Format::Chat => Some(OPENAI_OVER_CHAT),
                serving => serving.default_model(),
            },
            effort: choice.effort,
        })
    }

    pub fn provider_id(&self) -> &str {
        self.preset.id
    }

    /// `None` when only the server can say.
    pub fn model(&self) -> Option<&str> {
        self.chosen_model.as_deref().or(self.default_model)
    }

    pub fn model_was_chosen(&self) -> bool {
        self.chosen_model.is_some()
    }

    pub fn effort(&self) -> Option<Effort> {
        self.effort
    }

    /// With its port, unless that is the scheme's own.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The environment variable that the key came from.
    pub fn key_source(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.source)
    }

    pub(super) fn key(&self) -> Option<&SecretString> {
        self.key.as_ref().map(|key| &key.secret)
    }

    pub(super) fn is_loopback(&self) -> bool {
        is_loopback(&self.base)
    }

    pub(super) fn is_tls(&self) -> bool {
        self.base.scheme() == "https"
    }

    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        url
    }

    pub(super) fn origin(&self, model: &str) -> String {
        let path = self.base.path().trim_end_matches('/');
        format!("{} {}{path} {model}", self.preset.format.path(), self.host)
    }

    /// Makes a server's words fit to show: one short line, without the key.
    pub(super) fn quote(&self, text: &str) -> String {
        const LONGEST: usize = 500;
        let text = match self.key() {
            Some(key) => text.replace(key.expose_secret(), "[key]"),
            None => text.to_owned(),
        };
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if line.len() > LONGEST {
            line.truncate(line.floor_char_boundary(LONGEST));
            line.push('…');
        }
        line
    }
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn named(name: &str) -> Result<&'static Preset, SetupError> {
    NAMED.into_iter().find(|preset| preset.id.eq_ignore_ascii_case(name)).ok_or_else(|| {
        SetupError::UnknownProvider {
            name: name.to_owned(),
            known: NAMED.map(|preset| preset.id).join(", "),
        }
    })
}

/// With several keys set, the model's name says whose it is.
fn vendor_with_key(model: Option<&str>, env: Env<'_>) -> Option<&'static Preset> {
    let suggested = match model {
        Some(model) if model.contains('/') => Some(&OPENROUTER),
        Some(model) if model.starts_with("gpt-") => Some(&OPENAI),
        _ => None,
    };
    let has_key =
        |vendor: &&Preset| vendor.key_name().and_then(|name| read_key(name, env)).is_some();
    suggested.into_iter().chain(VENDORS).find(has_key)
}

fn read_key(source: &'static str, env: Env<'_>) -> Option<Key> {
    let raw = SecretString::from(env(source)?);
    let key = raw.expose_secret().trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    (!key.is_empty()).then(|| Key { source, secret: key.into() })
}

fn parse_base(text: &str) -> Result<Url, SetupError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(SetupError::BadUrl)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(SetupError::CredentialsInUrl);
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
