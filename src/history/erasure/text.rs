//! One secret, and the search for it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use aho_corasick::{AhoCorasick, Match};
use serde::Serialize;
use vouchsafe_broker::workspace::secret_values;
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

/// What may be a secret by itself, each with the number of its line: the value of a setting, and each
/// line of several.
fn parts_of(text: &str, is_of_several: bool) -> Vec<(usize, String)> {
    // A key's short lines are those that every key has, and the end of its last.
    if text.trim_start().starts_with("-----BEGIN ") {
        return Vec::new();
    }
    let mut parts = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let mut of_line = secret_values(line.as_bytes(), || false);
        of_line.retain(|value| value != line);
        of_line.extend(is_of_several.then(|| line.to_owned()));
        of_line.retain(|part| part.chars().count() >= MIN_CHARACTERS);
        parts.extend(of_line.into_iter().map(|part| (number, part)));
    }
    parts
}

/// A file that holds a part of the text.
#[derive(Serialize)]
pub struct Remnant {
    pub file: PathBuf,
    /// The numbers of the lines that it has, or has the values of.
    pub lines: BTreeSet<usize>,
}

/// It is sought line by line, since its lines seldom stand together as they were given.
pub struct Text {
    /// Each form of each line, and the number of the line that each is of.
    lines: AhoCorasick,
    line_of: Vec<usize>,
    is_telling: Vec<bool>,
    /// Each form of each part that does not count by itself, and the number that its line was given with.
    parts: AhoCorasick,
    line_of_part: Vec<usize>,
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
        let spelt = |(number, part): (usize, String)| {
            forms_of(&part).into_iter().map(move |it| (number, it))
        };
        let (line_of_part, parts): (Vec<_>, Vec<_>) =
            parts_of(text, lines.len() > 1).into_iter().flat_map(spelt).unzip();
        Ok(Self {
            lines: AhoCorasick::new(forms).map_err(UsageError::from_cause)?,
            line_of,
            is_telling: lines.iter().map(is_telling).collect(),
            parts: AhoCorasick::new(parts).map_err(UsageError::from_cause)?,
            line_of_part,
            span: 4 * text.len() + ROOM_FOR_A_LINE * text.lines().count(),
        })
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

    /// The `wanted` files beneath `top` that hold it.
    pub fn files_in(&self, top: &Path, wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let holds =
            |file: File| self.is_among(self.lines.stream_find_iter(file).map_while(Result::ok));
        let files = files_beneath(top).into_iter().filter(|it| wanted(it));
        files.filter(|it| open(it).is_some_and(holds)).collect()
    }

    pub fn remnants_in(&self, top: &Path) -> Vec<Remnant> {
        if self.line_of_part.is_empty() {
            return Vec::new();
        }
        let remnant = |file: PathBuf| {
            let found = self.parts.stream_find_iter(open(&file)?).map_while(Result::ok);
            let lines: BTreeSet<_> =
                found.map(|it| self.line_of_part[it.pattern().as_usize()]).collect();
            (!lines.is_empty()).then_some(Remnant { file, lines })
        };
        files_beneath(top).into_iter().filter_map(remnant).collect()
    }
}

#[expect(clippy::disallowed_methods, reason = "searches the state directory")]
fn open(path: &Path) -> Option<File> {
    Some(disk::open_file(path, u64::MAX).ok()?.0)
}

/// In order. No link is followed.
#[expect(clippy::disallowed_methods, reason = "searches the state directory")]
fn files_beneath(top: &Path) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    let mut pending = vec![top.to_owned()];
    while let Some(dir) = pending.pop() {
        for (name, stat) in disk::list(&dir).unwrap_or_default() {
            match stat.kind {
                Kind::Directory => pending.push(dir.join(name)),
                _ => _ = files.insert(dir.join(name)),
            }
        }
    }
    files
}
