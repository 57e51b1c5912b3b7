//! Masks text that arrives in pieces. It holds back only what could be the start of a secret.

use super::{Audience, Masker, shapes};

pub struct Stream<'a> {
    masker: &'a Masker,
    /// The end of what has been passed on, and then what is held back.
    recent: Vec<u8>,
    passed: usize,
}

impl Masker {
    pub fn stream(&self) -> Stream<'_> {
        Stream { masker: self, recent: Vec::new(), passed: 0 }
    }

    /// Where the text ends in the first part of a configured value. A few letters at the end of a
    /// word do not count, or a prompt that waits for input would lack them.
    fn unfinished(&self, text: &[u8]) -> Option<usize> {
        self.values().begun(text).find(|at| text.len() - at > 3 || shapes::starts_word(text, *at))
    }
}

impl Stream<'_> {
    /// What can be passed on now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.recent.extend_from_slice(piece);
        let text = &self.recent;
        let open = [shapes::unfinished(text), self.masker.unfinished(text)];
        self.pass(open.into_iter().flatten().min().unwrap_or(text.len()))
    }

    /// The rest, after which the stream starts afresh.
    pub fn finish(&mut self) -> Vec<u8> {
        let rest = self.pass(self.recent.len());
        *self = self.masker.stream();
        rest
    }

    fn pass(&mut self, until: usize) -> Vec<u8> {
        if until <= self.passed {
            return Vec::new();
        }
        let found = self.masker.find(&self.recent, Audience::Model);
        let cut = found.iter().map(|(range, _)| range).find(|it| it.contains(&until));
        let until = cut.map_or(until, |secret| secret.start.max(self.passed));
        let masked = self.masker.replace(&self.recent, self.passed..until, &found).into_owned();
        let done = shapes::context_of(&self.recent, until);
        self.recent.drain(..done);
        self.passed = until - done;
        masked
    }
}
