//! Carries what is inert from a shadow into the real git directory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use bstr::ByteSlice;

use super::checkout::{MAX_PACKED_REFS, pointer};
use super::config::{MAX_CONFIG, read_config, render};
use super::inert::{self, OPERATIONS, Owner, Role};
use super::shadow::{Found, Shadow, is_same, walk};
use super::tracked::{MAX_INDEX, stage_the_same};
use crate::workspace::disk::{self, Kind};
use crate::workspace::keeper::Keeper;
use crate::workspace::routes::destination;

/// Enough for a submodule's pack.
const MAX_DATA: u64 = 4 << 30;
const LOCK_TRIES: u32 = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(10);
const OVERTAKEN: &str = "a change to a file that was also changed outside the sandbox";

/// Git's own way to replace a file: write `NAME.lock`, which excludes other writers, and rename it.
struct Lock {
    file: File,
    path: Option<PathBuf>,
    target: PathBuf,
}

impl Lock {
    fn take(target: &Path, tries: u32) -> io::Result<Self> {
        target.parent().map_or(Ok(()), disk::make_dirs)?;
        let path = target.with_added_extension("lock");
        let mode =
            disk::stat(target).filter(|it| it.kind == Kind::File).map_or(0o666, |it| it.mode);
        for _ in 1..tries {
            if disk::stat(&path).is_none() {
                break;
            }
            thread::sleep(LOCK_PAUSE);
        }
        Ok(Self { file: disk::create(&path, mode)?, path: Some(path), target: target.to_owned() })
    }

    fn commit(mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.path.as_ref().map_or(Ok(()), |path| disk::rename(path, &self.target))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = disk::remove(path);
        }
    }
}

impl Shadow {
    /// Says whether the command had changed anything.
    pub fn copy_back(&mut self, keeper: &mut Keeper) -> bool {
        if !self.lent {
            return false;
        }
        if disk::stat(&self.real).is_none_or(|now| now.identity() != self.identity) {
            let real = self.real.display();
            keeper.remark(format!("{real} is gone, so what a command staged there was dropped"));
            self.lent = false;
            return false;
        }
        self.carry_all(keeper).unwrap_or_else(|error| {
            keeper.problem("bring git's changes back to", &self.real, &error);
            true
        })
    }

    /// Puts back the state files of a wrecked repository. The `landlock` tier writes them in place,
    /// which leaves the copy as they were.
    pub fn restore_state(&self, keeper: &mut Keeper) {
        for (path, pair) in self.pairs.iter().filter(|(_, pair)| pair.real.kind == Kind::File) {
            let (real, copy) = (self.real.join(path), self.copy().join(path));
            let name = Path::new(path.file_name().unwrap_or_default());
            if matches!(inert::role(name), Role::Config | Role::Pointer)
                || disk::stat(&real) == Some(pair.real)
                || disk::stat(&copy) != Some(pair.copy)
            {
                continue;
            }
            let put_back = |bytes: Vec<u8>| Lock::take(&real, LOCK_TRIES)?.commit(&bytes);
            if let Err(error) = disk::read(&copy, MAX_INDEX).and_then(put_back) {
                keeper.problem("put back", &real, &error);
            }
        }
    }

    /// Packing refs removes the loose ones, which are shared, so this cannot wait for the end.
    pub fn publish_packed_refs(&mut self) {
        for path in self.git_dirs.clone().iter().map(|dir| dir.join("packed-refs")) {
            let now = disk::stat(&self.copy().join(&path));
            let known = self.pairs.get(&path).map(|pair| pair.copy);
            let new = now != known && now != self.published.get(&path).copied();
            // A failure is met again, and reported, when the command ends.
            if let Some(now) = now.filter(|_| self.lent && new)
                && self.merge_packed_refs(&path, 1).is_ok()
            {
                self.published.insert(path, now);
            }
        }
    }

    fn carry_all(&mut self, keeper: &mut Keeper) -> io::Result<bool> {
        let copy = self.copy();
        let mut git_dirs = self.git_dirs.clone();
        let unbound = |path: &Path, _: &Path| !self.bound.contains(path);
        let found = walk(&copy, &mut git_dirs, unbound).or_else(|_| {
            // The command may have taken permissions away.
            disk::unlock(&copy)?;
            walk(&copy, &mut git_dirs, |path, inner| {
                unbound(path, inner) && disk::unlock(&copy.join(path)).is_ok()
            })
        });
        let found = match found {
            Ok(found) => found,
            Err(error) => {
                // Of all that is lost with it, only this cannot be made again.
                self.publish_packed_refs();
                self.disown()?;
                return Err(error);
            }
        };
        let is_new = |(path, now): &(&PathBuf, &Found)| {
            !self.bound.contains(*path)
                && !self.pairs.get(*path).is_some_and(|pair| is_same(&pair.copy, &now.stat))
        };
        let mut changed: Vec<_> = found.iter().filter(is_new).collect();
        // HEAD goes last: it is what makes a directory a repository.
        changed.sort_by_key(|(path, _)| path.ends_with("HEAD"));
        let removed: Vec<_> =
            self.pairs.keys().rev().filter(|path| !found.contains_key(*path)).cloned().collect();
        for (path, found) in &changed {
            let (real, wanted) = (self.real.join(path), copy.join(path));
            match self.carry(path, found) {
                Ok(None) => {}
                Ok(Some(what)) => keeper.withhold(&real, &what, &wanted),
                // The shadow stays, for the next session to try again.
                Err(error) if is_worth_retrying(found, &error) => return Err(error),
                Err(error) => {
                    keeper.problem("update", &real, &error);
                    keeper.withhold(&real, "a change that could not be made", &wanted);
                }
            }
        }
        for path in &removed {
            if let Err(error) = self.carry_removal(path, keeper) {
                keeper.problem("remove", &self.real.join(path), &error);
            }
        }
        self.lent = false;
        self.published.clear();
        let mut stale = changed.iter().map(|(path, _)| *path).chain(&removed).peekable();
        let any = stale.peek().is_some();
        if any {
            self.unsave()?;
            stale.try_for_each(|path| self.discard(path))?;
        }
        Ok(any)
    }

    /// Applies one new or changed file, or says what of it is withheld.
    fn carry(&self, path: &Path, found: &Found) -> io::Result<Option<String>> {
        let (real, wanted) = (self.real.join(path), self.copy().join(path));
        let inner = found.inner.as_path();
        let role = inert::role(inner);
        let refuse = |what: &str| Ok(Some(what.to_owned()));
        match (found.stat.kind, role) {
            (_, Role::Litter) => return Ok(None),
            (Kind::Directory, _) => {
                let needed = super::starts_shared(inner) && disk::stat(&real).is_none();
                return if needed { disk::make_dirs(&real).map(|()| None) } else { Ok(None) };
            }
            (Kind::File, Role::Unknown) if inner.starts_with("hooks") => {
                return refuse("a git hook");
            }
            (Kind::File, Role::Unknown) => return refuse("a file that is not known to be inert"),
            (Kind::File, Role::Config) => return self.merge_config(path),
            (Kind::File, Role::PackedRefs) => {
                return self.merge_packed_refs(path, LOCK_TRIES).map(|()| None);
            }
            (Kind::File, Role::Pointer) if !self.is_new_worktree(path) => {
                return refuse("a file that redirects git");
            }
            (Kind::File, Role::Checked(test)) if !test(&disk::read(&wanted, MAX_CONFIG)?) => {
                return refuse("content that could redirect git or make it run a program");
            }
            (Kind::File, _) => {}
            _ => return refuse("a link or special file in git's directory"),
        }
        let mut lock = Lock::take(&real, LOCK_TRIES)?;
        // Editors run `git status` all the time, which rewrites the index and stages nothing.
        let overtaken = !(self.is_untouched(path)
            || matches!(role, Role::Index) && stage_the_same(&real, &self.base(path)));
        if overtaken {
            let read = |path| disk::read(path, MAX_CONFIG).ok();
            let agreed = read(&real).is_some_and(|real| Some(real) == read(&wanted));
            return if agreed || inner.ends_with("FETCH_HEAD") {
                Ok(None)
            } else {
                refuse(OVERTAKEN)
            };
        }
        if matches!(role, Role::Todo) {
            let todo = disk::read(&wanted, MAX_CONFIG)?;
            let safe = inert::without_commands(&todo);
            lock.commit(&safe)?;
            return Ok((safe != todo).then(|| "commands in a rebase's list of steps".into()));
        }
        disk::copy_into(&wanted, &mut lock.file, MAX_DATA)?;
        lock.commit(b"").map(|()| None)
    }

    fn carry_removal(&self, path: &Path, keeper: &mut Keeper) -> io::Result<()> {
        let real = self.real.join(path);
        let git_dir = path.ancestors().skip(1).find(|dir| self.git_dirs.contains(*dir));
        let inner = git_dir.and_then(|dir| path.strip_prefix(dir).ok()).unwrap_or(path);
        if disk::is(&real, Kind::Directory) {
            // Git takes even an empty one for an operation in progress.
            if OPERATIONS.iter().any(|name| inner.starts_with(name)) {
                let _ = disk::remove_empty_dir(&real);
            }
            return Ok(());
        }
        let removable = matches!(inert::role(inner), Role::Data | Role::Todo | Role::Checked(_));
        if !removable || inner == Path::new("HEAD") {
            keeper.record(&real, "the removal of one of git's files", None);
        } else if self.is_untouched(path) {
            disk::remove(&real)?;
        }
        Ok(())
    }

    /// Whether the real file is as it was when the command started.
    fn is_untouched(&self, path: &Path) -> bool {
        disk::stat(&self.real.join(path)) == self.pairs.get(path).map(|pair| pair.real)
    }

    /// Whether a pointer is just what `git worktree add` writes for a directory in the checkout.
    fn is_new_worktree(&self, path: &Path) -> bool {
        let wanted = self.copy().join(path);
        let Some(dir) = path.parent().filter(|dir| !self.git_dirs.contains(*dir)) else {
            return false;
        };
        let sound = if path.ends_with("commondir") {
            disk::read(&wanted, 16).is_ok_and(|text| text == b"../..\n")
        } else {
            pointer(&wanted, "").is_some_and(|named| self.is_nearby(&named))
        };
        sound && dir.parent().is_some_and(|above| above.ends_with("worktrees"))
    }

    fn is_nearby(&self, path: &Path) -> bool {
        self.real.parent().is_some_and(|top| destination(path).starts_with(top))
    }

    fn merge_config(&self, path: &Path) -> io::Result<Option<String>> {
        let real = self.real.join(path);
        let Ok(wanted) = read_config(&self.copy().join(path)) else {
            return Ok(Some("git settings that could not be read".into()));
        };
        let lock = Lock::take(&real, LOCK_TRIES)?;
        let (base, current) =
            (or_empty(read_config(&self.base(path)))?, or_empty(read_config(&real))?);
        let nearby = |path: &Path| self.is_nearby(path);
        let is_new = path
            .parent()
            .is_some_and(|dir| disk::stat(&self.real.join(dir).join("HEAD")).is_none());
        let owner = if is_new { Owner::Command(&nearby) } else { Owner::Person };
        let (before, after, now) = (base.by_key(), wanted.by_key(), current.by_key());
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).copied().collect();
        let (merged, refused): (BTreeSet<_>, BTreeSet<_>) = (keys.into_iter())
            .filter(|key| before.get(key) != after.get(key) && now.get(key) != after.get(key))
            .partition(|key| {
                let mut values = after.get(key).or(before.get(key)).into_iter().flatten();
                now.get(key) == before.get(key)
                    && values.all(|value| inert::is_inert(key, value, owner))
            });
        if !merged.is_empty() {
            let added = wanted.settings.iter().filter(|(key, _)| merged.contains(key));
            // The blank line ends a value that the last line left open with a backslash.
            let mut text = current.text_without(&merged);
            if text.trim_end().ends_with(b"\\") {
                text.push(b'\n');
            }
            text.extend(render(added.map(|(key, value)| (key, value))));
            lock.commit(&text)?;
        }
        Ok((!refused.is_empty()).then(|| inert::describe(refused)))
    }

    /// Merges ref by ref, because the loose refs that the command packed exist nowhere else.
    fn merge_packed_refs(&self, path: &Path, tries: u32) -> io::Result<()> {
        let (real, base) = (self.real.join(path), self.base(path));
        let wanted = disk::read(&self.copy().join(path), MAX_PACKED_REFS)?;
        let mut lock = Lock::take(&real, tries)?;
        let read = |path| or_empty(disk::read(path, MAX_PACKED_REFS));
        let (before, now) = (read(&base)?, read(&real)?);
        let (before, after, mut merged) = (packed(&before), packed(&wanted), packed(&now));
        for name in before.keys().chain(after.keys()) {
            if merged.get(name) == before.get(name) {
                match after.get(name) {
                    Some(entry) => merged.insert(name, *entry),
                    None => merged.remove(name),
                };
            }
        }
        // Without a claim to be fully peeled, git looks the tags up itself.
        let mut text = b"# pack-refs with: sorted \n".to_vec();
        merged.iter().for_each(|(name, id)| text.extend([id, &b" "[..], name, b"\n"].concat()));
        // The loose refs are gone already, so this file must survive a power cut.
        lock.file.write_all(&text)?;
        lock.file.sync_data()?;
        lock.commit(b"")?;
        disk::write_over(&base, &wanted, 0o600)
    }
}

fn is_worth_retrying(found: &Found, error: &io::Error) -> bool {
    matches!(inert::role(&found.inner), Role::PackedRefs) && error.kind() != ErrorKind::FileTooLarge
}

fn or_empty<T: Default>(read: io::Result<T>) -> io::Result<T> {
    read.or_else(
        |error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) },
    )
}

/// Object ids by ref name.
fn packed(text: &[u8]) -> BTreeMap<&[u8], &[u8]> {
    let refs = text.lines().filter_map(|line| line.split_once_str(" "));
    let sound = refs.filter(|(id, name)| inert::is_object_id(id) && name.starts_with(b"refs/"));
    sound.map(|(id, name)| (name, id)).collect()
}
