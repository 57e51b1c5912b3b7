//! The kinds of definition, and where the files of each lie.

use crate::broker::{Broker, DefinitionFile, Origin, Shelf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Servers,
    Skills,
    Hooks,
    Agents,
    /// A plugin's pages.
    Help,
}

impl Kind {
    /// Its files on these shelves, in that order.
    pub fn files(self, shelves: &[Shelf], broker: &Broker) -> Vec<DefinitionFile> {
        shelves.iter().flat_map(|it| broker.definitions(it, self.patterns(&it.origin))).collect()
    }

    /// In a project each is a protected path, so no agent can write one unasked.
    fn patterns(self, origin: &Origin) -> &'static [&'static str] {
        match (self, origin) {
            (Self::Servers, Origin::Project) => &[".vouchsafe/mcp.json", ".mcp.json"],
            (Self::Servers, _) => &["mcp.json", ".mcp.json"],
            (Self::Skills, Origin::Project) => {
                &[".vouchsafe/skills/*/SKILL.md", ".claude/skills/*/SKILL.md"]
            }
            (Self::Skills, _) => &["skills/*/SKILL.md"],
            (Self::Hooks, Origin::Project) => &[".vouchsafe/hooks.toml"],
            (Self::Hooks, _) => &["hooks.toml"],
            (Self::Agents, Origin::Project) => &[".vouchsafe/agents/*.md", ".claude/agents/*.md"],
            (Self::Agents, _) => &["agents/*.md"],
            (Self::Help, _) => &["help/*.md"],
        }
    }
}
