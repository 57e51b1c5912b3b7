//! Starts the programs that run outside the sandbox, with the person's rights: the editor, a key
//! command, a witness, a `!` line and an approved command.
//!
//! With a virtual environment active, `vim` or `git` could be a file that a command wrote, and an
//! ignored one that `/diff` does not show. So none of these programs searches a directory that
//! commands can write, or could in an earlier session.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::DirEntry;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use vouchsafe_common::disk;
use vouchsafe_common::paths::follow;
use vouchsafe_journal::Hash;
use vouchsafe_policy::AbsPath;

use crate::dirs::Dirs;
use vouchsafe_common::env::Env;

/// The variables that list directories from which a program, or its code, is loaded.
#[rustfmt::skip]
const SEARCH_PATHS: [&str; 9] = [
    "PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "NODE_PATH", "RUBYLIB", "GEM_PATH", "PERL5LIB",
    "CLASSPATH", "GIT_EXEC_PATH",
];
/// An empty `PATH` would mean the current directory.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Only packages put links in these.
const SYSTEM_PATH: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// A shell's exit status for a program that it could not find.
pub const NOT_FOUND: i32 = 127;

#[derive(Clone)]
pub struct Launcher {
    dirs: Dirs,
    env: Env,
    /// What commands can write now, besides every place that they could before.
    writable: Vec<AbsPath>,
}

impl Launcher {
    /// The programs get the variables in `env`, and no others.
    pub fn new(dirs: &Dirs, env: Env, writable: impl IntoIterator<Item = AbsPath>) -> Self {
        // No agent is let into a directory that holds the whole home, though `login` may run there.
        let writable = writable.into_iter().filter(|root| !root.contains(&dirs.home));
        Self { dirs: dirs.clone(), env, writable: writable.collect() }
    }

    /// A `program` that has no slash in it is looked for in the `PATH` that it gets.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.0.iter().cloned());
        for name in SEARCH_PATHS {
            match self.safe_part_of(name) {
                Some(dirs) => command.env(name, dirs),
                None if name == "PATH" => command.env(name, DEFAULT_PATH),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// For when a program was not found: why some of `PATH` was not searched.
    pub fn note_on_path(&self) -> Option<String> {
        let left_out = self.entries_of("PATH").into_iter().find(|dir| !self.is_safe(dir))?;
        Some(format!(
            "{} is left out of PATH, since commands can write there. Name a program in it by its path.",
            left_out.display()
        ))
    }

    /// Says so if a command line names a program that a directory which is left out holds.
    pub fn note_on_line(&self, line: &str) -> Option<String> {
        let left_out = self.entries_of("PATH").into_iter().filter(|dir| !self.is_safe(dir));
        let words =
            line.split([' ', ';', '|', '&']).filter(|it| !it.is_empty() && !it.contains('/'));
        let mut programs = left_out.flat_map(|dir| words.clone().map(move |word| dir.join(word)));
        Some(format!(
            "{} was passed over, since commands can write there. Name it by its path to run it.",
            programs.find(|it| it.is_file())?.display()
        ))
    }

    fn entries_of(&self, variable: &str) -> Vec<PathBuf> {
        self.env.get(variable).into_iter().flat_map(std::env::split_paths).collect()
    }

    fn safe_part_of(&self, variable: &str) -> Option<OsString> {
        let safe = self.entries_of(variable).into_iter().filter(|dir| self.is_safe(dir));
        let safe = safe.filter_map(|dir| match variable {
            "PATH" => self.without_unsafe_programs(dir),
            _ => Some(dir),
        });
        std::env::join_paths(safe).ok().filter(|joined| !joined.is_empty())
    }

    /// A link in `~/.local/bin` can lead to a program in the workspace, and a program there can have been
    /// granted by itself. No one name can be taken out of `PATH`, so a directory of links to all the
    /// others stands in for such a directory.
    fn without_unsafe_programs(&self, dir: PathBuf) -> Option<PathBuf> {
        if SYSTEM_PATH.iter().any(|it| dir == Path::new(it)) {
            return Some(dir);
        }
        let entries: Vec<_> = dir.read_dir().into_iter().flatten().flatten().collect();
        let is_safe = |entry: &&DirEntry| match entry.file_type().is_ok_and(|it| !it.is_symlink()) {
            true => !self.is_writable_root(&entry.path()),
            false => self.is_safe(&entry.path()),
        };
        let safe: BTreeSet<_> = entries.iter().filter(is_safe).map(DirEntry::path).collect();
        if safe.len() == entries.len() {
            return Some(dir);
        }
        let digest = Hash::of(format!("{safe:?}").as_bytes());
        let stand_in = self.dirs.state.join("programs").join(format!("{digest:.32}"));
        disk::make_private(&stand_in).ok()?;
        for program in safe {
            // It is there already, from an earlier time.
            let _ = symlink(&program, stand_in.join(program.file_name()?));
        }
        Some(stand_in)
    }

    /// Where a path leads, unless a link on the way is one that a command could have made.
    pub(crate) fn by_the_persons_links(&self, path: &Path) -> Option<PathBuf> {
        let followed = follow(Path::new("/"), path, &mut |_, _| {});
        let is_persons =
            followed.links.iter().all(|(link, _)| link.parent().is_some_and(|it| self.is_safe(it)));
        (is_persons && !followed.loops).then_some(followed.path)
    }

    /// Every step counts, since whoever can change a link on the way chooses where it ends.
    fn is_safe(&self, dir: &Path) -> bool {
        let mut is_safe = dir.is_absolute();
        follow(Path::new("/"), dir, &mut |step, _| is_safe &= !self.is_writable_root(step));
        is_safe
    }

    fn is_writable_root(&self, dir: &Path) -> bool {
        let Ok(dir) = AbsPath::new(dir) else { return false };
        dir == self.dirs.state || self.writable.contains(&dir) || self.dirs.was_writable(&dir)
    }
}
