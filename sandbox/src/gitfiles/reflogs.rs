//! What the logs of refs say, in either of git's formats. They can hold passwords, since
//! `git pull https://user:password@host/…` writes its whole command line into them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk;

use super::credentials::{without_credentials, without_passwords};
use super::refs::{MAX_LISTED, commits_of};
use super::reftable::MAGIC;
use super::reftable_logs::Table;
use super::roles::GitPath;

/// The directories of a git directory that can hold logs.
pub const DIRECTORIES: [&str; 2] = ["logs", "reftable"];

/// How the actions end by which git logs a commit that it made from an earlier one.
#[rustfmt::skip]
const REWRITES: [&str; 9] = [
    "cherry-pick", "(cherry-pick)", "(amend)", "(pick)", "(reword)", "(edit)", "(squash)", "(fixup)",
    "(continue)",
];

/// Which of those holds this file, if one does.
pub fn directory_of(file: &Path) -> Option<&Path> {
    let git = GitPath::of(file, &disk::exists)?;
    file.ancestors().find(|dir| DIRECTORIES.iter().any(|name| **dir == git.dir.join(name)))
}

/// The passwords and tokens in the addresses that some text has.
pub fn passwords_in(text: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    without_passwords(text, &mut |secret| found.push(secret.to_vec()));
    found
}

/// Shows `visit` each entry of a log or a table: the id that a ref came to hold, and the message.
fn for_each_entry(log: &[u8], mut visit: impl FnMut(&[u8], &[u8])) {
    if let Some(table) = Table::parse(log) {
        return table
            .entries()
            .for_each(|(id, message)| visit(hex::encode(id).as_bytes(), message));
    }
    for (start, message) in log.lines().filter_map(|line| line.split_once_str("\t")) {
        visit(start.split_str(" ").nth(1).unwrap_or_default(), message);
    }
}

/// Those that transfers left in this log or table.
pub fn credentials_in(log: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    for_each_entry(log, |_, message| {
        if ["pull", "fetch", "clone"].iter().any(|verb| message.starts_with_str(verb)) {
            found.extend(passwords_in(message));
        }
    });
    found
}

/// The commits that git made from earlier ones, by those logs of a repository's checkouts that have
/// changed `since` then, in nanoseconds since the Unix epoch.
pub fn rewritten_commits(common: &Path, since: i64) -> HashSet<Vec<u8>> {
    let mut ids = HashSet::new();
    for_each_head(common, since, |id, message| {
        let action = message.split_str(": ").next().unwrap_or_default();
        if action == b"am" || REWRITES.iter().any(|it| action.ends_with_str(it)) {
            ids.insert(id.to_vec());
        }
    });
    ids
}

/// Gives `look` each commit that a checkout has been at, and how it came there, from the logs that
/// have changed since this time.
pub fn for_each_head(common: &Path, since: i64, mut look: impl FnMut(&[u8], &[u8])) {
    let children = |dir: PathBuf| {
        let names = disk::list(&dir).unwrap_or_default();
        names.into_iter().map(move |(name, _)| dir.join(name))
    };
    let git_dirs = children(common.join("worktrees")).chain([common.to_owned()]);
    let logs =
        git_dirs.flat_map(|dir| children(dir.join("reftable")).chain([dir.join("logs/HEAD")]));
    for log in logs.filter(|it| disk::stat(it).is_some_and(|it| it.modified >= since)) {
        for_each_entry(&disk::read(&log, MAX_LISTED).unwrap_or_default(), &mut look);
    }
}

/// The git directory of the ref that a file beneath `logs` is the log of, and the ref's name.
pub fn ref_of(log: &Path) -> Option<(GitPath, &Path)> {
    let git = GitPath::of(log, &disk::exists)?;
    let name = log.strip_prefix(git.dir.join("logs")).ok()?;
    Some((git, name))
}

pub fn has_its_ref(log: &Path) -> bool {
    ref_of(log).is_some_and(|(git, name)| {
        let packed = || commits_of(git.common(), [name.display().to_string()].into_iter());
        disk::exists(&git.dir.join(name)) || !packed().is_empty()
    })
}

/// The entries of one version of a log that another lacks. In shortening a log git may change the id
/// that an entry starts with, and the gate may take a password from its message.
pub fn entries_beyond<'a>(log: &'a [u8], other: &[u8]) -> Vec<&'a [u8]> {
    fn key(entry: &[u8]) -> &[u8] {
        let start = entry.split_str("\t").next().unwrap_or_default();
        start.split_once_str(" ").map_or(start, |(_, rest)| rest)
    }
    let mut known = HashMap::<&[u8], usize>::new();
    other.lines().for_each(|entry| *known.entry(key(entry)).or_default() += 1);
    let mut beyond = Vec::new();
    for entry in log.lines() {
        match known.get_mut(key(entry)) {
            Some(count @ 1..) => *count -= 1,
            _ => beyond.push(entry),
        }
    }
    beyond
}

/// An entry of a log ends in its time and zone, before a tab and its message.
pub fn time_of(entry: &[u8]) -> Option<i64> {
    entry.split_str("\t").next()?.rsplit_str(" ").nth(1)?.to_str().ok()?.parse().ok()
}

/// The id that an entry leaves its ref with.
pub fn id_of(entry: &[u8]) -> Option<&[u8]> {
    entry.fields().nth(1)
}

/// The ids that were logged in the same second as this one, in their order. It is empty if there is no other.
pub fn peers_of(log: &[u8], id: &str) -> Vec<String> {
    // Git cannot make more stashes than this in a second.
    const MAX_PEERS: usize = 200;
    let own = log.lines().find(|it| id_of(it) == Some(id.as_bytes()));
    let Some(time) = own.and_then(time_of) else { return Vec::new() };
    let ids = log.lines().filter(|it| time_of(it) == Some(time)).filter_map(id_of);
    let ids: Vec<_> = ids.take(MAX_PEERS).map(|it| it.to_str_lossy().into_owned()).collect();
    if ids.len() > 1 { ids } else { Vec::new() }
}

/// A log, a table or git's settings, as commands see it. `None` for a table that cannot be read.
pub fn shown(file: Vec<u8>) -> Option<Vec<u8>> {
    if !file.starts_with(MAGIC) {
        return Some(without_credentials(&file).unwrap_or(file));
    }
    let table = Table::parse(&file)?;
    if table.entries().all(|(_, message)| passwords_in(message).is_empty()) {
        return Some(file);
    }
    table.edited(|message| {
        let length = message.len() - usize::from(message.ends_with(b"\n"));
        let mut kept = without_passwords(&message[..length], &mut |_| {});
        kept.resize(length, b' ');
        message[..length].copy_from_slice(&kept);
    })
}
