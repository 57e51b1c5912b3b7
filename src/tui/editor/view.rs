//! Lays the draft out in rows.

use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;
use vouchsafe_common::text::{Inert, count};

use super::Editor;
use super::draft::{Draft, Unit, text};
use crate::commands::{Argument, recognise};
use crate::tui::draw::truncate;
use crate::tui::{Line, Span};

const MARGIN: usize = 2;
const MENU_ROWS: usize = 8;

#[derive(Default)]
pub struct Styles {
    pub text: Style,
    pub dim: Style,
    pub accent: Style,
    pub selected: Style,
}

pub struct View {
    pub rows: Vec<Line>,
    /// A column, and one of `rows`.
    pub cursor: (usize, usize),
    pub menu: Vec<Line>,
}

/// A place where the cursor can be, and what is drawn there.
pub(super) struct Cell {
    pub at: usize,
    shown: String,
    chip: bool,
}

/// Each line ends in an empty cell, for the cursor. Rows break between words where they can.
pub(super) fn layout(draft: &Draft, width: usize) -> Vec<Vec<Cell>> {
    let room = width.saturating_sub(MARGIN + 1).max(1);
    let mut rows = Vec::new();
    let mut row = Vec::<Cell>::new();
    let mut used = 0;
    for range in draft.graphemes() {
        let at = range.start;
        let first = &draft.units[range.start];
        let shown = match first {
            Unit::Chip(whole) => match whole.lines().count() {
                1 => format!("[pasted {}]", count(whole.len(), "byte")),
                lines => format!("[pasted {}]", count(lines, "line")),
            },
            _ if first.char() == '\n' => {
                row.push(Cell { at, shown: String::new(), chip: false });
                rows.push(std::mem::take(&mut row));
                used = 0;
                continue;
            }
            _ => Inert::line(&text(&draft.units[range]).replace('\t', "    ")).to_string(),
        };
        if used + shown.width() > room && !row.is_empty() {
            let word =
                row.iter().rposition(|cell| cell.shown == " ").map_or(row.len(), |it| it + 1);
            let carried = row.split_off(word);
            rows.push(std::mem::replace(&mut row, carried));
            used = columns(&row);
        }
        used += shown.width();
        row.push(Cell { at, shown, chip: matches!(first, Unit::Chip(_)) });
    }
    row.push(Cell { at: draft.units.len(), shown: String::new(), chip: false });
    rows.push(row);
    rows
}

fn columns(cells: &[Cell]) -> usize {
    cells.iter().map(|cell| cell.shown.width()).sum()
}

/// The cursor's column and row.
pub(super) fn locate(rows: &[Vec<Cell>], cursor: usize) -> (usize, usize) {
    let row = rows.iter().rposition(|row| row[0].at <= cursor).unwrap_or(0);
    (columns(&rows[row][..rows[row].partition_point(|cell| cell.at < cursor)]), row)
}

/// The place in `row` that is nearest to `column`.
pub(super) fn nearest(row: &[Cell], column: usize) -> usize {
    let index = (0..row.len()).rfind(|index| columns(&row[..*index]) <= column);
    row[index.unwrap_or(0)].at
}

impl Editor {
    pub fn view(&mut self, width: usize, max_rows: usize, styles: &Styles) -> View {
        self.width = width;
        let all = layout(&self.draft, width);
        let (column, row) = locate(&all, self.draft.cursor);
        let first = (row + 1).saturating_sub(max_rows);
        let draw = |(index, cells): (usize, &Vec<Cell>)| {
            let mut spans = vec![Span::styled(if index == 0 { "> " } else { "  " }, styles.accent)];
            spans.extend(cells.chunk_by(|one, next| one.chip == next.chip).map(|run| {
                let shown: String = run.iter().map(|cell| cell.shown.as_str()).collect();
                Span::styled(shown, if run[0].chip { styles.accent } else { styles.text })
            }));
            truncate(spans.into(), width)
        };
        let rows = all.iter().enumerate().skip(first).take(max_rows).map(draw).collect();
        let menu = self.menu(styles).into_iter().map(|row| truncate(row, width)).collect();
        View { rows, cursor: (column + MARGIN, row - first), menu }
    }

    fn menu(&self, styles: &Styles) -> Vec<Line> {
        let note =
            |text: &str| vec![Span::styled(format!("  {}", Inert::line(text)), styles.dim).into()];
        if let Some(search) = &self.search {
            let missing = if search.found { "" } else { " (no match)" };
            return note(&format!("search: {}▏{missing}", search.query));
        }
        if let Some(menu) = &self.completions {
            let first = (menu.selected + 1).saturating_sub(MENU_ROWS);
            let rows = menu.choices.iter().enumerate().skip(first).take(MENU_ROWS);
            let rows = rows.map(|(index, choice)| {
                let (mark, style) = if index == menu.selected {
                    ("›", styles.selected)
                } else {
                    (" ", styles.text)
                };
                let name = Span::styled(
                    format!("{mark} {:<13}", Inert::line(&choice.text).to_string()),
                    style,
                );
                Line::from(vec![name, Span::styled(format!(" {}", choice.note), styles.dim)])
            });
            return rows.collect();
        }
        let start: String = self
            .draft
            .units
            .iter()
            .take(32)
            .map_while(|it| it.is_typed().then(|| it.char()))
            .collect();
        match recognise(&start) {
            Some((command, _)) if command.argument() != Argument::Nothing => note(&command.usage()),
            _ if start.starts_with('!') => note("runs in your own shell, outside the sandbox"),
            _ => Vec::new(),
        }
    }
}
