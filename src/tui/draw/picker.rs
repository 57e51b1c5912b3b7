//! A small menu for the live area.

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use unicode_width::UnicodeWidthStr;

use super::{Line, Role, Span, Theme, truncate, wrap};

const PAGE: usize = 10;

#[derive(Clone, Debug)]
pub struct Choice {
    pub label: String,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum PickerAction {
    None,
    Cancel,
    /// An index into the choices as they were given.
    Pick(usize),
}

pub struct Picker {
    title: String,
    choices: Vec<Choice>,
    /// For each choice, the lines that are shown while it is selected.
    details: Vec<Vec<String>>,
    filter: String,
    /// The choices that match the filter.
    shown: Vec<usize>,
    /// An index into `shown`.
    at: usize,
}

impl Picker {
    pub fn new(title: impl Into<String>, choices: Vec<Choice>, selected: usize) -> Self {
        let at = selected.min(choices.len().saturating_sub(1));
        let shown = (0..choices.len()).collect();
        Self { title: title.into(), choices, details: Vec::new(), filter: String::new(), shown, at }
    }

    /// The filter searches them too.
    pub fn with_details(self, details: Vec<Vec<String>>) -> Self {
        Self { details, ..self }
    }

    fn details_of(&self, index: usize) -> &[String] {
        self.details.get(index).map_or(&[], Vec::as_slice)
    }

    pub fn selected(&self) -> Option<usize> {
        self.shown.get(self.at).copied()
    }

    pub fn key(&mut self, key: KeyEvent) -> PickerAction {
        let last = self.shown.len().saturating_sub(1);
        match command(key) {
            KeyCode::Esc => return PickerAction::Cancel,
            KeyCode::Enter => {
                return self.selected().map_or(PickerAction::None, PickerAction::Pick);
            }
            KeyCode::Up | KeyCode::BackTab => self.at = self.at.checked_sub(1).unwrap_or(last),
            KeyCode::Down | KeyCode::Tab => self.at = (self.at + 1) % (last + 1),
            KeyCode::PageUp => self.at = self.at.saturating_sub(PAGE),
            KeyCode::PageDown => self.at = (self.at + PAGE).min(last),
            KeyCode::Home => self.at = 0,
            KeyCode::End => self.at = last,
            KeyCode::Backspace if self.filter.pop().is_some() => self.refilter(),
            KeyCode::Char(character) => {
                self.filter.push(character);
                self.refilter();
            }
            _ => {}
        }
        PickerAction::None
    }

    /// Matches in a label come before matches in a note.
    fn refilter(&mut self) {
        let filter = self.filter.to_lowercase();
        let has = |text: &str| text.to_lowercase().contains(&filter);
        let choices = &self.choices;
        self.shown = (0..choices.len())
            .filter(|&i| {
                let Choice { label, note } = &choices[i];
                [label, note].into_iter().chain(self.details_of(i)).any(|text| has(text))
            })
            .collect();
        self.shown.sort_by_cached_key(|&i| !has(&choices[i].label));
        self.at = 0;
    }

    /// At most `height` rows, with the selection among them.
    pub fn lines(&self, theme: Theme, width: usize, height: usize) -> Vec<Line> {
        let dim = theme.style(Role::Dim);
        let mut title = Line::from(Span::styled(self.title.clone(), theme.style(Role::Strong)));
        if !self.filter.is_empty() {
            title.push_span(Span::styled(format!("  {}", self.filter), theme.style(Role::Accent)));
        }
        let mut rows = wrap(title, width, Span::default(), Span::default());
        rows.truncate(height / 2);
        let hints = usize::from(height > 3);
        let details = self.selected().map_or(&[][..], |index| self.details_of(index));
        let details = &details[..details.len().min(height / 4)];
        let room = height - rows.len() - hints - details.len();
        let first = self.at.saturating_sub(room / 2).min(self.shown.len().saturating_sub(room));
        let labels = self.shown.iter().map(|&index| self.choices[index].label.width());
        let column = labels.max().unwrap_or(0).min(width / 2);
        for (at, &index) in self.shown.iter().enumerate().skip(first).take(room) {
            let Choice { label, note } = &self.choices[index];
            let (mark, role) =
                if at == self.at { ('›', Role::Selected) } else { (' ', Role::Text) };
            let mut row = Line::from(Span::styled(format!("{mark} {label}"), theme.style(role)));
            if !note.is_empty() {
                let gap = column.saturating_sub(label.width()) + 2;
                row.push_span(Span::styled(format!("{:gap$}{note}", ""), dim));
            }
            rows.push(row);
        }
        if self.shown.is_empty() {
            rows.push(Line::styled("  Nothing matches", dim));
        }
        rows.extend(details.iter().map(|line| Line::styled(format!("  │ {line}"), dim)));
        let mut hint = "enter picks · esc cancels · ↑↓ move · type to filter".to_owned();
        if self.shown.len() > room {
            hint = format!("{}/{} · {hint}", self.at + 1, self.shown.len());
        }
        rows.push(Line::styled(hint, dim));
        rows.into_iter().take(height).map(|row| truncate(row, width)).collect()
    }
}

/// The plain key that `key` stands for in a menu or a pager, or `Null`.
pub(super) fn command(key: KeyEvent) -> KeyCode {
    match (key.code, key.modifiers - KeyModifiers::SHIFT) {
        _ if key.kind == KeyEventKind::Release => KeyCode::Null,
        (KeyCode::Char('c'), KeyModifiers::CONTROL) => KeyCode::Esc,
        (KeyCode::Char('p'), KeyModifiers::CONTROL) => KeyCode::Up,
        (KeyCode::Char('n'), KeyModifiers::CONTROL) => KeyCode::Down,
        (KeyCode::Char('h'), KeyModifiers::CONTROL) => KeyCode::Backspace,
        (KeyCode::Char(_), modifiers) if !modifiers.is_empty() => KeyCode::Null,
        (code, _) => code,
    }
}
