//! Starting, steering and ending a subagent's thread. Its calls cross the same gate as any other.

use std::borrow::Cow;
use std::sync::MutexGuard;

use vouchsafe_common::text::clip;
use vouchsafe_policy::{Action, Authority, Change, Mode};

use super::{Broker, Call, Detail, Grantor, JournalError, Labelled, Permit, Refusal, lock};
use crate::history::{AgentFacts, Label, Ruling, Step, part};

pub struct Delegation<'a> {
    broker: &'a Broker,
    call: String,
    agent: AgentFacts,
}

impl AgentFacts {
    pub fn action(&self) -> Action {
        Action::Delegate { name: format!("agent/{}", self.name) }
    }
}

impl<'a> Call<'a> {
    pub fn delegate(&self, name: &str) -> Result<Permit<Delegation<'a>>, Refusal> {
        let mut agents = self.broker.log().state().agents();
        agents.retain(|it| it.text.is_some());
        let Some(agent) = agents.iter().find(|it| it.facts.name.eq_ignore_ascii_case(name)) else {
            let known: Vec<_> = agents.iter().map(|it| it.facts.name.as_str()).collect();
            let (name, known) = (clip(name, 64), known.join(", "));
            return Err(Refusal::Invalid(format!(
                "There is no agent `{name}`. There are: {known}."
            )));
        };
        let (broker, call, agent) = (self.broker, self.operation.clone(), agent.facts.clone());
        let (action, held) = (agent.action(), Delegation { broker, call, agent });
        self.permit(action, held, |_| Detail::Path)
    }
}

impl Permit<Delegation<'_>> {
    /// `work` runs the thread of that id to its end, and gives its report.
    pub fn run(
        self,
        task: &str,
        work: impl FnOnce(&str) -> Result<Result<String, String>, JournalError>,
    ) -> Result<Labelled<Result<String, String>>, Refusal> {
        let Delegation { broker, call, agent } = self.redeem();
        let mut log = broker.log();
        if let Some(why) = log.state().withdrawn(&agent) {
            return Err(Refusal::Denied(format!("Not started: {why}.")));
        }
        let id = log.state().threads.next_id(&agent.name);
        let origin = format!("agent {id}");
        let label = Label::of_definition(origin.clone(), agent.origin.as_ref());
        log.append(Step::Started { call, agent, label }.of(&id), &content(task))?;
        broker.suspect_running(&log.state().authority);
        drop(log);
        let report = work(&id)?;
        // Any reply can carry what the model had read, so the report takes the whole taint.
        let log = broker.log();
        let authority = &log.state().authority;
        let (untrusted, secret) = (authority.taint.clone(), authority.secret_seen);
        let mut report = Labelled::new(report, Label { origin, untrusted, secret });
        // Under quarantine a taint comes only from what a person let the model read.
        report.evidence.sealing.revealed = authority.tainted() && authority.policy.quarantines();
        Ok(report)
    }
}

impl Broker {
    /// Records a person's words for a running subagent. False if there is no such one.
    pub(crate) fn steer(&self, id: &str, text: &str, by: Grantor) -> Result<bool, JournalError> {
        let mut log = self.log();
        if !log.state().threads.get(id).is_some_and(|it| it.running) {
            return Ok(false);
        }
        log.append(Step::Steered { by: by.0 }.of(id), &content(text))?;
        log.commit().map(|()| true)
    }

    /// Threads take turns at changing the tree, so that each change belongs to one call.
    pub(crate) fn take_turn(&self) -> MutexGuard<'_, ()> {
        lock(&self.changing)
    }
}

fn content(text: &str) -> [(&'static str, &[u8]); 2] {
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    [(part::TEXT, text.as_bytes()), (part::SUMMARY, first_line.as_bytes())]
}

/// The authority that a command's view is built from. A read-only subagent's is plan mode's.
pub(super) fn narrowed<'a>(authority: &'a Authority, ruling: &Ruling) -> Cow<'a, Authority> {
    let mut authority = Cow::Borrowed(authority);
    if ruling.request.remit.as_ref().is_some_and(|it| it.read_only) {
        authority.to_mut().apply(&Change::Mode(Mode::Plan));
    }
    authority
}
