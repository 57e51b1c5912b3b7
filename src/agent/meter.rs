//! A model whose every attempt is accounted for. A provider can bill for an attempt that it reports
//! no usage for, so each of those is recorded at an estimate.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use vouchsafe_broker::Broker;
use vouchsafe_common::cancel::Cancel;

use super::tracer::Tracer;
use crate::history::{Logged, Record, State, account_for};
use crate::provider::{
    Attempt, Completion, Model, ModelInfo, Progress, ProviderError, Request, Usage, tokens_in,
};

pub struct Metered<'a> {
    pub model: &'a dyn Model,
    pub broker: &'a Broker,
    /// The session whose ceiling a side conversation shares.
    pub parent: Option<&'a Broker>,
    /// The subagent whose requests these are.
    pub thread: Option<&'a str>,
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

/// The request that was announced last.
struct Announced {
    operation: String,
    input_tokens: u64,
    model: ModelInfo,
}

impl Announced {
    fn of(state: &State, thread: Option<&str>) -> Option<Self> {
        let (operation, input_tokens) = match thread {
            Some(id) => state.threads.get(id)?.last_request.clone()?,
            None => state.last_request.clone()?,
        };
        Some(Self { operation, input_tokens, model: state.model.clone()? })
    }

    fn charge(&self, broker: &Broker, output_bytes: usize) {
        let output_tokens = if output_bytes == 0 { 0 } else { tokens_in(output_bytes) };
        let usage = Usage { input_tokens: self.input_tokens, output_tokens, ..Usage::default() };
        let operation = self.operation.clone();
        let cost_usd = self.model.cost_usd(&usage);
        // A journal that fails takes no later record either, so the turn ends on its next one.
        let _ = broker.log().append(Record::Unreported { operation, usage, cost_usd }, &[]);
    }
}

fn withheld(why: impl ToString) -> ProviderError {
    ProviderError::Withheld { why: why.to_string() }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the real model's method")]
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
        let log = self.broker.log();
        let sent = Announced::of(log.state(), self.thread)
            .ok_or_else(|| withheld("it was not recorded first"))?;
        let mut tally = Tally::default();
        let mut tracer = Tracer::start(log.state(), &request).filter(|_| self.thread.is_none());
        let limit = log.state().budget.reply_limit(self.thread).map(AtomicU64::new);
        let request = Request { max_output: limit.as_ref(), ..request };
        drop(log);
        // Before it is sent, so that no crash can hide it from the parent's ceiling.
        self.parent.iter().try_for_each(|it| account_for(it, self.broker)).map_err(withheld)?;
        let mut over = None;
        let answered = self.model.complete(request, cancel, &mut |event| {
            tracer.iter_mut().for_each(|tracer| tracer.see(event));
            match event {
                Progress::Text(text) | Progress::Reasoning(text) => {
                    tally.streamed_bytes += text.len();
                }
                Progress::Attempt(Attempt::Sending { .. }) => tally = Tally::default(),
                Progress::Attempt(Attempt::Status(status)) => tally.accepted = status < 300,
                Progress::Attempt(Attempt::Failed(error)) if tally.may_be_billed(error) => {
                    sent.charge(self.broker, tally.streamed_bytes);
                }
                Progress::Retrying { .. } => {
                    let log = self.broker.log();
                    let now = Timestamp::now();
                    let budget = &log.state().budget;
                    match (budget.admit(self.thread, &sent.model, sent.input_tokens, now), &limit) {
                        (Err(why), _) => over = Some(why),
                        // The attempt that failed may have used up some of what was left.
                        (Ok(Some(left)), Some(limit)) => _ = limit.fetch_min(left.tokens, Relaxed),
                        (Ok(_), _) => {}
                    }
                }
                _ => {}
            }
            if over.is_some() { cancel.cancel() } else { progress(event) }
        });
        if let Some(tracer) = tracer {
            // As with a charge, the next record reports a journal that has failed.
            let _ = tracer.finish(answered.as_ref().ok(), &mut self.broker.log());
        }
        let mut completion = over.map_or(answered, |why| Err(withheld(why)))?;
        // Some servers fill the field with zeros when they do not count.
        completion.usage.take_if(|usage| *usage == Usage::default());
        if completion.usage.is_none() {
            sent.charge(self.broker, completion.reply.bytes());
        }
        Ok(completion)
    }
}
