//! Keeps untrusted text from the model, which is given a reference in its place. The whole text
//! stays in the journal, under the operation that produced it.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::count;
use vouchsafe_policy::{Subject, Taint};

use super::call::Call;
use super::finished::applied;
use crate::labelled::{Evidence, Labelled, Sealing};
use crate::record::{Label, Status};
use crate::refusal::{JournalError, Refusal};
use crate::state::Broker;

impl Call<'_> {
    /// If the model must not read a result, gives the reference that it reads instead.
    pub(crate) fn seal(
        &self,
        status: Status,
        text: &str,
        label: &Label,
        evidence: &mut Evidence,
    ) -> Option<String> {
        let Sealing { bytes, told, revealed, rule } = &mut evidence.sealing;
        if label.untrusted.is_empty() || *revealed || !self.broker.quarantines() {
            return None;
        }
        let bytes = bytes.get_or_insert_with(|| text.into());
        let size = [count(bytes.len(), "byte"), count(bytes.lines().count(), "line")].join(", ");
        let end = told.take().unwrap_or_else(|| match status {
            Status::Done => String::new(),
            Status::Denied => format!("It was denied.{}", applied(*rule)),
            Status::Cancelled => Refusal::Cancelled.to_string(),
            Status::Failed | Status::Invalid => format!("It failed.{}", applied(*rule)),
        });
        let command = evidence.facts.command.as_ref().filter(|it| it.files_changed > 0);
        let files = command.map(|it| format!(" {} changed.", count(it.files_changed, "file")));
        evidence.facts.quarantined = true;
        // The tool, and not the label's origin, which a link or a redirect can word.
        let Self { operation, tool, .. } = self;
        let files = files.unwrap_or_default();
        let reference = format!("[Quarantined as {operation}, from {tool}: {size}] {end}{files}");
        Some(reference.trim_end().to_owned())
    }

    /// An untrusted link chose where this call acts, and no taint will come of that.
    pub(crate) fn steered_by(&self, sources: &BTreeSet<Taint>) {
        if self.broker.quarantines() {
            self.contact.carried.borrow_mut().untrusted.extend(sources.iter().cloned());
        }
    }
}

impl Broker {
    /// Records untrusted text as the result of a call, and attaches its reference.
    pub(crate) fn attach_sealed(
        &self,
        content: Labelled<String>,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let hook = Some(content.label.origin.clone()).filter(|it| is_extension(it));
        let from = hook.as_deref().unwrap_or("the prompt's input");
        let (operation, size) = self.seal_apart(content, cancel)?;
        let reference = format!("[Quarantined as {operation}, from {from}: {size}]");
        self.note_attachment(Label::own(), false, &reference)
    }

    /// Records untrusted text as the result of a call of its own, and gives that call and the size.
    pub(crate) fn seal_apart(
        &self,
        content: Labelled<String>,
        cancel: &Cancel,
    ) -> Result<(String, String), JournalError> {
        // The hooks of several subagents can get here at once.
        let hook = is_extension(&content.label.origin);
        let operation = if hook { self.next_process_operation() } else { self.next_operation() };
        let size = count(content.value.len(), "byte");
        let call = self.call(operation.clone(), "attach", content.label.origin.clone(), cancel);
        call.finish(Ok(content.map(Ok))).map(|()| (operation, size))
    }
}

fn is_extension(origin: &str) -> bool {
    matches!(origin.parse(), Ok(Subject::Extension(_)))
}
