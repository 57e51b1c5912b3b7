//! Picks the values out of a secret file, so that they can be masked wherever they turn up.
//!
//! Such files come in a dozen formats. Nearly all are JSON, or have one setting to a line.

use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Regex;
use serde_json::Value;
use vouchsafe_policy::{is_secret_name, literal_credentials, names_the_secret_itself};

/// A larger file is no list of credentials that a person wrote.
pub const MAX_READ: u64 = 1 << 20;

const KEYSTORES: [&str; 4] = ["p12", "pfx", "jks", "keystore"];
/// How a blob begins that git-crypt has encrypted.
const OF_GIT_CRYPT: &[u8] = b"\0GITCRYPT\0";

/// What people put in place of a password on their own machine. Code is full of these words.
#[rustfmt::skip]
const STOCK: [&str; 20] = [
    "password", "postgres", "postgresql", "changeme", "changethis", "changeit",
    "localhost", "development", "production",
    "authorization", "minioadmin", "keycloak", "disabled", "true", "false", "null", "y", "n",
    "yes", "no",
];

/// A name and a value as PHP, C and XML write them.
static IN_CODE: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#"define\(\s*['"](\w+)['"]\s*,\s*['"]([^'"]+)"#, r#"#define\s+(\w+)\s+"([^"]+)"#,
        r"<(\w+)>([^<]+)</", r#"<\w+ name="([\w.-]+)">([^<]+)</"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});
/// A password within an address or a connection string, or a token that stands for an address's user.
static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"://[^/:@\s]*:([^/\s]+)@|(?i-u:\b(?:password|pwd))=([^;&\s]+)|://([0-9A-Za-z]{20,})@",
    )
    .expect("the pattern is valid")
});

/// A name and a value among others on a line, as in an address's query or an inline table.
static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?-u:\b)([A-Za-z_][0-9A-Za-z_-]*)"?\s*=\s*(?:"([^"]+)"|'([^']+)'|([^\s"'&;,}]+))"#,
    )
    .expect("the pattern is valid")
});
/// The password in a line of `.pgpass`, the token that ends a webhook's address, and a cookie in a jar.
static AT_THE_END: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[^:\s]+:(?:[0-9]+|\*):[^:\s]+:[^:\s]+:(\S+)$|://\S*hook\S*/([0-9A-Za-z_-]{16,})$|\t(?:TRUE|FALSE)\t.*\t(\S{16,})$")
        .expect("the pattern is valid")
});

struct Setting {
    /// Empty for a line that is only a value.
    name: String,
    value: String,
}

/// Whether a setting in it is named like a secret, and has a value that could be one.
pub fn holds_a_credential(bytes: &[u8]) -> bool {
    settings(bytes).iter().any(|it| is_secret_name(&it.name) && it.is_secret())
}

/// Whether anything in it could be a secret, under whatever name.
pub fn holds_a_secret_value(bytes: &[u8]) -> bool {
    settings(bytes).iter().any(Setting::is_secret)
}

/// What a version of a secret file tells that the committed ones do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addition {
    Nothing,
    /// Something that could be a secret.
    Secret,
    /// With little doubt: a key, or a value that is named like a secret.
    Credential,
}

impl Addition {
    /// `bytes` is `None` for a version that is too large to read.
    pub fn of(path: &Path, bytes: Option<&[u8]>, committed: &[Vec<u8>]) -> Self {
        let is_a_keystore =
            path.extension().is_some_and(|it| KEYSTORES.iter().any(|ending| it == *ending));
        let text = match bytes {
            Some(bytes) if bytes.starts_with(OF_GIT_CRYPT) => return Self::Nothing,
            Some(bytes) if !bytes.contains(&0) => bytes,
            _ if is_a_keystore => return Self::Credential,
            _ => return Self::Secret,
        };
        let known: Vec<_> = committed.iter().flat_map(|it| secret_values(it, || false)).collect();
        let mut new = secret_values(text, || false);
        new.retain(|it| !known.contains(it));
        let is_named = |it: &Setting| is_secret_name(&it.name) && new.contains(&it.value);
        match () {
            () if new.is_empty() => Self::Nothing,
            () if text.contains_str("PRIVATE KEY") || settings(text).iter().any(is_named) => {
                Self::Credential
            }
            () => Self::Secret,
        }
    }
}

/// A file that is in git anyway is not searched for the lines of keys, of which tests have thousands.
pub fn secret_values(bytes: &[u8], is_tracked: impl FnOnce() -> bool) -> Vec<String> {
    if bytes.contains_str("-----BEGIN ") && is_tracked() {
        return Vec::new();
    }
    let all = settings(bytes);
    // `POSTGRES_PASSWORD=shop_dev` beside `POSTGRES_DB=shop_dev` is a name like any other.
    let is_also_a_name = |value: &str| {
        let names_a_thing = |name: &str| {
            let name = name.to_ascii_uppercase();
            ["DB", "DATABASE", "USER", "NAME"].iter().any(|ending| name.ends_with(ending))
        };
        all.iter().any(|it| it.value == value && names_a_thing(&it.name) && it.is_plain_words())
    };
    let secret = all.iter().filter(|it| it.is_secret() && !is_also_a_name(&it.value));
    secret.map(|it| it.value.clone()).collect()
}

impl Setting {
    fn is_secret(&self) -> bool {
        !self.is_ordinary()
            && (names_the_secret_itself(&self.name)
                || !self.value.starts_with('/') && !self.is_plain_words())
    }

    /// Whether it is no secret, whatever its name.
    fn is_ordinary(&self) -> bool {
        let value = &self.value;
        let after_scheme = value.split_once("://").map(|(_, rest)| rest.trim_end_matches('/'));
        let is_bare_address = after_scheme.is_some_and(|it| !it.contains(['/', '@', '?']));
        let is_template = ["${", "$(", "{{", "<"].iter().any(|start| value.starts_with(start));
        let is_file_name = [".pem", ".key", ".json", ".p12"].iter().any(|it| value.ends_with(it));
        is_bare_address
            || is_template
            || is_file_name && self.is_plain_words()
            || value.trim_matches(['{', '}', '[', ']']).is_empty()
            || STOCK.iter().any(|word| value.eq_ignore_ascii_case(word))
    }

    /// Such as `my-shop`, `us-east-1`, `3.12-slim`, `db:5432` or `My Shop`. Masking those would
    /// garble paths and code.
    fn is_plain_words(&self) -> bool {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
        let is_word = |word: &str| {
            let digits = word.bytes().filter(u8::is_ascii_digit).count();
            let capitals = word.bytes().skip(1).filter(u8::is_ascii_uppercase).count();
            word.bytes().all(|it| it.is_ascii_alphanumeric()) && digits <= 1 && capitals <= 3
        };
        let rest = match self.value.rsplit_once(':') {
            Some((host, port)) if port.len() <= 5 && is_number(port) => host,
            _ => &self.value,
        };
        let (version, suffix) = rest.split_once('-').unwrap_or((rest, ""));
        let is_version = version.len() <= 15 && version.split('.').all(is_number);
        let rest = if is_version { suffix } else { rest };
        rest.split([' ', '-', '_', '.', '/', '@', ',', ':']).all(is_word)
    }

    /// Its value as a program gets it, and the secrets that are only a part of that.
    fn inner_settings(&self) -> Vec<Self> {
        let inline = INLINE.captures_iter(&self.value).filter_map(|found| {
            let value = found.iter().skip(2).flatten().next()?.as_str().to_owned();
            let setting = Self { name: found[1].to_owned(), value };
            // There are keys to sort and to cache by.
            let is_a_name =
                setting.name.to_ascii_lowercase().ends_with("key") && setting.is_plain_words();
            (names_the_secret_itself(&setting.name) && !is_a_name).then_some(setting)
        });
        let mut inner: Vec<_> = inline.collect();
        // As in `export A=1 B=2`.
        let first = self
            .value
            .split_once(' ')
            .filter(|(_, rest)| INLINE.find(rest).is_some_and(|it| it.start() == 0));
        let unescaped = self.value.contains("\\\"").then(|| self.value.replace("\\\"", "\""));
        let own = first.map(|(first, _)| first.to_owned()).into_iter().chain(unescaped);
        inner.extend(own.map(|value| Self { name: self.name.clone(), value }));
        inner.extend(self.embedded_password());
        inner
    }

    fn embedded_password(&self) -> Option<Self> {
        let found = EMBEDDED.captures(&self.value).or_else(|| AT_THE_END.captures(&self.value))?;
        let value = found.iter().skip(1).flatten().next()?.as_str().to_owned();
        let password = Self { name: "password".to_owned(), value };
        let is_a_route =
            self.value.contains("://") && self.value.ends_with(&format!("/{}", password.value));
        (!is_a_route || !password.is_plain_words()).then_some(password)
    }
}

fn settings(bytes: &[u8]) -> Vec<Setting> {
    let mut found = Vec::new();
    let Ok(text) = vouchsafe_common::text::utf8(bytes) else { return found };
    match serde_json::from_str(text) {
        Ok(document @ (Value::Object(_) | Value::Array(_))) => walk("", &document, 0, &mut found),
        _ => {
            let mut is_in_certificate = false;
            for line in text.lines().map(str::trim) {
                if line.starts_with("-----") {
                    is_in_certificate = line.starts_with("-----BEGIN") && !line.contains("PRIVATE");
                } else if !is_in_certificate {
                    found.extend(of_line(line));
                }
            }
        }
    }
    // A file that is one word, as `.vault_pass` is, is that secret.
    if let [only] = &mut found[..]
        && only.name.is_empty()
    {
        only.name = "secret".to_owned();
    }
    let is_new = |value: &&str| !found.iter().any(|it| it.value == *value);
    let in_code: Vec<_> = literal_credentials(text).filter(is_new).map(str::to_owned).collect();
    found.extend(in_code.into_iter().map(|value| Setting { name: "secret".to_owned(), value }));
    let embedded: Vec<_> = found.iter().flat_map(Setting::inner_settings).collect();
    found.extend(embedded);
    found
}

fn walk(name: &str, value: &Value, depth: usize, found: &mut Vec<Setting>) {
    // Such a file is often a whole state, of which only some is secret. A person's own list is flat.
    let is_like_a_token = |text: &str| {
        let is_random = |run: &str| run.len() >= 16 && run.contains(|it: char| it.is_ascii_digit());
        depth <= 2
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
            && text.split(['-', '_']).any(is_random)
    };
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(name, it)| walk(name, it, depth + 1, found))
        }
        Value::Array(items) => items.iter().for_each(|it| walk(name, it, depth + 1, found)),
        Value::String(text)
            if is_secret_name(name)
                || is_like_a_token(text)
                || text.contains("://")
                || EMBEDDED.is_match(text) =>
        {
            found.push(Setting { name: name.to_owned(), value: text.clone() });
        }
        _ => {}
    }
}

fn of_line(line: &str) -> Option<Setting> {
    let setting = |name: &str, value: &str| {
        Some(Setting { name: name.to_owned(), value: unquoted(value).to_owned() })
    };
    let may_be_code = line.contains("define") || line.contains("</");
    if may_be_code && let Some(found) = IN_CODE.iter().find_map(|it| it.captures(line)) {
        return setting(&found[1], &found[2]);
    }
    let is_comment = line.starts_with(['#', ';']);
    let line = line.trim_start_matches(['#', ';', '-', ' ']).trim_start_matches("export ");
    // A name such as npm's `//host/:_authToken` can have a colon in it.
    let at_colon = line.split_once(": ").filter(|(name, _)| !name.contains('='));
    match at_colon.or(line.split_once('=')) {
        // Base64 ends in this sign too.
        Some((name, value)) if !value.trim_matches('=').is_empty() => {
            let name = unquoted(name);
            (!name.contains(' ')).then(|| setting(name, value))?
        }
        _ if is_comment => None,
        _ if line.contains(' ') => {
            let mut words = line.split_whitespace().skip_while(|word| *word != "password");
            setting(words.next()?, words.next()?)
        }
        // A line that is only a name, or opens a section, holds nothing.
        _ if line.ends_with(':') || line.starts_with(['[', '<']) => None,
        _ if line.ends_with('=') && line.len() < 40 => None,
        // It may be the last line of a value in quotes.
        _ => setting("", line.trim_end_matches(['"', '\''])),
    }
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    match text.chars().next().filter(|first| ['"', '\''].contains(first)) {
        Some(quote) => {
            let inner = &text[1..];
            let mut ends = inner.match_indices(quote).map(|(at, _)| at);
            &inner[..ends.find(|at| !inner[..*at].ends_with('\\')).unwrap_or(inner.len())]
        }
        None => text.split(" #").next().unwrap_or(text).trim_end(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<String> {
        secret_values(text.as_bytes(), || false)
    }

    #[test]
    fn the_value_is_found_in_each_format() {
        for text in [
            "\u{feff}export DB_PASSWORD=\"made-up-77\" # local\r\n",
            "PW=made-up-77",
            "# ANY = made-up-77",
            "db:\n  password: 'made-up-77'\n",
            "{\"a\":[{\"client_secret\":\"made-up-77\",\"kind\":\"aws_instance\"}]}",
            "//registry.invalid/:_authToken=made-up-77",
            "machine a.invalid login bob password made-up-77",
            "[default]\nmade-up-77\n",
            "A_SECRET=\"made-up-77\" # the \"real\" one",
            "DATABASE_URL=mysql://app:made-up-77@db/app",
            "{\"Default\":\"Server=db;Password=made-up-77;\"}",
            "<?php\ndefine( 'DB_PASSWORD', 'made-up-77' );",
            "#define WIFI_PASS \"made-up-77\"",
            "<server>\n<password>made-up-77</password>",
            "<string name=\"api_key\">made-up-77</string>",
            "db:5432:shop:bob:made-up-77",
            "export A=1 Y_TOKEN=made-up-77",
            "export X_TOKEN=made-up-77 B=2",
            "db = { password = \"made-up-77\", user = \"x\" }",
            "URL=https://a.invalid/v1?api_key=made-up-77&page=2",
            "const apiKey = \"made-up-77\";",
            "A_KEY=\"first-part-1234\nmade-up-77\"",
        ] {
            assert_eq!(values(text).last().unwrap(), "made-up-77", "{text}");
        }
    }

    #[test]
    fn so_is_one_that_is_escaped_or_ends_a_webhooks_address() {
        assert_eq!(values(r#"A_KEY="made\"up-77""#).last().unwrap(), "made\"up-77");
        let found = values("ALERTS=https://hooks.a.invalid/services/T0/made0up0token0000077");
        assert_eq!(found.last().unwrap(), "made0up0token0000077");
    }

    #[test]
    fn so_is_a_token_that_nothing_names_as_one() {
        let token = "made0up0token0000077";
        assert_eq!(
            values(&format!(r#"{{"openai": "{token}", "app": "my-app-uploads-2024"}}"#)),
            [token]
        );
        assert_eq!(values(&format!("DSN=https://{token}@a.invalid/1")).last().unwrap(), token);
    }

    #[test]
    fn a_plain_word_within_a_value_is_left() {
        let text = "A=https://a.invalid/webhooks/payment-notifications\nB=https://a.invalid/?sort_key=created_at";
        assert!(values(text).iter().all(|it| it.starts_with("https")));
    }

    #[test]
    fn settings_that_code_and_paths_share_are_left() {
        let text = "APP_NAME=my-shop\nTITLE=\"My Little Shop\"\nREGION=us-east-1\nNODE=20.11.0\nEMPTY_SECRET=\n\
            NEXTAUTH_URL=http://localhost:3000/\nPOSTGRES_PASSWORD=postgres\nDB=shop_dev\n\
            DB_PASS=shop_dev\nCACHE=/var/cache/1234\nFROM=hello@example.com\n# A comment, in words.\n\
            TOKEN_TYPE=access_token\nAUTH_TOKEN_URL=/login/access-token\nREDIS=localhost:6379\n\
            PROJECT=\"A FastAPI Project\"\nPYTHON=3.12.10-slim\nMODULE=app.main:app\nhello_world\n\
            SIG_KEY=certs/signing_key.pem\npassword: <%= ENV[\"DB_PASSWORD\"] %>\n";
        assert_eq!(values(text), [""; 0]);
        assert!(!holds_a_credential(b"sdk.dir=/opt/sdk\npassword:\nuse_auth: true\n"));
        assert!(holds_a_credential(b"url: postgres://app:made-up@db/app\n"));
    }

    #[test]
    fn a_version_adds_a_credential_only_where_there_is_little_doubt() {
        let committed = "POSTGRES_DB=shop_dev\nPOSTGRES_PASSWORD=shop_dev\n";
        let with = |more: &str| format!("{committed}{more}");
        let cases = [
            (".env", with("PORT=3000"), Addition::Nothing),
            (".env", with("https://example.com/v2/a1b2c3"), Addition::Secret),
            (".env", with("API_TOKEN=made-up-88bbb"), Addition::Credential),
            (".env", "\0GITCRYPT\0sealed".to_owned(), Addition::Nothing),
            ("talk.key", "PK\0".to_owned(), Addition::Secret),
            ("release.p12", "0\0".to_owned(), Addition::Credential),
        ];
        for (name, text, expected) in cases {
            let found = Addition::of(name.as_ref(), Some(text.as_bytes()), &[committed.into()]);
            assert_eq!(found, expected, "{text}");
        }
    }
}
