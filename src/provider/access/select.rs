//! Decides which key and headers, if any, go to an address.

use secrecy::{ExposeSecret, SecretString};

use super::command::KeyCommand;
use super::keyring::{Keyring, Source, checked, trimmed};
use super::logins::Login;
use super::{Access, secrets};
use crate::config::address::is_private;
use crate::config::models::definition::{Given, header_value};
use crate::provider::SetupError;
use crate::provider::endpoint::{Address, Env};
use crate::provider::preset::GENERAL_KEY;

pub(in crate::provider) fn keyring(
    address: &Address<'_>,
    env: Env<'_>,
    access: Option<&Access>,
) -> Result<Keyring, SetupError> {
    let mut keyring = key(address, env, access)?;
    let mut sends = keyring.label.as_ref().map(|label| format!("the key from {label}"));
    for header in address.own_definition().iter().flat_map(|it| &it.headers) {
        let unusable = |why| SetupError::BadHeader {
            name: header.name.to_string(),
            variable: match &header.value {
                Given::Variable(name) => name.clone(),
                Given::Literal(_) => "config.toml".to_owned(),
            },
            why,
        };
        let text: SecretString = match &header.value {
            Given::Literal(value) => value.expose_secret().trim().into(),
            Given::Variable(name) => {
                env(name).and_then(|it| trimmed(&it)).ok_or_else(|| unusable("is not set"))?
            }
        };
        let value = header_value(&[&header.prefix, text.expose_secret()].concat());
        let mut value = value.ok_or_else(|| unusable("is not one line of printable ASCII"))?;
        if header.secret {
            value.set_sensitive(true);
            secrets::learn(text.expose_secret());
            keyring.note(text.expose_secret());
            keyring.advice += &format!("; check the header {} too", header.name);
            sends.get_or_insert_with(|| format!("the header {}", header.name));
        }
        keyring.headers.insert(&header.name, value);
    }
    match sends {
        Some(secret) if !is_private(&address.base) => {
            Err(SetupError::KeyInClear { secret, host: address.host() })
        }
        _ => Ok(keyring),
    }
}

/// The variable that outranks a stored login.
pub(super) fn first_variable<'a>(address: &Address<'a>) -> Option<&'a str> {
    match address.own_definition() {
        Some(it) if it.key_env.is_some() || it.key_command.is_some() || it.oauth.is_some() => {
            it.key_env.as_deref()
        }
        // A vendor's host gets that vendor's key and no other. Any other host gets a vendor's key
        // only where the person named both that vendor and the address.
        _ => address.owner().unwrap_or(address.preset).key_name(),
    }
}

fn key(
    address: &Address<'_>,
    env: Env<'_>,
    access: Option<&Access>,
) -> Result<Keyring, SetupError> {
    let name = &address.name;
    let login = address.login_command();
    let definition = address.own_definition();
    let variable = first_variable(address);
    let ring = |source, label: String, advice: String| Keyring {
        source,
        label: Some(label),
        advice,
        ..Keyring::default()
    };
    let from_variable = |variable: &str| {
        let key: SecretString = trimmed(&env(variable)?)?;
        Some(match checked(key.expose_secret()) {
            Err(_) => Err(SetupError::BadKey { variable: variable.to_owned() }),
            Ok(_) => {
                let advice = format!("check the key in {variable}");
                let keyring = ring(Source::Fixed(key.clone()), variable.to_owned(), advice);
                keyring.note(key.expose_secret());
                Ok(keyring)
            }
        })
    };
    if let Some(found) = variable.and_then(from_variable) {
        return found;
    }
    if let Some(access) = access {
        let limit = definition.and_then(|it| it.key_timeout_s);
        let command = |line| Source::Command(KeyCommand::new(line, limit, access), <_>::default());
        if let Some(line) = definition.and_then(|it| it.key_command.as_deref()) {
            let label = format!("key_command in [providers.{name}]");
            return Ok(ring(command(line), label.clone(), format!("check what {label} prints")));
        }
        let slot = access.logins.slot(name, address.place());
        let path = slot.path().display().to_string();
        let stored = slot.get().map_err(SetupError::Logins)?;
        let found = |source, what: &str| {
            let advice = format!("it used the {what} that login stored, so run `{login}` again");
            Ok(ring(source, format!("the login's {what} in {path}"), advice))
        };
        match &stored {
            Some(Login::Command(line)) => return found(command(line), "key command"),
            Some(Login::Key(_)) => return found(Source::Stored(slot), "key"),
            Some(Login::Tokens(_)) => return found(Source::Stored(slot), "token"),
            None => {}
        }
    }
    let variable = variable.map(str::to_owned);
    let in_a_header = definition.is_some_and(|it| it.headers.iter().any(|header| header.secret));
    if definition.is_some_and(|it| it.oauth.is_some() || it.key_env.is_some())
        || address.owner().is_some() && !in_a_header
    {
        return Err(SetupError::NoKey { variable, login });
    }
    let advice = if address.definition.is_some() && definition.is_none() {
        format!("no key was sent, because those of [providers.{name}] go only to its own base_url")
    } else if address.is_preset() {
        format!("no key was sent, so run `{login}` or set {GENERAL_KEY}")
    } else {
        format!("no key was sent, so run `{login}` or give [providers.{name}] a key_env")
    };
    let general = address.is_preset() && address.owner().is_none();
    let found = from_variable(GENERAL_KEY).filter(|_| general);
    found.unwrap_or(Ok(Keyring { advice, ..Keyring::default() }))
}
