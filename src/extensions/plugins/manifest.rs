//! `plugin.toml`, and what it has in common with `marketplace.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::text::{Inert, clip};

use crate::config::UsageError;
use crate::config::plugins::Tree;
use crate::extensions::loaded::admit_name;

pub const FILE: &str = "plugin.toml";
const MAX_FILE: usize = 1 << 20;
const MAX_VERSION: usize = 64;
const MAX_DESCRIPTION: usize = 500;

#[derive(Deserialize)]
pub struct Manifest {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
    #[serde(flatten)]
    pub ignored: BTreeMap<String, IgnoredAny>,
}

impl Manifest {
    pub fn of(tree: &Tree) -> Result<Self, UsageError> {
        let Self { name, version, description, ignored } = parse(tree, FILE)?;
        let checked = || {
            Ok(Self {
                name: admit_name(&name)?,
                version: one_line("version", version, MAX_VERSION)?,
                description: one_line_description(description)?,
                ignored,
            })
        };
        checked().map_err(|why: String| invalid(FILE, &why))
    }
}

pub fn parse<T: DeserializeOwned>(tree: &Tree, file: &str) -> Result<T, UsageError> {
    let bytes =
        tree.file(file).ok_or_else(|| UsageError(format!("It has no {file} at its top.")))?;
    let text = str::from_utf8(bytes).ok().filter(|it| it.len() <= MAX_FILE && !it.contains('\0'));
    let text = text.ok_or_else(|| invalid(file, "it must be UTF-8, of at most 1 MiB"))?;
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|it| text.get(..it.start)).unwrap_or_default();
        invalid(file, &format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
    })
}

pub fn invalid(file: &str, why: &str) -> UsageError {
    UsageError(format!("{file}: {}", Inert::line(&clip(why, 400))))
}

pub fn one_line_description(text: Option<String>) -> Result<Option<String>, String> {
    one_line("description", text, MAX_DESCRIPTION)
}

fn one_line(key: &str, text: Option<String>, most: usize) -> Result<Option<String>, String> {
    match text.map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")) {
        Some(long) if long.chars().count() > most => {
            Err(format!("a {key} has at most {most} characters"))
        }
        text => Ok(text.filter(|it| !it.is_empty())),
    }
}

pub fn parse_digest(text: &str) -> Result<Hash, String> {
    let mut digest = [0; 32];
    let text = text.trim().to_ascii_lowercase();
    hex::decode_to_slice(text.trim_start_matches("sha256:"), &mut digest)
        .map(|()| Hash(digest))
        .map_err(|_| "a digest is 64 hexadecimal digits".to_owned())
}
