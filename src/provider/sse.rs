//! A bounded decoder for server-sent events.

use bstr::ByteSlice;
use vouchsafe_common::text::without_bom;

use super::ProviderError;

/// Some servers send a whole file's worth of arguments as one line.
const EVENT_BYTES: usize = 8 << 20;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Event {
    pub name: String,
    pub data: String,
}

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    event: Event,
    /// The last line ended in CR, so an LF that comes next belongs to it.
    after_cr: bool,
}

impl Events {
    /// Consumes `input` up to the end of the next event, or all of it if no event ends there.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event>, ProviderError> {
        while let Some((&first, rest)) = input.split_first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                *input = rest;
                continue;
            }
            let (part, rest) = input.split_at(input.find_byteset(b"\r\n").unwrap_or(input.len()));
            if self.event.data.len() + self.line.len() + part.len() > EVENT_BYTES {
                return Err(ProviderError::TooLarge { limit: "8 MiB in one event" });
            }
            self.line.extend_from_slice(part);
            *input = rest.get(1..).unwrap_or_default();
            if let Some(&ending) = rest.first() {
                self.after_cr = ending == b'\r';
                if let Some(event) = self.end_line() {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }

    fn end_line(&mut self) -> Option<Event> {
        if self.line.is_empty() {
            return Some(std::mem::take(&mut self.event))
                .filter(|event| !event.data.trim().is_empty());
        }
        let line = String::from_utf8_lossy(&self.line);
        match without_bom(&line).split_once(':') {
            Some(("event", name)) => name.trim().clone_into(&mut self.event.name),
            Some((field @ ("data" | "error"), data)) => {
                // Older llama.cpp reports a failure in a field of its own invention.
                if field == "error" {
                    field.clone_into(&mut self.event.name);
                }
                self.event.data.push_str(data);
                self.event.data.push('\n');
            }
            _ => {}
        }
        self.line.clear();
        None
    }
}
