//! Passes a reply on as it streams, masked as its record will be.

use vouchsafe_broker::redact::{Audience, Masker, Stream};

use super::Live;
use crate::provider::Progress;

pub(super) struct Relay<'a> {
    masker: &'a Masker,
    live: &'a (dyn Fn(Live) + Sync),
    stream: Stream<'a>,
    /// Whether the stream holds reasoning, and not the reply's text.
    reasoning: bool,
}

impl<'a> Relay<'a> {
    pub fn new(masker: &'a Masker, live: &'a (dyn Fn(Live) + Sync)) -> Self {
        Self { masker, live, stream: masker.stream(), reasoning: false }
    }

    pub fn pass(&mut self, progress: Progress<'_>) {
        let masker = self.masker;
        let masked = |text: &str| masker.mask_text(text.to_owned(), Audience::Record);
        match progress {
            Progress::Text(text) => self.push(text, false),
            Progress::Reasoning(text) => self.push(text, true),
            Progress::Warning(message) => (self.live)(Live::Warning { message: masked(message) }),
            Progress::Attempt(_) => {}
            Progress::Retrying { attempt, of, wait, reason } => {
                self.stream = masker.stream();
                let wait_ms = wait.as_millis() as u64;
                (self.live)(Live::Retry { attempt, of, wait_ms, reason: masked(reason) });
            }
        }
    }

    pub fn flush(&mut self) {
        let rest = self.stream.finish();
        self.show(&rest);
    }

    fn push(&mut self, text: &str, reasoning: bool) {
        if reasoning != self.reasoning && !text.is_empty() {
            self.flush();
            self.reasoning = reasoning;
        }
        let ready = self.stream.push(text.as_bytes());
        self.show(&ready);
    }

    fn show(&self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes).into_owned();
        match self.reasoning {
            _ if text.is_empty() => {}
            true => (self.live)(Live::Reasoning { text }),
            false => (self.live)(Live::Text { text }),
        }
    }
}
