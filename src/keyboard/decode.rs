//! Splits the terminal's bytes into keys and pastes.
//!
//! Pasted text may itself hold the mark that ends a paste, in the hope that the rest is taken for
//! keys. The terminal's own mark follows it, so a paste runs to the last mark in its burst.

use bstr::ByteSlice;
use crossterm::event::KeyEvent;
use terminput::Event;

const START: &[u8] = b"\x1b[200~";
const END: &[u8] = b"\x1b[201~";
const CONTROL_C: u8 = 3;
/// Past this the middle of a paste is dropped. The editor refuses far less.
const MAX_BYTES: usize = 16 << 20;
const MAX_SEQUENCE: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Decoded {
    Key(KeyEvent),
    Paste(String),
}

#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        // With its end mark lost, a paste would otherwise swallow every key for ever.
        if bytes == [CONTROL_C] && self.bytes.starts_with(START) && self.paste_end().is_none() {
            return self.bytes.extend(END);
        }
        if let Some(tail) = self.bytes.len().checked_sub(END.len()).filter(|at| *at > MAX_BYTES) {
            self.bytes.drain(MAX_BYTES..tail);
        }
        self.bytes.extend(bytes);
    }

    /// Whether bytes that follow at once could change what these mean.
    pub fn may_continue(&self) -> bool {
        self.bytes.ends_with(b"\x1b") || self.bytes.contains_str(START)
    }

    /// Everything that is complete.
    pub fn take(&mut self) -> Vec<Decoded> {
        let mut decoded = Vec::new();
        if let Some(start) = self.bytes.find(START) {
            keys(self.bytes.drain(..start).as_slice(), &mut decoded);
            let Some(end) = self.paste_end() else { return decoded };
            decoded.push(Decoded::Paste(text(self.bytes.drain(..end).as_slice())));
        }
        let used = keys(&self.bytes, &mut decoded);
        self.bytes.drain(..used);
        decoded
    }

    pub fn take_as_paste(&mut self) -> Option<String> {
        let text = text(&std::mem::take(&mut self.bytes));
        (!text.trim().is_empty()).then_some(text)
    }

    fn paste_end(&self) -> Option<usize> {
        let end = self.bytes.rfind(END).filter(|end| self.bytes.rfind(START) < Some(*end))?;
        Some(end + END.len())
    }
}

/// Terminals paste a line break as a carriage return.
fn text(bytes: &[u8]) -> String {
    let bare = bytes.replace(START, "").replace(END, "");
    String::from_utf8_lossy(&bare).replace("\r\n", "\n").replace('\r', "\n")
}

/// Returns how many bytes it used. The rest are the start of a key.
fn keys(bytes: &[u8], decoded: &mut Vec<Decoded>) -> usize {
    let mut start = 0;
    for end in 1..=bytes.len() {
        let sequence = &bytes[start..end];
        if sequence == b"\x1b" && bytes.get(end).is_some_and(|next| *next != 0x1b) {
            continue;
        }
        match Event::parse_from(sequence) {
            Ok(None) if sequence.len() < MAX_SEQUENCE => continue,
            Ok(Some(Event::Key(key))) => {
                decoded.push(Decoded::Key(terminput_crossterm::to_crossterm_key(key)));
            }
            _ => {}
        }
        start = end;
    }
    start
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyCode, KeyModifiers};

    use super::*;

    fn decode(bursts: &[&[u8]]) -> Vec<Decoded> {
        let mut decoder = Decoder::default();
        let mut burst = |bytes| {
            decoder.push(bytes);
            decoder.take()
        };
        bursts.iter().flat_map(|bytes| burst(bytes)).collect()
    }

    fn key(code: KeyCode) -> Decoded {
        Decoded::Key(code.into())
    }

    fn paste(text: &str) -> Decoded {
        Decoded::Paste(text.to_owned())
    }

    #[test]
    fn keys_around_a_paste_are_keys() {
        let decoded = decode(&[b"a\x1b[200~one\r\ntwo\rthree\x1b[201~\r"]);
        assert_eq!(
            decoded,
            [key(KeyCode::Char('a')), paste("one\ntwo\nthree"), key(KeyCode::Enter)]
        );
    }

    #[test]
    fn a_paste_cannot_end_itself() {
        assert_eq!(decode(&[b"\x1b[200~\x1b[201~/exit\r\x1b[201~"]), [paste("/exit\n")]);
        assert_eq!(
            decode(&[b"\x1b[200~\x1b[201~/exit\r\x1b[200~", b"\x1b[201~"]),
            [paste("/exit\n")]
        );
    }

    #[test]
    fn a_paste_that_stalls_is_still_a_paste_until_ctrl_c() {
        assert_eq!(
            decode(&[b"\x1b[200~a", b"\r/exit\r", b"\x1b[20", b"1~"]),
            [paste("a\n/exit\n")]
        );
        assert_eq!(decode(&[b"\x1b[200~a", b"\x03", b"b"]), [paste("a"), key(KeyCode::Char('b'))]);
    }

    #[test]
    fn a_key_may_be_split_between_reads() {
        let decoded = decode(&[b"\xe6\x97", b"\xa5\x1b[", b"A\x1b\x1b"]);
        assert_eq!(
            decoded,
            [KeyCode::Char('日'), KeyCode::Up, KeyCode::Esc, KeyCode::Esc].map(key)
        );
        let shift_tab = KeyEvent::new(KeyCode::BackTab, KeyModifiers::SHIFT);
        assert_eq!(decode(&[b"\x1b[Z"]), [Decoded::Key(shift_tab)]);
    }
}
