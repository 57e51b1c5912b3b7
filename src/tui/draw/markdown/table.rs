//! Tables: columns where they fit, and one labelled cell a line where they do not.

use ratatui::layout::Alignment;
use ratatui::style::Style;

use super::inline::inline;
use crate::tui::draw::wrap::clean;
use crate::tui::draw::{Line, Role, Span, Theme, truncate, wrap};

/// Rows are held back to size the columns, until they come to this many bytes.
const MOST_HELD: usize = 8192;
const MOST_COLUMNS: usize = 32;
/// A column is not squeezed below this.
const NARROWEST: usize = 8;
const GUTTER: &str = "  ";

#[derive(Clone)]
pub(super) struct Table {
    theme: Theme,
    alignments: Vec<Alignment>,
    head: Vec<Line>,
    held: Vec<Vec<Line>>,
    held_bytes: usize,
    /// The column widths under the last heading shown.
    shown: Option<Vec<usize>>,
}

impl Table {
    /// A table, if `rule` is a delimiter row that suits `head`.
    pub(super) fn start(head: &str, rule: &str, theme: Theme) -> Option<Self> {
        let alignment = |cell: &String| {
            let dashes = cell.trim_matches(':');
            let valid = !dashes.is_empty() && dashes.bytes().all(|byte| byte == b'-');
            valid.then_some(match (cell.starts_with(':'), cell.ends_with(':')) {
                (true, true) => Alignment::Center,
                (false, true) => Alignment::Right,
                _ => Alignment::Left,
            })
        };
        let alignments: Vec<_> =
            split(rule, MOST_COLUMNS).iter().map(alignment).collect::<Option<_>>()?;
        let head = split(head, MOST_COLUMNS);
        (rule.contains('|') && head.len() == alignments.len()).then(|| {
            let head =
                head.iter().map(|text| cell(text, theme.style(Role::Strong), theme)).collect();
            Self { theme, alignments, head, held: Vec::new(), held_bytes: 0, shown: None }
        })
    }

    pub(super) fn push(&mut self, row: &str, width: usize) -> Vec<Line> {
        let mut texts = split(row, self.head.len());
        texts.resize(self.head.len(), String::new());
        self.held.push(texts.iter().map(|text| cell(text, Style::new(), self.theme)).collect());
        self.held_bytes += row.len() + texts.len();
        if self.held_bytes > MOST_HELD { self.flush(width) } else { Vec::new() }
    }

    pub(super) fn flush(&mut self, width: usize) -> Vec<Line> {
        let room = width.saturating_sub(GUTTER.len() * (self.head.len() - 1));
        let kept = self.shown.clone().filter(|widths| widths.iter().sum::<usize>() <= room);
        let widths = kept.or_else(|| self.widths(room));
        let held = std::mem::take(&mut self.held);
        let mut rows = Vec::new();
        match &widths {
            Some(columns) => {
                if self.shown != widths {
                    rows = self.columns(&self.head, columns);
                    let rules: Vec<_> = columns.iter().map(|&width| "─".repeat(width)).collect();
                    rows.push(Line::styled(rules.join(GUTTER), self.theme.style(Role::Dim)));
                }
                rows.extend(held.iter().flat_map(|row| self.columns(row, columns)));
            }
            None if held.is_empty() && self.held_bytes == 0 => {
                rows.extend(self.head.iter().flat_map(|name| wrapped(name, width, "  ")));
            }
            None => rows.extend(held.iter().flat_map(|row| self.record(row, width))),
        }
        self.shown = widths;
        rows
    }

    /// Squeezes the widest columns until all fit.
    fn widths(&self, room: usize) -> Option<Vec<usize>> {
        let widest = |column: usize| {
            let rows = self.held.iter().chain([&self.head]);
            rows.map(|row| row[column].width()).fold(2, usize::max)
        };
        let wanted: Vec<usize> = (0..self.head.len()).map(widest).collect();
        let capped = |cap: usize| wanted.iter().map(move |&width| width.min(cap));
        let most = room.min(*wanted.iter().max()?).max(NARROWEST);
        let cap = (NARROWEST..=most).rfind(|&cap| capped(cap).sum::<usize>() <= room)?;
        Some(capped(cap).collect())
    }

    fn columns(&self, row: &[Line], widths: &[usize]) -> Vec<Line> {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, &width)| wrapped(cell, width, "")).collect();
        let line = |index: usize| {
            let mut line = Line::default();
            let mut owed = 0;
            for ((cell, width), alignment) in cells.iter().zip(widths).zip(&self.alignments) {
                let part = cell.get(index).cloned().unwrap_or_default();
                let spare = width.saturating_sub(part.width());
                let before = match alignment {
                    Alignment::Left => 0,
                    Alignment::Center => spare / 2,
                    Alignment::Right => spare,
                };
                line.push_span(" ".repeat(owed + before));
                line.spans.extend(part.spans);
                owed = spare - before + GUTTER.len();
            }
            line
        };
        (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
    }

    fn record(&self, row: &[Line], width: usize) -> Vec<Line> {
        let mut rows =
            vec![Line::styled("─".repeat(width.min(NARROWEST)), self.theme.style(Role::Dim))];
        for (name, value) in self.head.iter().zip(row) {
            let mut line = truncate(name.clone(), width);
            line.push_span(": ");
            line.spans.extend(value.spans.iter().cloned());
            rows.extend(wrapped(&line, width, "  "));
        }
        rows
    }
}

fn wrapped(line: &Line, width: usize, indent: &'static str) -> Vec<Line> {
    wrap(line.clone(), width, Span::default(), Span::raw(indent))
}

fn cell(text: &str, style: Style, theme: Theme) -> Line {
    clean(&inline(text, style, theme).into_iter().flatten().collect()).into()
}

/// At most `most` cells. Any more stay in the last one, so that no text is lost.
fn split(row: &str, most: usize) -> Vec<String> {
    let row = row.strip_prefix('|').unwrap_or(row);
    let row = row.strip_suffix('|').filter(|rest| !rest.ends_with('\\')).unwrap_or(row);
    let mut cells: Vec<String> = Vec::new();
    for piece in row.split('|') {
        let full = cells.len() == most;
        match cells.last_mut() {
            Some(last) if full || last.ends_with('\\') => {
                last.truncate(last.strip_suffix('\\').unwrap_or(last).len());
                last.extend(["|", piece]);
            }
            _ => cells.push(piece.to_owned()),
        }
    }
    cells.iter().map(|cell| cell.trim().to_owned()).collect()
}
