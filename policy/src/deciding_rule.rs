//! The rule that settled a request.

use std::fmt;
use std::str::FromStr;

use crate::{Invalid, Rule, Scope, named, serde_as_text};

#[derive(Clone, Debug)]
pub enum DecidingRule {
    BuiltIn(BuiltIn),
    /// A line of a policy file.
    Policy(Rule),
    /// A boundary expansion.
    Grant(Scope),
    /// As a journal names it. Another evaluator may have had rules that this one does not.
    Recorded(String),
}

/// `docs/permissions.md` says what each one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuiltIn {
    // These deny.
    OwnFiles,
    KernelInterface,
    PlanMode,
    DestructiveCommand,
    SandboxTier,
    UntrustedWorkspace,
    UntrustedProject,
    Hosts,
    LocalAddress,
    UndeclaredHost,
    AgentNesting,
    AgentReadOnly,
    AgentTools,

    // These ask, whatever the profile.
    UnapprovedExtension,
    OutsideSandbox,
    OwnShell,
    Reveal,
    Plugin,
    UnpinnedTools,
    ProtectedPath,
    SecretFile,
    SecretEgress,
    UnclearCommand,
    Hook,
    RefRewrite,
    Credential,

    // These allow what a person has named.
    Vouch,
    DeclaredExtension,
    ApprovedExtension,
    AllowedExtension,
    AssistedTool,
    AllowedPrefix,

    // The rows of the profiles' table, and what taint does to them.
    ReadInReach,
    WriteInReach,
    ConfinedCommand,
    OutsideReach,
    Network,
    Delegate,
    Skill,
    Extension,
    Signing,
    Taint,
    UntrustedInput,
}
named!(BuiltIn, "a built-in rule", {
    OwnFiles => "own-files",
    KernelInterface => "kernel-interface",
    PlanMode => "plan-mode",
    DestructiveCommand => "destructive-command",
    SandboxTier => "sandbox-tier",
    UntrustedWorkspace => "untrusted-workspace",
    UntrustedProject => "untrusted-project",
    Hosts => "hosts",
    LocalAddress => "local-address",
    UndeclaredHost => "undeclared-host",
    AgentNesting => "agent-nesting",
    AgentReadOnly => "agent-read-only",
    AgentTools => "agent-tools",
    UnapprovedExtension => "unapproved-extension",
    OutsideSandbox => "outside-sandbox",
    OwnShell => "own-shell",
    Reveal => "reveal",
    Plugin => "plugin",
    UnpinnedTools => "unpinned-tools",
    ProtectedPath => "protected-path",
    SecretFile => "secret-file",
    SecretEgress => "secret-egress",
    UnclearCommand => "unclear-command",
    Hook => "hook",
    RefRewrite => "ref-rewrite",
    Credential => "credential",
    Vouch => "vouch",
    DeclaredExtension => "declared-extension",
    ApprovedExtension => "approved-extension",
    AllowedExtension => "allowed-extension",
    AssistedTool => "assisted-tool",
    AllowedPrefix => "allowed-prefix",
    ReadInReach => "read-in-reach",
    WriteInReach => "write-in-reach",
    ConfinedCommand => "confined-command",
    OutsideReach => "outside-reach",
    Network => "network",
    Delegate => "delegate",
    Skill => "skill",
    Extension => "extension",
    Signing => "signing",
    Taint => "taint",
    UntrustedInput => "untrusted-input",
});

impl DecidingRule {
    pub fn built_in(&self) -> Option<BuiltIn> {
        match self {
            Self::BuiltIn(rule) => Some(*rule),
            Self::Recorded(name) => name.parse().ok(),
            Self::Policy(_) | Self::Grant(_) => None,
        }
    }

    pub fn is(&self, rule: BuiltIn) -> bool {
        self.built_in() == Some(rule)
    }
}

impl fmt::Display for DecidingRule {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(rule) => rule.fmt(to),
            Self::Policy(rule) => rule.fmt(to),
            Self::Grant(scope) => scope.fmt(to),
            Self::Recorded(name) => name.fmt(to),
        }
    }
}

impl FromStr for DecidingRule {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        Ok(Self::Recorded(name.to_owned()))
    }
}
serde_as_text!(DecidingRule);

/// Two are the same if a journal would name them alike, so that replay can compare them.
impl PartialEq for DecidingRule {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for DecidingRule {}
