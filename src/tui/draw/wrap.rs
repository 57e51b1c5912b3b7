//! Fits styled text to a width, by graphemes and display width. Whatever comes out is inert.

use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;
use vouchsafe_common::text::Inert;

use super::{Line, Span};

const TAB_STOP: usize = 4;

/// One grapheme.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    text: &'a str,
    style: Style,
    pub(super) width: usize,
}

/// The line's spans, inert, with tabs expanded and the line's own style folded in.
pub(super) fn clean(line: &Line) -> Vec<Span> {
    let mut column = 0;
    let spans = line.spans.iter().map(|span| {
        let mut text = String::with_capacity(span.content.len());
        for (index, piece) in span.content.split('\t').enumerate() {
            let gap = if index == 0 { 0 } else { TAB_STOP - column % TAB_STOP };
            let piece = format!("{:gap$}{}", "", Inert::line(piece));
            column += piece.width();
            text.push_str(&piece);
        }
        Span::styled(text, line.style.patch(span.style))
    });
    spans.collect()
}

pub(super) fn cells(spans: &[Span]) -> impl Iterator<Item = Cell<'_>> {
    spans.iter().flat_map(|span| {
        let cell = |text| Cell { text, style: span.style, width: UnicodeWidthStr::width(text) };
        span.content.graphemes(true).map(cell)
    })
}

/// How many of `cells` fit in `room` columns.
fn fitting(cells: &[Cell], room: usize) -> usize {
    let mut used = 0;
    let fits = |cell: &&Cell| {
        used += cell.width;
        used <= room
    };
    cells.iter().take_while(fits).count()
}

fn join(cells: &[Cell]) -> impl Iterator<Item = Span> {
    cells
        .chunk_by(|a, b| a.style == b.style)
        .map(|run| Span::styled(run.iter().map(|cell| cell.text).collect::<String>(), run[0].style))
}

#[derive(Clone, Copy, PartialEq)]
enum Break {
    BetweenWords,
    AtEdge,
}

/// Wraps between words. `first` and `rest` start the rows and count in the width.
pub fn wrap(line: Line, width: usize, first: Span, rest: Span) -> Vec<Line> {
    fold(&line, width, [first, rest], Break::BetweenWords)
}

/// Like [`wrap`], but breaks at the edge and keeps all white space.
pub fn wrap_exact(line: Line, width: usize, first: Span, rest: Span) -> Vec<Line> {
    fold(&line, width, [first, rest], Break::AtEdge)
}

fn fold(line: &Line, width: usize, prefixes: [Span; 2], at: Break) -> Vec<Line> {
    // A prefix gives way before the text does: two columns hold a wide character.
    let prefixes = prefixes.map(|prefix| truncate(prefix.into(), width.saturating_sub(2)));
    let spans = clean(line);
    let cells: Vec<Cell> = cells(&spans).collect();
    let mut left = &cells[..];
    let mut rows = Vec::new();
    loop {
        let mut row = prefixes[rows.len().min(1)].clone();
        let mut end = fitting(left, width.saturating_sub(row.width())).max(1).min(left.len());
        let mut next = end;
        if at == Break::BetweenWords && end < left.len() {
            let indent = left[..end].iter().take_while(|cell| cell.text == " ").count();
            let breaks = |at: &usize| may_break(left[at - 1], left[*at]);
            // A word that no row could hold, such as a long path, starts where it is.
            let room = width.saturating_sub(prefixes[1].width());
            let fits =
                |at: &usize| at + room >= left.len() || (at + 1..=at + room).any(|it| breaks(&it));
            end = (indent + 1..=end).rfind(breaks).filter(fits).unwrap_or(end);
            next = end + left[end..].iter().take_while(|cell| cell.text == " ").count();
            end = left[..end].iter().rposition(|cell| cell.text != " ").map_or(0, |last| last + 1);
        }
        row.spans.extend(join(&left[..end]));
        rows.push(row);
        left = &left[next..];
        if left.is_empty() {
            return rows;
        }
    }
}

/// Scripts of wide characters have no spaces, and break anywhere but before closing punctuation.
fn may_break(before: Cell, after: Cell) -> bool {
    let wide = before.width > 1 || after.width > 1;
    before.text == " "
        || after.text == " "
        || wide && !"、。，．！？：；）」』,.!?:;)".contains(after.text)
}

/// Cuts a line to `width`, with an ellipsis where something is missing.
pub fn truncate(line: Line, width: usize) -> Line {
    let spans = clean(&line);
    let cells: Vec<Cell> = cells(&spans).collect();
    if fitting(&cells, width) == cells.len() {
        return join(&cells).collect();
    }
    let Some(room) = width.checked_sub(1) else { return Line::default() };
    let end = fitting(&cells, room);
    join(&cells[..end]).chain([Span::styled("…", cells[end].style)]).collect()
}

/// Foreign text as it is, with `prefix` on every row.
pub fn plain(text: &str, style: Style, width: usize, prefix: Span) -> Vec<Line> {
    let row = |line: &str| Line::from(Span::styled(line.to_owned(), style));
    text.lines()
        .flat_map(|line| wrap_exact(row(line), width, prefix.clone(), prefix.clone()))
        .collect()
}
