//! The conversation, in a shape that belongs to no wire format.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

use super::Image;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    /// It joins the text around it in one turn of the user's.
    Image(Image),
    /// A reply and the results of its calls. They are one value so that neither an interrupt nor
    /// a compaction can part a call from its result: `results[i]` answers the reply's call `i`.
    Exchange {
        reply: Reply,
        results: Vec<ToolResult>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Names the wire format, endpoint and model that produced it. Opaque fields are sent back
    /// only to the same origin.
    pub origin: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Block {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
        /// Signatures and the like, kept exactly as received.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<serde_json::Value>,
    },
    Call(ToolCall),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be valid JSON.
    pub arguments: String,
    /// The reply ended before this call did. It is answered with an error and never run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: serde_json::Value,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    /// The most tokens that the reply may have. It can be lowered between attempts.
    pub max_output: Option<&'a AtomicU64>,
}

impl<'a> Request<'a> {
    pub fn new(system: &'a str, tools: &'a [ToolSpec], messages: &'a [Message]) -> Self {
        Self { system, tools, messages, max_output: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    pub reply: Reply,
    pub stop: Stop,
    /// Why the provider stopped or declined, in its own words.
    pub stop_detail: Option<String>,
    /// `None` when the provider reported nothing.
    pub usage: Option<Usage>,
    /// What the provider says that it charged.
    pub cost_usd: Option<f64>,
    /// The provider's rate-limit headers, as `requests-remaining`, `tokens-reset` and the like.
    pub rate_limits: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// The model finished, with or without calls.
    Finished,
    /// It reached the output limit.
    Length,
    /// The provider declined or filtered the reply.
    Refused,
    /// The conversation and the reply together filled the context window.
    WindowFull,
    /// The provider paused a long reply, and goes on when asked.
    Paused,
    /// It ended for a reason that is not known to be success.
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// All input, the cached part included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_tokens: u64,
}

impl Completion {
    /// Why the reply is not whole, if it is not.
    pub fn shortfall(&self) -> Option<String> {
        let what = match self.stop {
            Stop::Finished => return None,
            Stop::Length => "the reply reached the model's output limit and was cut off",
            Stop::WindowFull => "the reply filled the model's context window and was cut off",
            Stop::Refused => "the provider declined to answer",
            Stop::Paused | Stop::Failed => "the provider stopped before the reply was finished",
        };
        let detail = self.stop_detail.as_ref().map(|detail| format!(" ({detail})"));
        Some(format!("{what}{}", detail.unwrap_or_default()))
    }
}

impl Reply {
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Claude's signatures hold only while all that came before them is unchanged. Thinking
    /// without one is never sent back.
    pub fn drop_bound_signatures(&mut self) {
        let is_bound = self.origin.contains("claude-");
        for block in self.blocks.iter_mut().filter(|_| is_bound) {
            if let Block::Reasoning { opaque, .. } = block {
                *opaque = None;
            }
        }
    }

    /// The size of what the model wrote.
    pub fn bytes(&self) -> usize {
        let size = |block: &Block| match block {
            Block::Text { text } | Block::Reasoning { text, .. } => text.len(),
            Block::Call(call) => call.name.len() + call.arguments.len(),
        };
        self.blocks.iter().map(size).sum()
    }

    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}
