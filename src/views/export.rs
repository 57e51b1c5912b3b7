//! A conversation as Markdown. Only headings are vouchsafe's own: everything else is fenced, so a
//! viewer shows it as text, runs nothing and fetches nothing.

use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::Store;
use vouchsafe_broker::redact::{Audience, Masker};
use vouchsafe_policy::Trust;

use super::{Item, Stored, token};
use crate::history::{Line, Record, Step, TurnEnd, part};

/// A conversation as a document.
pub struct Document {
    pub text: String,
    /// It quotes something untrusted, so the file must not pass for trusted when it is read.
    pub untrusted: bool,
}

pub(crate) fn export(store: &Store, id: &str, masker: &Masker) -> Result<Document, JournalError> {
    let stored = Stored::read_parts(store, id, |_, name| !part::is_bulky(name))?;
    let state = stored.state()?;
    let mut page = Page { text: String::new(), masker, turns: 0, agent: String::new() };
    let facts = [
        ("Session", Some(id.to_owned())),
        ("Name", state.name.clone()),
        ("Workspace", Some(state.authority.ground.workspace.to_string())),
        ("Model", state.model.as_ref().map(|it| it.model.clone())),
        ("Started", stored.entries.first().map(|(entry, _)| format!("{:.0}", entry.time))),
        ("Journal head", stored.head.map(|it| format!("{} {}", it.seq, it.hash))),
    ];
    let facts = facts.into_iter().filter_map(|(name, it)| Some(format!("{name}: {}\n", it?)));
    page.section("# A vouchsafe conversation", &String::from_iter(facts));
    let mut untrusted = false;
    for (_, line) in stored.lines() {
        untrusted |= match &line.record {
            Record::Attachment { label, .. } => label.trust() == Trust::Untrusted,
            Record::Thread { step, .. } if let Step::Started { label, .. } = &**step => {
                label.trust() == Trust::Untrusted
            }
            Record::Outcome(outcome) => outcome.label.trust() == Trust::Untrusted,
            _ => false,
        };
        page.add(line);
    }
    Ok(Document { text: page.text, untrusted })
}

struct Page<'a> {
    text: String,
    masker: &'a Masker,
    turns: usize,
    /// Names the subagent in the headings of its records.
    agent: String,
}

impl Page<'_> {
    fn add(&mut self, line: &Line) {
        let Some(item) = Item::of(line) else { return };
        self.agent = line.thread().map(|id| format!(" ({id})")).unwrap_or_default();
        match item.into_plain() {
            Item::Prompt { text } if line.thread().is_some() => self.section("### Steering", &text),
            Item::Prompt { text } => {
                self.turns += 1;
                self.section(&format!("## Prompt {}", self.turns), &text);
            }
            Item::Reply { text, .. } if !text.trim().is_empty() => self.section("### Reply", &text),
            Item::Attachment { origin, trust, bytes, .. } => {
                self.section(
                    &format!("### Attached, {trust}"),
                    &format!("{origin}: {bytes} bytes"),
                );
            }
            Item::Result { tool, summary, status, trust, quarantined, text, diff, .. } => {
                let heading = format!("### Call: {}, {trust}", token(&status));
                self.section(&heading, &format!("{tool} {summary}"));
                match diff {
                    // What such a file holds may have no shape that a mask would know.
                    _ if matches!(&line.record, Record::Outcome(it) if it.label.secret) => {
                        self.text += "The result is left out: it may hold a secret file.\n\n";
                    }
                    _ if quarantined => {
                        self.text += "The result is left out: it is quarantined.\n\n"
                    }
                    Some(diff) => self.fence("diff", &diff),
                    None => self.fence("text", &text),
                }
            }
            Item::Authority { summary, by } => {
                self.section("### Authority", &format!("{summary} ({by})"));
            }
            Item::Context { summary, .. } => self.section("### Context", &summary),
            Item::Note { text } => self.section("### Note", &text),
            Item::Warning { message } => self.section("### Warning", &message),
            Item::TurnEnd { end, error } if end != TurnEnd::Finished => {
                self.section(&format!("### Turn: {}", token(&end)), &error.unwrap_or_default());
            }
            _ => {}
        }
    }

    fn section(&mut self, heading: &str, text: &str) {
        self.text += &format!("{heading}{}\n\n", self.agent);
        self.fence("text", text);
    }

    /// It masks again, because the sensitive-transfer override lets secrets into the journal.
    fn fence(&mut self, language: &str, text: &str) {
        if !text.trim().is_empty() {
            let masked = self.masker.mask_text(text.to_owned(), Audience::Record);
            self.text += &fenced(language, &masked);
        }
    }
}

/// The fence is longer than any run of backticks within, so nothing within can close it.
fn fenced(language: &str, text: &str) -> String {
    vouchsafe_common::text::fenced(language, &text.replace("\r\n", "\n")) + "\n\n"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use pulldown_cmark::{Event, Parser, Tag};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), ..Config::default() })]
        #[test]
        fn no_text_leaves_its_fence(text in "(`|```|~~~|\n|\r|\x1b| |<b>|# |\u{2028}|a){0,24}") {
            let page = fenced("text", &text) + "after";
            let starts = Parser::new(&page).filter_map(|event| match event {
                Event::Start(tag) => Some(matches!(tag, Tag::CodeBlock(_))),
                _ => None,
            });
            prop_assert_eq!(starts.collect::<Vec<_>>(), [true, false]);
            prop_assert!(page.ends_with("`\n\nafter") && !page.contains(['\x1b', '\r']));
        }
    }
}
