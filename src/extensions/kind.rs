//! The kinds of definition, and where the files of each lie.

use std::path::PathBuf;

use vouchsafe_broker::{Broker, DefinitionDir, Origin};

use crate::config::discovery::matching;
use crate::history::Logged;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Servers,
    Skills,
    Hooks,
    Agents,
    /// A plugin's pages.
    Help,
}

/// Of one kind, from one origin.
const MAX_DEFINITIONS: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefinitionFile {
    pub definition_dir: DefinitionDir,
    /// As it was found, before any link is followed.
    pub path: PathBuf,
    /// With no byte order mark, and with line feeds alone. Otherwise, why it is left out.
    pub text: Result<String, String>,
}

impl Kind {
    /// Its files in these definition directories, in that order.
    pub fn files(self, definition_dirs: &[DefinitionDir], broker: &Broker) -> Vec<DefinitionFile> {
        definition_dirs
            .iter()
            .flat_map(|it| definitions(broker, it, self.patterns(&it.origin)))
            .collect()
    }

    /// In a project each is a protected path, so no agent can write one unasked.
    fn patterns(self, origin: &Origin) -> &'static [&'static str] {
        match (self, origin) {
            (Self::Servers, Origin::Project) => &[".vouchsafe/mcp.json", ".mcp.json"],
            (Self::Servers, _) => &["mcp.json", ".mcp.json"],
            (Self::Skills, Origin::Project) => &[
                ".vouchsafe/skills/*/SKILL.md", ".agents/skills/*/SKILL.md",
                ".claude/skills/*/SKILL.md",
            ],
            (Self::Skills, _) => &["skills/*/SKILL.md"],
            (Self::Hooks, Origin::Project) => &[".vouchsafe/hooks.toml"],
            (Self::Hooks, _) => &["hooks.toml"],
            (Self::Agents, Origin::Project) => &[".vouchsafe/agents/*.md", ".claude/agents/*.md"],
            (Self::Agents, _) => &["agents/*.md"],
            (Self::Help, _) => &["help/*.md"],
        }
    }
}

/// The files in the definition directory that fit these patterns, in that order. Letter case is
/// ignored, and `*` starts any name.
fn definitions(
    broker: &Broker,
    definition_dir: &DefinitionDir,
    patterns: &[&str],
) -> Vec<DefinitionFile> {
    if definition_dir.origin == Origin::Project
        && !broker.log().state().authority.trusts_workspace()
    {
        return Vec::new();
    }
    let paths = patterns.iter().flat_map(|pattern| matching(&definition_dir.root, pattern));
    let file = |(index, path): (usize, PathBuf)| {
        let text = match index {
            MAX_DEFINITIONS => Err(format!("at most {MAX_DEFINITIONS} of a kind are read")),
            _ => broker.read_definition(definition_dir, &path).map_err(|why| why.to_string()),
        };
        DefinitionFile { definition_dir: definition_dir.clone(), path, text }
    };
    paths.take(MAX_DEFINITIONS + 1).enumerate().map(file).collect()
}
