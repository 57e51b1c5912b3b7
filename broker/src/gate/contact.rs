//! What one call has had to do with quarantined content and with hooks.

use std::cell::{Cell, RefCell};

use bstr::ByteSlice;
use vouchsafe_common::text::some_of;
use vouchsafe_policy::{Action, Objection};

use crate::labelled::Labelled;
use crate::person::question::Detail;
use crate::record::Label;

/// What one call has had to do with quarantined content.
#[derive(Default)]
pub(crate) struct Contact {
    /// The label of the references that it acts on.
    pub carried: RefCell<Label>,
    /// The content for its command's standard input, until a question shows it.
    pub input: Cell<Option<Vec<u8>>>,
    /// The person answered its question by endorsing the text that they were shown.
    pub endorsed: Cell<bool>,
    pub hooked: RefCell<Hooked>,
}

impl Contact {
    pub fn carries(&self) -> bool {
        !self.carried.borrow().untrusted.is_empty()
    }

    pub fn command_detail(&self, line: &str) -> Detail {
        let line = line.to_owned();
        match self.input.take() {
            Some(input) => Detail::Piped { line, input: input.to_str_lossy().into_owned() },
            None => Detail::Command(line),
        }
    }

    /// For a question. The sources' names can be hostile too, so the model is never given them.
    pub fn note(&self) -> Option<String> {
        let sources = some_of(self.carried.borrow().untrusted.iter().map(ToString::to_string))?;
        Some(format!("The untrusted content comes from {sources}."))
    }
}

/// What hooks have added to one call.
#[derive(Default)]
pub(crate) struct Hooked {
    /// It joins the call's next decision, with the reason for the person.
    pub objection: Option<(Objection, String)>,
    /// For the model, after the result.
    pub remarks: Vec<Labelled<String>>,
}

impl Hooked {
    /// An edit reads its file first, and the question is better put with its diff.
    pub fn objection_to(&mut self, action: &Action) -> Option<(Objection, String)> {
        self.objection.take_if(|_| !matches!(action, Action::Read(_)))
    }
}
