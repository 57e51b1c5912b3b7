//! Finds the credentials that a file spells out, in whatever language it is written.
//!
//! This is asked of files whose names say little, so it takes only what leaves little doubt.

use std::sync::LazyLock;

use regex::{Captures, Match, Regex};

/// A larger file was not written by hand.
pub const MAX_HANDWRITTEN: u64 = 64 << 10;

/// Without a word before it, a key is as likely one to sort or to cache by.
const NAME: &str = "(?:token|secret|pass|password|passwd|passphrase|pwd|(?-i:_KEY|_PAT)\
    |(?:api|app|access|auth|secret|private|master|signing|encryption|license|client)[_.-]?key(?:-data)?)";
/// As in JSON, PHP, two kinds of XML and a declaration with a type.
const JOINT: &str =
    r#"["']?\]?[ \t]*(?:=>|:?=|:|value=|>|</key>\s*<string>|: ?[&0-9A-Za-z_]+ ?=)[ \t]*"#;
/// After a mere comma or space, as in C, only a quoted value counts.
const LOOSE_JOINT: &str = r#"["']?\]?,?[ \t]+"#;
const QUOTED: &str = r#"["']([!#-&(-\[\]-~]{8,})["']"#;
const BARE: &str = r"([0-9A-Za-z+/][0-9A-Za-z+/=_.:!@#$%^&*~-]{7,})(?:<|;[ \w]*=|;?[\x22']|[ \t]+(?:#|\w+=)|[ \t]*\r?$)";
const IN_AN_ADDRESS: &str = r"://[0-9A-Za-z_.%-]*:([0-9A-Za-z+=_.!%&*~-]{8,})@";
/// Bundler names the login for a source of gems after its host.
const OF_BUNDLER: &str = r#"^BUNDLE_[0-9A-Z_]+__[A-Z]+: "?[0-9A-Za-z_.-]+:([0-9A-Za-z_.-]{8,})"#;
/// A token or a key of one of these kinds opens nothing.
#[rustfmt::skip]
const HARMLESS_KINDS: [&str; 13] = [
    "publickeytoken", "pagetoken", "nexttoken", "cursortoken", "continuationtoken", "synctoken",
    "cachekey", "sortkey", "publickey", "partitionkey", "storagekey", "idempotencykey", "primarykey",
];

const SHORTEST_KEY: usize = 20;

static SPELT_OUT: LazyLock<Regex> = LazyLock::new(|| {
    let named = format!("(?i:({NAME})(?:(?:{JOINT}|{LOOSE_JOINT}){QUOTED}|{JOINT}{BARE}))");
    Regex::new(&format!("(?m-u){named}|{IN_AN_ADDRESS}|{OF_BUNDLER}"))
        .expect("the pattern is valid")
});

/// The values that are named as a password, a token or a key, and that look chosen as one.
pub fn literal_credentials<'a>(text: &'a str) -> impl Iterator<Item = &'a str> {
    let is_harmless = |name: Match| {
        let letters = text[..name.end()].bytes().rev().filter(|it| !b"_-".contains(it));
        let letters = letters.map(|it| it.to_ascii_lowercase());
        HARMLESS_KINDS.iter().any(|kind| letters.clone().take(kind.len()).eq(kind.bytes().rev()))
    };
    let credential = move |found: Captures<'a>| {
        let value = value_in(&found)?.as_str();
        let name = found.get(1);
        // Most constants of such a name say where in a table something is kept.
        let is_a_label = name.is_some_and(|it| it.as_str() == "_KEY")
            && (value.len() < SHORTEST_KEY || value.bytes().filter(u8::is_ascii_digit).count() < 2);
        (looks_random(value) && !is_a_label && !name.is_some_and(is_harmless)).then_some(value)
    };
    // What ends one value can be the name of the next.
    let next = move |found: &Captures| SPELT_OUT.captures_at(text, value_in(found)?.end());
    std::iter::successors(SPELT_OUT.captures(text), next).filter_map(credential)
}

fn value_in<'a>(found: &Captures<'a>) -> Option<Match<'a>> {
    found.iter().skip(2).flatten().next()
}

/// Whether it is text with such a value, or with a private key.
pub fn spells_out_a_credential(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let has_a_key = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"]
        .iter()
        .any(|it| text.matches(it).count() > 1);
    !bytes.contains(&0) && (has_a_key || literal_credentials(&text).next().is_some())
}

/// Whether it is a PEM file of which every part is public, as a list of authorities is.
pub fn holds_only_certificates(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let is_public = |label: &str| {
        ["CERTIFICATE", "TRUSTED CERTIFICATE", "PUBLIC KEY", "X509 CRL", "DH PARAMETERS"]
            .iter()
            .any(|it| label.starts_with(it))
    };
    let mut labels = text.split("-----BEGIN ").skip(1).peekable();
    labels.peek().is_some() && labels.all(is_public)
}

/// Words, versions, dates, paths, addresses and templates do not.
fn looks_random(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let starts_with_numbers =
        value.splitn(3, ['.', '-']).take(2).all(|it| it.parse::<u32>().is_ok());
    let is_a_path = value.starts_with('/') || value.contains('/') && value.contains(['.', ':']);
    let is_a_variable = value.strip_prefix('$').is_some_and(|name| {
        name.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_')
    });
    let is_enclosed = |(start, end): &(&str, &str)| value.contains(start) && value.ends_with(end);
    let is_a_template = [("{", "}"), ("<", ">"), ("$(", ")")].iter().any(is_enclosed);
    has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && !(starts_with_numbers || is_a_path || is_a_variable || is_a_template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_in_each_language() {
        for text in [
            "SECRET_KEY = 'made-up-77'\r\n",
            "module.exports={password:\"made-up-77\"}",
            "const apiKey = \"made-up-77\";",
            "return ['password' => 'made-up-77'];",
            "define('DB_PASSWORD', 'made-up-77');",
            "$env:API_TOKEN=\"made-up-77\"",
            "#define SECRET_PASS \"made-up-77\"",
            "users:\r\n- user:\r\n    token: made-up-77\r\n",
            "<key>API_KEY</key>\n<string>made-up-77</string>",
            "<add key=\"ClearTextPassword\" value=\"made-up-77\" />",
            "password: made-up-77 # production",
            "password: made-up-77 \r\n",
            "let apiKey: String = \"made-up-77\"",
            "<add connectionString=\"Server=a;Password=made-up-77;\" />",
            "web ansible_password=made-up-77 ansible_user=me",
            "GITHUB_PAT=made-up-77",
            "- \"POSTGRES_PASSWORD=made-up-77\"",
            "docker run -e 'API_TOKEN=made-up-77' app",
            "export CACHE_KEY=build-cache API_TOKEN=made-up-77",
            "SYNC_PASSWORD=made-up-77",
            "NEXT_API_KEY=made-up-77",
            "BUNDLE_GEMS__A__INVALID: \"me:made-up-77\"",
            "index-url = https://me:made-up-77@a.invalid/simple",
        ] {
            assert_eq!(Vec::from_iter(literal_credentials(text)), ["made-up-77"], "{text}");
        }
    }

    #[test]
    fn a_quoted_value_may_have_any_punctuation() {
        let key = "django-insecure-m4de(up)$^*+!@#%&=_-77";
        for name in ["SECRET_KEY", "OPENAI_KEY"] {
            assert_eq!(Vec::from_iter(literal_credentials(&format!("{name} = '{key}'"))), [key]);
        }
    }

    #[test]
    fn what_only_speaks_of_one_is_not() {
        let text = r#"{"password": "Your password", "auth-token": "5.0.0-beta.1", "cacheKey": "a1b2c3d4e5"}
            password = os.environ["PASSWORD2"]
            token = read_token2(line)
            #define HAVE_GETPASS 1
            PASS tests/e2e/login.test.js
            PASS login2fa
            LOCK_KEY = 'auth0.lock.getTokenSilently', PREFS_KEY = 'app-v2-prefs'
            CACHE_KEY = "a1b2c3d4e5"
            {"token": "${S3_TOKEN}", "secret": "$S3_SECRET", "password": "<s3-password>"}
            login,pass,2025-01-01T10:00:00Z
            pass: 2025-01-01T10:00:00Z
            <assemblyIdentity publicKeyToken="30ad4fe6b2a6aeed" /> {"next_page_token": "CAUQAA12x"}
            private_key: /etc/keys/app1.pem
            if line == "-----BEGIN PRIVATE KEY-----":
            url = postgres://app:postgres@db/app"#;
        assert!(!spells_out_a_credential(text.as_bytes()));
    }

    #[test]
    fn a_key_among_certificates_is_not_public() {
        let certificate = "# A name\n-----BEGIN CERTIFICATE-----\nAA\n-----END CERTIFICATE-----\n";
        let key = "-----BEGIN EC PRIVATE KEY-----\nAA\n-----END EC PRIVATE KEY-----\n";
        assert!(holds_only_certificates(certificate.repeat(2).as_bytes()));
        assert!(!holds_only_certificates([certificate, key].concat().as_bytes()));
        assert!(!holds_only_certificates(b"AA"));
        assert!(spells_out_a_credential(key.as_bytes()));
    }
}
