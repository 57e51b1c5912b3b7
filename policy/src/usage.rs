//! What a credential is used for, and the rules that name such uses.

use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::{Host, Invalid, named, serde_as_text};

/// The name under which the person's signing key is granted and denied.
pub const SIGNING: &str = "signing";
const MAX_PATTERN: usize = 1024;
const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "*"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CredentialFacts {
    pub name: String,
    /// Where it would go. A signing key goes nowhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    pub usage: Usage,
    pub listing: Listing,
    /// A command that is running can read a secret file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub secret_in_view: bool,
}

impl CredentialFacts {
    pub fn of_signing(object: Signed) -> Self {
        let usage = Usage::Sign { object };
        Self {
            name: SIGNING.to_owned(),
            host: None,
            usage,
            listing: Listing::Listed,
            secret_in_view: false,
        }
    }
}

/// What a credential's own `allow` list says of a use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Listing {
    Listed,
    Unlisted,
    NoList,
}

/// A repository is named by its path on the host, with no `.git` at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Usage {
    Request {
        method: String,
        /// As it is sent, less its query.
        path: String,
        /// As the server will understand it, if that differs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        decoded: Option<String>,
        only_reads: bool,
    },
    Fetch {
        repository: String,
    },
    /// Git reads a repository's refs before it says which it would change. `likely` is the branch
    /// that is checked out, so that one grant can be offered for the whole push.
    StartPush {
        repository: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        likely: Option<String>,
    },
    /// Of Git LFS files.
    Upload {
        repository: String,
    },
    /// Of one ref.
    Push {
        repository: String,
        reference: String,
        change: RefChange,
    },
    Sign {
        object: Signed,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefChange {
    Create,
    Advance,
    /// Or a move that cannot be shown to keep the ref's history.
    Rewrite,
    Delete,
}

named!(RefChange, "a change of a ref", {
    Create => "create",
    Advance => "advance",
    Rewrite => "rewrite",
    Delete => "delete",
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signed {
    Commit,
    Tag,
}

named!(Signed, "what can be signed", { Commit => "commit", Tag => "tag" });

impl Usage {
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Request { only_reads: true, .. } | Self::Fetch { .. } | Self::StartPush { .. }
        )
    }

    pub fn loses_history(&self) -> bool {
        matches!(self, Self::Push { change: RefChange::Rewrite | RefChange::Delete, .. })
    }

    /// The rule that names this use and no other.
    pub fn narrowest_rule(&self) -> Option<UsageRule> {
        let exact = globset::escape;
        let text = match self {
            Self::Request { method, path, decoded: None, .. } => {
                format!("{method} {}", exact(path))
            }
            Self::Request { method, path, decoded: Some(decoded), .. } => {
                format!("{method} {{{},{}}}", exact(path), exact(decoded))
            }
            Self::StartPush { repository, likely: Some(branch) } => {
                format!("push {} refs/heads/{}", exact(repository), exact(branch))
            }
            Self::Fetch { repository } | Self::StartPush { repository, .. } => {
                format!("fetch {}", exact(repository))
            }
            Self::Upload { repository } => format!("upload {}", exact(repository)),
            Self::Push { repository, reference, .. } => {
                format!("push {} {}", exact(repository), exact(reference))
            }
            Self::Sign { .. } => return None,
        };
        text.parse().ok()
    }
}

/// Completes "use the credential to".
impl fmt::Display for Usage {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request { method, path, .. } => write!(to, "{method} {path}"),
            Self::Fetch { repository } => write!(to, "read {repository}"),
            Self::StartPush { repository, .. } => write!(to, "start a push to {repository}"),
            Self::Upload { repository } => write!(to, "upload LFS files to {repository}"),
            Self::Push { repository, reference, change } => match change {
                RefChange::Create => write!(to, "push the new {reference} to {repository}"),
                RefChange::Advance => write!(to, "push to {reference} of {repository}"),
                RefChange::Rewrite => write!(to, "REWRITE {reference} of {repository}"),
                RefChange::Delete => write!(to, "DELETE {reference} of {repository}"),
            },
            Self::Sign { object } => write!(to, "sign a {object}"),
        }
    }
}

impl fmt::Display for CredentialFacts {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "credential {} to {}", self.name, self.usage)?;
        match self.host.as_ref().filter(|host| host.credential_name() != self.name) {
            Some(host) => write!(to, " at {host}"),
            None => Ok(()),
        }
    }
}

/// One entry of a credential's `allow` list.
#[derive(Clone, Debug)]
pub struct UsageRule {
    /// Its words, with one space between them.
    text: String,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Read,
    Request { method: String, path: GlobMatcher },
    Fetch(GlobMatcher),
    Upload(GlobMatcher),
    Push { repository: GlobMatcher, reference: GlobMatcher },
}

impl UsageRule {
    /// The rule `read`.
    pub fn reading() -> Self {
        Self { text: "read".to_owned(), kind: Kind::Read }
    }

    /// For a rule that allows. A push needs to read its repository, and to upload its LFS files.
    pub fn allows(&self, usage: &Usage) -> bool {
        match (&self.kind, usage) {
            (Kind::Request { path: glob, .. }, Usage::Request { path, decoded, .. }) => {
                self.names(usage) && decoded.iter().chain([path]).all(|it| glob.is_match(it))
            }
            (
                Kind::Push { repository: glob, .. },
                Usage::Fetch { repository }
                | Usage::StartPush { repository, .. }
                | Usage::Upload { repository },
            ) => glob.is_match(repository),
            (Kind::Request { .. }, _) => false,
            _ => self.names(usage),
        }
    }

    /// For a rule that restricts, which either spelling of a path meets.
    pub fn names(&self, usage: &Usage) -> bool {
        match (&self.kind, usage) {
            (Kind::Read, _) => usage.only_reads(),
            (
                Kind::Request { method: wanted, path: glob },
                Usage::Request { method, path, decoded, .. },
            ) => {
                let is_method =
                    wanted == "*" || wanted == method || wanted == "GET" && method == "HEAD";
                is_method && decoded.iter().chain([path]).any(|it| glob.is_match(it))
            }
            // Git's requests lie beneath the repository's path.
            (
                Kind::Request { method, path },
                Usage::Fetch { repository } | Usage::StartPush { repository, .. },
            ) => {
                ["*", "GET"].contains(&&**method)
                    && path.is_match(format!("/{repository}/info/refs"))
            }
            (
                Kind::Fetch(glob),
                Usage::Fetch { repository } | Usage::StartPush { repository, .. },
            )
            | (Kind::Upload(glob), Usage::Upload { repository }) => glob.is_match(repository),
            (
                Kind::Push { repository: repositories, reference: references },
                Usage::Push { repository, reference, .. },
            ) => repositories.is_match(repository) && references.is_match(reference),
            _ => false,
        }
    }
}

/// A repository's path, however it was written.
pub fn repository_name(path: &str) -> &str {
    let path = path.trim_matches('/');
    path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/')
}

impl FromStr for UsageRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || {
            Invalid(format!(
                "`{text}` is not a rule for a credential; write read, METHOD /PATH, \
                 fetch REPOSITORY, upload REPOSITORY or push REPOSITORY REF"
            ))
        };
        let compile = |glob: &mut GlobBuilder<'_>| {
            let glob = glob.build().ok().filter(|it| it.glob().len() <= MAX_PATTERN);
            glob.map(|it| it.compile_matcher()).ok_or_else(invalid)
        };
        // Forges take a repository's name in any letter case.
        let repositories = |pattern| {
            let mut glob = GlobBuilder::new(repository_name(pattern));
            compile(glob.literal_separator(true).case_insensitive(true))
        };
        let words: Vec<_> = text.split_whitespace().collect();
        let (verb, objects) = words.split_first().ok_or_else(invalid)?;
        let verb = verb.to_ascii_uppercase();
        let kind = match (verb.as_str(), objects) {
            ("READ", []) => Kind::Read,
            ("FETCH", [repository]) => Kind::Fetch(repositories(repository)?),
            ("UPLOAD", [repository]) => Kind::Upload(repositories(repository)?),
            ("PUSH", [repository, reference]) => {
                let start = if reference.starts_with("refs/") { "" } else { "refs/heads/" };
                // As in a refspec, `*` goes past a slash.
                let reference = compile(&mut GlobBuilder::new(&format!("{start}{reference}")))?;
                Kind::Push { repository: repositories(repository)?, reference }
            }
            (method, [path]) if METHODS.contains(&method) && path.starts_with(['/', '{']) => {
                let path = compile(GlobBuilder::new(path).literal_separator(true))?;
                Kind::Request { method: method.to_owned(), path }
            }
            _ => return Err(invalid()),
        };
        Ok(Self { text: words.join(" "), kind })
    }
}

impl fmt::Display for UsageRule {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(&self.text)
    }
}

impl PartialEq for UsageRule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for UsageRule {}

serde_as_text!(UsageRule);

#[test]
fn a_rule_allows_narrowly_and_restricts_broadly() {
    let verdicts = |rule: &str, usage: &Usage| {
        let rule: UsageRule = rule.parse().unwrap();
        (rule.allows(usage), rule.names(usage))
    };
    let fetch = Usage::Fetch { repository: "admin/x".into() };
    assert_eq!(verdicts("GET /admin/**", &fetch), (false, true));
    assert_eq!(verdicts("push Admin/* main", &fetch), (true, false));
    let decoded = Some("/a/b/c".into());
    let escaped =
        Usage::Request { method: "GET".into(), path: "/a/b%2fc".into(), decoded, only_reads: true };
    assert_eq!(verdicts("GET /a/*", &escaped), (false, true));
    assert!(escaped.narrowest_rule().unwrap().allows(&escaped));
    let push = Usage::Push {
        repository: "a/b".into(),
        reference: "refs/heads/x".into(),
        change: RefChange::Advance,
    };
    assert_eq!([verdicts("* /**", &push), verdicts("read", &push)], [(false, false); 2]);
}
