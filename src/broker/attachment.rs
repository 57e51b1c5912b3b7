//! Content that joins the next prompt, or under quarantine a reference to it.

use vouchsafe_common::cancel::Cancel;

use super::{Broker, Call, JournalError, Labelled, Refusal};
use crate::history::{Label, Record, part};

impl Broker {
    /// Adds content to the next prompt.
    pub(crate) fn attach(
        &self,
        content: Labelled<String>,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        self.attach_as(content, false, cancel)
    }

    pub(super) fn attach_as(
        &self,
        content: Labelled<String>,
        instructions: bool,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        if !content.label.untrusted.is_empty() && self.quarantines() {
            return self.attach_sealed(content, cancel);
        }
        self.note_attachment(content.label, instructions, &content.value)
    }

    pub(super) fn note_attachment(
        &self,
        label: Label,
        instructions: bool,
        text: &str,
    ) -> Result<(), JournalError> {
        let record = Record::Attachment { label, instructions, image: None };
        self.log().append(record, &[(part::TEXT, text.as_bytes())])
    }

    /// The outcome says how the call ended, and the attachment carries its text to the model.
    pub(super) fn finish_with_attachment(
        &self,
        call: Call<'_>,
        text: Result<Labelled<String>, Refusal>,
        ended: Result<String, String>,
    ) -> Result<(), JournalError> {
        let (instructions, cancel) = (call.tool == super::instructions::TOOL, call.cancel);
        let mut attached = None;
        call.finish(text.map(|text| {
            let label = text.label.clone();
            text.map(|value| {
                attached = Some(Labelled::new(value, label));
                ended
            })
        }))?;
        attached.map_or(Ok(()), |content| self.attach_as(content, instructions, cancel))
    }
}
