//! One ping that keeps the provider's cache of the conversation alive. Its reply is thrown away.

use std::time::Duration;

use vouchsafe_broker::JournalError;

use super::{Halt, Turn, prompt, received};
use crate::history::{Cooled, Logged, Record, part, warming_operation};
use crate::provider::{Message, Model, ModelInfo, Progress, ProviderError, Request, ToolSpec};

/// A format's output limit cannot be lowered, since that changes what some providers cache.
const NUDGE: &str = "[An automatic message that keeps the cache alive. Answer with one word: ok]";
/// A model that says more than this is cut off.
const MAX_REPLY: usize = 4 << 10;

impl Turn<'_> {
    /// Pings, or records why not. The conversation's last request was `idle` ago, and the last of
    /// any kind `cold` ago.
    pub fn keep_warm(&self, idle: Duration, cold: Duration) -> Result<(), JournalError> {
        let model = self.model.describe_unless(self.cancel);
        let tools = self.toolbox().specs();
        let system = prompt::system(self.broker);
        let log = self.broker.log();
        let Some((warming, since)) = log.state().warmth.active() else { return Ok(()) };
        let context = log.conversation();
        let same_prefix = system == *context.system
            && serde_json::to_vec(&tools).is_ok_and(|json| json == context.tools);
        let admitted = match model {
            Ok(model) if same_prefix && log.state().model.as_ref() == Some(&model) => {
                since.admit(warming, &model, idle, cold).map(|()| model)
            }
            Ok(_) => Err(Cooled::RequestDiffers),
            Err(_) => Err(Cooled::Failed),
        };
        drop(log);
        let why = match admitted.map(|model| self.ping(&model, &tools)) {
            Ok(Ok(())) => None,
            Ok(Err(Halt::Journal(error))) => return Err(error),
            Ok(Err(_)) => Some(Cooled::Failed),
            Err(why) => Some(why),
        };
        let mut log = self.broker.log();
        why.map(|why| log.append(Record::Cooled { why }, &[])).transpose()?;
        log.commit()
    }

    /// One that gives way to a person's work has not failed.
    fn ping(&self, info: &ModelInfo, tools: &[ToolSpec]) -> Result<(), Halt> {
        let log = self.broker.log();
        let operation = warming_operation(log.state().totals.requests + 1);
        let system = log.conversation().system.clone();
        let mut messages = log.conversation().messages.to_vec();
        drop(log);
        messages.push(Message::User(NUDGE.to_owned()));
        let request = Request::new(&system, tools, &messages);
        self.announce(&operation, info, &request, Vec::new(), &[(part::TEXT, NUDGE.as_bytes())])?;
        let mut said = 0;
        let answered = self.model.complete(request, self.cancel, &mut |progress| {
            if let Progress::Text(text) | Progress::Reasoning(text) = progress {
                said += text.len();
            }
            if said > MAX_REPLY {
                self.cancel.cancel();
            }
        });
        match self.record_failure(&operation, answered)? {
            Ok(completion) => {
                let reply = received(operation, info, &completion, Vec::new());
                Ok(self.broker.log().append(reply, &[])?)
            }
            Err(ProviderError::Cancelled) if said <= MAX_REPLY => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
