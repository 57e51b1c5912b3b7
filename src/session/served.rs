//! The work of a session that lends its tools to another agent.

use serde::{Deserialize, Serialize};
use vouchsafe_common::cancel::Cancel;

use super::actor::Actor;
use super::{Event, SessionError};
use crate::agent::{Elsewhere, Metered};
use crate::history::{Logged, TurnEnd};
use crate::tools::{Category, ToolState};

#[derive(Clone, Debug)]
pub enum ServedRequest {
    List,
    /// The arguments are JSON, as the agent wrote them.
    Call {
        name: String,
        arguments: String,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Served {
    /// The operation whose outcome answers the call.
    pub operation: Option<String>,
    /// What can be called from now on.
    pub tools: Vec<ServedTool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServedTool {
    pub name: String,
    pub description: String,
    pub parameters: serde_json::Value,
    pub category: Category,
}

impl Actor {
    pub(super) fn run_errand(
        &self,
        served_request: ServedRequest,
        cancel: &Cancel,
    ) -> Result<TurnEnd, SessionError> {
        let live = |live| (self.sink)(Event::Live(live));
        let model =
            &Metered { model: &Elsewhere, broker: &self.broker, parent: None, thread: None };
        let turn = self.turn(&self.broker, model, cancel, &live);
        self.extensions.refresh(&self.broker)?;
        let operation = match served_request {
            ServedRequest::List => None,
            ServedRequest::Call { name, arguments } => {
                self.review();
                Some(turn.serve(name, arguments)?)
            }
        };
        self.broker.log().commit()?;
        let entries = turn.served_tools().entries.into_iter();
        let tools = entries.filter(|it| it.state == ToolState::Working).map(|it| ServedTool {
            name: it.spec.name,
            description: it.spec.description,
            parameters: it.spec.parameters,
            category: it.category,
        });
        (self.sink)(Event::Served(Served { operation, tools: tools.collect() }));
        Ok(TurnEnd::Finished)
    }
}
