//! `audit blame`, and the project whose files it and `audit attest` are about.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bstr::ByteSlice;
use jiff::Timestamp;
use vouchsafe_broker::journal::Hash;
use vouchsafe_broker::redact::{Audience, Masker};
use vouchsafe_broker::workspace::MAX_KEPT;
use vouchsafe_common::disk;
use vouchsafe_common::paths::resolve;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::bytes_without_bom;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::args::{Bundles, Sources};
use super::sources::Opened;
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, Format};
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::audit::blame::{Blame, Project, Text};

/// A checkout, or a directory that is in none.
pub struct Tree {
    pub top: PathBuf,
    common: Option<PathBuf>,
    /// That one, and the repository's other checkouts.
    tops: Vec<PathBuf>,
    masker: Masker,
}

impl Tree {
    pub fn around(place: &Launch, dir: &Path) -> Self {
        let checkout = Checkout::claimed_around(dir);
        let plain = if dir.starts_with(&place.workspace) { &place.workspace } else { dir };
        let top = checkout.as_ref().map_or(plain, |it| &it.top).to_owned();
        let main = checkout.iter().filter_map(Checkout::main_top);
        let tops = main
            .chain(checkout.iter().flat_map(Checkout::linked_worktrees))
            .chain([top.clone()])
            .collect();
        Self { top, tops, common: checkout.map(|it| it.common), masker: place.masker() }
    }

    pub fn objects(&self) -> Option<Objects> {
        Objects::open(self.common.as_ref()?).ok()
    }

    /// With its secrets masked, as a journal has it.
    pub fn text(&self, bytes: &[u8]) -> Option<Text> {
        Text::new(Hash::of(bytes), &self.masker.mask(bytes, Audience::Record))
    }

    /// `None` unless the file is as the checked-out commit has it.
    #[expect(clippy::disallowed_methods, reason = "reads the project that a person named")]
    fn last_committed(&self, path: &Path) -> Option<Timestamp> {
        let head = Checkout::claimed_at(&self.top)?.commit()?;
        let text = disk::read(&self.top.join(path), MAX_KEPT).ok()?;
        let objects = self.objects()?;
        objects.blob(&objects.id_at(&head, path)?).filter(|it| it.lines().eq(text.lines()))?;
        let commit = objects.last_to_change(&head, path)?;
        Timestamp::from_second(objects.describe(&commit)?.committed?).ok()
    }

    #[expect(clippy::disallowed_methods, reason = "reads the project that a person named")]
    pub fn as_project<T>(&self, work: impl FnOnce(&Project) -> T) -> T {
        let known = Mutex::new(HashMap::new());
        let has_commit = |id: &str| {
            *lock(&known)
                .entry(id.to_owned())
                .or_insert_with(|| self.objects().is_some_and(|it| it.has(id)))
        };
        let read = |path: &Path| self.text(&disk::read(&self.top.join(path), MAX_KEPT).ok()?);
        let with_birth = |top: &PathBuf| {
            let born = disk::stat(top).map_or(0, |it| it.identity().born);
            (top.clone(), Timestamp::from_nanosecond(born.into()).unwrap_or_default())
        };
        let checkouts = self.tops.iter().map(with_birth).collect();
        let is_shallow = self.common.as_ref().is_some_and(|it| disk::exists(&it.join("shallow")));
        work(&Project {
            top: &self.top,
            checkouts,
            is_shallow,
            has_commit: &has_commit,
            last_committed: &|path| self.last_committed(path),
            read: &read,
        })
    }
}

/// On a machine that has had no session, no line is a session's.
pub fn every_session(place: &Launch, bundles: Bundles) -> Result<Opened, Failure> {
    let store = place.dirs.store();
    let is_unused = store.sessions()?.is_empty() && store.ledger()?.sessions.is_empty();
    match bundles.bundle.is_none() && is_unused {
        true => Opened::on_this_machine(store, Vec::new()),
        false => Opened::of(place, &Sources::all(bundles)),
    }
}

#[expect(clippy::disallowed_methods, reason = "reads the file that a person named")]
pub fn run(place: &Launch, file: &Path, bundles: Bundles, format: Format) -> Result<Exit, Failure> {
    let unusable =
        |why: &dyn std::fmt::Display| UsageError(format!("cannot blame {}: {why}", file.display()));
    let path = resolve(&place.workspace.join(file)).map_err(|why| unusable(&why))?;
    let bytes = disk::read(&path, MAX_KEPT).map_err(|why| unusable(&why))?;
    let tree = Tree::around(place, path.parent().unwrap_or(&path));
    let text = tree.text(&bytes).ok_or_else(|| unusable(&"it is not UTF-8 text"))?;
    let shown = tree.masker.mask(bytes_without_bom(&bytes), Audience::Record);
    let opened = every_session(place, bundles)?;
    let inner = path.strip_prefix(&tree.top).map_err(|why| unusable(&why))?;
    let mut blame =
        tree.as_project(|project| Blame::of(&opened.sessions, project, inner, &text, &shown))?;
    blame.add_lost(opened.lost());
    format.show(&blame)?;
    let problems = opened.problems();
    problems.iter().for_each(|it| output::error(it));
    Ok(super::verdict(problems.is_empty()))
}
