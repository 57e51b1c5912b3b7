//! The tools that the model can call. A tool turns arguments into a request, and a permit's result
//! into text. It has no other way to reach a file, a process or the network.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod bash;
mod edit_file;
mod fetch;
mod glob;
mod grep;
mod job;
mod list_dir;
mod quarantine;
mod read_file;
mod write_file;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::quarantine::Processor;
use crate::broker::{Call, Found, Labelled, Refusal, Tap};
use crate::provider::{ToolCall, ToolSpec};
use crate::text::{clip, count};

/// Text for the model: `Ok` if the call did what was asked.
pub type Outcome = Result<Labelled<Result<String, String>>, Refusal>;

/// What the turn lends to a call.
pub struct Means<'a> {
    pub live: Tap<'a>,
    pub processor: &'a dyn Processor,
}

/// A tool's parsed arguments.
pub trait Tool: Send {
    /// What the call is about, for the person and the journal.
    fn summary(&self) -> String;
    fn run(self: Box<Self>, call: &Call<'_>, means: Means<'_>) -> Outcome;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// It changes nothing, so it may run beside its neighbours.
    Concurrent,
    Alone,
}

pub struct Definition {
    pub name: &'static str,
    description: &'static str,
    /// Name, JSON type and description. A name that ends in `?` is optional.
    parameters: &'static [(&'static str, &'static str, &'static str)],
    pub order: Order,
    parse: fn(&str) -> serde_json::Result<Box<dyn Tool>>,
}

const TOOLS: [&Definition; 9] = [
    &read_file::TOOL,
    &write_file::TOOL,
    &edit_file::TOOL,
    &grep::TOOL,
    &glob::TOOL,
    &list_dir::TOOL,
    &bash::TOOL,
    &fetch::TOOL,
    &job::TOOL,
];

fn parse<T: Tool + DeserializeOwned + 'static>(json: &str) -> serde_json::Result<Box<dyn Tool>> {
    // Through an object, because a derived `Deserialize` would also take an array.
    let object = serde_json::from_str(if json.trim().is_empty() { "{}" } else { json })?;
    Ok(Box::new(serde_json::from_value::<T>(Value::Object(object))?))
}

pub fn find(name: &str) -> Option<&'static Definition> {
    all(true).find(|tool| tool.name == name)
}

fn all(quarantine: bool) -> impl Iterator<Item = &'static Definition> {
    TOOLS.into_iter().chain(quarantine::TOOLS.into_iter().filter(move |_| quarantine))
}

/// The call's tool with its arguments, or what to tell the model is wrong with it.
pub fn prepare(call: &ToolCall, quarantine: bool) -> Result<Box<dyn Tool>, String> {
    let Some(tool) = all(quarantine).find(|tool| tool.name == call.name) else {
        let known: Vec<_> = all(quarantine).map(|tool| tool.name).collect();
        let (name, known) = (clip(&call.name, 64), known.join(", "));
        return Err(format!("There is no tool `{name}`. The tools are: {known}."));
    };
    if call.cut_off {
        return Err("Not run: your reply was cut off inside this call. Send less at once.".into());
    }
    (tool.parse)(&call.arguments).map_err(|error| {
        let names: Vec<_> = tool.parameters.iter().map(|(name, ..)| *name).collect();
        let (error, names) = (clip(&error.to_string(), 300), names.join(", "));
        format!("Bad arguments: {error}. {} takes a JSON object with {names}.", tool.name)
    })
}

/// The job tool is advertised only once there is a job.
pub fn specs(has_jobs: bool, quarantine: bool) -> Vec<ToolSpec> {
    let spec = |tool: &Definition| {
        let properties = tool.parameters.iter().map(|(name, kind, description)| {
            let mut schema = json!({"type": kind, "description": description});
            if *kind == "array" {
                schema["items"] = json!({"type": "string"});
            }
            (name.trim_end_matches('?').to_owned(), schema)
        });
        let names = tool.parameters.iter().map(|(name, ..)| *name);
        ToolSpec {
            name: tool.name.to_owned(),
            description: tool.description.to_owned(),
            parameters: json!({
                "type": "object",
                "properties": properties.collect::<serde_json::Map<_, _>>(),
                "required": names.filter(|name| !name.ends_with('?')).collect::<Vec<_>>(),
            }),
        }
    };
    all(quarantine).filter(|tool| has_jobs || tool.name != job::TOOL.name).map(spec).collect()
}

/// Whether the tool is of any use where the broker allows only reading.
pub fn only_reads(spec: &ToolSpec) -> bool {
    let readers = [&read_file::TOOL, &grep::TOOL, &glob::TOOL, &list_dir::TOOL];
    spec.name == "process" || readers.iter().any(|tool| tool.name == spec.name)
}

/// Says what a search left out.
fn omissions<T>(found: &Found<T>) -> String {
    let mut notes = String::new();
    if found.withheld > 0 {
        notes +=
            &format!("[{} not searched: secret, or under a rule]\n", count(found.withheld, "path"));
    }
    if found.unreadable > 0 {
        notes += &format!("[{} could not be opened]\n", count(found.unreadable, "path"));
    }
    if found.incomplete {
        notes += "[The tree is too large or deep to search whole; name a narrower path]\n";
    }
    notes
}
