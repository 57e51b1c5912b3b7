//! The tools of MCP servers, and the one that asks for those of a server with no pin.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};
use vouchsafe_broker::redact::refuse_placeholder;
use vouchsafe_broker::{Labelled, SERVER_TOOL};
use vouchsafe_common::text::{clip, count};

use super::parameters::Kind;
use super::{Call, Category, Definition, Entry, Means, Order, Outcome, Refusal, Tool, ToolState};
use crate::extensions::mcp::{Hosting, Server, ServerStatus, State};
use crate::mcp_client::Described;
use crate::provider::ToolSpec;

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
    let entry = |(tool, Described { description, input_schema }): (&String, &Described)| {
        let about = instructions.take().map(|it| format!("\n\nAbout all of {name}'s tools:\n{it}"));
        let spec = ToolSpec {
            name: status.tool_id(tool),
            description: format!("{description}{}", about.unwrap_or_default()),
            parameters: input_schema.clone(),
        };
        let server = Arc::clone(server);
        let tool = tool.clone();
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
    pin.catalog.tools.iter().map(entry).collect()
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
            count(catalog.tools.len(), "tool")
        ))))
    }
}

impl Tool for Use {
    fn summary(&self) -> String {
        let arguments = serde_json::to_string(&self.arguments).unwrap_or_default();
        format!("{} {} {arguments}", self.server.definition.name, self.tool)
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        Ok(self.server.call(call, &self.tool, self.arguments)?.map(|result| report(&result?)))
    }
}

fn report(result: &Value) -> Result<String, String> {
    let blocks = result["content"].as_array().map(Vec::as_slice);
    let text = match (blocks, result.get("structuredContent")) {
        (None | Some([]), Some(structured)) => structured.to_string(),
        (Some([]), None) => "[No content]".to_owned(),
        (Some(blocks), _) => blocks.iter().map(block).collect::<Vec<_>>().join("\n"),
        (None, None) => return Err("The server's answer is no result of a tool.".to_owned()),
    };
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

fn block(block: &Value) -> String {
    let resource = block.get("resource").unwrap_or(block);
    let field = |name| resource[name].as_str();
    match (field("text"), field("uri")) {
        (Some(text), None) => text.to_owned(),
        (Some(text), Some(uri)) => format!("[{uri}]\n{text}"),
        (None, Some(uri)) => {
            format!("[A link to {uri}] {}", field("description").unwrap_or_default())
        }
        (None, None) => {
            format!("[{} is left out: only text is shown]", field("mimeType").unwrap_or("A part"))
        }
    }
}
