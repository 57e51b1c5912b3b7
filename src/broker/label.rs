//! Content that carries its origin and trust.

use super::quarantine::Sealing;
use crate::history::{Facts, Label};
use crate::workspace::Spent;

/// Only the broker attaches a label, and nothing outside it can take one off or raise it.
///
/// Its label can be read, and follows the content:
///
/// ```
/// # use vouchsafe::broker::Labelled;
/// let mut text = Labelled::piped("text".into()).map(|text| text.len());
/// assert!(!text.label().untrusted.is_empty());
/// ```
///
/// It cannot be raised or shed:
///
/// ```compile_fail,E0596
/// # use vouchsafe::broker::Labelled;
/// let mut text = Labelled::piped("text".into());
/// text.label().untrusted.clear();
/// ```
///
/// ```compile_fail,E0616
/// # use vouchsafe::broker::Labelled;
/// let mut text = Labelled::piped("text".into());
/// text.label.untrusted.clear();
/// ```
///
/// ```compile_fail,E0616
/// # use vouchsafe::broker::Labelled;
/// let bare = Labelled::piped("text".into()).value;
/// ```
///
/// ```compile_fail,E0624
/// # use vouchsafe::broker::Labelled;
/// let trusted = Labelled::new("text", Default::default());
/// ```
#[derive(Debug)]
#[must_use]
pub struct Labelled<T> {
    pub(super) value: T,
    pub(super) label: Label,
    pub(super) evidence: Evidence,
}

/// What an effect adds to its outcome record, out of the tool's hands.
#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub facts: Facts,
    pub content: Vec<(&'static str, Vec<u8>)>,
    pub sealing: Sealing,
    /// Files that the record makes needless, once it is durable.
    pub spent: Option<Spent>,
}

impl<T> Labelled<T> {
    pub(super) fn new(value: T, label: Label) -> Self {
        Self { value, label, evidence: Evidence::default() }
    }

    /// For vouchsafe's own words.
    pub(super) fn own(value: T) -> Self {
        Self::new(value, Label::own())
    }

    pub fn label(&self) -> &Label {
        &self.label
    }

    /// Whatever is made from the content keeps its label.
    pub fn map<U>(self, make: impl FnOnce(T) -> U) -> Labelled<U> {
        Labelled { value: make(self.value), label: self.label, evidence: self.evidence }
    }
}

impl Labelled<String> {
    /// Text from a pipe. Anyone may call content untrusted.
    pub fn piped(text: String) -> Self {
        Self::new(text, Label::untrusted("standard input"))
    }
}
