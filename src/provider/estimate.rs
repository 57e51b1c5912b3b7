//! A rough size for a request: four bytes a token, and a little framing for each part.

use super::{Block, Message, Request};

pub fn estimate_tokens(request: &Request<'_>) -> u64 {
    estimate(request, |thought| part(thought.len()))
}

/// What every server must read. Many drop earlier reasoning by design.
pub(super) fn without_reasoning(request: &Request<'_>) -> u64 {
    estimate(request, |_| 0)
}

fn estimate(request: &Request<'_>, reasoning: fn(&str) -> u64) -> u64 {
    let block = |block: &Block| match block {
        Block::Text { text } => part(text.len()),
        Block::Reasoning { text, .. } => reasoning(text),
        Block::Call(call) => part(call.name.len() + call.arguments.len()),
    };
    let tools = request.tools.iter().map(|tool| {
        part(tool.name.len() + tool.description.len() + tool.parameters.to_string().len())
    });
    let messages = request.messages.iter().map(|message| match message {
        Message::User(text) => part(text.len()),
        Message::Exchange { reply, results } => {
            let results = results.iter().map(|result| part(result.text.len()));
            reply.blocks.iter().map(block).chain(results).sum()
        }
    });
    part(request.system.len()) + tools.chain(messages).sum::<u64>()
}

fn part(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64 + 4
}
