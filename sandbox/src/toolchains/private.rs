//! Finds what is the person's own among the toolchains: secret files, notes and tools' settings.
//!
//! A directory on `PATH` is shown for its programs, but people keep other things there too.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind};
use vouchsafe_policy::{
    Likeness, MAX_HANDWRITTEN, holds_only_certificates, is_secret, likeness_of_file, may_be_secret,
    spells_out_a_credential,
};

use super::known;

/// How many entries are looked at beneath one directory. A toolchain can have a hundred thousand,
/// so those nearest its top go first.
const MAX_ENTRIES: usize = 2_000;
/// How far beneath a version manager's root an installation lies, at most.
const MAX_NESTING: usize = 4;

/// The shown directories that may hold such things.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places {
    /// Directories on `PATH` that are part of no installation.
    pub collections: Vec<PathBuf>,
    /// What is shown beside those, and the directories of programs in installations.
    pub parts: Vec<PathBuf>,
    /// Version managers' roots, and single installations.
    pub installations: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Survey {
    pub private: Vec<PathBuf>,
    /// The directories that were listed, with the time at which each had last changed.
    listed: Vec<(PathBuf, Option<i64>)>,
}

impl Survey {
    pub fn of(places: &Places) -> Self {
        let mut survey = Self::default();
        places.collections.iter().for_each(|dir| survey.sift(dir));
        for dir in &places.parts {
            survey.find(dir, |path, kind| {
                is_private(path, kind) || is_personal_in_installation(path, kind)
            });
        }
        places.installations.iter().for_each(|dir| survey.find_settings(dir, MAX_NESTING));
        survey.private.sort();
        survey.private.dedup_by(|inner, outer| inner.starts_with(outer));
        survey
    }

    pub fn is_current(&self) -> bool {
        self.listed.iter().all(|(dir, then)| changed(dir) == *then)
    }

    fn list(&mut self, dir: &Path) -> Vec<(PathBuf, Kind)> {
        self.listed.push((dir.to_owned(), changed(dir)));
        entries(dir)
    }

    /// Leaves the programs, and the directories that hold code for them.
    fn sift(&mut self, dir: &Path) {
        for (path, kind) in self.list(dir) {
            let is_needed = match kind {
                // It leads to something that is judged where it lies.
                Kind::Link => continue,
                Kind::Directory => !path.ends_with(".git") && holds_code(&path),
                _ => is_code(&path),
            };
            if !is_needed || is_private(&path, kind) || is_personal(&path, kind) {
                self.private.push(path);
            } else if kind == Kind::Directory {
                self.find(&path, |path, kind| is_private(path, kind) || is_personal(path, kind));
            }
        }
    }

    fn find(&mut self, top: &Path, is_wanted: fn(&Path, Kind) -> bool) {
        let mut pending = VecDeque::from([top.to_owned()]);
        let mut seen = 0;
        while let Some(dir) = pending.pop_front().filter(|_| seen < MAX_ENTRIES) {
            for (path, kind) in self.list(&dir) {
                seen += 1;
                if is_wanted(&path, kind) {
                    self.private.push(path);
                } else if kind == Kind::Directory && !known::is_package_store(&path) {
                    pending.push_back(path);
                }
            }
        }
    }

    fn find_settings(&mut self, dir: &Path, depth: usize) {
        let entries = self.list(dir);
        let is_installation = entries.iter().any(|(path, _)| path.ends_with("bin"));
        for (path, kind) in entries {
            let name = path.file_name().unwrap_or_default();
            if kind == Kind::File && (known::is_setting(name) || is_private(&path, kind)) {
                self.private.push(path);
            } else if kind == Kind::Directory && known::holds_settings(name) {
                self.find_settings(&path, 0);
            } else if kind == Kind::Directory && depth > 0 {
                // A manager has a `bin` of its own beside the versions that it installs.
                if !is_installation || known::holds_installations(name) {
                    self.find_settings(&path, depth - 1);
                }
            }
        }
    }
}

fn changed(dir: &Path) -> Option<i64> {
    disk::stat(dir).map(|stat| stat.changed)
}

fn entries(dir: &Path) -> Vec<(PathBuf, Kind)> {
    let mut entries = Vec::new();
    // A command could not list it either.
    let _ = disk::open_dir(dir).and_then(|handle| {
        disk::names(&handle, |name, kind, _| entries.push((dir.join(name), kind)))
    });
    entries
}

fn is_private(path: &Path, kind: Kind) -> bool {
    match kind {
        Kind::Directory if path.ends_with(".git") => true,
        _ if !path.file_name().is_some_and(may_be_secret) => false,
        Kind::Directory => is_secret(&path.join("_")),
        Kind::File => is_secret(path) && !is_of_certificates(path),
        _ => false,
    }
}

/// Whether a file that lies among a person's own scripts is a note, or holds credentials.
fn is_personal(path: &Path, kind: Kind) -> bool {
    let likeness = likeness_of_file(path.file_name().unwrap_or_default(), false);
    let is_prose = path.extension().is_some_and(|it| it == "md" || it == "org");
    kind == Kind::File
        && !is_executable(path)
        && ((is_prose || is_a_note(path) || likeness >= Some(Likeness::Ambiguous))
            && !is_code(path)
            || likeness.is_some() && holds_a_credential(path))
}

/// The same among an installation's files, which are too many to read and come with a manual.
fn is_personal_in_installation(path: &Path, kind: Kind) -> bool {
    let likeness = || likeness_of_file(path.file_name().unwrap_or_default(), false);
    kind == Kind::File
        && (is_a_note(path) && !is_code(path)
            || likeness() >= Some(Likeness::Ambiguous)
                && !is_executable(path)
                && holds_a_credential(path))
}

fn is_a_note(path: &Path) -> bool {
    path.file_stem()
        .is_some_and(|stem| ["notes", "todo"].iter().any(|it| stem.eq_ignore_ascii_case(it)))
}

fn holds_a_credential(path: &Path) -> bool {
    disk::read(path, MAX_HANDWRITTEN).is_ok_and(|it| spells_out_a_credential(&it))
}

/// With a list of authorities hidden, a program would trust no host.
pub fn is_of_certificates(path: &Path) -> bool {
    disk::read(path, 4 << 20).is_ok_and(|it| holds_only_certificates(&it))
}

fn is_executable(file: &Path) -> bool {
    disk::stat(file).is_some_and(|it| it.kind == Kind::File && it.mode & 0o111 != 0)
}

fn is_code(file: &Path) -> bool {
    file.file_name().is_some_and(known::is_library) || is_executable(file)
}

fn holds_code(top: &Path) -> bool {
    let mut pending = vec![(top.to_owned(), Kind::Directory)];
    for _ in 0..MAX_ENTRIES {
        match pending.pop() {
            Some((dir, Kind::Directory)) if !dir.ends_with(".git") => pending.extend(entries(&dir)),
            Some((file, Kind::File)) if is_code(&file) => return true,
            Some(_) => {}
            None => break,
        }
    }
    false
}
