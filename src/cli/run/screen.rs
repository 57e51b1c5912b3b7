//! Passes on what draws a screen, and nothing that reaches beyond it.
//!
//! A terminal also has sequences that set and read the clipboard, send files, move its window or
//! talk to a terminal further out. So the program's output is parsed, and only sequences that are
//! known to draw are written again. The real terminal never sees the program's own bytes, and so
//! cannot read them differently.

use std::io::Write;

use vte::{Params, Parser, Perform};

/// The bell, backspace, tab, the line ends, and the shifts between character sets.
const CONTROLS: &[u8] = b"\x07\x08\t\n\x0b\x0c\r\x0e\x0f";
/// Saving the cursor, keypad modes, scrolling by a line, tab stops and resetting.
const ESCAPES: &[u8] = b"78=>DEHMc";
/// The last bytes of the sequences that move, erase, scroll, colour and set modes, and of the
/// questions about the cursor and the terminal's kind.
const DRAWING: &str = "@ABCDEFGHIJKLMPSTXZ`abcdefghlmnqrsu";
/// Of the window operations, only the questions about its size.
const SIZE_QUESTIONS: [u16; 3] = [14, 16, 18];
/// The commands that set, reset or ask about colours.
const COLOURS: [&[u8]; 8] = [b"4", b"10", b"11", b"12", b"104", b"110", b"111", b"112"];

#[derive(Default)]
pub struct Screen {
    parser: Parser,
    drawing: Drawing,
}

#[derive(Default)]
struct Drawing {
    bytes: Vec<u8>,
    is_in_picture: bool,
}

impl Screen {
    /// A sequence may be cut anywhere between two calls.
    pub fn filter(&mut self, output: &[u8]) -> Vec<u8> {
        self.parser.advance(&mut self.drawing, output);
        std::mem::take(&mut self.drawing.bytes)
    }
}

impl Drawing {
    fn push_params(&mut self, params: &Params) {
        // A missing number is read as zero, and some sequences have a meaning only without any.
        if params.iter().eq([&[0][..]]) {
            return;
        }
        for (position, parts) in params.iter().enumerate() {
            self.bytes.extend((position > 0).then_some(b';'));
            for (position, number) in parts.iter().enumerate() {
                self.bytes.extend((position > 0).then_some(b':'));
                // Writing to memory cannot fail.
                let _ = write!(self.bytes, "{number}");
            }
        }
    }
}

impl Perform for Drawing {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
    }

    fn execute(&mut self, control: u8) {
        self.bytes.extend(CONTROLS.contains(&control).then_some(control));
    }

    fn esc_dispatch(&mut self, marks: &[u8], is_cut: bool, last: u8) {
        let draws = match marks {
            [] => ESCAPES.contains(&last),
            // Character sets, and the size of a line.
            [b'(' | b')' | b'*' | b'+' | b'#'] => true,
            _ => false,
        };
        if draws && !is_cut {
            self.bytes.extend([b"\x1b", marks, &[last]].concat());
        }
    }

    fn csi_dispatch(&mut self, params: &Params, marks: &[u8], is_cut: bool, last: char) {
        // The parser gives the mark before the numbers together with those after them.
        let (before, after) = marks.split_at(usize::from(marks.first() >= Some(&b'<')));
        let first = params.iter().next().and_then(|parts| parts.first());
        let draws = match (after, last) {
            ([], 't') => before.is_empty() && first.is_some_and(|it| SIZE_QUESTIONS.contains(it)),
            ([], _) => DRAWING.contains(last),
            // The cursor's shape, a soft reset, and the question whether a mode is on.
            ([b' '], 'q') | ([b'!' | b'$'], 'p') => true,
            _ => false,
        };
        if draws && !is_cut {
            self.bytes.extend([b"\x1b[", before].concat());
            self.push_params(params);
            self.bytes.extend([after, &[last as u8]].concat());
        }
    }

    fn osc_dispatch(&mut self, params: &[&[u8]], ends_with_bell: bool) {
        let is_web = |address: &[u8]| {
            address.is_empty()
                || address.starts_with(b"https://")
                || address.starts_with(b"http://")
        };
        let draws = match params {
            [b"8", _, address, ..] => is_web(address),
            [command, ..] => COLOURS.contains(command),
            [] => false,
        };
        let text = params.join(&b';');
        if draws && text.iter().all(|byte| byte.is_ascii_graphic()) {
            let end: &[u8] = if ends_with_bell { b"\x07" } else { b"\x1b\\" };
            self.bytes.extend([b"\x1b]", &text[..], end].concat());
        }
    }

    /// Of the device control strings, only a sixel picture draws.
    fn hook(&mut self, params: &Params, marks: &[u8], is_cut: bool, last: char) {
        self.is_in_picture = last == 'q' && marks.is_empty() && !is_cut;
        if self.is_in_picture {
            self.bytes.extend(b"\x1bP");
            self.push_params(params);
            self.bytes.push(b'q');
        }
    }

    fn put(&mut self, byte: u8) {
        self.bytes.extend((self.is_in_picture && byte.is_ascii_graphic()).then_some(byte));
    }

    fn unhook(&mut self) {
        if std::mem::take(&mut self.is_in_picture) {
            self.bytes.extend(b"\x1b\\");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The result must not depend on where the output is cut.
    fn shown(output: &str) -> String {
        let whole = Screen::default().filter(output.as_bytes());
        let mut screen = Screen::default();
        let by_byte: Vec<_> = output.bytes().flat_map(|byte| screen.filter(&[byte])).collect();
        assert_eq!(whole, by_byte, "{output:?}");
        String::from_utf8(whole).unwrap()
    }

    #[test]
    fn what_draws_is_passed_on_as_it_is() {
        for output in [
            "plain, ünïcödé and 漢字\r\n\t\x08\x07",
            "\x1b[1;38;2;1;2;3mred\x1b[m\x1b[4:3m",
            "\x1b[?1049h\x1b[2J\x1b[12;40H\x1b[K\x1b[?25l\x1b[3;20r\x1b[s\x1b[u",
            "\x1b7\x1b8\x1bM\x1b(0lqk\x1b(B\x1b[5 q\x1b[!p",
            "\x1b[6n\x1b[c\x1b[>c\x1b[?u\x1b[>1u\x1b[?2026$p\x1b[18t\x1b]11;?\x07",
            "\x1b]8;;https://example.com/a;b\x1b\\link\x1b]8;;\x1b\\",
            "\x1bP0;1q#0;2;0;0;0~~-\x1b\\",
        ] {
            assert_eq!(shown(output), output);
        }
    }

    #[test]
    fn what_reaches_beyond_the_screen_is_dropped() {
        for sequence in [
            "\x1b]52;c;aGk=\x07",
            "\x1b]52;c;?\x1b\\",
            "\x1b]052;c;?\x07",
            "\x1b]5\x002;c;?\x07",
            "\x1b]2;title\x07\x1b[21t",
            "\x1b]1337;RequestUpload=format=tgz\x07",
            "\x1b]8;;file:///etc/passwd\x07",
            "\x1bPtmux;\x1b\x1b]52;c;?\x07\x1b\\",
            "\x1bP+q544e\x1b\\",
            "\x1b_Gt=f;L2V0Yw==\x1b\\",
            "\x1b[5i\x1b[3;0;0t\x1b[1;1;1;1;1;1*y\x05\x1b%@\u{9d}\u{9b}",
        ] {
            assert_eq!(shown(&format!("a{sequence}b")), "ab", "{sequence:?}");
        }
    }
}
