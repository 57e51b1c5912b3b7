//! Absolute paths that compare by whole components.

use std::fmt;
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use crate::{Invalid, serde_as_text};

/// An absolute UTF-8 path with no `.`, `..` or repeated separator.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AbsPath(String);

impl AbsPath {
    /// Refuses `..`, whose meaning depends on links that only the caller can resolve.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, Invalid> {
        let path = path.as_ref();
        let is_plain = |text: &&str| {
            let names = text.strip_prefix('/').map(|it| it.as_bytes().split(|byte| *byte == b'/'));
            names.is_some_and(|mut all| all.all(|name| !matches!(name, b"" | b"." | b"..")))
        };
        // As nearly all are, and a search makes one for each file.
        if let Some(text) = path.to_str().filter(is_plain) {
            return Ok(Self(text.to_owned()));
        }
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return Err(Invalid(format!("`{}` is not a resolved absolute path", path.display())));
        }
        let plain = path.components().collect::<PathBuf>().into_os_string().into_string();
        plain.map(Self).map_err(|_| Invalid(format!("`{}` is not valid UTF-8", path.display())))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `other` is this path or lies beneath it.
    pub fn contains(&self, other: &Path) -> bool {
        other.starts_with(self)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// Reads `written` as people write paths: `~/…`, absolute, or relative to `self`.
    pub fn expand(&self, written: &str, home: &Self) -> PathBuf {
        match Path::new(written).strip_prefix("~") {
            Ok(rest) => home.join(rest),
            Err(_) => self.join(written),
        }
    }
}

impl Deref for AbsPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl AsRef<Path> for AbsPath {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl fmt::Display for AbsPath {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.pad(&self.0)
    }
}

impl FromStr for AbsPath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::new(text)
    }
}

serde_as_text!(AbsPath);
