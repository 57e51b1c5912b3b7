//! No text drives the terminal, however it is drawn, and escaped JSON keeps its value.

use ratatui::style::Style;
use vouchsafe_common::text::{Inert, inert_json};

use crate::tui::draw::{Markdown, Theme, diff, markdown, plain};

/// Worked out apart from the list that `Inert` uses.
fn drives(character: char) -> bool {
    matches!(character,
        '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn check(input: &[u8]) {
    let Some((&first, rest)) = input.split_first() else { return };
    let width = usize::from(first);
    let text = &*String::from_utf8_lossy(rest);
    assert!(!Inert::line(text).to_string().contains(drives));
    assert!(!Inert::block(text).to_string().replace(['\n', '\t'], "").contains(drives));
    let json = inert_json(&serde_json::to_string(text).unwrap());
    assert!(!json.contains(drives));
    assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);

    let (start, end) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let mut stream = Markdown::new(Theme::Dark, width);
    let mut streamed = stream.push(start);
    let preview = stream.pending();
    streamed.extend(stream.push(end));
    streamed.extend(stream.finish());
    assert_eq!(streamed, markdown(text, Theme::Dark, width));

    let others = [diff(text, Theme::Dark, width), plain(text, Style::new(), width, "".into())];
    for row in streamed.iter().chain(&preview).chain(others.iter().flatten()) {
        assert!(!row.to_string().contains(drives), "{row:?}");
    }
}
