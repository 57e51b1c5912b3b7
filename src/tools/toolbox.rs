//! Every tool of a session, with its state. Only one that is working is advertised or run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::Broker;
use vouchsafe_common::text::clip;

use super::parameters::{Parameter, unquote};
use super::{BUILT_IN, Order, Tool, delegate, mcp, quarantine, skill};
use crate::extensions::Extensions;
use crate::history::Logged;
use crate::provider::{ToolCall, ToolSpec};

/// Turns a call's arguments into a tool, or into what to tell the model is wrong with them.
pub type Parse = Arc<dyn Fn(&str) -> Result<Box<dyn Tool>, String> + Send + Sync>;

#[derive(Clone)]
pub struct Entry {
    /// Its name in the chain, which cannot be erased, and so never one that a server made up.
    pub recorded: &'static str,
    pub spec: ToolSpec,
    /// None, unless it is built in.
    pub(super) parameters: &'static [Parameter],
    pub category: Category,
    pub order: Order,
    pub state: ToolState,
    /// Why it is not working, and what would mend that.
    pub why: Option<String>,
    pub parse: Parse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    /// It only looks at what is within reach.
    Read,
    Write,
    Command,
    Network,
    Quarantine,
    Skill,
    Delegation,
    Mcp,
    /// It only speaks to the person.
    Conversation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolState {
    Working,
    Disabled,
    Unconfigured,
    Unhealthy,
    Quarantined,
    /// It is known, and comes into use by itself when there is something for it to act on.
    #[serde(rename = "Catalogued — Not available yet")]
    Catalogued,
}

impl Entry {
    /// In this state, unless it is out of use already.
    pub fn unless(self, fault: bool, state: ToolState, why: &str) -> Self {
        if fault && self.state == ToolState::Working {
            return Self { state, why: Some(why.to_owned()), ..self };
        }
        self
    }

    /// Disabled, if the person has switched it off in this session.
    pub fn unless_disabled_in(self, session: &Broker) -> Self {
        let log = session.log();
        let disabled = &log.state().disabled_tools;
        if disabled.contains(&self.spec.name) || disabled.contains(self.recorded) {
            let why = format!("The person ran /tools disable {}.", self.spec.name);
            return Self { state: ToolState::Disabled, why: Some(why), ..self };
        }
        self
    }
}

#[derive(Clone)]
pub struct Toolbox {
    pub entries: Vec<Entry>,
}

impl Toolbox {
    /// As things stand now.
    pub fn of(broker: &Broker, extensions: &Extensions) -> Self {
        let unquarantined = !broker.quarantines();
        let mut entries: Vec<_> = BUILT_IN.iter().map(|tool| tool.entry()).collect();
        entries.extend(quarantine::TOOLS.iter().map(|tool| {
            tool.entry().unless(unquarantined, ToolState::Unconfigured, quarantine::OFF)
        }));
        entries.push(skill::entry(extensions));
        entries.push(delegate::entry(broker));
        entries.extend(mcp::entries(&extensions.servers.statuses(broker)));
        Self { entries: entries.into_iter().map(|it| it.unless_disabled_in(broker)).collect() }
    }

    fn working(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.state == ToolState::Working)
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.working().map(|entry| entry.spec.clone()).collect()
    }

    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.spec.name == name)
    }

    /// What the chain calls the tool of this call.
    pub fn recorded(&self, call: &ToolCall) -> &'static str {
        self.find(&call.name).map_or("unknown", |entry| entry.recorded)
    }

    /// The call as its tool will take it. Hooks are shown this one, so that quoting hides nothing.
    pub fn as_meant(&self, call: &ToolCall) -> ToolCall {
        let parameters = self.find(&call.name).map_or(&[][..], |entry| entry.parameters);
        let mut arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        if !unquote(parameters, &mut arguments) {
            return call.clone();
        }
        ToolCall { arguments: arguments.to_string(), ..call.clone() }
    }

    /// The call's tool with its arguments, or what to tell the model is wrong with it. The person may
    /// have switched it off in `session` since it was advertised.
    pub fn prepare(&self, call: &ToolCall, session: &Broker) -> Result<Box<dyn Tool>, String> {
        let name = clip(&call.name, 64);
        match &self.find(&call.name).map(|it| it.clone().unless_disabled_in(session)) {
            None => {
                let known: Vec<_> = self.working().map(|entry| entry.spec.name.as_str()).collect();
                Err(format!("There is no tool `{name}`. The tools are: {}.", known.join(", ")))
            }
            Some(Entry { state, why, .. }) if *state != ToolState::Working => Err(format!(
                "There is no tool `{name}` for now. {}",
                why.as_deref().unwrap_or_default()
            )),
            Some(_) if call.cut_off => {
                Err("Not run: your reply was cut off inside this call. Send less at once.".into())
            }
            Some(entry) => (entry.parse)(&call.arguments),
        }
    }
}
