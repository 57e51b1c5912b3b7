//! The tools that the model can call. A tool turns arguments into a request, and a permit's result
//! into text. It has no other way to reach a file, a process or the network.

#![forbid(clippy::disallowed_methods)]

mod ask;
mod bash;
mod delegate;
mod edit_file;
mod fetch;
mod glob;
mod grep;
mod job;
mod list_dir;
mod mcp;
mod parameters;
mod quarantine;
mod read_file;
mod skill;
mod tasks;
mod toolbox;
mod write_file;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use vouchsafe_broker::{Call, Found, Labelled, Refusal, Tap};
use vouchsafe_common::text::{clip, count};

pub use self::delegate::Delegator;
use self::parameters::Parameter;
pub use self::quarantine::Processor;
pub use self::toolbox::{Category, Entry, ToolState, Toolbox};
use crate::provider::ToolSpec;

/// Text for the model: `Ok` if the call did what was asked.
pub type Outcome = Result<Labelled<Result<String, String>>, Refusal>;

/// What the turn lends to a call.
pub struct Means<'a> {
    pub live: Tap<'a>,
    pub processor: &'a dyn Processor,
    pub delegator: &'a dyn Delegator,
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
    /// Alone, and subagents take turns at it, so that each change to the tree belongs to one call.
    InTurn,
}

/// A tool that is compiled in.
pub struct Definition {
    name: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    category: Category,
    order: Order,
    parse: fn(&str) -> serde_json::Result<Box<dyn Tool>>,
}

/// Those that every session starts with.
const BUILT_IN: [&Definition; 11] = [
    &read_file::TOOL,
    &write_file::TOOL,
    &edit_file::TOOL,
    &grep::TOOL,
    &glob::TOOL,
    &list_dir::TOOL,
    &bash::TOOL,
    &job::TOOL,
    &fetch::TOOL,
    &tasks::TOOL,
    &ask::TOOL,
];

fn parse<T: Tool + DeserializeOwned + 'static>(json: &str) -> serde_json::Result<Box<dyn Tool>> {
    Ok(Box::new(arguments::<T>(json)?))
}

fn arguments<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    // Through an object, because a derived `Deserialize` would also take an array.
    let object = serde_json::from_str(if json.trim().is_empty() { "{}" } else { json })?;
    serde_json::from_value(Value::Object(object))
}

impl Definition {
    fn entry(&'static self) -> Entry {
        Entry {
            recorded: self.name,
            spec: self.spec(),
            parameters: self.parameters,
            category: self.category,
            order: self.order,
            state: ToolState::Working,
            why: None,
            parse: Arc::new(|json| (self.parse)(json).map_err(|error| self.misused(&error))),
        }
    }

    fn misused(&self, error: &serde_json::Error) -> String {
        let names: Vec<_> = self.parameters.iter().map(|(name, ..)| *name).collect();
        let error = clip(&error.to_string(), 300);
        let names = names.join(", ");
        format!("Bad arguments: {error}. {} takes a JSON object with {names}.", self.name)
    }

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.name.to_owned(),
            description: self.description.to_owned(),
            parameters: parameters::schema(self.parameters),
        }
    }
}

/// Whether the tool is of any use where the broker allows only reading.
pub fn only_reads(entry: &Entry) -> bool {
    matches!(entry.category, Category::Read | Category::Conversation) || entry.recorded == "process"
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
