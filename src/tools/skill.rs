//! Fetches a skill, or one of the files beside it.

use std::sync::Arc;

use serde::Deserialize;
use vouchsafe_common::text::clip;

use super::parameters::Kind;
use super::{Call, Category, Definition, Entry, Means, Order, Outcome, Refusal, Tool, ToolState};
use crate::extensions::Extensions;
use crate::extensions::skills::Skill;

const TOOL: Definition = Definition {
    name: "skill",
    description: "Get the instructions of a skill. Do so before a task that one of these is for:",
    parameters: &[
        ("name", Kind::Text, "The skill"),
        ("file?", Kind::Text, "A file that its instructions name, in place of the instructions"),
    ],
    category: Category::Skill,
    order: Order::Concurrent,
    parse: super::parse::<Fetch>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fetch {
    name: String,
    file: Option<String>,
    #[serde(skip)]
    skills: Arc<Vec<Skill>>,
}

pub fn entry(extensions: &Extensions) -> Entry {
    let mut entry = TOOL.entry();
    let skills = Arc::new(extensions.skills());
    for Skill { name, description, .. } in skills.iter() {
        entry.spec.description += &format!("\n- {name}: {description}");
    }
    let none = skills.is_empty();
    entry.parse = Arc::new(move |json| {
        let fetch = super::arguments(json).map_err(|error| TOOL.misused(&error))?;
        Ok(Box::new(Fetch { skills: Arc::clone(&skills), ..fetch }))
    });
    entry.unless(none, ToolState::Unconfigured, "There is no skill. /skills says where they go.")
}

impl Tool for Fetch {
    fn summary(&self) -> String {
        format!("{} {}", self.name, self.file.as_deref().unwrap_or_default()).trim_end().to_owned()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let skill = self.skills.iter().find(|it| it.name.eq_ignore_ascii_case(&self.name));
        let unknown = || Refusal::Invalid(format!("There is no skill `{}`.", clip(&self.name, 64)));
        let Skill { name, definition_dir, path, .. } = skill.ok_or_else(unknown)?;
        let file = self.file.as_deref().filter(|it| !it.is_empty());
        Ok(call.skill(name, definition_dir, path, file)?.read()?.map(Ok))
    }
}
