//! One tool call's dealings with the broker, from its request to its recorded outcome.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{AbsPath, FileFacts, Policy, Taint};

use super::contact::Contact;
use super::window;
use crate::clock::now;
use crate::labelled::{Evidence, Labelled};
use crate::person::grantor::{Consent, Grantor};
use crate::person::question::Offer;
use crate::record::{Label, Outcome, Record, Status, part};
use crate::redact::{Audience, Masker};
use crate::refusal::{JournalError, Refusal};
use crate::state::{Broker, Console};
use crate::workspace::marks::links_on_the_way;

/// All that a tool is given. It can ask for permits and word its own result. It cannot grant, and
/// the facts of its outcome are the broker's.
pub struct Call<'a> {
    pub(crate) broker: &'a Broker,
    pub(crate) operation: String,
    pub(crate) tool: String,
    pub(crate) summary: String,
    pub(crate) cancel: &'a Cancel,
    /// The person started this very call from their command line, which answers its question.
    pub(crate) launch: Cell<Option<Consent>>,
    /// The untrusted sources of names that a refusal or a report on this call may quote.
    pub(crate) quoted: Mutex<BTreeSet<Taint>>,
    pub(crate) contact: Contact,
    /// The change that it asks for, where no outcome will show that. It goes with the decision.
    pub(crate) proposed: Option<String>,
    /// How a person said yes, if one did.
    pub(crate) accepted: Cell<Option<Offer>>,
    /// Where its command starts, if not in the workspace.
    pub(crate) directory: Cell<Option<AbsPath>>,
}

impl Broker {
    /// A rule on a checkout's files holds in a worktree that has been made since the launch.
    fn restrict_new_worktrees(&self) -> Result<(), JournalError> {
        let worktrees = self.workspace.worktrees();
        if worktrees.is_empty() {
            return Ok(());
        }
        let mut log = self.log();
        let in_force = &log.state().authority.policy;
        let mut policy = Policy { layers: in_force.stored_layers().cloned().collect() };
        policy.layers.iter_mut().for_each(|layer| layer.restrict_copies(&worktrees));
        self.replace_policy(&mut log, policy).map(drop)
    }

    pub fn call<'a>(
        &'a self,
        operation: String,
        tool: &str,
        summary: String,
        cancel: &'a Cancel,
    ) -> Call<'a> {
        self.learn_secrets();
        // If the journal has failed, so does the call's decision.
        let _ = self.restrict_new_worktrees();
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
            directory: Cell::default(),
        }
    }
}

impl Console {
    /// A call that a person's own act started, and that no model reply numbered.
    pub fn order<'a>(
        &'a self,
        tool: &str,
        summary: &str,
        by: &Grantor,
        cancel: &'a Cancel,
    ) -> Call<'a> {
        self.call(self.next_operation(), tool, summary.to_owned(), cancel)
            .launched_by(self.consent(by))
    }
}

pub(crate) fn file_label(file: &FileFacts, untrusted: BTreeSet<Taint>) -> Label {
    Label { untrusted, secret: file.secret, ..Label::trusted(file.path.to_string()) }
}

impl<'a> Call<'a> {
    pub fn broker(&self) -> &'a Broker {
        self.broker
    }

    pub fn cancel(&self) -> &'a Cancel {
        self.cancel
    }

    pub fn operation(&self) -> &str {
        &self.operation
    }

    pub fn launched_by(self, consent: Consent) -> Self {
        Self { launch: Cell::new(Some(consent)), ..self }
    }

    /// For a tool that cuts text, which it must mask first.
    pub fn masker(&self) -> &Masker {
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
    pub fn finish_saying(self, said: Result<String, Refusal>) -> Result<(), JournalError> {
        self.finish(said.map(|text| Labelled::own(Ok(text))))
    }

    /// Records how the call ended. The model's context takes the result from that record.
    pub fn finish(
        self,
        result: Result<Labelled<Result<String, String>>, Refusal>,
    ) -> Result<(), JournalError> {
        let rule = result.as_ref().err().and_then(Refusal::rule);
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
            Err(Refusal::Denied(denial)) => (Status::Denied, denial.text, own()),
            Err(Refusal::Invalid(text)) => (Status::Invalid, text, own()),
            Err(Refusal::Failed(text)) => (Status::Failed, text, own()),
            Err(cancelled @ Refusal::Cancelled) => {
                (Status::Cancelled, cancelled.to_string(), own())
            }
        };
        evidence.sealing.rule = evidence.sealing.rule.or(rule);
        // The call may have made or changed a secret file, whose values must not be in its result.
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
        evidence.facts.links = broker.workspace.take_new_links();
        let file = evidence.facts.file.as_ref().map(AsRef::as_ref);
        evidence.facts.checkouts = broker.workspace.take_new_worktrees(file);
        evidence.facts.projects = broker.workspace.take_new_projects();
        let outcome =
            Outcome { operation, tool, status, label, facts: std::mem::take(&mut evidence.facts) };
        let mut log = broker.log();
        log.append(Record::Outcome(Box::new(outcome)), &content)?;
        broker.commands.follow_taint(&log.state().authority);
        drop(log);
        broker.remove_spent(&evidence)
    }
}

impl Call<'_> {
    /// Vouchsafe's own words about this call may quote names from these sources.
    pub(crate) fn may_quote(&self, sources: impl IntoIterator<Item = Taint>) {
        lock(&self.quoted).extend(sources);
    }

    /// A link's target is text, and ends up in the name of whatever it leads to.
    pub(crate) fn note_links(&self, written: &Path) {
        let links = links_on_the_way(written);
        if links.is_empty() {
            return;
        }
        let reach = self.broker.log().state().authority.reach(now());
        // The system's own links, such as one from `/home`, are nobody's text.
        let within = |link: &AbsPath| reach.iter().any(|root| root.path.contains(link));
        for link in links.into_iter().filter(within) {
            let sources = self.broker.sources_of_file(&link);
            self.steered_by(&sources);
            self.may_quote(sources);
        }
    }
}
