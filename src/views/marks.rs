//! `/trust changes`: what each marked file holds, against what it held before it was marked.

use std::collections::{BTreeMap, HashMap};

use bstr::ByteSlice;
use vouchsafe_broker::journal::Store;
use vouchsafe_broker::workspace::marks::Marked;
use vouchsafe_common::text::unified_diff;

use crate::history::Timeline;

/// Files past this many lines of differences are only named.
const MAX_LINES: usize = 5_000;

/// For each file, its differences or why they are not shown. Where the earlier content is in no
/// journal, all of the file shows as new.
pub fn marked_diffs(store: &Store, files: &[Marked]) -> Vec<Result<String, &'static str>> {
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for (digest, session) in files.iter().filter_map(|it| it.before.as_ref()) {
        wanted.entry(session).or_default().push(*digest);
    }
    let kept = wanted.into_iter().filter_map(|(session, digests)| {
        Some(Timeline::read(store, session).ok()?.contents(digests.into_iter()))
    });
    let (earlier, mut room): (HashMap<_, _>, _) = (kept.flatten().collect(), MAX_LINES);
    let diff = |file: &Marked| {
        let new = file.content_to_review().ok_or("it is secret, too large or unreadable")?;
        if new.contains(&0) {
            return Err("it is binary");
        }
        let old = file.before.as_ref().and_then(|(digest, _)| earlier.get(digest));
        let hunks = unified_diff(&old.map_or(&[][..], |it| it).to_str_lossy(), &new.to_str_lossy());
        let rows = hunks.lines().map(|line| 1 + line.len() / 100).sum();
        room = room.checked_sub(rows).ok_or("there is too much to show at once")?;
        Ok(hunks)
    };
    files.iter().map(diff).collect()
}
