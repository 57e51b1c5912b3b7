//! Every kind of extension in one shape, for `/extensions` and for the review of a plugin.

use std::fmt;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, DefinitionDir, ExtensionProcess, Origin};
use vouchsafe_common::text::token;
use vouchsafe_policy::Decision;

use super::plugins::Plugin;
use super::{Kind, Loaded, Report, hooks, mcp, skills};
use crate::history::Logged;

/// The fields of a server whose values may hold a token.
const TARGET: &str = "runs or connects to";
const SETTING: &str = "with";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    /// `KIND/NAME`.
    pub id: String,
    pub origin: Origin,
    /// `None` in a review, where nothing is loaded yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    pub definition: Vec<Field>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub value: String,
}

impl fmt::Display for Field {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{}: {}", self.name, self.value)
    }
}

impl Item {
    fn new(kind: &str, name: &str, origin: &Origin) -> Self {
        let id = format!("{kind}/{}", name.to_ascii_lowercase());
        Self { id, origin: origin.clone(), state: None, definition: Vec::new() }
    }

    /// One field for each value.
    fn with<T: ToString>(mut self, name: &str, values: impl IntoIterator<Item = T>) -> Self {
        let field = |value: T| Field { name: name.to_owned(), value: value.to_string() };
        self.definition.extend(values.into_iter().map(field));
        self
    }

    /// A person's own file, or their project's, may hold a token of no known shape.
    pub fn hide_values(&mut self) {
        for Field { name, value } in &mut self.definition {
            let mark = match &self.origin {
                Origin::Plugin(_) => continue,
                _ if name == SETTING => '=',
                _ if value.starts_with("http") && name == TARGET => '?',
                _ => continue,
            };
            if let Some(at) = value.find(mark) {
                value.replace_range(at + 1.., "…");
            }
        }
    }

    fn in_state(self, state: &str) -> Self {
        Self { state: Some(state.to_owned()), ..self }
    }
}

/// What a session has.
pub fn of(report: &Report) -> Loaded<Item> {
    joined([
        report.servers.map(|it| {
            let item = server(&it.name, &it.origin, &it.target, [&it.settings, &it.grants]);
            item.with("results", [it.trust]).with("file", [&it.path]).in_state(&token(&it.state))
        }),
        report.skills.map(|it| skill(it).with("file", [&it.path]).in_state("offered")),
        report.hooks.map(|it| hook(it).in_state(&token(&it.state)).with("not active", &it.why)),
        report.agents.map(|it| agent(it).in_state("defined")),
        report.plugins.map(plugin),
    ])
}

/// What one definition directory would add. Reading it starts nothing.
pub(super) fn in_definition_dir(definition_dir: &DefinitionDir, broker: &Broker) -> Loaded<Item> {
    let files = |kind: Kind| kind.files(std::slice::from_ref(definition_dir), broker);
    joined([
        mcp::load(&files(Kind::Servers)).map(|it| {
            server(&it.name, &definition_dir.origin, &it.target(), [&it.settings(), &it.asks()])
        }),
        skills::load(&files(Kind::Skills)).map(|it| skill(&it.summary())),
        hooks::load(&files(Kind::Hooks)).map(|it| hook(&it.summary())),
        super::agents::load(&files(Kind::Agents)).map(agent),
    ])
}

/// The id of each program in a definition directory, and what would be decided if it started now.
pub(super) fn prospects(
    definition_dir: &DefinitionDir,
    broker: &Broker,
) -> Vec<(String, Result<Decision, String>)> {
    let files = |kind: Kind| kind.files(std::slice::from_ref(definition_dir), broker);
    let ground = broker.log().state().authority.ground.clone();
    let servers = mcp::load(&files(Kind::Servers)).items.into_iter().filter(|it| !it.disabled);
    let servers = servers
        .map(|it| (format!("server/{}", it.name), it.foreseen([&ground.workspace, &ground.home])));
    let hooks = hooks::load(&files(Kind::Hooks)).items.into_iter();
    let hooks = hooks.map(|it| (it.process.name.clone(), Ok(it.process)));
    let judge = |process: ExtensionProcess| match broker.process_prospect(&process) {
        Ok((decision, _)) => Ok(decision),
        Err(why) => Err(why.to_string()),
    };
    servers.chain(hooks).map(|(id, process)| (id, process.and_then(judge))).collect()
}

fn joined(kinds: impl IntoIterator<Item = Loaded<Item>>) -> Loaded<Item> {
    kinds.into_iter().fold(Loaded::default(), |mut all, kind| {
        all.items.extend(kind.items);
        all.problems.extend(kind.problems);
        all
    })
}

fn server(name: &str, origin: &Origin, target: &str, [settings, grants]: [&[String]; 2]) -> Item {
    let item = Item::new("server", name, origin).with(TARGET, [target]);
    item.with(SETTING, settings).with("grant", grants)
}

fn skill(it: &skills::Summary) -> Item {
    Item::new("skill", &it.name, &it.origin).with("the model is told", [&it.description])
}

fn hook(it: &hooks::Summary) -> Item {
    Item::new("hook", &it.name, &it.origin)
        .with("when", [it.when()])
        .with("runs", [&it.command])
        .with("is told", [it.event.told()])
        .with("grant", &it.grants)
        .with("variable", &it.variables)
}

fn agent(crate::history::Agent { facts, text }: &crate::history::Agent) -> Item {
    Item::new("agent", &facts.name, facts.origin.as_ref().unwrap_or(&Origin::User))
        .with("the model is told", text.iter().map(|it| &it.description))
        .with("tools", [&facts.limits])
}

fn plugin(Plugin { pin, state, why, path }: &Plugin) -> Item {
    Item::new("plugin", &pin.name, &Origin::User)
        .in_state(&token(state))
        .with("not loaded", why)
        .with("version", &pin.version)
        .with("description", &pin.description)
        .with("source", [&pin.source])
        .with("commit", &pin.commit)
        .with("marketplace", &pin.marketplace)
        .with("digest", [pin.digest])
        .with("copy", [path])
}
