//! A full-screen view that scrolls, filters and picks. Only rows on the screen are ever wrapped.

use std::cell::OnceCell;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::widgets::Paragraph;
use vouchsafe_common::text::clip;

use super::picker::command;
use super::{Line, Role, Span, Theme, truncate, wrap};

const LONGEST_FILTER: usize = 200;
/// The title, the rule and the hints.
const CHROME: usize = 3;
/// The selection mark's columns.
const MARGIN: usize = 2;

#[derive(Clone, Debug)]
pub struct PagerRow {
    pub line: Line,
    /// Makes the row selectable.
    pub id: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum PagerAction {
    None,
    Close,
    /// The `id` of the selected row.
    Open(usize),
}

struct Entry {
    row: PagerRow,
    lowercase: OnceCell<String>,
    wrapped: OnceCell<Vec<Line>>,
}

/// An index into the rows that match, and a line of that row once wrapped.
type Place = (usize, usize);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Up,
    Down,
}

pub struct Pager {
    title: String,
    entries: Vec<Entry>,
    /// The entries that match the filter.
    shown: Vec<usize>,
    filter: String,
    typing: bool,
    top: Place,
    /// An index into `shown`.
    selected: Option<usize>,
    /// The columns and rows for text, as last drawn.
    size: (usize, usize),
}

impl Pager {
    pub fn new(title: impl Into<String>, rows: Vec<PagerRow>) -> Self {
        let entry = |row| Entry { row, lowercase: OnceCell::new(), wrapped: OnceCell::new() };
        Self {
            title: title.into(),
            shown: (0..rows.len()).collect(),
            entries: rows.into_iter().map(entry).collect(),
            filter: String::new(),
            typing: false,
            top: (0, 0),
            selected: None,
            // One line, so that a start at the end is still there when the real size is known.
            size: (80, 1),
        }
    }

    pub fn with_filter(mut self, filter: &str) -> Self {
        self.filter = clip(filter.trim(), LONGEST_FILTER);
        self.refilter();
        self
    }

    pub fn at_end(mut self) -> Self {
        self.end();
        self
    }

    pub fn key(&mut self, key: KeyEvent) -> PagerAction {
        if self.selected.is_none() {
            self.settle(Way::Down);
        }
        match command(key) {
            KeyCode::Char(character) if self.typing => self.paste(&character.to_string()),
            KeyCode::Backspace if self.typing => {
                self.typing = self.filter.pop().is_some();
                self.refilter();
            }
            KeyCode::Enter if self.typing => self.typing = false,
            KeyCode::Esc if self.typing => {
                self.typing = false;
                self.filter = String::new();
                self.refilter();
            }
            KeyCode::Esc | KeyCode::Char('q') => return PagerAction::Close,
            KeyCode::Enter => {
                let id = self.selected.and_then(|at| self.id(at));
                return id.map_or(PagerAction::None, PagerAction::Open);
            }
            KeyCode::Char('/') => self.typing = true,
            KeyCode::Up | KeyCode::Char('k') => self.step(Way::Up),
            KeyCode::Down | KeyCode::Char('j') => self.step(Way::Down),
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll(Way::Up, self.size.1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll(Way::Down, self.size.1),
            KeyCode::Home | KeyCode::Char('g') => (self.top, self.selected) = ((0, 0), None),
            KeyCode::End | KeyCode::Char('G') => self.end(),
            _ => {}
        }
        PagerAction::None
    }

    /// Adds the first line of `text` to the filter.
    pub fn paste(&mut self, text: &str) {
        let room = LONGEST_FILTER.saturating_sub(self.filter.chars().count());
        self.filter.extend(text.chars().take_while(|c| !matches!(c, '\r' | '\n')).take(room));
        self.typing = true;
        self.refilter();
    }

    pub fn render(&mut self, frame: &mut Frame, theme: Theme) {
        let area = frame.area();
        let width = usize::from(area.width);
        let height = usize::from(area.height);
        let size = (width.saturating_sub(MARGIN), height.saturating_sub(CHROME).max(1));
        if size.0 != self.size.0 {
            self.entries.iter_mut().for_each(|entry| entry.wrapped = OnceCell::new());
        }
        self.size = size;
        self.settle(Way::Down);
        let dim = theme.style(Role::Dim);
        let places: Vec<Place> = self.visible().collect();
        let seen = places.last().map_or(0, |place| place.0 + 1);
        let title = Line::from(vec![
            Span::styled(self.title.clone(), theme.style(Role::Accent).bold()),
            Span::styled(format!("  {seen}/{}", self.shown.len()), dim),
        ]);
        let mut rows = vec![title, Line::styled("─".repeat(width), dim)];
        for (at, part) in places {
            let mut line = self.wrapped(at)[part].clone();
            let selected = self.selected == Some(at);
            line.spans.insert(0, Span::raw(if selected && part == 0 { "› " } else { "  " }));
            if selected {
                line.spans.iter_mut().for_each(|span| span.style = theme.style(Role::Selected));
            }
            rows.push(line);
        }
        if self.shown.is_empty() {
            let why = if self.filter.is_empty() { "  Nothing here" } else { "  Nothing matches" };
            rows.push(Line::styled(why, dim));
        }
        rows.resize(size.1 + CHROME - 1, Line::default());
        rows.push(self.hints(theme));
        let rows: Vec<Line> = rows.into_iter().map(|row| truncate(row, width)).collect();
        frame.render_widget(Paragraph::new(rows), area);
    }

    fn hints(&self, theme: Theme) -> Line {
        let filter = match (self.typing, self.filter.as_str()) {
            (true, filter) => format!("/{filter}▏ "),
            (false, "") => String::new(),
            (false, filter) => format!("/{filter}  "),
        };
        let keys = match (self.typing, self.selected) {
            (true, _) => "enter keeps the filter · esc clears it",
            (false, Some(_)) => "q closes · enter opens · / filters · ↑↓ pgup pgdn move",
            (false, None) => "q closes · / filters · ↑↓ pgup pgdn scroll",
        };
        let filter = Span::styled(filter, theme.style(Role::Accent));
        Line::from(vec![filter, Span::styled(keys, theme.style(Role::Dim))])
    }

    fn refilter(&mut self) {
        let filter = self.filter.to_lowercase();
        let matches = |&index: &usize| {
            let Entry { row, lowercase, .. } = &self.entries[index];
            filter.is_empty()
                || lowercase.get_or_init(|| row.line.to_string().to_lowercase()).contains(&filter)
        };
        self.shown = (0..self.entries.len()).filter(matches).collect();
        self.top = (0, 0);
        self.selected = None;
    }

    fn id(&self, at: usize) -> Option<usize> {
        self.entries[self.shown[at]].row.id
    }

    fn wrapped(&self, at: usize) -> &[Line] {
        let Entry { row, wrapped, .. } = &self.entries[self.shown[at]];
        wrapped
            .get_or_init(|| wrap(row.line.clone(), self.size.0, Span::default(), Span::raw("  ")))
    }

    /// Every line from `start` on.
    fn walk(&self, start: Place, way: Way) -> impl Iterator<Item = Place> {
        let start = (start.0 < self.shown.len()).then_some(start);
        std::iter::successors(start, move |&(at, part)| match way {
            Way::Up if part > 0 => Some((at, part - 1)),
            Way::Up => at.checked_sub(1).map(|at| (at, self.wrapped(at).len() - 1)),
            Way::Down if part + 1 < self.wrapped(at).len() => Some((at, part + 1)),
            Way::Down => (at + 1 < self.shown.len()).then_some((at + 1, 0)),
        })
    }

    fn visible(&self) -> impl Iterator<Item = Place> {
        self.walk(self.top, Way::Down).take(self.size.1)
    }

    fn selectable(&self) -> Vec<usize> {
        self.visible().map(|(at, _)| at).filter(|&at| self.id(at).is_some()).collect()
    }

    /// Keeps the screen full and the selection on it, after a move in the direction `way`.
    fn settle(&mut self, way: Way) {
        if self.shown.is_empty() {
            return;
        }
        self.top.1 = self.top.1.min(self.wrapped(self.top.0).len() - 1);
        let spare = self.size.1 - self.visible().count();
        self.top = self.walk(self.top, Way::Up).take(spare + 1).last().unwrap_or_default();
        let selectable = self.selectable();
        let nearest = if way == Way::Down { selectable.first() } else { selectable.last() };
        self.selected = self.selected.filter(|at| selectable.contains(at)).or(nearest.copied());
    }

    fn scroll(&mut self, way: Way, lines: usize) {
        self.top = self.walk(self.top, way).take(lines + 1).last().unwrap_or_default();
        self.settle(way);
    }

    /// Selects the next row, scrolling by a line if there is none on the screen.
    fn step(&mut self, way: Way) {
        let from = self.selected;
        let next = |pager: &Self| match way {
            Way::Up => pager.selectable().into_iter().rfind(|&at| Some(at) < from),
            Way::Down => pager.selectable().into_iter().find(|&at| Some(at) > from),
        };
        if next(self).is_none() {
            self.scroll(way, 1);
        }
        self.selected = next(self).or(self.selected);
    }

    fn end(&mut self) {
        // Settling pulls the line back to the last that there is.
        self.top = (self.shown.len().saturating_sub(1), usize::MAX);
        self.settle(Way::Up);
        self.selected = (0..self.shown.len()).rfind(|&at| self.id(at).is_some());
    }
}
