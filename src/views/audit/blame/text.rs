//! A file's text, reduced to what tells its lines apart.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use similar::{Algorithm, DiffOp};
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::text::bytes_without_bom;

/// This many letters and digits are seldom typed twice.
pub(super) const MUCH_TEXT: usize = 20;
/// What a formatter adds, removes and swaps.
const FORMATTERS_OWN: &[u8] = b" \t,;'\"(){}\\";
/// How many lines a formatter is taken to make of one, and to rewrite in a row.
const MAX_WRAPPED: usize = 24;
const MAX_REFORMATTED: usize = 10_000;
/// After this long on one pair of texts, the rest of them counts as replaced.
const PATIENCE: Duration = Duration::from_secs(5);
/// It is seeded afresh in each run, so that no file can be made to have lines that collide.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Clone, Default)]
pub struct Text {
    /// That of the real file. `None` for one that is absent.
    pub(super) digest: Option<Hash>,
    /// Of each line without the space around it, so that a line is followed when it is indented.
    pub(super) keys: Arc<[u64]>,
    pub(super) lines: Arc<[LineShape]>,
}

#[derive(Clone, Copy)]
pub(super) struct LineShape {
    /// Tells one indentation from another.
    pub margins: u32,
    /// How many letters and digits it has, which is how unlikely it is to be typed twice.
    pub weight: u8,
    gist: Gist,
    is_blank: bool,
}

/// A hash of the characters of some lines that no formatter would change. It only raises doubts.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Gist {
    length: u32,
    sum: u32,
}

impl Gist {
    const BASE: u32 = 16_777_619;

    fn then(self, next: Self) -> Self {
        let shifted = self.sum.wrapping_mul(Self::BASE.wrapping_pow(next.length));
        Self {
            length: self.length.saturating_add(next.length),
            sum: shifted.wrapping_add(next.sum),
        }
    }
}

impl Text {
    /// `bytes` may be masked, and `digest` is of the real ones. `None` if they are not text.
    pub fn new(digest: Hash, bytes: &[u8]) -> Option<Self> {
        if bytes.contains(&0) {
            return None;
        }
        let (keys, lines): (Vec<_>, Vec<_>) = bytes_without_bom(bytes).lines().map(of_line).unzip();
        Some(Self { digest: Some(digest), keys: keys.into(), lines: lines.into() })
    }

    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.keys.iter().copied()
    }

    /// Whether the lines with these keys have half of its letters and digits.
    pub fn is_half_among(&self, keys: &foldhash::HashSet<u64>) -> bool {
        let weights = || self.keys().zip(self.lines.iter().map(|it| usize::from(it.weight)));
        let shared: usize = weights().filter(|(key, _)| keys.contains(key)).map(|it| it.1).sum();
        shared > 0 && 2 * shared >= weights().map(|it| it.1).sum()
    }

    /// For each line, whether it is new or indented anew.
    pub fn lines_not_in(&self, earlier: &Self) -> Vec<bool> {
        let lines = self.positions_in(earlier).into_iter().zip(self.lines.iter());
        lines
            .map(|(then, now)| then.is_none_or(|then| earlier.lines[then].margins != now.margins))
            .collect()
    }

    /// The lines that may be some of `earlier` as a formatter has spaced, wrapped or joined them, each
    /// with the first of those. `kept` is what [`Self::positions_in`] gave.
    pub(super) fn reformatted_from(
        &self,
        earlier: &Self,
        kept: &[Option<usize>],
    ) -> Vec<(usize, usize)> {
        let mut found = Vec::new();
        let mut start = (0, 0);
        let anchors = kept.iter().enumerate().filter_map(|(now, then)| Some((now, (*then)?)));
        for (now, then) in anchors.chain([(self.lines.len(), earlier.lines.len())]) {
            let pairs = align(&self.lines[start.0..now], &earlier.lines[start.1..then]);
            found.extend(pairs.into_iter().map(|(new, old)| (start.0 + new, start.1 + old)));
            start = (now + 1, then + 1);
        }
        found
    }

    /// For each line, its position in `earlier` if it is one of those.
    pub(super) fn positions_in(&self, earlier: &Self) -> Vec<Option<usize>> {
        let deadline = Some(Instant::now() + PATIENCE);
        let steps = similar::capture_diff_slices_deadline(
            Algorithm::Myers,
            &earlier.keys,
            &self.keys,
            deadline,
        );
        let mut positions = vec![None; self.keys.len()];
        for step in steps {
            if let DiffOp::Equal { old_index, new_index, len } = step {
                (0..len).for_each(|at| positions[new_index + at] = Some(old_index + at));
            }
        }
        positions
    }
}

/// The gist of each run of lines that begins with the first, the shortest first.
fn runs(lines: &[LineShape]) -> impl Iterator<Item = Gist> {
    lines.iter().take(MAX_WRAPPED).scan(Gist::default(), |gist, line| {
        *gist = gist.then(line.gist);
        Some(*gist)
    })
}

/// Pairs each new line that is in a run with the gist of an old one, with that one's first line.
fn align(new: &[LineShape], old: &[LineShape]) -> Vec<(usize, usize)> {
    if new.is_empty() {
        return Vec::new();
    }
    let starts = (0..old.len().min(MAX_REFORMATTED)).filter(|at| old[*at].gist.length > 0);
    let known: HashMap<_, _> =
        starts.flat_map(|at| runs(&old[at..]).map(move |gist| (gist, at))).collect();
    let mut pairs = Vec::new();
    let mut start = 0;
    while start < new.len().min(MAX_REFORMATTED) {
        let found = (1..)
            .zip(runs(&new[start..]))
            .find_map(|(length, gist)| Some((length, *known.get(&gist)?)));
        let Some((length, then)) = found.filter(|_| new[start].gist.length > 0) else {
            start += 1;
            continue;
        };
        // A closing bracket goes with what it closes.
        let closers =
            new[start + length..].iter().take_while(|it| it.gist.length == 0 && !it.is_blank);
        let end = start + length + closers.count();
        pairs.extend((start..end).map(|position| (position, then)));
        start = end;
    }
    pairs
}

fn of_line(line: &[u8]) -> (u64, LineShape) {
    let bare = line.trim_ascii();
    let indent = &line[..line.len() - line.trim_ascii_start().len()];
    let margins = HASHER.hash_one((indent, line.len() - bare.len())) as u32;
    let weight = bare.iter().filter(|it| it.is_ascii_alphanumeric() || !it.is_ascii()).count();
    let mut gist = Gist::default();
    for byte in bare.iter().filter(|it| !FORMATTERS_OWN.contains(it)) {
        gist = gist.then(Gist { length: 1, sum: (*byte).into() });
    }
    (
        HASHER.hash_one(bare),
        LineShape {
            margins,
            weight: weight.try_into().unwrap_or(u8::MAX),
            is_blank: bare.is_empty(),
            gist,
        },
    )
}
