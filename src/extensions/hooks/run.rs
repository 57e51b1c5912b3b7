//! Runs the hooks for one event, in order, and acts on what they say.

use std::sync::Arc;

use serde_json::{Value, json};
use vouchsafe_broker::{Admitted, Broker, Call, JournalError, Labelled, Permit, Refusal};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::clip;
use vouchsafe_policy::Objection;

use super::reply::{Fault, Reply, Stance};
use super::{Event, Hook, Hooks, State, input, lock, status_of};
use crate::extensions::admission::admit;
use crate::history::{Logged, TurnEnd};
use crate::provider::ToolCall;

type ToolResult = Labelled<Result<String, String>>;
/// A reply, and the label of its words.
type Said = (Reply, Labelled<()>);

/// What one turn lends to its hooks.
pub struct Hooking<'a> {
    pub hooks: &'a Hooks,
    pub broker: &'a Broker,
    pub cancel: &'a Cancel,
    /// Tells the person.
    pub warn: Box<dyn Fn(String) + 'a>,
}

/// What the hooks for one event come to.
#[derive(Default)]
struct Heard {
    /// With its reason, for the person.
    objection: Option<(Objection, String)>,
    /// Why a before-hook failed, in vouchsafe's words.
    failure: Option<String>,
    words: Vec<Labelled<String>>,
}

impl Hooking<'_> {
    /// Runs a tool between its hooks.
    pub fn around(
        &self,
        call: &Call<'_>,
        asked: &ToolCall,
        run: impl FnOnce() -> Result<ToolResult, Refusal>,
    ) -> Result<ToolResult, Refusal> {
        let tool = Some(asked.name.as_str());
        // As the model wrote them, since a mask could hide the part that a hook looks for.
        let arguments = || serde_json::from_str(&asked.arguments).unwrap_or_else(|_| json!({}));
        let event = || json!({"tool": tool, "arguments": arguments()});
        self.between([Event::BeforeTool, Event::AfterTool], tool, &event, call, run)
    }

    /// A subagent's task is a turn too. What the hooks say joins its report.
    pub fn around_task(
        &self,
        call: &Call<'_>,
        asked: &ToolCall,
        run: impl FnOnce() -> Result<ToolResult, Refusal>,
    ) -> Result<ToolResult, Refusal> {
        let arguments: Value = serde_json::from_str(&asked.arguments).unwrap_or_default();
        let task = arguments["task"].as_str().unwrap_or_default();
        let event =
            || json!({"agent": arguments["agent"], "prompt": input::for_hook(self.broker, task)});
        self.between([Event::BeforeTurn, Event::AfterTurn], None, &event, call, run)
    }

    fn between(
        &self,
        [before, after]: [Event; 2],
        tool: Option<&str>,
        event: &dyn Fn() -> Value,
        call: &Call<'_>,
        run: impl FnOnce() -> Result<ToolResult, Refusal>,
    ) -> Result<ToolResult, Refusal> {
        let mut heard = self.fire(before, tool, event, None)?;
        heard.words.drain(..).for_each(|words| call.remark(words));
        self.uphold(call, heard)?;
        let result = run()?;
        match self.fire(after, tool, event, Some(&result)) {
            Ok(heard) => heard.words.into_iter().for_each(|words| call.remark(words)),
            Err(journal @ Refusal::Journal(_)) => return Err(journal),
            // The call has had its effect, and its result must be recorded.
            Err(_) => {}
        }
        Ok(result)
    }

    pub fn before_turn(&self, prompt: &str) -> Result<(), Refusal> {
        let defined = Arc::clone(&lock(&self.hooks.defined));
        let problems = defined.hooks.problems.iter().filter(|_| defined.broken.is_none());
        for problem in problems.map(ToString::to_string) {
            if lock(&self.hooks.told).insert(problem.clone()) {
                (self.warn)(format!("a hook is left out: {problem}"));
            }
        }
        let event = || json!({"prompt": input::for_hook(self.broker, prompt)});
        let mut heard = self.fire(Event::BeforeTurn, None, &event, None)?;
        let words = std::mem::take(&mut heard.words);
        if heard.objection.is_some() {
            let call = self.broker.turn_call(self.cancel);
            let upheld = self.uphold(&call, heard);
            call.finish_turn_call(upheld)?;
        }
        Ok(words.into_iter().try_for_each(|it| self.broker.attach(it, self.cancel))?)
    }

    /// What they say joins the next prompt.
    pub fn after_turn(&self, end: TurnEnd) -> Result<(), JournalError> {
        let event = || json!({"end": end, "answer": input::answer_for_hook(self.broker, )});
        match self.fire(Event::AfterTurn, None, &event, None) {
            Ok(it) => it.words.into_iter().try_for_each(|it| self.broker.attach(it, self.cancel)),
            Err(Refusal::Journal(error)) => Err(error),
            Err(_) => Ok(()),
        }
    }

    fn uphold(&self, call: &Call<'_>, heard: Heard) -> Result<(), Refusal> {
        let Some((objection, reason)) = heard.objection else { return Ok(()) };
        let waits = call.is_always_decided() && !objection.blocks;
        call.object(objection, reason);
        match (if waits { Ok(()) } else { call.settle_objection() }, heard.failure) {
            (Err(Refusal::Denied(why)), Some(failure)) => {
                Err(Refusal::denied(format!("{why} The hook failed: {failure}.")))
            }
            (settled, _) => settled,
        }
    }

    fn fire(
        &self,
        event: Event,
        tool: Option<&str>,
        facts: &dyn Fn() -> Value,
        result: Option<&ToolResult>,
    ) -> Result<Heard, Refusal> {
        let defined = Arc::clone(&lock(&self.hooks.defined));
        let mut heard = Heard::default();
        if let Some(problem) = defined.broken.as_ref().filter(|_| event.is_before()) {
            return Err(Refusal::denied(format!("Mend your hooks first. {problem}.")));
        }
        for hook in defined.hooks.items.iter().filter(|it| it.is_for(event, tool)) {
            if self.cancel.is_cancelled() {
                return Err(Refusal::Cancelled);
            }
            let mut input = facts();
            input["event"] = event.name().into();
            let name = &hook.process.name;
            let objection = |blocks| Objection { hook: name.clone(), blocks };
            let (reply, said) =
                match self.run(hook, input::hook_input(self.broker, input, result))? {
                    Ok(Some(answered)) => answered,
                    Ok(None) => continue,
                    Err(Fault { what, detail }) => {
                        let detail = if detail.is_empty() { detail } else { format!(": {detail}") };
                        (self.warn)(format!("{name} failed: {what}{detail}"));
                        if !event.is_before() {
                            continue;
                        }
                        heard.objection = Some((objection(true), String::new()));
                        return Ok(Heard { failure: Some(what), ..heard });
                    }
                };
            let Reply { decision, reason, text } = reply;
            let blocks = decision == Some(Stance::Block);
            let shown = clip(&reason, 1_000);
            if blocks && !reason.is_empty() {
                (self.warn)(format!("{name} says: {shown}"));
            }
            let words = [if blocks { &*reason } else { "" }, &text].join("\n").trim().to_owned();
            heard.words.extend((!words.is_empty()).then(|| said.map(|()| words)));
            if decision.is_some() && event.is_before() {
                let earlier = heard.objection.take().map(|it| it.1);
                let own = (!shown.is_empty()).then(|| format!("{name} says: {shown}"));
                let reasons: Vec<_> = earlier.into_iter().chain(own).collect();
                heard.objection = Some((objection(blocks), reasons.join(" ")));
                if blocks {
                    break;
                }
            }
        }
        Ok(heard)
    }

    /// It says nothing if the hook is not in force.
    fn run(
        &self,
        hook: &Hook,
        input: Labelled<Vec<u8>>,
    ) -> Result<Result<Option<Said>, Fault>, Refusal> {
        let run = |permit: Permit<Admitted<'_>>| permit.run(input, hook.limit);
        let ran = match self.admit(hook).and_then(|permit| permit.map(run).transpose()) {
            Ok(Some(ran)) => ran,
            Ok(None) => return Ok(Ok(None)),
            Err(refusal @ (Refusal::Journal(_) | Refusal::Cancelled)) => return Err(refusal),
            // It can name files that the model may not read of.
            Err(refusal) => {
                let what = "it could not start".to_owned();
                return Ok(Err(Fault { what, detail: refusal.to_string() }));
            }
        };
        if self.cancel.is_cancelled() {
            return Err(Refusal::Cancelled);
        }
        let mut reply = Ok(Reply::default());
        let said = ran.map(|ran| reply = Reply::of(&ran));
        Ok(reply.map(|reply| Some((reply, said))))
    }

    /// A project's hook that was never approved is passed over. One whose approval has lapsed
    /// fails, or changing its script would be a way to be rid of it.
    fn admit(&self, hook: &Hook) -> Result<Option<Permit<Admitted<'_>>>, Refusal> {
        let start = || admit(self.broker, &hook.process, self.cancel).map(Some);
        match status_of(self.broker, hook).0 {
            State::Off => return Ok(None),
            State::Active | State::Failing => return start(),
            State::Unapproved | State::Lapsed => {}
        }
        let mut declined = lock(&self.hooks.declined);
        // A question ahead of this one may have settled it.
        let (_, lapse, Some(pending)) = status_of(self.broker, hook) else { return start() };
        // A side conversation has nobody to ask, and must not decline for its parent. A lapsed hook
        // holds calls back, so a no to it lasts only for the turn.
        let occasion = {
            let log = self.broker.log();
            let round = lapse.as_ref().map(|_| log.state().totals.rounds);
            format!("{} {round:?} {}", log.state().id, pending.approval.digest)
        };
        if !declined.contains(&occasion) {
            match start() {
                Err(Refusal::Denied(why)) => {
                    (self.warn)(format!("{} does not run. {why}", hook.process.name));
                    declined.insert(occasion);
                }
                started => return started,
            }
        }
        lapse.map_or(Ok(None), |lapse| Err(Refusal::denied(lapse)))
    }
}
