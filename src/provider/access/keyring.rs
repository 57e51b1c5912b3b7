//! One endpoint's key and headers. The key is fetched when a request needs it.

use std::fmt;
use std::sync::Mutex;

use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::without_bom;

use super::command::KeyCommand;
use super::logins::{Login, Slot};
use super::secrets;
use crate::provider::ProviderError;

pub const MAX_KEY: usize = 16 << 10;

#[derive(Default)]
pub(in crate::provider) struct Keyring {
    pub(super) source: Source,
    /// Where the key comes from, in words.
    pub label: Option<String>,
    /// What to do if the server refuses it.
    pub advice: String,
    pub headers: HeaderMap,
    /// The key goes in `Authorization`, whatever the format's own header.
    pub is_bearer: bool,
    /// The key holds AWS credentials, which sign each request for this region.
    pub signs_for: Option<String>,
    /// What to do if a command that the person did not write gives no key.
    pub(super) remedy: Option<&'static str>,
    pub client_identity: Option<reqwest::Identity>,
    /// The secrets that the server has been sent, and so could repeat.
    pub(super) sent: Mutex<Vec<SecretString>>,
}

#[derive(Default)]
pub(super) enum Source {
    #[default]
    None,
    Fixed(SecretString),
    Command(KeyCommand, Mutex<Run>),
    /// Read for each request, so that a login, logout or refresh elsewhere counts at once.
    Stored(Slot),
}

#[derive(Default)]
pub(super) enum Run {
    #[default]
    Due,
    /// It failed ahead of a request, which will report that.
    Failed(ProviderError),
    Untried(SecretString),
    Accepted(SecretString),
}

impl fmt::Debug for Keyring {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.debug_struct("Keyring").field("label", &self.label).finish_non_exhaustive()
    }
}

impl Keyring {
    /// Gets the key ahead of a turn, so that it is masked in the prompt too.
    pub fn prepare(&self, cancel: &Cancel) {
        if let Source::Fixed(_) = self.source {
            let _ = self.key(None);
        }
        if let Source::Command(_, run) = &self.source {
            let failed_before = |run: &Run| matches!(run, Run::Failed(_));
            if failed_before(&lock(run)) {
                *lock(run) = Run::Due;
            }
            if let Err(error @ ProviderError::Credential(_)) = self.key(Some(cancel)) {
                *lock(run) = Run::Failed(error);
            }
        }
    }

    pub fn key(&self, cancel: Option<&Cancel>) -> Result<Option<SecretString>, ProviderError> {
        let key = match &self.source {
            Source::None => return Ok(None),
            Source::Fixed(key) => key.clone(),
            Source::Stored(slot) => self.stored(slot, None, cancel)?,
            Source::Command(command, run) => {
                let mut run = lock(run);
                match &*run {
                    Run::Untried(key) | Run::Accepted(key) => return Ok(Some(key.clone())),
                    Run::Failed(error) => {
                        let error = error.clone();
                        *run = Run::Due;
                        return Err(error);
                    }
                    Run::Due => {
                        let key = command.run(self.remedy, cancel)?;
                        *run = Run::Untried(key.clone());
                        key
                    }
                }
            }
        };
        secrets::learn(key.expose_secret());
        self.note(key.expose_secret());
        if self.signs_for.is_some() {
            self.learn_aws_keys(key.expose_secret());
        }
        Ok(Some(key))
    }

    pub fn accepted(&self) {
        if let Source::Command(_, run) = &self.source {
            let mut run = lock(run);
            if let Run::Untried(key) = &*run {
                *run = Run::Accepted(key.clone());
            }
        }
    }

    /// After the server refused `key`: whether another is now to be had.
    pub fn renew(
        &self,
        key: &SecretString,
        cancel: Option<&Cancel>,
    ) -> Result<bool, ProviderError> {
        let next = match &self.source {
            Source::None | Source::Fixed(_) => None,
            Source::Stored(slot) => Some(self.stored(slot, Some(key.expose_secret()), cancel)?),
            // A key that worked may have expired. One that never did waits for the next request.
            Source::Command(_, run) => {
                let worked = matches!(std::mem::take(&mut *lock(run)), Run::Accepted(_));
                if worked { self.key(cancel)? } else { None }
            }
        };
        Ok(next.is_some_and(|next| next.expose_secret() != key.expose_secret()))
    }

    fn stored(
        &self,
        slot: &Slot,
        refused: Option<&str>,
        cancel: Option<&Cancel>,
    ) -> Result<SecretString, ProviderError> {
        let failed = |why: String| self.explain(ProviderError::Credential(why));
        let mut held = None;
        let key = loop {
            let login = slot.get().map_err(ProviderError::Credential)?;
            login.iter().flat_map(Login::secrets).for_each(secrets::learn);
            match (login, &held) {
                (None | Some(Login::Server(_)), _) => {
                    return Err(failed("its login has been removed".to_owned()));
                }
                (Some(Login::Command(_)), _) => {
                    let why = "the login is now a key command; start vouchsafe again";
                    return Err(ProviderError::Credential(why.to_owned()));
                }
                (Some(Login::Key(key)), _) => break key,
                (Some(Login::Tokens(it)), _) if !it.is_due() && refused != Some(&it.access) => {
                    break it.access;
                }
                // A refresh token may work only once, so look again as the only one refreshing.
                (Some(Login::Tokens(_)), None) => {
                    held = Some(slot.hold().map_err(ProviderError::Credential)?);
                }
                (Some(Login::Tokens(old)), Some(held)) => {
                    let new = old.refreshed(cancel).map_err(|error| self.explain(error))?;
                    let access = new.access.clone();
                    slot.put(Login::Tokens(new), held).map_err(ProviderError::Credential)?;
                    break access;
                }
            }
        };
        checked(&key).map_err(|why| failed(why.to_owned()))
    }

    fn explain(&self, error: ProviderError) -> ProviderError {
        match error {
            ProviderError::Credential(why) => {
                ProviderError::Credential(format!("{why}; {}", self.advice))
            }
            other => other,
        }
    }

    pub(super) fn note(&self, secret: &str) {
        let mut sent = lock(&self.sent);
        for part in secrets::parts(secret).filter(|part| !part.is_empty()) {
            if sent.iter().all(|known| known.expose_secret() != part) {
                sent.push(part.into());
            }
        }
    }

    pub fn hide(&self, text: &str) -> String {
        let hide =
            |text: String, secret: &SecretString| text.replace(secret.expose_secret(), "[key]");
        lock(&self.sent).iter().fold(text.to_owned(), hide)
    }
}

/// Without the space and byte order mark that copying leaves around it. `None` if that is all.
pub(super) fn trimmed(text: &str) -> Option<SecretString> {
    let key = without_bom(text.trim_start()).trim();
    (!key.is_empty()).then(|| key.into())
}

pub(super) fn checked(text: &str) -> Result<SecretString, &'static str> {
    let key = trimmed(text).ok_or("it is empty")?;
    if text.len() > MAX_KEY {
        Err("it is longer than 16 KiB")
    } else if !key.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) {
        Err("it holds a space, a second line or a character that no key has")
    } else {
        Ok(key)
    }
}
