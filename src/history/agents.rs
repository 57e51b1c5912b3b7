//! The subagents that a session can delegate to: those fixed at its first prompt, and the built-in.

use serde::{Deserialize, Serialize};
use vouchsafe_policy::AgentLimits;

use super::{AgentFacts, State};
use crate::config::Origin;

/// The part that somebody wrote, which can be erased.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentText {
    pub description: String,
    pub instructions: String,
    pub path: Option<String>,
    /// The tools that its file names and that it does not get.
    pub unknown: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub facts: AgentFacts,
    /// `None` once it is erased.
    pub text: Option<AgentText>,
}

fn built_in() -> [Agent; 2] {
    let agent = |name: &str, limits, description: &str, instructions: &str| Agent {
        facts: AgentFacts { name: name.to_owned(), origin: None, limits, max_requests: None },
        text: Some(AgentText {
            description: description.to_owned(),
            instructions: instructions.to_owned(),
            ..AgentText::default()
        }),
    };
    let tools = Some(["read_file", "grep", "glob", "list_dir"].map(String::from).into());
    [
        agent(
            "explorer",
            AgentLimits { tools, read_only: true },
            "Searches and reads, and changes nothing",
            "Find what the task asks for. Report it briefly, with paths and line numbers.",
        ),
        agent("general", AgentLimits::default(), "Has all your other tools", ""),
    ]
}

impl State {
    /// Whether it is too late for a definition file to count.
    pub fn agents_are_fixed(&self) -> bool {
        self.threads.defined.is_some() || self.totals.rounds > 0
    }

    /// Why a definition cannot be used as things stand.
    pub fn withdrawn(&self, agent: &AgentFacts) -> Option<&'static str> {
        let authority = &self.authority;
        match &agent.origin {
            Some(Origin::Project) if !authority.trusts_workspace() => {
                Some("the workspace is no longer trusted")
            }
            Some(Origin::Plugin(name)) if self.threads.unplugged.contains(name) => {
                Some("its plugin is no longer loaded")
            }
            Some(Origin::Plugin(_)) if authority.policy.quarantines() => {
                Some("quarantine keeps a plugin's text from the model")
            }
            _ => None,
        }
    }

    /// Those that can be used now.
    pub fn agents(&self) -> Vec<Agent> {
        self.agents_among(self.threads.defined.as_deref().unwrap_or_default())
    }

    /// A definition takes the place of the built-in agent of its name.
    pub fn agents_among(&self, defined: &[Agent]) -> Vec<Agent> {
        let mut agents = defined.to_vec();
        agents.retain(|it| self.withdrawn(&it.facts).is_none());
        for own in built_in() {
            if agents.iter().all(|it| it.facts.name != own.facts.name) {
                agents.push(own);
            }
        }
        agents
    }
}
