//! What `audit replay` asks of a subagent's records.

use std::collections::HashSet;

use vouchsafe_policy::Action;

use super::replay::Problem;
use crate::history::{Line, Record, State, Status, Step, Who};

/// The delegations that were allowed and have not started, by call and agent.
#[derive(Default)]
pub(super) struct Delegations(HashSet<(String, String)>);

impl Delegations {
    /// `state` is what came before `line`.
    pub fn check(&mut self, state: &State, line: &Line) -> Option<(Problem, String)> {
        let unallowed = |detail| Some((Problem::EffectWithoutAllow, detail));
        let untraced = |detail| Some((Problem::UntracedGrant, detail));
        match &line.record {
            Record::Agents { .. } if state.agents_are_fixed() => {
                untraced("agents were defined after the session began".to_owned())
            }
            Record::Thread { thread, step } if let Step::Started { call, agent, .. } = &**step => {
                let Action::Delegate { name } = agent.action() else { return None };
                if !self.0.remove(&(call.clone(), name)) || state.threads.get(thread).is_some() {
                    return unallowed(format!("{thread}: no decision allowed it to start"));
                }
                let defined = state.agents().iter().any(|it| it.facts == *agent);
                untraced(format!("{thread} is not as its definition has it")).filter(|_| !defined)
            }
            _ if let Some(id) = line.thread().filter(|id| state.threads.get(id).is_none()) => {
                unallowed(format!("{id} acts, and was never started"))
            }
            Record::Thread { thread, step } => match &**step {
                Step::Steered { by } if !matches!(by, Who::Keystroke(_)) => {
                    untraced(format!("{by} cannot steer {thread}"))
                }
                Step::Heard if state.threads.get(thread)?.unheard().is_empty() => {
                    untraced(format!("{thread} heard what no person said"))
                }
                _ => None,
            },
            Record::Decision(ruling) => {
                let operation = &ruling.operation;
                if let (Action::Delegate { name }, true) =
                    (&ruling.request.action, ruling.permits())
                {
                    self.0.insert((operation.clone(), name.clone()));
                }
                let detail = format!("{operation} was not judged by its agent's definition");
                let differs = ruling.request.limits != state.limits(operation);
                differs.then_some((Problem::WrongVerdict, detail))
            }
            Record::Outcome(outcome) => {
                let operation = &outcome.operation;
                let tool = &outcome.tool;
                let facts = &outcome.facts;
                let limits = state.limits(operation)?;
                let acted = outcome.status == Status::Done && facts.recalls.is_none();
                let barred = acted && !limits.lists(tool);
                unallowed(format!("{operation}: its agent has no {tool}")).filter(|_| barred)
            }
            _ => None,
        }
    }
}
