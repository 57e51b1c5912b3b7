//! The `@path` imports of an instruction file.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};
use vouchsafe_common::text::mentions;

/// Each word that starts with `@`, outside code. Whether it names a file is for the caller to find.
pub fn imports(text: &str) -> Vec<&str> {
    if !text.contains('@') {
        return Vec::new();
    }
    let events = Parser::new(text).into_offset_iter();
    let is_code =
        |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let code: Vec<Range<usize>> = events.filter(|it| is_code(&it.0)).map(|it| it.1).collect();
    let outside_code = mentions(text).filter(|(at, _)| !code.iter().any(|it| it.contains(at)));
    outside_code.map(|(_, path)| path).collect()
}

#[test]
fn an_import_starts_a_word_outside_code() {
    let text =
        "See @docs/a_b.md, (@c.md) or me@example.com.\n`@d.md` @\n```\n@e.md\n```\n- @../f.md\n";
    assert_eq!(imports(text), ["docs/a_b.md", "c.md", "../f.md"]);
}
