//! The text being edited. Each character keeps its origin through every edit.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::config::{Run, text_of_runs};

/// A paste with more characters or lines than these is one chip.
const CHIP_CHARS: usize = 1_000;
const CHIP_LINES: usize = 10;
/// Stands for a chip where one character is needed.
const CHIP: char = '\u{fffc}';

#[derive(Clone, Debug, PartialEq)]
pub enum Unit {
    Typed(char),
    Untyped(char),
    Chip(Arc<str>),
}

impl Unit {
    pub fn char(&self) -> char {
        match self {
            Self::Typed(character) | Self::Untyped(character) => *character,
            Self::Chip(_) => CHIP,
        }
    }

    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Typed(_))
    }
}

pub fn typed(text: &str) -> Vec<Unit> {
    text.chars().map(Unit::Typed).collect()
}

pub fn untyped(text: &str) -> Vec<Unit> {
    if text.chars().nth(CHIP_CHARS).is_some() || text.lines().nth(CHIP_LINES).is_some() {
        return vec![Unit::Chip(text.into())];
    }
    text.chars().map(Unit::Untyped).collect()
}

pub fn text(units: &[Unit]) -> String {
    let mut text = String::new();
    for unit in units {
        match unit {
            Unit::Chip(whole) => text.push_str(whole),
            other => text.push(other.char()),
        }
    }
    text
}

/// A line as it was entered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry(pub Vec<Run>);

impl HistoryEntry {
    pub(super) fn of(units: &[Unit]) -> Self {
        let runs = units.chunk_by(|one, next| one.is_typed() == next.is_typed());
        let run =
            |run: &[Unit]| if run[0].is_typed() { Run::Typed } else { Run::Pasted }(text(run));
        Self(runs.map(run).collect())
    }

    pub(super) fn units(&self) -> Vec<Unit> {
        let units = |run: &Run| match run {
            Run::Typed(text) => typed(text),
            Run::Pasted(text) => untyped(text),
        };
        self.0.iter().flat_map(units).collect()
    }

    pub fn text(&self) -> String {
        text_of_runs(&self.0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub units: Vec<Unit>,
    pub cursor: usize,
}

impl Draft {
    pub fn of(units: Vec<Unit>) -> Self {
        Self { cursor: units.len(), units }
    }

    /// Returns what was there, and leaves the cursor after what is there now.
    pub fn replace(&mut self, range: Range<usize>, units: Vec<Unit>) -> Vec<Unit> {
        self.cursor = range.start + units.len();
        self.units.splice(range, units).collect()
    }

    pub fn insert(&mut self, units: Vec<Unit>) {
        self.replace(self.cursor..self.cursor, units);
    }

    /// Removes what lies between the cursor and `to`.
    pub fn cut(&mut self, to: usize) -> Vec<Unit> {
        self.replace(self.cursor.min(to)..self.cursor.max(to), Vec::new())
    }

    /// The units of each character as a person sees it.
    pub fn graphemes(&self) -> Vec<Range<usize>> {
        let characters: String = self.units.iter().map(Unit::char).collect();
        let mut end = 0;
        let range = |grapheme: &str| {
            let start = end;
            end += grapheme.chars().count();
            start..end
        };
        characters.graphemes(true).map(range).collect()
    }

    pub fn left(&self) -> usize {
        self.graphemes().iter().map(|it| it.start).rfind(|at| *at < self.cursor).unwrap_or(0)
    }

    pub fn right(&self) -> usize {
        self.graphemes().iter().map(|it| it.end).find(|at| *at > self.cursor).unwrap_or(self.cursor)
    }

    /// How far back from `from` the characters are all `such`.
    pub fn back(&self, from: usize, such: impl Fn(char) -> bool) -> usize {
        self.units[..from].iter().rposition(|unit| !such(unit.char())).map_or(0, |at| at + 1)
    }

    pub fn on(&self, from: usize, such: impl Fn(char) -> bool) -> usize {
        from + self.units[from..].iter().take_while(|unit| such(unit.char())).count()
    }

    pub fn word_left(&self, in_word: fn(char) -> bool) -> usize {
        self.back(self.back(self.cursor, |it| !in_word(it)), in_word)
    }

    pub fn word_right(&self, in_word: fn(char) -> bool) -> usize {
        self.on(self.on(self.cursor, |it| !in_word(it)), in_word)
    }

    pub fn line_start(&self) -> usize {
        self.back(self.cursor, |it| it != '\n')
    }

    pub fn line_end(&self) -> usize {
        self.on(self.cursor, |it| it != '\n')
    }
}
