//! What a command may have written, and whether that is untrusted.
//!
//! A confined command's ledger says so exactly. For one outside the sandbox, and after a power cut,
//! there is only the time in which it ran: no command can set a file's change time.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Kind, Stat, file_clock};
use vouchsafe_policy::{AbsPath, Cause, Protected, Trust, protection};
use vouchsafe_sandbox::gitfiles::roles::in_dot_git;
use vouchsafe_sandbox::write_gate::is_judged_by_its_settings;

use super::written::{Ledger, Written};
use crate::workspace::handwritten::is_ignored_document;
use crate::workspace::ignores::{Compiled, Ignores, read_ignore_file};

/// Times are nanoseconds since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// The writable roots, and the places beneath them that a trust rule names, outermost first.
    places: Vec<(AbsPath, Trust)>,
    pub(super) since: i64,
    pub(super) until: i64,
    /// Why what it writes is untrusted, and from when.
    pub(super) suspicion: Option<(Cause, i64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) ledger: Option<Ledger>,
    /// What that says, once it has been read.
    #[serde(skip)]
    pub(super) written: Option<Written>,
}

/// A time that follows every change so far and precedes every later one. It takes a clock tick.
pub(super) fn boundary() -> i64 {
    let now = disk::fine_clock();
    disk::await_tick_after(now);
    now
}

/// A confined command's changes to these are the person's own or approved, and a marked policy denies nothing.
pub(super) fn is_judged(path: &Path) -> bool {
    matches!(protection(path), Some(Protected::Git | Protected::RunsCode))
        && !is_judged_by_its_settings(path)
}

impl Span {
    pub fn new(mut places: Vec<(AbsPath, Trust)>) -> Self {
        places.sort();
        Self {
            places,
            since: file_clock(),
            until: i64::MAX,
            suspicion: None,
            ledger: None,
            written: None,
        }
    }

    /// For a confined command, whose gate keeps its ledger in this directory.
    pub fn by_ledger(self, dir: PathBuf) -> Self {
        Self { ledger: Some(Ledger::at(dir)), ..self }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &AbsPath> {
        self.places.iter().map(|(place, _)| place)
    }

    pub(super) fn start_exactly(&mut self) {
        self.since = boundary();
    }

    /// All that it has written and will write is untrusted.
    pub(super) fn suspect_wholly(&mut self, cause: Cause) {
        self.suspicion = Some((cause, self.since));
    }

    fn place_of(&self, path: &Path) -> Option<Trust> {
        let around = self.places.iter().filter(|(place, _)| place.contains(path));
        around.max_by_key(|(place, _)| place.as_str().len()).map(|(_, trust)| *trust)
    }

    pub(super) fn trusts(&self, path: &Path) -> bool {
        self.place_of(path) == Some(Trust::Trusted)
    }

    pub(super) fn holds(&self, trust: Trust) -> bool {
        self.places.iter().any(|(_, it)| *it == trust)
    }

    /// Whether a file could be moved from an untrusted place to a trusted one.
    pub(super) fn is_mixed(&self) -> bool {
        self.holds(Trust::Trusted) && self.holds(Trust::Untrusted)
    }

    /// Whether its ledger, as far as that has been read, says that it made this file what it is.
    pub(super) fn has_written(&self, path: &Path) -> bool {
        self.written.as_ref().zip(disk::stat(path)).is_some_and(|(it, now)| it.includes(path, &now))
    }

    /// Whether the command may have made this file what it is.
    pub(super) fn overlaps(&self, path: &Path, stat: &Stat) -> bool {
        match &self.written {
            Some(written) => written.includes(path, stat),
            None => {
                (self.since..=self.until).contains(&stat.changed) && self.place_of(path).is_some()
            }
        }
    }

    /// Why a file that is known to have changed in this span is untrusted, if it is.
    pub(super) fn suspects(&self, path: &Path, stat: &Stat) -> Option<Cause> {
        let (cause, from) = self.suspicion?;
        let guarded = cause != Cause::Unconfined && is_judged(path);
        let in_time = from == self.since || stat.changed >= from;
        (self.trusts(path) && in_time && !guarded).then_some(cause)
    }

    /// Whether its ledger has the path, whatever has become of that since.
    pub(super) fn has_touched(&self, path: &Path) -> bool {
        self.written.as_ref().is_some_and(|it| it.has_touched(path))
    }

    /// Why what it writes at a path is untrusted, if it is.
    pub(super) fn cause_at(&self, path: &Path) -> Option<Cause> {
        let suspected = self.suspicion.filter(|_| self.trusts(path) && !is_judged(path));
        let is_instructions = protection(path) == Some(Protected::Instructions);
        suspected.map(|(cause, _)| cause).or(is_instructions.then_some(Cause::Instructions))
    }

    /// The same, if a file that another command `found` there may have been its work.
    pub(super) fn cause_of_found(&self, path: &Path, found: &Stat) -> Option<Cause> {
        let may_have_written = self.written.is_none() || self.has_touched(path);
        let is_in_time = (self.since..=self.until).contains(&found.changed);
        self.cause_at(path)
            .filter(|_| may_have_written && is_in_time && self.place_of(path).is_some())
    }

    /// Why a file is untrusted, with no account to go by.
    pub(super) fn covers(&self, path: &Path, stat: &Stat) -> Option<Cause> {
        if !self.overlaps(path, stat) || in_dot_git(path) {
            return None;
        }
        let instructions = protection(path) == Some(Protected::Instructions);
        let unsettled = self.until == i64::MAX || self.suspicion.is_some();
        match self.suspects(path, stat) {
            cause if instructions && unsettled => cause.or(Some(Cause::Instructions)),
            cause => cause.filter(|_| !self.with_ignores(|is_ignored| is_ignored(path, false))),
        }
    }

    /// Every file that changed in this span and is not ignored.
    pub(super) fn sweep(&self) -> Vec<(PathBuf, Stat)> {
        self.with_ignores(|is_ignored| {
            let Some(written) = &self.written else { return self.walk(is_ignored) };
            let files = written.paths().filter_map(|path| Some((path.clone(), disk::stat(path)?)));
            let files = files.filter(|(path, stat)| !stat.is_dir() && written.includes(path, stat));
            let is_instructions = |path: &Path| protection(path) == Some(Protected::Instructions);
            files
                .filter(|(it, _)| {
                    !in_dot_git(it) && (is_instructions(it) || !is_ignored(it, false))
                })
                .collect()
        })
    }

    fn walk(&self, is_ignored: IsIgnored) -> Vec<(PathBuf, Stat)> {
        let roots = self.places.iter().filter(|(it, _)| self.root_of(it) == Some(it));
        let roots = roots.filter_map(|(it, _)| Some((it.to_path_buf(), disk::stat(it)?, false)));
        let mut pending = Vec::from_iter(roots);
        let mut found = Vec::new();
        while let Some((path, stat, moved)) = pending.pop() {
            let is_dir = stat.kind == Kind::Directory;
            let changed = moved || self.overlaps(&path, &stat);
            if path.ends_with(".git") || !(is_dir || changed) || is_ignored(&path, is_dir) {
                continue;
            }
            if !is_dir {
                found.push((path, stat));
                continue;
            }
            // Moving a directory leaves the times of its files as they were.
            let moved = changed && self.is_mixed() && self.root_of(&path) != Some(&path);
            let entries = disk::list(&path).into_iter().flatten();
            pending.extend(entries.map(|(name, stat)| (path.join(name), stat, moved)));
        }
        found
    }

    fn root_of(&self, path: &Path) -> Option<&Path> {
        self.places.iter().map(|(place, _)| &**place).find(|place| path.starts_with(place))
    }

    /// Goes by the ignore rules, less those that the command itself may have written. A document, and a
    /// directory that could hold one, does not count as ignored.
    fn with_ignores<T>(&self, work: impl FnOnce(IsIgnored) -> T) -> T {
        let read = |file: &Path| {
            disk::stat(file)
                .filter(|it| !self.overlaps(file, it))
                .and_then(|_| read_ignore_file(file))
        };
        let mut compiled = Compiled::default();
        let mut ignores = Ignores::new(&mut compiled, &read, &|_| Vec::new());
        work(&mut |path, is_dir| {
            self.root_of(path).is_some_and(|root| {
                let document = if is_dir { &path.join("_.md") } else { path };
                ignores.group(root, path, is_dir).is_some()
                    && !is_ignored_document(&mut ignores, root, document)
            })
        })
    }
}

/// Is given a path, and whether it is a directory.
type IsIgnored<'a> = &'a mut dyn FnMut(&Path, bool) -> bool;
