//! Where the path that an auditor asks about lay for each session.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jiff::Timestamp;
use vouchsafe_broker::workspace::Links;
use vouchsafe_broker::{JournalError, checkouts_around, older_checkouts};
use vouchsafe_common::paths::{resolve, without_dots};

use super::blame::Tree;
use super::git::{Departure, Git};
use super::present::Present;
use crate::history::Header;
use crate::session::Launch;
use crate::views::audit::{Found, Locate, Located, Renames};

/// `is_local` says that the sessions were recorded on this machine, whose links are then followed
/// as well as those that a session recorded. None of them began before `since`.
pub fn locator(
    place: &Launch,
    asked: Option<&Path>,
    is_local: bool,
    since: Timestamp,
    sessions: &[Found],
) -> Result<Locate, JournalError> {
    let here = asked.map(|it| place.workspace.expand(&it.to_string_lossy(), &place.dirs.home));
    let real = here.and_then(|it| resolve(&it).ok());
    let present = real.as_deref().map(Present::at);
    let ids = Rc::new(present.iter().filter(|_| is_local).flat_map(Present::ids).collect());
    let on_disk = present.as_ref().filter(|_| is_local).map_or(&[][..], Present::files);
    let recorded = Renames::of(if asked.is_some() { sessions } else { &[] }, on_disk)?;
    // The same file of the same project has another path in each clone and worktree.
    let in_project = real.as_ref().and_then(|real| {
        let tree = Tree::around(place, real);
        let objects = tree.objects()?;
        let inner = real.strip_prefix(&tree.top).ok()?.to_owned();
        let git = Git::new(place, &tree.top);
        // A repository with no commit has none.
        let departures = [git.missing(), git.departures(since)].into_iter().flatten().flatten();
        let contents =
            LazyCell::new(|| present.as_ref().map(Present::contents).unwrap_or_default());
        let mut by_git = Renames::default();
        for Departure { from, to, blob, time } in departures {
            let has_come_here = || objects.blob(&blob).is_some_and(|it| contents.have_most_of(&it));
            let to = to
                .or_else(|| (!from.starts_with(&inner) && has_come_here()).then(|| inner.clone()));
            to.into_iter().for_each(|to| by_git.add(&from, &to, time));
        }
        Some((inner, by_git, tree.top, objects))
    });
    // A session cannot find a checkout of which git has lost track, but the path can lead to it.
    let in_worktrees = real.as_ref().filter(|_| is_local).and_then(|real| {
        let checkouts = checkouts_around(real)?;
        let inner = checkouts.all().filter_map(|top| real.strip_prefix(top).ok());
        let inner = inner.min_by_key(|it| it.as_os_str().len())?.to_owned();
        // A whole worktree is not all of the others.
        (inner != Path::new("")).then_some((inner, checkouts))
    });
    Ok(Box::new(move |header: &Header, began: Timestamp, links: &Links, asked: &Path| {
        let ground = &header.ground;
        let top = header.repository.as_deref().map(Path::new);
        let from_workspace = ground.workspace.expand(&asked.to_string_lossy(), &ground.home);
        let mut paths = vec![from_workspace];
        paths.extend(top.filter(|_| !asked.starts_with("~")).map(|top| top.join(asked)));
        let mut other_names = BTreeSet::new();
        if let Some((inner, by_git, own_top, objects)) = &in_project {
            let top = top.filter(|_| header.commits().any(|commit| objects.has(commit)));
            paths.extend(top.map(|top| top.join(inner)));
            let tops = top.into_iter().chain(is_local.then_some(&**own_top));
            let names = by_git.other_names([inner].into_iter(), began);
            other_names.extend(tops.flat_map(|top| names.iter().map(|name| top.join(name))));
        }
        if let Some((inner, checkouts)) = &in_worktrees {
            let older = older_checkouts(checkouts, began.as_nanosecond() as i64);
            paths.extend(older.all().map(|top| top.join(inner)));
        }
        let mut all: BTreeSet<PathBuf> = paths.iter().map(|it| without_dots(it)).collect();
        all.extend(all.iter().map(|it| links.follow(it)).collect::<Vec<_>>());
        let resolved = paths.iter().filter(|_| is_local).filter_map(|it| resolve(it).ok());
        all.extend(resolved.chain(real.clone().filter(|_| is_local)).map(|it| it.to_path_buf()));
        other_names.extend(recorded.other_names(all.iter().chain(&other_names), began));
        let is_relative = asked.is_relative() && !asked.starts_with("~");
        let as_asked = is_relative.then(|| asked.iter().filter(|it| *it != ".").collect());
        let from_the_top = in_project.as_ref().map(|(inner, ..)| inner.clone());
        let in_any_project =
            as_asked.into_iter().chain(from_the_top).filter(|it| it != Path::new("")).collect();
        Located { paths: all, other_names, in_any_project, ids: Rc::clone(&ids) }
    }))
}
