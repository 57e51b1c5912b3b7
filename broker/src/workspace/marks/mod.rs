//! The workspace's marks: files that are untrusted wherever they lie. All its sessions share them,
//! and so do those of its neighbours.
//!
//! A command's span is on disk, locked, before the command starts, and goes only once its marks are
//! durable. So a file is never believed while a command may be writing it, nor after a crash.

mod checked_out;
mod list;
mod neighbours;
mod printed;
mod races;
mod span;
mod stored;
mod table;
mod versions;
mod written;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Cause, Protected, Trust, is_secret, protection};
use vouchsafe_sandbox::write_gate::recover;

use super::stored_text::StoredObjects;
use super::{Aftermath, MAX_KEPT};
use crate::dirs::{Dirs, WORKSPACES, workspace_id};
use neighbours::Neighbours;
pub(crate) use printed::Printed;
pub use span::Span;
use table::{Author, Known, Mark, Table};
use written::Follower;

pub struct Marks {
    /// All of vouchsafe's state, and the name that the workspace has there.
    state: PathBuf,
    id: String,
    dir: PathBuf,
    /// `None` for a neighbour's marks.
    workspace: Option<AbsPath>,
    /// Its git directory, by which the repository's worktrees are neighbours wherever they lie.
    repository: Option<AbsPath>,
    neighbours: Mutex<Neighbours>,
    /// The table, as of this version of its file.
    cached: Mutex<(Option<Stat>, Arc<Known>)>,
    /// The ledgers of the commands that are running, by their directories.
    followers: Mutex<HashMap<PathBuf, Follower>>,
}

/// The span of a command that is running.
pub struct Running {
    span: Span,
    file: File,
    path: PathBuf,
}

/// A marked file, as it was when it was looked at.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Marked {
    pub path: AbsPath,
    pub cause: Cause,
    /// Its last content that was not marked, and the session whose journal may hold that.
    pub before: Option<(Hash, String)>,
    stat: Stat,
}

impl Marked {
    pub fn inode(&self) -> u64 {
        self.stat.id.inode
    }

    /// `None` if it is secret, too large, or no longer what was looked at.
    pub fn content(&self) -> Option<Vec<u8>> {
        content(&self.path, &self.stat).filter(|_| self.is_current())
    }

    pub fn is_link(&self) -> bool {
        self.stat.kind == Kind::Link
    }

    fn is_current(&self) -> bool {
        disk::stat(&self.path) == Some(self.stat)
    }
}

fn content(path: &Path, stat: &Stat) -> Option<Vec<u8>> {
    match stat.kind {
        Kind::Link => disk::read_link(path).ok().map(|it| it.into_os_string().into_vec()),
        Kind::File if !is_secret(path) => disk::read(path, MAX_KEPT).ok(),
        _ => None,
    }
}

impl Marks {
    pub fn new(dirs: &Dirs, workspace: &AbsPath) -> Self {
        let marks = Self::of(&dirs.state, &workspace_id(workspace));
        let mut marks = Self { workspace: Some(workspace.clone()), ..marks };
        marks.repository = marks.own_checkout().and_then(|it| AbsPath::new(it.common).ok());
        marks.read_in([workspace].into_iter().chain(&marks.repository));
        marks
    }

    fn of(state: &Path, id: &str) -> Self {
        Self {
            state: state.to_owned(),
            id: id.to_owned(),
            dir: state.join(WORKSPACES).join(id).join("marks"),
            workspace: None,
            repository: None,
            neighbours: Mutex::default(),
            cached: Mutex::default(),
            followers: Mutex::default(),
        }
    }

    /// Those of these resolved paths that are marked. Ask after reading, not before.
    pub fn among<'a>(&self, paths: impl Iterator<Item = &'a AbsPath>) -> io::Result<Vec<Marked>> {
        let paths: Vec<_> = paths.collect();
        self.adopt(&paths)?;
        self.own_among(paths.into_iter())
    }

    /// The same, without asking the neighbours.
    fn own_among<'a>(&self, paths: impl Iterator<Item = &'a AbsPath>) -> io::Result<Vec<Marked>> {
        // In this order, because a span goes only after the table has its marks.
        let running = self.spans()?;
        let known = self.known()?;
        if running.is_empty() && known.table == Table::default() {
            return Ok(Vec::new());
        }
        let look = |path: &AbsPath| {
            let stat = disk::stat(path).filter(|it| it.kind != Kind::Directory)?;
            let own = known.table.files.get(path);
            let being_edited = || own.filter(|_| running.iter().any(|it| it.overlaps(path, &stat)));
            let mark = known.mark_of(path, &stat).or_else(being_edited);
            let cleared = known.table.cleared.get(path) == Some(&stat.changed);
            let mut spans = running.iter().chain(&known.table.spans).filter(|_| !cleared);
            let cause = (mark.map(|it| it.cause))
                .or_else(|| spans.find_map(|it| it.covers(path, &stat)))
                .or_else(|| races::under_first_name(path, &running, &known).filter(|_| !cleared))?;
            let before = mark.and_then(|it| it.before.clone());
            Some(Marked { path: path.clone(), cause, before, stat })
        };
        let found: Vec<_> = paths.filter_map(look).collect();
        let mut unlisted = found.iter().filter(|it| !known.table.files.contains_key(&it.path));
        if let Some(first) = unlisted.next() {
            self.update(|_, table| {
                let all = [first].into_iter().chain(unlisted);
                all.for_each(|it| table.add(it.path.clone(), &it.stat, it.cause));
            })?;
        }
        Ok(found)
    }

    pub fn all(&self) -> io::Result<Vec<Marked>> {
        self.adopt(&[])?;
        self.own_among(self.known()?.table.files.keys())
    }

    /// The marks as they were last written down.
    pub fn listed(&self) -> io::Result<BTreeMap<AbsPath, Cause>> {
        self.adopt(&[])?;
        Ok(self.known()?.table.files.iter().map(|(path, it)| (path.clone(), it.cause)).collect())
    }

    /// Call this before the command starts.
    pub(crate) fn begin(&self, mut span: Span, cause: Option<Cause>) -> io::Result<Running> {
        self.list_as_writer(self.workspace.iter().chain(span.places()).chain(&self.repository))?;
        // An edit keeps a mark only if that is known beforehand.
        self.adopt(&[])?;
        let cause = cause.filter(|_| span.holds(Trust::Trusted));
        if cause.is_some() && span.ledger.is_none() {
            span.start_exactly();
        }
        cause.into_iter().for_each(|cause| span.suspect_wholly(cause));
        let dir = self.dir.join("running");
        disk::make_private(&dir)?;
        let (file, path) = tempfile::Builder::new().prefix("span").tempfile_in(dir)?.keep()?;
        file.lock()?;
        let mut running = Running { span, file, path };
        running.store().map(|()| running)
    }

    /// Marks those of these files that `write` changes. It can end no mark.
    pub fn marking<T>(
        &self,
        files: &[(AbsPath, Cause)],
        write: impl FnOnce() -> T,
    ) -> io::Result<T> {
        let mut by_cause = Vec::from_iter(files);
        by_cause.sort_by_key(|(_, cause)| *cause as u8);
        let begin = |alike: &[&(AbsPath, Cause)]| {
            let places = alike.iter().map(|(path, _)| (path.clone(), Trust::Trusted));
            self.begin(Span::new(places.collect()), Some(alike[0].1))
        };
        let running = by_cause.chunk_by(|one, other| one.1 == other.1).map(begin);
        let running = running.collect::<io::Result<Vec<_>>>()?;
        let written = write();
        running.into_iter().try_for_each(|run| self.end(run, None, ""))?;
        Ok(written)
    }

    /// Marks what a command that goes on has changed so far.
    pub(crate) fn follow(
        &self,
        run: &Running,
        account: &Aftermath,
        session: &str,
    ) -> io::Result<()> {
        self.mark_what_was_found(run, account)?;
        self.hand_on(run, Some(account), session)?;
        if self.bears_on_marks(&run.span, account)? {
            self.update(|known, table| {
                known.follow(table, account, &Author { session, span: &run.span })
            })?;
        }
        self.mark_checked_out(Some(account), &[])
    }

    fn bears_on_marks(&self, span: &Span, account: &Aftermath) -> io::Result<bool> {
        let can_mark =
            span.suspicion.is_some() || span.is_mixed() || self.known()?.table != Table::default();
        Ok(!account.instructions_changed.is_empty()
            || account.markable_changes().next().is_some() && can_mark)
    }

    /// Marks what a command changed. With no account, its span is searched for the changes.
    pub(crate) fn end(
        &self,
        mut run: Running,
        account: Option<&Aftermath>,
        session: &str,
    ) -> io::Result<()> {
        let is_searched = account.is_none_or(|it| it.unlisted() > 0);
        if is_searched {
            self.read_ledger(&mut run.span);
        }
        account.map(|it| self.mark_what_was_found(&run, it)).transpose()?;
        self.hand_on(&run, account, session)?;
        let Running { mut span, path, file: _locked } = run;
        // With no ledger, a file that was written and then moved can be told only by its time.
        let outlasts = span.suspicion.is_some()
            && span.written.is_none()
            && (span.ledger.is_none() || is_searched);
        if outlasts || is_searched && span.written.is_none() {
            span.until = span::boundary();
        }
        let swept = if is_searched { span.sweep() } else { Vec::new() };
        if outlasts
            || is_searched
            || account.map_or(Ok(false), |it| self.bears_on_marks(&span, it))?
        {
            self.update(|known, table| {
                if let Some(account) = account {
                    known.follow(table, account, &Author { session, span: &span });
                }
                for (path, stat) in &swept {
                    let Ok(path) = AbsPath::new(path) else { continue };
                    let instructions = protection(&path) == Some(Protected::Instructions);
                    let cause = (span.suspects(&path, stat))
                        .or(instructions.then_some(Cause::Instructions))
                        .or(table.files.get(&path).map(|it| it.cause))
                        .filter(|_| table.cleared.get(&path) != Some(&stat.changed));
                    cause.into_iter().for_each(|cause| table.add(path.clone(), stat, cause));
                }
                table.spans.extend(outlasts.then(|| span.clone()));
            })?;
        }
        let unlisted = swept.iter().filter(|_| span.ledger.is_some()).map(|(path, _)| &**path);
        self.mark_checked_out(account, &Vec::from_iter(unlisted))?;
        // After the files, whose marks tell the command's versions from the person's.
        let stored = match (account, &span.ledger) {
            (Some(account), _) => account.stored.clone(),
            (None, Some(ledger)) if span.suspicion.is_some() => {
                StoredObjects::in_ledger(&ledger.dir)?
            }
            (None, _) => Vec::new(),
        };
        let changed = account.iter().flat_map(|it| &it.changed).filter(|it| span.trusts(&it.path));
        let former = changed.filter_map(|it| it.before?.digest()).collect();
        stored.iter().try_for_each(|it| self.mark_stored(it, &span, Some(&former)))?;
        fs::remove_file(path)
    }

    /// Call this before a file tool gives `path` this content, so that a mark on it stays.
    pub(crate) fn carry(&self, path: &AbsPath, content: &[u8]) -> io::Result<()> {
        let Some(Marked { cause, before, stat, .. }) = self.among([path].into_iter())?.pop() else {
            return Ok(());
        };
        let digest = Hash::of(content);
        if before.as_ref().is_some_and(|(trusted, _)| *trusted == digest) {
            return Ok(());
        }
        let mut mark = Mark::new(cause, &stat, Some(digest).filter(|_| !is_secret(path)));
        mark.before = before;
        self.update(|_, table| table.put(path.clone(), mark))
    }

    /// Call this after that write, which made a new inode.
    pub(crate) fn restamp(&self, path: &AbsPath, content: &[u8]) -> io::Result<()> {
        let known = self.known()?;
        let digest = Hash::of(content);
        let Some((mark, stat)) = known.table.files.get(path).zip(disk::stat(path)) else {
            return Ok(());
        };
        if !mark.could_be(digest) {
            return Ok(());
        }
        let mark = mark.on(&stat, Some(digest).filter(|_| !is_secret(path)));
        self.update(|_, table| table.put(path.clone(), mark))
    }

    /// Ends the marks of the files that are still as a person saw them, and gives their paths.
    pub(crate) fn trust(&self, seen: &[Marked]) -> io::Result<Vec<AbsPath>> {
        let same = seen.iter().filter(|it| it.is_current());
        let same: Vec<_> = same.map(|it| (it.path.clone(), it.stat)).collect();
        self.update(|_, table| table.trust(&same))?;
        self.tell_neighbours_of_trust(&same)?;
        // It has a copy of the repository's text, and no other use.
        same.iter()
            .filter(|(path, _)| self.is_a_list(path))
            .try_for_each(|(path, _)| fs::remove_file(path))?;
        Ok(same.into_iter().map(|(path, _)| path).collect())
    }

    fn settle_dead_spans(&self) -> io::Result<()> {
        for path in self.span_files()? {
            let Ok(file) = File::open(&path) else { continue };
            // One that is still empty has yet to be locked.
            if let Some(span) =
                read_span(&path).filter(|_| file.try_lock().is_ok() && path.exists())
            {
                // This also puts back a protected file whose removal was never judged.
                let _ = span.ledger.as_ref().map(|ledger| recover(&ledger.dir));
                self.end(Running { span, file, path }, None, "")?;
            }
        }
        Ok(())
    }

    /// Settles the commands of sessions that died, and ends the marks that no longer hold.
    pub(crate) fn review(&self) -> io::Result<()> {
        self.settle_dead_spans()?;
        self.for_each_neighbour(Self::settle_dead_spans)?;
        self.adopt(&[])?;
        if self.known()?.table.files.is_empty() {
            return Ok(());
        }
        // Version 0.1.0 made marks without this.
        self.list_as_writer(self.workspace.iter())?;
        self.update(|known, table| {
            if let Ok(running) = self.spans() {
                known.prune(table, &running);
            }
        })
    }

    fn span_files(&self) -> io::Result<Vec<PathBuf>> {
        match fs::read_dir(self.dir.join("running")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.path())).collect(),
        }
    }

    fn spans(&self) -> io::Result<Vec<Span>> {
        let mut spans: Vec<_> = self.span_files()?.iter().filter_map(|it| read_span(it)).collect();
        spans.iter_mut().for_each(|span| self.read_ledger(span));
        let is_running =
            |dir: &PathBuf| spans.iter().flat_map(|it| &it.ledger).any(|it| it.dir == *dir);
        lock(&self.followers).retain(|dir, _| is_running(dir));
        Ok(spans)
    }

    /// Where that cannot be done, the span goes by times.
    fn read_ledger(&self, span: &mut Span) {
        if let Some(ledger) = span.ledger.as_ref().filter(|it| it.is_reliable(span.since)) {
            span.written =
                lock(&self.followers).entry(ledger.dir.clone()).or_default().catch_up(ledger);
        }
    }

    fn table_file(&self) -> PathBuf {
        self.dir.join("table.json")
    }

    fn known(&self) -> io::Result<Arc<Known>> {
        let path = self.table_file();
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Arc::default()),
            file => file?,
        };
        let version = Some(Stat::of(&file)?);
        let mut cached = lock(&self.cached);
        if cached.0 != version {
            let table: Table = serde_json::from_str(&io::read_to_string(file)?).map_err(|why| {
                let path = path.display();
                io::Error::other(format!("{path}: {why}; deleting it trusts every marked file"))
            })?;
            *cached = (version, Arc::new(table.into()));
        }
        Ok(Arc::clone(&cached.1))
    }

    /// Changes the table durably, one session at a time.
    fn update(&self, change: impl FnOnce(&Known, &mut Table)) -> io::Result<()> {
        disk::make_private(&self.dir)?;
        let dir = disk::lock(&self.dir)?;
        let known = self.known()?;
        let mut table = known.table.clone();
        change(&known, &mut table);
        table.bound();
        if table == known.table {
            return Ok(());
        }
        let mut staged = tempfile::NamedTempFile::new_in(&self.dir)?;
        staged.write_all(&serde_json::to_vec(&table)?)?;
        staged.as_file().sync_data()?;
        let version = Stat::of(staged.persist(self.table_file())?).ok();
        *lock(&self.cached) = (version, Arc::new(table.into()));
        dir.sync_all()
    }
}

impl Running {
    /// What it writes is untrusted: all of it, or only from now on.
    pub fn suspect(&mut self, cause: Cause, wholly: bool) -> io::Result<()> {
        let earlier = self.span.suspicion;
        match earlier {
            _ if !self.span.holds(Trust::Trusted) => {}
            _ if wholly => self.span.suspect_wholly(earlier.map_or(cause, |(first, _)| first)),
            None => self.span.suspicion = Some((cause, span::boundary())),
            Some(_) => {}
        }
        if self.span.suspicion == earlier { Ok(()) } else { self.store() }
    }

    /// Only a span that can make marks out of ordinary files is worth waiting for the disk.
    fn store(&mut self) -> io::Result<()> {
        self.file.write_all((serde_json::to_string(&self.span)? + "\n").as_bytes())?;
        if self.span.suspicion.is_some() {
            self.file.sync_data()?;
            self.path.parent().map(|dir| File::open(dir)?.sync_all()).transpose()?;
        }
        Ok(())
    }
}

/// Each line of the file is a later version.
fn read_span(path: &Path) -> Option<Span> {
    fs::read_to_string(path).ok()?.lines().rev().find_map(|it| serde_json::from_str(it).ok())
}

/// The symbolic links that are followed on the way to a path.
pub fn links_on_the_way(path: &Path) -> Vec<AbsPath> {
    let links = vouchsafe_common::paths::follow(Path::new("/"), path, &mut |_, _| {}).links;
    links.into_iter().filter_map(|(link, _)| AbsPath::new(link).ok()).collect()
}
