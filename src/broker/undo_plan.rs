//! What an undo would do, worked out before anything is touched.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Protected};

use super::Broker;
use super::restore::{self, Sight};
use super::target::read_path;
use crate::history::{Changes, Timeline};
use crate::redact::Audience;
use crate::workspace::{Changed, MAX_KEPT, Unread, Version};

const EDITED: &str = "it was changed by someone else";

#[derive(Default)]
pub(super) struct Plan {
    /// From what is there now to what was there, parents first.
    pub steps: BTreeMap<AbsPath, (Option<Version>, Option<Version>)>,
    pub contents: HashMap<Hash, Vec<u8>>,
    /// Steps whose content a command may have chosen. They are guarded as a command's writes are.
    pub suspect: HashSet<PathBuf>,
    pub edited: Vec<PathBuf>,
    /// What cannot be undone, and why.
    pub left: BTreeMap<PathBuf, String>,
}

pub(super) fn as_changes<P: AsRef<Path>>(
    steps: BTreeMap<P, (Option<Version>, Option<Version>)>,
) -> Vec<Changed> {
    let changed =
        |(path, (before, after)): (P, _)| Changed { path: path.as_ref().into(), before, after };
    steps.into_iter().map(changed).collect()
}

impl Plan {
    pub fn of(broker: &Broker, timeline: &Timeline, changes: &Changes) -> Self {
        let earlier = || changes.paths.values().filter_map(|spans| spans[0].before?.digest());
        let mut plan = Self { contents: timeline.contents(earlier()), ..Self::default() };
        let masked = plan.unmask(broker, changes);
        let lost: HashSet<_> = earlier().filter(|it| !plan.contents.contains_key(it)).collect();
        let is_lost = |side: Option<Version>| {
            side.and_then(|it| it.digest()).is_some_and(|it| lost.contains(&it))
        };
        let why_lost = |side: Option<Version>| match side.and_then(|it| it.digest()) {
            Some(digest) if masked.contains(&digest) => Unread::Masked,
            _ => Unread::NoRoom,
        };
        for (path, spans) in &changes.paths {
            let (before, after) = (spans[0].before, spans[spans.len() - 1].after);
            let only_copy = after.is_some() && spans.iter().any(|it| it.moved_in) || is_lost(after);
            let unkept = (spans.iter().find_map(|span| span.unread()))
                .or(is_lost(before).then(|| why_lost(before)))
                .or(only_copy.then_some(Unread::Moved));
            let (None, Ok(path)) = (unkept, AbsPath::new(path)) else {
                plan.left.insert(path.into(), unkept.unwrap_or(Unread::Name).to_string());
                continue;
            };
            let now = match restore::look(&path) {
                Sight::Is(now) => now,
                Sight::Behind(blocker) if plan.replaces(&blocker) => None,
                Sight::Behind(_) => Some(Version::Unread { why: Unread::Special }),
            };
            match () {
                () if Version::same(now, before) => {}
                () if Version::same(now, after) && spans.len() == 1 => {
                    let why = broker.facts(path.clone(), None).protected;
                    // A command can delete such a file with its project, but cannot have written it.
                    let own = why == Some(Protected::RunsCode) && !changes.unattributed;
                    if spans[0].by_command && before.is_some() && !(own && now.is_none()) {
                        if why == Some(Protected::Git) {
                            plan.left.insert(path.to_path_buf(), "git would act on it".to_owned());
                            continue;
                        }
                        plan.suspect.insert(path.to_path_buf());
                    }
                    plan.steps.insert(path, (now, before));
                }
                () => plan.edited.push(path.to_path_buf()),
            }
        }
        // A directory has to be empty before a file can have its name back.
        let in_the_way: Vec<_> = (plan.steps.iter())
            .filter(|(_, (now, before))| {
                now.is_some_and(|it| it.is_directory()) && before.is_some()
            })
            .filter(|(dir, _)| !plan.empties(dir))
            .map(|(dir, _)| dir.clone())
            .collect();
        for dir in in_the_way {
            plan.steps.remove(&dir);
            plan.edited.push(dir.to_path_buf());
        }
        plan
    }

    /// Every path that it leaves alone, and why.
    pub fn take_left(&mut self) -> BTreeMap<PathBuf, String> {
        let edited = self.edited.drain(..).map(|path| (path, EDITED.to_owned()));
        std::mem::take(&mut self.left).into_iter().chain(edited).collect()
    }

    /// Puts the real values back in masked contents. Those that cannot be made whole are dropped,
    /// and their digests given.
    fn unmask(&mut self, broker: &Broker, changes: &Changes) -> HashSet<Hash> {
        let masked: Vec<_> =
            self.contents.extract_if(|digest, it| Hash::of(it) != *digest).collect();
        // After a resume, the values are known only from the files that still hold them.
        for path in changes.paths.keys().filter(|_| !masked.is_empty()) {
            let now = AbsPath::new(path).ok().and_then(|it| read_path(&it, MAX_KEPT).ok());
            broker.masker.mask(&now.unwrap_or_default(), Audience::Record);
        }
        let mut lost = HashSet::new();
        for (digest, bytes) in masked {
            match broker.masker.recover(&bytes, digest) {
                Some(real) => drop(self.contents.insert(digest, real)),
                None => drop(lost.insert(digest)),
            }
        }
        lost
    }

    fn replaces(&self, path: &Path) -> bool {
        AbsPath::new(path).is_ok_and(|path| self.steps.contains_key(&path))
    }

    fn empties(&self, top: &AbsPath) -> bool {
        let beneath = self.steps.range(top.clone()..).filter(|(path, _)| top.contains(path));
        let mut dirs = beneath.filter(|(_, (now, _))| now.is_some_and(|it| it.is_directory()));
        dirs.all(|(dir, _)| {
            restore::children(dir).is_ok_and(|all| all.iter().all(|it| self.replaces(it)))
        })
    }
}
