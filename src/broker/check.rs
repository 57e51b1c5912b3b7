//! Runs the probes behind `check`, confined, with nothing to write to and no network.

use std::time::Duration;

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::paths::resolve;
use vouchsafe_common::text::as_text;

use super::command::Role;
use super::target::{Target, read_at_most};
use super::{Broker, Finished, Grantor, JournalError, Labelled, Refusal, Streams};
use crate::history::Label;

const MAX_MANIFEST: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);

impl Broker {
    /// A file at the top of the workspace, for vouchsafe's own use. No model is shown it.
    pub(crate) fn manifest(&self, name: &str) -> Option<String> {
        let workspace = &self.ground.workspace;
        let path = resolve(&workspace.join(name)).ok().filter(|it| workspace.contains(it))?;
        let file = Target::locate(&path).ok()?.open_file().ok()?;
        Some(as_text(&read_at_most(file, MAX_MANIFEST).unwrap_or_default()))
    }

    /// Whether a file tool can open the workspace. No model is shown what it holds.
    pub(crate) fn probe_files(
        &self,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<Result<(), String>, JournalError> {
        let call = self.own_call("check", "list .", by, cancel);
        let listed = call.search(".").and_then(|permit| permit.list());
        let ended = listed.as_ref().map(drop).map_err(Refusal::to_string);
        call.finish_saying(listed.map(|_| String::new()))?;
        Ok(ended)
    }

    /// Gives the probe's operation, and how it ended or why it did not run.
    pub(crate) fn probe_runtime(
        &self,
        line: &str,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<(String, Result<Finished, String>), JournalError> {
        let call = self.own_call("check", line, by, cancel);
        let streams = Streams::Captured { timeout: TIMEOUT, live: &mut |_| {} };
        let ran = call.shell_as(line, Role::Probe, |it| it).and_then(|permit| permit.run(streams));
        let mut ended = Err(ran.as_ref().err().map(Refusal::to_string).unwrap_or_default());
        let operation = call.operation.clone();
        // Its output goes to no model, so it taints nothing.
        let outcome = ran.map(|ran| Labelled { label: Label::own(), ..ran });
        let report = |finished: Finished| {
            let report = finished.report();
            ended = Ok(finished);
            report
        };
        call.finish(outcome.map(|ran| ran.map(report)))?;
        Ok((operation, ended))
    }
}
