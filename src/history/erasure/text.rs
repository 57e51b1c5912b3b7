//! One secret, and the search for it.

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
/// Bare, escaped as JSON, and escaped twice.
const FORMS: usize = 3;

/// It is sought line by line, since its lines seldom stand together as they were given.
pub struct Text {
    /// Each of the [`FORMS`] of each line, in order.
    lines: AhoCorasick,
    is_telling: Vec<bool>,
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
        // A reply is stored as JSON, and a call's arguments as JSON within that.
        let quoted = |text: &String| {
            let json = serde_json::Value::from(text.as_str()).to_string();
            Some(json[1..json.len() - 1].to_owned())
        };
        let forms =
            |line: &&str| std::iter::successors(Some((*line).to_owned()), quoted).take(FORMS);
        let is_telling =
            |line: &&str| line.len() >= TELLING_CHARACTERS && !line.contains(char::is_whitespace);
        Ok(Self {
            lines: AhoCorasick::new(lines.iter().flat_map(forms))
                .map_err(UsageError::from_cause)?,
            is_telling: lines.iter().map(is_telling).collect(),
            span: 4 * text.len() + ROOM_FOR_A_LINE * text.lines().count(),
        })
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.is_among(self.lines.find_iter(bytes))
    }

    fn is_among(&self, mut matches: impl Iterator<Item = Match>) -> bool {
        let mut last_seen = vec![None; self.is_telling.len()];
        matches.any(|found| {
            let line = found.pattern().as_usize() / FORMS;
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
