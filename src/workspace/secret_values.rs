//! Picks the values out of a secret file, so that they can be masked wherever they turn up.
//!
//! Such files come in a dozen formats. Nearly all are JSON, or have one setting to a line.

use bstr::ByteSlice;
use serde_json::Value;
use vouchsafe_policy::is_secret_name;

/// A larger file is no list of credentials that a person wrote.
pub const MAX_READ: u64 = 1 << 20;

/// What people put in place of a password on their own machine. Code is full of these words.
#[rustfmt::skip]
const STOCK: [&str; 14] = [
    "password", "postgres", "postgresql", "changeme", "localhost", "development", "production",
    "authorization", "minioadmin", "keycloak", "disabled", "true", "false", "null",
];

struct Setting {
    /// Empty for a line that is only a value.
    name: String,
    value: String,
}

pub fn holds_a_credential(bytes: &[u8]) -> bool {
    settings(bytes).iter().any(|it| {
        is_secret_name(&it.name) && !it.value.is_empty() && !it.is_ordinary() || it.has_a_login()
    })
}

/// A file that is in git anyway is not searched for the lines of keys, of which tests have thousands.
pub fn secret_values(bytes: &[u8], is_tracked: impl FnOnce() -> bool) -> Vec<String> {
    if bytes.contains_str("-----BEGIN ") && is_tracked() {
        return Vec::new();
    }
    let all = settings(bytes);
    // `POSTGRES_PASSWORD=shop_dev` beside `POSTGRES_DB=shop_dev` is a name like any other.
    let is_also_a_name = |value: &str| {
        all.iter().any(|it| it.value == value && !is_secret_name(&it.name) && it.is_plain_words())
    };
    let secret = all.iter().filter(|it| match is_secret_name(&it.name) {
        _ if it.is_ordinary() => false,
        true => !is_also_a_name(&it.value),
        false => !it.value.starts_with('/') && (it.name.is_empty() || !it.is_plain_words()),
    });
    secret.map(|it| it.value.clone()).collect()
}

impl Setting {
    /// Whether it is no secret, whatever its name.
    fn is_ordinary(&self) -> bool {
        let value = &self.value;
        let after_scheme = value.split_once("://").map(|(_, rest)| rest.trim_end_matches('/'));
        let is_bare_address = after_scheme.is_some_and(|it| !it.contains(['/', '@', '?']));
        is_bare_address
            || value.starts_with("${")
            || value.starts_with(['{', '[']) && value.len() <= 2
            || STOCK.iter().any(|word| value.eq_ignore_ascii_case(word))
    }

    /// Such as `my-shop`, `us-east-1`, `20.11.0` or `My Shop`. Masking those would garble paths and code.
    fn is_plain_words(&self) -> bool {
        let is_word = |word: &str| {
            let digits = word.bytes().filter(u8::is_ascii_digit).count();
            let capitals = word.bytes().skip(1).filter(u8::is_ascii_uppercase).count();
            word.bytes().all(|it| it.is_ascii_alphanumeric()) && digits <= 1 && capitals == 0
        };
        let is_number =
            self.value.len() <= 15 && self.value.chars().all(|it| it.is_ascii_digit() || it == '.');
        is_number || self.value.split([' ', '-', '_', '.', '/', '@', ',']).all(is_word)
    }

    fn has_a_login(&self) -> bool {
        let authority = self.value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        authority.and_then(|it| it.rsplit_once('@')).is_some_and(|(login, _)| login.contains(':'))
    }
}

fn settings(bytes: &[u8]) -> Vec<Setting> {
    let mut found = Vec::new();
    let Ok(text) = crate::text::utf8(bytes) else { return found };
    match serde_json::from_str(text) {
        Ok(document @ (Value::Object(_) | Value::Array(_))) => walk("", &document, &mut found),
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
    found
}

fn walk(name: &str, value: &Value, found: &mut Vec<Setting>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(name, it)| walk(name, it, found)),
        Value::Array(items) => items.iter().for_each(|it| walk(name, it, found)),
        // Such a file is often a whole state, of which only some is secret.
        Value::String(text) if is_secret_name(name) || text.contains("://") => {
            found.push(Setting { name: name.to_owned(), value: text.clone() });
        }
        _ => {}
    }
}

fn of_line(line: &str) -> Option<Setting> {
    let setting = |name: &str, value: &str| {
        Some(Setting { name: name.to_owned(), value: unquoted(value).to_owned() })
    };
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
        _ => setting("", line),
    }
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    match text.chars().next().filter(|first| ['"', '\''].contains(first)) {
        Some(quote) => text[1..].rsplit_once(quote).map_or(&text[1..], |(inner, _)| inner),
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
        ] {
            assert_eq!(values(text), ["made-up-77"], "{text}");
        }
    }

    #[test]
    fn settings_that_code_and_paths_share_are_left() {
        let text = "APP_NAME=my-shop\nTITLE=\"My Little Shop\"\nREGION=us-east-1\nNODE=20.11.0\nEMPTY_SECRET=\n\
            NEXTAUTH_URL=http://localhost:3000/\nPOSTGRES_PASSWORD=postgres\nDB=shop_dev\n\
            DB_PASS=shop_dev\nCACHE=/var/cache/1234\nFROM=hello@example.com\n# A comment, in words.\n";
        assert_eq!(values(text), [""; 0]);
        assert!(!holds_a_credential(b"sdk.dir=/opt/sdk\npassword:\nuse_auth: true\n"));
        assert!(holds_a_credential(b"url: postgres://app:made-up@db/app\n"));
    }
}
