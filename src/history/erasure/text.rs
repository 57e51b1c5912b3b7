//! One secret, and the search for it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use aho_corasick::{AhoCorasick, Match};
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::text::without_bom;

use crate::config::UsageError;

/// Anything shorter is in much that has nothing to do with it.
const MIN_CHARACTERS: usize = 6;
/// A word of this length is a secret by itself, as a line of a private key is.
const TELLING_CHARACTERS: usize = 32;
/// Tools put a number, a sign or a file's name before each line.
const ROOM_FOR_A_LINE: usize = 512;
/// A reply is stored as JSON, and a call's arguments as JSON within that, which may quote a JSON file.
const MAX_DEPTH: usize = 3;
/// What the common writers of JSON escape besides the signs that they must: nothing, Python's,
/// Go's, PHP's and .NET's.
const STYLES: [Style; 5] = [
    Style { signs: "", is_ascii: false, has_capitals: false },
    Style { signs: "", is_ascii: true, has_capitals: false },
    Style { signs: "<>&", is_ascii: false, has_capitals: false },
    Style { signs: "/", is_ascii: true, has_capitals: false },
    Style { signs: "<>&'+`\"", is_ascii: true, has_capitals: true },
];

struct Style {
    signs: &'static str,
    is_ascii: bool,
    has_capitals: bool,
}

impl Style {
    fn escape(&self, text: &str) -> String {
        let spell = |sign: char| match sign {
            '/' if self.signs.contains(sign) => "\\/".to_owned(),
            _ if self.signs.contains(sign) || self.is_ascii && !sign.is_ascii() => {
                let unit = |it: &u16| {
                    if self.has_capitals { format!("\\u{it:04X}") } else { format!("\\u{it:04x}") }
                };
                sign.encode_utf16(&mut [0; 2]).iter().map(unit).collect()
            }
            _ => {
                let json = serde_json::Value::from(sign.to_string()).to_string();
                json[1..json.len() - 1].to_owned()
            }
        };
        text.chars().map(spell).collect()
    }
}

/// A line as it is, and as any of the [`STYLES`] has it within vouchsafe's own JSON.
fn forms_of(line: &str) -> BTreeSet<String> {
    let nested =
        |first| std::iter::successors(Some(first), |it: &String| Some(STYLES[0].escape(it)));
    let escaped = STYLES.iter().flat_map(|style| nested(style.escape(line)).take(MAX_DEPTH));
    escaped.chain([line.to_owned()]).collect()
}

/// It is sought line by line, since its lines seldom stand together as they were given.
#[derive(Clone)]
pub struct Text {
    /// Each form of each line, and the number of the line that each is of.
    lines: AhoCorasick,
    line_of: Vec<usize>,
    is_telling: Vec<bool>,
    /// Its short lines are those that every key has, and the end of its last.
    is_a_key: bool,
    /// How near each other its lines must be.
    span: usize,
}

impl Text {
    /// Space around it, such as the line's ending, is no part of it.
    pub fn new(given: &str) -> Result<Self, UsageError> {
        let text = without_bom(given);
        let mut lines: Vec<_> = text.lines().map(str::trim).collect();
        lines.retain(|line| line.chars().count() >= MIN_CHARACTERS);
        lines.sort_unstable();
        lines.dedup();
        // One that is part of another would be found in its place.
        let all = lines.clone();
        lines.retain(|line| !all.iter().any(|other| other != line && other.contains(line)));
        if lines.is_empty() {
            let why =
                format!("the text to erase needs a line of {MIN_CHARACTERS} characters or more");
            return Err(UsageError(why));
        }
        let numbered =
            |(number, line): (usize, &&str)| forms_of(line).into_iter().map(move |it| (number, it));
        let (line_of, forms): (Vec<_>, Vec<_>) =
            lines.iter().enumerate().flat_map(numbered).unzip();
        let is_telling =
            |line: &&str| line.len() >= TELLING_CHARACTERS && !line.contains(char::is_whitespace);
        Ok(Self {
            lines: AhoCorasick::new(forms).map_err(UsageError::from_cause)?,
            line_of,
            is_telling: lines.iter().map(is_telling).collect(),
            is_a_key: text.trim_start().starts_with("-----BEGIN "),
            span: 4 * text.len() + ROOM_FOR_A_LINE * text.lines().count(),
        })
    }

    /// Whether it is several lines, of which some count only together.
    pub fn is_of_several(&self) -> bool {
        self.is_telling.len() > 1 && self.is_telling.contains(&false) && !self.is_a_key
    }

    /// The same, where any line of several counts by itself.
    pub fn or_any_line(&self) -> Self {
        let is_telling = self.is_telling.iter().map(|it| *it || self.is_of_several()).collect();
        Self { is_telling, ..self.clone() }
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.is_among(self.lines.find_iter(bytes))
    }

    fn is_among(&self, mut matches: impl Iterator<Item = Match>) -> bool {
        let mut last_seen = vec![None; self.is_telling.len()];
        matches.any(|found| {
            let line = self.line_of[found.pattern().as_usize()];
            last_seen[line] = Some(found.start());
            let is_near = |at: &Option<usize>| at.is_some_and(|at| found.start() - at <= self.span);
            self.is_telling[line] || last_seen.iter().all(is_near)
        })
    }

    /// The `wanted` files beneath `top` that hold it. No link is followed.
    #[expect(clippy::disallowed_methods, reason = "searches the state directory")]
    pub fn files_in(&self, top: &Path, wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let holds =
            |file: File| self.is_among(self.lines.stream_find_iter(file).map_while(Result::ok));
        let mut found = Vec::new();
        let mut pending = vec![top.to_owned()];
        while let Some(dir) = pending.pop() {
            for (name, stat) in disk::list(&dir).unwrap_or_default() {
                let path = dir.join(name);
                if stat.kind == Kind::Directory {
                    pending.push(path);
                } else if wanted(&path)
                    && disk::open_file(&path, u64::MAX).is_ok_and(|it| holds(it.0))
                {
                    found.push(path);
                }
            }
        }
        found.sort();
        found
    }
}

#[test]
fn it_is_found_however_json_escapes_it() {
    let text = Text::new("pä&s/made-up+😀").unwrap();
    for stored in [
        r"p\u00e4&s/made-up+\ud83d\ude00", r"pä\u0026s/made-up+😀",
        r"p\\u00e4&s\\/made-up+\\ud83d\\ude00", r"p\u00E4\u0026s/made-up\u002B\uD83D\uDE00",
    ] {
        assert!(text.is_in(stored.as_bytes()), "{stored}");
    }
    assert!(!text.is_in("pä&s/made-up+".as_bytes()));
}
