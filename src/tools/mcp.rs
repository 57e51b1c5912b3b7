//! The tools of MCP servers, and the one that asks for those of a server with no pin.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Map, Value};
use vouchsafe_broker::redact::refuse_placeholder;
use vouchsafe_broker::{Labelled, SERVER_TOOL};
use vouchsafe_common::text::{clip, count};

use super::parameters::Kind;
use super::{Call, Category, Definition, Entry, Means, Order, Outcome, Refusal, Tool, ToolState};
use crate::extensions::mcp::{Hosting, Server, ServerStatus, State};
use crate::mcp_client::Described;
use crate::provider::{ImageFacts, ToolSpec};

const MAX_ARGUMENTS: usize = 1 << 20;

const CONNECT: Definition = Definition {
    name: "mcp_connect",
    description: "Get the tools of an MCP server that the person has set up. They are asked first. \
        Use it when a task may need one of these:",
    parameters: &[("server", Kind::Text, "The server")],
    category: Category::Mcp,
    order: Order::Alone,
    parse: super::parse::<Connect>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Connect {
    server: String,
    #[serde(skip)]
    waiting: Vec<Arc<Server>>,
}

struct Use {
    server: Arc<Server>,
    tool: String,
    arguments: Map<String, Value>,
}

pub fn entries(servers: &[ServerStatus]) -> Vec<Entry> {
    let connect = (!servers.is_empty()).then(|| connect(servers));
    connect.into_iter().chain(servers.iter().flat_map(of_server)).collect()
}

fn connect(servers: &[ServerStatus]) -> Entry {
    let waiting = servers.iter().filter(|it| matches!(it.state, State::New | State::Changed));
    let waiting: Vec<_> = waiting.map(|it| Arc::clone(&it.server)).collect();
    let mut entry = CONNECT.entry();
    let none = waiting.is_empty();
    for server in &waiting {
        entry.spec.description += &format!("\n- {}", server.definition.name);
    }
    entry.parse = Arc::new(move |json| {
        let connect = super::arguments(json).map_err(|error| CONNECT.misused(&error))?;
        Ok(Box::new(Connect { waiting: waiting.clone(), ..connect }))
    });
    entry.unless(none, ToolState::Catalogued, "No MCP server is waiting to be connected.")
}

fn of_server(status: &ServerStatus) -> Vec<Entry> {
    let ServerStatus { server, state, pin: Some(pin) } = status else { return Vec::new() };
    let name = &server.definition.name;
    let tool_state = match state {
        State::Ready | State::Running => ToolState::Working,
        State::New | State::Changed | State::Unconfigured => ToolState::Unconfigured,
        State::Stopped | State::Disabled | State::CrowdedOut => ToolState::Disabled,
        State::Unhealthy => ToolState::Unhealthy,
        State::Quarantined => ToolState::Quarantined,
    };
    let mut instructions = Some(&pin.catalog.instructions).filter(|it| !it.is_empty());
    let entry = |(tool, Described { description, input_schema }): (&str, &Described)| {
        let about = instructions.take().map(|it| format!("\n\nAbout all of {name}'s tools:\n{it}"));
        let spec = ToolSpec {
            name: status.tool_id(tool),
            description: format!("{description}{}", about.unwrap_or_default()),
            parameters: input_schema.clone(),
        };
        let server = Arc::clone(server);
        let tool = tool.to_owned();
        Entry {
            recorded: SERVER_TOOL,
            spec,
            parameters: &[],
            category: Category::Mcp,
            order: Order::Alone,
            state: tool_state,
            why: (tool_state != ToolState::Working).then(|| state.advice(name)),
            parse: Arc::new(move |json| {
                let server = Arc::clone(&server);
                let tool = tool.clone();
                Ok(Box::new(Use { server, tool, arguments: arguments(json)? }))
            }),
        }
    };
    pin.catalog.offered().map(entry).collect()
}

fn arguments(json: &str) -> Result<Map<String, Value>, String> {
    if json.len() > MAX_ARGUMENTS {
        return Err(format!("Bad arguments: they may have {} MiB at most.", MAX_ARGUMENTS >> 20));
    }
    refuse_placeholder(json).map_err(|stray| format!("Not sent: {stray}."))?;
    super::arguments(json)
        .map_err(|error| format!("Bad arguments: {}.", clip(&error.to_string(), 300)))
}

impl Tool for Connect {
    fn summary(&self) -> String {
        clip(&self.server, 64)
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let named = |it: &&Arc<Server>| it.definition.name.eq_ignore_ascii_case(&self.server);
        let unknown = || Refusal::Invalid(format!("No server `{}` is waiting.", self.summary()));
        let (_, catalog) = self
            .waiting
            .iter()
            .find(named)
            .ok_or_else(unknown)?
            .ready(Hosting { broker: call.broker(), cancel: call.cancel() })?;
        Ok(Labelled::own(Ok(format!(
            "Connected. You now have its {}.",
            count(catalog.offered().count(), "tool")
        ))))
    }
}

impl Tool for Use {
    fn summary(&self) -> String {
        let arguments = serde_json::to_string(&self.arguments).unwrap_or_default();
        format!("{} {} {arguments}", self.server.definition.name, self.tool)
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let result = self.server.call(call, &self.tool, self.arguments)?;
        // A mask would break an image that holds a secret, so that one is left out.
        let is_clean = |picture: &Picture| !call.broker().masker().finds(&picture.bytes);
        let picture = result.examine(|result| Picture::first_in(result.as_ref().ok()?));
        let picture = picture.filter(is_clean);
        let text =
            result.examine(|it| report(it.as_ref().map_err(Clone::clone)?, picture.as_ref()));
        Ok(match (text, picture) {
            (Ok(text), Some(picture)) => result.map(|_| picture.bytes).into_picture(text),
            (text, _) => result.map(|_| text),
        })
    }
}

/// An image in a result. A result can show the model one.
struct Picture {
    block: usize,
    facts: ImageFacts,
    bytes: Vec<u8>,
}

impl Picture {
    fn first_in(result: &Value) -> Option<Self> {
        let blocks = result["content"].as_array().filter(|_| result["isError"] != true)?;
        blocks.iter().enumerate().find_map(|(block, value)| {
            let value = value.get("resource").unwrap_or(value);
            let bytes =
                BASE64_STANDARD.decode(value.get("data").or(value.get("blob"))?.as_str()?).ok()?;
            Some(Self { block, facts: ImageFacts::of(&bytes).ok()??, bytes })
        })
    }
}

fn report(result: &Value, picture: Option<&Picture>) -> Result<String, String> {
    let blocks = result["content"].as_array();
    let structured = result.get("structuredContent").filter(|it| !it.is_null());
    if blocks.is_none() && structured.is_none() {
        return Err("The server's answer is no result of a tool.".to_owned());
    }
    let shown = |(index, value)| match picture {
        Some(picture) if picture.block == index => format!("[{}]", picture.facts),
        _ => block(value),
    };
    let mut parts: Vec<_> = blocks.into_iter().flatten().enumerate().map(shown).collect();
    // Most servers repeat it as text, and some only describe it.
    let repeats = |it: &Value, part: &String| part.parse::<Value>().is_ok_and(|json| json == *it);
    let structured = structured.filter(|it| !parts.iter().any(|part| repeats(it, part)));
    parts.extend(structured.map(|it| format!("{it:#}")));
    let text = if parts.is_empty() { "[No content]".to_owned() } else { parts.join("\n") };
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

fn block(block: &Value) -> String {
    let resource = block.get("resource").unwrap_or(block);
    let field = |name| resource[name].as_str();
    match (field("text"), field("uri")) {
        (Some(text), None) => text.to_owned(),
        (Some(text), Some(uri)) => format!("[{uri}]\n{text}"),
        (None, Some(uri)) if field("blob").is_none() => {
            format!("[A link to {uri}] {}", field("description").unwrap_or_default())
        }
        (None, _) => {
            let kind = field("mimeType").unwrap_or("A part");
            format!("[{kind} is left out: only text and one image are shown]")
        }
    }
}
