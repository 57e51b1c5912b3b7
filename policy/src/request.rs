//! The inputs of a decision. They hold classified facts, paths and hosts but no content, so a
//! journal whose content was erased still replays.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{
    AbsPath, AgentLimits, Capability, CommandFacts, CredentialFacts, Host, ProcessFacts, Protected,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    pub tool: String,
    pub action: Action,
    /// It acts on quarantined content, so it is judged as if the conversation were tainted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub carries_untrusted: bool,
    /// It is a subagent's, and this is what its definition leaves it.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "remit")]
    pub limits: Option<AgentLimits>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objection: Option<Objection>,
}

/// All that a hook can do to a decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objection {
    pub hook: String,
    /// Otherwise it asks.
    pub blocks: bool,
}

impl Request {
    pub fn new(at: i64, tool: impl Into<String>, action: Action) -> Self {
        Self {
            at,
            tool: tool.into(),
            action,
            carries_untrusted: false,
            limits: None,
            objection: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Action {
    /// Reading, listing or searching.
    Read(FileFacts),
    Write(FileFacts),
    Command(CommandFacts),
    OutsideSandbox(CommandFacts),
    Shell(CommandFacts),
    Net(NetFacts),
    /// One use of a secret that the broker holds.
    Credential(CredentialFacts),
    Extension {
        name: String,
    },
    /// Showing the model how an MCP server describes its tools, when no person has seen that yet.
    Catalog {
        name: String,
    },
    /// Starting an extension's program.
    #[serde(rename = "guest")]
    ExtensionProcess(Box<ProcessFacts>),
    /// Going on with a call or a turn that a hook objects to. It allows no effect.
    Proceed,
    /// Fetching the text of a skill, which runs nothing.
    Skill {
        name: String,
    },
    /// Installing a plugin whose files have this digest. With no digest, it is only fetched.
    Plugin {
        name: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<String>,
    },
    /// Starting a subagent, whose every call is decided in its turn.
    Delegate {
        name: String,
    },
    /// Showing quarantined content to the model.
    Reveal {
        reference: String,
    },
}

impl Action {
    pub fn capability(&self) -> Capability {
        match self {
            Self::Read(_) => Capability::Read,
            Self::Write(_) => Capability::Write,
            Self::Command(_) => Capability::Command,
            Self::OutsideSandbox(_) => Capability::OutsideSandbox,
            Self::Shell(_) => Capability::Shell,
            Self::Net(_) => Capability::Net,
            Self::Credential(_) => Capability::Credential,
            Self::Extension { .. } | Self::Skill { .. } => Capability::Extension,
            Self::ExtensionProcess(_) | Self::Catalog { .. } | Self::Proceed => {
                Capability::Extension
            }
            Self::Delegate { .. } => Capability::Extension,
            Self::Reveal { .. } => Capability::Reveal,
            Self::Plugin { .. } => Capability::Extension,
        }
    }

    /// The host that it would reach.
    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Net(net) => Some(&net.host),
            Self::Credential(facts) => facts.host.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileFacts {
    /// What the requested name resolves to.
    pub path: AbsPath,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub secret: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protected: Option<Protected>,
}

impl FileFacts {
    /// What a file's name alone says about it.
    pub fn by_name(path: AbsPath) -> Self {
        Self { secret: crate::is_secret(&path), protected: crate::protection(&path), path }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetFacts {
    pub host: Host,
    /// What the name resolved to. A lookup is itself a way out, so the first decision has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// A command that is running can read a secret file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub secret_in_view: bool,
    /// If an extension is asking, the hosts that were declared for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Vec<Host>>,
    /// The credential that a person has configured for the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
}

impl NetFacts {
    pub fn by_name(host: Host) -> Self {
        Self { host, address: None, secret_in_view: false, declared: None, credential: None }
    }

    /// Where the connection would go, as closely as is known.
    pub fn destination(&self) -> Host {
        self.address.map_or_else(|| self.host.clone(), |it| Host::at(it, self.host.port()))
    }
}
