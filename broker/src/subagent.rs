//! Starting a subagent's thread. Its calls cross the same gate as any other.

use vouchsafe_policy::Action;

use crate::gate::call::Call;
use crate::gate::permit::Permit;
use crate::labelled::Labelled;
use crate::person::question::Detail;
use crate::record::{AgentFacts, Label, Record, Step, part};
use crate::refusal::{JournalError, Refusal};
use crate::state::Broker;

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
    /// The agent's limits can only take away from the session's authority.
    pub fn delegate(&self, agent: AgentFacts) -> Result<Permit<Delegation<'a>>, Refusal> {
        let action = agent.action();
        let held = Delegation { broker: self.broker, call: self.operation.clone(), agent };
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
        let id = log.state().next_thread_id(&agent.name);
        let origin = format!("agent {id}");
        let label = Label::of_definition(origin.clone(), agent.origin.as_ref());
        let step = Step::Started { call, agent: Box::new(agent), label };
        log.append(Record::Thread { thread: id.clone(), step }, &step_content(task))?;
        broker.commands.follow_taint(&log.state().authority);
        drop(log);
        let report = work(&id)?;
        // Any reply can carry what the model had read, so the report takes the whole taint.
        let log = broker.log();
        let authority = &log.state().authority;
        let untrusted = authority.taint.clone();
        let secret = authority.secret_seen;
        let mut report =
            Labelled::new(report, Label { untrusted, secret, ..Label::trusted(origin) });
        // Under quarantine a taint comes only from what a person let the model read.
        report.evidence.sealing.revealed = authority.tainted() && authority.policy.quarantines();
        Ok(report)
    }
}

/// The content of a step that says something to a subagent.
pub fn step_content(text: &str) -> [(&'static str, &[u8]); 2] {
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    [(part::TEXT, text.as_bytes()), (part::SUMMARY, first_line.as_bytes())]
}
