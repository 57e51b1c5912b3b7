//! `/diff`: what the agent has changed in this session, less what was undone.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Hash, Store};
use vouchsafe_broker::workspace::{ChangeKind, Changed, MAX_KEPT, Unread, Version};
use vouchsafe_common::text::{as_text, count, unified_diff};

use crate::history::{Span, Timeline};

/// Files past this many lines of differences are only named.
const MAX_LINES: usize = 50_000;

pub struct Diff {
    /// A file that someone else edited between two of the agent's changes comes twice.
    pub files: Vec<FileDiff>,
    pub notes: Vec<String>,
}

pub struct FileDiff {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub hunks: String,
    /// What the hunks do not show.
    pub notes: Vec<String>,
}

impl Diff {
    pub fn of(store: &Store, id: &str) -> Result<Self, JournalError> {
        let timeline = Timeline::read(store, id)?;
        let changes = timeline.whole();
        let shown = changes.paths.values().flatten().filter(|span| span.is_shown);
        let sides = shown.flat_map(|span| [span.before, span.after]);
        let contents = timeline.contents(sides.filter_map(|side| side?.digest()));
        let mut files = Vec::new();
        let mut room = MAX_LINES;
        let mut caches = caches(&changes.paths, &contents);
        for (path, spans) in &changes.paths {
            let is_new = spans.iter().all(|span| span.before.is_none());
            let cache = path.ancestors().find(|dir| is_new && caches.contains_key(dir));
            if let Some(files) = cache.and_then(|dir| caches.get_mut(dir)) {
                let is_file = |span: &&Span| span.after.is_some_and(|it| !it.is_directory());
                *files += spans.iter().filter(|span| span.is_shown).filter(is_file).count();
                continue;
            }
            for span in spans.iter().filter(|span| span.is_shown) {
                let changed = Changed::new(path, span.before, span.after);
                let Some(kind) = changed.effect() else { continue };
                let mut notes = Vec::from_iter(metadata(span));
                let hunks = hunks(span, &contents, &mut room).unwrap_or_else(|why| {
                    notes.push(format!("not shown: {why}"));
                    String::new()
                });
                files.push(FileDiff { path: changed.path, kind, hunks, notes });
            }
        }
        files.extend(caches.into_iter().map(|(dir, number)| FileDiff {
            path: dir.join(""),
            kind: ChangeKind::Created,
            hunks: String::new(),
            notes: vec![format!(
                "{} in a directory that has git ignore all of it",
                count(number, "file")
            )],
        }));
        let rest =
            [(changes.ignored, "to ignored files"), (changes.unlisted, "that went unlisted")];
        let rest = rest.into_iter().filter(|(number, _)| *number > 0);
        let rest =
            rest.map(|(number, what)| format!("Not shown: {} {what}.", count(number, "change")));
        let job = "A job was running, so some of these changes may be its own.";
        Ok(Self {
            files,
            notes: rest.chain(changes.unattributed.then(|| job.to_owned())).collect(),
        })
    }
}

/// The directories that were made with a `.gitignore` of `*`, as mypy, pytest and ruff make theirs.
fn caches<'a>(
    paths: &BTreeMap<&'a Path, Vec<Span>>,
    contents: &HashMap<Hash, Vec<u8>>,
) -> BTreeMap<&'a Path, usize> {
    let cache_of = |(path, spans): (&&'a Path, &Vec<Span>)| {
        let dir = path.parent().filter(|_| path.ends_with(".gitignore"))?;
        paths.get(dir)?.first().filter(|made| made.before.is_none())?;
        let rules = as_text(contents.get(&spans.last()?.after?.digest()?)?);
        let rules =
            rules.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        rules.eq(["*"]).then_some((dir, 0))
    };
    paths.iter().filter_map(cache_of).collect()
}

fn metadata(span: &Span) -> Option<String> {
    use Version::{File, Link};
    let mode = |side: Option<Version>| side.and_then(|it| it.mode());
    match (span.before, span.after) {
        _ if let Some((old, mode)) = mode(span.before).zip(mode(span.after))
            && old != mode =>
        {
            Some(format!("mode {old:o} -> {mode:o}"))
        }
        (Some(File { .. }), Some(Link { .. })) => Some("now a link".to_owned()),
        (Some(Link { .. }), Some(File { .. })) => Some("was a link".to_owned()),
        (Some(Link { .. }), _) | (_, Some(Link { .. })) => Some("a link".to_owned()),
        _ => None,
    }
}

fn hunks(
    span: &Span,
    contents: &HashMap<Hash, Vec<u8>>,
    room: &mut usize,
) -> Result<String, String> {
    if let Some(why) = span.unread() {
        return Err(why.to_string());
    }
    let stamped =
        |side: Option<Version>| side.filter(|it| it.digest().is_none()).and_then(|it| it.stamp());
    match [span.before, span.after].into_iter().filter_map(stamped).map(|it| it.size).max() {
        Some(size) if size > MAX_KEPT => return Err(Unread::TooLarge.to_string()),
        Some(_) => return Err("it is secret, or was not read".to_owned()),
        None => {}
    }
    let content = |side: Option<Version>| match side.and_then(|it| it.digest()) {
        Some(digest) => contents.get(&digest).map(Vec::as_slice).ok_or("no copy was kept"),
        None => Ok(&[][..]),
    };
    let old = content(span.before)?;
    let new = content(span.after)?;
    if old != new && (old.contains(&0) || new.contains(&0)) {
        return Err(format!("binary, {} -> {} bytes", old.len(), new.len()));
    }
    let hunks = (*room > 0).then(|| unified_diff(&old.to_str_lossy(), &new.to_str_lossy()));
    let left = hunks.as_ref().and_then(|hunks| room.checked_sub(hunks.lines().count()));
    *room = left.ok_or(format!("/diff shows {MAX_LINES} lines at most"))?;
    Ok(hunks.unwrap_or_default())
}
