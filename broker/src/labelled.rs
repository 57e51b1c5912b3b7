//! Content that carries its origin and trust.

use vouchsafe_policy::BuiltIn;

use crate::person::grantor::Consent;
use crate::record::{Facts, Label, part};
use crate::workspace::Spent;

/// Outside the broker, a label cannot be raised, and content leaves it only by `examine`.
#[derive(Debug)]
#[must_use]
pub struct Labelled<T> {
    pub(crate) value: T,
    pub(crate) label: Label,
    pub(crate) evidence: Evidence,
}

/// What an effect adds to its outcome record, out of the tool's hands.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub facts: Facts,
    pub content: Vec<(&'static str, Vec<u8>)>,
    pub sealing: Sealing,
    /// Files that the record makes needless, once it is durable.
    pub spent: Option<Spent>,
}

impl<T> Labelled<T> {
    pub(crate) fn new(value: T, label: Label) -> Self {
        Self { value, label, evidence: Evidence::default() }
    }

    /// For vouchsafe's own words.
    pub fn own(value: T) -> Self {
        Self::new(value, Label::own())
    }

    /// For text that no file, host or command gave, such as a person's own notes.
    pub fn trusted(origin: &str, value: T) -> Self {
        Self::new(value, Label::trusted(origin))
    }

    /// Anyone may call content untrusted.
    pub fn untrusted(origin: &str, value: T) -> Self {
        Self::new(value, Label::untrusted(origin))
    }

    /// Content that a person named is as trusted as what they type.
    pub fn endorsed(mut self, _by: &Consent) -> Self {
        self.label.untrusted.clear();
        self
    }

    pub fn as_ref(&self) -> Labelled<&T> {
        Labelled::new(&self.value, self.label.clone())
    }

    /// Works out something about the content, such as its size or its format.
    pub fn examine<U>(&self, look: impl FnOnce(&T) -> U) -> U {
        look(&self.value)
    }

    pub fn label(&self) -> &Label {
        &self.label
    }

    /// Whatever is made from the content keeps its label.
    pub fn map<U>(self, make: impl FnOnce(T) -> U) -> Labelled<U> {
        Labelled { value: make(self.value), label: self.label, evidence: self.evidence }
    }
}

impl Labelled<Vec<u8>> {
    /// A result that shows these bytes as a picture, beside the caption.
    pub fn into_picture(self, caption: String) -> Labelled<Result<String, String>> {
        let Self { value, label, mut evidence } = self;
        evidence.content.push((part::PICTURE, value));
        Labelled { value: Ok(caption), label, evidence }
    }
}

/// What a result's reference is made of.
#[derive(Debug, Default)]
pub(crate) struct Sealing {
    /// What it stands for, if that is not the text that the person is shown.
    pub bytes: Option<Vec<u8>>,
    /// Fixed words and numbers, which the model is told.
    pub told: Option<String>,
    /// A person let the model read it.
    pub revealed: bool,
    /// The rule that made the call fail.
    pub rule: Option<BuiltIn>,
}

impl<T> Labelled<T> {
    /// Gives the bare content, without line numbers or notes, for a reference to stand for.
    pub fn standing_for(mut self, bare: impl FnOnce(&T) -> Vec<u8>) -> Self {
        if !self.label.untrusted.is_empty() {
            self.evidence.sealing.bytes = Some(bare(&self.value));
        }
        self
    }
}
