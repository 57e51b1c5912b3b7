//! Tokens are built from pieces, so that no scanner takes this file for a leak.

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use vouchsafe_journal::Hash;
use vouchsafe_policy::AbsPath;

use super::*;

const KEY: &str = "made-up-key-c3a870";

struct Fixture {
    masker: Masker,
}

struct OneKey([String; 1]);

impl ProviderKeys for OneKey {
    fn variables(&self) -> &[String] {
        &self.0
    }

    fn take_new(&self, take: &mut dyn FnMut(&str)) {
        take(KEY);
    }
}

fn fixture() -> Fixture {
    let variables = [
        ("OPENAI_API_KEY", KEY),
        ("PHRASE", "two \"words\" 42\r\nsecond-line-9"),
        ("STAGE", "production"),
        ("JAVA_HOME", "/usr/lib/jvm/default"),
        ("DB_PASS", "variable"),
    ];
    // No key can be kept there, so each fixture has its own.
    let path = AbsPath::new("/dev/null").unwrap();
    let env = Env(variables.map(|(name, value)| (name.into(), value.into())).into());
    let masker = Masker::new(
        &env,
        &Dirs { home: path.clone(), config: path.clone(), state: path },
        OneKey([variables[0].0.into()]),
    );
    variables[1..].iter().for_each(|(name, _)| masker.add_variable(name));
    Fixture { masker }
}

impl Fixture {
    fn mask(&self, text: &str) -> String {
        self.masker.mask_text(text.to_owned(), Audience::Model)
    }
}

fn noise(length: usize) -> String {
    let digests = (0..length as u64).map(|n| BASE64_STANDARD.encode(Hash::of(&n.to_le_bytes()).0));
    digests.collect::<String>().chars().filter(char::is_ascii_alphanumeric).take(length).collect()
}

/// Text with a secret in it, the secret and its kind.
fn samples() -> Vec<(String, String, &'static str)> {
    let tokens = [
        ("sk-ant-api03-", 90, "anthropic"),
        ("sk-proj-", 80, "openai"),
        ("sk-", 48, "api-key"),
        ("sk-or-v1-", 64, "openrouter"),
        ("ghp_", 36, "github"),
        ("github_pat_", 82, "github"),
        ("glpat-", 20, "gitlab"),
        ("AKIA", 16, "aws"),
        ("xoxb-1234567-", 30, "slack"),
        ("sk_live_", 24, "stripe"),
        ("AIza", 35, "google"),
        ("npm_", 36, "npm"),
        ("pypi-AgEI", 80, "pypi"),
        ("hf_", 34, "hugging-face"),
        ("eyJhbGciOiJ9.e30.", 60, "jwt"),
    ];
    let framed = [
        ("aws_secret_access_key = ", 40, "", "aws"),
        ("{\"SecretAccessKey\": \"", 40, "\"}", "aws"),
        ("-H 'Authorization: Bearer ", 24, "'", "bearer"),
        ("postgres://app:", 12, "@db.example/main", "password"),
        ("redis://:", 9, "@cache:6379", "password"),
    ];
    let tokens = tokens
        .map(|(start, length, kind)| (format!("T={start}{}.", noise(length)), noise(length), kind));
    let framed = framed.map(|(before, length, after, kind)| {
        (format!("{before}{}{after}", noise(length)), noise(length), kind)
    });
    tokens.into_iter().chain(framed).collect()
}

fn key_block(between: &str) -> (String, Vec<String>) {
    let lines: Vec<_> =
        noise(280).as_bytes().chunks(64).map(|it| it.to_str().unwrap().to_owned()).collect();
    let edge = |which| format!("-----{which} RSA {} KEY-----", "PRIVATE");
    ([edge("BEGIN"), lines.join(between), edge("END")].join(between), lines)
}

#[test]
fn well_known_shapes_are_masked_once_and_come_back_whole() {
    let it = fixture();
    for (text, secret, kind) in samples() {
        for before in ["", "é ", "\\n", "\x1b[31m", "-"] {
            let text = format!("{before}{}", text.trim_start_matches("T="));
            let masked = it.mask(&text);
            assert!(masked.contains(&format!("secret:{kind}:")), "{text} gave {masked}");
            assert!(
                !masked.contains(&secret[..6]) && !masked.contains(&secret[secret.len() - 6..])
            );
            assert_eq!(it.mask(&masked), masked);
            assert_eq!(
                it.masker.unmask(masked.as_bytes(), text.as_bytes()).unwrap(),
                text.as_bytes()
            );
        }
    }
}

#[test]
fn ordinary_code_and_stand_ins_are_left_alone() {
    let it = fixture();
    let encoded = format!("task-{} {}AKIA{} ASIA{}", noise(48), noise(9), noise(16), noise(30));
    let stand_ins = format!("ghp_{} AKIA{}EXAMPLE", "x".repeat(36), noise(9));
    for text in [
        "sk-learn-is-not-a-key-however-long-its-name-may-grow npm_config_registry hf_hub_download",
        "https://example.com:8080/a@b git@example.com:a/b ssh://git@example.com:22/a",
        "postgres://user:password@db postgres://postgres:postgres@db mysql://u:${PASS}@db",
        "f'amqp://{user}:{secret}@{host}' \"ftp://%s:%s@%s\" http://a:$TOKEN@b http://a:****@b",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE _authToken=process.env.NPM_AUTH_TOKEN",
        "aws_secret_access_key=self.settings.credentials.aws_secret_access_key_of_the_account",
        concat!("if text.starts_with(\"-----BEGIN PRIVATE", " KEY-----\") { parse_pkcs8(text) }"),
        "production /usr/lib/jvm/default",
        &format!("-----BEGIN CERTIFICATE-----\n{}\n", noise(64)),
        &encoded,
        &stand_ins,
    ] {
        assert_eq!(it.mask(text), text);
    }
}

#[test]
fn a_private_key_is_masked_line_by_line_however_it_is_laid_out() {
    let it = fixture();
    for between in ["\n", "\r\n", "\\n", "\n    ", "\\n\" +\n  \"", " ", "\nconfig/keys.yml:12:"] {
        let (block, lines) = key_block(between);
        for text in [&block[..], &block[..block.len() * 2 / 3]] {
            let masked = it.mask(text);
            assert!(lines.iter().all(|line| !masked.contains(&line[..20])), "{masked}");
            assert_eq!(masked.lines().count(), text.lines().count());
        }
    }
}

#[test]
fn configured_values_are_masked_and_the_override_keeps_only_provider_keys_so() {
    let it = fixture();
    let rest = format!(
        "two \"words\" 42 | two \\\"words\\\" 42 | second-line-9 | variable | {}",
        samples()[4].0
    );
    let masked = it.mask(&format!("{KEY} {rest}"));
    assert_eq!(masked.matches("[masked-secret:").count(), 6, "{masked}");
    assert_eq!(it.mask(&masked), masked);
    it.masker.lift(true);
    assert_eq!(it.mask(&format!("{KEY} {rest}")), format!("{} {rest}", it.mask(KEY)));
    assert_ne!(it.mask(KEY), KEY);
    assert_eq!(it.masker.mask_text(format!("{KEY} {rest}"), Audience::Record), masked);
}

#[test]
fn another_installation_has_other_placeholders() {
    assert_ne!(fixture().mask(KEY), fixture().mask(KEY));
}

#[test]
fn a_damaged_or_foreign_placeholder_is_refused_unless_the_file_had_it() {
    let it = fixture();
    let old = format!("key = {KEY}\n");
    let foreign = it.mask(&samples()[0].0);
    let masked = it.mask(&old);
    let edits = [("masked", "x"), ("provider", "p"), ("]", ")"), ("[", ""), ("key:", "key:0")];
    for new in edits.map(|(from, to)| masked.replace(from, to)).iter().chain([&foreign]) {
        assert!(it.masker.unmask(new.as_bytes(), old.as_bytes()).is_err(), "{new}");
    }
    let notes = format!("{foreign} and more");
    assert_eq!(it.masker.unmask(notes.as_bytes(), foreign.as_bytes()).unwrap(), notes.as_bytes());
}

#[test]
fn a_stream_holds_back_nothing_that_cannot_be_a_secret() {
    let it = fixture();
    for text in ["Enter your choices", ">>> ", "日本語", "working...", "see http://a.example/b"]
    {
        assert_eq!(it.masker.stream().push(text.as_bytes()), text.as_bytes());
    }
}

proptest! {
    #[test]
    fn a_stream_gives_what_the_whole_text_would(
        chosen in prop::collection::vec((0..24_usize, "[ \n]|\r\n| é "), 1..6),
        size in 1..90_usize,
    ) {
        let it = fixture();
        let mut pieces: Vec<_> = samples().into_iter().map(|(text, ..)| text).collect();
        pieces.extend([key_block("\n").0, key_block("\\n").0, KEY.into(), "two \"words\" 42".into()]);
        let text: String = chosen.iter().flat_map(|(n, gap)| [pieces[*n].as_str(), gap]).collect();
        let mut stream = it.masker.stream();
        let mut streamed: Vec<u8> = text.as_bytes().chunks(size).flat_map(|it| stream.push(it)).collect();
        streamed.extend(stream.finish());
        prop_assert_eq!(String::from_utf8(streamed).unwrap(), it.mask(&text));
    }

    #[test]
    fn any_mixture_of_anchors_comes_back_whole(
        text in "(://|@|:|-----BEGIN |PRIVATE KEY|-----|sk-|_authToken|\\\\|\n|é|[a-zA-Z0-9]{1,45}){0,30}",
    ) {
        let it = fixture();
        let masked = it.mask(&text);
        prop_assert_eq!(it.masker.unmask(masked.as_bytes(), text.as_bytes()).unwrap(), text.as_bytes());
    }
}
