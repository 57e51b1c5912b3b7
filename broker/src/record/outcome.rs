//! How an operation ended, and the label on what it produced.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use vouchsafe_policy::{Host, Taint, Trust};

use super::origin::Origin;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub operation: String,
    pub tool: String,
    pub status: Status,
    pub label: Label,
    #[serde(flatten)]
    pub facts: Facts,
}

/// What some kinds of outcome add.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    /// The file that was read or written. Its digest is content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The [id](crate::workspace::file_id) of the one that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_id: Option<String>,
    /// It has hard links, whose names are content.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub linked: bool,
    /// The result of this earlier operation was shown again, which is no new effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recalls: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobMark>,
    /// The extension whose program this was. The model is not shown it, so it taints nothing.
    #[serde(skip_serializing_if = "Option::is_none", rename = "guest")]
    pub process: Option<String>,
    /// The hosts that a command or a fetch reached.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<Host>,
    /// The turn whose changes were undone, by the sequence number of its prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<std::num::NonZeroU64>,
    /// The changes of every later turn were undone too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub and_later: bool,
    /// The undo that was taken back, by the sequence number of its outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redoes: Option<std::num::NonZeroU64>,
    /// The model was given a reference to the result, so its label taints nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub quarantined: bool,
    /// A launch's first outcome has those of the workspace, and a later one those of a directory
    /// that has since come within reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<crate::workspace::Links>,
    /// The checkouts of each repository that has several, where they are new to this launch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checkouts: Vec<vouchsafe_policy::Checkouts>,
    /// The tops of the other repositories in the workspace or its checkout, where they are new to this launch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub projects: Vec<String>,
}

/// With the job's id.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobMark {
    Started(String),
    /// The model is not shown this outcome, so its label taints nothing.
    Ended(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandEnd {
    /// As a shell reports it: 128 plus the number of a fatal signal.
    pub exit_code: i32,
    pub tier: vouchsafe_sandbox::Tier,
    pub landlock_abi: Option<u32>,
    pub duration_ms: u64,
    pub files_changed: usize,
    /// How many of its changes were refused.
    pub withheld: usize,
    /// The commits that it made, by their ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<String>,
    /// Those of them that it rebased, amended or the like.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewritten: Vec<String>,
    /// It ran outside the sandbox, so what it changed and reached is unknown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Done,
    /// It was allowed and went wrong, or a command exited with an error.
    Failed,
    Denied,
    /// The call was malformed, so there was nothing to decide.
    Invalid,
    Cancelled,
}

/// Where content came from, and whether it can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Label {
    pub origin: String,
    /// The untrusted sources that it draws on.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub untrusted: BTreeSet<Taint>,
    /// It may hold the contents of a secret file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub secret: bool,
    /// The file whose text it is, or is said to be, where no decision names that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_of: Option<vouchsafe_policy::AbsPath>,
}

impl Label {
    /// For vouchsafe's own words.
    pub fn own() -> Self {
        Self::trusted("vouchsafe")
    }

    pub fn trusted(origin: impl Into<String>) -> Self {
        Self { origin: origin.into(), ..Self::default() }
    }

    /// For content whose origin is its one untrusted source.
    pub fn untrusted(origin: &str) -> Self {
        Self { untrusted: [origin.into()].into(), ..Self::trusted(origin) }
    }

    /// For the text of a definition. A person who installs a plugin is shown what it may do, and
    /// not all that it says.
    pub fn of_definition(origin: String, from: Option<&Origin>) -> Self {
        let plugin = from.filter(|it| matches!(it, Origin::Plugin(_)));
        Self {
            origin,
            untrusted: plugin.iter().map(|it| it.to_string().as_str().into()).collect(),
            ..Self::default()
        }
    }

    /// The content now draws on that of `other` too.
    pub fn absorb(&mut self, other: Self) {
        self.untrusted.extend(other.untrusted);
        self.secret |= other.secret;
    }

    pub fn trust(&self) -> Trust {
        if self.untrusted.is_empty() { Trust::Trusted } else { Trust::Untrusted }
    }
}
