//! Where untrusted text came from.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use crate::{AbsPath, Subject, serde_as_text};

/// One source of untrusted text. Records hold it as the words that a person is shown, so two are
/// equal exactly if those are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Taint {
    /// A path, host or server, for which a trust rule could be set.
    Subject(Subject),
    MarkedFile(AbsPath),
    /// Too many of those to name, at or beneath this path.
    MarkedFilesIn(AbsPath),
    /// Under quarantine: any that a command could find.
    MarkedFilesInReach,
    /// Under quarantine: names that an untrusted command may have made up.
    MarkedFilesNames,
    /// Such as standard input. Nothing depends on the words.
    Other(Description),
}

/// Only parsing makes one, so it never holds the words of another kind of source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Description(String);

const MARKED_FILE: &str = "marked file ";
const MARKED_FILES_IN: &str = "marked files in ";

impl Taint {
    pub fn path(&self) -> Option<&AbsPath> {
        if let Self::Subject(subject) = self { subject.path() } else { None }
    }

    /// Whether the text of this marked file is, or may be, what came.
    pub fn covers_marked(&self, file: &AbsPath) -> bool {
        match self {
            Self::MarkedFile(path) => path == file,
            Self::MarkedFilesIn(dir) => dir.contains(file),
            _ => false,
        }
    }
}

impl From<AbsPath> for Taint {
    fn from(path: AbsPath) -> Self {
        Self::Subject(Subject::Path(path))
    }
}

impl From<&str> for Taint {
    fn from(text: &str) -> Self {
        let path_after = |words| AbsPath::new(text.strip_prefix(words)?).ok();
        let readings = [
            text.parse().ok().map(Self::Subject),
            path_after(MARKED_FILE).map(Self::MarkedFile),
            path_after(MARKED_FILES_IN).map(Self::MarkedFilesIn),
            Some(Self::MarkedFilesInReach),
            Some(Self::MarkedFilesNames),
        ];
        let exact = readings.into_iter().flatten().find(|it| it.to_string() == text);
        exact.unwrap_or_else(|| Self::Other(Description(text.to_owned())))
    }
}

impl FromStr for Taint {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(subject) => subject.fmt(to),
            Self::MarkedFile(path) => write!(to, "{MARKED_FILE}{path}"),
            Self::MarkedFilesIn(dir) => write!(to, "{MARKED_FILES_IN}{dir}"),
            Self::MarkedFilesInReach => to.write_str("marked files in reach"),
            Self::MarkedFilesNames => to.write_str("marked files' names"),
            Self::Other(Description(words)) => to.write_str(words),
        }
    }
}

serde_as_text!(Taint);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_reads_back_from_its_words() {
        let path = AbsPath::new("/a/b").unwrap();
        for source in [
            path.clone().into(),
            Taint::Subject("net:a.example:443".parse().unwrap()),
            Taint::MarkedFile(path.clone()),
            Taint::MarkedFilesIn(path),
            Taint::MarkedFilesInReach,
            Taint::MarkedFilesNames,
        ] {
            assert_eq!(Taint::from(&*source.to_string()), source);
        }
        for words in ["standard input", "net:A.example", "/a//b", "marked file x"] {
            let source = Taint::from(words);
            assert!(matches!(source, Taint::Other(_)) && source.to_string() == words, "{words}");
        }
    }
}
