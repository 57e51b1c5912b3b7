//! Asks git about commits. Only its plumbing is used, which starts no hook, filter or diff program,
//! and it is kept from fetching.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bstr::ByteSlice;
use jiff::Timestamp;
use vouchsafe_broker::host::Launcher;
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::disk;

use crate::config::UsageError;
use crate::session::Launch;
use crate::views::audit::attestation::Digests;

const MAX_COMMITS: usize = 100_000;

pub struct Git<'a> {
    launcher: Launcher,
    top: &'a Path,
}

/// A file or a link that a range adds, changes or removes.
pub struct Change {
    pub path: PathBuf,
    /// The path that it was renamed from.
    pub from: Option<PathBuf>,
    /// The blob that it was, under whatever name, and the one that it is.
    pub old: Option<String>,
    pub new: Option<String>,
    pub is_link: bool,
}

/// A file that git no longer has under its name.
pub struct Departure {
    pub from: PathBuf,
    /// Its new name, if git finds one.
    pub to: Option<PathBuf>,
    pub blob: String,
    /// It had gone by then.
    pub time: Timestamp,
}

impl<'a> Git<'a> {
    #[expect(clippy::disallowed_methods, reason = "runs git's plumbing at the person's command")]
    pub fn new(place: &Launch, top: &'a Path) -> Self {
        Self {
            launcher: Launcher::new(&place.dirs, place.env.clone(), [place.workspace.clone()]),
            top,
        }
    }

    fn run(&self, arguments: &[&str]) -> Result<Vec<u8>, UsageError> {
        self.run_on(arguments, Stdio::null())
    }

    fn run_on(&self, arguments: &[&str], input: Stdio) -> Result<Vec<u8>, UsageError> {
        let mut git = self.launcher.command("git");
        git.args(["--no-replace-objects", "-c", "core.fsmonitor=false"]).args(arguments);
        // With no protocol allowed, a partial clone cannot run what its settings name for a remote.
        git.env("GIT_ALLOW_PROTOCOL", "").current_dir(self.top).stdin(input);
        let output = git.output().map_err(|why| UsageError(format!("cannot run git: {why}")))?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(UsageError(format!(
                "git {} failed: {}",
                arguments[0],
                output.stderr.trim().as_bstr()
            ))),
        }
    }

    fn word(&self, arguments: &[&str]) -> Result<String, UsageError> {
        Ok(self.run(arguments)?.trim().to_str_lossy().into_owned())
    }

    pub fn commit(&self, revision: &str) -> Result<String, UsageError> {
        let named = format!("{}^{{commit}}", if revision.is_empty() { "HEAD" } else { revision });
        self.word(&["rev-parse", "--verify", "--end-of-options", &named]).map_err(|why| {
            UsageError(format!("`{revision}` names no commit in {} ({why})", self.top.display()))
        })
    }

    pub fn digests(&self, commit: &str) -> Result<Digests, UsageError> {
        Ok(Digests {
            git_commit: commit.to_owned(),
            sha256: Hash::of(&self.run(&["cat-file", "commit", commit])?),
        })
    }

    /// Those that `last` has and `start` lacks, the last first.
    pub fn commits(&self, start: Option<&str>, last: &str) -> Result<Vec<String>, UsageError> {
        let most = format!("--max-count={}", MAX_COMMITS + 1);
        let range = start.map_or_else(|| last.to_owned(), |start| format!("{start}..{last}"));
        let commits: Vec<_> = self
            .word(&["rev-list", "--topo-order", &most, &range, "--"])?
            .lines()
            .map(str::to_owned)
            .collect();
        match commits.len() {
            ..=MAX_COMMITS => Ok(commits),
            _ => Err(UsageError(format!("a range has {MAX_COMMITS} commits at most"))),
        }
    }

    /// The tracked files that are missing. Comparing the others with the index could start a filter.
    pub fn missing(&self) -> Result<Vec<Departure>, UsageError> {
        let listing = self.run(&["ls-files", "-z", "--stage", "-t"])?;
        let departure = |entry: &[u8]| {
            // A sparse checkout marks those that it leaves out.
            let (fields, path) = entry.strip_prefix(b"H ")?.split_once_str("\t")?;
            let blob = fields.split_str(" ").nth(1)?.to_str_lossy().into_owned();
            let from = PathBuf::from(OsStr::from_bytes(path));
            (!disk::exists(&self.top.join(&from))).then_some(Departure {
                from,
                to: None,
                blob,
                time: Timestamp::MAX,
            })
        };
        Ok(listing.split_str("\0").filter_map(departure).collect())
    }

    /// The renames and removals that are staged and those in the commits since this time, the latest first.
    #[expect(clippy::disallowed_methods, reason = "hands git a list through a nameless file")]
    pub fn departures(&self, since: Timestamp) -> Result<Vec<Departure>, UsageError> {
        let options = ["-r", "-z", "-M", "--diff-filter=RD", "--raw", "--no-abbrev"];
        let staged =
            self.run(&[&["diff-index", "--cached"], &options[..], &["HEAD", "--"]].concat())?;
        let since = format!("--max-age={}", since.as_second().max(0));
        let mut commits = tempfile::tempfile().map_err(UsageError::from_cause)?;
        let listed = self.run(&["rev-list", "--topo-order", &since, "HEAD", "--"])?;
        commits
            .write_all(&listed)
            .and_then(|()| commits.rewind())
            .map_err(UsageError::from_cause)?;
        let arguments =
            [&["diff-tree", "--stdin", "--no-show-signature", "--format=%ct"], &options[..]]
                .concat();
        let committed = self.run_on(&arguments, commits.into())?;
        let mut fields = staged.split_str("\0").chain(committed.split_str("\0"));
        let mut time = Timestamp::MAX;
        let mut departures = Vec::new();
        while let Some(field) = fields.next().map(<[u8]>::trim_ascii) {
            if let Ok(second) = field.to_str_lossy().parse::<i64>() {
                time = Timestamp::from_second(second.saturating_add(1)).unwrap_or(Timestamp::MAX);
            } else if let [_, _, blob, _, status] = field.split_str(" ").collect::<Vec<_>>()[..] {
                let mut path = || fields.next().map(|it| PathBuf::from(OsStr::from_bytes(it)));
                let Some(from) = path() else { break };
                let to = status.starts_with(b"R").then(path).flatten();
                let blob = blob.to_str_lossy().into_owned();
                departures.push(Departure { from, to, blob, time });
            }
        }
        Ok(departures)
    }

    pub fn merge_base(&self, one: &str, other: &str) -> Result<String, UsageError> {
        self.word(&["merge-base", one, other])
    }

    pub fn changes(&self, base: Option<&str>, last: &str) -> Result<Vec<Change>, UsageError> {
        let nothing = || self.word(&["hash-object", "-t", "tree", "--stdin"]);
        let base = base.map_or_else(nothing, |it| Ok(it.to_owned()))?;
        let listing =
            self.run(&["diff-tree", "-r", "-z", "-M", "--raw", "--no-abbrev", &base, last, "--"])?;
        let is_there = |mode: &str| mode.trim_start_matches(':') != "000000";
        let mut fields = listing.split_str("\0");
        let mut changes = Vec::new();
        while let Some(heading) = fields.next().map(<[u8]>::to_str_lossy) {
            let [old_mode, mode, old, new, status] = heading.split(' ').collect::<Vec<_>>()[..]
            else {
                break;
            };
            let mut path = || fields.next().map(|it| PathBuf::from(OsStr::from_bytes(it)));
            // A rename has its old name first.
            let from = status.starts_with('R').then(&mut path).flatten();
            let Some(path) = path() else { break };
            changes.push(Change {
                path,
                from,
                old: is_there(old_mode).then(|| old.to_owned()),
                new: is_there(mode).then(|| new.to_owned()),
                is_link: mode.starts_with("120"),
            });
        }
        Ok(changes)
    }
}
