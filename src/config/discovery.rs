//! Finds instruction files and definitions by name. The broker judges each before it is read.

use std::path::{Path, PathBuf};

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// The directory's instruction file, in any letter case.
#[expect(clippy::disallowed_methods, reason = "lists names, for the broker to read")]
pub fn instruction_file(directory: &Path) -> Option<PathBuf> {
    let mut names: Vec<_> = directory.read_dir().ok()?.flatten().map(|it| it.file_name()).collect();
    names.retain(|name| NAMES.iter().any(|known| name.eq_ignore_ascii_case(known)));
    names.sort_by_key(|name| (name.to_ascii_uppercase(), name.clone()));
    names.first().map(|name| directory.join(name))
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
