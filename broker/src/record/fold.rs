//! The fold that gives authority. A live session, a resumed one and a replay all go through it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use vouchsafe_policy::{AgentLimits, Authority, Change, Taint};
use vouchsafe_sandbox::Confinement;

use super::header::Header;
use super::kinds::{Content, Record, Step};
use super::operation::{is_of_job, thread_of};
use super::outcome::{JobMark, Label, Outcome};
use super::part;

#[derive(Clone, Debug)]
pub struct AuthorityState {
    pub id: String,
    /// The sequence number of the latest record, of any kind.
    pub seq: u64,
    pub authority: Authority,
    /// Every vouch made, by id, unless its content was erased. The authority says which still hold.
    pub vouches: BTreeMap<String, Vouch>,
    /// The latest approval of each extension. The authority says which still hold.
    pub approvals: BTreeMap<String, Approval>,
    pub confinement: Option<Confinement>,
    /// The parent, if this is a side conversation.
    pub side_of: Option<String>,
    /// The untrusted sources that commands had while their output was quarantined.
    pub(crate) residue: BTreeSet<Taint>,
    pub(crate) job_ids: BTreeSet<String>,
    /// What each subagent that has started is limited to, by its thread's id.
    subagents: BTreeMap<String, AgentLimits>,
    /// The digest of each file as a thread last read or wrote it. The main one has no id.
    seen: HashMap<(Option<String>, String), String>,
}

/// The exact text of a vouched command, and the digests of what it runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vouch {
    pub command: String,
    pub directory: String,
    /// A file that is left out, or has no digest, must stay absent.
    pub digests: BTreeMap<String, Option<String>>,
}

/// A project's hook or server, as a person approved it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub name: String,
    pub digest: String,
    /// The digest of each thing that it binds, which tells what has changed.
    pub parts: BTreeMap<String, String>,
}

impl AuthorityState {
    /// The content that the fold reads.
    pub(crate) const PARTS: [&str; 3] = [part::VOUCH, part::APPROVAL, part::DIGEST];

    pub fn new(id: &str, header: &Header) -> Self {
        Self {
            id: id.to_owned(),
            seq: 0,
            authority: Authority::new(header.ground.clone(), header.policy.clone()),
            vouches: BTreeMap::new(),
            approvals: BTreeMap::new(),
            confinement: None,
            side_of: header.side_of.clone(),
            residue: BTreeSet::new(),
            job_ids: BTreeSet::new(),
            subagents: BTreeMap::new(),
            seen: HashMap::new(),
        }
    }

    /// `record` is `None` for an annotation, which moves only the sequence number.
    pub fn apply(&mut self, seq: u64, record: Option<&Record>, content: &Content) {
        self.seq = seq;
        let Some(record) = record else { return };
        match record {
            Record::Authority { change, .. } => self.change(change, content),
            Record::Confinement(confinement) => self.confinement = Some(confinement.clone()),
            Record::Client(client) => {
                client.taint().into_iter().for_each(|it| self.authority.apply(&Change::Taint(it)));
            }
            Record::Attachment { label, .. } => self.admit(label),
            Record::Thread { thread, step: Step::Started { agent, label, .. } } => {
                self.subagents.insert(thread.clone(), agent.limits.clone());
                self.admit(label);
            }
            Record::Outcome(outcome) => self.conclude(outcome, content),
            Record::Forked(_) => self.job_ids.clear(),
            Record::Session(_)
            | Record::Thread { step: Step::Later, .. }
            | Record::Decision(_)
            | Record::Changes { .. }
            | Record::Exported { .. } => {}
        }
    }

    fn change(&mut self, change: &Change, content: &Content) {
        self.authority.apply(change);
        if let (Change::Vouch(id), Some(vouch)) = (change, json(content, part::VOUCH)) {
            self.vouches.insert(id.clone(), vouch);
        }
        if let Change::Approve(name) = change {
            // If its content was erased, an earlier approval must not stand in for it.
            self.approvals.remove(name);
            self.approvals.extend(json(content, part::APPROVAL).map(|it| (name.clone(), it)));
        }
    }

    fn conclude(&mut self, outcome: &Outcome, content: &Content) {
        let Outcome { operation, label, facts, .. } = outcome;
        // The model is not shown how an extension's program ended, so that taints nothing.
        if facts.process.is_some() {
            return;
        }
        if facts.quarantined && (facts.command.is_some() || facts.job.is_some()) {
            self.residue.extend(label.untrusted.iter().cloned());
        }
        if let Some(JobMark::Started(id) | JobMark::Ended(id)) = &facts.job {
            self.job_ids.insert(id.clone());
        }
        // Nor is it shown a job's end until it asks, and that call has an outcome of its own.
        if let Some(JobMark::Ended(_)) = facts.job {
            return;
        }
        if !facts.quarantined {
            self.admit(label);
        } else if label.secret {
            self.authority.apply(&Change::SecretSeen);
        }
        if let (Some(file), Some(digest)) = (&facts.file, content.get(part::DIGEST)) {
            let thread = thread_of(operation).map(str::to_owned);
            self.seen.insert((thread, file.clone()), String::from_utf8_lossy(digest).into_owned());
        }
    }

    /// Taint is derived from the very record that carries the content, so no crash can part them.
    fn admit(&mut self, label: &Label) {
        for source in &label.untrusted {
            self.authority.apply(&Change::Taint(source.clone()));
        }
        if label.secret {
            self.authority.apply(&Change::SecretSeen);
        }
    }

    /// The digest of a file as the thread of this operation last read or wrote it.
    pub(crate) fn seen_by(&self, operation: &str, file: &str) -> Option<String> {
        self.seen.get(&(thread_of(operation).map(str::to_owned), file.to_owned())).cloned()
    }

    /// What narrows the operation, if it is a subagent's.
    pub fn limits(&self, operation: &str) -> Option<AgentLimits> {
        let mut limits = self.subagents.get(thread_of(operation)?)?.clone();
        // A job's connections and its end are recorded as `job`, and are the doing of `bash`.
        if is_of_job(operation) && limits.lists("bash") {
            limits.tools.iter_mut().for_each(|tools| _ = tools.insert("job".to_owned()));
        }
        Some(limits)
    }

    /// It has no dot, which parts the names of operations.
    pub(crate) fn next_thread_id(&self, agent: &str) -> String {
        format!("{}-{}", agent.replace('.', "-"), self.subagents.len() + 1)
    }

    pub fn approval(&self, name: &str) -> Option<&Approval> {
        self.approvals.get(name).filter(|_| self.authority.approved.contains(name))
    }

    /// The vouches in force, with their ids.
    pub fn active_vouches(&self) -> impl Iterator<Item = (&String, &Vouch)> {
        self.authority.vouches.iter().filter_map(|id| self.vouches.get_key_value(id))
    }
}

fn json<T: DeserializeOwned>(content: &Content, part: &str) -> Option<T> {
    serde_json::from_slice(content.get(part)?).ok()
}
