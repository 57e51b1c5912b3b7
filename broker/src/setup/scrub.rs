//! Takes the secrets out of a tool's settings, and leaves stand-ins.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use reqwest::Url;
use vouchsafe_common::env::Env;
use vouchsafe_common::paths::without_dots;
use vouchsafe_policy::{Host, is_secret_name, names_the_secret_itself};
use vouchsafe_sandbox::is_system_path;

use crate::credentials::{Credential, Source};
use crate::egress::{Secret, host_of, is_stand_in, stand_in_for};
use crate::redact::Masker;

/// These say where a tool keeps its own files, or how it gets out. Neither changes a result, and
/// the person's would not work in the sandbox. They are in lower case, with only their letters.
#[rustfmt::skip]
const OF_THE_MACHINE: &[&str] = &[
    "cache", "cachedir", "cachefolder", "globalfolder", "globaldir", "globalbindir", "statedir",
    "prefix", "tmp", "logsdir", "log", "targetdir", "builddir", "localrepository", "userconfig",
    "globalconfig", "configfile", "proxy", "httpproxy", "httpsproxy", "noproxy", "proxies",
    "proxyhost", "proxyport", "proxyuser", "proxypassword", "nonproxyhosts", "tooldir", "toolbindir",
    "datadir", "configdir",
];
const AUTHORITIES: &[&str] =
    &["cafile", "cert", "cainfo", "cafilepath", "httpscafilepath", "sslcainfo"];

const MAX_FILE: u64 = 4 << 20;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns here are valid")
}

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([A-Za-z]+://)(?:([^\s/"']*)@)?([^\s/"'@?,<]+)([^\s"',<]*)"#));
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$\{(?:env\.)?([A-Za-z0-9_]+)(?:\?|:?-[^}]*)?\}"));

/// A secret within a longer value: `-Dproxy.password=…`, or curl's `-u me:…`.
static INNER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)((?:password|passwd|passphrase|token|secret|api[-_]?key)=|(?:-u|--user) +["']?[^\s:]+:)([^\s;&"'$][^\s;&"']*)"#,
    )
});
static UUID: LazyLock<Regex> =
    LazyLock::new(|| pattern("[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"));
/// Such as `MyCompanyPlatform2024`.
static WORDS: LazyLock<Regex> =
    LazyLock::new(|| pattern("^(?:[A-Z]{0,3}[a-z]{3,}|[A-Z][a-z])+[0-9]{0,6}$"));
/// Besides the usual ones, people end a secret's name with these.
const SECRET_ENDINGS: [&str; 7] = ["pat", "credentials", "creds", "login", "sk", "webhook", "dsn"];

/// Gives a file's real path, or `None` if a command could have chosen where it leads.
pub(super) type Resolve<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

/// What becomes of one setting.
pub(super) enum Fate {
    Dropped,
    Kept(String),
}

pub(super) struct Scrubber<'a> {
    pub env: &'a Env,
    pub home: &'a Path,
    masker: &'a Masker,
    resolve: Resolve<'a>,
    /// The file or variable in hand, as the person would name it.
    origin: String,
    /// The programs that read it.
    readers: &'static [&'static str],
    pub found: Vec<Credential>,
    /// The files of certificate authorities that the settings name.
    pub authorities: Vec<PathBuf>,
    pub left_out: Vec<LeftOut>,
    pub pnpm_store: Option<PathBuf>,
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
    pub fn new(env: &'a Env, home: &'a Path, masker: &'a Masker, resolve: Resolve<'a>) -> Self {
        let (origin, found, authorities, left_out) = Default::default();
        Self {
            env,
            home,
            masker,
            resolve,
            origin,
            readers: &[],
            found,
            authorities,
            left_out,
            pnpm_store: None,
        }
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

    /// The file in hand. Through a link of its own, a command could otherwise have any file copied.
    pub fn read(&mut self, file: &Path) -> Option<Vec<u8>> {
        file.exists().then_some(())?;
        let real = (self.resolve)(file);
        if real.is_none() {
            self.leave_out("All", "it leads through a link that commands can change");
        }
        vouchsafe_common::disk::read(&real?, MAX_FILE).ok()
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

    /// For a value that the settings send in this header.
    pub fn in_header(&mut self, header: &str, host: Option<Host>, value: &str) -> String {
        let stand_in = self.stand_in(header, host, value);
        self.found
            .last_mut()
            .into_iter()
            .for_each(|it| it.header = Some(header.to_ascii_lowercase()));
        stand_in
    }

    pub fn register(&mut self, host: Option<Host>, source: Source) -> String {
        let is_alike = |it: &&Credential| it.origin == self.origin && it.host == host;
        let place =
            format!("{} {host:?} {}", self.origin, self.found.iter().filter(is_alike).count());
        let stand_in = stand_in_for(&place);
        self.found.push(Credential {
            stand_in: stand_in.clone(),
            host,
            header: None,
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
            "storedir" => {
                self.pnpm_store = Some(self.path(value)).filter(|it| it.is_absolute());
                if self.pnpm_store.is_some() { Fate::Dropped } else { Fate::Kept(value.to_owned()) }
            }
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
        let name = key.to_ascii_lowercase();
        let is_named = SECRET_ENDINGS.iter().any(|it| name.ends_with(it))
            || is_secret_name(key)
                && !["alias", "id", "name", "type", "url"].iter().any(|it| name.ends_with(it));
        let is_plain = value.len() < 6 || value.starts_with(['/', '~']);
        match self.setting(key, value, None) {
            Fate::Kept(kept) if kept == value && !is_plain && (is_named || looks_random(value)) => {
                Fate::Kept(self.stand_in(key, None, value))
            }
            fate => fate,
        }
    }

    fn path(&self, value: &str) -> PathBuf {
        without_dots(
            &value.strip_prefix("~/").map_or_else(|| value.into(), |it| self.home.join(it)),
        )
    }

    fn authority(&mut self, value: &str) -> Fate {
        let file = self.path(value);
        let is_shown = is_system_path(&file);
        self.authorities.push(file);
        if is_shown { Fate::Kept(value.to_owned()) } else { Fate::Dropped }
    }

    /// Any text, in which there may be addresses with logins, or something shaped like a secret.
    pub fn text(&mut self, key: &str, text: &str) -> String {
        if self.masker.finds(ADDRESS.replace_all(text, "$1$3").as_bytes()) {
            return self.stand_in(key, None, text);
        }
        let text = INNER.replace_all(text, |found: &Captures<'_>| {
            format!("{}{}", &found[1], self.stand_in(key, None, &found[2]))
        });
        ADDRESS.replace_all(&text, |found: &Captures<'_>| self.address(key, found)).into_owned()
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
        // Azure Artifacts names its projects and feeds by UUID, and takes its token in a header.
        let names_by_uuid = rest.contains("/_packaging/");
        let mut part = |part: &str| {
            let text = part.trim_end_matches(['/', '?', '&']);
            let (name, value) = text.rsplit_once('=').unwrap_or(("", text));
            let is_secret = names_the_secret_itself(name)
                || looks_random(value)
                || !names_by_uuid && UUID.is_match(value)
                || self.masker.finds(value.as_bytes());
            match is_secret && !value.is_empty() && !value.contains('$') && !is_stand_in(value) {
                true => part.replace(value, &self.stand_in(key, None, value)),
                false => part.to_owned(),
            }
        };
        let rest: String = rest.split_inclusive(['/', '?', '&']).map(&mut part).collect();
        format!("{scheme}{}{name}{rest}", login.unwrap_or_default())
    }
}

/// Whether it has a long run that is hexadecimal, or of both letter cases and digits and no words.
fn looks_random(text: &str) -> bool {
    let kinds = [char::is_ascii_digit, char::is_ascii_lowercase, char::is_ascii_uppercase];
    text.split(|it: char| !it.is_ascii_alphanumeric()).any(|run| {
        let is_mixed = kinds.iter().all(|is_kind| run.chars().any(|it| is_kind(&it)));
        run.len() >= 16 && is_mixed && !WORDS.is_match(run)
            || run.len() >= 32 && run.chars().all(|it| it.is_ascii_hexdigit())
    })
}
