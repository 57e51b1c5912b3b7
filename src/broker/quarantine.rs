//! Keeps untrusted text from the model, which is given a reference in its place. The whole text
//! stays in the journal, under the operation that produced it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{count, some_of};
use vouchsafe_policy::{AbsPath, GuestFacts, Subject, Trust};

use super::control::Control;
use super::label::Evidence;
use super::{Broker, Call, Detail, Finished, JournalError, Labelled, Limit, Refusal, lock, now};
use crate::history::{Label, State, Status};

/// How the name of a source starts when it is a marked file.
const MARKED: &str = "marked file";

/// Untrusted words can choose among these, and no more.
const RULES: [&str; 14] = [
    "network", "local-address", "secret-egress", "secret-file", "protected-path", "outside-reach",
    "confined-command", "write-in-reach", "plan-mode", "own-files", "kernel-interface", "taint",
    "untrusted-input", "hook",
];

/// What one call has had to do with quarantined content.
#[derive(Default)]
pub(super) struct Contact {
    /// The label of the references that it acts on.
    pub carried: RefCell<Label>,
    /// The content for its command's standard input, until a question shows it.
    pub input: Cell<Option<Vec<u8>>>,
    /// The person answered its question by endorsing the text that they were shown.
    pub endorsed: Cell<bool>,
    pub hooked: RefCell<super::hook::Hooked>,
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
        let sources = some_of(self.carried.borrow().untrusted.iter().cloned())?;
        Some(format!("The untrusted content comes from {sources}."))
    }
}

/// What a result's reference is made of.
#[derive(Debug, Default)]
pub(super) struct Sealing {
    /// What it stands for, if that is not the text that the person is shown.
    pub bytes: Option<Vec<u8>>,
    /// Fixed words and numbers, which the model is told.
    pub told: Option<String>,
    /// A person let the model read it.
    pub revealed: bool,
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

impl Labelled<Finished> {
    pub fn reported(mut self) -> Labelled<Result<String, String>> {
        self.evidence.sealing.told = Some(self.value.plainly());
        self.standing_for(|it| it.output.clone()).map(|it| it.report())
    }
}

impl Finished {
    /// How it ended, in words that it could not choose.
    pub(super) fn plainly(&self) -> String {
        let end = match &self.limit {
            Some(Limit::Stopped(_)) => "Stopped.".to_owned(),
            Some(limit) => format!("Stopped: {limit}."),
            None => format!("Exit code {}.", self.exit_code),
        };
        end + &rules_in(&self.notes.join("\n"))
    }
}

fn rules_in(text: &str) -> String {
    let named = RULES.iter().filter(|rule| text.contains(&format!("ule `{rule}`")));
    named.map(|rule| format!(" Rule `{rule}` applied.")).collect()
}

impl Call<'_> {
    /// If the model must not read a result, gives the reference that it reads instead.
    pub(super) fn seal(
        &self,
        status: Status,
        text: &str,
        label: &Label,
        evidence: &mut Evidence,
    ) -> Option<String> {
        let Sealing { bytes, told, revealed } = &mut evidence.sealing;
        if label.untrusted.is_empty() || *revealed || !self.broker.quarantines() {
            return None;
        }
        let bytes = bytes.get_or_insert_with(|| text.into());
        let size = [count(bytes.len(), "byte"), count(bytes.lines().count(), "line")].join(", ");
        let end = told.take().unwrap_or_else(|| match status {
            Status::Done => String::new(),
            Status::Denied => format!("It was denied.{}", rules_in(text)),
            Status::Cancelled => Refusal::Cancelled.to_string(),
            Status::Failed | Status::Invalid => format!("It failed.{}", rules_in(text)),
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
    pub(super) fn steered_by(&self, sources: &BTreeSet<String>) {
        if self.broker.quarantines() {
            self.contact.carried.borrow_mut().untrusted.extend(sources.iter().cloned());
        }
    }
}

impl Broker {
    pub(crate) fn quarantines(&self) -> bool {
        self.log().state().authority.policy.quarantines()
    }

    /// Adds to the sources of a command's output what it is fed or could find left behind. Says
    /// whether its connections are to be judged as tainted, as they would be without quarantine.
    pub(super) fn expose(&self, control: &Control, input: &Label) -> bool {
        let mut residue = residue(self.log().state());
        // A guest has its own `/tmp` and home, so only the files in its reach can hold any.
        let reads = |guest: &GuestFacts| guest.grants.iter().any(|it| it.path().is_some());
        residue.retain(|_| control.guest.as_ref().is_none_or(reads));
        let on = self.quarantines();
        let mut sources = lock(&control.sources);
        sources.extend(residue.into_iter().chain(input.untrusted.iter().cloned()));
        // A hook is given a result before the conversation is.
        (on && !sources.is_empty()) || (control.guest.is_some() && !input.untrusted.is_empty())
    }

    /// Under quarantine a name is untrusted if an untrusted command may have made it up.
    pub(super) fn invented_names(&self, shown: &[AbsPath]) -> Option<String> {
        let shown: HashSet<_> = self.quarantines().then(|| shown.iter().map(|it| &**it))?.collect();
        let invented = self.marks.all().map_or(true, |all| {
            let mut new = all.iter().filter(|it| it.before.is_none());
            new.any(|it| it.path.ancestors().any(|path| shown.contains(path)))
        });
        invented.then(|| format!("{MARKED}s' names"))
    }

    /// Records untrusted text as the result of a call, and attaches its reference.
    pub(super) fn attach_sealed(
        &self,
        content: Labelled<String>,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let hook = Some(content.label.origin.clone()).filter(|it| it.starts_with("extension:"));
        let from = hook.as_deref().unwrap_or("the prompt's input");
        let (operation, size) = self.seal_apart(content, cancel)?;
        let reference = format!("[Quarantined as {operation}, from {from}: {size}]");
        self.note_attachment(Label::own(), false, &reference)
    }

    /// Records untrusted text as the result of a call of its own, and gives that call and the size.
    pub(super) fn seal_apart(
        &self,
        content: Labelled<String>,
        cancel: &Cancel,
    ) -> Result<(String, String), JournalError> {
        // The hooks of several subagents can get here at once.
        let hook = content.label.origin.starts_with("extension:");
        let operation = if hook { self.next_guest_operation() } else { self.next_operation() };
        let size = count(content.value.len(), "byte");
        let call = self.call(operation.clone(), "attach", content.label.origin.clone(), cancel);
        call.finish(Ok(content.map(Ok))).map(|()| (operation, size))
    }
}

/// The untrusted sources that any command could find in a marked file, or left in `/tmp` or the
/// private home. With no taint to remember them, it would print them as trusted.
pub(super) fn residue(state: &State) -> Vec<String> {
    let authority = &state.authority;
    if !authority.policy.quarantines() {
        return Vec::new();
    }
    let reach = authority.reach(now());
    let marked = authority.marks.keys().any(|file| reach.iter().any(|it| it.path.contains(file)));
    let stands = |source: &&String| match source.parse::<Subject>() {
        Ok(subject) => authority.trust_of(&subject) == Trust::Untrusted,
        Err(_) => !source.starts_with(MARKED),
    };
    let left = state.residue.iter().filter(stands).cloned();
    left.chain(marked.then(|| format!("{MARKED}s in reach"))).collect()
}
