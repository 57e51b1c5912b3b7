//! What the broker asks of the workspace about secrets, beyond one command's masks.

use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::is_secret;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::MAX_CONFIG;
use vouchsafe_sandbox::gitfiles::credentials::credentials_in;
use vouchsafe_sandbox::gitfiles::reflogs;
use vouchsafe_sandbox::gitfiles::roles::in_dot_git;
use vouchsafe_sandbox::write_gate::is_commands_credential;

use super::facts::Facts;
use super::git::{Global, Owner};
use super::handwritten::is_ignored_and_handwritten;
use super::ignores::{Compiled, Ignores, read_ignore_file};
use super::secret_values::{MAX_READ, secret_values};
use super::suspects::lives_up_to_its_name;
use super::{Exposure, Post, State, Workspace};

impl Workspace {
    /// The values in the secret files and git's settings that are new since the last call.
    pub fn new_secret_values(&self) -> Vec<Vec<u8>> {
        let repositories = self.copies().repositories();
        let state = &mut *self.shared.current();
        let mut values = state.unseen(|state| state.new_secret_values(&repositories));
        values.extend(state.new_values_behind_links(&self.shared.all_state));
        values
    }

    /// Whether it is a file of git's settings that must be shown without its credentials.
    pub fn holds_credentials(&self, path: &Path) -> bool {
        self.shared.current().facts.credentialed.contains(path)
    }

    /// Whether a change to this protected file is judged by the settings that it touches.
    pub fn judges_by_settings(&self, path: &Path) -> bool {
        self.shared.current().facts.protection.is_protected_only_for_its_settings(path)
    }

    /// Call this before a file tool replaces a file. Says whether commands may know what it holds.
    pub fn is_public(&self, path: &Path) -> bool {
        let state = &mut *self.shared.current();
        let Some(stat) = state.facts.secrets.get(path) else { return true };
        state.tracked.expire();
        state.authored.has(stat) || super::harmless::is_harmless(path, &mut state.tracked)
    }

    /// The secret files in the checkout at `top` that are new or changed and not ignored. Git in the
    /// sandbox finds no change in them.
    pub fn unseen_changes(&self, top: &Path) -> Vec<PathBuf> {
        let secrets = self.shared.current().facts.secrets.keys().cloned().collect::<Vec<_>>();
        let mut private: Vec<_> = secrets
            .into_iter()
            .filter(|it| it.starts_with(top) && !in_dot_git(it) && !self.is_public(it))
            .collect();
        let State { ignores, global, tracked, .. } = &mut *self.shared.lock();
        let global = |top: &Path| global.excludes(top);
        let mut ignores = Ignores::new(ignores, &read_ignore_file, &global);
        private.retain(|it| tracked.blob(it).is_some() || ignores.group(top, it, false).is_none());
        private
    }

    /// Call this when a file tool has replaced a file that was public. If it fails, that is masked.
    pub fn note_authored(&self, path: &Path, file: Stat) {
        let State { index, authored, .. } = &mut *self.shared.lock();
        let root = index.roots().filter(|it| path.starts_with(it)).last();
        if super::authored::may_be_masked(path, &file, root.unwrap_or(&self.shared.root)) {
            let _ = authored.add(&[file]);
        }
    }

    /// Says so if git's objects are withheld from commands.
    pub fn withheld_history(&self, exposure: &Exposure) -> Option<String> {
        let state = &mut *self.shared.lock();
        state.survey(&self.shared, exposure, &super::Reach(exposure.roots.clone())).ok()?;
        state.withhold_histories(&self.shared, exposure)
    }
}

impl State {
    /// The files of git's objects that have come to hold a secret file of the person's.
    pub(super) fn new_secret_objects(&mut self) -> Vec<PathBuf> {
        let Self { secret_objects, facts, tracked, authored, posts, global, .. } = self;
        // One that a running command can use may be its own.
        let is_in_use = |path: &Path, file: Option<&Stat>| {
            let is_unmasked = |post: &Post| {
                let masks = lock(&post.masks);
                !file.map_or_else(|| masks.cover_path(path), |it| masks.cover_file(it))
            };
            posts.values().any(|post| post.reach.sees(path) && is_unmasked(post))
        };
        let owner = |path: &Path, file: Option<&Stat>| match () {
            () if file.is_some_and(|it| authored.has(it)) => Owner::Agent,
            () if is_in_use(path, file) => Owner::Unknown,
            () => Owner::Person,
        };
        secret_objects.find(facts, tracked, &owner, &ignored_in(facts, global))
    }

    /// Call this after [`Self::new_secret_objects`], which reads the stashes.
    pub(super) fn find_packed_stashes(&mut self) {
        let repositories = self.facts.repositories.iter();
        self.packed_stashes =
            repositories.flat_map(|it| self.secret_objects.packed_with_history(it)).collect();
        self.tracked.withheld = self.packed_stashes.iter().map(|it| it.id.clone()).collect();
    }

    /// What the agent chose is left out. It could otherwise have any text masked in the journal.
    fn new_secret_values(&mut self, repositories: &Path) -> Vec<Vec<u8>> {
        let Self { facts, values_given, authored, tracked, secret_objects, global, .. } = self;
        secret_objects.read_stashes(facts, &ignored_in(facts, global));
        let mut values: Vec<_> =
            secret_objects.stashes.values.drain(..).map(String::into_bytes).collect();
        for path in facts.secrets.keys().chain(&facts.credentialed) {
            let Some(stat) = disk::stat(path) else { continue };
            if values_given.insert(path.clone(), stat) == Some(stat) {
                continue;
            }
            if facts.credentialed.contains(path) {
                // A command can write any line into a log, which can have other names.
                let text = disk::read(path, MAX_CONFIG).unwrap_or_default();
                let is_a_log = reflogs::directory_of(path).is_some()
                    || stat.links > 1 && !reflogs::credentials_in(&text).is_empty();
                if !is_a_log {
                    let found = credentials_in(&text);
                    values.extend(
                        found.into_iter().filter(|it| !is_commands_credential(repositories, it)),
                    );
                }
            } else if !authored.has(&stat) {
                let bytes = disk::read(path, MAX_READ).unwrap_or_default();
                let is_tracked = || tracked.blob(path).is_some();
                values
                    .extend(secret_values(&bytes, is_tracked).into_iter().map(String::into_bytes));
            }
        }
        values
    }

    /// Commands cannot follow such a link, but the person's own programs do, and may log what they find.
    ///
    /// Whoever chooses where it leads can test guesses at a file out of reach, by seeing what is masked.
    /// So that must be the person.
    fn new_values_behind_links(&mut self, own_state: &Path) -> Vec<Vec<u8>> {
        let Self { facts, values_given, authored, tracked, masks, .. } = self;
        let mut values = Vec::new();
        for (link, end) in facts.secret_links.iter().filter(|it| !it.1.starts_with(own_state)) {
            let Some((made, file)) = disk::stat(link).zip(disk::stat(end)) else { continue };
            // The files of `/proc` have no size.
            if values_given.get(end) == Some(&file) || file.size == 0 {
                continue;
            }
            let may_be_agents = authored.has(&made) || masks.has_been_running_since(made.changed);
            if may_be_agents || link.file_name() != end.file_name() && tracked.blob(link).is_some()
            {
                continue;
            }
            values_given.insert(end.clone(), file);
            let bytes = disk::read(end, MAX_READ).unwrap_or_default();
            if is_secret(link) || lives_up_to_its_name(link, &bytes, file.mode & 0o111 != 0) {
                values.extend(secret_values(&bytes, || false).into_iter().map(String::into_bytes));
            }
        }
        values
    }
}

/// A stash does not say which of its untracked files git ignored, so today's rules are asked.
fn ignored_in(facts: &Facts, global: &Global) -> impl Fn(&Path, &Path) -> bool {
    |common, inner| {
        let excludes = |top: &Path| global.excludes(top);
        let mut compiled = Compiled::default();
        let mut ignores = Ignores::new(&mut compiled, &read_ignore_file, &excludes);
        let checkouts = facts.checkouts.iter().filter_map(|top| Checkout::at(top));
        let mut tops = checkouts.filter(|it| it.common == common).map(|it| it.top);
        tops.any(|top| is_ignored_and_handwritten(&mut ignores, &top, &top.join(inner)))
    }
}
