//! Trust rules: the longest match wins, and what no rule covers is untrusted.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{AbsPath, Host, Invalid, named, serde_as_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Trusted,
    Untrusted,
}

named!(Trust, "a trust level", { Trusted => "trusted", Untrusted => "untrusted" });

/// Why a file is marked, and so untrusted whatever the rules say of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Tainted,
    UntrustedOutput,
    Unconfined,
    Instructions,
    Moved,
    Quarantined,
    Exported,
}

named!(Cause, "a mark's cause", {
    Tainted => "tainted",
    UntrustedOutput => "untrusted-output",
    Unconfined => "unconfined",
    Instructions => "instructions",
    Moved => "moved",
    Quarantined => "quarantined",
    Exported => "exported",
});

impl Cause {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Tainted => "changed by a command while the conversation was tainted",
            Self::UntrustedOutput => "changed by a command whose output was untrusted",
            Self::Unconfined => "changed by a command outside the sandbox",
            Self::Instructions => "instructions that a command changed",
            Self::Moved => "moved from an untrusted place",
            Self::Quarantined => "written from quarantined content",
            Self::Exported => "an export that quotes untrusted content",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Path(AbsPath),
    Host(Host),
    /// An MCP server's name. One that a project or plugin defines has `@` and a digest after it, so
    /// that it cannot inherit the trust in another by taking its name.
    Extension(String),
}

impl Subject {
    pub fn path(&self) -> Option<&AbsPath> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrustRule {
    pub subject: Subject,
    pub trust: Trust,
}

impl TrustRule {
    /// How closely this rule matches, if it does.
    fn closeness(&self, subject: &Subject) -> Option<usize> {
        match (&self.subject, subject) {
            (Subject::Path(rule), Subject::Path(path)) if rule.contains(path) => {
                Some(rule.as_str().len())
            }
            (Subject::Host(rule), Subject::Host(host)) if rule.covers(host) => {
                Some(rule.specificity())
            }
            (Subject::Extension(rule), Subject::Extension(name)) => {
                let by_name =
                    self.trust == Trust::Untrusted && name.split('@').next() == Some(rule);
                (rule == name || by_name).then_some(0)
            }
            _ => None,
        }
    }

    pub(crate) fn covers(&self, subject: &Subject) -> bool {
        self.closeness(subject).is_some()
    }
}

/// Of equally close rules the last wins.
pub(crate) fn longest_match<'a>(
    rules: impl Iterator<Item = &'a TrustRule>,
    subject: &Subject,
) -> Trust {
    let matching = rules.filter_map(|rule| Some((rule.closeness(subject)?, rule.trust)));
    matching.max_by_key(|(closeness, _)| *closeness).map_or(Trust::Untrusted, |(_, trust)| trust)
}

/// [`longest_match`] for many paths, in a time that does not grow with the number of rules.
pub(crate) struct ByPath<'a>(HashMap<&'a Path, Trust>);

impl<'a> ByPath<'a> {
    pub(crate) fn new(rules: impl Iterator<Item = &'a TrustRule>) -> Self {
        Self(rules.filter_map(|rule| Some((&**rule.subject.path()?, rule.trust))).collect())
    }

    pub(crate) fn closest(&self, path: &AbsPath) -> Option<Trust> {
        path.ancestors().find_map(|it| self.0.get(it).copied())
    }
}

impl FromStr for Subject {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let plain = |it: char| it.is_ascii_alphanumeric() || "-_.@".contains(it);
        match text.split_once(':') {
            Some(("net", host)) => host.parse().map(Self::Host),
            Some(("extension", name)) if !name.is_empty() && name.chars().all(plain) => {
                Ok(Self::Extension(name.to_ascii_lowercase()))
            }
            Some(("extension", _)) => Err(Invalid(format!("`{text}` names no MCP server"))),
            _ => text.parse().map(Self::Path),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(to, "{path}"),
            Self::Host(host) => write!(to, "net:{host}"),
            Self::Extension(name) => write!(to, "extension:{name}"),
        }
    }
}

serde_as_text!(Subject);
