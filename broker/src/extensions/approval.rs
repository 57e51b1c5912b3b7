//! Binds a person's yes to a project's hook or server as it stood: its definition, its grants, and
//! the workspace's files that it runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use vouchsafe_common::text::{shell_quote, some_of};
use vouchsafe_journal::Hash;
use vouchsafe_policy::{Action, ApprovalStatus, Decision, ProcessFacts, Scope};

use super::process::{ExtensionProcess, Unfit};
use crate::record::Approval;
use crate::state::Broker;

/// The approval that an extension process lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub approval: Approval,
    /// What differs from the one that it had, if it had one.
    pub changed: Vec<String>,
}

impl Pending {
    pub fn lapse(&self) -> Option<String> {
        let changed = some_of(self.changed.iter().cloned())?;
        Some(format!("Its approval has lapsed: {changed} changed."))
    }

    /// The launch flag that gives it.
    pub fn flag(&self) -> String {
        format!("--approve {}={}", self.approval.name, self.approval.digest)
    }
}

impl Broker {
    /// What would be decided if it started now, and the approval that it lacks. It records nothing
    /// and permits nothing.
    pub fn process_prospect(
        &self,
        process: &ExtensionProcess,
    ) -> Result<(Decision, Option<Pending>), Unfit> {
        let (facts, pending) = self.examine(process)?;
        Ok((self.prospect(Action::ExtensionProcess(Box::new(facts))), pending))
    }

    pub(crate) fn examine(
        &self,
        process: &ExtensionProcess,
    ) -> Result<(ProcessFacts, Option<Pending>), Unfit> {
        let facts = self.process_facts(process, self.scopes_of(process)?);
        if !process.origin.needs_approval() {
            return Ok((facts, None));
        }
        let approval = self.approval_of(process, &facts.grants);
        let changed = match self.log().state().approval(&process.name) {
            Some(given) if given.digest == approval.digest => {
                return Ok((ProcessFacts { approval: ApprovalStatus::Approved, ..facts }, None));
            }
            // A flag gives the digest alone.
            Some(given) if given.parts.is_empty() => vec!["its digest".to_owned()],
            Some(Approval { parts, .. }) => {
                let names: BTreeSet<_> = parts.keys().chain(approval.parts.keys()).collect();
                let differs = |name: &&String| parts.get(*name) != approval.parts.get(*name);
                names.into_iter().filter(differs).cloned().collect()
            }
            None => Vec::new(),
        };
        let facts = ProcessFacts { approval: ApprovalStatus::Unapproved, ..facts };
        Ok((facts, Some(Pending { approval, changed })))
    }

    /// It names nothing by the workspace's own path, so every checkout gives the same digest.
    fn approval_of(&self, process: &ExtensionProcess, grants: &[Scope]) -> Approval {
        let files = self.files_run_by(process).into_iter();
        let mut parts: BTreeMap<_, _> = files.map(|(it, sum)| (format!("./{it}"), sum)).collect();
        let ExtensionProcess { name, argv, env, trusted, terms, .. } = process;
        parts.insert("its definition".to_owned(), digest(&(argv, env, trusted, terms)));
        parts.insert("its grants".to_owned(), digest(&self.shown_scopes(grants)));
        Approval { name: name.clone(), digest: digest(&(name, &parts)), parts }
    }

    fn files_run_by(&self, process: &ExtensionProcess) -> BTreeMap<String, String> {
        let files = self.bind(&process.line()).digests.into_iter();
        let within = files.filter(|(name, _)| !name.starts_with('/'));
        within.map(|(name, digest)| (name, digest.unwrap_or_default())).collect()
    }

    fn shown_scopes(&self, grants: &[Scope]) -> BTreeSet<String> {
        grants.iter().map(|scope| scope.shown_with(|path| self.shown(path))).collect()
    }

    /// All that a yes would be bound to.
    pub(crate) fn describe(&self, process: &ExtensionProcess, grants: &[Scope]) -> String {
        let list = |heading: &str, items: Vec<String>| {
            (!items.is_empty()).then(|| format!("{heading}: {}", items.join(", ")))
        };
        let env = process.env.iter().map(|(name, value)| format!("{name}={}", shell_quote(value)));
        let grants = list("Grants", self.shown_scopes(grants).into_iter().collect());
        let lines = [
            (!process.argv.is_empty()).then(|| format!("Runs: {}", process.line())),
            list("Variables", env.collect()),
            grants.or(Some("Grants: none".to_owned())),
            list("Files that it runs", self.files_run_by(process).into_keys().collect()),
            process.trusted.then(|| "What it says is trusted".to_owned()),
        ];
        let lines = process.terms.iter().cloned().chain(lines.into_iter().flatten());
        // So that no line of its own can pass for one of these.
        lines
            .map(|it| it.trim_end_matches('\n').replace('\n', "\n  │ "))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

fn digest(value: &impl Serialize) -> String {
    Hash::of(&serde_json::to_vec(value).unwrap_or_default()).to_string()
}
