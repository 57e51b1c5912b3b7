//! Runs the calls of one reply: neighbouring reads or delegations side by side, everything else in order.

use std::sync::atomic::Ordering::Relaxed;

use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::{Call, JournalError, Refusal, without_colour};
use vouchsafe_common::text::clip;

use super::processor::Processing;
use super::{Live, Turn};
use crate::history::{Logged, call_operation};
use crate::provider::{ModelInfo, ToolCall};
use crate::tools::{Category, Means, Order, Outcome, Toolbox, only_reads};

const MAX_CONCURRENT: usize = 8;
const REVIEWING: &str = "A review only reads. Use read_file, grep, glob and list_dir.";

impl<'a> Turn<'a> {
    pub(super) fn run_calls(
        &self,
        info: &ModelInfo,
        toolbox: &Toolbox,
        reply: &str,
        calls: &[&ToolCall],
    ) -> Result<(), JournalError> {
        let entry = |call: &ToolCall| toolbox.find(&call.name);
        let delegates =
            |call: &ToolCall| entry(call).is_some_and(|it| it.category == Category::Delegation);
        let goes = |call: &ToolCall, order| entry(call).is_some_and(|it| it.order == order);
        let concurrent = |call: &ToolCall| goes(call, Order::Concurrent);
        let numbered: Vec<_> = calls.iter().copied().enumerate().collect();
        let runs = numbered.chunk_by(|(_, one), (_, next)| {
            concurrent(one) && concurrent(next) && delegates(one) == delegates(next)
        });
        for batch in runs.flat_map(|run| run.chunks(MAX_CONCURRENT)) {
            let waits = goes(batch[0].1, Order::InTurn) && self.thread().is_some();
            let _turn = waits.then(|| vouchsafe_common::sync::lock(&self.controls.changing));
            let run = |(index, asked): &(usize, &ToolCall)| {
                let (call, outcome) =
                    self.run_call(info, toolbox, call_operation(reply, *index), asked);
                if !delegates(asked) {
                    return Ok(Some((call, outcome)));
                }
                // Its neighbours may take an hour more, and a crash meanwhile must not lose it.
                call.finish(outcome).and_then(|()| self.broker.log().commit()).map(|()| None)
            };
            let ended = match batch {
                [only] => vec![run(only)],
                _ => std::thread::scope(|scope| {
                    let threads: Vec<_> = batch.iter().map(|it| scope.spawn(|| run(it))).collect();
                    let joined = threads.into_iter().map(|thread| thread.join());
                    joined
                        .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                        .collect()
                }),
            };
            // In the reply's order, so that one read's taint cannot race another's decision.
            for ended in ended {
                ended?.map_or(Ok(()), |(call, outcome)| call.finish(outcome))?;
            }
        }
        Ok(())
    }

    fn run_call(
        &self,
        info: &ModelInfo,
        toolbox: &Toolbox,
        operation: String,
        asked: &ToolCall,
    ) -> (Call<'a>, Outcome) {
        let asked = &toolbox.as_meant(asked);
        // The tool stays advertised, so that the provider's cache holds.
        let is_barred = self.controls.only_reads.load(Relaxed)
            && toolbox.find(&asked.name).is_some_and(|it| !only_reads(it));
        let tool = toolbox.prepare(asked, self.model.parent.unwrap_or(self.broker));
        let masker = self.broker.masker();
        let summary = match &tool {
            Ok(tool) => tool.summary(),
            Err(_) => clip(&masker.mask_text(asked.arguments.clone(), Audience::Record), 200),
        };
        let call =
            self.broker.call(operation.clone(), toolbox.recorded(asked), summary, self.cancel);
        let mut show = text_tap(operation.clone(), self.live);
        let mut masked = masker.stream();
        let mut live = |bytes: &[u8]| show(&masked.push(&without_colour(bytes)));
        let processor = Processing { turn: self, info, operation: &operation };
        let outcome = match tool {
            _ if self.cancel.is_cancelled() => Err(Refusal::Cancelled),
            Ok(_) if is_barred => Err(Refusal::denied(REVIEWING)),
            Ok(tool) => self.hooking().around(&call, asked, || {
                let means = Means { live: &mut live, processor: &processor, delegator: self };
                match toolbox.find(&asked.name).map(|tool| tool.category) {
                    Some(Category::Delegation) => {
                        self.hooking().around_task(&call, asked, || tool.run(&call, means))
                    }
                    _ => tool.run(&call, means),
                }
            }),
            Err(why) => Err(Refusal::Invalid(why)),
        };
        show(&masked.finish());
        (call, outcome)
    }
}

/// Passes a command's output on as text.
pub fn text_tap(operation: String, live: &(dyn Fn(Live) + Sync)) -> impl FnMut(&[u8]) {
    let mut pending = Vec::new();
    move |bytes| {
        pending.extend_from_slice(bytes);
        // A read can end inside a character, whose first bytes then wait for the next.
        let partial = pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<u8> = pending.drain(..pending.len() - partial).collect();
        let text = String::from_utf8_lossy(&whole).into_owned();
        if !text.is_empty() {
            live(Live::Output { operation_id: operation.clone(), text });
        }
    }
}
