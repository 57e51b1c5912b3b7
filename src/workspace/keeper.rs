//! Sets aside what a command may not leave in the tree, and keeps the account of it.

use std::collections::HashMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::disk::{self, Kind};
use super::{Aftermath, Withheld};

const MAX_COPY: u64 = 16 << 20;
/// A command is stopped when one path is withheld this often, or this many paths are.
const MAX_STRIKES: usize = 10;
const MAX_WITHHELD: usize = 1000;
const MAX_PROBLEMS: usize = 50;

pub struct Keeper {
    store: PathBuf,
    withheld: Vec<Withheld>,
    problems: Vec<String>,
    strikes: HashMap<PathBuf, usize>,
    stop: Option<String>,
}

impl Keeper {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            store: state_dir.join("withheld"),
            withheld: Vec::new(),
            problems: Vec::new(),
            strikes: HashMap::new(),
            stop: None,
        }
    }

    /// Takes what is at `path` out of the tree.
    pub fn displace(&mut self, path: &Path, what: &str) {
        let kept_at = self.keep(path, |kept| {
            // Moving it also catches what the command has yet to write to it.
            let alone = disk::stat(path).is_some_and(|at| at.kind != Kind::Link && at.links == 1)
                || disk::is(path, Kind::Directory);
            if !alone || disk::rename(path, kept).is_err() {
                return copy(path, kept);
            }
            if disk::is(kept, Kind::Directory) {
                return Ok(());
            }
            disk::unlock(kept)?;
            disk::open_file(kept, u64::MAX)?.0.set_permissions(Permissions::from_mode(0o600))
        });
        if let Err(error) = disk::remove(path) {
            self.fail("remove", path, &error);
        }
        self.record(path, what, kept_at);
    }

    /// Records that `path` did not become what is at `wanted`.
    pub fn withhold(&mut self, path: &Path, what: &str, wanted: &Path) {
        let kept_at = self.keep(path, |kept| copy(wanted, kept));
        self.record(path, what, kept_at);
    }

    pub fn record(&mut self, path: &Path, what: &str, kept_at: Option<PathBuf>) {
        let strikes = self.strikes.entry(path.to_owned()).or_default();
        *strikes += 1;
        if *strikes >= MAX_STRIKES {
            self.stop(format!("the command keeps changing {}, a protected path", path.display()));
        }
        if self.withheld.len() < MAX_WITHHELD {
            self.withheld.push(Withheld { path: path.to_owned(), what: what.to_owned(), kept_at });
        } else {
            self.stop("the command keeps changing protected paths".into());
            self.remark(format!("only the first {MAX_WITHHELD} withheld changes were kept"));
        }
    }

    pub fn remark(&mut self, text: String) {
        if self.problems.len() < MAX_PROBLEMS && !self.problems.contains(&text) {
            self.problems.push(text);
        }
    }

    pub fn problem(&mut self, action: &str, path: &Path, error: &io::Error) {
        self.remark(format!("could not {action} {}: {error}; check it by hand", path.display()));
    }

    /// A problem that leaves a protected path unprotected.
    pub fn fail(&mut self, action: &str, path: &Path, error: &io::Error) {
        self.problem(action, path, error);
        self.stop(format!("could not {action} {}: {error}", path.display()));
    }

    pub fn stop(&mut self, reason: String) {
        self.stop.get_or_insert(reason);
    }

    pub fn reason_to_stop(&self) -> Option<String> {
        self.stop.clone()
    }

    /// How many times it has had to act.
    pub fn strikes(&self) -> usize {
        self.strikes.values().sum()
    }

    pub fn latest(&self) -> Option<&Withheld> {
        self.withheld.last()
    }

    /// One with the same store and a clean slate.
    pub fn deputy(&self) -> Self {
        Self::new(self.store.parent().unwrap_or(&self.store))
    }

    /// Takes over an account that nobody read, to report it with the next command.
    pub fn carry(&mut self, mut unread: Aftermath) {
        self.withheld.append(&mut unread.withheld);
        self.problems.append(&mut unread.problems);
    }

    pub fn report(&mut self, aftermath: &mut Aftermath) {
        aftermath.withheld.append(&mut self.withheld);
        aftermath.problems.append(&mut self.problems);
    }

    fn keep(&self, path: &Path, put: impl FnOnce(&Path) -> io::Result<()>) -> Option<PathBuf> {
        if self.withheld.len() >= MAX_WITHHELD {
            return None;
        }
        disk::make_private(&self.store).ok()?;
        // The suffix keeps tools from taking the copy for the real thing.
        let name: String = path.file_name()?.to_string_lossy().chars().take(40).collect();
        let kept = self.store.join(format!("{:016x}-{name}.kept", getrandom::u64().ok()?));
        put(&kept).inspect_err(|_| drop(disk::remove(&kept))).ok().map(|()| kept)
    }
}

/// A link is kept as the text of its target.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    match disk::read_link(from) {
        Ok(target) => disk::write_new(to, target.as_os_str().as_encoded_bytes(), 0o600),
        Err(_) => disk::copy_new(from, to, 0o600, MAX_COPY),
    }
}
