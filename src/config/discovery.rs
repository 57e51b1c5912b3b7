//! Finds instruction files and definitions by name. The broker judges each before it is read.

use std::path::{Path, PathBuf};

/// A directory's instructions are in the first of these groups of which it has any.
const INSTRUCTION_FILES: [&[&str]; 3] =
    [&["AGENTS.md"], &["CLAUDE.md", ".claude/CLAUDE.md"], &["SYNAPSE.md"]];

/// In any letter case.
pub fn instruction_files(directory: &Path) -> Vec<PathBuf> {
    let first = |name: &&str| matching(directory, name).into_iter().next();
    let mut groups =
        INSTRUCTION_FILES.iter().map(|names| Vec::from_iter(names.iter().filter_map(first)));
    groups.find(|files| !files.is_empty()).unwrap_or_default()
}

/// The paths beneath `root` that fit the pattern, in the order of their names.
pub fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.to_owned()], |directories, wanted| {
        let mut found: Vec<_> = directories.iter().flat_map(|it| fitting(it, wanted)).collect();
        found.sort();
        found
    })
}

/// A directory that cannot be listed is tried by name, so that nothing in it is lost in silence.
#[expect(clippy::disallowed_methods, reason = "lists names, for the broker to read")]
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
