//! Another program that drives a session.

use std::fmt;

use serde::{Deserialize, Serialize};
use vouchsafe_policy::{Action, Taint};

/// What it calls itself is the record's summary, since nothing checks that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    pub protocol: Protocol,
    /// It is taken to have read untrusted text that vouchsafe did not see.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tainted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Mcp,
    Acp,
}

impl Client {
    pub fn taint(&self) -> Option<Taint> {
        self.tainted.then(|| "whatever the client has read elsewhere (--tainted)".into())
    }
}

/// An editor can be set to say yes by itself, so these take a keystroke.
pub fn editor_may_approve(action: &Action) -> bool {
    let loses_history = matches!(action, Action::Credential(it) if it.usage.loses_history());
    !loses_history
        && !matches!(
            action,
            Action::OutsideSandbox(_)
                | Action::Shell(_)
                | Action::Reveal { .. }
                | Action::Plugin { .. }
        )
}

impl fmt::Display for Client {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(if self.tainted { "tainted " } else { "" })?;
        to.write_str(match self.protocol {
            Protocol::Mcp => "MCP client",
            Protocol::Acp => "editor",
        })
    }
}
