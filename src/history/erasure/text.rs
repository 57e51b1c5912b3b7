//! One secret, and the search for it.

use std::fs::File;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::text::without_bom;

use crate::config::UsageError;

/// Anything shorter is in much that has nothing to do with it.
const MIN_CHARACTERS: usize = 6;

pub struct Text(AhoCorasick);

impl Text {
    /// Space around it, such as the line's ending, is no part of it.
    pub fn new(given: &str) -> Result<Self, UsageError> {
        let text = without_bom(given).trim().replace("\r\n", "\n");
        if text.chars().count() < MIN_CHARACTERS {
            let why = format!("the text to erase needs {MIN_CHARACTERS} characters or more");
            return Err(UsageError(why));
        }
        // A reply is stored as JSON, and a call's arguments as JSON within that.
        let quoted = |text: &String| {
            let json = serde_json::Value::from(text.as_str()).to_string();
            Some(json[1..json.len() - 1].to_owned())
        };
        let forms = [text.replace('\n', "\r\n"), text]
            .map(|form| std::iter::successors(Some(form), quoted).take(3));
        Ok(Self(AhoCorasick::new(forms.into_iter().flatten()).map_err(UsageError::from_cause)?))
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.0.is_match(bytes)
    }

    /// The `wanted` files beneath `top` that hold it. No link is followed.
    #[expect(clippy::disallowed_methods, reason = "searches the state directory")]
    pub fn files_in(&self, top: &Path, wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let holds = |file: File| self.0.stream_find_iter(file).next().is_some_and(|it| it.is_ok());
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
