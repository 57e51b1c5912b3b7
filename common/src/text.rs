//! Text for people. What comes from models, files and commands is made safe to put on a terminal.

use std::fmt::{self, Write};

const MAX_NAMED: usize = 5;

/// Displays text with every control, bidirectional and invisible character escaped visibly, so
/// that it can neither drive the terminal nor hide a part of itself.
#[derive(Clone, Copy, Debug)]
pub struct Inert<'a> {
    text: &'a str,
    layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Line,
    Block,
}

impl<'a> Inert<'a> {
    /// Escapes line breaks and tabs too.
    pub fn line(text: &'a str) -> Self {
        Self { text, layout: Layout::Line }
    }

    /// Keeps line feeds and tabs.
    pub fn block(text: &'a str) -> Self {
        Self { text, layout: Layout::Block }
    }
}

impl fmt::Display for Inert<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.chars().try_for_each(|character| match character {
            '\n' | '\t' if self.layout == Layout::Block => to.write_char(character),
            _ if is_hidden(character) => write!(to, "{}", character.escape_default()),
            _ => to.write_char(character),
        })
    }
}

/// The two joiners are left alone: emoji and several scripts need them.
pub fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
            | '\u{fe00}'..='\u{fe0d}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// JSON text that is as safe on a terminal as [`Inert`] text, and parses to the same value.
pub fn inert_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character == '\n' || !is_hidden(character) {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            escaped.push_str(&format!("\\u{unit:04x}"));
        }
    }
    escaped
}

/// The first `most` characters of `text`, with an ellipsis if there are more.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The end of `text`, in at most this many bytes.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Adds to `text`, and keeps only its [`tail`].
pub fn push_to_tail(text: &mut String, more: &str, bytes: usize) {
    text.push_str(more);
    text.drain(..text.len() - tail(text, bytes).len());
}

/// Whether the bytes start with UTF-16's byte-order mark, as Windows writes them.
pub fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

/// Why some bytes are not UTF-8 text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotText {
    #[error("it is UTF-16; save it as UTF-8")]
    Utf16,
    #[error("line {0} has a NUL, as UTF-16 does; save it as UTF-8")]
    Nul(usize),
    #[error("line {0} is in another encoding; save it as UTF-8")]
    OtherEncoding(usize),
}

/// The byte-order mark that editors on Windows start a file with.
pub const BOM: &str = "\u{feff}";

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches(BOM)
}

/// For what is parsed as bytes, such as a line of JSON.
pub fn bytes_without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes)
}

/// The text without its byte-order mark, or why it is not UTF-8 text. No encoding is guessed.
pub fn utf8(bytes: &[u8]) -> Result<&str, NotText> {
    let line_of = |at: usize| bytes[..at].split(|byte| *byte == b'\n').count();
    match std::str::from_utf8(bytes).map(|text| (text, text.find('\0'))) {
        _ if is_utf16(bytes) => Err(NotText::Utf16),
        Ok((text, None)) => Ok(without_bom(text)),
        Ok((_, Some(at))) => Err(NotText::Nul(line_of(at))),
        Err(error) => Err(NotText::OtherEncoding(line_of(error.valid_up_to()))),
    }
}

/// Whether its lines end in a carriage return alone, as old Macs wrote them.
pub fn has_cr_lines(bytes: &[u8]) -> bool {
    !bytes.contains(&b'\n') && bytes.contains(&b'\r')
}

/// The text with no byte-order mark, plain line feeds, and U+FFFD for what is not UTF-8.
pub fn as_text(bytes: &[u8]) -> String {
    let line_end = if has_cr_lines(bytes) { "\r" } else { "\r\n" };
    without_bom(&String::from_utf8_lossy(bytes)).replace(line_end, "\n")
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some_of(mut names: impl Iterator<Item = String>) -> Option<String> {
    let first = names.by_ref().take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    match names.count() {
        _ if first.is_empty() => None,
        0 => Some(first),
        more => Some(format!("{first} and {more} more")),
    }
}

/// Each word that starts with `@`, less that sign, and its offset.
pub fn mentions(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let starts_word = |at: &usize| {
        text[..*at].chars().next_back().is_none_or(|it| it.is_whitespace() || it == '(')
    };
    let signs = text.match_indices('@').map(|(at, _)| at).filter(starts_word);
    signs.filter_map(|at| {
        let word = text[at + 1..].split(char::is_whitespace).next()?;
        // The end of a sentence is not part of the name.
        let word = word.trim_end_matches([',', '.', ':', ';', '?', '!', ')']);
        (!word.is_empty()).then_some((at, word))
    })
}

/// In a Markdown fence that nothing in it can close.
pub fn fenced(language: &str, text: &str) -> String {
    let text = Inert::block(text.trim_end_matches('\n')).to_string();
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Hunks with no file headers. A comparison that would take long gives a coarser result.
pub fn unified_diff(old: &str, new: &str) -> String {
    let patience = std::time::Duration::from_secs(1);
    similar::TextDiff::configure().timeout(patience).diff_lines(old, new).unified_diff().to_string()
}

/// One word as a shell would need it written.
pub fn shell_quote(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_./:=@+,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub const LABEL_WIDTH: usize = 19;

/// One labelled line of a view. Further values go beneath the first.
pub fn row<T: fmt::Display>(
    to: &mut fmt::Formatter<'_>,
    label: &str,
    values: impl IntoIterator<Item = T>,
) -> fmt::Result {
    let mut values = values.into_iter().map(|value| value.to_string());
    let first = values.next().unwrap_or_else(|| "none".to_owned());
    writeln!(to, "{label:<LABEL_WIDTH$} {}", Inert::line(&first))?;
    values.try_for_each(|value| writeln!(to, "{:<LABEL_WIDTH$} {}", "", Inert::line(&value)))
}

pub fn yes_no(fact: bool) -> &'static str {
    if fact { "yes" } else { "no" }
}

/// The name that a plain enum has in JSON, so that text and JSON show the same token.
pub fn token(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_value(value).unwrap_or_default();
    json.as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_bidirectional_characters_become_visible() {
        let text = "a\x1b[2J\r\u{9b}\u{202e}b\n\t日本👩‍💻";
        let escaped = r"a\u{1b}[2J\r\u{9b}\u{202e}b";
        assert_eq!(Inert::block(text).to_string(), format!("{escaped}\n\t日本👩‍💻"));
        assert_eq!(Inert::line(text).to_string(), format!("{escaped}\\n\\t日本👩‍💻"));
    }

    #[test]
    fn selectors_that_could_spell_hidden_words_become_visible() {
        assert_eq!(Inert::line("a\u{fe01}\u{e0141}").to_string(), r"a\u{fe01}\u{e0141}");
        assert_eq!(Inert::line("❤\u{fe0f}").to_string(), "❤\u{fe0f}");
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let text = "\u{9b}\u{202e}\u{e0041}é";
        let json = inert_json(&serde_json::to_string(text).unwrap());
        assert_eq!(json, r#""\u009b\u202e\udb40\udc41é""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn quoting_keeps_a_word_one_word() {
        assert_eq!(["a/b.c", "", "it's $x"].map(shell_quote), ["a/b.c", "''", r"'it'\''s $x'"]);
    }
}
