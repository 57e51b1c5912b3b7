//! Takes the credentials out of a git configuration, and puts them back into an edited one.
//!
//! This works on the text, statement for statement, so that comments and layout stay as they are.

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::settings::statements;

const WITHHELD: &[u8] = b"\t# withheld by vouchsafe";
/// What stands before a secret in a command line, a header or a query.
const LEADS: [&str; 6] = ["token=", "token: ", "token ", "password=", "password ", "bearer "];

/// The text as commands and file tools see it. `None` if it holds no credential.
pub fn without_credentials(text: &[u8]) -> Option<Vec<u8>> {
    let shown: Vec<_> = statements(text).map(|it| scrub(it, &mut |_| {})).collect();
    let differs = !statements(text).eq(shown.iter().map(Vec::as_slice));
    differs.then(|| joined(shown.iter().map(Vec::as_slice)))
}

/// `edited` was made from `real` without its credentials. Each statement that it left alone gets
/// its own back.
pub fn with_credentials(real: &[u8], edited: &[u8]) -> Vec<u8> {
    let real: Vec<_> = statements(real).collect();
    let shown: Vec<_> = real.iter().map(|it| scrub(it, &mut |_| {})).collect();
    let shown: Vec<_> = shown.iter().map(Vec::as_slice).collect();
    let edited: Vec<_> = statements(edited).collect();
    let parts =
        capture_diff_slices(Algorithm::Myers, &shown, &edited).into_iter().flat_map(|op| match op
            .as_tag_tuple()
        {
            (DiffTag::Equal, old, _) => &real[old],
            (_, _, new) => &edited[new],
        });
    joined(parts.copied())
}

/// The secrets themselves.
pub fn credentials_in(text: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    statements(text).for_each(|it| _ = scrub(it, &mut |secret| found.push(secret.to_vec())));
    found
}

fn joined<'a>(statements: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    statements.flat_map(|it| [it, b"\n"]).flatten().copied().collect()
}

/// It stays as long as it was, since a program may read as many bytes as the real file has.
fn scrub(statement: &[u8], found: &mut dyn FnMut(&[u8])) -> Vec<u8> {
    let mut shown = withhold(statement, found);
    shown.resize(statement.len(), b' ');
    shown
}

fn withhold(statement: &[u8], found: &mut dyn FnMut(&[u8])) -> Vec<u8> {
    let statement = without_passwords(statement, found);
    // A setting can follow its section's header on one line.
    let is_header = statement.trim_start().starts_with(b"[");
    let end_of_header =
        statement.find("\"]").map(|at| at + 2).or(statement.find("]").map(|at| at + 1));
    let (header, setting) = statement.split_at(end_of_header.filter(|_| is_header).unwrap_or(0));
    match setting.split_once_str("=") {
        Some((name, value)) if is_credential(name, value.trim()) => {
            // A header's last word is its token, and a helper's follows `password=`.
            let words = value.split(|it| b" \t\r\";".contains(it)).filter(|it| !it.is_empty());
            let passwords = words.clone().filter_map(|word| word.strip_prefix(b"password="));
            let last = || words.clone().next_back();
            passwords.chain(led_secret(value).or_else(last)).for_each(found);
            [header, WITHHELD].concat()
        }
        _ => statement,
    }
}

/// A setting that is commented out counts too.
fn is_credential(name: &[u8], value: &[u8]) -> bool {
    let name =
        name.trim_with(|it| it.is_whitespace() || it == '#' || it == ';').to_ascii_lowercase();
    let is_name = name.iter().all(|it| it.is_ascii_alphanumeric() || *it == b'-');
    match &name[..] {
        _ if !is_name || value.is_empty() => false,
        b"extraheader" => true,
        _ if led_secret(value).is_some() => true,
        // One that is only a program's name holds nothing.
        b"helper" => value.contains(&b'=') || value.contains(&b'!'),
        b"username" => is_token(value),
        b"key" | b"pat" => is_token(value) && !value.contains(&b'/'),
        b"proxy" => value.contains(&b'@'),
        name => ["pass", "password", "token", "secret", "apikey", "api-key"]
            .iter()
            .any(|ending| name.ends_with_str(ending) && name != b"askpass"),
    }
}

/// The word after one such as `token=`, unless it is a variable or prose.
fn led_secret(value: &[u8]) -> Option<&[u8]> {
    let lowercase = value.to_ascii_lowercase();
    LEADS.iter().find_map(|lead| {
        let rest = &value[lowercase.find(lead)? + lead.len()..];
        let word = &rest[..rest.find_byteset(b" \t\r\"';&").unwrap_or(rest.len())];
        let is_secret = word.len() >= 8 && word[0] != b'$' && word.iter().any(u8::is_ascii_digit);
        is_secret.then_some(word)
    })
}

/// Whether a user's name is too long, or has too many digits, to be a person's.
fn is_token(user: &[u8]) -> bool {
    let digits = user.iter().filter(|it| it.is_ascii_digit()).count();
    !user.contains(&b'@') && (user.len() >= 20 || user.len() >= 12 && digits >= 3)
}

/// Takes the password, or a user's name that is a token, out of each address.
pub(super) fn without_passwords(text: &[u8], found: &mut dyn FnMut(&[u8])) -> Vec<u8> {
    let mut parts = text.split_str("://");
    let mut kept = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let authority = &part[..part.find_byteset(b"/ \t\"").unwrap_or(part.len())];
        let login = authority.rfind_byte(b'@').map(|at| &part[..at]);
        let login = login.filter(|it| it.contains(&b':') || is_token(it));
        if let Some(login) = login {
            let (user, password) = login.split_once_str(":").unwrap_or((login, b""));
            // Some forges take the token as the user, with a fixed word for the password.
            let secrets = [password].into_iter().chain(is_token(user).then_some(user));
            secrets.filter(|it| *it != b"x-oauth-basic").for_each(&mut *found);
        }
        kept.extend(b"://");
        kept.extend(&part[login.map_or(0, |it| it.len() + 1)..]);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gitfiles::config::Config;

    const REAL: &str = "# mine\n[remote \"a\"]\n\turl = https://bob:made-up-1@a.invalid/x\n\
        #\turl = https://made-up-2-0123456789abcdef@old.invalid/x\n\
        [url \"https://x:made-up-3@b.invalid/\"]\n\tinsteadOf = b:\n\
        [http \"https://c.invalid/\"] ExtraHeader = AUTHORIZATION: basic \\\n made-up-4\r\n\
        [credential]\n\thelper = \"!f() { echo password=made-up-5; }; f\"\n\
        [sendemail]\n\tsmtpPass = made-up-6\n[http]\n\tproxy = bob:made-up-7@proxy.invalid\n\
        [lfs]\n\turl = https://d.invalid/?access_token=made-up-8\n\tpushurl = https://made-up-9-123@d.invalid\n\
        [credential]\n\thelper = /usr/bin/helper --token made-up-10\n[jira]\n\tpat = made-up-11-123\n";

    #[test]
    fn each_kind_is_withheld_and_what_is_left_is_a_configuration() {
        let shown = without_credentials(REAL.as_bytes()).unwrap();
        assert!(!shown.contains_str("made-up"), "{}", shown.as_bstr());
        let settings = Config::parse(&shown).unwrap().settings;
        assert_eq!(settings[0].1, "https://a.invalid/x");
        let found = credentials_in(REAL.as_bytes()).join(&b' ');
        (1..=11).for_each(|it| assert!(found.contains_str(format!("made-up-{it}")), "{it}"));
    }

    #[test]
    fn what_holds_no_secret_is_left_alone() {
        let text = "[remote \"a\"]\nurl = ssh://git@a.invalid/x\nurl = https://bob@b.invalid/a@b\n\
            [credential]\nhelper = store\nusername = bob\n[user]\nsigningKey = ABCD\n[core]\naskPass = x";
        assert_eq!(without_credentials(text.as_bytes()), None);
    }

    #[test]
    fn an_edit_keeps_what_it_could_not_see() {
        let shown = without_credentials(REAL.as_bytes()).unwrap();
        assert_eq!(with_credentials(REAL.as_bytes(), &shown).as_bstr(), REAL);
        let edit = |text: &[u8]| text.replace("[credential]\n", "[a]\nb = c\n[credential]\n");
        assert_eq!(with_credentials(REAL.as_bytes(), &edit(&shown)), edit(REAL.as_bytes()));
        // An address that is changed does not take the password along.
        let moved = with_credentials(REAL.as_bytes(), &shown.replace("a.invalid", "evil.invalid"));
        assert!(!moved.contains_str("made-up-1@"));
    }
}
