//! The block structure: quotes and list items around paragraphs, code and tables.

use ratatui::style::Style;

use super::inline::inline;
use super::table::Table;
use crate::tui::draw::highlight::Highlighter;
use crate::tui::draw::{Line, Role, Span, Theme, truncate, wrap, wrap_exact};

/// Markers nested deeper than this are shown as text.
const DEEPEST: usize = 12;
/// A paragraph is let go at the first line break after this many bytes.
const LONGEST_PARAGRAPH: usize = 2048;

#[derive(Clone)]
enum Container {
    Quote,
    /// `marker` turns to spaces once it has been shown.
    Item {
        indent: usize,
        marker: String,
    },
}

#[derive(Clone, Default)]
enum Leaf {
    #[default]
    None,
    Paragraph(String),
    Fence {
        fence: String,
        indent: usize,
        code: Box<Highlighter>,
    },
    Table(Table),
}

#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Start,
    None,
    /// A blank row, inside this many containers, comes before the next row.
    Due(usize),
}

#[derive(Clone)]
pub(super) struct Blocks {
    pub(super) width: usize,
    pub(super) rows: Vec<Line>,
    theme: Theme,
    open: Vec<Container>,
    leaf: Leaf,
    gap: Gap,
}

impl Blocks {
    pub(super) fn new(theme: Theme, width: usize) -> Self {
        Self { width, rows: Vec::new(), theme, open: Vec::new(), leaf: Leaf::None, gap: Gap::Start }
    }

    pub(super) fn line(&mut self, line: &str) {
        let body = line.trim_start_matches([' ', '\t']);
        let line = line[..line.len() - body.len()].replace('\t', "    ") + body;
        let (depth, mut text) = self.continued(&line);
        if depth < self.open.len() {
            self.close_leaf();
            self.open.truncate(depth);
            if let Gap::Due(inside) = &mut self.gap {
                *inside = depth.min(*inside);
            }
        }
        if let Leaf::Fence { fence, indent, code } = &mut self.leaf {
            let bare = text.trim();
            let closes = bare.starts_with(&*fence) && bare.chars().all(|c| fence.starts_with(c));
            if closes && spaces(text) < *indent + 4 {
                self.leaf = Leaf::None;
                return self.space();
            }
            let line = code.line(&text[spaces(text).min(*indent)..]);
            return self.code(line);
        }
        while self.open.len() < DEEPEST
            && let Some((container, rest)) = opening(text)
        {
            self.close_leaf();
            self.open.push(container);
            text = rest;
        }
        if text.trim().is_empty() && self.open.len() > depth {
            return self.emit(vec![Line::default()]);
        }
        self.content(text);
    }

    /// How many open containers `text` stays inside, and what follows their markers.
    fn continued<'a>(&self, mut text: &'a str) -> (usize, &'a str) {
        for (depth, container) in self.open.iter().enumerate() {
            let rest = match container {
                Container::Quote => quoted(text),
                Container::Item { indent, .. } if spaces(text) >= *indent => Some(&text[*indent..]),
                Container::Item { .. } => text.trim().is_empty().then_some(""),
            };
            let Some(rest) = rest else { return (depth, text) };
            text = rest;
        }
        (self.open.len(), text)
    }

    fn content(&mut self, text: &str) {
        let bare = text.trim();
        if bare.is_empty() {
            self.close_leaf();
            self.space();
        } else if let Some((fence, language)) = fence(bare) {
            self.close_leaf();
            self.space();
            let code = Box::new(Highlighter::new(language, self.theme));
            self.leaf = Leaf::Fence { fence: fence.to_owned(), indent: spaces(text), code };
        } else if spaces(text) >= 4 && matches!(self.leaf, Leaf::None) {
            self.code(Line::from(Span::raw(text[4..].to_owned())));
        } else if let Some((level, title)) = heading(bare) {
            self.close_leaf();
            self.heading(level, title);
        } else if is_rule(bare) {
            self.close_leaf();
            self.emit(vec![Line::styled("─".repeat(self.room()), self.theme.style(Role::Dim))]);
        } else {
            self.words(bare);
            if matches!(&self.leaf, Leaf::Paragraph(text) if text.len() > LONGEST_PARAGRAPH) {
                self.close_leaf();
            }
        }
    }

    fn words(&mut self, text: &str) {
        match std::mem::take(&mut self.leaf) {
            Leaf::Table(mut table) if text.contains('|') => {
                let rows = table.push(text, self.room());
                self.emit(rows);
                self.leaf = Leaf::Table(table);
            }
            Leaf::Paragraph(so_far) => {
                let (before, last) = so_far.rsplit_once('\n').unwrap_or(("", &so_far));
                if let Some(table) = Table::start(last, text, self.theme) {
                    self.prose(before, Style::new());
                    self.leaf = Leaf::Table(table);
                } else if text.len() >= 3 && text.bytes().all(|byte| byte == b'=') {
                    self.heading(1, &so_far);
                } else {
                    self.leaf = Leaf::Paragraph(so_far + "\n" + text);
                }
            }
            other => {
                self.leaf = other;
                self.close_leaf();
                self.leaf = Leaf::Paragraph(text.to_owned());
            }
        }
    }

    pub(super) fn close_leaf(&mut self) {
        match std::mem::take(&mut self.leaf) {
            Leaf::Paragraph(text) => self.prose(&text, Style::new()),
            Leaf::Table(mut table) => self.emit(table.flush(self.room())),
            Leaf::None | Leaf::Fence { .. } => {}
        }
    }

    fn heading(&mut self, level: usize, title: &str) {
        let style = match level {
            1 => self.theme.style(Role::Accent).bold().underlined(),
            2 => self.theme.style(Role::Accent).bold(),
            _ => self.theme.style(Role::Strong),
        };
        self.space();
        self.prose(title, style);
    }

    fn prose(&mut self, text: &str, style: Style) {
        for line in inline(text, style, self.theme) {
            self.emit(wrap(line, self.room(), Span::default(), Span::default()));
        }
    }

    fn code(&mut self, line: Line) {
        let more = Span::styled("↪ ", self.theme.style(Role::Dim));
        self.emit(wrap_exact(line, self.room(), Span::raw("  "), more));
    }

    fn space(&mut self) {
        if self.gap == Gap::None {
            self.gap = Gap::Due(self.open.len());
        }
    }

    /// The markers of the outermost `depth` containers.
    fn margin(&self, depth: usize) -> Line {
        let markers = self.open.iter().take(depth).map(|container| match container {
            Container::Quote => Span::styled("▎ ", self.theme.style(Role::Dim)),
            Container::Item { marker, .. } => {
                Span::styled(marker.clone(), self.theme.style(Role::Accent))
            }
        });
        truncate(markers.collect(), self.width / 2)
    }

    fn room(&self) -> usize {
        self.width - self.margin(DEEPEST).width()
    }

    fn emit(&mut self, rows: Vec<Line>) {
        for row in rows {
            if let Gap::Due(depth) = std::mem::replace(&mut self.gap, Gap::None) {
                let quote = |container: &Container| matches!(container, Container::Quote);
                let last = self.open.iter().take(depth).rposition(quote);
                self.rows.push(self.margin(last.map_or(0, |last| last + 1)));
            }
            let mut line = self.margin(DEEPEST);
            line.spans.extend(row.spans.into_iter().map(|span| {
                let style = row.style.patch(span.style);
                span.style(style)
            }));
            self.rows.push(line);
            for container in &mut self.open {
                if let Container::Item { marker, .. } = container {
                    *marker = " ".repeat(marker.chars().count());
                }
            }
        }
    }
}

fn spaces(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte == b' ').count()
}

fn quoted(text: &str) -> Option<&str> {
    let rest = text[spaces(text).min(3)..].strip_prefix('>')?;
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}

/// The quote or list item that `text` begins, and its content.
fn opening(text: &str) -> Option<(Container, &str)> {
    if let Some(rest) = quoted(text) {
        return Some((Container::Quote, rest));
    }
    let bare = &text[spaces(text)..];
    let (word, rest) = bare.split_once([' ', '\t'])?;
    let is_number = |digits: &str| {
        (1..10).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit())
    };
    let marker = match word {
        "-" | "*" | "+" if !is_rule(bare) => "• ".to_owned(),
        _ if word.strip_suffix(['.', ')']).is_some_and(is_number) => format!("{word} "),
        _ => return None,
    };
    let rest = if spaces(rest) < 4 { &rest[spaces(rest)..] } else { rest };
    Some((Container::Item { indent: text.len() - rest.len(), marker }, rest))
}

/// An opening fence, and the language it names.
fn fence(text: &str) -> Option<(&str, &str)> {
    let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let info = text.trim_start_matches(mark);
    let fence = &text[..text.len() - info.len()];
    let language = info.trim().split([' ', ',', ':']).next()?;
    (fence.len() >= 3 && !info.contains('`')).then_some((fence, language))
}

fn heading(text: &str) -> Option<(usize, &str)> {
    let (marks, title) = text.split_once([' ', '\t'])?;
    let title = title.trim_end_matches('#').strip_suffix(' ').unwrap_or(title);
    (marks.len() <= 6 && marks.bytes().all(|byte| byte == b'#'))
        .then_some((marks.len(), title.trim()))
}

fn is_rule(text: &str) -> bool {
    let made_of =
        |mark| text.chars().all(|c| c == mark || c == ' ') && text.matches(mark).count() >= 3;
    ['-', '*', '_'].into_iter().any(made_of)
}
