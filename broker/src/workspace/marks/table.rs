//! Which files are marked, and how a mark follows its content from change to change.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Identity, Kind, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Cause};

use super::content;
use super::races::first_changes;
use super::span::Span;
use crate::workspace::{Aftermath, Changed, Version};

const MAX_FORMER: usize = 20_000;
const MAX_PUT_ASIDE: usize = 100;
const MAX_SPANS: usize = 1_000;
/// No file has this stamp.
const UNKNOWN: (u64, i64) = (u64::MAX, 0);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub cause: Cause,
    /// The last content that was not marked, and the session whose journal may hold it.
    pub before: Option<(Hash, String)>,
    identity: Option<Identity>,
    /// Size and modification time. They stand for content that has no digest.
    stamp: (u64, i64),
    digest: Option<Hash>,
    /// A trusted file had these very bytes, so meeting them again says nothing.
    common: bool,
}

impl Mark {
    pub(super) fn new(cause: Cause, stat: &Stat, digest: Option<Hash>) -> Self {
        let identity = Some(stat.identity());
        let stamp = (stat.size, stat.modified);
        Self { cause, before: None, identity, stamp, digest, common: stat.size == 0 }
    }

    /// For whatever a running command found in a file. That command's account will say what it was.
    pub(super) fn handed_on(cause: Cause) -> Self {
        Self { cause, before: None, identity: None, stamp: UNKNOWN, digest: None, common: false }
    }

    pub(super) fn is_handed_on(&self) -> bool {
        self.stamp == UNKNOWN
    }

    pub(super) fn could_be(&self, digest: Hash) -> bool {
        self.digest.is_none_or(|it| it == digest)
    }

    /// The same mark, on what its file has become.
    pub(super) fn on(&self, stat: &Stat, digest: Option<Hash>) -> Self {
        Self { before: self.before.clone(), ..Self::new(self.cause, stat, digest) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Table {
    pub files: BTreeMap<AbsPath, Mark>,
    /// Marks whose content has left its path, oldest first. A rename or an undo can bring it back.
    former: Vec<Mark>,
    /// When untrusted commands ran that have no ledger. They catch the writes that no account lists.
    pub spans: Vec<Span>,
    /// What instruction files held, unmarked, before git removed or replaced them. It may bring that back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    put_aside: Vec<(AbsPath, Hash)>,
    /// Files that no span covers while they keep this change time.
    pub cleared: BTreeMap<AbsPath, i64>,
}

/// A table, with its marks by content and by inode.
#[derive(Default)]
pub(super) struct Known {
    pub table: Table,
    by_digest: HashMap<Hash, Mark>,
    by_identity: HashMap<Identity, Mark>,
}

impl From<Table> for Known {
    fn from(table: Table) -> Self {
        let marks = || table.former.iter().chain(table.files.values());
        let telling = marks().filter(|it| !it.common);
        Self {
            by_digest: telling.filter_map(|it| Some((it.digest?, it.clone()))).collect(),
            by_identity: marks().filter_map(|it| Some((it.identity?, it.clone()))).collect(),
            table,
        }
    }
}

/// What is known of whoever made some changes.
pub(super) struct Author<'a> {
    pub session: &'a str,
    pub span: &'a Span,
}

impl Known {
    /// The mark that this file has, under this name or another.
    pub fn mark_of(&self, path: &AbsPath, stat: &Stat) -> Option<&Mark> {
        let mut marks =
            self.table.files.get(path).into_iter().chain(self.by_identity.get(&stat.identity()));
        marks.find(|mark| {
            mark.stamp == (stat.size, stat.modified)
                || content(path, stat).is_some_and(|it| self.is_of(mark, Hash::of(&it)))
        })
    }

    /// Whether a marked file has had this content.
    pub fn remembers(&self, digest: Hash) -> bool {
        self.by_digest.contains_key(&digest)
    }

    fn is_of(&self, mark: &Mark, digest: Hash) -> bool {
        mark.digest == Some(digest) || self.remembers(digest)
    }

    /// The mark that a file had before it changed.
    fn earlier(&self, changed: &Changed) -> Option<&Mark> {
        let mark = self.table.files.get(&AbsPath::new(&changed.path).ok()?)?;
        let before = changed.before.filter(|it| !it.is_directory())?;
        let digest = mark.digest.and(before.digest());
        digest.is_none_or(|it| self.is_of(mark, it)).then_some(mark)
    }

    /// What a file held when it was last not marked, before this change in a session.
    pub fn last_trusted(&self, changed: &Changed, session: &str) -> Option<(Hash, String)> {
        match self.earlier(changed) {
            Some(mark) => mark.before.clone(),
            None => Some((changed.before?.digest()?, session.to_owned())),
        }
    }

    /// Applies an account of changes to `table`.
    pub fn follow(&self, table: &mut Table, account: &Aftermath, by: &Author<'_>) {
        let digest = |side: Option<Version>| side.and_then(|it| it.digest());
        let inode = |side: Option<Version>| Some(side?.stamp()?.inode);
        let (trusted, untrusted): (Vec<_>, Vec<_>) =
            account.all_changes().partition(|it| by.span.trusts(&it.path));
        let unmarked = trusted.iter().filter(|it| self.earlier(it).is_none());
        let common: HashSet<_> = unmarked.filter_map(|it| digest(it.before)).collect();
        let left: HashSet<_> = untrusted.iter().filter_map(|it| digest(it.before)).collect();
        let trusted_files: HashSet<_> = trusted.iter().filter_map(|it| inode(it.before)).collect();
        let instructions: HashSet<&PathBuf> = account.instructions_changed.iter().collect();
        let first = first_changes(account);
        let under_first_name = |from: &Path| match first.get(from) {
            Some(departure) => self.earlier(departure),
            // It is past the account's limit.
            None => self.table.files.get(&AbsPath::new(from).ok()?),
        };

        for changed in account.markable_changes() {
            let Ok(path) = AbsPath::new(&changed.path) else { continue };
            let before = digest(changed.before);
            let after = digest(changed.after);
            let earlier = self.earlier(changed);
            let is_back = changed.by_git
                && after.is_some_and(|it| self.table.put_aside.contains(&(path.clone(), it)));
            if instructions.contains(&changed.path) && changed.by_git && earlier.is_none() {
                table.put_aside.extend(before.map(|it| (path.clone(), it)));
            }
            let now = disk::stat(&path).filter(|it| it.kind != Kind::Directory);
            let is_as_left = |stat: &Stat| changed.has_left(stat);
            // Somebody else has changed it since. If that was a command, its mark stays.
            if now.is_some_and(|it| !is_as_left(&it) && self.mark_of(&path, &it).is_some())
                || !now.as_ref().is_some_and(is_as_left)
                    && self.table.files.get(&path).is_some_and(Mark::is_handed_on)
            {
                continue;
            }
            table.retire(&path);
            let Some(stat) = now.filter(is_as_left) else { continue };
            let restored = earlier.and_then(|it| it.before.as_ref()).map(|(digest, _)| *digest);
            if table.cleared.get(&path) == Some(&stat.changed)
                || after.is_some() && after == if earlier.is_some() { restored } else { before }
            {
                table.clear(path, &stat, by.span);
                continue;
            }
            let elsewhere = |it: &&Mark| self.table.files.get(&path) != Some(it);
            let carried = earlier
                .or_else(|| under_first_name(Path::new(changed.from.as_ref()?)))
                .or_else(|| self.by_digest.get(&after?))
                .or_else(|| self.by_identity.get(&stat.identity()).filter(elsewhere));
            // It has come from a place that may be untrusted, by a link or a rename.
            let is_older = (1..by.span.since).contains(&stat.identity().born);
            let stray = stat.links > 1 && changed.before.is_none()
                || is_older && stat.kind == Kind::File && !trusted_files.contains(&stat.id.inode);
            let moved = by.span.trusts(&path)
                && (after.is_some_and(|it| left.contains(&it)) && stat.size > 0
                    || stray && by.span.is_mixed());
            let cause = (by.span.suspects(&path, &stat))
                .or((instructions.contains(&changed.path) && !is_back)
                    .then_some(Cause::Instructions))
                .or(moved.then_some(Cause::Moved))
                .or(carried.map(|it| it.cause));
            let Some(cause) = cause else { continue };
            let mut mark = Mark::new(cause, &stat, after);
            mark.common |= after.is_some_and(|it| common.contains(&it));
            mark.before =
                self.last_trusted(changed, by.session).or_else(|| carried?.before.clone());
            table.files.insert(path, mark);
        }
        let stat = |path: &PathBuf| AbsPath::new(path).ok().zip(disk::stat(path));
        // One that is past the account's limit is not listed.
        let listed: HashSet<_> = account.changed.iter().map(|it| &it.path).collect();
        for (path, stat) in instructions.difference(&listed).copied().filter_map(stat) {
            table.add(path, &stat, Cause::Instructions);
        }
    }

    /// Moves aside the marks whose files are gone, or were changed outside vouchsafe.
    pub fn prune(&self, table: &mut Table, running: &[Span]) {
        let in_use = |path: &Path, stat: &Stat| running.iter().any(|it| it.overlaps(path, stat));
        let mut rewritten = HashSet::new();
        let is_awaited = |path: &Path| running.iter().any(|it| it.has_touched(path));
        for (path, mark) in &self.table.files {
            if mark.is_handed_on() && is_awaited(path) {
                continue;
            }
            let stat = disk::stat(path).filter(|it| it.kind != Kind::Directory);
            if !stat.is_some_and(|it| in_use(path, &it) || self.mark_of(path, &it).is_some()) {
                table.retire(path);
                rewritten.extend(stat.map(|it| it.identity()));
            }
        }
        table.former.iter_mut().for_each(|it| _ = it.identity.take_if(|it| rewritten.contains(it)));
    }
}

impl Table {
    /// Marks a file as it is now.
    pub fn add(&mut self, path: AbsPath, stat: &Stat, cause: Cause) {
        let mut mark = Mark::new(cause, stat, content(&path, stat).map(|it| Hash::of(&it)));
        // Nothing says that its bytes changed, only that its inode did.
        mark.common = true;
        mark.before = self.files.get(&path).and_then(|it| it.before.clone());
        self.put(path, mark);
    }

    pub fn put(&mut self, path: AbsPath, mark: Mark) {
        self.former.extend(self.files.insert(path, mark));
    }

    fn retire(&mut self, path: &AbsPath) {
        self.former.extend(self.files.remove(path));
    }

    fn clear(&mut self, path: AbsPath, stat: &Stat, span: &Span) {
        if span.suspicion.is_some() && span.ledger.is_none() {
            self.cleared.insert(path, stat.changed);
        }
    }

    /// Ends these files' marks, so that neither their content nor their inodes bring one back.
    pub fn trust(&mut self, files: &[(AbsPath, Stat)]) {
        let ended: Vec<_> = files.iter().filter_map(|(path, _)| self.files.remove(path)).collect();
        let digests: HashSet<_> = ended.iter().filter_map(|it| it.digest).collect();
        let inodes: HashSet<_> = files.iter().map(|(_, stat)| stat.identity()).collect();
        self.former.retain(|it| it.digest.is_none_or(|it| !digests.contains(&it)));
        for mark in self.former.iter_mut().chain(self.files.values_mut()) {
            mark.identity.take_if(|it| inodes.contains(it));
            mark.common |= mark.digest.is_some_and(|it| digests.contains(&it));
        }
        self.cleared.extend(files.iter().map(|(path, stat)| (path.clone(), stat.changed)));
    }

    pub fn bound(&mut self) {
        self.former.drain(..self.former.len().saturating_sub(MAX_FORMER));
        self.put_aside.drain(..self.put_aside.len().saturating_sub(MAX_PUT_ASIDE));
        self.spans.drain(..self.spans.len().saturating_sub(MAX_SPANS));
        if self.cleared.len() > MAX_FORMER {
            self.cleared.retain(|path, at| disk::stat(path).is_some_and(|it| it.changed == *at));
        }
    }
}
