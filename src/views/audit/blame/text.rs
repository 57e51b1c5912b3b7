//! A file's text, reduced to what tells its lines apart.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use foldhash::quality::RandomState;
use similar::{Algorithm, DiffOp};
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::text::bytes_without_bom;

/// After this long on one pair of texts, the rest of them counts as replaced.
const PATIENCE: Duration = Duration::from_secs(5);
/// It is seeded afresh in each run, so that no file can be made to have lines that collide.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Clone, Default)]
pub struct Text {
    /// That of the real file. `None` for one that is absent.
    pub(super) digest: Option<Hash>,
    /// Of each line without the spaces that are only layout, so that it is followed when it is formatted.
    pub(super) keys: Arc<[u64]>,
    pub(super) lines: Arc<[LineShape]>,
}

#[derive(Clone, Copy)]
pub(super) struct LineShape {
    /// Tells one layout from another.
    pub spacing: u32,
    /// How many letters and digits it has, which is how unlikely it is to be typed twice.
    pub weight: u8,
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

    /// For each line, whether it is new or laid out anew.
    pub fn lines_not_in(&self, earlier: &Self) -> Vec<bool> {
        let lines = self.positions_in(earlier).into_iter().zip(self.lines.iter());
        lines
            .map(|(then, now)| then.is_none_or(|then| earlier.lines[then].spacing != now.spacing))
            .collect()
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

fn of_line(line: &[u8]) -> (u64, LineShape) {
    let is_in_a_word = |it: &u8| it.is_ascii_alphanumeric() || !it.is_ascii();
    let mut bare = Vec::with_capacity(line.len());
    for part in line.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty()) {
        // Between two words, a space is more than layout.
        bare.extend(
            (bare.last().is_some_and(is_in_a_word) && is_in_a_word(&part[0])).then_some(b' '),
        );
        bare.extend_from_slice(part);
    }
    let spacing = HASHER.hash_one(line) as u32;
    let weight = bare.iter().filter(|it| is_in_a_word(it)).count();
    (HASHER.hash_one(bare), LineShape { spacing, weight: weight.try_into().unwrap_or(u8::MAX) })
}
