//! Brings back the branches, tags and stashes that a command removed. Their commits are still
//! there, since no command can remove an object.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use cap_std::fs::OpenOptions;
use vouchsafe_common::disk;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::refs::{self, STASHED, uses_reftable};

use crate::broker::target::Target;
use crate::workspace::RemovedRef;

const STASH: &str = "refs/stash";

pub struct Revival {
    pub removed: RemovedRef,
    /// The ref's own file.
    pub file: AbsPath,
}

/// Those that are still missing. Of two with one name, the earlier is the person's.
pub fn plan(removed: &[&RemovedRef], left: &mut BTreeMap<PathBuf, String>) -> Vec<Revival> {
    let mut present = HashMap::new();
    let mut revivals = Vec::new();
    for &removed in removed {
        let RemovedRef { repository, name, id } = removed;
        let known = present.entry(repository).or_insert_with(|| refs::all(repository).ok());
        let Some(known) = known.as_mut().filter(|_| disk::exists(&repository.join("HEAD"))) else {
            if !disk::exists(&repository.join("HEAD")) {
                left.insert(
                    repository.join(name),
                    format!("its repository is gone; it was at {id}"),
                );
            }
            continue;
        };
        let ref_name = if name.starts_with(STASHED) { STASH } else { name };
        // A command can have put any name among the packed refs.
        let is_plain = ref_name.starts_with("refs/")
            && ref_name.split('/').all(|it| !it.is_empty() && !it.starts_with('.'));
        let file = AbsPath::new(repository.join(ref_name)).ok().filter(|_| is_plain);
        let Some(file) = file.filter(|_| !known.contains_key(name.as_bytes().as_bstr())) else {
            continue;
        };
        known.insert(name.as_str().into(), id.clone());
        if !Objects::open(repository).is_ok_and(|objects| objects.has(id)) {
            left.insert(file.to_path_buf(), format!("git has since pruned {id}"));
        } else if uses_reftable(repository) {
            let command =
                if ref_name == STASH { "stash store" } else { &format!("update-ref {ref_name}") };
            left.insert(
                file.to_path_buf(),
                format!("only git writes reftables; `git {command} {id}` brings it back"),
            );
        } else {
            revivals.push(Revival { removed: removed.clone(), file });
        }
    }
    revivals
}

impl Revival {
    /// It goes by git's own protocol: the lock becomes the ref.
    pub fn carry_out(&self) -> io::Result<()> {
        let target = Target::locate(&self.file)?;
        let dir = target.make_parent()?;
        let lock = Path::new(&target.name).with_added_extension("lock");
        let mut staged = dir.open_with(&lock, OpenOptions::new().write(true).create_new(true))?;
        let mut finish = || {
            if self.removed.name.starts_with(STASHED) {
                self.add_to_stashes()?;
            } else if dir.exists(&target.name) {
                return Err(io::Error::other("it was made again just now"));
            }
            writeln!(staged, "{}", self.removed.id)?;
            dir.rename(&lock, &dir, &target.name)
        };
        finish().inspect_err(|_| drop(dir.remove_file(&lock)))
    }

    /// The list of stashes is the log of their ref.
    fn add_to_stashes(&self) -> io::Result<()> {
        let RemovedRef { repository, id, .. } = &self.removed;
        let log = AbsPath::new(repository.join("logs").join(STASH)).map_err(io::Error::other)?;
        let target = Target::locate(&log)?;
        let none = "0".repeat(id.len());
        let time = jiff::Timestamp::now().as_second();
        let mut log = target
            .make_parent()?
            .open_with(&target.name, OpenOptions::new().append(true).create(true))?;
        log.write_all(
            format!("{none} {id} vouchsafe <vouchsafe> {time} +0000\tbrought back by undo\n")
                .as_bytes(),
        )
    }
}
