//! Emphasis, code and links inside a block.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use vouchsafe_common::text::Inert;

use crate::tui::draw::{Line, Role, Span, Theme};

/// Starts each line, so that the parser sees one paragraph and never a block that it would hide,
/// such as a link definition. It counts as white space for emphasis, and inert text never has it.
const GUARD: char = '\u{2028}';

/// One inert line for each line of `text`.
pub(super) fn inline(text: &str, base: Style, theme: Theme) -> Vec<Line> {
    if text.is_empty() {
        return Vec::new();
    }
    let source = format!("{GUARD}{}", Inert::block(text)).replace('\n', &format!("\n{GUARD}"));
    let mut lines = Vec::new();
    let mut line = Line::default();
    let mut styles = Vec::new();
    let mut links = Vec::new();
    // Escaped again, because an entity can spell a control character.
    let span =
        |text: &str, style| Span::styled(Inert::block(&text.replace(GUARD, "")).to_string(), style);
    for event in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH) {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push((dest_url, lines.len(), line.spans.len()));
                styles.push(style.patch(theme.style(Role::Accent)).underlined());
            }
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Strikethrough) => styles.push(style.crossed_out()),
            Event::Start(_) => styles.push(style),
            Event::End(end) => {
                styles.pop();
                if matches!(end, TagEnd::Link | TagEnd::Image)
                    && let Some((target, row, start)) = links.pop()
                {
                    let label = line.spans.iter().skip(start).flat_map(|span| span.content.chars());
                    if row != lines.len() || !label.eq(target.chars()) {
                        line.push_span(span(&format!(" ({target})"), theme.style(Role::Dim)));
                    }
                }
            }
            Event::Code(code) if theme == Theme::NoColour => {
                line.push_span(span(&format!("`{code}`"), style))
            }
            Event::Code(code) => line.push_span(span(&code, style.patch(theme.style(Role::Code)))),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                for (index, piece) in text.split('\n').enumerate() {
                    if index > 0 {
                        lines.push(std::mem::take(&mut line));
                    }
                    line.push_span(span(piece, style));
                }
            }
            Event::SoftBreak | Event::HardBreak => lines.push(std::mem::take(&mut line)),
            _ => {}
        }
    }
    lines.push(line);
    lines
}
