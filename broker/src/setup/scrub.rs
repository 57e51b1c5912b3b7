//! Takes the secrets out of a tool's settings, and leaves stand-ins.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use reqwest::Url;
use vouchsafe_common::env::Env;
use vouchsafe_policy::{Host, is_secret_name, names_the_secret_itself};
use vouchsafe_sandbox::is_system_path;

use crate::credentials::{Credential, Source};
use crate::egress::{Secret, host_of, stand_in_for};
use crate::redact::Masker;

/// These say where a tool keeps its own files, or how it gets out. Neither changes a result, and
/// the person's would not work in the sandbox. They are in lower case, with only their letters.
#[rustfmt::skip]
const OF_THE_MACHINE: &[&str] = &[
    "cache", "cachedir", "cachefolder", "globalfolder", "globaldir", "globalbindir", "statedir",
    "prefix", "tmp", "logsdir", "log", "targetdir", "builddir", "localrepository", "userconfig",
    "globalconfig", "configfile", "proxy", "httpproxy", "httpsproxy", "noproxy", "proxies",
    "proxyhost", "proxyport", "proxyuser", "proxypassword", "nonproxyhosts", "tooldir", "toolbindir",
    "credentialprovider", "globalcredentialproviders", "datadir", "configdir", "storedir",
];
const AUTHORITIES: &[&str] =
    &["cafile", "cert", "cainfo", "cafilepath", "httpscafilepath", "sslcainfo"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns here are valid")
}

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([A-Za-z]+://)(?:([^\s/"']*)@)?([^\s/"'@?,<]+)([^\s"',<]*)"#));
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$\{(?:env\.)?([A-Za-z0-9_]+)(?:\?|:?-[^}]*)?\}"));

/// What becomes of one setting.
pub(super) enum Fate {
    Dropped,
    Kept(String),
}

pub(super) struct Scrubber<'a> {
    pub env: &'a Env,
    pub home: &'a Path,
    masker: &'a Masker,
    /// The file or variable in hand, as the person would name it.
    origin: String,
    /// The programs that read it.
    readers: &'static [&'static str],
    pub found: Vec<Credential>,
    /// The files of certificate authorities that the settings name.
    pub authorities: Vec<PathBuf>,
    pub left_out: Vec<LeftOut>,
}

/// A setting that does not hold in the sandbox.
pub(crate) struct LeftOut {
    pub readers: &'static [&'static str],
    pub note: String,
}

/// Of a URL, or of npm's `//host/path`.
pub(super) fn host_in(address: &str) -> Option<Host> {
    let address = address.trim_matches(['"', '\'']);
    let (scheme, rest) = address.split_once("//")?;
    let scheme = if scheme.ends_with("http:") { "http" } else { "https" };
    host_of(&Url::parse(&format!("{scheme}://{rest}")).ok()?)
}

impl<'a> Scrubber<'a> {
    pub fn new(env: &'a Env, home: &'a Path, masker: &'a Masker) -> Self {
        let (origin, found, authorities, left_out) = Default::default();
        Self { env, home, masker, origin, readers: &[], found, authorities, left_out }
    }

    pub fn start(&mut self, origin: String, readers: &'static [&'static str]) {
        self.origin = origin;
        self.readers = readers;
    }

    pub fn start_file(&mut self, file: &Path, readers: &'static [&'static str]) {
        let shown = file
            .strip_prefix(self.home)
            .map_or_else(|_| file.to_owned(), |it| Path::new("~").join(it));
        self.start(shown.display().to_string(), readers);
    }

    pub fn leave_out(&mut self, what: &str, why: &str) {
        let note =
            format!("{what} in the person's {} does not hold in the sandbox: {why}.", self.origin);
        self.left_out.push(LeftOut { readers: self.readers, note });
    }

    /// With no host, the value is only withheld.
    pub fn stand_in(&mut self, key: &str, host: Option<Host>, value: &str) -> String {
        if host.is_none() {
            self.leave_out(
                key,
                "it is secret, and its host is not known. A [credentials] table can give it one",
            );
        }
        let secret = Secret { user: None, value: value.to_owned() };
        self.register(host, Source::Known(secret))
    }

    pub fn register(&mut self, host: Option<Host>, source: Source) -> String {
        let is_alike = |it: &&Credential| it.origin == self.origin && it.host == host;
        let place =
            format!("{} {host:?} {}", self.origin, self.found.iter().filter(is_alike).count());
        let stand_in = stand_in_for(&place);
        self.found.push(Credential {
            stand_in: stand_in.clone(),
            host,
            origin: self.origin.clone(),
            source,
        });
        stand_in
    }

    /// Fills in `${NAME}` where the person has set it, since commands get no such variable.
    pub fn expand(&self, text: &str) -> String {
        let value =
            |found: &Captures<'_>| self.env.text(&found[1]).unwrap_or_else(|| found[0].to_owned());
        VARIABLE.replace_all(text, value).into_owned()
    }

    /// `host` is the one that the value is for, should it be a secret.
    pub fn setting(&mut self, key: &str, value: &str, host: Option<Host>) -> Fate {
        let last = key.rsplit([':', '.']).next().unwrap_or(key);
        let letters: String = last.matches(char::is_alphabetic).collect::<String>().to_lowercase();
        let is_switch = ["", "true", "false"].contains(&&*value.to_lowercase());
        if AUTHORITIES.contains(&&*letters) && value.starts_with(['/', '~']) {
            return self.authority(value);
        }
        match &*letters {
            name if OF_THE_MACHINE.contains(&name) && !is_switch => Fate::Dropped,
            _ if is_switch || VARIABLE.find(value).is_some_and(|it| it.as_str() == value) => {
                Fate::Kept(value.to_owned())
            }
            "npmauthident" => Fate::Kept(match value.split_once(':') {
                Some((user, password)) => format!("{user}:{}", self.stand_in(last, host, password)),
                None => self.stand_in(last, host, value),
            }),
            _ if names_the_secret_itself(last) => Fate::Kept(self.stand_in(last, host, value)),
            _ => Fate::Kept(self.text(last, value)),
        }
    }

    /// For a file in which people choose the names, so that any hint of a secret counts.
    pub fn free_setting(&mut self, key: &str, value: &str) -> Fate {
        let is_plain = value.len() < 6 || value.starts_with(['/', '~']) || value.contains("://");
        match self.setting(key, value, None) {
            Fate::Kept(kept) if kept == value && is_secret_name(key) && !is_plain => {
                Fate::Kept(self.stand_in(key, None, value))
            }
            fate => fate,
        }
    }

    fn authority(&mut self, value: &str) -> Fate {
        let file = value.strip_prefix("~/").map_or_else(|| value.into(), |it| self.home.join(it));
        let is_shown = is_system_path(&file);
        self.authorities.push(file);
        if is_shown { Fate::Kept(value.to_owned()) } else { Fate::Dropped }
    }

    /// Any text, in which there may be addresses with logins, or something shaped like a secret.
    pub fn text(&mut self, key: &str, text: &str) -> String {
        if self.masker.finds(ADDRESS.replace_all(text, "$1$3").as_bytes()) {
            return self.stand_in(key, None, text);
        }
        ADDRESS.replace_all(text, |found: &Captures<'_>| self.address(key, found)).into_owned()
    }

    fn address(&mut self, key: &str, found: &Captures<'_>) -> String {
        let [scheme, name, rest] = [1, 3, 4].map(|at| &found[at]);
        let host = host_in(&format!("{scheme}{name}"));
        let mut lend = |part: &str| {
            self.stand_in(key, host.clone(), &percent_decode_str(part).decode_utf8_lossy())
        };
        let login = found.get(2).map(|login| match login.as_str().split_once(':') {
            Some((user, password)) if user.len() >= 20 && !user.contains(['@', '%']) => {
                format!("{}:{}@", lend(user), lend(password))
            }
            Some((user, password)) => format!("{user}:{}@", lend(password)),
            None if looks_random(login.as_str()) || login.len() >= 20 => {
                format!("{}@", lend(login.as_str()))
            }
            None => format!("{}@", login.as_str()),
        });
        // Only a header can be given the real value, so one in the rest is withheld.
        let mut part = |part: &str| {
            let text = part.trim_end_matches(['/', '?', '&']);
            let (name, value) = text.rsplit_once('=').unwrap_or(("", text));
            let is_secret =
                is_secret_name(name) || looks_random(value) || self.masker.finds(value.as_bytes());
            match is_secret && !value.is_empty() {
                true => part.replace(value, &self.stand_in(key, None, value)),
                false => part.to_owned(),
            }
        };
        let rest: String = rest.split_inclusive(['/', '?', '&']).map(&mut part).collect();
        format!("{scheme}{}{name}{rest}", login.unwrap_or_default())
    }
}

fn looks_random(word: &str) -> bool {
    let kinds = [char::is_ascii_digit, char::is_ascii_lowercase, char::is_ascii_uppercase];
    word.len() >= 16
        && word.chars().all(|it| it.is_ascii_alphanumeric())
        && kinds.iter().all(|is_kind| word.chars().any(|it| is_kind(&it)))
}
