//! One tool call's dealings with the broker, from its request to its recorded outcome.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::sync::Mutex;

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::disk::FileId;
use vouchsafe_policy::{
    AbsPath, Action, CommandFacts, Decision, FileFacts, Protected, Request, Script, decide,
};

use super::label::Evidence;
use super::quarantine::Contact;
use super::{Broker, Grantor, JournalError, Labelled, Offer, lock, now};
use crate::history::{Label, Outcome, Record, Status, part};
use crate::redact::{Audience, Masker};
use crate::wording::window;

/// All that a tool is given. It can ask for permits, and cannot grant or record anything.
pub struct Call<'a> {
    pub(super) broker: &'a Broker,
    pub(super) operation: String,
    pub(super) tool: String,
    pub(super) summary: String,
    pub(super) cancel: &'a Cancel,
    /// The person started this very call from their command line, which answers its question.
    pub(super) launch: Cell<Option<Grantor>>,
    /// The untrusted sources of names that a refusal or a report on this call may quote.
    pub(super) quoted: Mutex<BTreeSet<String>>,
    pub(super) contact: Contact,
    /// The change that it asks for, where no outcome will show that. It goes with the decision.
    pub(super) proposed: Option<String>,
    /// How a person said yes, if one did.
    pub(super) accepted: Cell<Option<Offer>>,
}

/// Why a call had no effect, in words for the model.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
    #[error("Interrupted by the person.")]
    Cancelled,
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl Refusal {
    pub(super) fn not_run(why: impl Display) -> Self {
        Self::Failed(format!("Not run: {why}."))
    }
}

impl Broker {
    pub(crate) fn call<'a>(
        &'a self,
        operation: String,
        tool: &str,
        summary: String,
        cancel: &'a Cancel,
    ) -> Call<'a> {
        self.learn_secrets();
        Call {
            broker: self,
            operation,
            tool: tool.to_owned(),
            summary,
            cancel,
            launch: Cell::default(),
            quoted: Mutex::default(),
            contact: Contact::default(),
            proposed: None,
            accepted: Cell::default(),
        }
    }

    /// A call that a person's own act started, and that no model reply numbered.
    pub(super) fn own_call<'a>(
        &'a self,
        tool: &str,
        summary: &str,
        by: Grantor,
        cancel: &'a Cancel,
    ) -> Call<'a> {
        self.call(self.next_operation(), tool, summary.to_owned(), cancel).launched_by(by)
    }

    pub(super) fn next_operation(&self) -> String {
        format!("own{}", self.log().state().seq + 1)
    }

    /// What a resolved path's name and the workspace index say about it.
    pub(super) fn facts(&self, path: AbsPath, identity: Option<FileId>) -> FileFacts {
        let known = self.workspace.classify(&path, identity);
        let mut facts = FileFacts::by_name(path);
        let guarded = self.guarded.contains(&facts.path).then_some(Protected::RunsCode);
        facts.secret |= known.secret;
        // By the same rules as a command's writes, and not by the name alone.
        facts.protected = known.protected.or(guarded);
        facts
    }

    /// What the policy's rules on words say of a command line that has no vouch.
    pub(super) fn classify(&self, line: &str) -> CommandFacts {
        let script = Script::parse(line);
        CommandFacts::classify(&script, &self.log().state().authority.policy, None)
    }

    /// What would be decided now about a request of vouchsafe's own. It permits nothing.
    pub(super) fn prospect(&self, action: Action) -> Decision {
        decide(&self.log().state().authority, &Request::new(now(), "", action))
    }

    pub(super) fn shown(&self, path: &Path) -> String {
        vouchsafe_common::paths::shown(&self.ground.workspace, path)
    }
}

pub(super) fn file_label(file: &FileFacts, untrusted: BTreeSet<String>) -> Label {
    Label { origin: file.path.to_string(), untrusted, secret: file.secret }
}

impl Call<'_> {
    pub(crate) fn launched_by(self, grantor: Grantor) -> Self {
        Self { launch: Cell::new(Some(grantor)), ..self }
    }

    /// For a tool that cuts text, which it must mask first.
    pub(crate) fn masker(&self) -> &Masker {
        &self.broker.masker
    }

    /// The whole of a result that was shown as a window, under the label that it had then.
    pub fn recall(&self, operation: &str) -> Result<Labelled<Vec<u8>>, Refusal> {
        let missing = || Refusal::Invalid(format!("No long result was kept for {operation}."));
        let (bytes, label) = self.broker.log().recall(operation).ok_or_else(missing)?;
        let mut recalled = Labelled::new(bytes, label);
        recalled.evidence.facts.recalls = Some(operation.to_owned());
        Ok(recalled)
    }

    /// For a call that has no result but vouchsafe's own words, if any.
    pub(super) fn finish_saying(self, said: Result<String, Refusal>) -> Result<(), JournalError> {
        self.finish(said.map(|text| Labelled::own(Ok(text))))
    }

    /// Records how the call ended. The model's context takes the result from that record.
    pub(crate) fn finish(
        self,
        result: Result<Labelled<Result<String, String>>, Refusal>,
    ) -> Result<(), JournalError> {
        let own = || (Label::own(), Evidence::default());
        let (status, text, (mut label, mut evidence)) = match result {
            Ok(Labelled { value: Ok(text), label, evidence }) => {
                (Status::Done, text, (label, evidence))
            }
            Ok(Labelled { value: Err(text), label, evidence }) => {
                let stopped = self.cancel.is_cancelled();
                (if stopped { Status::Cancelled } else { Status::Failed }, text, (label, evidence))
            }
            Err(Refusal::Journal(error)) => return Err(error),
            Err(Refusal::Denied(text)) => (Status::Denied, text, own()),
            Err(Refusal::Invalid(text)) => (Status::Invalid, text, own()),
            Err(Refusal::Failed(text)) => (Status::Failed, text, own()),
            Err(cancelled @ Refusal::Cancelled) => {
                (Status::Cancelled, cancelled.to_string(), own())
            }
        };
        self.broker.learn_secrets();
        let text = self.masker().mask_text(text, Audience::Model);
        if label.origin == Label::own().origin {
            label.untrusted.append(&mut lock(&self.quoted));
        }
        let (remarks, added) = self.remarks()?;
        let reference = self.seal(status, &text, &label, &mut evidence).map(|it| it + &remarks);
        label.absorb(added);
        // A person read all that is revealed, and the rest of a window would be sealed again.
        let window = window::of(&text, &self.operation).filter(|_| !evidence.sealing.revealed);
        let whole = match &reference {
            Some(_) => evidence.sealing.bytes.as_deref(),
            None => window.is_some().then_some(text.as_bytes()),
        };
        let mut content = vec![(part::SUMMARY, self.summary.as_bytes())];
        let shown = [window.as_ref().unwrap_or(&text).as_str(), &remarks].concat();
        content.push((part::TEXT, shown.as_bytes()));
        content.extend(whole.map(|bytes| (part::FULL, bytes)));
        content.extend(reference.as_ref().map(|text| (part::REFERENCE, text.as_bytes())));
        content.extend(evidence.content.iter().map(|(name, bytes)| (*name, bytes.as_slice())));
        let Self { broker, operation, tool, .. } = self;
        let outcome =
            Outcome { operation, tool, status, label, facts: std::mem::take(&mut evidence.facts) };
        let mut log = broker.log();
        log.append(Record::Outcome(Box::new(outcome)), &content)?;
        broker.suspect_running(&log.state().authority);
        drop(log);
        broker.remove_spent(&evidence)
    }
}
