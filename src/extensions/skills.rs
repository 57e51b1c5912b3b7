//! Skills: know-how in a `SKILL.md`. The model is told each one's name and description, and fetches
//! the rest. A skill is text: it adds no command and grants nothing, whatever its fields say.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, DefinitionDir, Origin, skill_action};
use vouchsafe_policy::{Decision, Verdict};

use super::loaded::Problem;
use super::{Loaded, front_matter};
use crate::extensions::DefinitionFile;

const MAX_DESCRIPTION: usize = 1024;

#[derive(Clone, Debug)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub definition_dir: DefinitionDir,
    /// Its `SKILL.md`.
    pub path: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub description: String,
    pub origin: Origin,
    pub path: String,
}

#[derive(Deserialize)]
struct Fields {
    name: Option<String>,
    description: String,
}

pub(super) fn load(files: &[DefinitionFile]) -> Loaded<Skill> {
    Loaded::from_files(files, |file, text| vec![parse(file, text)], |skill| &skill.name)
}

/// A description is text for the model too.
pub(super) fn without_denied(mut skills: Loaded<Skill>, broker: &Broker) -> Loaded<Skill> {
    skills.items.retain(|skill| {
        let denial = Some(broker.prospect(skill_action(&skill.name)))
            .filter(|it| it.verdict == Verdict::Deny)
            .map(|Decision { rule, .. }| Problem {
                path: skill.path.to_string_lossy().into_owned(),
                why: format!("rule `{rule}` denies it"),
            });
        denial.map(|denial| skills.problems.push(denial)).is_none()
    });
    skills
}

fn parse(file: &DefinitionFile, text: &str) -> Result<Skill, String> {
    let (Fields { name, description }, _) = front_matter::parse(text)?;
    let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    if !(1..=MAX_DESCRIPTION).contains(&description.chars().count()) {
        return Err(format!("its description must have 1 to {MAX_DESCRIPTION} characters"));
    }
    let folder = || Some(file.path.parent()?.file_name()?.to_string_lossy().into_owned());
    let name = name.or_else(folder).unwrap_or_default();
    Ok(Skill {
        name,
        description,
        definition_dir: file.definition_dir.clone(),
        path: file.path.clone(),
    })
}

impl Skill {
    pub(super) fn summary(&self) -> Summary {
        Summary {
            name: self.name.clone(),
            description: self.description.clone(),
            origin: self.definition_dir.origin.clone(),
            path: self.path.to_string_lossy().into_owned(),
        }
    }
}
