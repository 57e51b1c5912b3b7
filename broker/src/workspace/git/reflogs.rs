//! Finds the logs of refs that hold a password. `git pull https://user:password@host/…` writes its
//! whole command line into the log of each ref that it moves.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_sandbox::gitfiles::credentials::log_holds_a_credential;
use vouchsafe_sandbox::gitfiles::refs::MAX_LISTED;

/// The logs are not watched. A fetch writes the first of these, and the merge after it the second.
pub const SIGNS_OF_A_TRANSFER: [&str; 2] = ["FETCH_HEAD", "ORIG_HEAD"];

/// Each log as it was when it was last read, and whether it held one.
#[derive(Default)]
pub struct Reflogs(HashMap<PathBuf, (Stat, bool)>);

impl Reflogs {
    pub fn with_credentials(&mut self, git_dirs: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut pending: Vec<_> = git_dirs.iter().map(|dir| dir.join("logs")).collect();
        while let Some(dir) = pending.pop() {
            for (name, stat) in disk::list(&dir).into_iter().flatten() {
                let path = dir.join(name);
                match stat.kind {
                    Kind::Directory => pending.push(path),
                    Kind::File if self.holds_a_credential(&path, stat) => found.push(path),
                    _ => {}
                }
            }
        }
        found
    }

    fn holds_a_credential(&mut self, log: &Path, now: Stat) -> bool {
        if let Some((_, holds)) = self.0.get(log).filter(|(then, _)| *then == now) {
            return *holds;
        }
        let holds = disk::read(log, MAX_LISTED).is_ok_and(|it| log_holds_a_credential(&it));
        self.0.insert(log.to_owned(), (now, holds));
        holds
    }
}
