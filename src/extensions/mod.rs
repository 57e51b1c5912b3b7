//! MCP servers, skills, hooks, agent definitions and plugins: what is configured, and what state it
//! is in. It has no effect of its own: the broker reads their files and runs their programs.

#![forbid(clippy::disallowed_methods)]

mod admission;
mod agents;
mod front_matter;
pub mod hooks;
mod imports;
mod instructions;
pub mod inventory;
mod kind;
mod loaded;
pub mod mcp;
pub mod plugins;
pub mod skills;

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, DefinitionDir, JournalError, Origin};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::AbsPath;

use self::kind::Kind;
use crate::config::Dirs;
use crate::history::Agent;

pub(crate) use self::kind::DefinitionFile;
pub(crate) use self::loaded::admit_name;
pub use self::loaded::{Loaded, Problem};

/// One session's extensions. Nothing is read or started until it is first needed.
pub struct Extensions {
    dirs: Dirs,
    workspace: AbsPath,
    plugins: Mutex<plugins::Plugins>,
    pub instructions: instructions::Instructions,
    pub hooks: hooks::Hooks,
    agents: Mutex<Loaded<Agent>>,
    pub servers: mcp::Servers,
    skills: Mutex<Loaded<skills::Skill>>,
    /// The warning for skills that could not be read. One that a rule denies needs none.
    bad_skills: Mutex<Option<String>>,
    /// The warnings of plugins and skills that held when a person last heard.
    told: Mutex<Vec<String>>,
}

/// How the extensions stand, for the views.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub plugins: Loaded<plugins::Plugin>,
    pub help: Vec<plugins::Page>,
    pub hooks: Loaded<hooks::Summary>,
    /// As the files read now. The journal says which the session has.
    pub agents: Loaded<Agent>,
    pub servers: Loaded<mcp::Summary>,
    pub skills: Loaded<skills::Summary>,
}

impl Extensions {
    pub fn new(dirs: &Dirs, workspace: &AbsPath) -> Self {
        Self {
            dirs: dirs.clone(),
            workspace: workspace.clone(),
            plugins: Mutex::default(),
            instructions: instructions::Instructions::new(dirs),
            hooks: hooks::Hooks::default(),
            agents: Mutex::default(),
            servers: mcp::Servers::new(dirs, workspace),
            skills: Mutex::default(),
            bad_skills: Mutex::default(),
            told: Mutex::default(),
        }
    }

    /// Of two definitions with one name, the one in the earlier definition directory counts.
    fn definition_dirs(&self) -> Vec<DefinitionDir> {
        let own = vec![
            DefinitionDir { origin: Origin::User, root: self.dirs.config.clone() },
            DefinitionDir { origin: Origin::Project, root: self.workspace.clone() },
        ];
        [own, lock(&self.plugins).definition_dirs.clone()].concat()
    }

    /// Makes the next refresh read every plugin's copy whole.
    pub fn doubt_plugins(&self) {
        lock(&self.plugins).doubt();
    }

    /// Reads the definitions again, as trust and the files now stand. It comes before each prompt
    /// and each view, and starts nothing.
    pub fn refresh(&self, broker: &Broker) -> Result<(), JournalError> {
        lock(&self.plugins).refresh(&self.dirs, broker)?;
        let definition_dirs = self.definition_dirs();
        let missed = lock(&self.plugins).missed_hook.clone();
        self.hooks.load(broker, &Kind::Hooks.files(&definition_dirs, broker), missed);
        let skills = skills::load(&Kind::Skills.files(&definition_dirs, broker));
        *lock(&self.bad_skills) = loaded::warning(&skills.problems, "a skill", "skills");
        *lock(&self.skills) = skills::without_denied(skills, broker);
        agents::follow_plugins(broker, &definition_dirs)?;
        *lock(&self.agents) = agents::load(&Kind::Agents.files(&definition_dirs, broker));
        self.servers.refresh(broker, &Kind::Servers.files(&definition_dirs, broker));
        Ok(())
    }

    /// What a person should hear of, once.
    pub fn warnings(&self, broker: &Broker) -> Vec<String> {
        let mut now = Vec::from_iter(lock(&self.plugins).warnings());
        now.extend(lock(&self.bad_skills).clone());
        let told = std::mem::replace(&mut *lock(&self.told), now.clone());
        now.retain(|it| !told.contains(it));
        [now, self.servers.warnings(broker)].concat()
    }

    pub fn skills(&self) -> Vec<skills::Skill> {
        lock(&self.skills).items.clone()
    }

    pub fn report(&self, broker: &Broker) -> Report {
        let (plugins, help) = lock(&self.plugins).report();
        Report {
            plugins,
            help,
            hooks: self.hooks.report(broker),
            agents: lock(&self.agents).clone(),
            servers: self.servers.report(broker),
            skills: lock(&self.skills).map(skills::Skill::summary),
        }
    }
}
