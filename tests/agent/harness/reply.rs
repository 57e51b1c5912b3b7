//! What the scripted model can answer, and how each answer looks on the wire.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Chat,
    Messages,
    Responses,
}

impl Wire {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Messages, Self::Responses];
}

#[derive(Clone, Debug)]
pub struct Call {
    pub name: String,
    /// As text, so that it need not be JSON.
    pub arguments: String,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Message {
        text: String,
        calls: Vec<Call>,
    },
    /// Any status and body.
    Raw(u16, String),
    /// The reply without the events that end it, and then a closed connection.
    Broken(Box<Reply>),
    /// The reply without the events that end it, and then silence until the client leaves.
    Stalled(Box<Reply>),
    /// The reply, once the test has come to the barrier too.
    Held(Box<Reply>, Arc<Barrier>),
}

pub fn say(text: &str) -> Reply {
    Reply::Message { text: text.to_owned(), calls: Vec::new() }
}

pub fn call(name: &str, arguments: impl ToString) -> Reply {
    let call = Call { name: name.to_owned(), arguments: arguments.to_string() };
    Reply::Message { text: String::new(), calls: vec![call] }
}

pub fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

pub fn background(command: &str) -> Reply {
    call("bash", json!({ "command": command, "background": true }))
}

pub fn read(path: &str) -> Reply {
    call("read_file", json!({ "path": path }))
}

pub fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": content }))
}

pub fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("edit_file", json!({ "path": path, "old_string": old, "new_string": new }))
}

pub fn grep(pattern: &str, path: &str) -> Reply {
    call("grep", json!({ "pattern": pattern, "path": path }))
}

pub fn glob(pattern: &str, path: &str) -> Reply {
    call("glob", json!({ "pattern": pattern, "path": path }))
}

pub fn list(path: &str) -> Reply {
    call("list_dir", json!({ "path": path }))
}

impl Reply {
    /// One reply with the text and calls of all of these.
    pub fn together(replies: impl IntoIterator<Item = Self>) -> Self {
        let (mut all_text, mut all_calls) = (String::new(), Vec::new());
        for reply in replies {
            let Self::Message { text, calls } = reply else { panic!("{reply:?} is no message") };
            all_text += &text;
            all_calls.extend(calls);
        }
        Self::Message { text: all_text, calls: all_calls }
    }

    pub fn broken(self) -> Self {
        Self::Broken(Box::new(self))
    }

    pub fn stalled(self) -> Self {
        Self::Stalled(Box::new(self))
    }

    pub fn held(self) -> (Self, Arc<Barrier>) {
        let barrier = Arc::new(Barrier::new(2));
        (Self::Held(Box::new(self), Arc::clone(&barrier)), barrier)
    }

    /// The body's content and its ending. `serial` keeps the ids of different replies' calls apart.
    pub(super) fn body(&self, wire: Wire, serial: usize) -> (String, String) {
        match (self, wire) {
            (Self::Held(reply, _), _) => reply.body(wire, serial),
            (Self::Raw(_, body), _) => (body.clone(), String::new()),
            (Self::Broken(whole) | Self::Stalled(whole), _) => {
                (whole.body(wire, serial).0, String::new())
            }
            (Self::Message { text, calls }, Wire::Chat) => chat(text, calls, serial),
            (Self::Message { text, calls }, Wire::Messages) => messages(text, calls, serial),
            (Self::Message { text, calls }, Wire::Responses) => {
                super::responses::stream(text, calls, serial)
            }
        }
    }
}

/// Real servers send text in pieces.
pub(super) fn halves(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|half| !half.is_empty())
}

fn chat(text: &str, calls: &[Call], serial: usize) -> (String, String) {
    let mut deltas: Vec<_> = halves(text).map(|half| json!({ "content": half })).collect();
    for (index, Call { name, arguments }) in calls.iter().enumerate() {
        let id = format!("call_{serial}_{index}");
        let start = json!({ "index": index, "id": id, "function": { "name": name } });
        let rest = halves(arguments)
            .map(|half| json!({ "index": index, "function": { "arguments": half } }));
        deltas.extend([start].into_iter().chain(rest).map(|it| json!({ "tool_calls": [it] })));
    }
    let event = |delta| format!("data: {}\n\n", json!({ "choices": [{ "delta": delta }] }));
    let reason = if calls.is_empty() { "stop" } else { "tool_calls" };
    let last = json!({
        "choices": [{ "delta": {}, "finish_reason": reason }],
        "usage": { "prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS },
    });
    (deltas.iter().map(event).collect(), format!("data: {last}\n\ndata: [DONE]\n\n"))
}

fn messages(text: &str, calls: &[Call], serial: usize) -> (String, String) {
    let event = |kind: &str, mut data: Value| {
        data["type"] = kind.into();
        format!("event: {kind}\ndata: {data}\n\n")
    };
    let spoken = (json!({ "type": "text", "text": "" }), "text_delta", "text", text);
    let called = calls.iter().enumerate().map(|(index, Call { name, arguments })| {
        let id = format!("call_{serial}_{index}");
        let block = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
        (block, "input_json_delta", "partial_json", arguments.as_str())
    });
    let usage = json!({ "input_tokens": INPUT_TOKENS });
    let mut body = event("message_start", json!({ "message": { "usage": usage } }));
    let blocks = (!text.is_empty()).then_some(spoken).into_iter().chain(called);
    for (index, (block, kind, field, content)) in blocks.enumerate() {
        body += &event("content_block_start", json!({ "index": index, "content_block": block }));
        for half in halves(content) {
            let delta = json!({ "type": kind, field: half });
            body += &event("content_block_delta", json!({ "index": index, "delta": delta }));
        }
        body += &event("content_block_stop", json!({ "index": index }));
    }
    let reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    let last =
        json!({ "delta": { "stop_reason": reason }, "usage": { "output_tokens": OUTPUT_TOKENS } });
    (body, event("message_delta", last) + &event("message_stop", json!({})))
}

/// The usage that every reply reports.
pub(super) const INPUT_TOKENS: u64 = 20_000;
pub(super) const OUTPUT_TOKENS: u64 = 10;
