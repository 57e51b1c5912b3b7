//! Decides which key and headers, if any, go to an address.

use std::path::{Path, PathBuf};

use reqwest::Identity;
use secrecy::{ExposeSecret, SecretString};

use super::command::KeyCommand;
use super::keyring::{Keyring, Source, checked, trimmed};
use super::logins::Login;
use super::{Access, aws, secrets};
use crate::config::address::is_private;
use crate::config::models::definition::{Given, header_value};
use crate::config::read_text;
use crate::provider::SetupError;
use crate::provider::cloud::{aws_region, region_of};
use crate::provider::endpoint::{Address, Env};
use crate::provider::preset::{ANTHROPIC, ANTHROPIC_TOKEN, AZURE_TOKEN, Cloud, GENERAL_KEY};

pub(in crate::provider) fn keyring(
    address: &Address<'_>,
    env: Env<'_>,
    access: Option<&Access>,
) -> Result<Keyring, SetupError> {
    let mut keyring = key(address, env, access)?;
    keyring.is_bearer |= address.preset.cloud().is_some();
    if let Some((definition, access)) = address.own_definition().zip(access) {
        keyring.client_identity = client_identity(&definition.client_identity, &access.home)?;
    }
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

#[expect(clippy::disallowed_methods, reason = "reads the certificate in the settings")]
fn client_identity(files: &[PathBuf], home: &Path) -> Result<Option<Identity>, SetupError> {
    let mut pem = String::new();
    for file in files {
        let path = file.strip_prefix("~").map_or(file.clone(), |rest| home.join(rest));
        let text = read_text(&path).map_err(|it| SetupError::BadIdentity(it.0))?;
        let missing = || SetupError::BadIdentity(format!("there is no {}", path.display()));
        pem += &(text.ok_or_else(missing)? + "\n");
    }
    let identity = (!files.is_empty()).then(|| Identity::from_pem(pem.as_bytes())).transpose();
    let why = "it needs a certificate and its unencrypted key, in PEM";
    identity.map_err(|_| SetupError::BadIdentity(why.to_owned()))
}

/// The credentials that the cloud's own tools would use.
fn of_cloud(
    cloud: Cloud,
    address: &Address<'_>,
    env: Env<'_>,
    access: Option<&Access>,
) -> Result<Option<Keyring>, SetupError> {
    let (in_variables, tool, line) = match cloud {
        Cloud::Bedrock => (aws::keys_in(env).zip(Some("AWS_ACCESS_KEY_ID")), "aws", aws::EXPORT),
        Cloud::Vertex => (None, "gcloud", "gcloud auth application-default print-access-token"),
        Cloud::Azure => (
            env(AZURE_TOKEN).and_then(|it| trimmed(&it)).zip(Some(AZURE_TOKEN)),
            "az",
            "az account get-access-token --resource https://cognitiveservices.azure.com \
             --query accessToken --output tsv",
        ),
    };
    let (source, label) = match (in_variables, access) {
        (Some((key, variable)), _) => (Source::Fixed(key), variable.to_owned()),
        (None, Some(access)) => {
            let limit = address.own_definition().and_then(|it| it.key_timeout_s);
            let command = KeyCommand::new(line, limit, access);
            (Source::Command(command, <_>::default()), format!("the login of `{tool}`"))
        }
        (None, None) => return Ok(None),
    };
    let signs_for = match (cloud, region_of(&address.host())) {
        (Cloud::Bedrock, Some(region)) => Some(region.to_owned()),
        (Cloud::Bedrock, None) => Some(aws_region(env)?),
        _ => None,
    };
    let remedy = Some(match cloud {
        Cloud::Bedrock => {
            "log in with the AWS CLI, or set AWS_BEARER_TOKEN_BEDROCK, or both AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY"
        }
        Cloud::Vertex => "run `gcloud auth application-default login`",
        Cloud::Azure => "run `az login`, or set AZURE_OPENAI_API_KEY",
    });
    let advice = format!("check {label}, and that it may use this model");
    Ok(Some(Keyring {
        source,
        label: Some(label),
        advice,
        remedy,
        signs_for,
        ..Keyring::default()
    }))
}

/// The variable that outranks a stored login.
pub(super) fn first_variable<'a>(address: &Address<'a>) -> Option<&'a str> {
    match address.own_definition() {
        Some(it) if it.key_env.is_some() || it.key_command.is_some() || it.oauth.is_some() => {
            it.key_env.as_deref()
        }
        None if !address.is_preset() && address.owner().is_none() => {
            address.cloud().and(address.preset.key_name())
        }
        _ if address.gateway_variable.is_some() => address.preset.key_name(),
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
    if variable == ANTHROPIC.key_name()
        && let Some(found) = from_variable(ANTHROPIC_TOKEN)
    {
        return found.map(|keyring| Keyring { is_bearer: true, ..keyring });
    }
    if let Some(gateway) = address.gateway_variable {
        let key = variable.unwrap_or(GENERAL_KEY).to_owned();
        return Err(SetupError::GatewayWithoutKey { variable: gateway, host: address.host(), key });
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
            Some(Login::Server(_)) | None => {}
        }
    }
    let variable = variable.map(str::to_owned);
    let in_a_header = definition.is_some_and(|it| it.headers.iter().any(|header| header.secret));
    if definition.is_some_and(|it| it.oauth.is_some() || it.key_env.is_some())
        || address.owner().is_some() && !in_a_header
    {
        return Err(SetupError::NoKey { variable, login });
    }
    if let Some(cloud) = address.cloud() {
        return of_cloud(cloud, address, env, access)?.ok_or(SetupError::NoKey { variable, login });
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
