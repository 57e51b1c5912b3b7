//! Finds the files that come to be secret while a command runs, or that are replaced and so lose
//! their masks. The command's gate then masks each, unless it is the command's own.

use std::path::{Path, PathBuf};

use vouchsafe_common::disk;

use super::{Latecomer, State};

impl State {
    /// Call this when the facts have changed.
    pub(super) fn find_latecomers(&mut self) {
        let Self { posts, masks, index, facts, tracked, authored, .. } = self;
        for post in posts.values_mut() {
            let wanted =
                match masks.choose(index, facts, tracked, authored, &post.exposure, &post.reach) {
                    Ok(wanted) => wanted,
                    Err(error) => {
                        post.stop = Some(error.to_string());
                        continue;
                    }
                };
            for path in wanted {
                let Some(now) = disk::stat(&path) else { continue };
                // After its directory has been renamed, a masked file has another path.
                let is_masked = post.masked.iter().any(|(_, file)| *file == Some(now.identity()));
                let is_judged = post.judged.contains(&(now.identity(), now.stamp()));
                if !is_masked && !is_judged {
                    post.judged.insert((now.identity(), now.stamp()));
                    // Git writes the files of a checkout before the index that lists them.
                    if facts.hidden.contains(&path) || !tracked.is_in_objects(&path) {
                        post.latecomers.push(Latecomer { path, can_mask: true });
                    }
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
                if disk::stat(path)
                    .is_some_and(|it| post.judged.insert((it.identity(), it.stamp())))
                {
                    post.latecomers.push(Latecomer { path: path.clone(), can_mask: false });
                }
            }
        }
    }

    /// Call this once a latecomer is masked for a command. Says whether anybody but its writer has
    /// opened it since it came.
    pub(super) fn note_late_mask(&mut self, post: u64, path: &Path) -> bool {
        let file = disk::stat(path).map(|it| it.identity());
        self.posts.entry(post).and_modify(|post| post.masked.push((path.to_owned(), file)));
        self.listen();
        // If it is staged, that is now known to be the person's doing.
        if !self.tracked.in_doubt.is_empty() {
            self.is_outdated = true;
            self.wake_guards();
        }
        self.index.opens_of_new_secrets.get(path).is_some_and(|opens| *opens > 0)
    }

    /// Does work that reads secret files, without that counting as a command's opening them.
    pub(super) fn unseen<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.index.opens_of_new_secrets.is_empty() {
            return work(self);
        }
        self.listen();
        let before = self.index.opens_of_new_secrets.clone();
        let done = work(self);
        self.listen();
        self.index.opens_of_new_secrets.extend(before);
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
