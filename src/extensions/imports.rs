//! The `@path` imports of an instruction file.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

/// Each word that starts with `@`, outside code. Whether it names a file is for the caller to find.
pub fn imports(text: &str) -> Vec<&str> {
    if !text.contains('@') {
        return Vec::new();
    }
    let events = Parser::new(text).into_offset_iter();
    let is_code =
        |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let code: Vec<Range<usize>> = events.filter(|it| is_code(&it.0)).map(|it| it.1).collect();
    let starts_word = |at: &usize| {
        text[..*at].chars().next_back().is_none_or(|it| it.is_whitespace() || it == '(')
    };
    let signs = text.match_indices('@').map(|(at, _)| at).filter(starts_word);
    let signs = signs.filter(|at| !code.iter().any(|range| range.contains(at)));
    let words = signs.filter_map(|at| text[at + 1..].split(char::is_whitespace).next());
    // The end of a sentence is not part of the name.
    let paths = words.map(|word| word.trim_end_matches([',', '.', ':', ';', '?', '!', ')']));
    paths.filter(|path| !path.is_empty()).collect()
}

#[test]
fn an_import_starts_a_word_outside_code() {
    let text =
        "See @docs/a_b.md, (@c.md) or me@example.com.\n`@d.md` @\n```\n@e.md\n```\n- @../f.md\n";
    assert_eq!(imports(text), ["docs/a_b.md", "c.md", "../f.md"]);
}
