//! What a file's or a setting's name says about whether it holds a credential.
//!
//! No list of file names can be whole, so this goes by the words in a name. A word alone proves
//! little, and counts only for a file that git is told to ignore.

use std::ffi::OsStr;

/// How far a file's name suggests credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// It is named like settings, among which there may be one.
    Settings,
    Credentials,
}

#[rustfmt::skip]
const CREDENTIAL_WORDS: [&str; 24] = [
    "secret", "secrets", "credential", "credentials", "creds", "token", "tokens", "pass", "passwd",
    "password", "passwords", "key", "keys", "apikey", "apikeys", "keystore", "serviceaccount",
    "adminsdk", "kubeconfig", "dockercfg", "tfvars", "env", "envrc", "flaskenv",
];
#[rustfmt::skip]
const SETTING_WORDS: [&str; 12] = [
    "local", "auth", "settings", "config", "appsettings", "database", "private", "vault", "account",
    "gradle", "application", "profiles",
];
/// The endings of files that hold data, and those that a copy of one is given.
#[rustfmt::skip]
const DATA_ENDINGS: [&str; 18] = [
    "json", "jsonc", "yaml", "yml", "toml", "properties", "ini", "cfg", "conf", "txt", "xml",
    "tfvars", "local", "bak", "old", "orig", "backup", "save",
];
/// Programs in which frameworks have people put their settings.
const SETTING_PROGRAMS: [&str; 5] =
    ["local_settings.py", "secrets.py", "secrets.sh", "secrets.h", "wp-config.php"];
const CODE_ENDINGS: [&str; 8] = ["js", "cjs", "mjs", "ts", "py", "rb", "php", "map"];

/// It is quick enough to ask of every name in a large tree.
pub fn likeness_of_file(name: &OsStr) -> Option<Likeness> {
    let name = name.to_str()?.trim_matches(['#', '~']);
    let is_hidden = name.starts_with('.');
    let ending = name.trim_start_matches('.').rsplit_once('.').map(|(_, ending)| ending);
    let is_data = match ending {
        None => true,
        // As in `.envrc.production`.
        Some(ending) if is_hidden => !is_among(ending, &CODE_ENDINGS),
        Some(ending) => is_among(ending, &DATA_ENDINGS),
    };
    if !is_data {
        return is_among(name, &SETTING_PROGRAMS).then_some(Likeness::Settings);
    }
    let likeness = |word: &str| {
        let is_dotfile_of_a_tool = is_hidden && (word.ends_with("rc") || word.ends_with("cfg"));
        match () {
            () if is_among(word, &CREDENTIAL_WORDS) => Some(Likeness::Credentials),
            () if is_among(word, &SETTING_WORDS) || is_dotfile_of_a_tool => {
                Some(Likeness::Settings)
            }
            () => None,
        }
    };
    name.split(|it: char| !it.is_ascii_alphabetic()).filter_map(likeness).max()
}

/// Whether a directory of this name is for credentials, whatever its files are called.
pub fn is_directory_of_credentials(name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default().trim_start_matches('.');
    is_among(name, &["secrets", "credentials"])
}

/// Whether a variable or a setting of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|it: char| !it.is_ascii_alphabetic());
    ["KEY", "TOKEN", "SECRET", "PASS", "AUTH"].iter().any(|part| name.contains(part))
        || words.any(|word| word == "PW" || word == "PWD")
}

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|known| word.eq_ignore_ascii_case(known))
}

#[test]
fn names_are_judged_by_their_words() {
    let judged = |names: &str, expected| {
        for name in names.split_whitespace() {
            assert_eq!(likeness_of_file(name.as_ref()), expected, "{name}");
        }
    };
    judged(
        ".envrc .envrc.local .env~ #.env# .env-prod .env_local .flaskenv terraform.tfvars
         prod.auto.tfvars Secrets.YAML .secrets kubeconfig .dockercfg client_secret_1.json
         token.json .vault_pass key.properties secrets.json.bak",
        Some(Likeness::Credentials),
    );
    judged(
        "local.settings.json auth.json .yarnrc.yml mise.local.toml .sentryclirc database.yml
         local_settings.py",
        Some(Likeness::Settings),
    );
    judged(
        "token.rs secret.o tokenizer.json keyboard.json env.d.ts .eslintrc.js README a.txt",
        None,
    );
}
