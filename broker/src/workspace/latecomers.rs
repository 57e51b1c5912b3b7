//! Finds the files that come to be secret while a command runs, or that are replaced and so lose
//! their masks. The command's gate then masks each, unless it is the command's own.

use std::path::{Path, PathBuf};

use vouchsafe_common::sync::lock;
use vouchsafe_common::{disk, own_opens};
use vouchsafe_sandbox::write_gate::Wanted;

use super::State;
use super::mounts::excluded;

/// How often a file has been opened other than to write it. A command's opens for writing are known
/// to its gate, and one that makes the file or adds to it is nearly always the person's.
#[derive(Clone, Copy, Default)]
pub struct Opens {
    count: i32,
    /// Its maker's open is left out already.
    is_being_made: bool,
    /// It has been judged to hold nothing to keep, and has not been written since.
    is_harmless: bool,
    /// It holds what a command wrote or what a commit has, and has not been written since.
    is_known: bool,
    /// It came with no event, as in a directory that had no watch yet.
    came_unwatched: bool,
}

impl Opens {
    /// One that `is_being_made` is about to be opened once. Any other was renamed.
    pub fn of_new_file(is_being_made: bool) -> Self {
        Self { count: -i32::from(is_being_made), is_being_made, ..Self::default() }
    }

    pub fn unknown() -> Self {
        Self { came_unwatched: true, ..Self::default() }
    }

    pub fn note_open(&mut self) {
        self.count += 1;
    }

    /// Call this when it is closed after a write.
    pub fn note_write(&mut self) {
        if self.is_harmless || self.is_known {
            *self = Self { is_being_made: self.is_being_made, ..Self::default() };
        }
        if !std::mem::take(&mut self.is_being_made) {
            self.count = (self.count - 1).max(0);
        }
    }

    /// The same for a file that only its content can make secret. What was read of another content
    /// does not count.
    pub fn note_new_content(&mut self) {
        self.is_harmless = !self.is_being_made;
        self.note_write();
    }

    /// Call this when it is found to hold what commands may know. What is read of that does not count
    /// against what is written next.
    pub fn note_known(&mut self) {
        self.is_known = true;
    }

    fn forget_open(&mut self) {
        self.count -= i32::from(self.count > 0);
    }
}

impl State {
    /// Call this when the facts have changed.
    pub(super) fn find_latecomers(&mut self) {
        let Self { posts, masks, index, facts, tracked, authored, packed_stashes, .. } = self;
        for post in posts.values_mut() {
            let wanted =
                match masks.choose(index, facts, tracked, authored, &post.exposure, &post.reach) {
                    Ok(wanted) => wanted,
                    Err(error) => {
                        post.stop = Some(error.to_string());
                        continue;
                    }
                };
            let in_doubt = tracked.in_doubt.values().filter(|it| post.reach.sees(it));
            let in_doubt: Vec<_> =
                in_doubt.filter(|_| !post.exposure.unmask_all).cloned().collect();
            let is_open_to_it = |objects: &Path| {
                post.reach.sees(objects)
                    && !post.exposure.unmask_all
                    && !post.exposure.named.iter().chain(&post.withheld).any(|it| it == objects)
            };
            let stashes = packed_stashes.iter().filter(|it| is_open_to_it(&it.objects));
            let packs: Vec<_> = stashes.flat_map(|it| it.packs.clone()).collect();
            let mut masks = lock(&post.masks);
            for path in wanted.into_iter().chain(in_doubt).chain(packs) {
                let Some(now) = disk::stat(&path) else { continue };
                if masks.cover_file(&now) || !masks.meet(&path, &now) {
                    continue;
                }
                // Git writes the files of a checkout before the index that lists them.
                if facts.hidden.contains(&path) || !tracked.is_from_a_commit(&path, post.began) {
                    masks.want(path, Wanted::Masked(None));
                } else {
                    index.note_known(&path);
                }
            }
            let is_exposed = |path: &&PathBuf| {
                post.reach.sees(path)
                    && !post.exposure.unmask_all
                    && !post.exposure.named.contains(path)
            };
            let is_withheld = |path: &Path| post.credentialed.iter().any(|it| path.starts_with(it));
            // One that held only the command's own credentials may since have got another's.
            for path in facts.credentialed.iter().filter(|it| is_exposed(it) && !is_withheld(it)) {
                if disk::stat(path).is_some_and(|it| masks.meet(path, &it)) {
                    masks.want(path.clone(), Wanted::WithoutCredentials);
                }
            }
        }
    }

    /// Call this after [`Self::find_latecomers`]. What was read while a file held nothing to keep does
    /// not count if it later does.
    pub(super) fn note_harmless_files(&mut self) {
        for (path, opens) in &mut self.index.opens_of_new_secrets {
            let judged = self.facts.secrets.get(path).filter(|it| self.masks.is_public(it));
            opens.is_harmless = judged.is_some() && disk::stat(path).as_ref() == judged;
        }
    }

    /// Call this after [`Self::find_latecomers`]. Finds the masked files that the person has since
    /// committed or put back as git has them. `objects` are those of git's that they have committed.
    pub(super) fn find_needless_masks(&mut self, objects: &[PathBuf]) {
        let Self { posts, facts, tracked, .. } = self;
        for mut masks in posts.values().map(|post| lock(&post.masks)) {
            for path in masks.paths().into_iter().filter(|it| !facts.hidden.contains(it)) {
                // Before it is read, so that the gate notices any later change. The masks on a file's
                // other names would be taken for this one's.
                let Some(file) = disk::stat(&path).filter(|it| it.links == 1) else { continue };
                let is_public = facts.secrets.contains_key(&path) && tracked.is_as_in_index(&path);
                if is_public || objects.contains(&path) {
                    masks.want(path, Wanted::Open(file.stamp()));
                }
            }
        }
    }

    /// Has a command's git pass over a file that has been masked since it started.
    pub(super) fn exclude_from_git(&mut self, post: u64, path: &Path) {
        if let Some(post) = self.posts.get(&post) {
            let paths = [path.to_owned()];
            let patterns = excluded(&post.reach, &paths);
            // If this fails, `git add -A` does too, and the result names the file.
            let _ = self.global.exclude_also(&post.git_settings, &patterns);
        }
    }

    /// Whether anybody may have opened a latecomer, other than to write it.
    pub(super) fn was_opened_since_it_came(&mut self, path: &Path) -> bool {
        self.listen();
        self.index.opens_of_new_secrets.get(path).is_some_and(|it| self.may_be_read(path, it))
    }

    fn may_be_read(&self, path: &Path, opens: &Opens) -> bool {
        // The keys that a build copies into its cache are nobody's secret.
        let is_cached = || self.facts.caches.iter().any(|dir| path.starts_with(dir));
        opens.count > 0 || opens.came_unwatched && !is_cached()
    }

    /// The files that have come or changed, and been opened since, whether or not they are secret.
    pub(super) fn opened_latecomers(&self) -> Vec<PathBuf> {
        let opened =
            self.index.opens_of_new_secrets.iter().filter(|(path, it)| self.may_be_read(path, it));
        opened.map(|(path, _)| path.clone()).collect()
    }

    /// Does work that reads secret files, without that counting as a command's opening them.
    pub(super) fn unseen<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        // While any command runs, a secret file can come in the middle of the work.
        if self.posts.is_empty() {
            return work(self);
        }
        self.listen();
        let (done, opened) = own_opens::listing(|| work(self));
        self.listen();
        for path in opened {
            self.index.opens_of_new_secrets.get_mut(&path).into_iter().for_each(Opens::forget_open);
        }
        done
    }

    /// Takes in the events so far, which would otherwise have woken the patrols.
    pub(super) fn listen(&mut self) {
        self.index.listen();
        if self.index.facts_are_stale() {
            self.wake_guards();
        }
    }
}
