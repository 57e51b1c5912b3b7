//! Brings back the branches, tags and stashes that a command removed, and the logs of refs. Their
//! commits are still there, since no command can remove an object.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use bstr::ByteSlice;
use vouchsafe_broker::restore::{LogRevival, Revival, STASH};
use vouchsafe_broker::workspace::{Copies, GitRef, entries_missing};
use vouchsafe_common::disk;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::reflogs::has_its_ref;
use vouchsafe_sandbox::gitfiles::refs::{self, STASHED, uses_reftable};

use super::plan::Left;
use crate::history::Changes;

/// A branch with more commits than this is brought back, whoever made them.
const MAX_OWN_COMMITS: usize = 1_000;

/// Leaves out those that the turn itself made, unless they may hold the only copy of the person's work.
/// With `is_whole`, undo gives back every file as it was.
pub fn worth_reviving<'a>(changes: &Changes<'a>, is_whole: bool) -> Vec<&'a GitRef> {
    let is_all_the_agents = |objects: &Objects, gone: &GitRef, made: &GitRef| {
        if gone.name.starts_with(STASHED) {
            // A stash's second parent has what was staged, which no file does.
            let staged = objects.parents(&gone.id).into_iter().nth(1);
            return is_whole && staged.is_some_and(|it| objects.is_like_its_parent(&it));
        }
        let between = objects.ancestors(&[&gone.id], |it| it == made.id, MAX_OWN_COMMITS);
        gone.id == made.id
            || between.iter().chain([&gone.id]).all(|it| changes.commits.contains(it.as_str()))
    };
    let removed = changes.refs_removed.iter().filter(|it| {
        !it.made.is_some_and(|made| {
            Objects::read_with(&made.repository, |objects| {
                is_all_the_agents(objects, it.gone, made)
            })
            .unwrap_or(false)
        })
    });
    removed.map(|it| it.gone).collect()
}

/// Those that are still missing. Of two with one name, the earlier is the person's.
pub fn plan(all_removed: &[&GitRef], left: &mut BTreeMap<PathBuf, Left>) -> Vec<Revival> {
    let mut present = HashMap::new();
    let mut revivals = Vec::new();
    for &removed in all_removed {
        let GitRef { repository, name, id, .. } = removed;
        let known = present.entry(repository).or_insert_with(|| refs::all(repository).ok());
        let Some(known) = known.as_mut().filter(|_| disk::exists(&repository.join("HEAD"))) else {
            if !disk::exists(&repository.join("HEAD")) {
                left.insert(
                    repository.join(name),
                    Left::Ref(format!("its repository is gone; it was at {id}")),
                );
            }
            continue;
        };
        let ref_name = if name.starts_with(STASHED) { STASH } else { name };
        // A command can have put any name among the packed refs.
        let is_plain = ref_name.starts_with("refs/")
            && ref_name.split('/').all(|it| !it.is_empty() && !it.starts_with('.'));
        let file = AbsPath::new(repository.join(ref_name)).ok().filter(|_| is_plain);
        let Some(file) = file else { continue };
        if let Some(now) = known.get(name.as_bytes().as_bstr()) {
            let is_revived = revivals.iter().any(|it: &Revival| it.file == file);
            let leads_to_it = |it: &Objects| now == id || it.descends_from(now, id);
            if !is_revived && !Objects::read_with(repository, leads_to_it).unwrap_or(false) {
                let why =
                    format!("the name is in use again; `git update-ref {name} {id}` puts it back");
                left.entry(file.to_path_buf()).or_insert(Left::Ref(why));
            }
            continue;
        }
        known.insert(name.as_str().into(), id.clone());
        if !Objects::open(repository).is_ok_and(|objects| objects.has(id)) {
            left.insert(file.to_path_buf(), Left::Ref(format!("git has since pruned {id}")));
        } else if uses_reftable(repository) {
            let command =
                if ref_name == STASH { "stash store" } else { &format!("update-ref {ref_name}") };
            left.insert(
                file.to_path_buf(),
                Left::Ref(format!(
                    "only git writes reftables; `git {command} {id}` brings it back"
                )),
            );
        } else {
            // The first command to remove one of them saw them all.
            let first = all_removed.iter().find(|it| it.peers.contains(id));
            let peers = first.map(|it| it.peers.clone()).unwrap_or_default();
            revivals.push(Revival { removed: GitRef { peers, ..removed.clone() }, file });
        }
    }
    revivals
}

/// The logs that still lack entries, of the refs that are there or are to be `revived`.
pub fn plan_logs(
    changes: &Changes,
    revived: &[Revival],
    copies: &Copies,
    left: &mut BTreeMap<PathBuf, Left>,
) -> Vec<LogRevival> {
    let mut revivals = Vec::new();
    for shortened in changes.logs_shortened.iter().rev() {
        let has_a_ref = match shortened.with_ref {
            true => {
                revived.iter().any(|it| it.removed.log() == shortened.path)
                    || changes
                        .refs_removed
                        .iter()
                        .any(|it| it.made.is_none() && it.gone.log() == shortened.path)
                        && has_its_ref(&shortened.path)
            }
            false => has_its_ref(&shortened.path),
        };
        let Some(log) = AbsPath::new(&shortened.path).ok().filter(|_| has_a_ref) else { continue };
        match copies.find(&shortened.kept) {
            Some((copy, _)) if entries_missing(&log, &copy) == 0 => {}
            Some((copy, _)) => revivals.push(LogRevival { log, copy }),
            None => drop(left.insert(log.to_path_buf(), Left::Gone)),
        }
    }
    revivals
}
