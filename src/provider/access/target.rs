//! Logging in: stores a key, a key command or tokens for one provider at one address.

use secrecy::ExposeSecret;
use vouchsafe_common::cancel::Cancel;

use super::Access;
use super::command::KeyCommand;
use super::keyring::{checked, trimmed};
use super::logins::{Login, Slot};
use super::oauth::Pending;
use super::select::first_variable;
use crate::config::UsageError;
use crate::config::address::is_private;
use crate::config::models::definition::Issuer;
use crate::provider::endpoint::Address;
use crate::provider::{ProviderError, SetupError};

pub struct Target {
    pub provider: String,
    pub host: String,
    access: Access,
    slot: Slot,
    issuer: Option<Issuer>,
    /// A variable that is set, and will be used in place of the login.
    outranked_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Key,
    Device,
}

impl Target {
    pub(super) fn new(access: &Access, address: &Address<'_>) -> Result<Self, UsageError> {
        let provider = address.name.clone();
        let host = address.host();
        let definition = address.own_definition();
        if definition.is_some_and(|it| it.key_command.is_some()) {
            return Err(UsageError(format!(
                "[providers.{provider}] has a key_command, so it needs no login; remove that to \
                 store a key"
            )));
        }
        if !is_private(&address.base) {
            let secret = "the key".to_owned();
            return Err(UsageError::from_cause(SetupError::KeyInClear { secret, host }));
        }
        let is_set = |name: &&str| access.env.text(name).and_then(|it| trimmed(&it)).is_some();
        Ok(Self {
            slot: access.logins.slot(&provider, address.place()),
            issuer: definition.and_then(|it| it.oauth.clone()),
            outranked_by: first_variable(address).filter(is_set).map(str::to_owned),
            access: access.clone(),
            provider,
            host,
        })
    }

    pub fn method(&self) -> Method {
        if self.issuer.is_some() { Method::Device } else { Method::Key }
    }

    /// Each of these returns what to tell the person.
    pub fn store_key(&self, text: &str) -> Result<String, UsageError> {
        let key = checked(text)
            .map_err(|why| UsageError(format!("that is no key: {why}. Nothing was stored")))?;
        self.store(Login::Key(key.expose_secret().to_owned()), "key").map_err(UsageError)
    }

    /// The command is run once, to see that it works. Its output is not stored.
    pub fn store_command(&self, line: &str) -> Result<String, ProviderError> {
        let limit = self.access.definitions.get(&self.provider).and_then(|it| it.key_timeout_s);
        KeyCommand::new(line, limit, &self.access).run(None, None)?;
        self.store(Login::Command(line.to_owned()), "key command")
            .map_err(ProviderError::Credential)
    }

    /// Calls `show` once there is a code to approve, then waits for the approval.
    pub fn approve_in_browser(
        &self,
        cancel: &Cancel,
        show: impl FnOnce(&Pending),
    ) -> Result<String, ProviderError> {
        let none = || format!("[providers.{}] has no oauth table", self.provider);
        let issuer = self.issuer.as_ref().ok_or_else(none).map_err(ProviderError::Credential)?;
        let pending = issuer.start(cancel)?;
        show(&pending);
        self.store(Login::Tokens(pending.wait(cancel)?), "token").map_err(ProviderError::Credential)
    }

    fn store(&self, login: Login, what: &str) -> Result<String, String> {
        self.slot.put(login, &self.slot.hold()?)?;
        let Self { provider, host, slot, outranked_by, .. } = self;
        let path = slot.path().display();
        let outranked =
            outranked_by.as_ref().map(|it| format!(" While {it} is set, it is used instead."));
        let outranked = outranked.unwrap_or_default();
        Ok(format!("The {what} for {provider} at {host} is stored in {path}.{outranked}"))
    }
}
