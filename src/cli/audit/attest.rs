//! `audit attest` and `audit verify --attestation`.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use vouchsafe_broker::journal::{Error, Hash, MAX_ENVELOPE, open_envelope};
use vouchsafe_broker::workspace::MAX_KEPT;
use vouchsafe_common::disk;
use vouchsafe_common::paths::resolve;
use vouchsafe_common::text::count;

use super::args::{Bundles, Sources};
use super::blame::{Tree, every_session};
use super::git::Git;
use super::sources::Opened;
use super::{export, verdict};
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, Format};
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::audit::Roster;
use crate::views::audit::attestation::{Attested, Range, Statement};
use crate::views::audit::blame::{ChangedFile, Text};

#[expect(clippy::disallowed_methods, reason = "signs a statement, at the person's command")]
pub fn sign(place: &Launch, range: &str, file: &Path, format: Format) -> Result<Exit, Failure> {
    export::require_new(file)?;
    let tree = Tree::around(place, &place.workspace);
    let range = read_range(&Git::new(place, &tree.top), &tree, range)?;
    let opened = every_session(place, Bundles::default())?;
    let problems = opened.problems();
    if !problems.is_empty() {
        problems.iter().for_each(|it| output::error(it));
        let message = "nothing is attested, since those sessions may have worked on it; \
            restore them from a backup or a bundle, or work with a new state directory"
            .to_owned();
        return Err(Failure { exit: Exit::Unverified, message });
    }
    let statement = tree.as_project(|project| Statement::of(&opened.sessions, project, &range))?;
    let statement = serde_json::to_vec(&statement).map_err(io::Error::other)?;
    let store = place.dirs.store();
    let key = if opened.sessions.is_empty() { store.ensure_key()? } else { store.public_key()? };
    let envelope = store.sign_envelope(&statement)?;
    export::write(Some(file), |to| Ok(to.write_all(&envelope)?))?;
    let attested = Attested::read(&statement, key).ok_or_else(not_ours)?;
    format.show(&attested).map(|_| verdict(attested.verified))
}

fn read_range(git: &Git, tree: &Tree, given: &str) -> Result<Range, UsageError> {
    let (start, last) = match given.trim().split_once("..") {
        Some((_, last)) if last.starts_with('.') => {
            return Err(UsageError(
                "write the range with two dots, as origin/main..HEAD".to_owned(),
            ));
        }
        Some((start, last)) => (Some(git.commit(start)?), git.commit(last)?),
        None => (None, git.commit(given.trim())?),
    };
    let commits = git.commits(start.as_deref(), &last)?;
    if commits.is_empty() {
        return Err(UsageError(format!("{given} holds no commit")));
    }
    let base = start.map(|start| git.merge_base(&start, &last)).transpose()?;
    let objects = tree.objects();
    let read = |blob: &Option<String>| objects.as_ref()?.blob(blob.as_ref()?);
    let text =
        |bytes: &Vec<u8>| (bytes.len() as u64 <= MAX_KEPT).then(|| tree.text(bytes)).flatten();
    let files = git.changes(base.as_deref(), &last)?.into_iter().map(|change| {
        let old = read(&change.old).as_ref().and_then(text).unwrap_or_else(Text::default);
        let new = read(&change.new);
        ChangedFile {
            texts: new.as_ref().filter(|_| !change.is_link).and_then(text).map(|new| [old, new]),
            // A submodule is known by the id of its commit.
            digest: change.new.as_ref().map(|id| Hash::of(new.as_deref().unwrap_or(id.as_bytes()))),
            is_only_of_mode: change.from.is_none() && change.old == change.new,
            path: change.path,
            from: change.from,
            blob: change.new,
        }
    });
    let time_of = |commit: &str| {
        jiff::Timestamp::from_second(objects.as_ref()?.describe(commit)?.committed?).ok()
    };
    Ok(Range {
        files: files.collect(),
        committed: time_of(&last),
        based: base.as_deref().and_then(time_of),
        subject: git.digests(&last)?,
        base,
        commits,
    })
}

fn not_ours() -> Error {
    Error::Envelope("its statement is not one that `audit attest` writes")
}

#[expect(clippy::disallowed_methods, reason = "reads the file that a person named")]
pub fn verify(
    place: &Launch,
    file: &Path,
    sources: &Sources,
    base: Option<&str>,
    format: Format,
) -> Result<Exit, Failure> {
    let keys = match &sources.bundles.key {
        Some(given) => Roster::load(given)?.keys(),
        None => vec![place.dirs.store().public_key()?],
    };
    let unreadable =
        |why: &dyn std::fmt::Display| UsageError(format!("cannot read {}: {why}", file.display()));
    let path = resolve(&std::path::absolute(file)?).map_err(|why| unreadable(&why))?;
    let mut bytes = Vec::new();
    let read = disk::open_file(&path, u64::MAX)
        .and_then(|(it, _)| it.take(MAX_ENVELOPE + 1).read_to_end(&mut bytes));
    read.map_err(|why| unreadable(&why))?;
    let (statement, key) = open_envelope(&bytes, &keys)?;
    let mut attested = Attested::read(&statement, key).ok_or_else(not_ours)?;

    let tree = Tree::around(place, &place.workspace);
    let git = Git::new(place, &tree.top);
    let head = git.commit("HEAD")?;
    if git.digests(&head)? != attested.subject {
        attested.fail(format!("it is for another commit than the checkout's, {head}"));
    } else if let Some(base) = base {
        let covered: HashSet<_> = attested.claims.commits.iter().map(|it| &it.id).collect();
        let commits = git.commits(Some(&git.commit(base)?), &head)?;
        match commits.iter().filter(|id| !covered.contains(id)).count() {
            0 => {}
            left_out => {
                attested.fail(format!("it leaves out {} since {base}", count(left_out, "commit")))
            }
        }
    }
    if sources.bundles.bundle.is_some() {
        check_heads(&mut attested, &Opened::of(place, sources)?)?;
    }
    if attested.verified && format == Format::Text {
        output::out("Verified: a trusted key signed it, for the commit that is checked out.\n")?;
    }
    format.show(&attested).map(|_| verdict(attested.verified))
}

/// The journals in the bundles must be the very ones that were attested, or go on from those.
fn check_heads(attested: &mut Attested, opened: &Opened) -> Result<(), Error> {
    let mut problems = opened.problems();
    for claimed in &attested.claims.sessions {
        let id = &claimed.session_id;
        let found = opened.sessions.iter().find(|it| it.id == *id);
        if !found.map_or(Ok(false), |it| it.store.holds(id, claimed.head))? {
            problems.push(format!("no bundle holds session {id} as it was attested"));
        }
    }
    problems.into_iter().for_each(|problem| attested.fail(problem));
    Ok(())
}
