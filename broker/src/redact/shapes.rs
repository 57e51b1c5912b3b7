//! Finds what looks like a credential. One pass over the bytes, with tables that are built at
//! compile time, so that nothing is paid at start-up.

use std::ops::Range;

use bstr::ByteSlice;

use self::Rest::{Assigned, Header, KeyBlock, Password, Token};

struct Shape {
    /// At least three bytes.
    anchor: &'static str,
    kind: &'static str,
    rest: Rest,
}

enum Rest {
    /// The anchor starts a token: at least so many more letters, digits and these marks.
    Token(usize, &'static str),
    /// The anchor ends a name, whose value is at least so long.
    Assigned(usize),
    /// The same, where the anchor is the scheme of an `Authorization` header in any letter case.
    Header(usize),
    /// In `scheme://user:password@host`.
    Password,
    /// Each line of a private key is a secret of its own, so that lines keep their numbers.
    KeyBlock,
}

const fn shape(anchor: &'static str, kind: &'static str, rest: Rest) -> Shape {
    Shape { anchor, kind, rest }
}

/// Of two anchors at one place, the earlier is tried first.
const SHAPES: &[Shape] = &[
    shape("sk-ant-", "anthropic", Token(32, "-_")),
    shape("sk-or-", "openrouter", Token(32, "-")),
    shape("sk-proj-", "openai", Token(32, "-_")),
    shape("sk-svcacct-", "openai", Token(32, "-_")),
    shape("sk-admin-", "openai", Token(32, "-_")),
    shape("sk-", "api-key", Token(32, "")),
    shape("gsk_", "groq", Token(40, "")),
    shape("xai-", "xai", Token(40, "")),
    shape("hf_", "hugging-face", Token(34, "")),
    shape("ghp_", "github", Token(30, "")),
    shape("gho_", "github", Token(30, "")),
    shape("ghu_", "github", Token(30, "")),
    shape("ghs_", "github", Token(30, "")),
    shape("ghr_", "github", Token(30, "")),
    shape("github_pat_", "github", Token(50, "_")),
    shape("glpat-", "gitlab", Token(20, "-_.")),
    shape("glrt-", "gitlab", Token(20, "-_.")),
    shape("gldt-", "gitlab", Token(20, "-_.")),
    shape("glptt-", "gitlab", Token(20, "-_.")),
    shape("AKIA", "aws", Token(16, "")),
    shape("ASIA", "aws", Token(16, "")),
    shape("ecret_access_key", "aws", Assigned(40)),
    shape("ECRET_ACCESS_KEY", "aws", Assigned(40)),
    shape("ecretAccessKey", "aws", Assigned(40)),
    shape("aws_session_token", "aws", Assigned(100)),
    shape("AWS_SESSION_TOKEN", "aws", Assigned(100)),
    shape("AccountKey", "azure", Assigned(80)),
    shape("xoxb-", "slack", Token(24, "-")),
    shape("xoxp-", "slack", Token(24, "-")),
    shape("xoxa-", "slack", Token(24, "-")),
    shape("xoxe-", "slack", Token(24, "-")),
    shape("xapp-", "slack", Token(24, "-")),
    shape("hooks.slack.com/services/", "slack", Token(40, "/")),
    shape("sk_live_", "stripe", Token(20, "")),
    shape("sk_test_", "stripe", Token(20, "")),
    shape("rk_live_", "stripe", Token(20, "")),
    shape("whsec_", "stripe", Token(24, "+/=")),
    shape("AIza", "google", Token(35, "-_")),
    shape("ya29.", "google", Token(40, "-_.")),
    shape("GOCSPX-", "google", Token(24, "-_")),
    shape("npm_", "npm", Token(36, "")),
    shape("_authToken", "npm", Assigned(20)),
    shape("pypi-Ag", "pypi", Token(50, "-_")),
    shape("rubygems_", "rubygems", Token(48, "")),
    shape("dckr_pat_", "docker", Token(24, "-_")),
    shape("dop_v1_", "digitalocean", Token(64, "")),
    shape("shpat_", "shopify", Token(32, "")),
    shape("SG.", "sendgrid", Token(66, "-_.")),
    shape("hvs.", "vault", Token(80, "-_")),
    shape("AGE-SECRET-KEY-1", "age", Token(58, "")),
    shape("eyJhbGciOi", "jwt", Token(60, "-_.")),
    shape("eyJ0eXAiOi", "jwt", Token(60, "-_.")),
    shape("eyJraWQiOi", "jwt", Token(60, "-_.")),
    shape(": Bearer", "bearer", Header(20)),
    shape(": bearer", "bearer", Header(20)),
    shape(": BEARER", "bearer", Header(20)),
    shape(": Basic", "password", Header(12)),
    shape(": basic", "password", Header(12)),
    shape(": BASIC", "password", Header(12)),
    shape(crate::egress::PASSWORD_PREFIX, "proxy", Token(32, "")),
    shape("://", "password", Password),
    shape(KEY_HEADER, "private-key", KeyBlock),
];

const KEY_HEADER: &str = "-----BEGIN ";
/// No token, and no private key, is taken to be longer.
pub(super) const LONGEST: usize = 16 << 10;
/// The most bytes between a name and its value, and between two lines of a key.
const NEAR: usize = 160;

/// For each of an anchor's first three bytes, the shapes that have it there, as bits.
static STARTS: [[u64; 256]; 3] = {
    let mut table = [[0; 256]; 3];
    let mut n = 0;
    while n < 3 * SHAPES.len() {
        table[n % 3][SHAPES[n / 3].anchor.as_bytes()[n % 3] as usize] |= 1 << (n / 3);
        n += 1;
    }
    table
};

/// The next place, from `at` on, where an anchor may start, and the shapes that it may belong to.
fn candidate(text: &[u8], mut at: usize) -> Option<(usize, impl Iterator<Item = &'static Shape>)> {
    let [first, second, third] = &STARTS;
    while at + 2 < text.len() {
        let bits =
            first[text[at] as usize] & second[text[at + 1] as usize] & third[text[at + 2] as usize];
        if bits != 0 {
            let set = std::iter::successors(Some(bits), |it| Some(it & it.wrapping_sub(1)));
            let shapes = set.take_while(|it| *it != 0).map(|it| it.trailing_zeros() as usize);
            let anchored = move |it: &&Shape| text[at..].starts_with(it.anchor.as_bytes());
            return Some((at, shapes.map(|n| &SHAPES[n]).filter(anchored)));
        }
        at += 1;
    }
    None
}

/// Each secret's place and kind, in order.
pub(super) fn find(text: &[u8]) -> Vec<(Range<usize>, &'static str)> {
    let mut found = Vec::new();
    let mut from = 0;
    while let Some((at, shapes)) = candidate(text, from) {
        let mut matches = shapes.map(|shape| (shape.at(text, at), shape.kind));
        let (ranges, kind) = matches.find(|(ranges, _)| !ranges.is_empty()).unwrap_or_default();
        // A URL's user can be a token as well.
        from = ranges.last().filter(|_| kind != "password").map_or(at + 1, |last| last.end);
        found.extend(ranges.into_iter().map(|range| (range, kind)));
    }
    found
}

/// Where a secret may have begun that more text would complete.
pub(super) fn unfinished(text: &[u8]) -> Option<usize> {
    let word = text.iter().rev().take(LONGEST).take_while(|it| it.is_ascii_graphic()).count();
    let word = text.len() - word;
    if open_key(text).is_some() {
        return Some(word);
    }
    let mut from = word.saturating_sub(NEAR);
    while let Some((at, mut shapes)) = candidate(text, from) {
        let open = |shape: &Shape| match shape.rest {
            Token(_, marks) => {
                let rest = &text[at + shape.anchor.len()..];
                starts_word(text, at) && run(rest, marks) == rest.len()
            }
            Assigned(_) => true,
            Header(_) => ends_authorization(&text[..at]),
            Password => at >= word && !text[at + 3..].contains(&b'/'),
            KeyBlock => false,
        };
        if shapes.any(open) {
            return Some(at.max(word));
        }
        from = at + 1;
    }
    (word.max(text.len().saturating_sub(32))..text.len()).find(|at| {
        let begun = |shape: &Shape| shape.anchor.as_bytes().starts_with(&text[*at..]);
        starts_word(text, *at) && SHAPES.iter().any(|it| matches!(it.rest, Token(..)) && begun(it))
    })
}

/// How much of what comes before `at` decides what is secret after it.
pub(super) fn context_of(text: &[u8], at: usize) -> usize {
    open_key(&text[..at]).unwrap_or(usize::MAX).min(at.saturating_sub(2 * NEAR))
}

/// Where a key block starts that has not ended.
fn open_key(text: &[u8]) -> Option<usize> {
    let from = text.len().saturating_sub(LONGEST);
    let start = from + text[from..].find_iter(KEY_HEADER).last()?;
    (!text[start..].contains_str("-----END ")).then_some(start)
}

impl Shape {
    fn at(&self, text: &[u8], at: usize) -> Vec<Range<usize>> {
        let after = at + self.anchor.len();
        match self.rest {
            Token(least, marks) => {
                let end = starts_word(text, at).then(|| random(text, after, least, marks));
                // These four letters also start words, and turn up in encoded data.
                let exact = |end: &usize| self.kind != "aws" || end - after == least;
                Vec::from_iter(end.flatten().filter(exact).map(|end| at..end))
            }
            Header(_) if !ends_authorization(&text[..at]) => Vec::new(),
            Assigned(least) | Header(least) => {
                let between = text[after..].iter().take(32);
                let start = after + between.take_while(|it| b" \t=:\"'\\".contains(it)).count();
                let named = start == after || is_name(&text[start..text.len().min(start + 64)]);
                let end = if named { None } else { random(text, start, least, "+/=-_.") };
                Vec::from_iter(end.map(|end| start..end))
            }
            Password => Vec::from_iter(password(text, after)),
            KeyBlock => key_lines(text, after),
        }
    }
}

fn ends_authorization(text: &[u8]) -> bool {
    text.last_chunk::<13>().is_some_and(|name| name.eq_ignore_ascii_case(b"authorization"))
}

/// An escape such as `\n` or `%3D`, or a colour, ends the word before it.
pub(super) fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'[' | b'0'..=b'9', b'm'] => true,
        [.., b'\x1b', b'[', b'K'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

fn run(text: &[u8], marks: &str) -> usize {
    let fits = |it: &&u8| it.is_ascii_alphanumeric() || marks.as_bytes().contains(it);
    text.iter().take(LONGEST).take_while(fits).count()
}

/// The end of a long enough run that is neither words nor a stand-in such as `xxxxxxxx`.
fn random(text: &[u8], from: usize, least: usize, marks: &str) -> Option<usize> {
    let sample = text.get(from..from + least).filter(|it| run(it, marks) == least)?;
    let distinct = sample.iter().fold(0_u128, |seen, byte| seen | 1 << byte).count_ones();
    let words = sample.iter().all(|it| it.is_ascii_lowercase() || !it.is_ascii_alphanumeric());
    if distinct < 6 || words || sample.ends_with(b"EXAMPLE") || sample.ends_with(b"EXAMPLEKEY") {
        return None;
    }
    let whole = &text[from..from + run(&text[from..], marks)];
    Some(from + whole.trim_end_with(|it| it == '.').len())
}

/// Such as `process.env.NPM_TOKEN` or `YOUR_TOKEN_GOES_HERE`.
fn is_name(text: &[u8]) -> bool {
    let value = &text[..run(text, "+/=-_.")];
    value.find_byteset("._-").is_some() && !value.iter().any(u8::is_ascii_digit)
}

fn password(text: &[u8], from: usize) -> Option<Range<usize>> {
    const STOCK: [&str; 8] =
        ["password", "passwd", "pass", "secret", "token", "changeme", "example", "x-oauth-basic"];
    let authority = &text[from..from + run(&text[from..], "-._~%!$&*+=:@^")];
    let login = authority.rsplit_once_str("@")?.0;
    let (user, password) = login.split_once_str(":").unwrap_or((login, b""));
    // Some forges take a token in place of the user's name.
    if ["", "x-oauth-basic"].iter().any(|it| it.as_bytes() == password) {
        let end = random(text, from, 20, "").filter(|_| user.iter().any(u8::is_ascii_digit))?;
        return Some(from..end.max(from + user.len()));
    }
    let template = matches!(password, [b'$', ..] | [b'%', b's' | b'v', ..])
        || password.iter().all(|it| *it == password[0]);
    let stock = STOCK.iter().any(|it| password.eq_ignore_ascii_case(it.as_bytes()));
    let start = from + user.len() + 1;
    (password.len() >= 4 && password != user && !template && !stock)
        .then(|| start..start + password.len())
}

/// The lines may be indented, quoted, numbered or joined by `\n`, and the block may be cut short.
fn key_lines(text: &[u8], label: usize) -> Vec<Range<usize>> {
    let name = &text[label..label + run(&text[label..text.len().min(label + 40)], " ")];
    let mut lines = Vec::new();
    let mut at = label + name.len() + "-----".len();
    while name.contains_str("PRIVATE KEY") && at < text.len().min(label + LONGEST) {
        let near = &text[at..text.len().min(at + NEAR)];
        let limit = at + near.find("-----").unwrap_or(near.len());
        let mixed = |it: &Range<usize>| text[it.clone()].iter().any(u8::is_ascii_digit);
        match encoded(text, at..limit).find(|it| it.len() >= 40) {
            Some(line) if !lines.is_empty() || mixed(&line) => {
                at = line.end;
                lines.push(line);
            }
            // The last line is shorter.
            _ => {
                let last = encoded(text, at..limit.min(at + 48)).max_by_key(Range::len);
                lines.extend(last.filter(|it| !lines.is_empty() && it.len() >= 8));
                break;
            }
        }
    }
    lines
}

/// The runs of Base64 that start in a range.
fn encoded(text: &[u8], mut within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = within.find(|at| text[at - 1] != b'\\' && run(&text[*at..=*at], "+/") > 0)?;
        within.start = start + run(&text[start..], "+/=");
        Some(start..within.start)
    })
}
