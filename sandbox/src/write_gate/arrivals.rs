//! Files that become protected without being written: by the renaming of a directory above them, or
//! by a new name beside them that makes their directory a repository.

use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::paths::{is_within, moved};

use super::content::Content;
use super::judge::{Proposal, leads_upwards};
use super::ledger::Refusal;
use super::rename::Moved;
use super::site::{Guard, Loss, Site};
use super::{Entry, Gate, Outcome, Turn};
use crate::gitfiles::pointer;
use crate::gitfiles::roles::{
    Format, GitPath, Role, is_dot_git, is_repository, shapes_a_repository,
};

pub(super) struct Move<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    /// The directory itself is a repository.
    pub was_repository: bool,
}

impl Move<'_> {
    /// Whether a path will exist once the directory has moved.
    pub fn exists(&self, gate: &Gate, path: &Path) -> bool {
        match moved(path, self.to, self.from) {
            Some(old) => gate.exists(&old),
            None => !is_within(path, self.from) && gate.exists(path),
        }
    }
}

/// A file that is about to be protected, by where it is now.
struct Arrival {
    path: PathBuf,
    proposal: Proposal,
}

impl Arrival {
    /// Git mends a submodule's `.git` only after it has moved it. Until then a relative path in it
    /// could lead anywhere.
    fn keep_destination(&mut self, moving: &Move) {
        let named = pointer(&self.path, "gitdir: ").and_then(|it| it.canonicalize().ok());
        // Git leaves alone one whose repository moves with it.
        let named = named.filter(|it| !is_within(it, moving.from));
        if let Some((content, named)) = self.proposal.new.as_mut().zip(named) {
            *content = content
                .with_bytes([b"gitdir: ", named.as_os_str().as_encoded_bytes(), b"\n"].concat());
        }
    }
}

impl Turn<'_> {
    /// Call this before anything of this kind is given the name.
    pub(super) fn admit_name(&self, site: &Site, kind: Kind) -> Outcome<()> {
        self.admit_name_where(site, kind, &|path| path == site.path || self.gate.exists(path))
    }

    pub(super) fn admit_moved_name(&self, site: &Site, moving: &Move) -> Outcome<()> {
        self.admit_name_where(site, Kind::Directory, &|path| moving.exists(self.gate, path))
    }

    fn admit_name_where(
        &self,
        site: &Site,
        kind: Kind,
        will_exist: &dyn Fn(&Path) -> bool,
    ) -> Outcome<()> {
        self.require_fitting(site, kind)?;
        let name = site.path.file_name().filter(|name| shapes_a_repository(name));
        let Some(dir) = name.and(site.path.parent()) else { return Ok(()) };
        if site.git.as_ref().is_some_and(|git| git.dir == dir) {
            return Ok(());
        }
        // Two calls side by side could each add what the other found missing.
        self.require_alone()?;
        // The file system decides which spellings are the name that git looks for.
        let spelt = |path: &Path| {
            will_exist(path)
                || path.parent() == Some(dir)
                    && vouchsafe_common::paths::fold(path)
                        == vouchsafe_common::paths::fold(site.path)
        };
        if is_repository(dir, &spelt) && !is_repository(dir, &|path| self.gate.exists(path)) {
            self.admit_repository(dir, &spelt)?;
        }
        Ok(())
    }

    /// Git follows a link among its files, and would hang on a FIFO.
    fn require_fitting(&self, site: &Site, kind: Kind) -> Outcome<()> {
        let fits = match site.role() {
            _ if matches!(kind, Kind::File | Kind::Directory) => true,
            Some(Role::Judged(Format::Unknown)) | None => true,
            Some(_) => false,
        };
        if fits { Ok(()) } else { Err(self.refuse(site.path, Refusal::NotAFile)) }
    }

    /// Judges what is in a directory that is about to become a repository.
    fn admit_repository(&self, dir: &Path, will_exist: &dyn Fn(&Path) -> bool) -> Outcome<()> {
        let is_gits = |path: &Path| GitPath::of(path, will_exist).is_some_and(|git| git.dir == dir);
        let found = disk::beneath(dir, |path, _| is_gits(path));
        let mut arrivals = Vec::new();
        for (path, stat) in found.map_err(|_| self.refuse(dir, Refusal::Unlistable))? {
            let site = self.gate.site_where(&path, stat.kind == Kind::Link, will_exist);
            if !stat.is_dir() && is_gits(&path) {
                self.require_fitting(&site, stat.kind)?;
                let was_guarded = self.gate.site(&path, stat.kind == Kind::Link).guard.is_some();
                if site.guard.is_some() && !was_guarded {
                    arrivals.push(self.arrival(&path, &site, true)?);
                }
            }
        }
        self.admit_arrivals(arrivals, Vec::new())?;
        self.note_if_new_directory(dir);
        Ok(self.note_new_repository(dir)?)
    }

    /// Judges what a directory would bring, and what it would take away. Gives the protected files
    /// whose leaving is judged later, as a removal is.
    pub(super) fn admit_move(&self, moving: &Move, contents: &[Moved]) -> Outcome<Vec<PathBuf>> {
        let mut arrivals = Vec::new();
        let mut removals = Vec::new();
        let mut provisional = Vec::new();
        for Moved { path, stat, is_masked } in contents {
            let Some(new) = moved(path, moving.from, moving.to) else { continue };
            self.publish_draft_at(path)?;
            let is_link = stat.kind == Kind::Link;
            let source = self.gate.site(path, is_link);
            let target = self.gate.site_where(&new, is_link, &|it| moving.exists(self.gate, it));
            if stat.is_dir() {
                self.refuse_if_denied(&target)?;
                continue;
            }
            if self.is_carried(moving, &source, &target, is_link) {
                continue;
            }
            self.require_fitting(&target, stat.kind)?;
            if *is_masked && (source.guard.is_some() || target.guard.is_some()) {
                return Err(rustix::io::Errno::BUSY.into());
            }
            if target.guard.is_some() {
                // The repository is new, unless the directory only moves into one.
                let is_new = target.git.as_ref().is_some_and(|git| is_within(&git.dir, moving.to));
                let mut arrival = self.arrival(path, &target, is_new)?;
                if source.guard == Some(Guard::Pointer) && self.is_in_operation("mv") {
                    arrival.keep_destination(moving);
                }
                arrivals.push(arrival);
            }
            match source.guard {
                Some(guard @ (Guard::Rule | Guard::Waypoint)) => {
                    removals.push(self.propose(&source, guard, Some(&Entry::at(path)?), None));
                }
                Some(Guard::File(_) | Guard::Git(Format::Unknown)) => {
                    provisional.push(path.clone())
                }
                _ => {}
            }
        }
        self.admit_arrivals(arrivals, removals)?;
        Ok(provisional)
    }

    /// Whether a file means the same after the move, because what it belongs to moves with it.
    fn is_carried(&self, moving: &Move, source: &Site, target: &Site, is_link: bool) -> bool {
        let stays_level = moving.from.parent() == moving.to.parent();
        let leads_elsewhere = || {
            let link = disk::read_link(source.path).unwrap_or_default();
            !stays_level && leads_upwards(link.as_os_str().as_encoded_bytes())
        };
        match (source.guard, target.guard) {
            (Some(Guard::Rule), _) | (_, Some(Guard::Rule)) => false,
            (Some(Guard::Pointer), Some(Guard::Pointer)) => {
                let named = disk::read(source.path, 8 << 10).unwrap_or_default();
                stays_level || named.starts_with(b"gitdir: /")
            }
            _ if let (Some(old), Some(new)) = (&source.git, &target.git) => {
                old.inner == new.inner
                    && is_within(old.common(), moving.from)
                    && (moving.was_repository || old.dir != moving.from)
            }
            (Some(Guard::Waypoint), _) => false,
            (Some(_), _)
                if source.git.is_none() && !source.path.file_name().is_some_and(is_dot_git) =>
            {
                is_within(&self.gate.protection().owner_of(source.path), moving.from)
                    && !(is_link && leads_elsewhere())
            }
            _ => false,
        }
    }

    fn arrival(&self, path: &Path, site: &Site, in_new_repository: bool) -> Outcome<Arrival> {
        let file = Entry::at(path)?.found.ok_or(super::Stop::Raced)?;
        if !matches!(file.stat.kind, Kind::File | Kind::Link) || file.stat.is_mount {
            return Err(self.refuse(site.path, Refusal::NotAFile));
        }
        let guard = site.guard.unwrap_or(Guard::Rule);
        let proposal = self.propose(site, guard, None, Some(Content::of(&file)));
        Ok(Arrival { path: path.to_owned(), proposal: Proposal { in_new_repository, ..proposal } })
    }

    /// Has every one judged, and then makes each a new file that holds just what was judged. The
    /// command may have the old one open.
    fn admit_arrivals(&self, arrivals: Vec<Arrival>, removals: Vec<Proposal>) -> Outcome<()> {
        let (paths, mut proposals): (Vec<_>, Vec<_>) =
            arrivals.into_iter().map(|it| (it.path, it.proposal)).unzip();
        proposals.extend(removals);
        for (path, proposal) in paths.iter().zip(self.require(proposals)?) {
            let (Some(content), entry) = (&proposal.new, Entry::at(path)?) else { continue };
            self.before_publishing(&proposal)?;
            self.prepare(&self.gate.site(path, false), entry.found.as_ref(), Loss::Name)?;
            content.write(&entry, false)?;
            self.leave(path, entry.stat_again());
        }
        Ok(())
    }
}
