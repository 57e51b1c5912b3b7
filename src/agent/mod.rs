//! The turn loop: ask the model, run its calls through the broker, and repeat until it is done.

#![forbid(clippy::disallowed_methods)]

mod calls;
mod compact;
mod controls;
mod excerpt;
mod hooking;
mod meter;
mod processor;
mod prompt;
mod relay;
mod served;
mod subagent;
mod surroundings;
mod tracer;
mod warm;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, JournalError, Labelled};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_sandbox::Tier;

pub use self::calls::text_tap;
pub use self::compact::CompactError;
use self::compact::Pressure;
pub use self::controls::Controls;
pub use self::meter::Metered;
use self::relay::Relay;
pub use self::served::Elsewhere;
use crate::extensions::Extensions;
use crate::history::{Budget, Log, Logged, OverBudget, Record, Trigger, TurnEnd, is_aside, part};
use crate::provider::{
    Completion, Model, ModelInfo, ProviderError, Request, Stop, ToolSpec, estimate_tokens,
};
use crate::tools::{self, Toolbox};

/// What happens on the way to a record. It is shown and not kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Live {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// Part of a running command's output.
    Output {
        operation_id: String,
        text: String,
    },
    /// A summary has been asked for. Batches count from 1.
    Summarising {
        trigger: Trigger,
        batch: usize,
    },
    /// The text streamed since the last reply is void.
    Retry {
        attempt: u32,
        of: u32,
        wait_ms: u64,
        reason: String,
    },
    Warning {
        message: String,
    },
    /// A job has begun to listen on this port, which the person cannot reach yet.
    Listening {
        port: u16,
    },
    /// Any of the others, in a subagent's thread.
    Agent {
        agent: String,
        event: Box<Live>,
    },
}

pub struct Turn<'a> {
    pub broker: &'a Broker,
    pub extensions: &'a Extensions,
    pub model: &'a Metered<'a>,
    pub cancel: &'a Cancel,
    /// The most model requests that one prompt may lead to, unless the budget says otherwise.
    pub max_requests: u32,
    pub live: &'a (dyn Fn(Live) + Sync),
    pub controls: &'a Controls,
}

type Answered = Result<Completion, ProviderError>;

#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    Budget(#[from] OverBudget),
    #[error("the conversation does not fit the model's window, and is as it was: {0}")]
    Summary(String),
    /// Why a subagent may not go on.
    #[error("{0}")]
    Recalled(String),
    #[error("a prompt of the person's is waiting")]
    Steered,
    /// Why a reply is not whole.
    #[error("{0}")]
    Unfinished(String),
    #[error("the model's reply was empty, and so was the next")]
    Empty,
    #[error(
        "no command could run, for want of a sandbox; its refusal and `vouchsafe doctor` say why"
    )]
    NoSandbox,
}

impl Turn<'_> {
    /// Fails only if the journal cannot be written. Any other failure is recorded as the turn's end.
    /// What `attach` adds to the context goes with this prompt or, if a hook stops it, nowhere.
    pub fn run(
        &self,
        prompt: &str,
        attach: impl FnOnce() -> Result<(), JournalError>,
    ) -> Result<TurnEnd, JournalError> {
        prompt::update(self.broker)?;
        if let Err(refusal) = self.hooking().before_turn(prompt) {
            return self.withhold(refusal);
        }
        attach()?;
        self.broker.learn_secrets();
        self.broker.log().append(Record::Prompt {}, &[(part::TEXT, prompt.as_bytes())])?;
        self.conclude()
    }

    /// Asks again from where the latest round stands. Its calls keep their results.
    pub fn retry(&self) -> Result<TurnEnd, JournalError> {
        self.broker.log().append(Record::Retried {}, &[])?;
        prompt::update(self.broker)?;
        self.conclude()
    }

    fn conclude(&self) -> Result<TurnEnd, JournalError> {
        let halt = self.converse().err();
        let end = match halt {
            Some(Halt::Journal(error)) => return Err(error),
            Some(Halt::Provider(ProviderError::Cancelled)) => TurnEnd::Interrupted,
            Some(Halt::Steered) => TurnEnd::Steered,
            Some(_) => TurnEnd::Failed,
            None if self.broker.log().state().unanswered > 0 => TurnEnd::NeededApproval,
            None => TurnEnd::Finished,
        };
        if !matches!(end, TurnEnd::Interrupted | TurnEnd::Steered) {
            self.hooking().after_turn(end)?;
        }
        let why = halt.filter(|_| end == TurnEnd::Failed).map(|halt| halt.to_string());
        end_turn(&mut self.broker.log(), end, why)
    }

    fn converse(&self) -> Result<(), Halt> {
        let mut info = self.model.describe_unless(self.cancel)?;
        let mut advertised = None;
        let mut pressure = Pressure::default();
        let mut was_empty = false;
        loop {
            self.attend()?;
            self.tell_of_jobs()?;
            let toolbox = self.toolbox();
            let specs = self.specs(&toolbox);
            if advertised.as_ref() != Some(&specs) || self.thread().is_some() {
                self.brief(&info, &specs)?;
            }
            let specs = advertised.insert(specs);
            self.make_room(&info, &mut pressure)?;
            let (operation, completion) = match self.request(&info, &toolbox, specs) {
                Err(Halt::Provider(overflow @ ProviderError::Overflow { .. })) => {
                    self.recover(overflow, &mut info, &mut pressure)?;
                    continue;
                }
                answered => answered?,
            };
            let calls: Vec<_> = completion.reply.calls().collect();
            if completion.stop == Stop::WindowFull && calls.is_empty() {
                let detail = completion.shortfall().unwrap_or_default();
                let overflow = ProviderError::Overflow { window: None, detail };
                self.recover(overflow, &mut info, &mut pressure)?;
                continue;
            }
            pressure.overflows = 0;
            let is_empty = calls.is_empty() && completion.reply.text().trim().is_empty();
            let is_empty_again = std::mem::replace(&mut was_empty, is_empty);
            let unfinished = || Halt::Unfinished(completion.shortfall().unwrap_or_default());
            match completion.stop {
                Stop::Refused | Stop::Failed => return Err(unfinished()),
                Stop::Length if calls.is_empty() => return Err(unfinished()),
                Stop::Finished if is_empty && is_empty_again => return Err(Halt::Empty),
                Stop::Finished if is_empty => continue,
                Stop::Finished if calls.is_empty() => return self.require_sound_end(),
                Stop::Finished | Stop::Length | Stop::WindowFull | Stop::Paused => {
                    self.run_calls(&info, &toolbox, &operation, &calls)?
                }
            }
            if self.cancel.is_cancelled() {
                return Err(ProviderError::Cancelled.into());
            }
            // Only now, since nothing may come between a reply and the results of its calls.
            let log = self.broker.log();
            let worked_in =
                self.own(log.state()).map_or(&log.state().worked_in, |it| &it.worked_in).clone();
            drop(log);
            worked_in.iter().try_for_each(|it| {
                self.extensions.instructions.load(self.broker, it, self.cancel)
            })?;
            if self.thread().is_some() {
                continue;
            }
            if self.controls.gives_way.load(Relaxed) {
                return Err(Halt::Steered);
            }
            if self.broker.log().state().awaits_answer {
                return Ok(());
            }
        }
    }

    /// An answer is no success if its commands could not run, or if it cost too much.
    fn require_sound_end(&self) -> Result<(), Halt> {
        if self.thread().is_some() {
            return Ok(());
        }
        let commands = self.broker.log().state().commands;
        if !commands.any_ran
            && (commands.tier_refused
                || commands.any_permitted && self.broker.probe()?.tier == Tier::None)
        {
            return Err(Halt::NoSandbox);
        }
        Ok(self.broker.log().state().budget.require_kept()?)
    }

    fn tell_of_jobs(&self) -> Result<(), JournalError> {
        if self.thread().is_some() {
            return Ok(());
        }
        let mut news = self.broker.news_of_jobs().into_iter();
        news.try_for_each(|text| self.broker.attach(Labelled::own(text), self.cancel))
    }

    fn toolbox(&self) -> Toolbox {
        let Toolbox { entries } = Toolbox::of(self.broker, self.extensions);
        let aside = self.broker.log().state().side_of.is_some();
        let limits = self.limits().unwrap_or_default();
        let offered = |entry: tools::Entry| {
            let entry = self.model.parent.into_iter().fold(entry, tools::Entry::unless_disabled_in);
            let entry = subagent::narrow(&limits, entry);
            let is_unheard = aside || self.thread().is_some();
            let speaks = entry.category == tools::Category::Conversation;
            let why = "Only the main conversation speaks to the person.";
            let entry = entry.unless(speaks && is_unheard, tools::ToolState::Disabled, why);
            let barred = aside && !tools::only_reads(&entry);
            entry.unless(barred, tools::ToolState::Disabled, "A side conversation can only read.")
        };
        Toolbox { entries: entries.into_iter().map(offered).collect() }
    }

    fn specs(&self, toolbox: &Toolbox) -> Vec<ToolSpec> {
        let Some(limits) = self.limits() else { return toolbox.specs() };
        let entries = toolbox.entries.iter().filter(|it| subagent::is_advertised(&limits, it));
        Toolbox { entries: entries.cloned().collect() }.specs()
    }

    /// The most model requests that one prompt may lead to.
    fn most_requests(&self, budget: &Budget) -> u32 {
        budget.turns.map_or(self.max_requests, Into::into)
    }

    /// Records the model and its instructions, where they differ from the last turn's.
    fn brief(&self, info: &ModelInfo, specs: &[ToolSpec]) -> Result<(), JournalError> {
        let system = match self.thread() {
            Some(thread) => prompt::of_subagent(&self.broker.log(), thread),
            None => prompt::system(self.broker),
        };
        let mut log = self.broker.log();
        log.note_model(info)?;
        let tools = serde_json::to_vec(specs).unwrap_or_default();
        if *log.context(self.thread()).system != system || log.context(self.thread()).tools != tools
        {
            let content = [(part::TEXT, system.as_bytes()), (part::TOOLS, tools.as_slice())];
            log.append(self.attributed(Record::Instructions {}), &content)?;
        }
        Ok(())
    }

    fn request(
        &self,
        info: &ModelInfo,
        toolbox: &Toolbox,
        tools: &[ToolSpec],
    ) -> Result<(String, Completion), Halt> {
        let log = self.broker.log();
        let operation = self.next_request(log.state(), |number| format!("op{number}"));
        let context = log.context(self.thread());
        let system = Arc::clone(&context.system);
        let messages = Arc::clone(&context.messages);
        drop(log);
        let request = Request::new(&system, tools, &messages);
        self.announce(&operation, info, &request, Vec::new(), &[])?;

        let mut relay = Relay::new(self.broker.masker(), self.live);
        let answered = self.model.complete(request, self.cancel, &mut |it| relay.pass(it));
        relay.flush();
        // Let go of the context, so that the next record extends it without a copy.
        drop(messages);
        let completion = self.record_failure(&operation, answered)??;
        let calls =
            completion.reply.calls().map(|call| toolbox.recorded(call).to_owned()).collect();
        let received = received(operation.clone(), info, &completion, calls);
        let reply = serde_json::to_vec(&completion.reply).unwrap_or_default();
        let mut log = self.broker.log();
        let cut_off = log.state().budget.cut_off(self.thread(), &completion);
        log.append(received, &[(part::REPLY, &reply)])?;
        cut_off.map_or(Ok((operation, completion)), |why| Err(why.into()))
    }

    /// Passes on what a request came to, once any failure is recorded.
    fn record_failure(
        &self,
        operation: &str,
        answered: Answered,
    ) -> Result<Answered, JournalError> {
        if let Err(error) = &answered {
            let cancelled = matches!(error, ProviderError::Cancelled);
            let failure = Record::Failure { operation: operation.to_owned(), cancelled };
            self.broker.log().append(failure, &[])?;
        }
        Ok(answered)
    }

    /// Makes it durable that a request is about to be sent, if the budget allows it.
    fn announce(
        &self,
        operation: &str,
        info: &ModelInfo,
        request: &Request<'_>,
        references: Vec<String>,
        content: &[(&str, &[u8])],
    ) -> Result<(), Halt> {
        let mut log = self.broker.log();
        let estimated_tokens = estimate_tokens(request);
        let budget = &log.state().budget;
        let most = self.most_requests(budget);
        self.may_request(log.state())?;
        // Neither `/compact` nor a ping is a part of the last prompt's work.
        let counts = log.state().mid_turn || !is_aside(operation);
        if counts && log.state().round_requests >= most {
            return Err(OverBudget::Turns(most).into());
        }
        budget.admit(self.thread(), info, estimated_tokens, jiff::Timestamp::now())?;
        // The request is counted at the price of the model last recorded.
        log.note_model(info)?;
        let sent = Record::Request {
            operation: operation.to_owned(),
            provider: info.provider.clone(),
            model: info.model.clone(),
            host: info.host.clone(),
            context_from: if references.is_empty() { 0 } else { log.state().seq + 1 },
            estimated_tokens,
            references,
        };
        log.append(sent, content)?;
        Ok(log.commit()?)
    }
}

fn end_turn(log: &mut Log, end: TurnEnd, why: Option<String>) -> Result<TurnEnd, JournalError> {
    let content = why.as_ref().map(|why| (part::TEXT, why.as_bytes()));
    log.append(Record::TurnEnd { end }, content.as_slice())?;
    log.commit().map(|()| end)
}

fn received(operation: String, info: &ModelInfo, got: &Completion, calls: Vec<String>) -> Record {
    let priced = got.usage.and_then(|usage| info.cost_usd(&usage));
    Record::Reply {
        operation,
        stop: got.stop,
        calls,
        usage: got.usage,
        // A gateway that keeps no prices reports zero.
        cost_usd: got.cost_usd.filter(|cost| *cost > 0.0).or(priced).or(got.cost_usd),
        rate_limits: got.rate_limits.clone(),
    }
}
