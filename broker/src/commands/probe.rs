//! Runs the commands behind `check` and `review`: confined, with nothing to write to and no network.

use std::time::Duration;

use vouchsafe_common::cancel::Cancel;

use super::view::Role;
use super::watch::Streams;
use crate::gate::call::Call;
use crate::gate::finished::Finished;
use crate::labelled::Labelled;
use crate::person::grantor::Grantor;
use crate::record::Label;
use crate::refusal::{JournalError, Refusal};
use crate::state::Console;

const TIMEOUT: Duration = Duration::from_secs(20);

impl Call<'_> {
    /// Runs a command that can only look.
    pub fn probe(&self, line: &str) -> Result<Labelled<Finished>, Refusal> {
        let streams = Streams::Captured { timeout: TIMEOUT, live: &mut |_| {} };
        self.shell_as(line, Role::Probe, |it| it)?.run(streams)
    }
}

impl Console {
    /// Gives the probe's operation, and how it ended or why it did not run.
    pub fn probe_runtime(
        &self,
        line: &str,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<(String, Result<Finished, String>), JournalError> {
        let call = self.order("check", line, &by, cancel);
        let ran = call.probe(line);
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
