//! Reads the files that define extensions. A project's are inert unless they are trusted, unmarked
//! and its own, like its instructions.

use std::path::{Path, PathBuf};

use vouchsafe_policy::{AbsPath, Action, Request, Trust, Verdict, decide};

use super::target::{Target, read_at_most};
use super::{Broker, now};
use crate::config::Origin;
use crate::paths::resolve;
use crate::text::{as_text, utf8};

const MAX_DEFINITION: u64 = 1 << 20;
/// Of one kind, from one origin.
const MAX_DEFINITIONS: usize = 500;

/// A directory that holds definitions: the user's configuration, a plugin or the workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shelf {
    pub origin: Origin,
    pub root: AbsPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Servers,
    Skills,
    Hooks,
    Agents,
    /// A plugin's pages.
    Help,
}

impl Kind {
    /// Where its files lie on a shelf. Letter case is ignored, and `*` starts any name. In a
    /// project each is a protected path, so no agent can write one unasked.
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefinitionFile {
    pub shelf: Shelf,
    /// As it was found, before any link is followed.
    pub path: PathBuf,
    /// With no byte order mark, and with line feeds alone. Otherwise, why it is left out.
    pub text: Result<String, String>,
}

impl Broker {
    /// The files of this kind on these shelves, in that order.
    pub(crate) fn definitions(&self, shelves: &[Shelf], kind: Kind) -> Vec<DefinitionFile> {
        let trust = self.log().state().authority.trust_of_path(&self.ground.workspace);
        let open =
            shelves.iter().filter(|it| it.origin != Origin::Project || trust == Trust::Trusted);
        let on_shelf = |shelf: &Shelf| {
            let patterns = kind.patterns(&shelf.origin).iter();
            let paths = patterns.flat_map(|pattern| matching(&shelf.root, pattern));
            let file = |(index, path): (usize, PathBuf)| {
                let text = match index {
                    MAX_DEFINITIONS => Err(format!("at most {MAX_DEFINITIONS} of a kind are read")),
                    _ => self.read_from_shelf(shelf, &path),
                };
                DefinitionFile { shelf: shelf.clone(), path, text }
            };
            paths.take(MAX_DEFINITIONS + 1).enumerate().map(file).collect::<Vec<_>>()
        };
        open.flat_map(on_shelf).collect()
    }

    pub(super) fn read_from_shelf(&self, shelf: &Shelf, path: &Path) -> Result<String, String> {
        let real = resolve(path).map_err(|error| error.to_string())?;
        // People link their own configuration to wherever they keep it.
        if shelf.origin != Origin::User && !shelf.root.contains(&real) {
            return Err(format!("it is a link that leads out of {}", shelf.root));
        }
        let target = Target::locate(&real).map_err(|error| error.to_string())?;
        let identity = target.identity();
        let bytes = target.open_file().and_then(|file| read_at_most(file, MAX_DEFINITION));
        let bytes = bytes.map_err(|error| match error.kind() {
            std::io::ErrorKind::Other => "it must be a regular file of at most 1 MiB".to_owned(),
            _ => error.to_string(),
        })?;
        // Judged once it is read, so that a command that changes it meanwhile has left its mark.
        let reach = self.log().state().authority.reach(now());
        if reach.iter().any(|root| root.path.contains(&real)) {
            let facts = self.facts(real.clone(), identity);
            let unprotected = facts.protected.is_none();
            let request = Request::new(now(), "extension", Action::Read(facts));
            let decision = decide(&self.log().state().authority, &request);
            if decision.verdict != Verdict::Allow {
                return Err(format!("rule `{}` keeps it from being read", decision.rule));
            }
            if unprotected {
                return Err("it is a link to a file that the agent can change".to_owned());
            }
            if !self.sources_of_file(&real).is_empty() {
                return Err("it is untrusted or marked; see /trust".to_owned());
            }
        }
        utf8(&bytes).map(|_| as_text(&bytes))
    }
}

/// The paths beneath `root` that fit the pattern, in the order of their names.
fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.to_owned()], |directories, wanted| {
        let mut found: Vec<_> = directories.iter().flat_map(|it| fitting(it, wanted)).collect();
        found.sort();
        found
    })
}

/// A directory that cannot be listed is tried by name, so that nothing in it is lost in silence.
fn fitting(directory: &Path, wanted: &str) -> Vec<PathBuf> {
    let Ok(entries) = directory.read_dir() else {
        let named = directory.join(wanted);
        let absent = |it: std::io::Error| it.kind() != std::io::ErrorKind::PermissionDenied;
        return if named.symlink_metadata().is_err_and(absent) { Vec::new() } else { vec![named] };
    };
    let wanted = wanted.to_lowercase();
    let fits = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        match wanted.strip_prefix('*') {
            Some(end) => name.ends_with(end) && !name.starts_with('.'),
            None => name == wanted,
        }
    };
    entries.flatten().filter(fits).map(|entry| entry.path()).collect()
}
