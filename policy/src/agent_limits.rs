//! What a subagent's definition leaves it of the session's authority. It can only take away.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Action, BuiltIn, Request};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentLimits {
    /// `None` leaves it every tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

impl fmt::Display for AgentLimits {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tools {
            None => write!(to, "every tool but delegate")?,
            Some(tools) if tools.is_empty() => write!(to, "no tools")?,
            Some(tools) => write!(to, "{}", Vec::from_iter(tools.clone()).join(", "))?,
        }
        to.write_str(if self.read_only { "; read-only" } else { "" })
    }
}

impl AgentLimits {
    pub fn lists(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.contains(tool))
    }

    /// The rule that denies the request, if one does.
    pub(crate) fn bars(&self, request: &Request) -> Option<BuiltIn> {
        let changes = match &request.action {
            Action::Delegate { .. } => return Some(BuiltIn::AgentNesting),
            // A hook or a server is the person's program. Calling a server's tool is decided apart.
            Action::ExtensionProcess(_) => return None,
            Action::Write(_) | Action::OutsideSandbox(_) | Action::Extension { .. } => true,
            Action::Credential(facts) => !facts.usage.only_reads(),
            // A job keeps the view that it started with, which may be writable.
            Action::Command(_) => request.tool == "job",
            _ => false,
        };
        if changes && self.read_only {
            return Some(BuiltIn::AgentReadOnly);
        }
        (!self.lists(&request.tool)).then_some(BuiltIn::AgentTools)
    }
}
