//! Hooks: programs that run before and after a tool, and around a turn.

mod definition;
mod input;
mod reply;
mod run;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, DefinitionDir, Origin, Pending, Refusal};
use vouchsafe_policy::{BuiltIn, Capability, DecidingRule, Decision, LayerKind, Source, Verdict};

pub use self::definition::{Event, Hook};
pub use self::run::Hooking;
use super::{Kind, Loaded, Problem, lock};
use crate::extensions::DefinitionFile;
use crate::history::Logged;

#[derive(Default)]
pub struct Hooks {
    defined: Mutex<Arc<Defined>>,
    /// What was asked about and not approved. It is locked while a question is open.
    declined: Mutex<HashSet<String>>,
    /// The problems that the person has been warned of.
    told: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct Defined {
    hooks: Loaded<Hook>,
    /// What is wrong, if a hook that the person counts on may be missing for that.
    broken: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub origin: Origin,
    pub event: Event,
    pub tools: Vec<String>,
    pub command: String,
    pub grants: Vec<String>,
    /// The names of its literal variables, and a plugin's with their values.
    pub variables: Vec<String>,
    pub timeout_s: u64,
    pub trusted: bool,
    pub state: State,
    /// Why it is not active.
    pub why: Option<String>,
    /// The launch flag that approves it as it stands.
    pub approve_with: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Active,
    Unapproved,
    /// It has changed since it was approved.
    Lapsed,
    /// A policy turns it off.
    Off,
    /// It cannot start.
    Failing,
}

impl Hooks {
    /// `missed` says why a plugin's before-hook is not among the files.
    pub(super) fn load(&self, broker: &Broker, files: &[DefinitionFile], missed: Option<Problem>) {
        let mut hooks = load(files);
        let problem_of = |origin: Origin| {
            let own = || files.iter().filter(|it| it.definition_dir.origin == origin);
            hooks.problems.iter().find(|it| own().any(|file| file.path == *it.path))
        };
        let lost = || {
            let problem = problem_of(Origin::Project)?;
            let approved = broker.log().state().authority.approved.clone();
            let is_gone = |name: &&String| hooks.items.iter().all(|it| it.process.name != **name);
            let name = approved.iter().filter(is_gone).find_map(|it| it.strip_prefix("hook/"))?;
            Some(format!("{problem}. `/hooks revoke {name}` goes on without the one you approved"))
        };
        let broken = problem_of(Origin::User).map(ToString::to_string).or_else(lost);
        let broken = broken.or_else(|| Some(missed.as_ref()?.why.clone()));
        hooks.problems.extend(missed);
        *lock(&self.defined) = Arc::new(Defined { hooks, broken });
    }

    pub fn report(&self, broker: &Broker) -> Loaded<Summary> {
        let defined = Arc::clone(&lock(&self.defined));
        defined.hooks.map(|hook| {
            let ((state, why, pending), mut summary) = (status_of(broker, hook), hook.summary());
            // Another's command is shown whole, since a mask could hide a part of it.
            if summary.origin == Origin::User {
                summary.command = input::for_hook(broker, &summary.command);
            }
            Summary { state, why, approve_with: pending.map(|it| it.flag()), ..summary }
        })
    }
}

pub(super) fn load(files: &[DefinitionFile]) -> Loaded<Hook> {
    // A project's is passed over until it is approved, so by taking a plugin's name it would end it.
    let mut files = files.to_vec();
    files.sort_by_key(|it| it.definition_dir.origin == Origin::Project);
    let mut hooks = Loaded::from_files(&files, definition::parse, |hook: &Hook| &hook.name);
    hooks.items.sort_by_key(|it| matches!(it.process.origin, Origin::Plugin(_)));
    hooks
}

pub(super) fn can_block(definition_dir: &DefinitionDir, broker: &Broker) -> bool {
    let files = Kind::Hooks.files(std::slice::from_ref(definition_dir), broker);
    load(&files).items.iter().any(|it| it.event.is_before())
}

impl Hook {
    /// As it is defined, whatever its state.
    pub(super) fn summary(&self) -> Summary {
        let Self { name, event, tools, limit, process } = self;
        Summary {
            name: name.to_ascii_lowercase(),
            origin: process.origin.clone(),
            event: *event,
            tools: tools.iter().map(|it| it.glob().to_string()).collect(),
            command: process.line(),
            grants: process.grants.clone(),
            variables: (process.env.iter())
                .map(|(name, value)| match process.origin {
                    // A plugin's are no secret of the person's, and can decide what it runs.
                    Origin::Plugin(_) => {
                        format!("{name}={}", vouchsafe_common::text::shell_quote(value))
                    }
                    _ => name.clone(),
                })
                .collect(),
            timeout_s: limit.as_secs(),
            trusted: process.trusted,
            state: State::Active,
            why: None,
            approve_with: None,
        }
    }
}

impl Summary {
    pub fn when(&self) -> String {
        format!("{} {}", self.event.name(), self.tools.join(", ")).trim_end().to_owned()
    }
}

fn status_of(broker: &Broker, hook: &Hook) -> (State, Option<String>, Option<Pending>) {
    match broker.process_prospect(&hook.process) {
        Err(why) => (State::Failing, Some(Refusal::from(why).to_string()), None),
        Ok((decision, _)) if decision.verdict == Verdict::Deny => {
            let state = if turns_off(&decision, hook) { State::Off } else { State::Failing };
            (
                state,
                Some(format!("Rule `{}` ({}) denies it.", decision.rule, decision.source)),
                None,
            )
        }
        Ok((_, Some(pending))) => match pending.lapse() {
            None => (State::Unapproved, None, Some(pending)),
            lapse => (State::Lapsed, lapse, Some(pending)),
        },
        Ok((_, None)) => (State::Active, None, None),
    }
}

/// A project's policy can keep the person's own hook from running, but not from holding calls back.
fn turns_off(denial: &Decision, hook: &Hook) -> bool {
    match (&denial.source, &denial.rule) {
        (Source::Policy { layer, .. }, DecidingRule::Policy(rule))
            if rule.capability == Capability::Extension =>
        {
            *layer != LayerKind::Project || hook.process.origin == Origin::Project
        }
        _ => denial.rule.is(BuiltIn::UntrustedProject),
    }
}
