//! Every key, token and secret header value that this process knows of, for the masker.

use std::sync::Mutex;

use secrecy::{ExposeSecret, SecretString};
use vouchsafe_broker::redact::ProviderKeys;
use vouchsafe_common::sync::lock;

use super::logins::Logins;
use crate::config::models::definition::Given;
use crate::config::{Dirs, Env, Settings};
use crate::provider::preset::key_variables;

/// A key command or a refresh yields a secret while sessions are open, and each of them must mask
/// it from then on. So the list belongs to the process. It only grows.
static LEARNED: Mutex<Vec<SecretString>> = Mutex::new(Vec::new());

pub(super) fn learn(secret: &str) {
    let mut learned = lock(&LEARNED);
    for part in parts(secret) {
        if learned.iter().all(|known| known.expose_secret() != part) {
            learned.push(part.into());
        }
    }
}

/// The value, and the token in one like `Bearer TOKEN`.
pub(super) fn parts(secret: &str) -> impl Iterator<Item = &str> {
    std::iter::once(secret).chain(secret.split_once(' ').map(|(_, token)| token))
}

/// One reader's place in the secrets.
pub struct Secrets {
    variables: Vec<String>,
    unread: Mutex<(Vec<SecretString>, usize)>,
}

impl Secrets {
    /// Those of every provider, in use or not. A file that cannot be read is reported by whatever
    /// tries to connect with it.
    pub fn gather(env: &Env, dirs: &Dirs, settings: Option<&Settings>) -> Self {
        let mut variables: Vec<_> = key_variables().map(str::to_owned).collect();
        let mut values = Logins::new(dirs).secrets();
        let Settings { providers, telemetry, .. } = settings.cloned().unwrap_or_default();
        variables.extend(telemetry.headers_env.clone());
        let headers = telemetry.headers(env).unwrap_or_default();
        values.extend(headers.into_iter().map(|(_, value)| value.into()));
        for definition in providers.all() {
            variables.extend(definition.key_env.clone());
            for header in definition.headers.iter().filter(|header| header.secret) {
                match &header.value {
                    Given::Literal(value) => values.push(value.clone()),
                    Given::Variable(name) => variables.push(name.clone()),
                }
            }
        }
        values.extend(variables.iter().filter_map(|it| super::keyring::trimmed(&env.text(it)?)));
        Self { variables, unread: Mutex::new((values, 0)) }
    }
}

impl ProviderKeys for Secrets {
    fn variables(&self) -> &[String] {
        &self.variables
    }

    fn take_new(&self, take: &mut dyn FnMut(&str)) {
        let (gathered, read) = &mut *lock(&self.unread);
        let learned = lock(&LEARNED);
        for secret in std::mem::take(gathered).iter().chain(&learned[*read..]) {
            parts(secret.expose_secret()).for_each(&mut *take);
        }
        *read = learned.len();
    }
}
