//! `tools`: every tool with its state. Only one that is `working` can be called.

use std::fmt;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::now;
use vouchsafe_common::text::{Inert, clip};
use vouchsafe_policy::{
    Action, Authority, Capability, CommandFacts, FileFacts, Request, Rule, Verdict, decide,
};

use super::{row, token};
use crate::history::State;
use crate::tools::{Category, Entry, ToolState, Toolbox};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tools {
    pub tools: Vec<Tool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    pub id: String,
    pub category: Category,
    pub modality: Modality,
    pub state: ToolState,
    /// What a call of it takes, as things stand.
    pub needs: String,
    /// Why it is not working, or the rule that would deny each of its calls.
    pub diagnosis: Option<String>,
    pub description: String,
    pub parameters: serde_json::Value,
}

/// What a tool gives the model.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Modality {
    Text,
}

impl Tools {
    pub(crate) fn of(toolbox: Toolbox, session: &State) -> Self {
        Self { tools: toolbox.entries.into_iter().map(|it| Tool::of(it, session)).collect() }
    }

    pub fn find(&self, id: &str) -> Option<&Tool> {
        let exact = self.tools.iter().find(|tool| tool.id == id);
        exact.or_else(|| self.tools.iter().find(|tool| tool.id.eq_ignore_ascii_case(id)))
    }

    /// Those that hold every word in their id, category, state, description or parameters.
    pub fn matching(mut self, query: &str) -> Self {
        let query = query.to_lowercase();
        self.tools.retain(|tool| {
            let text = format!(
                "{} {} {}",
                tool.heading(),
                tool.description,
                tool.parameters["properties"]
            )
            .to_lowercase();
            query.split_whitespace().all(|word| text.contains(word))
        });
        self
    }
}

impl Tool {
    fn of(entry: Entry, session: &State) -> Self {
        // The broker refuses these calls itself, so that each refusal is on record with its cause.
        let unconfined = session.confinement.as_ref().and_then(|it| it.problem.as_deref());
        let runs = entry.category == Category::Command;
        let entry = entry.unless(
            runs && unconfined.is_some(),
            ToolState::Unhealthy,
            &format!("The sandbox does not work: {}", unconfined.unwrap_or_default()),
        );
        let whole = capability(entry.category).map(Rule::whole);
        let mut denials = session.authority.policy.rules(Verdict::Deny);
        let denial =
            denials.find(|(_, rule)| Some(*rule) == whole.as_ref()).map(|(layer, rule)| {
                format!("Rule `{rule}` of the {} policy denies each of its calls.", layer.kind)
            });
        let Entry { spec, category, state, why, .. } = entry;
        Self {
            id: spec.name,
            category,
            modality: Modality::Text,
            needs: needs(category, &session.authority),
            state,
            diagnosis: why.or(denial),
            description: spec.description,
            parameters: spec.parameters,
        }
    }

    pub fn heading(&self) -> String {
        let Self { id, category, modality, state, needs, .. } = self;
        let id = Inert::line(id).to_string();
        let [category, modality, state] = [token(category), token(modality), token(state)];
        format!("{id:<19} {category:<12} {modality:<5} {state:<12} needs {needs}")
    }

    /// One line on how it stands.
    pub fn diagnose(&self) -> String {
        let why = self.diagnosis.as_deref().unwrap_or_default();
        format!("{}: {}. {}", self.id, token(&self.state), clip(why, 600)).trim_end().to_owned()
    }
}

fn capability(category: Category) -> Option<Capability> {
    match category {
        Category::Read => Some(Capability::Read),
        Category::Write => Some(Capability::Write),
        Category::Command => Some(Capability::Command),
        Category::Network => Some(Capability::Net),
        Category::Skill | Category::Delegation | Category::Mcp => Some(Capability::Extension),
        Category::Quarantine | Category::Conversation => None,
    }
}

/// The capability, and what the rules say of an ordinary use of it in the workspace.
fn needs(category: Category, authority: &Authority) -> String {
    let file = || FileFacts::by_name(authority.ground.workspace.clone());
    let (what, action) = match category {
        Category::Read => ("read", Action::Read(file())),
        Category::Write => ("write", Action::Write(file())),
        Category::Command => ("command, in the sandbox", Action::Command(CommandFacts::default())),
        Category::Network => return "net, for its host".to_owned(),
        Category::Mcp => return "extension, and its server running".to_owned(),
        Category::Skill => return "a skill".to_owned(),
        Category::Delegation => return "a model".to_owned(),
        Category::Quarantine => return "quarantine".to_owned(),
        Category::Conversation => return "a person".to_owned(),
    };
    let verdict = decide(authority, &Request::new(now(), "", action)).verdict;
    format!("{what} ({verdict})")
}

impl fmt::Display for Tools {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tools.is_empty() {
            writeln!(to, "No tool matches.")?;
        }
        self.tools.iter().try_for_each(|tool| writeln!(to, "{}", tool.heading()))
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Id", [&self.id])?;
        row(to, "Category", [token(&self.category)])?;
        row(to, "Modality", [token(&self.modality)])?;
        row(to, "State", [token(&self.state)])?;
        row(to, "Needs", [&self.needs])?;
        row(to, "Diagnosis", &self.diagnosis)?;
        row(to, "Description", self.description.lines())?;
        let required = self.parameters["required"].as_array().cloned().unwrap_or_default();
        let properties = self.parameters["properties"].as_object().into_iter().flatten();
        let parameter = |(name, schema): (&String, &serde_json::Value)| {
            let optional = if required.iter().any(|it| it == name) { "" } else { ", optional" };
            let [kind, about] = ["type", "description"].map(|key| schema[key].as_str());
            format!("{name} ({}{optional}) {}", kind.unwrap_or("any"), about.unwrap_or_default())
        };
        row(to, "Parameters", properties.map(parameter))
    }
}
