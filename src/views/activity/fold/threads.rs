//! The rows for the steps of a subagent's thread.

use vouchsafe_broker::journal::Entry;

use super::{Class, Fold, Row, token};
use crate::history::{Line, Step, part};
use crate::views::transcript::context_change;

impl Fold<'_> {
    pub(super) fn step(
        &mut self,
        entry: &Entry,
        line: &Line,
        thread: &str,
        step: &Step,
    ) -> (&mut Row, Option<String>) {
        let own = format!("seq{}", entry.seq);
        let said = |text: &str| Some(text.to_owned());
        let (operation, class, status, summary) = match step {
            Step::Started { .. } => {
                (thread, Class::Prompt, "unknown".into(), line.text(part::SUMMARY))
            }
            Step::Ended { end } => (thread, Class::Prompt, token(end), None),
            Step::Steered { .. } => {
                (&*own, Class::Prompt, "steered".into(), line.text(part::SUMMARY))
            }
            Step::Heard => (&*own, Class::Context, "attached".into(), said("what the person said")),
            Step::Briefed => (&*own, Class::Context, "set".into(), said("instructions and tools")),
            Step::Compacted(_) => {
                let change = line.as_main().and_then(|it| context_change(&it.record));
                (&*own, Class::Context, "applied".into(), change.map(|(_, summary)| summary))
            }
        };
        let row = self.row(entry, operation, class, &status);
        row.agent = Some(thread.to_owned());
        if let Step::Steered { by } = step {
            row.decided_by = Some(by.to_string());
        }
        (row, summary)
    }
}
