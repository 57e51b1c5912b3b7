//! The line editor. It knows which characters were typed, which no stock editor does.

mod complete;
mod draft;
mod recall;
mod submit;
#[cfg(test)]
mod tests;
mod view;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use vouchsafe_common::text::{clip, without_bom};

use self::complete::{Completions, FileNames};
pub use self::draft::HistoryEntry;
use self::draft::{Draft, Unit};
use self::recall::Recall;
pub use self::submit::Submission;
pub use self::view::{Styles, View};
use crate::keyboard::Keystroke;

pub const MAX_DRAFT: usize = 4 << 20;

#[derive(Debug)]
pub enum Action {
    None,
    Submit(Submission, HistoryEntry),
    Hint(String),
    ShowKeys,
    OpenExternal,
}

pub struct Editor {
    draft: Draft,
    recall: Recall,
    /// What was last cut, with its origin.
    cut: Vec<Unit>,
    completions: Option<Completions>,
    search: Option<Search>,
    /// Whether the menu follows the draft. Esc and history stop that until the next edit.
    completing: bool,
    /// As last drawn.
    width: usize,
}

struct Search {
    query: String,
    found: bool,
}

/// A key as the editor tells them apart.
#[derive(Clone, Copy)]
enum Chord {
    Plain(KeyCode),
    Control(KeyCode),
    Alt(KeyCode),
}

impl From<KeyEvent> for Chord {
    fn from(KeyEvent { code, modifiers, .. }: KeyEvent) -> Self {
        match code {
            _ if modifiers.contains(KeyModifiers::CONTROL) => Self::Control(code),
            _ if modifiers.contains(KeyModifiers::ALT) => Self::Alt(code),
            KeyCode::Enter if modifiers.contains(KeyModifiers::SHIFT) => Self::Alt(code),
            _ => Self::Plain(code),
        }
    }
}

impl Editor {
    pub fn new(history: Vec<HistoryEntry>) -> Self {
        Self {
            draft: Draft::default(),
            recall: Recall::new(history),
            cut: Vec::new(),
            completions: None,
            search: None,
            completing: false,
            width: 80,
        }
    }

    pub fn text(&self) -> String {
        draft::text(&self.draft.units)
    }

    pub fn is_empty(&self) -> bool {
        self.draft.units.is_empty() && self.search.is_none()
    }

    /// Whether a menu or a search is open, and so takes Esc.
    pub fn is_busy(&self) -> bool {
        self.completions.is_some() || self.search.is_some()
    }

    /// Ctrl-Y brings it back.
    pub fn clear(&mut self) {
        self.cut = std::mem::take(&mut self.draft).units;
        self.close_menus();
    }

    fn close_menus(&mut self) {
        self.completions = None;
        self.search = None;
        self.completing = false;
    }

    /// The error is a hint.
    pub fn paste(&mut self, text: &str) -> Result<(), String> {
        if let Some(search) = &mut self.search {
            search.query.push_str(&clip(text, 200));
            search.found = self.recall.search(&search.query, false, &mut self.draft);
            return Ok(());
        }
        if self.text().len() + text.len() > MAX_DRAFT {
            return Err(
                "A message holds 4 MiB at most. Save that in a file, and name the file.".into()
            );
        }
        self.insert_untyped(without_bom(text));
        Ok(())
    }

    pub fn insert_untyped(&mut self, text: &str) {
        self.close_menus();
        self.draft.insert(draft::untyped(text));
    }

    pub fn restore(&mut self, entry: &HistoryEntry) {
        self.draft = Draft::of(entry.units());
    }

    pub fn replace_untyped(&mut self, text: &str) {
        self.clear();
        self.insert_untyped(text);
    }

    /// Brings the menu up to date with the draft and the file names.
    pub fn complete(&mut self, files: FileNames<'_>) {
        self.completions = self.completing.then(|| Completions::of(&self.draft, files)).flatten();
    }

    pub fn key(&mut self, key: Keystroke, files: FileNames<'_>) -> Action {
        use Chord::{Control, Plain};
        use KeyCode::{BackTab, Char, Down, Enter, Esc, Tab, Up};
        let chord = Chord::from(key.event());
        if self.search_key(chord) {
            return Action::None;
        }
        let before = self.draft.units.get(self.draft.cursor.wrapping_sub(1));
        match (chord, &mut self.completions) {
            (Plain(Up | BackTab) | Control(Char('p')), Some(menu)) => menu.step(-1),
            (Plain(Down) | Control(Char('n')), Some(menu)) => menu.step(1),
            (Plain(Esc), _) => self.close_menus(),
            (Plain(code @ (Tab | Enter)), Some(menu)) => {
                let choice = &menu.choices[menu.selected];
                let sends = code == Enter && choice.sends;
                let text = if sends { choice.text.clone() } else { format!("{} ", choice.text) };
                self.draft.replace(menu.word.clone(), draft::typed(&text));
                self.close_menus();
                if sends {
                    return self.submit(key);
                }
            }
            (Plain(Enter), _) if before == Some(&Unit::Typed('\\')) => {
                self.draft.replace(self.draft.cursor - 1..self.draft.cursor, draft::typed("\n"));
            }
            (Plain(Enter), _) => return self.submit(key),
            (Plain(Up) | Control(Char('p')), _) => self.move_row(-1),
            (Plain(Down) | Control(Char('n')), _) => self.move_row(1),
            (Plain(Char('?')), _) if self.draft.units.is_empty() => return Action::ShowKeys,
            (Control(Char('g')), _) => return Action::OpenExternal,
            (Control(Char('r')), _) => {
                self.close_menus();
                self.search = Some(Search { query: String::new(), found: true });
            }
            _ => {
                self.edit(chord);
                self.completing = true;
                self.complete(files);
            }
        }
        Action::None
    }

    fn edit(&mut self, chord: Chord) {
        use Chord::{Alt, Control, Plain};
        use KeyCode::{Backspace, Char, Delete, End, Enter, Home, Left, Right};
        let draft = &mut self.draft;
        let word = char::is_alphanumeric;
        let mut cut = |draft: &mut Draft, to| self.cut = draft.cut(to);
        match chord {
            Plain(Char(character)) => draft.insert(vec![Unit::Typed(character)]),
            Alt(Enter) | Control(Char('j') | Enter) => draft.insert(draft::typed("\n")),
            Plain(Backspace) | Control(Char('h')) => drop(draft.cut(draft.left())),
            Plain(Delete) | Control(Char('d')) => drop(draft.cut(draft.right())),
            Plain(Left) | Control(Char('b')) => draft.cursor = draft.left(),
            Plain(Right) | Control(Char('f')) => draft.cursor = draft.right(),
            Alt(Left | Char('b')) | Control(Left) => draft.cursor = draft.word_left(word),
            Alt(Right | Char('f')) | Control(Right) => draft.cursor = draft.word_right(word),
            Plain(Home) | Control(Char('a')) => draft.cursor = draft.line_start(),
            Plain(End) | Control(Char('e')) => draft.cursor = draft.line_end(),
            Control(Char('w')) => cut(draft, draft.word_left(|it| !it.is_whitespace())),
            Alt(Backspace) => cut(draft, draft.word_left(word)),
            Alt(Char('d')) => cut(draft, draft.word_right(word)),
            Control(Char('u')) => cut(draft, draft.line_start().min(draft.left())),
            Control(Char('k')) => cut(draft, draft.line_end().max(draft.right())),
            Control(Char('y')) => draft.insert(self.cut.clone()),
            _ => {}
        }
    }

    fn move_row(&mut self, by: isize) {
        self.close_menus();
        let rows = view::layout(&self.draft, self.width);
        let (column, row) = view::locate(&rows, self.draft.cursor);
        match row.checked_add_signed(by).and_then(|row| rows.get(row)) {
            Some(row) => self.draft.cursor = view::nearest(row, column),
            None => self.recall.step(by, &mut self.draft),
        }
    }

    /// Whether an open search took the key. Enter only accepts a match, so it is seen before it runs.
    fn search_key(&mut self, chord: Chord) -> bool {
        let Some(mut search) = self.search.take() else { return false };
        match chord {
            Chord::Plain(KeyCode::Char(character)) => search.query.push(character),
            Chord::Plain(KeyCode::Backspace) => drop(search.query.pop()),
            Chord::Control(KeyCode::Char('r')) => {}
            Chord::Plain(KeyCode::Esc) | Chord::Control(KeyCode::Char('g')) => {
                self.recall.back_to_draft(&mut self.draft);
                return true;
            }
            other => return matches!(other, Chord::Plain(KeyCode::Enter | KeyCode::Tab)),
        }
        let older = matches!(chord, Chord::Control(_));
        search.found = self.recall.search(&search.query, older, &mut self.draft);
        self.search = Some(search);
        true
    }

    fn submit(&mut self, enter: Keystroke) -> Action {
        if self.text().trim().is_empty() {
            self.draft = Draft::default();
            return Action::None;
        }
        match submit::submit(&self.draft.units, enter) {
            Err(hint) => Action::Hint(hint),
            Ok(submission) => {
                let entry = HistoryEntry::of(&std::mem::take(&mut self.draft).units);
                self.recall.add(&entry);
                self.close_menus();
                Action::Submit(submission, entry)
            }
        }
    }
}
