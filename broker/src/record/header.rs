//! A session's first record.

use serde::{Deserialize, Serialize};
use vouchsafe_journal::Head;
use vouchsafe_policy::{Ground, Policy};

use super::ci::CiRun;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub purpose: SessionKind,
    pub build: String,
    pub user: String,
    pub host: String,
    pub repository: Option<String>,
    pub commit: Option<String>,
    /// The commits of its main branches, which outlast a branch that is squashed or rebased.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub landmarks: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ci: Option<CiRun>,
    pub ground: Ground,
    pub policy: Policy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<Parent>,
    /// The parent of a side conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side_of: Option<String>,
}

impl Header {
    /// A repository that has any of these is a clone of the session's.
    pub fn commits(&self) -> impl Iterator<Item = &str> {
        self.commit.iter().chain(&self.landmarks).map(String::as_str)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SessionKind {
    Conversation,
    /// A read-only conversation beside another, which its header names.
    Side,
    /// One program, started by `vouchsafe run`.
    Run,
    /// The calls of an outside agent, through `vouchsafe mcp serve`.
    Served,
    /// The probes of `vouchsafe check`.
    Check,
    /// One order of `vouchsafe plugins`.
    Plugins,
    /// A trial of a policy, made by `/lab`.
    Lab,
}

/// The session that a fork came from, and its last record then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub session: String,
    pub head: Head,
}
