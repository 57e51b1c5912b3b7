//! A file's text, reduced to what tells its lines apart.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use foldhash::quality::RandomState;
use similar::{Algorithm, DiffOp};
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::text::bytes_without_bom;

/// This many letters and digits are seldom typed twice.
pub(super) const MUCH_TEXT: usize = 20;
/// What a formatter adds, removes and swaps.
const FORMATTERS_OWN: &[u8] = b" \t,;'\"(){}\\";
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
}

/// Stands for the characters of some lines that no formatter would change. It only raises doubts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Gist {
    length: u32,
    sum: u32,
}

impl Gist {
    fn and(self, next: Self) -> Self {
        Self {
            length: self.length.saturating_add(next.length),
            sum: self.sum.wrapping_add(next.sum),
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

/// Pairs off the runs of lines that have the same gist, up to the first that differ.
fn align(new: &[LineShape], old: &[LineShape]) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut run = Vec::new();
    let mut gists = [Gist::default(); 2];
    let mut old = old.iter().enumerate();
    let mut first = None;
    for (position, line) in new.iter().enumerate() {
        gists[0] = gists[0].and(line.gist);
        while gists[1].length < gists[0].length {
            let Some((then, line)) = old.next() else { return pairs };
            first = if run.is_empty() && gists[1].length == 0 { Some(then) } else { first };
            gists[1] = gists[1].and(line.gist);
        }
        run.extend(first.map(|then| (position, then)));
        if gists[0] == gists[1] {
            pairs.append(&mut run);
            gists = Default::default();
        }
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
        gist = gist.and(Gist { length: 1, sum: u32::from(*byte).pow(4) });
    }
    (
        HASHER.hash_one(bare),
        LineShape { margins, weight: weight.try_into().unwrap_or(u8::MAX), gist },
    )
}
