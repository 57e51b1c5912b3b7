//! What `login` stored: one file in the state directory, readable by its owner alone.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::oauth::Tokens;
use crate::config::{Dirs, make_private, read_text, write_json};
use crate::mcp_client::SECRETS_IN_LOGIN;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Login {
    Key(String),
    Command(String),
    Tokens(Tokens),
    /// For an MCP server. Its client knows the form.
    Server(Value),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    provider: String,
    base_url: String,
    login: Login,
}

#[derive(Clone)]
pub(super) struct Logins(PathBuf);

/// The place of one provider's login at one base URL. It serves no other address.
#[derive(Clone)]
pub(super) struct Slot {
    logins: Logins,
    provider: String,
    base_url: String,
}

/// While it lives, no other thread or process changes the file.
pub(super) struct Held(#[expect(dead_code, reason = "closing it ends the lock")] File);

impl Login {
    pub fn secrets(&self) -> Vec<&str> {
        match self {
            Self::Key(key) => vec![key],
            Self::Command(_) => Vec::new(),
            Self::Server(login) => {
                SECRETS_IN_LOGIN.iter().filter_map(|place| login.pointer(place)?.as_str()).collect()
            }
            Self::Tokens(tokens) => {
                [&*tokens.access].into_iter().chain(tokens.refresh.as_deref()).collect()
            }
        }
    }
}

impl Logins {
    pub fn new(dirs: &Dirs) -> Self {
        Self(dirs.state.join("logins.json"))
    }

    pub fn slot(&self, provider: &str, base_url: &str) -> Slot {
        Slot { logins: self.clone(), provider: provider.to_owned(), base_url: base_url.to_owned() }
    }

    pub fn secrets(&self) -> Vec<SecretString> {
        let entries = self.read().unwrap_or_default();
        entries.iter().flat_map(|entry| entry.login.secrets()).map(Into::into).collect()
    }

    pub fn providers(&self) -> Result<Vec<String>, String> {
        Ok(providers(self.read()?))
    }

    pub fn remove(&self, provider: Option<&str>) -> Result<Vec<String>, String> {
        let _held = self.hold()?;
        let entries = self.read();
        // Removing them all needs no reading, so it is also the cure for a damaged file.
        let entries = if provider.is_none() { entries.unwrap_or_default() } else { entries? };
        let (gone, rest): (Vec<_>, Vec<_>) = (entries.into_iter())
            .partition(|it| provider.is_none_or(|name| it.provider.eq_ignore_ascii_case(name)));
        if self.0.exists() {
            self.write(&rest)?;
        }
        Ok(providers(gone))
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the stored logins")]
    fn read(&self) -> Result<Vec<Entry>, String> {
        let Some(text) = read_text(&self.0).map_err(|it| it.0)? else { return Ok(Vec::new()) };
        // The parser's own message could quote a key.
        serde_json::from_str(&text).map_err(|error| {
            let path = self.0.display();
            let line = error.line();
            format!(
                "{path} is damaged at line {line}; run `vouchsafe logout --all` and log in again"
            )
        })
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the stored logins")]
    fn write(&self, entries: &[Entry]) -> Result<(), String> {
        write_json(&self.0, &entries).map_err(|it| it.0)
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the stored logins")]
    fn hold(&self) -> Result<Held, String> {
        let path = self.0.with_extension("lock");
        let hold = || -> io::Result<Held> {
            make_private(path.parent().unwrap_or(&path))?;
            let file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
            file.lock().map(|()| Held(file))
        };
        hold().map_err(|error| format!("cannot lock {}: {error}", path.display()))
    }
}

impl Slot {
    pub fn path(&self) -> &Path {
        &self.logins.0
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the stored logins")]
    pub fn get(&self) -> Result<Option<Login>, String> {
        let Some(entry) = self.logins.read()?.into_iter().find(|it| self.holds(it)) else {
            return Ok(None);
        };
        if fs::metadata(self.path()).is_ok_and(|it| it.permissions().mode() & 0o077 != 0) {
            let path = self.path().display();
            return Err(format!("other users have access to {path}; run: chmod 600 {path}"));
        }
        Ok(Some(entry.login))
    }

    pub fn hold(&self) -> Result<Held, String> {
        self.logins.hold()
    }

    pub fn put(&self, login: Login, _held: &Held) -> Result<(), String> {
        login.secrets().into_iter().for_each(super::secrets::learn);
        let mut entries = self.logins.read()?;
        entries.retain(|entry| !self.holds(entry));
        let provider = self.provider.clone();
        let base_url = self.base_url.clone();
        entries.push(Entry { provider, base_url, login });
        self.logins.write(&entries)
    }

    fn holds(&self, entry: &Entry) -> bool {
        entry.provider == self.provider && entry.base_url == self.base_url
    }
}

fn providers(entries: Vec<Entry>) -> Vec<String> {
    let names: std::collections::BTreeSet<_> = entries.into_iter().map(|it| it.provider).collect();
    names.into_iter().collect()
}
