//! Finds the logs of refs that hold a password.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_sandbox::gitfiles::reflogs;
use vouchsafe_sandbox::gitfiles::refs::MAX_LISTED;

/// The logs are not watched. A fetch writes the first of these, and the merge after it the second.
pub const SIGNS_OF_A_TRANSFER: [&str; 2] = ["FETCH_HEAD", "ORIG_HEAD"];

/// Each log as it was when it was last read, and whether it held one.
#[derive(Default)]
pub struct Reflogs(HashMap<PathBuf, (Stat, bool)>);

impl Reflogs {
    pub fn with_credentials(&mut self, git_dirs: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        // Tables come and go with each change to a ref.
        let known = std::mem::take(&mut self.0);
        let mut found = Vec::new();
        let mut pending: Vec<_> = git_dirs
            .iter()
            .flat_map(|dir| reflogs::DIRECTORIES.map(|name| dir.join(name)))
            .collect();
        while let Some(dir) = pending.pop() {
            for (name, stat) in disk::list(&dir).into_iter().flatten() {
                let path = dir.join(name);
                if stat.kind == Kind::Directory {
                    pending.push(path);
                } else if stat.kind == Kind::File {
                    let holds = match known.get(&path) {
                        Some((then, holds)) if *then == stat => *holds,
                        _ => holds_a_credential(&path),
                    };
                    found.extend(holds.then(|| path.clone()));
                    self.0.insert(path, (stat, holds));
                }
            }
        }
        found
    }
}

fn holds_a_credential(log: &Path) -> bool {
    disk::read(log, MAX_LISTED).is_ok_and(|it| !reflogs::credentials_in(&it).is_empty())
}
