//! Explains each of vouchsafe's terms beneath the first question that uses it.

use std::collections::BTreeSet;

/// How the term starts, and what it means.
const TERMS: [(&str, &str); 5] = [
    ("taint", "Tainted means that the model has read untrusted text, which could be steering it."),
    (
        "endorse",
        "To endorse text is to say that you trust it, so that it causes no more questions.",
    ),
    ("within reach", "Within reach means in the workspace, or in a directory that you added."),
    (
        "marked file",
        "A marked file was changed while untrusted text could have steered the change.",
    ),
    ("and grant", "A grant lets the agent use one more path or host. /boundaries takes it back."),
];

#[derive(Default)]
pub struct Explained(BTreeSet<&'static str>);

impl Explained {
    /// What the terms in `text` mean, less those that were explained before.
    pub fn news_in(&mut self, text: &str) -> Vec<&'static str> {
        let used = TERMS.iter().filter(|(term, _)| text.contains(term));
        used.filter(|(term, _)| self.0.insert(term)).map(|(_, meaning)| *meaning).collect()
    }
}
