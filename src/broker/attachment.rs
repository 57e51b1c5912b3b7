//! Content that joins the next prompt, or under quarantine a reference to it.

use super::{Broker, JournalError, Labelled};
use crate::cancel::Cancel;
use crate::history::{Record, part};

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
        let Labelled { value, label, .. } = content;
        self.log().append(
            Record::Attachment { label, instructions, image: None },
            &[(part::TEXT, value.as_bytes())],
        )
    }
}
