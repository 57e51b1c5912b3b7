//! The calls of an agent that runs elsewhere. They take the same path as a model's.

use vouchsafe_broker::JournalError;
use vouchsafe_common::cancel::Cancel;

use super::Turn;
use crate::history::{Logged, call_operation};
use crate::provider::{Completion, Model, ModelInfo, Progress, ProviderError, Request, ToolCall};
use crate::tools::{Category, Entry, ToolState, Toolbox};

/// Stands where a turn has its model. The outside agent's is out of vouchsafe's reach.
pub struct Elsewhere;

const NO_MODEL: &str = "It needs a model, and `vouchsafe mcp serve` has none.";
const NO_PERSON: &str = "It needs a person, and `vouchsafe mcp serve` has nobody to ask.";
const NO_RELAY: &str = "`vouchsafe mcp serve` does not pass on other servers' tools.";

impl Model for Elsewhere {
    fn describe(&self) -> Result<ModelInfo, ProviderError> {
        Err(ProviderError::Withheld { why: NO_MODEL.to_owned() })
    }

    fn complete(
        &self,
        _: Request<'_>,
        _: &Cancel,
        _: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Completion, ProviderError> {
        Err(ProviderError::Withheld { why: NO_MODEL.to_owned() })
    }
}

impl Turn<'_> {
    pub fn served_tools(&self) -> Toolbox {
        let served = |entry: Entry| {
            let thinks = entry.recorded == "process" || entry.category == Category::Delegation;
            let asks = entry.recorded == "reveal" || entry.category == Category::Conversation;
            let entry = entry.unless(thinks, ToolState::Disabled, NO_MODEL);
            let relays = entry.category == Category::Mcp;
            let entry = entry.unless(relays, ToolState::Disabled, NO_RELAY);
            entry.unless(asks, ToolState::Disabled, NO_PERSON)
        };
        Toolbox { entries: self.toolbox().entries.into_iter().map(served).collect() }
    }

    /// Returns the call's operation.
    pub fn serve(&self, name: String, arguments: String) -> Result<String, JournalError> {
        let call = ToolCall { id: String::new(), name, arguments, cut_off: false, opaque: None };
        // Every call leaves a record, so no two get one number.
        let batch = format!("op{}", self.broker.log().state().seq + 1);
        // Only the tools that are left out would read it.
        let info = ModelInfo {
            provider: String::new(),
            model: String::new(),
            chosen: false,
            effort: None,
            host: String::new(),
            context_window: None,
            price: None,
        };
        self.run_calls(&info, &self.served_tools(), &batch, &[&call])?;
        Ok(call_operation(&batch, 0))
    }
}
