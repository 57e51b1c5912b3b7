//! Decides where requests go. `access` decides which key, if any, goes with them.

use std::sync::Arc;

use reqwest::Url;
use vouchsafe_common::text::shell_quote;

use super::access::{self, Access, Keyring};
use super::preset::{
    ANTHROPIC, COMPATIBLE, Cloud, Format, GEMINI, GENERAL_KEY, OPENAI, OPENAI_OVER_CHAT,
    OPENROUTER, Preset, VENDORS, preset, preset_names,
};
use super::{Choice, Effort, SetupError, cloud};
use crate::config::Ceiling;
use crate::config::address::{is_loopback, parse_base};
use crate::config::models::definition::Definition;

pub(super) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A provider at a base URL.
pub(super) struct Address<'a> {
    pub name: String,
    pub preset: &'static Preset,
    pub base: Url,
    pub definition: Option<&'a Definition>,
    /// The base URL is the provider's own, and not one given in its place.
    at_home: bool,
    /// The variable that gave the base URL, if one did.
    pub gateway_variable: Option<&'static str>,
}

impl<'a> Address<'a> {
    /// Every endpoint and every login starts here, so this is where the ceiling is kept.
    pub fn of(
        choice: &Choice,
        env: Env<'_>,
        access: Option<&'a Access>,
    ) -> Result<Self, SetupError> {
        let name = match (given(&choice.provider), given(&choice.base_url)) {
            (Some(name), _) => name,
            (None, Some(_)) => COMPATIBLE.id,
            (None, None) => {
                vendor_with_key(given(&choice.model), env, access).ok_or(SetupError::NoProvider)?.id
            }
        };
        let address = match given(&choice.base_url) {
            None => Self::named(name, None, env, access)?.through_gateway(env)?,
            url => Self::named(name, url, env, access)?,
        };
        let admitted = Ceiling::load().and_then(|ceiling| ceiling.admit_provider(&address.base));
        admitted.map(|()| address).map_err(|it| SetupError::Managed(it.0))
    }

    fn named(
        name: &str,
        url: Option<&str>,
        env: Env<'_>,
        access: Option<&'a Access>,
    ) -> Result<Self, SetupError> {
        let definition = access.and_then(|it| it.definitions.get(name));
        let preset = definition.map(|it| it.preset).or_else(|| preset(name)).ok_or_else(|| {
            let known =
                access.map_or_else(|| preset_names().map(Into::into).collect(), Access::names);
            SetupError::UnknownProvider { name: name.to_owned(), known: known.join(", ") }
        })?;
        let home = definition.and_then(|it| it.base_url.clone()).or_else(|| preset.default_url());
        let home = match (home, preset.cloud()) {
            (None, Some(cloud)) if url.is_none() => Some(cloud::base_url(cloud, env)?),
            (None, Some(cloud)) => cloud::base_url(cloud, env).ok(),
            (home, _) => home,
        };
        let home = home.as_deref().map(parse_base).transpose()?;
        let base =
            url.map(parse_base).transpose()?.or(home.clone()).ok_or(SetupError::NoBaseUrl)?;
        let at_home = home.is_some_and(|home| place(&home) == place(&base));
        let name = name.to_ascii_lowercase();
        Ok(Self { name, preset, base, definition, at_home, gateway_variable: None })
    }

    /// Follows the variable that the vendor's SDK follows, unless a table gives the address.
    fn through_gateway(self, env: Env<'_>) -> Result<Self, SetupError> {
        let is_stated = self.definition.is_some_and(|it| it.base_url.is_some());
        let Some(variable) = self.preset.gateway_variable().filter(|_| !is_stated) else {
            return Ok(self);
        };
        let value = env(variable);
        let Some(url) = given(&value) else { return Ok(self) };
        let mut base = parse_base(url).map_err(|why| SetupError::BadGateway { variable, why })?;
        // Anthropic's SDK adds the version itself, so its variable comes without.
        let path = base.path().trim_end_matches('/').to_owned();
        if self.preset.format == Format::Messages && !path.ends_with("/v1") {
            base.set_path(&format!("{path}/v1"));
        }
        if place(&base) == self.place() {
            return Ok(self);
        }
        Ok(Self { base, at_home: false, gateway_variable: Some(variable), ..self })
    }

    /// A table's keys and headers belong to its whole base URL, since one host can serve many
    /// customers' gateways.
    pub fn own_definition(&self) -> Option<&'a Definition> {
        self.definition.filter(|_| self.at_home)
    }

    /// The cloud whose credentials may come here: to its own hosts, or to a table's address.
    pub fn cloud(&self) -> Option<Cloud> {
        self.preset.cloud().filter(|it| self.at_home || cloud::owner(&self.host()) == Some(*it))
    }

    pub fn is_preset(&self) -> bool {
        preset(&self.name).is_some()
    }

    pub fn host(&self) -> String {
        host(&self.base)
    }

    /// The vendor whose host this is.
    pub fn owner(&self) -> Option<&'static Preset> {
        VENDORS.into_iter().find(|vendor| vendor.owns(&self.host()))
    }

    pub fn place(&self) -> &str {
        place(&self.base)
    }

    pub fn login_command(&self) -> String {
        let url = match self.base.query() {
            _ if self.at_home => String::new(),
            // A query may hold a secret.
            Some(_) => " --base-url URL".to_owned(),
            None => format!(" --base-url {}", shell_quote(self.place())),
        };
        format!("vouchsafe login {}{url}", self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub(super) preset: &'static Preset,
    name: String,
    base: Url,
    host: String,
    pub(super) keyring: Arc<Keyring>,
    chosen_model: Option<String>,
    default_model: Option<String>,
    effort: Option<Effort>,
}

impl Endpoint {
    /// From the presets and these variables alone. [`Access::endpoint`] adds what a person set up.
    pub fn resolve(choice: &Choice, env: Env<'_>) -> Result<Self, SetupError> {
        Self::resolve_with(choice, env, None)
    }

    pub(super) fn resolve_with(
        choice: &Choice,
        env: Env<'_>,
        access: Option<&Access>,
    ) -> Result<Self, SetupError> {
        let address = Address::of(choice, env, access)?;
        let keyring = Arc::new(access::keyring(&address, env, access)?);
        let default_model = match address.owner().unwrap_or(address.preset) {
            &OPENAI if address.preset.format == Format::Chat => Some(OPENAI_OVER_CHAT),
            serving => serving.default_model(),
        };
        let default_model = address.definition.and_then(|it| it.model.as_deref()).or(default_model);
        Ok(Self {
            preset: address.preset,
            name: address.name,
            keyring,
            chosen_model: given(&choice.model).map(str::to_owned),
            default_model: default_model.map(str::to_owned),
            effort: choice.effort,
            ..Self::bare(address.base)
        })
    }

    /// An address that gets no key.
    pub(super) fn bare(base: Url) -> Self {
        let (name, keyring, chosen_model, default_model, effort) = Default::default();
        let preset = &COMPATIBLE;
        let host = host(&base);
        Self { preset, name, base, host, keyring, chosen_model, default_model, effort }
    }

    pub fn provider_id(&self) -> &str {
        &self.name
    }

    /// `None` when only the server can say.
    pub fn model(&self) -> Option<&str> {
        self.chosen_model.as_deref().or(self.default_model.as_deref())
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

    /// Where the key comes from: a variable's name, or else in words.
    pub fn key_source(&self) -> Option<&str> {
        self.keyring.label.as_deref()
    }

    /// Whether it has a key that was set up for this provider in particular.
    pub fn has_own_key(&self) -> bool {
        self.key_source().is_some_and(|source| source != GENERAL_KEY)
    }

    pub(super) fn is_loopback(&self) -> bool {
        is_loopback(&self.base)
    }

    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// What follows the base URL in a request to this model.
    pub(super) fn path_for(&self, model: &str) -> String {
        match self.preset.cloud() {
            Some(Cloud::Vertex) => format!("models/{model}:streamRawPredict"),
            _ => self.preset.format.path().to_owned(),
        }
    }

    pub(super) fn origin(&self, model: &str) -> String {
        let path = self.base.path().trim_end_matches('/');
        format!("{} {}{path} {model}", self.preset.format.path(), self.host)
    }

    /// Makes a server's words fit to show: one short line, without the key.
    pub(super) fn quote(&self, text: &str) -> String {
        const LONGEST: usize = 500;
        let text = self.keyring.hide(text);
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

/// With several keys at hand, the model's name says whose it is.
fn vendor_with_key(
    model: Option<&str>,
    env: Env<'_>,
    access: Option<&Access>,
) -> Option<&'static Preset> {
    let suggested = match model {
        Some(model) if model.contains('/') => Some(&OPENROUTER),
        Some(model) if model.starts_with("gpt-") => Some(&OPENAI),
        Some(model) if model.starts_with("gemini-") => Some(&GEMINI),
        Some(model) if model.starts_with("claude-") => Some(&ANTHROPIC),
        _ => None,
    };
    // A key that cannot be used counts too, so that its fault is reported.
    let has_key = |vendor: &&Preset| {
        let address = Address::named(vendor.id, None, env, access);
        match address.and_then(|address| access::keyring(&address, env, access)) {
            Ok(keyring) => keyring.label.is_some(),
            Err(error) => !matches!(error, SetupError::NoKey { .. }),
        }
    };
    // Whoever is set up for a gateway must not reach another vendor by chance, key or no key.
    let has_gateway = |vendor: &&Preset| {
        let address = Address::named(vendor.id, None, env, access);
        let address = address.and_then(|address| address.through_gateway(env));
        address.ok().is_none_or(|address| address.gateway_variable.is_some())
    };
    let gateways = || VENDORS.into_iter().filter(has_gateway);
    let keyed = suggested.into_iter().chain(gateways()).find(has_key);
    keyed.or_else(|| gateways().next()).or_else(|| VENDORS.into_iter().find(has_key))
}

fn host(url: &Url) -> String {
    let name = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"))
}

fn place(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}
