//! Reading a definition for the model, as a skill is. The user's lie out of every other tool's reach.

use std::path::{Path, PathBuf};

use vouchsafe_common::paths::resolve;
use vouchsafe_policy::{Action, Capability, Verdict, is_secret};

use super::definitions::DefinitionDir;
use crate::gate::call::Call;
use crate::gate::permit::Permit;
use crate::labelled::Labelled;
use crate::person::question::Detail;
use crate::record::Label;
use crate::refusal::Refusal;
use crate::state::Broker;

pub struct SkillFile<'a> {
    broker: &'a Broker,
    name: String,
    definition_dir: DefinitionDir,
    instructions: PathBuf,
    beside: Option<String>,
}

pub fn skill_action(name: &str) -> Action {
    Action::Skill { name: format!("skill/{}", name.to_ascii_lowercase()) }
}

impl Broker {
    /// The rule that denies, or asks about, reading this path. It holds outside the reach too.
    fn rule_against(&self, path: &Path) -> Option<String> {
        let log = self.log();
        let policy = &log.state().authority.policy;
        let mut rules = policy.rules(Verdict::Deny).chain(policy.rules(Verdict::Ask));
        let found = rules.find(|(_, it)| it.capability == Capability::Read && it.covers_path(path));
        found.map(|(_, rule)| rule.to_string())
    }
}

impl<'a> Call<'a> {
    /// Asks for a skill's `instructions`, or for a file `beside` them.
    pub fn skill(
        &self,
        name: &str,
        definition_dir: &DefinitionDir,
        instructions: &Path,
        beside: Option<&str>,
    ) -> Result<Permit<SkillFile<'a>>, Refusal> {
        let file = SkillFile {
            broker: self.broker,
            name: name.to_owned(),
            definition_dir: definition_dir.clone(),
            instructions: instructions.to_owned(),
            beside: beside.map(str::to_owned),
        };
        self.permit(skill_action(name), file, |_| Detail::Path)
    }
}

impl Permit<SkillFile<'_>> {
    pub fn read(self) -> Result<Labelled<String>, Refusal> {
        let SkillFile { broker, name, definition_dir, instructions, beside } = self.redeem();
        let path = match beside {
            Some(file) => {
                let path = within_folder(&instructions, &file).ok_or_else(|| {
                    Refusal::Failed("Only a file in the skill's own folder can be fetched.".into())
                })?;
                if let Some(rule) = broker.rule_against(&path) {
                    let why = format!("Not fetched: rule `{rule}` keeps it from being read.");
                    return Err(Refusal::Failed(why));
                }
                path
            }
            None => instructions,
        };
        let text = broker.read_definition(&definition_dir, &path);
        let text = text.map_err(|why| Refusal::Failed(format!("Not fetched: {why}.")))?;
        let label = Label::of_definition(format!("skill {name}"), Some(&definition_dir.origin));
        Ok(Labelled::new(text, Label { copy_of: resolve(&path).ok(), ..label }))
    }
}

fn within_folder(instructions: &Path, file: &str) -> Option<PathBuf> {
    let folder = resolve(instructions.parent()?).ok()?;
    let file = resolve(&folder.join(file)).ok()?;
    (folder.contains(&file) && !is_secret(&file)).then(|| file.to_path_buf())
}
