//! The time in which a command could write, and where. No command can set a file's change time, so
//! that time shows what it may have written even when no account does.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use vouchsafe_policy::{AbsPath, Cause, Protected, Trust, protection};

use crate::workspace::disk::{self, Kind, Stat};
use crate::workspace::git::{self, Checkout};
use crate::workspace::ignores::{Ignores, Verdicts};

/// Times are nanoseconds since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// The writable roots, and the places beneath them that a trust rule names, outermost first.
    places: Vec<(AbsPath, Trust)>,
    since: i64,
    pub(super) until: i64,
    /// Why what it writes is untrusted, and from when.
    pub(super) suspicion: Option<(Cause, i64)>,
}

/// Now, by the clock that files are stamped with.
fn coarse_now() -> i64 {
    nanoseconds(ClockId::RealtimeCoarse)
}

fn nanoseconds(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    now.tv_sec.saturating_mul(1_000_000_000).saturating_add(now.tv_nsec)
}

/// A time that follows every change so far and precedes every later one. It takes a clock tick.
pub(super) fn boundary() -> i64 {
    let now = nanoseconds(ClockId::Realtime);
    for _ in (0..100).take_while(|_| coarse_now() <= now) {
        std::thread::sleep(Duration::from_micros(500));
    }
    now
}

impl Span {
    pub fn new(mut places: Vec<(AbsPath, Trust)>) -> Self {
        places.sort();
        Self { places, since: coarse_now(), until: i64::MAX, suspicion: None }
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

    pub(super) fn overlaps(&self, path: &Path, stat: &Stat) -> bool {
        (self.since..=self.until).contains(&stat.changed) && self.place_of(path).is_some()
    }

    /// Why a file that is known to have changed in this span is untrusted, if it is.
    pub(super) fn suspects(&self, path: &Path, stat: &Stat) -> Option<Cause> {
        let (cause, from) = self.suspicion?;
        // A confined command's changes to these never stand, and a marked policy denies nothing.
        let guarded = cause != Cause::Unconfined
            && matches!(protection(path), Some(Protected::Git | Protected::RunsCode));
        let in_time = from == self.since || stat.changed >= from;
        (self.trusts(path) && in_time && !guarded).then_some(cause)
    }

    /// Why a file is untrusted, going by its change time alone.
    pub(super) fn covers(&self, path: &Path, stat: &Stat) -> Option<Cause> {
        if !self.overlaps(path, stat) || git::in_dot_git(path) {
            return None;
        }
        let instructions = protection(path) == Some(Protected::Instructions);
        let unsettled = self.until == i64::MAX || self.suspicion.is_some();
        match self.suspects(path, stat) {
            cause if instructions && unsettled => cause.or(Some(Cause::Instructions)),
            cause => cause.filter(|_| !Rules::of(self).ignore(path, false)),
        }
    }

    /// Every file that changed in this span and is not ignored, found by walking its roots.
    pub(super) fn sweep(&self) -> Vec<(PathBuf, Stat)> {
        let mut rules = Rules::of(self);
        let roots = self.places.iter().filter(|(it, _)| self.root_of(it) == Some(it));
        let roots = roots.filter_map(|(it, _)| Some((it.to_path_buf(), disk::stat(it)?, false)));
        let (mut pending, mut found) = (Vec::from_iter(roots), Vec::new());
        while let Some((path, stat, moved)) = pending.pop() {
            let is_dir = stat.kind == Kind::Directory;
            let changed = moved || self.overlaps(&path, &stat);
            if path.ends_with(".git") || !(is_dir || changed) || rules.ignore(&path, is_dir) {
                continue;
            }
            if !is_dir {
                found.push((path, stat));
                continue;
            }
            // Moving a directory leaves the times of its files as they were.
            let moved = changed && self.is_mixed() && self.root_of(&path) != Some(&path);
            let entries = disk::open_dir(&path).and_then(|dir| disk::list(&dir, usize::MAX));
            let entries = entries.into_iter().flatten();
            pending.extend(entries.map(|(name, stat)| (path.join(name), stat, moved)));
        }
        found
    }

    fn root_of(&self, path: &Path) -> Option<&Path> {
        self.places.iter().map(|(place, _)| &**place).find(|place| path.starts_with(place))
    }
}

/// The ignore rules, less those that the command itself may have written.
struct Rules<'a> {
    span: &'a Span,
    ignores: Ignores,
    loaded: HashSet<PathBuf>,
}

impl<'a> Rules<'a> {
    fn of(span: &'a Span) -> Self {
        Self { span, ignores: Ignores::default(), loaded: HashSet::new() }
    }

    fn ignore(&mut self, path: &Path, is_dir: bool) -> bool {
        let Some(root) = self.span.root_of(path) else { return false };
        for dir in path.ancestors().skip(1).take_while(|dir| dir.starts_with(root)) {
            if !self.loaded.insert(dir.to_owned()) {
                break;
            }
            let written = |name| {
                let file = dir.join(name);
                disk::stat(&file).is_some_and(|it| self.span.overlaps(&file, &it))
            };
            if !written(".gitignore") {
                let checkout = Checkout::at(dir).filter(|_| !written(".git/info/exclude"));
                self.ignores.load(dir, checkout.as_ref(), Vec::new);
            }
        }
        self.ignores.group(root, path, is_dir, &mut Verdicts::new()).is_some()
    }
}
