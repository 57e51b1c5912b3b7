//! Colours code, a line at a time.

use std::sync::LazyLock;

use ratatui::style::Style;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::{Line, Span, Theme};

/// Some grammars take far more than linear time over one line.
const LONGEST_LINE: usize = 500;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

/// A scope, and its colours on dark and on light. The first match wins.
static INKS: LazyLock<Vec<(Scope, u8, u8)>> = LazyLock::new(|| {
    let inks = [
        ("comment", 245, 242),
        ("string", 150, 28),
        ("constant", 215, 130),
        ("keyword.operator", 116, 30),
        ("keyword", 176, 90),
        ("storage", 176, 90),
        ("entity.name", 111, 26),
        ("entity.other", 180, 94),
        ("variable.function", 111, 26),
        ("support", 116, 30),
        ("markup.heading", 111, 26),
        ("markup.inserted", 114, 28),
        ("markup.deleted", 210, 124),
    ];
    let parse = |(name, dark, light)| Some((Scope::new(name).ok()?, dark, light));
    inks.into_iter().filter_map(parse).collect()
});

#[derive(Clone)]
pub(super) struct Highlighter {
    theme: Theme,
    state: Option<(ParseState, ScopeStack)>,
}

impl Highlighter {
    pub(super) fn new(language: &str, theme: Theme) -> Self {
        let language = language.to_ascii_lowercase();
        let token = match language.as_str() {
            "ts" | "tsx" | "typescript" | "jsx" | "mjs" => "js",
            "shell" | "console" => "sh",
            "golang" => "go",
            "csharp" => "cs",
            "jsonc" | "jsonl" => "json",
            other => other,
        };
        let wanted = theme != Theme::NoColour && !token.is_empty();
        let syntax = wanted.then(|| SYNTAXES.find_syntax_by_token(token)).flatten();
        Self { theme, state: syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())) }
    }

    pub(super) fn line(&mut self, text: &str) -> Line {
        self.coloured(text).unwrap_or_else(|| Span::raw(text.to_owned()).into())
    }

    fn coloured(&mut self, text: &str) -> Option<Line> {
        if text.len() > LONGEST_LINE {
            return None;
        }
        // Taken, so that an error leaves the rest of the block plain.
        let (mut parser, mut stack) = self.state.take()?;
        let ended = format!("{text}\n");
        let operations = parser.parse_line(&ended, &SYNTAXES).ok()?;
        let mut line = Line::default();
        for (piece, operation) in ScopeRegionIterator::new(&operations, &ended) {
            stack.apply(operation).ok()?;
            line.push_span(Span::styled(piece.replace('\n', ""), self.style(&stack)));
        }
        self.state = Some((parser, stack));
        Some(line)
    }

    fn style(&self, stack: &ScopeStack) -> Style {
        let ink = |scope: &Scope| INKS.iter().find(|(kind, ..)| kind.is_prefix_of(*scope));
        let found = stack.as_slice().iter().rev().find_map(ink);
        found.map_or(Style::new(), |&(_, dark, light)| self.theme.ink(dark, light))
    }
}
