//! A rough size for a request: four bytes a token, and a little framing for each part.

use super::{Block, Image, Message, Request};

pub fn estimate_tokens(request: &Request<'_>) -> u64 {
    estimate(request, |thought| tokens_in(thought.len()), |image| image.facts.tokens())
}

/// What every server must read. Many drop earlier reasoning by design, and shrink images.
pub(super) fn without_reasoning(request: &Request<'_>) -> u64 {
    estimate(request, |_| 0, |_| 0)
}

fn estimate(request: &Request<'_>, reasoning: fn(&str) -> u64, image: fn(&Image) -> u64) -> u64 {
    let block = |block: &Block| match block {
        Block::Text { text } => tokens_in(text.len()),
        Block::Reasoning { text, .. } => reasoning(text),
        Block::Call(call) => tokens_in(call.name.len() + call.arguments.len()),
    };
    let tools = request.tools.iter().map(|tool| {
        tokens_in(tool.name.len() + tool.description.len() + tool.parameters.to_string().len())
    });
    let messages = request.messages.iter().map(|message| match message {
        Message::User(text) => tokens_in(text.len()),
        Message::Image(it) => image(it),
        Message::Exchange { reply, results } => {
            let results = results.iter().map(|result| tokens_in(result.text.len()));
            reply.blocks.iter().map(block).chain(results).sum()
        }
    });
    tokens_in(request.system.len()) + tools.chain(messages).sum::<u64>()
}

pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64 + 4
}

/// The longest reply that surely fits in a window beside an input with this estimate, which can be
/// low. It is never so short as to be of no use.
pub fn room_for_reply(window: u64, estimated_input: u64) -> u64 {
    window.saturating_sub(with_margin(estimated_input)).max(window / 16)
}

/// The most that an input is taken to count, since an estimate can be low.
pub fn with_margin(estimated_input: u64) -> u64 {
    estimated_input.saturating_add(estimated_input / 4)
}
