//! Reads the files that define extensions. A project's are inert unless they are trusted, unmarked
//! and its own, like its instructions.

use std::path::{Path, PathBuf};

use vouchsafe_common::paths::resolve;
use vouchsafe_common::text::{as_text, utf8};
use vouchsafe_policy::{AbsPath, Action, Verdict};

use super::target::{Target, read_at_most};
use super::{Broker, now};
use crate::config::Origin;

const MAX_DEFINITION: u64 = 1 << 20;
/// Of one kind, from one origin.
const MAX_DEFINITIONS: usize = 500;

/// A directory that holds definitions: the user's configuration, a plugin or the workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shelf {
    pub origin: Origin,
    pub root: AbsPath,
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
    /// The files on the shelf that fit these patterns, in that order. Letter case is ignored, and
    /// `*` starts any name.
    pub(crate) fn definitions(&self, shelf: &Shelf, patterns: &[&str]) -> Vec<DefinitionFile> {
        if shelf.origin == Origin::Project && !self.log().state().authority.trusts_workspace() {
            return Vec::new();
        }
        let paths = patterns.iter().flat_map(|pattern| matching(&shelf.root, pattern));
        let file = |(index, path): (usize, PathBuf)| {
            let text = match index {
                MAX_DEFINITIONS => Err(format!("at most {MAX_DEFINITIONS} of a kind are read")),
                _ => self.read_from_shelf(shelf, &path),
            };
            DefinitionFile { shelf: shelf.clone(), path, text }
        };
        paths.take(MAX_DEFINITIONS + 1).enumerate().map(file).collect()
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
            let decision = self.prospect(Action::Read(facts));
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
