//! What the definition files of one kind come to. A bad one costs only itself.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use vouchsafe_common::text::clip;

use crate::extensions::DefinitionFile;

const MAX_NAME: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded<T> {
    pub items: Vec<T>,
    pub problems: Vec<Problem>,
}

/// Why a file, or an entry in it, is left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub path: String,
    pub why: String,
}

impl std::fmt::Display for Problem {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(to, "{}: {}", self.path, self.why)
    }
}

/// One line for any number of problems. `many` is also the command that lists them.
pub(super) fn warning(problems: &[Problem], one: &str, many: &str) -> Option<String> {
    problems.first().map(|first| match problems.len() {
        1 => format!("{one} is left out: {first}"),
        all => format!("{all} {many} are left out, which /{many} lists. One is {first}"),
    })
}

impl<T> Default for Loaded<T> {
    fn default() -> Self {
        Self { items: Vec::new(), problems: Vec::new() }
    }
}

impl<T> Loaded<T> {
    /// `parse` gives each entry of a file, or what is wrong with it. The first of a name counts.
    pub(super) fn from_files(
        files: &[DefinitionFile],
        parse: impl Fn(&DefinitionFile, &str) -> Vec<Result<T, String>>,
        name: impl Fn(&T) -> &str,
    ) -> Self {
        let mut loaded = Self::default();
        let mut taken = HashMap::new();
        for file in files {
            let path = file.path.to_string_lossy().into_owned();
            let entries =
                file.text.as_ref().map_or_else(|why| vec![Err(why.clone())], |it| parse(file, it));
            for entry in entries {
                let entry = entry.and_then(|item| {
                    let name = admit_name(name(&item))?;
                    match taken.get(&name) {
                        Some(first) => Err(format!("{first} already has the name {name}")),
                        None => Ok((name, item)),
                    }
                });
                match entry {
                    Ok((name, item)) => {
                        taken.insert(name, path.clone());
                        loaded.items.push(item);
                    }
                    Err(why) => {
                        loaded.problems.push(Problem { path: path.clone(), why: clip(&why, 400) });
                    }
                }
            }
        }
        loaded
    }

    pub fn map<U>(&self, make: impl FnMut(&T) -> U) -> Loaded<U> {
        Loaded { items: self.items.iter().map(make).collect(), problems: self.problems.clone() }
    }
}

/// Names go into the chain, which cannot be erased, and into rules. Letter case tells none apart.
pub(crate) fn admit_name(name: &str) -> Result<String, String> {
    let plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    if plain && name.starts_with(char::is_alphanumeric) && name.len() <= MAX_NAME {
        return Ok(name.to_ascii_lowercase());
    }
    let name = clip(name, MAX_NAME);
    Err(format!("`{name}` is not a name: use up to {MAX_NAME} letters, digits, `-`, `_` and `.`"))
}
