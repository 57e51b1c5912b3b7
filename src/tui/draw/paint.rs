//! Works out the bytes that take the terminal from one frame to the next. It does no I/O.
//!
//! Movement on the main screen is relative to the cursor, so the terminal is never asked where
//! anything is.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use unicode_width::UnicodeWidthStr;

use super::wrap::{cells, clean};
use super::{Line, Span, truncate};

const HIDE_CURSOR: &str = "\x1b[?25l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const ERASE_ROW: &str = "\r\x1b[2K";
/// Erases from the second column: from the top left corner, tmux would first copy the whole
/// screen into its history.
const ERASE_DOWN: &str = "\r\x1b[2K\x1b[C\x1b[J\r";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Rich,
    /// For screen readers: no styles, no alternate screen, no synchronised updates.
    Plain,
}

/// What a terminal does with rows that no longer fit when it narrows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Narrowing {
    Reflows,
    Clips,
}

pub(super) struct Painter {
    mode: Mode,
    narrowing: Narrowing,
    size: (usize, usize),
    /// The live area as it is on the screen. Empty if it has to be drawn afresh.
    live: Vec<Line>,
    /// The cursor's column, and its row in the live area.
    cursor: (usize, usize),
    cursor_shown: bool,
    /// The alternate screen's rows, while it is up.
    overlay: Option<Vec<String>>,
}

impl Painter {
    pub(super) fn new(mode: Mode, narrowing: Narrowing, (columns, rows): (usize, usize)) -> Self {
        let size = (columns.max(1), rows.max(1));
        Self {
            mode,
            narrowing,
            size,
            live: Vec::new(),
            cursor: (0, 0),
            cursor_shown: true,
            overlay: None,
        }
    }

    pub(super) fn size(&self) -> (usize, usize) {
        self.size
    }

    pub(super) fn draw(
        &mut self,
        finished: &[Line],
        live: &[Line],
        cursor: Option<(usize, usize)>,
    ) -> String {
        let (columns, rows) = self.size;
        let cut = live.len().saturating_sub(rows);
        let mut live: Vec<Line> =
            live[cut..].iter().map(|line| truncate(line.clone(), columns)).collect();
        live.resize(live.len().max(1), Line::default());
        let last = live.len() - 1;
        let cursor =
            cursor.and_then(|(x, y)| Some((x.min(columns - 1), y.checked_sub(cut)?.min(last))));
        // A hidden cursor rests at the top, where no reflow can move it within the live area.
        let rest = match self.mode {
            Mode::Rich => cursor.unwrap_or((0, 0)),
            Mode::Plain => cursor.unwrap_or((live[last].width().min(columns - 1), last)),
        };
        let shown = cursor.is_some();
        if finished.is_empty() {
            if live == self.live && rest == self.cursor && shown == self.cursor_shown {
                return String::new();
            }
            if let Some(echo) = self.echo(&live, rest) {
                self.live = live;
                self.cursor = rest;
                return echo;
            }
        }
        let mut out = String::new();
        if !finished.is_empty() || self.live.is_empty() {
            out = self.erase();
            self.forget();
        }
        for line in finished {
            out += &self.encode(line);
            out += "\r\n";
        }
        // A terminal may think a character wider than we do, and a live row must stay one row.
        out += "\x1b[?7l";
        for (row, line) in live.iter().enumerate() {
            if self.live.get(row) != Some(line) {
                out += &self.go_to(row);
                out += ERASE_ROW;
                out += &self.encode(line);
            }
        }
        out += "\x1b[?7h";
        if live.len() < self.live.len() {
            out += &self.go_to(live.len());
            out += ERASE_DOWN;
        }
        out += &self.go_to(rest.1);
        out += &format!("\x1b[{}G", rest.0 + 1);
        self.live = live;
        self.cursor = rest;
        self.cursor_shown = shown;
        self.update(out)
    }

    /// In plain mode, the characters added to the cursor's row if nothing else has changed, so
    /// that a screen reader speaks them and not the whole row again.
    fn echo(&self, live: &[Line], (column, row): (usize, usize)) -> Option<String> {
        let old = self.live.get(row)?;
        let new = &live[row];
        let alone = self.live[..row] == live[..row] && self.live[row + 1..] == live[row + 1..];
        let at_end = self.cursor == (old.width(), row) && column == new.width();
        if self.mode == Mode::Rich || !alone || !at_end {
            return None;
        }
        new.to_string().strip_prefix(&old.to_string()).map(str::to_owned)
    }

    /// Shows a full window of cells.
    pub(super) fn overlay(&mut self, buffer: &Buffer) -> String {
        let lines = lines_of(buffer);
        if self.mode == Mode::Plain {
            return self.draw(&[], &lines, None);
        }
        let mut out = String::new();
        // The live area goes first, since a resize would reflow it out of our sight.
        if self.overlay.is_none() {
            out = self.erase() + "\x1b[?1049h";
            self.forget();
        }
        let old = self.overlay.take().unwrap_or_default();
        let new: Vec<String> = lines.iter().map(|line| self.encode(line)).collect();
        for (row, text) in new.iter().enumerate().filter(|&(row, text)| old.get(row) != Some(text))
        {
            out += &format!("\x1b[{}H\x1b[2K\x1b[?7l{text}\x1b[?7h", row + 1);
        }
        self.overlay = Some(new);
        self.cursor_shown = false;
        self.update(out)
    }

    /// Notes where the terminal's own reflow has left the cursor. The next frame starts afresh.
    pub(super) fn resized(&mut self, columns: usize, rows: usize) {
        let size = (columns.max(1), rows.max(1));
        if std::mem::replace(&mut self.size, size) == size {
            return;
        }
        if let Some(overlay) = &mut self.overlay {
            overlay.clear();
        }
        let (column, row) = self.cursor;
        if self.narrowing == Narrowing::Reflows && row < self.live.len() {
            let above = self.live[..row].iter().map(|line| breaks(line, usize::MAX, size.0));
            self.cursor.1 += above.sum::<usize>() + breaks(&self.live[row], column, size.0);
        }
        self.live.clear();
    }

    /// Leaves the alternate screen and removes the live area, with the cursor where that began.
    pub(super) fn erase(&self) -> String {
        // Blanked first: after a resize, tmux reflows the alternate screen into its history.
        let leave = if self.overlay.is_some() { "\x1b[H\x1b[2J\x1b[?1049l" } else { "" };
        format!("{leave}{}{ERASE_DOWN}", up(self.cursor.1))
    }

    /// Notes that [`Self::erase`] has been sent.
    pub(super) fn forget(&mut self) {
        self.live = Vec::new();
        self.cursor = (0, 0);
        self.overlay = None;
    }

    pub(super) fn clear(&mut self) -> String {
        let out = self.erase() + "\x1b[H\x1b[2J";
        self.forget();
        out
    }

    /// Goes down by line feeds, which scroll when they must.
    fn go_to(&mut self, row: usize) -> String {
        let from = std::mem::replace(&mut self.cursor.1, row);
        up(from.saturating_sub(row)) + &"\r\n".repeat(row.saturating_sub(from))
    }

    fn update(&self, body: String) -> String {
        let show = if self.cursor_shown { SHOW_CURSOR } else { "" };
        match self.mode {
            Mode::Rich => format!("\x1b[?2026h{HIDE_CURSOR}{body}{show}\x1b[?2026l"),
            Mode::Plain => body,
        }
    }

    /// The only way that text reaches the terminal, bar the echo of text already cleaned.
    fn encode(&self, line: &Line) -> String {
        let mut out = String::new();
        let mut current = Style::new();
        for span in clean(line) {
            if self.mode == Mode::Rich && span.style != current {
                current = span.style;
                out += &select(current);
            }
            out += &span.content;
        }
        if current != Style::new() {
            out += "\x1b[0m";
        }
        out
    }
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}

/// How often a terminal `columns` wide breaks `line`, up to and including the cell at `column`.
fn breaks(line: &Line, column: usize, columns: usize) -> usize {
    let mut count = 0;
    let mut used = 0;
    let mut passed = 0;
    for cell in cells(&line.spans) {
        if passed > column {
            break;
        }
        if used + cell.width > columns {
            count += 1;
            used = 0;
        }
        used += cell.width;
        passed += cell.width;
    }
    count
}

fn lines_of(buffer: &Buffer) -> Vec<Line> {
    let line = |row: &[ratatui::buffer::Cell]| {
        let end = row.iter().rposition(|cell| *cell != ratatui::buffer::Cell::EMPTY);
        let mut line = Line::default();
        let mut column = 0;
        while Some(column) <= end {
            let cell = &row[column];
            line.push_span(Span::styled(cell.symbol().to_owned(), cell.style()));
            column += cell.symbol().width().max(1);
        }
        line
    };
    buffer.content.chunks(usize::from(buffer.area.width).max(1)).map(line).collect()
}

/// The sequence that selects `style`. It never conceals text or makes it blink.
fn select(style: Style) -> String {
    let modifiers = [
        (Modifier::BOLD, ";1"),
        (Modifier::DIM, ";2"),
        (Modifier::ITALIC, ";3"),
        (Modifier::UNDERLINED, ";4"),
        (Modifier::REVERSED, ";7"),
        (Modifier::CROSSED_OUT, ";9"),
    ];
    let set = modifiers.iter().filter(|(modifier, _)| style.add_modifier.contains(*modifier));
    let codes: String = set.map(|(_, code)| *code).collect();
    match style.fg {
        // The themes use no other kind of colour.
        Some(Color::Indexed(index)) => format!("\x1b[0{codes};38;5;{index}m"),
        _ => format!("\x1b[0{codes}m"),
    }
}
