//! Content that joins the next prompt, or under quarantine a reference to it.

use vouchsafe_common::cancel::Cancel;

use super::call::Call;
use crate::labelled::Labelled;
use crate::record::{Label, Record, part};
use crate::refusal::{JournalError, Refusal};
use crate::state::{Broker, Console};

/// The tool that the records of loading an instruction file name.
pub const INSTRUCTIONS_TOOL: &str = "instructions";

impl Broker {
    /// Adds content to the next prompt.
    pub fn attach(&self, content: Labelled<String>, cancel: &Cancel) -> Result<(), JournalError> {
        self.attach_as(content, false, cancel)
    }

    pub(crate) fn attach_as(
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

    pub(crate) fn note_attachment(
        &self,
        label: Label,
        instructions: bool,
        text: &str,
    ) -> Result<(), JournalError> {
        let record = Record::Attachment { label, instructions, image: None };
        self.log().append(record, &[(part::TEXT, text.as_bytes())])
    }
}

impl Console {
    /// Gives the model the person's own words, to follow from here on.
    pub fn instruct(&self, origin: &str, text: &str) -> Result<(), JournalError> {
        self.note_attachment(Label::trusted(origin), true, text)
    }
}

impl Call<'_> {
    /// The outcome says how the call ended, and the attachment carries its text to the model.
    pub fn finish_attaching(
        self,
        text: Result<Labelled<String>, Refusal>,
        ended: Result<String, String>,
    ) -> Result<(), JournalError> {
        let Self { broker, cancel, .. } = self;
        let instructions = self.tool == INSTRUCTIONS_TOOL;
        let mut attached = None;
        self.finish(text.map(|text| {
            let label = text.label.clone();
            text.map(|value| {
                attached = Some(Labelled::new(value, label));
                ended
            })
        }))?;
        attached.map_or(Ok(()), |content| broker.attach_as(content, instructions, cancel))
    }

    /// The same for a picture, which `facts` describes.
    pub fn finish_attaching_picture(
        self,
        mut picture: Labelled<Vec<u8>>,
        caption: &str,
        facts: serde_json::Value,
    ) -> Result<(), JournalError> {
        let broker = self.broker;
        // A mask would break the image.
        if broker.masker.finds(&picture.value) {
            let why = "The file holds a secret as text, perhaps in its metadata.";
            return self.finish(Err(Refusal::Failed(why.to_owned())));
        }
        let label = picture.label.clone();
        let bytes = std::mem::take(&mut picture.value);
        self.finish(Ok(picture.map(|_| Ok("Attached.".to_owned()))))?;
        let record = Record::Attachment { label, instructions: false, image: Some(facts) };
        broker.log().append(record, &[(part::TEXT, caption.as_bytes()), (part::PICTURE, &bytes)])
    }
}
