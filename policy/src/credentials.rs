//! What a file's or a setting's name says about whether it holds a credential.
//!
//! No list of file names can be whole, so this goes by the words in a name. A word alone proves
//! little, and counts only for a file that git does not have.

use std::ffi::OsStr;

/// How far a file's name suggests credentials, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// Its name says only that it is of a kind in which settings are kept.
    Data,
    /// It is source code or the like, and named with any of the words below.
    Code,
    /// It is named like settings, among which there may be one.
    Settings,
    /// It is named with a word, such as `token`, that has harmless meanings too.
    Ambiguous,
    Credentials,
}

impl Likeness {
    /// Whether the name says anything without a credential that is spelt out in the file.
    pub fn is_telling(self) -> bool {
        self >= Self::Settings
    }
}

#[rustfmt::skip]
const CREDENTIAL_WORDS: [&str; 17] = [
    "secret", "secrets", "credential", "credentials", "creds", "pass", "passwd", "password",
    "passwords", "apikey", "apikeys", "keystore", "serviceaccount", "adminsdk", "kubeconfig",
    "dockercfg", "tfvars",
];
#[rustfmt::skip]
const AMBIGUOUS_WORDS: [&str; 11] = [
    "token", "tokens", "key", "keys", "env", "setenv", "envrc", "flaskenv", "cookie", "cookies",
    "cookiejar",
];
/// A file with one of these in its name is read, at any depth and whatever its ending.
#[rustfmt::skip]
const WORDS_WORTH_READING: [&str; 9] = [
    "db", "deploy", "environment", "connections", "inventory", "ovpn", "asc", "http", "sh",
];
#[rustfmt::skip]
const SETTING_WORDS: [&str; 18] = [
    "local", "auth", "settings", "config", "appsettings", "database", "private", "vault", "account",
    "gradle", "application", "profiles", "compose", "override", "overrides", "values", "mcp", "launch",
];
/// These say which kind of key or token is meant.
const HARMLESS_WORDS: [&str; 4] = ["cache", "design", "public", "tokenizer"];
/// Tools write these again and again, and quote the project's tests and examples in them.
#[rustfmt::skip]
const REPORT_WORDS: [&str; 9] = [
    "junit", "report", "reports", "results", "coverage", "openapi", "swagger", "eslintcache", "xunit",
];
/// The endings of files that hold data, and those that a copy of one is given.
#[rustfmt::skip]
const DATA_ENDINGS: [&str; 34] = [
    "json", "jsonc", "yaml", "yml", "toml", "properties", "ini", "cfg", "conf", "config", "txt", "xml",
    "csv", "hcl", "plist", "p8", "pickle", "tfvars", "xcconfig", "local", "dev", "development", "test",
    "staging", "prod", "production", "bak", "old", "orig", "backup", "save", "password", "secret", "token",
];
/// Programs in which frameworks have people put their settings.
#[rustfmt::skip]
const SETTING_PROGRAMS: [&str; 8] = [
    "local_settings.py", "secrets.py", "secrets.sh", "env.sh", "secrets.h", "wp-config.php",
    "dev.secret.exs", "prod.secret.exs",
];
#[rustfmt::skip]
const CODE_ENDINGS: [&str; 13] =
    ["js", "cjs", "mjs", "ts", "py", "rb", "php", "map", "go", "rs", "java", "c", "o"];
/// How the last word of a secret setting's name ends.
#[rustfmt::skip]
const SECRET_ENDINGS: [&str; 9] =
    ["key", "token", "secret", "pass", "password", "passwd", "passphrase", "pwd", "auth"];

/// It is quick enough to ask of every name in a large tree.
pub fn likeness_of_file(name: &OsStr, is_among_credentials: bool) -> Option<Likeness> {
    let name = name.to_str()?.trim_matches(['#', '~']);
    let is_hidden = name.starts_with('.');
    let ending = ending_of(name);
    let is_data = match ending {
        None => true,
        // As in `.envrc.production`.
        Some(ending) if is_hidden || is_among_credentials => !is_among(ending, &CODE_ENDINGS),
        Some(ending) => is_among(ending, &DATA_ENDINGS),
    };
    if is_data && is_among_credentials {
        return Some(Likeness::Credentials);
    }
    let likeness = |word: &str| {
        let is_dotfile_of_a_tool = is_hidden && (word.ends_with("rc") || word.ends_with("cfg"));
        match () {
            () if is_among(word, &CREDENTIAL_WORDS) => Some(Likeness::Credentials),
            () if is_among(word, &AMBIGUOUS_WORDS) => Some(Likeness::Ambiguous),
            () if is_among(word, &SETTING_WORDS) || is_dotfile_of_a_tool => {
                Some(Likeness::Settings)
            }
            () if is_among(word, &WORDS_WORTH_READING) => Some(Likeness::Code),
            () => None,
        }
    };
    let is_harmless = || words(name).any(|word| is_among(word, &HARMLESS_WORDS));
    let strongest = words(name).filter_map(likeness).max();
    match strongest.filter(|it| *it == Likeness::Credentials || !is_harmless()) {
        // Programs write their logs and results to these.
        None if ending.is_some_and(|it| is_among(it, &["txt", "csv"])) => None,
        None if words(name).any(|it| is_among(it, &REPORT_WORDS)) => None,
        // People keep notes of them.
        Some(Likeness::Credentials) if ending == Some("md") => Some(Likeness::Ambiguous),
        by_words if is_data => by_words.or(Some(Likeness::Data)),
        Some(_) if is_among(name, &SETTING_PROGRAMS) => Some(Likeness::Ambiguous),
        by_words => by_words.map(|_| Likeness::Code),
    }
}

/// Whether a file of data with this name is [`Likeness::Credentials`] wherever it lies.
pub fn has_a_word_for_credentials(name: &OsStr) -> bool {
    // Most words of most names are shorter than any of these.
    let mut words = words(name.to_str().unwrap_or_default()).filter(|it| it.len() >= "pass".len());
    words.any(|it| is_among(it, &CREDENTIAL_WORDS))
}

/// Whether a directory of this name is for credentials, whatever its files are called.
pub fn is_directory_of_credentials(name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    // Playwright keeps the sessions that it has signed in to there.
    name == ".auth" || is_among(name.trim_start_matches('.'), &["secrets", "credentials"])
}

/// Whether a file of this name holds data, and no source code or prose.
pub fn is_named_like_data(name: &OsStr) -> bool {
    name.to_str().and_then(ending_of).is_none_or(|it| is_among(it, &DATA_ENDINGS))
}

fn ending_of(name: &str) -> Option<&str> {
    name.trim_start_matches('.').rsplit_once('.').map(|(_, ending)| ending)
}

/// Whether a variable or a setting of this name may hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS", "AUTH"].iter().any(|part| name.contains(part))
        || words(&name).any(|word| word == "PW" || word == "PWD")
}

/// Whether its value is the secret itself: `API_TOKEN`, and not `TOKEN_TYPE`.
pub fn names_the_secret_itself(name: &str) -> bool {
    let last = words(name).last().unwrap_or_default().to_ascii_lowercase();
    last == "pw" || SECRET_ENDINGS.iter().any(|ending| last.ends_with(ending))
}

/// The runs of letters, parted where a small one is followed by a capital.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|it: char| !it.is_ascii_alphabetic()).flat_map(|run| {
        let humps =
            run.as_bytes().chunk_by(|a, b| a.is_ascii_uppercase() || b.is_ascii_lowercase());
        humps.filter_map(|hump| str::from_utf8(hump).ok())
    })
}

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|known| word.eq_ignore_ascii_case(known))
}

#[test]
fn names_are_judged_by_their_words() {
    let judged = |names: &str, expected| {
        for name in names.split_whitespace() {
            assert_eq!(likeness_of_file(name.as_ref(), false), expected, "{name}");
        }
    };
    judged(
        "terraform.tfvars prod.auto.tfvars Secrets.YAML .secrets kubeconfig.prod .dockercfg
         client_secret_1.json .vault_pass db_password.txt secrets.json.bak credentials.csv Secrets.xcconfig",
        Some(Likeness::Credentials),
    );
    judged(
        ".envrc .envrc.local #.env# .env-prod .env_local .flaskenv token.json key.properties
         serviceAccountKey.json accessKeys.csv env.sh local_settings.py passwords.md cookies.txt",
        Some(Likeness::Ambiguous),
    );
    judged(
        "local.settings.json auth.json .yarnrc.yml mise.local.toml .sentryclirc database.yml
         docker-compose.override.yml .mcp.json launch.json values-prod.yaml",
        Some(Likeness::Settings),
    );
    judged(
        "token.rs credentials.py Secrets.swift env.d.ts config.php db.properties client.ovpn",
        Some(Likeness::Code),
    );
    judged(
        "tokenizer_config.json k3s.yaml README .Renviron design-tokens.json",
        Some(Likeness::Data),
    );
    judged("main.rs keyboard.js logo.png a.txt cache-key.txt junit.xml", None);
}
