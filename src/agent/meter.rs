//! A model whose every attempt is accounted for. A provider can bill for an attempt that it reports
//! no usage for, so each of those is recorded at an estimate.

use jiff::Timestamp;

use crate::broker::Broker;
use crate::cancel::Cancel;
use crate::history::{OverBudget, Record};
use crate::provider::{
    Attempt, Completion, Model, ModelInfo, Progress, ProviderError, Request, Usage, tokens_in,
};

pub struct Metered<'a> {
    pub model: &'a dyn Model,
    pub broker: &'a Broker,
}

/// The attempt that is under way.
#[derive(Default)]
struct Tally {
    accepted: bool,
    streamed_bytes: usize,
}

impl Tally {
    /// An error status, or no connection, is the only sign that no work was started.
    fn may_be_billed(&self, error: &ProviderError) -> bool {
        use ProviderError::{BrokenStream, Cancelled, Stalled};
        self.accepted || matches!(error, Cancelled | Stalled { .. } | BrokenStream { .. })
    }
}

impl Metered<'_> {
    fn charge(&self, output_bytes: usize) {
        let mut log = self.broker.log();
        let state = log.state();
        let Some((operation, input_tokens)) = state.last_request.clone() else { return };
        let output_tokens = if output_bytes == 0 { 0 } else { tokens_in(output_bytes) };
        let usage = Usage { input_tokens, output_tokens, ..Usage::default() };
        let cost_usd = state.model.as_ref().and_then(|model| model.cost_usd(&usage));
        // A journal that fails takes no later record either, so the turn ends on its next one.
        let _ = log.append(Record::Unreported { operation, usage, cost_usd }, &[]);
    }

    fn admit_again(&self) -> Result<(), OverBudget> {
        let log = self.broker.log();
        let state = log.state();
        let Some((model, (_, tokens))) = state.model.as_ref().zip(state.last_request.as_ref())
        else {
            return Ok(());
        };
        state.budget.admit(model, *tokens, Timestamp::now())
    }
}

impl Model for Metered<'_> {
    fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.model.describe()
    }

    fn prepare(&self, cancel: &Cancel) {
        self.model.prepare(cancel);
    }

    fn describe_unless(&self, cancel: &Cancel) -> Result<ModelInfo, ProviderError> {
        self.model.describe_unless(cancel)
    }

    fn complete(
        &self,
        request: Request<'_>,
        cancel: &Cancel,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Completion, ProviderError> {
        let (mut tally, mut over) = (Tally::default(), None);
        let answered = self.model.complete(request, cancel, &mut |event| {
            match event {
                Progress::Text(text) | Progress::Reasoning(text) => {
                    tally.streamed_bytes += text.len();
                }
                Progress::Attempt(Attempt::Sending { .. }) => tally = Tally::default(),
                Progress::Attempt(Attempt::Status(status)) => tally.accepted = status < 300,
                Progress::Attempt(Attempt::Failed(error)) if tally.may_be_billed(error) => {
                    self.charge(tally.streamed_bytes);
                }
                Progress::Retrying { .. } => over = self.admit_again().err(),
                _ => {}
            }
            if over.is_some() { cancel.cancel() } else { progress(event) }
        });
        if let Some(why) = over {
            return Err(ProviderError::Withheld { why: why.to_string() });
        }
        let mut completion = answered?;
        // Some servers fill the field with zeros when they do not count.
        completion.usage.take_if(|usage| *usage == Usage::default());
        if completion.usage.is_none() {
            self.charge(completion.reply.bytes());
        }
        Ok(completion)
    }
}
