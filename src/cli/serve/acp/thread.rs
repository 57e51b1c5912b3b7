//! One session of an editor: its prompt under way, and its open question.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use agent_client_protocol_schema::v1::{
    Error, ErrorCode, PromptResponse, SessionMode, SessionModeState, StopReason,
};
use serde_json::Value;
use vouchsafe_broker::{Grant, Lifetime};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::Mode;

use super::permission::{self, Asked, Heard};
use super::updates::Updates;
use super::{error, failed, respond};
use crate::history::{Client, Protocol, Record, State, TurnEnd, part};
use crate::provider::{Model, Stop};
use crate::session::{
    Attendance, Event, Launch, Live, Request, Session, SessionError, Sink, Work, announce_move,
    trust_answer, trust_is_settled,
};

pub struct Opening<'a> {
    pub launch: &'a Launch,
    pub model: Arc<dyn Model>,
    pub unnamed_host: Option<String>,
    pub most_requests: u32,
    pub editor: String,
    pub sink: Sink,
}

pub struct Thread {
    session: Session,
    state: State,
    most_requests: u32,
    updates: Updates,
    prompt: Option<Prompt>,
    asked: Option<Asked>,
    /// What is to be said with the next prompt. An editor drops updates for a session that it has
    /// not been told of yet.
    warnings: Vec<String>,
}

#[derive(Default)]
struct Prompt {
    request: Value,
    /// It waits for the answer to the trust question.
    held: Option<Work>,
    cancelled: bool,
    /// Why the latest reply ends the turn, if it does so early.
    stopped: Option<StopReason>,
    failure: Option<String>,
}

impl Thread {
    /// A session that is loaded is replayed to the editor.
    pub fn open(opening: Opening<'_>) -> Result<Self, SessionError> {
        let Opening { launch, model, unnamed_host, most_requests, editor, sink } = opening;
        // What happens as it opens is needed at once. Later events wait their turn.
        let (sender, opening_events) = channel();
        let early = Arc::new(Mutex::new(Some(sender)));
        let diverted = Arc::clone(&early);
        let sink = Arc::new(move |event| match &*lock(&diverted) {
            Some(sender) => drop(sender.send(event)),
            None => sink(event),
        });
        let session = Session::start(launch, Attendance::Editor, most_requests, sink)?;
        *lock(&early) = None;
        let Ok(Event::Opened(state, earlier)) = opening_events.recv() else {
            return session.close().and(Err(SessionError::Crashed));
        };
        let warnings = match unnamed_host.map_or(Ok(None), |it| announce_move(&earlier, &it)) {
            Ok(note) => Vec::from_iter(note),
            Err(refusal) => return session.close().and(Err(refusal.into())),
        };
        let client = Client { protocol: Protocol::Acp, tainted: false };
        session.inbox().send(Request::Client { client, name: editor });
        session.inbox().send(Request::UseModel(model));
        let mut updates = Updates::new(&session.id, &state.authority.ground);
        updates.replay(&earlier);
        let state = *state;
        let prompt = None;
        let asked = None;
        let mut thread = Self { session, state, most_requests, updates, prompt, asked, warnings };
        for event in opening_events {
            match event {
                Event::Recorded(line) => thread.state.apply(&line),
                other => thread.follow(other),
            }
        }
        Ok(thread)
    }

    pub fn id(&self) -> &str {
        &self.session.id
    }

    pub fn modes(&self) -> SessionModeState {
        let mode = |mode: Mode, name: &str, meaning: &str| {
            SessionMode::new(mode.name(), name).description(meaning.to_owned())
        };
        let modes = vec![
            mode(Mode::Build, "Build", "Make changes, as far as the policy and your answers allow"),
            mode(Mode::Plan, "Plan", "Read and investigate, and change nothing"),
        ];
        SessionModeState::new(self.state.authority.mode.name(), modes)
    }

    pub fn set_mode(&mut self, name: &str) -> Result<(), Error> {
        let mode = name.parse().map_err(|why| error(ErrorCode::InvalidParams, why))?;
        let grants = vec![Grant::Mode(mode)];
        let by = permission::by("mode");
        self.session.inbox().send(Request::Grant { grants, by, lifetime: Lifetime::Session });
        self.session.settle().map_err(failed)
    }

    /// In the shape of an `mcp.json`.
    pub fn offer_servers(&self, file: String) {
        self.session.inbox().send(Request::OfferServers(file));
    }

    pub fn warn(&mut self, warning: String) {
        match self.prompt {
            Some(_) => self.updates.notice(&warning),
            None => self.warnings.push(warning),
        }
    }

    pub fn prompt(&mut self, request: &Value, work: Work) -> Result<(), Error> {
        if self.prompt.is_some() {
            let why = "this session is still working on a prompt; cancel that first";
            return Err(error(ErrorCode::InvalidRequest, why));
        }
        self.warnings.drain(..).for_each(|it| self.updates.notice(&it));
        let authority = &self.state.authority;
        let request = request.clone();
        let workspace = &authority.ground.workspace;
        let held = if trust_is_settled(authority) {
            self.session.inbox().send(Request::Work(work));
            None
        } else {
            self.asked = Some(Asked::about_trust(
                authority.checkout.as_ref().unwrap_or(workspace),
                &mut self.updates,
            ));
            Some(work)
        };
        self.prompt = Some(Prompt { request, held, ..Prompt::default() });
        Ok(())
    }

    pub fn is_answering(&self, request: &Value) -> bool {
        self.prompt.as_ref().is_some_and(|it| it.request == *request)
    }

    pub fn cancel(&mut self) {
        let Some(prompt) = &mut self.prompt else { return };
        prompt.cancelled = true;
        self.session.inbox().send(Request::Interrupt);
        let never_began = prompt.held.is_some();
        if let Some(asked) = self.asked.take() {
            // The turn is stopped before the question is dropped, so that no next call starts.
            drop(self.session.settle());
            asked.withdraw();
        }
        if never_began {
            self.end(Ok(TurnEnd::Interrupted));
        }
    }

    /// Takes a response of the editor's, if it is to this session's question.
    pub fn hear(&mut self, id: &Value, result: &Value) {
        let Some(asked) = self.asked.as_ref().filter(|it| it.is(id)) else { return };
        match asked.hear(result, &mut self.updates) {
            Heard::Answered => {}
            Heard::Nothing => self.cancel(),
            Heard::Trust(trust, by) => {
                let inbox = self.session.inbox();
                let authority = &self.state.authority;
                let workspace = &authority.ground.workspace;
                let grants = trust_answer(workspace, authority.checkout.as_ref(), trust);
                inbox.send(Request::Grant { grants, by, lifetime: Lifetime::Session });
                let held = self.prompt.as_mut().and_then(|it| it.held.take());
                held.into_iter().for_each(|work| inbox.send(Request::Work(work)));
            }
        }
        self.asked = None;
    }

    pub fn follow(&mut self, event: Event) {
        match event {
            Event::Recorded(line) => {
                self.state.apply(&line);
                match (&line.record, &mut self.prompt) {
                    (Record::Reply { stop, calls, .. }, Some(prompt))
                        if line.thread().is_none() =>
                    {
                        prompt.stopped = match stop {
                            Stop::Length if calls.is_empty() => Some(StopReason::MaxTokens),
                            Stop::Refused => Some(StopReason::Refusal),
                            _ => None,
                        };
                    }
                    (Record::TurnEnd { .. }, Some(prompt)) => {
                        prompt.failure = line.text(part::TEXT)
                    }
                    (Record::Decision(ruling), _) => {
                        let moot = self.asked.take_if(|it| it.is_about(&ruling.operation));
                        moot.into_iter().for_each(Asked::withdraw);
                    }
                    _ => {}
                }
                self.updates.record(&line);
                if let Record::Reply { .. } = line.record {
                    self.updates.usage(&self.state);
                }
            }
            Event::Live(Live::Warning { message }) => self.warn(message),
            Event::Live(live) => self.updates.live(live),
            Event::Refused(why) => self.warn(why.to_string()),
            Event::Question(..) if self.prompt.as_ref().is_some_and(|it| it.cancelled) => {
                drop(self.session.settle());
            }
            Event::Question(question, to) => {
                let asked = Asked::about_a_call(*question, to, &mut self.updates);
                self.asked.replace(asked).into_iter().for_each(Asked::withdraw);
            }
            Event::WorkOver(end) => self.end(end),
            _ => {}
        }
    }

    fn end(&mut self, end: Result<TurnEnd, SessionError>) {
        let Some(prompt) = self.prompt.take() else { return };
        self.updates.end_turn();
        let most = self.state.budget.turns.map_or(self.most_requests, Into::into);
        let spent = self.state.round_requests >= most && self.state.provider_healthy == Some(true);
        let reason = match end {
            Err(why) => Err(failed(why)),
            Ok(_) if prompt.cancelled => Ok(StopReason::Cancelled),
            Ok(TurnEnd::Interrupted) => Ok(StopReason::Cancelled),
            Ok(TurnEnd::Finished | TurnEnd::NeededApproval | TurnEnd::Steered) => {
                Ok(StopReason::EndTurn)
            }
            Ok(TurnEnd::Failed) if let Some(reason) = prompt.stopped => {
                prompt.failure.iter().for_each(|why| self.updates.notice(why));
                Ok(reason)
            }
            Ok(TurnEnd::Failed) if spent => Ok(StopReason::MaxTurnRequests),
            Ok(TurnEnd::Failed) => Err(failed(prompt.failure.unwrap_or("the turn failed".into()))),
        };
        respond(&prompt.request, reason.map(PromptResponse::new));
    }

    pub fn close(mut self) -> Result<(), SessionError> {
        self.cancel();
        self.end(Ok(TurnEnd::Interrupted));
        self.asked.take().into_iter().for_each(Asked::withdraw);
        self.session.close()
    }
}
