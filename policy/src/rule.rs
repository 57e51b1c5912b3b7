//! One line of a policy file: `CAPABILITY` or `CAPABILITY:OBJECT`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use globset::{Glob, GlobBuilder, GlobMatcher};

use crate::{AbsPath, CredentialScope, Host, Invalid, named, serde_as_text};

/// The characters that mean something in a pattern.
const WILD: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    Read,
    Write,
    Command,
    OutsideSandbox,
    /// A line that the person typed for their own shell.
    Shell,
    Net,
    Credential,
    Extension,
    Reveal,
}

named!(Capability, "a capability", {
    Read => "read",
    Write => "write",
    Command => "command",
    OutsideSandbox => "outside-sandbox",
    Shell => "shell",
    Net => "net",
    Credential => "credential",
    Extension => "extension",
    Reveal => "reveal",
});

impl Capability {
    /// As a whole. Whatever runs unconfined, or leaves quarantine, needs a person every time, and a
    /// credential must be named.
    pub fn can_be_allowed(self) -> bool {
        !matches!(self, Self::OutsideSandbox | Self::Shell | Self::Reveal | Self::Credential)
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub capability: Capability,
    pub(crate) object: Object,
}

#[derive(Clone, Debug)]
pub(crate) enum Object {
    Everything,
    Path(GlobMatcher),
    /// Words separated by one space, in which a word `*` stands for any number of words.
    Words(String),
    Host(Host),
    Name(String),
    Credential(CredentialScope),
}

impl Rule {
    pub fn whole(capability: Capability) -> Self {
        Self { capability, object: Object::Everything }
    }

    /// Parses a rule whose path pattern, if it has one, `anchor` makes absolute. The pattern is not
    /// trimmed, because a stored one may end in a space that belongs to a name.
    pub(crate) fn parse_with(text: &str, anchor: impl Fn(&str) -> String) -> Result<Self, Invalid> {
        let Some((capability, object)) = text.split_once(':') else {
            return text.parse().map(Self::whole);
        };
        let capability = capability.parse()?;
        let written = object;
        let object = object.trim();
        let object = match capability {
            _ if object.is_empty() => {
                return Err(Invalid(format!("`{text}` names nothing after the colon")));
            }
            Capability::Read | Capability::Write => {
                let pattern = AbsPath::new(anchor(written))?;
                let glob = GlobBuilder::new(pattern.as_str()).literal_separator(true).build();
                Object::Path(glob.map_err(|error| Invalid(error.to_string()))?.compile_matcher())
            }
            // It names nothing, so it is blanket permission and taint limits it.
            Capability::Command if object.split_whitespace().all(|word| word == "*") => {
                Object::Everything
            }
            Capability::Command | Capability::OutsideSandbox | Capability::Shell => {
                Object::Words(object.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            Capability::Net => Object::Host(object.parse()?),
            Capability::Credential => Object::Credential(object.parse()?),
            Capability::Extension => Object::Name(object.to_owned()),
            Capability::Reveal => return Err(Invalid("`reveal` takes no object".to_owned())),
        };
        Ok(Self { capability, object })
    }

    pub fn is_about_words(&self) -> bool {
        matches!(self.object, Object::Words(_))
    }

    pub fn names_its_object(&self) -> bool {
        !matches!(self.object, Object::Everything)
    }

    /// Whether the rule's path pattern matches this path or a directory above it.
    pub fn covers_path(&self, path: &Path) -> bool {
        matches!(&self.object, Object::Path(glob) if path.ancestors().any(|it| glob.is_match(it)))
    }

    /// False only if it covers nothing at or beneath this directory.
    pub fn may_cover_beneath(&self, dir: &Path) -> bool {
        let Object::Path(glob) = &self.object else { return false };
        let pattern = glob.glob().glob();
        let fixed = pattern.split(WILD).next().unwrap_or_default().as_bytes();
        let dir = dir.as_os_str().as_encoded_bytes();
        dir.starts_with(fixed) || fixed.starts_with(dir)
    }

    pub fn covers_host(&self, host: &Host) -> bool {
        match &self.object {
            Object::Host(named) => named.covers(host),
            _ => self.capability == Capability::Net,
        }
    }

    /// Whether the rule spells out this very path, with no wildcard.
    pub(crate) fn names_file(&self, path: &AbsPath) -> bool {
        let spelled = globset::escape(path.as_str());
        matches!(&self.object, Object::Path(glob) if glob.glob().glob() == spelled)
    }

    /// Its pattern for paths, if it has one.
    pub fn pattern(&self) -> Option<&Path> {
        let Object::Path(glob) = &self.object else { return None };
        Some(Path::new(glob.glob().glob()))
    }

    /// The path that its pattern begins with, up to the first name that has a wildcard.
    pub fn fixed_start(&self) -> Option<&Path> {
        self.pattern()?.ancestors().find(|it| !it.to_string_lossy().contains(WILD))
    }

    /// Whether it is a bare name that holds in all of this directory.
    pub fn holds_at_any_depth_in(&self, dir: &Path) -> bool {
        let rest = |top| self.pattern()?.strip_prefix(top).ok();
        self.fixed_start()
            .filter(|top| dir.starts_with(top))
            .and_then(rest)
            .is_some_and(|it| it.starts_with("**"))
    }

    /// The rule as it would read from any directory. `None` unless it starts at `top`.
    pub fn as_read_anywhere(&self, top: &AbsPath) -> Option<Self> {
        let top = globset::escape(top.as_str());
        let rest = self.pattern()?.to_str()?.strip_prefix(&top)?.strip_prefix('/')?;
        let text = format!("{}:/**/{}", self.capability, rest.trim_start_matches("**/"));
        Self::parse_with(&text, str::to_owned).ok()
    }

    /// The patterns, from the top of `dir`, by which it covers what is in there.
    pub(crate) fn patterns_within(&self, dir: &AbsPath) -> Vec<String> {
        let Some(pattern) = self.pattern().and_then(Path::to_str) else { return Vec::new() };
        let parts: Vec<_> = pattern.split('/').skip(1).collect();
        let names: Vec<_> = dir.iter().skip(1).map(Path::new).collect();
        remainders(&parts, &names).into_iter().map(|rest| rest.join("/")).collect()
    }

    /// The path that the rule spells out, if its pattern has no wildcard.
    pub fn literal_path(&self) -> Option<AbsPath> {
        let Object::Path(glob) = &self.object else { return None };
        AbsPath::new(glob.glob().glob()).ok().filter(|path| self.names_file(path))
    }
}

/// What can be left of a pattern's `parts` once it has matched these `names` of directories.
fn remainders<'a>(parts: &'a [&'a str], names: &[&Path]) -> Vec<&'a [&'a str]> {
    // Compiling a glob is slow, and most parts are plain names.
    let matches = |part: &str, name: &Path| match part.contains(WILD) {
        true => Glob::new(part).is_ok_and(|it| it.compile_matcher().is_match(name)),
        false => name == Path::new(part),
    };
    let mut positions = BTreeSet::from([0]);
    for name in names {
        let mut next = BTreeSet::new();
        while let Some(at) = positions.pop_first() {
            match parts.get(at) {
                // A rule covers all beneath what it matches.
                None => _ = next.insert(at),
                Some(&"**") => {
                    next.insert(at);
                    positions.insert(at + 1);
                }
                Some(part) => next.extend(matches(part, name).then_some(at + 1)),
            }
        }
        positions = next;
    }
    positions.into_iter().map(|at| &parts[at..]).collect()
}

impl FromStr for Rule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse_with(text, str::to_owned)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let capability = self.capability;
        match &self.object {
            Object::Everything => write!(to, "{capability}"),
            Object::Path(glob) => write!(to, "{capability}:{}", glob.glob()),
            Object::Words(text) | Object::Name(text) => write!(to, "{capability}:{text}"),
            Object::Host(host) => write!(to, "{capability}:{host}"),
            Object::Credential(scope) => write!(to, "{capability}:{scope}"),
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

serde_as_text!(Rule);
