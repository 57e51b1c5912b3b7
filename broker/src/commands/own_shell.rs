//! A `!` line. It crosses the gate like any call, and the keystroke answers its question.

use std::process::Stdio;

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::as_text;
use vouchsafe_policy::Action;

use super::unconfined::capture;
use super::watch::Tap;
use crate::colour::without_colour;
use crate::gate::finished::Finished;
use crate::host::NOT_FOUND;
use crate::labelled::Labelled;
use crate::person::grantor::Grantor;
use crate::person::question::Detail;
use crate::record::Label;
use crate::refusal::{JournalError, Refusal};
use crate::state::Console;

impl Console {
    /// Runs a line in the person's own shell, unconfined, on their terminal. Its output is shown
    /// through `tap` and attached as trusted.
    pub fn run_own_shell(
        &self,
        line: &str,
        by: Grantor,
        cancel: &Cancel,
        tap: Tap<'_>,
    ) -> Result<(), JournalError> {
        let call = self.order("shell", line, &by, cancel);
        let launcher = self.launcher(self.env.clone());
        let mut command = launcher.command(self.env.get("SHELL").unwrap_or("/bin/sh".as_ref()));
        command.args(["-c", line]).current_dir(&self.ground.workspace).stdin(Stdio::inherit());
        let permit = call.permit(Action::Shell(self.classify(line)), command, |_| Detail::Path);
        let ran = permit.and_then(|it| {
            capture(it.redeem(), cancel, None, tap, &self.masker).map_err(Refusal::not_run)
        });
        let end = ran.as_ref().map_or(-1, |finished| finished.exit_code);
        let not_found = || launcher.note_on_path().filter(|_| end == NOT_FOUND);
        let note = match not_found().or_else(|| launcher.note_on_line(line)) {
            Some(why) => format!("[Exit code {end}. {why}]"),
            None => format!("[Exit code {end}]"),
        };
        let output = ran.map(|Finished { output, .. }| {
            let text = format!("$ {line}\n{}{note}", as_text(&without_colour(&output)));
            Labelled::new(text, Label::trusted("the person's own shell"))
        });
        call.finish_attaching(output, if end == 0 { Ok(note) } else { Err(note) })
    }
}
