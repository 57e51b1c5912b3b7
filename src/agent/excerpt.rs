//! Messages as plain text for a summariser, in batches. They come from the model's own context, so
//! they hold nothing that it was not shown.

use std::collections::VecDeque;

use crate::history::{Conversation, Kind};
use crate::provider::Message;

/// However small the window, a batch makes this much progress.
const MIN_BATCH: usize = 1_000;
/// How much of its start is repeated before each later piece of a long message.
const REMINDER: usize = 200;

pub(super) struct Excerpts {
    /// Each message's index in the context, and its text.
    waiting: VecDeque<(usize, String)>,
    /// How much of the first has been summarised.
    done: usize,
}

pub(super) struct Batch {
    pub text: String,
    pub indices: Vec<usize>,
    /// Where it stops, if that is within its only message.
    stops_at: Option<usize>,
}

impl Excerpts {
    pub fn of(context: &Conversation, indices: &[usize]) -> Self {
        let excerpt = |it: &usize| (*it, text(&context.slots[*it].kind, &context.messages[*it]));
        Self { waiting: indices.iter().map(excerpt).collect(), done: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The whole messages that fit in `bytes`. Only one that is longer by itself comes in pieces.
    pub fn batch(&self, bytes: usize) -> Batch {
        let bytes = bytes.max(MIN_BATCH);
        let mut batch = Batch { text: String::new(), indices: Vec::new(), stops_at: None };
        for (index, whole) in &self.waiting {
            let first = batch.indices.is_empty();
            let start = if first { self.done } else { 0 };
            if start > 0 {
                let reminder = &whole[..whole.floor_char_boundary(REMINDER)];
                batch.text = format!("{reminder}\n[… the same message goes on …]\n");
            }
            let end = whole.floor_char_boundary(start.saturating_add(bytes - batch.text.len()));
            if first || end == whole.len() {
                batch.text += &whole[start..end];
                batch.indices.push(*index);
            }
            if end < whole.len() {
                batch.stops_at = first.then_some(end);
                break;
            }
        }
        batch
    }

    /// What is left to summarise, with each message cut to fit in about `bytes` together. What the
    /// shorter ones do not need goes to the longer, so prompts tend to stay whole.
    pub fn abridged(&self, bytes: usize) -> String {
        let mut lengths: Vec<_> = self.waiting.iter().map(|(_, text)| text.len()).collect();
        lengths.sort_unstable();
        let mut left = bytes;
        let mut longest = 0;
        for (done, length) in lengths.iter().enumerate() {
            longest = (left / (lengths.len() - done)).min(*length);
            left -= longest;
        }
        let mut abridged =
            "\n[No summary could be had. These are the messages, cut short.]\n".to_owned();
        for (_, text) in &self.waiting {
            let end = text.floor_char_boundary(longest);
            abridged += &text[..end];
            if end < text.len() {
                abridged += "…\n\n";
            }
        }
        abridged
    }

    pub fn pass(&mut self, batch: &Batch) {
        self.done = batch.stops_at.unwrap_or(0);
        if batch.stops_at.is_none() {
            self.waiting.drain(..batch.indices.len());
        }
    }
}

fn text(kind: &Kind, message: &Message) -> String {
    match message {
        Message::User(text) if *kind == Kind::Prompt => format!("[The person]\n{text}\n\n"),
        // The others have headings of their own.
        Message::User(text) => format!("{text}\n\n"),
        Message::Image(image) => format!("{}\n\n", image.caption()),
        Message::Exchange { reply, results } => {
            let said = Some(reply.text()).filter(|it| !it.trim().is_empty());
            let calls = reply.calls().zip(results).map(|(call, result)| {
                let ending = if result.is_error { "Its error" } else { "Its result" };
                let name = &call.name;
                let arguments = &call.arguments;
                format!("[The agent calls {name}]\n{arguments}\n[{ending}]\n{}\n\n", result.text)
            });
            said.map(|it| format!("[The agent]\n{it}\n\n")).into_iter().chain(calls).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_fit_lose_nothing_and_split_only_what_is_too_long_by_itself() {
        let texts = ["a".repeat(700), "b".repeat(700), format!("{:200}{}", "", "é".repeat(2_000))];
        let waiting = texts.into_iter().chain(["z".to_owned()]).enumerate().collect();
        let mut excerpts = Excerpts { waiting, done: 0 };
        let mut batches = Vec::new();
        while !excerpts.is_empty() {
            let batch = excerpts.batch(1_000);
            excerpts.pass(&batch);
            batches.push(batch.text);
        }
        assert!(batches.iter().all(|it| it.len() <= 1_000));
        assert_eq!(batches[..2], ["a".repeat(700), "b".repeat(700)]);
        assert_eq!(batches.concat().matches('é').count(), 2_000);
        assert!(batches.concat().ends_with("éz"));
    }
}
