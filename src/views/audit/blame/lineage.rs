//! Follows lines from one version of a file to the next, and from one file to another.
//!
//! The journals have each file just before and after a session changed it. Whatever else differs
//! between two versions was done outside.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashSet;
use vouchsafe_broker::journal::Hash;

use super::text::{MUCH_TEXT, Text};
use super::writes::{FileChange, Manner, Write};

/// A block that turns up elsewhere is taken for moved if it has this many letters and digits, as by
/// `git blame -M` and `-C`. Anything shorter is typed twice too often.
const MOVED_WITHIN_A_FILE: usize = MUCH_TEXT;
pub(super) const MOVED_BETWEEN_FILES: usize = 40;
/// How many of the places that a line has left are remembered.
const MAX_PLACES: usize = 8;

/// With the number of the write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Outside,
    Written(usize),
    CheckedOut(usize),
    /// Outside any session, that write's line has been reformatted, or has come back and may as well
    /// have been typed again. Or the session committed it, and was not seen to write it.
    Perhaps(usize),
    /// Outside any session, a file has appeared that is much like one with that write's line.
    Copied(usize),
}

struct Version {
    path: PathBuf,
    text: Text,
    origins: Vec<Origin>,
}

/// A version whose lines are being traced. Those with no origin are new, or have moved.
struct Draft<'a> {
    path: &'a Path,
    text: &'a Text,
    origins: Vec<Option<Origin>>,
    /// For each line, its position in the file's last version.
    kept: Vec<Option<usize>>,
    /// Who wrote those that are new.
    writer: Origin,
    turn: Turn,
}

/// The session and the prompt of a write. `None` for what was done outside.
type Turn = Option<(Rc<str>, Option<u64>)>;

/// Where a line was before it was removed.
struct Place {
    version: Rc<Version>,
    position: usize,
    removed_in: Turn,
}

pub struct Lineage<'a> {
    read: &'a dyn Fn(&Path) -> Option<Text>,
    latest: HashMap<PathBuf, Rc<Version>>,
    /// The latest versions that have yet to be compared with their files.
    uncompared: BTreeMap<PathBuf, Rc<Version>>,
    /// The lines that each file has now.
    on_disk: HashMap<PathBuf, HashSet<u64>>,
    by_digest: HashMap<(PathBuf, Hash), Rc<Version>>,
    /// By a line's key, the file that a session last wrote it to.
    written_to: foldhash::HashMap<u64, Rc<Path>>,
    /// By a line's key, the latest first.
    removed: foldhash::HashMap<u64, Vec<Place>>,
}

impl<'a> Lineage<'a> {
    pub fn new(read: &'a dyn Fn(&Path) -> Option<Text>) -> Self {
        Self {
            read,
            latest: HashMap::new(),
            uncompared: BTreeMap::new(),
            on_disk: HashMap::new(),
            by_digest: HashMap::new(),
            written_to: foldhash::HashMap::default(),
            removed: foldhash::HashMap::default(),
        }
    }

    /// Give it the writes in the order in which they were made.
    pub fn apply(&mut self, number: usize, write: &Write) {
        for FileChange { path, before, .. } in &write.files {
            self.observe(path, before);
        }
        let turn = Some((write.author.session.as_str().into(), write.prompt));
        // All its removals first, since what one file lost may be what another gained.
        let drafts = write.files.iter().map(|file| {
            let writer = match file.manner {
                Manner::Written => Origin::Written(number),
                Manner::CheckedOut => Origin::CheckedOut(number),
                Manner::Restored => Origin::Outside,
                Manner::Unseen => Origin::Perhaps(number),
            };
            let mut draft = self.draft(&file.path, &file.after, writer, turn.clone());
            let source = file.from.as_ref().and_then(|it| self.latest.get(it));
            source.into_iter().for_each(|source| draft.carry_all(source));
            draft
        });
        let drafts: Vec<_> = drafts.collect();
        for mut draft in drafts {
            self.trace(&mut draft);
            let path = Rc::<Path>::from(draft.path);
            let lines = draft.text.keys.iter().zip(&draft.origins);
            let new = lines.filter(|(_, origin)| origin.is_none() && draft.is_written());
            self.written_to.extend(new.map(|(key, _)| (*key, Rc::clone(&path))));
            self.store(draft);
        }
    }

    pub fn origins_of(&mut self, path: &Path, text: &Text) -> Vec<Origin> {
        self.observe(path, text);
        self.latest[path].origins.clone()
    }

    /// Takes in what was done to a file outside any session.
    fn observe(&mut self, path: &Path, text: &Text) {
        if self.latest.get(path).is_some_and(|it| it.text.digest == text.digest) {
            return;
        }
        let mut draft = self.draft(path, text, Origin::Outside, None);
        if draft.origins.contains(&None) {
            self.note_what_other_files_lost(path);
        }
        self.trace(&mut draft);
        if let Some(earlier) = self.latest.get(path).filter(|it| !it.origins.is_empty()) {
            draft.doubt_short_returns(earlier);
            if draft.origins.contains(&None) {
                draft.doubt_reformatted(earlier);
            }
        }
        if draft.origins.contains(&None) {
            self.doubt_moved_and_reformatted(&mut draft);
            self.doubt_copy(&mut draft);
        }
        self.store(draft);
    }

    /// A formatter may have left too few lines as they were for a move to be seen.
    fn doubt_moved_and_reformatted(&self, draft: &mut Draft) {
        let new = (0..draft.origins.len()).filter(|at| draft.origins[*at].is_none());
        let Some((_, source)) = self.likeliest_source(draft, new) else { return };
        let kept = draft.text.positions_in(&source.text);
        let same = kept.iter().enumerate().filter_map(|(now, then)| Some((now, (*then)?)));
        let has_left = |then: usize| {
            let mut places = self.sources_of(source.text.keys[then], draft);
            places.any(|(it, _)| it.path == source.path)
        };
        let pairs = same.chain(draft.text.reformatted_from(&source.text, &kept));
        let pairs: Vec<_> =
            pairs.filter(|(now, then)| draft.origins[*now].is_none() && has_left(*then)).collect();
        let weight: usize =
            pairs.iter().map(|(now, _)| usize::from(draft.text.lines[*now].weight)).sum();
        for (now, then) in pairs.into_iter().filter(|_| weight >= MOVED_BETWEEN_FILES) {
            if let Origin::Written(number) | Origin::Perhaps(number) = source.origins[then] {
                draft.origins[now] = Some(Origin::Perhaps(number));
            }
        }
    }

    /// A file of which half is what sessions wrote to one other may be a copy of that.
    fn doubt_copy(&self, draft: &mut Draft) {
        let mut shares = HashMap::<&Path, usize>::new();
        for (key, line) in draft.text.keys.iter().zip(draft.text.lines.iter()) {
            if let Some(source) = self.written_to.get(key).filter(|it| ***it != *draft.path) {
                *shares.entry(source).or_default() += usize::from(line.weight);
            }
        }
        let likeliest = shares.into_iter().max_by_key(|(path, share)| (*share, *path));
        let likeliest = likeliest.filter(|(_, share)| draft.is_much_of_it(*share));
        let Some(source) = likeliest.and_then(|(path, _)| self.latest.get(path)) else { return };
        for (position, then) in draft.text.positions_in(&source.text).into_iter().enumerate() {
            if let Some(Origin::Written(number)) = then.map(|it| source.origins[it]) {
                draft.origins[position].get_or_insert(Origin::Copied(number));
            }
        }
    }

    /// No journal tells of a move that a person made, but the file that it came from lacks the lines.
    fn note_what_other_files_lost(&mut self, but: &Path) {
        let others = self.uncompared.extract_if(.., |path, _| path != but).collect::<Vec<_>>();
        for (path, version) in others {
            let read = |path: &PathBuf| {
                (self.read)(path).iter().flat_map(|it| it.keys.iter().copied()).collect()
            };
            let now = self.on_disk.entry(path).or_insert_with_key(read);
            let lost: Vec<_> = version.text.keys.iter().map(|key| !now.contains(key)).collect();
            self.note_removed(&version, &lost, &None);
        }
    }

    fn note_removed(&mut self, version: &Rc<Version>, is_removed: &[bool], turn: &Turn) {
        for (position, key) in
            version.text.keys.iter().enumerate().filter(|(at, _)| is_removed[*at])
        {
            let places = self.removed.entry(*key).or_default();
            places.truncate(MAX_PLACES - 1);
            places.insert(
                0,
                Place { version: Rc::clone(version), position, removed_in: turn.clone() },
            );
        }
    }

    /// Carries over the lines that the file's last version had.
    fn draft<'b>(
        &mut self,
        path: &'b Path,
        text: &'b Text,
        writer: Origin,
        turn: Turn,
    ) -> Draft<'b> {
        let origins = vec![None; text.keys.len()];
        let mut draft = Draft { path, text, origins, kept: Vec::new(), writer, turn };
        if let Some(earlier) = self.latest.get(path).cloned() {
            let mut is_removed = vec![true; earlier.origins.len()];
            draft.kept = text.positions_in(&earlier.text);
            for (position, then) in draft.kept.clone().into_iter().enumerate() {
                let Some(then) = then else { continue };
                is_removed[then] = false;
                draft.carry(position, &earlier, then);
            }
            self.note_removed(&earlier, &is_removed, &draft.turn);
        }
        // An undo or a checkout has brought back a whole version.
        if let Some(same) =
            text.digest.and_then(|digest| self.by_digest.get(&(path.to_owned(), digest)))
            && !draft.is_written()
            && same.origins.len() == draft.origins.len()
        {
            draft.origins = same.origins.iter().copied().map(Some).collect();
        }
        draft
    }

    /// Finds the lines that have moved.
    fn trace(&self, draft: &mut Draft) {
        if draft.origins.iter().all(Option::is_none) {
            self.find_renamed(draft);
        }
        for position in 0..draft.origins.len() {
            if draft.origins[position].is_none() {
                self.find_moved(draft, position);
            }
        }
    }

    fn store(&mut self, draft: Draft) {
        let origins = draft.origins.iter().map(|it| it.unwrap_or(draft.writer)).collect();
        let path = draft.path.to_owned();
        let version = Rc::new(Version { path: path.clone(), text: draft.text.clone(), origins });
        if let Some(digest) = draft.text.digest {
            self.by_digest.insert((path.clone(), digest), Rc::clone(&version));
        }
        self.uncompared.insert(path.clone(), Rc::clone(&version));
        self.latest.insert(path, version);
    }

    /// The places from which a line may have come. A session that puts back what was removed before
    /// its turn has written that, since it chose to have it there.
    fn sources_of<'b>(
        &'b self,
        key: u64,
        draft: &Draft,
    ) -> impl DoubleEndedIterator<Item = (&'b Rc<Version>, usize)> + use<'b> {
        let only_in = draft.is_written().then(|| draft.turn.clone());
        let places = self.removed.get(&key).into_iter().flatten();
        let places =
            places.filter(move |it| only_in.as_ref().is_none_or(|turn| it.removed_in == *turn));
        places.map(|it| (&it.version, it.position))
    }

    /// A file of which half is from one other was renamed from it, so its short lines go with it too.
    fn find_renamed(&self, draft: &mut Draft) {
        let likeliest = self.likeliest_source(draft, 0..draft.origins.len());
        if let Some((_, source)) = likeliest.filter(|(share, _)| draft.is_much_of_it(*share)) {
            draft.carry_all(source);
        }
    }

    /// The other file that has lost the most of these lines, after how many letters and digits those have.
    fn likeliest_source(
        &self,
        draft: &Draft,
        lines: impl Iterator<Item = usize>,
    ) -> Option<(usize, &Rc<Version>)> {
        let mut shares = HashMap::<_, (usize, &Rc<Version>)>::new();
        for at in lines {
            let mut places = self.sources_of(draft.text.keys[at], draft);
            if let Some((source, _)) = places.find(|(it, _)| it.path != draft.path) {
                let weight = usize::from(draft.text.lines[at].weight);
                shares.entry(&source.path).or_insert((0, source)).0 += weight;
            }
        }
        shares.into_values().max_by_key(|(share, it)| (*share, &it.path))
    }

    /// Carries over the weightiest block that starts at this line and was removed from somewhere.
    fn find_moved(&self, draft: &mut Draft, start: usize) {
        let keys = &draft.text.keys;
        let blocks = self.sources_of(keys[start], draft).filter_map(|(source, from)| {
            let then = &source.text.keys;
            let is_alike = |at: &usize| {
                draft.origins.get(start + at) == Some(&None)
                    && then.get(from + at) == Some(&keys[start + at])
            };
            let length = (0..).take_while(is_alike).count();
            let weight: usize = draft.text.lines[start..start + length]
                .iter()
                .map(|it| usize::from(it.weight))
                .sum();
            let is_whole_file = length == keys.len() && length == then.len();
            let is_in_place =
                start.checked_sub(1).map(|at| keys[at]) == from.checked_sub(1).map(|at| then[at]);
            let is_moved = match source.path == draft.path {
                true => weight >= MOVED_WITHIN_A_FILE || is_in_place && weight > 0,
                false => weight >= MOVED_BETWEEN_FILES || is_whole_file,
            };
            is_moved.then_some((weight, length, source, from))
        });
        // Of equals, the one that was removed last.
        if let Some((_, length, source, from)) = blocks.rev().max_by_key(|(weight, ..)| *weight) {
            (0..length).for_each(|at| draft.carry(start + at, source, from + at));
        }
    }
}

impl Draft<'_> {
    fn is_written(&self) -> bool {
        matches!(self.writer, Origin::Written(_))
    }

    /// Whether so many letters and digits are half of its own, and too many to have been typed twice.
    fn is_much_of_it(&self, share: usize) -> bool {
        let whole: usize = self.text.lines.iter().map(|it| usize::from(it.weight)).sum();
        share >= MOVED_BETWEEN_FILES && 2 * share >= whole
    }

    /// A checkout and a person who types a line again leave the same file. Only much text tells.
    fn doubt_short_returns(&mut self, earlier: &Version) {
        let had: HashSet<_> = earlier.text.keys.iter().collect();
        let has_returned =
            |at: &usize| self.origins[*at].is_some() && !had.contains(&self.text.keys[*at]);
        let returned: Vec<_> = (0..self.origins.len()).filter(has_returned).collect();
        let weight: usize =
            returned.iter().map(|at| usize::from(self.text.lines[*at].weight)).sum();
        for at in returned.iter().filter(|_| weight < MUCH_TEXT) {
            if let Some(Origin::Written(number)) = self.origins[*at] {
                self.origins[*at] = Some(Origin::Perhaps(number));
            }
        }
    }

    /// A space or a comma can change what a line means, so it is no longer surely the session's.
    fn doubt_reformatted(&mut self, earlier: &Version) {
        for (position, then) in self.text.reformatted_from(&earlier.text, &self.kept) {
            if let Origin::Written(number) | Origin::Perhaps(number) = earlier.origins[then] {
                self.origins[position].get_or_insert(Origin::Perhaps(number));
            }
        }
    }

    /// Carries over the lines of the file that it was renamed from.
    fn carry_all(&mut self, source: &Version) {
        for (position, then) in self.text.positions_in(&source.text).into_iter().enumerate() {
            if let Some(then) = then.filter(|_| self.origins[position].is_none()) {
                self.carry(position, source, then);
            }
        }
    }

    /// A session that indents a line has written it. A person's formatter has not.
    fn carry(&mut self, position: usize, source: &Version, then: usize) {
        let is_indented = self.text.lines[position].margins != source.text.lines[then].margins;
        let is_rewritten = is_indented && self.is_written();
        self.origins[position] =
            Some(if is_rewritten { self.writer } else { source.origins[then] });
    }
}
