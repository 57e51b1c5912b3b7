//! One session's clients: who owns its input, what waits for them, and what each is told.
//!
//! The session's threads call [`Room::event`] while they hold its journal, so nothing here may wait
//! for the session.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use vouchsafe_broker::{Answer, Question};

use super::attest::{Claim, Identity, Owner};
use super::catch_up::CatchUp;
use super::frame::encode;
use super::outlet::{Frame, Outlet};
use super::refuse;
use super::report::{Client, Phase, Role};
use super::wire::{Down, Intent, SeatStatus};
use crate::history::{Record, State};
use crate::provider::Choice;
use crate::session::{Event, Inbox, Live, Request, SessionError, Work};

const MAX_SEATS: usize = 32;
const MAX_QUEUED: usize = 100;

/// A connection that wants a session.
#[derive(Clone)]
pub struct Visitor {
    pub serial: u64,
    pub identity: Identity,
    pub outlet: Arc<Outlet>,
}

struct Seat {
    visitor: Visitor,
    observes: bool,
    since: Timestamp,
}

struct Asked {
    /// It changes with the owner, so that an answer is always to what its client was shown.
    serial: u64,
    question: Box<Question>,
    to: Sender<Answer>,
}

#[derive(Default)]
pub struct Room {
    pub state: Option<State>,
    pub inbox: Option<Inbox>,
    pub model: Option<Choice>,
    pub pinned: bool,
    /// Its journal cannot be written, or it hit a bug.
    pub failed: bool,
    seats: Vec<Seat>,
    owner: Option<Owner>,
    working: bool,
    /// The actor gets one piece of work at a time, so that each one's start and end are known here.
    queue: VecDeque<Work>,
    asked: Option<Asked>,
    questions: u64,
    catch_up: CatchUp,
    used: Option<Instant>,
}

impl Room {
    pub fn event(&mut self, event: Event) {
        self.catch_up.note(&event, !self.seats.is_empty());
        match &event {
            Event::Recorded(line) => {
                self.state.iter_mut().for_each(|state| state.apply(line));
                // Pings count too, so a session is not parked while it keeps its cache warm.
                self.used = Some(Instant::now());
                if let Record::Decision(ruling) = &line.record {
                    self.asked.take_if(|it| it.question.operation == ruling.operation);
                }
            }
            Event::Refused(error) | Event::WorkOver(Err(error)) => self.failed |= error.is_fatal(),
            _ => {}
        }
        match event {
            Event::Opened(state, _) => {
                (self.state, self.used) = (Some(*state), Some(Instant::now()))
            }
            Event::Question(question, to) => self.ask(question, to),
            Event::Rewound(_) => self.tell_owner(&Down::Event(event)),
            Event::WorkOver(_) => {
                self.tell_all(&Down::Event(event));
                self.working = false;
                self.used = Some(Instant::now());
                self.start_next();
                self.rest_if_alone();
            }
            other => self.tell_all(&Down::Event(other)),
        }
    }

    fn ask(&mut self, question: Box<Question>, to: Sender<Answer>) {
        self.questions += 1;
        let shown = Down::Question { serial: self.questions, question: question.clone() };
        if let Err(why) = encode(&shown) {
            let message = format!("a question that cannot be shown is withdrawn: {why}");
            return self.event(Event::Live(Live::Warning { message }));
        }
        self.tell_all(&shown);
        self.asked = Some(Asked { serial: self.questions, question, to });
    }

    fn question(&self) -> Option<Down> {
        let Asked { serial, question, .. } = self.asked.as_ref()?;
        Some(Down::Question { serial: *serial, question: question.clone() })
    }

    fn tell_all(&self, message: &Down) {
        if self.seats.is_empty() {
            return;
        }
        let frame = encode(message).map(Frame::from);
        for Seat { visitor, .. } in &self.seats {
            match &frame {
                Ok(frame) => visitor.outlet.send_frame(frame.clone()),
                Err(why) => visitor.outlet.end(Some(&Down::Dropped(why.to_string()))),
            }
        }
    }

    fn tell_owner(&self, message: &Down) {
        let owner = self.seats.iter().find(|seat| self.role(seat) == Role::Owner);
        owner.inspect(|seat| seat.visitor.outlet.send(message));
    }

    pub fn announce(&self) {
        for seat in &self.seats {
            seat.visitor.outlet.send(&Down::SeatStatus(self.seat_status(self.role(seat))));
        }
    }

    fn role(&self, seat: &Seat) -> Role {
        match &self.owner {
            Some(owner) if owner.serial == seat.visitor.serial => Role::Owner,
            _ if seat.observes => Role::Observer,
            _ => Role::Watcher,
        }
    }

    fn seat_status(&self, role: Role) -> SeatStatus {
        let working = self.working;
        let pinned = self.pinned;
        let model = self.model.clone();
        SeatStatus { clients: self.clients(), role, working, pinned, model }
    }

    pub fn clients(&self) -> Vec<Client> {
        let client = |seat: &Seat| Client {
            identity: seat.visitor.identity.clone(),
            role: self.role(seat),
            attached_at: seat.since,
        };
        self.seats.iter().map(client).collect()
    }

    /// From here on the visitor is sent every event.
    pub fn seat(&mut self, visitor: &Visitor, intent: Intent) -> Result<SeatStatus, SessionError> {
        if self.seats.len() == MAX_SEATS {
            return Err(refuse(format!("a session takes at most {MAX_SEATS} clients")));
        }
        let observes = intent == Intent::Observe;
        let seat = Seat { visitor: visitor.clone(), observes, since: Timestamp::now() };
        if intent == Intent::TakeOver || (intent == Intent::Join && self.owner.is_none()) {
            self.hand_to(visitor);
        }
        let role = self.role(&seat);
        self.seats.push(seat);
        self.announce();
        let missed = self.catch_up.replay().into_iter().map(Down::Event);
        missed.chain(self.question()).for_each(|message| visitor.outlet.send(&message));
        Ok(self.seat_status(role))
    }

    fn hand_to(&mut self, visitor: &Visitor) {
        self.owner = Some(Owner { serial: visitor.serial, identity: visitor.identity.clone() });
        // What the last owner had waiting goes back to their editor.
        self.pass_on(Request::GiveWay(false));
        self.questions += 1;
        self.asked.iter_mut().for_each(|asked| asked.serial = self.questions);
    }

    pub fn take_over(&mut self, serial: u64) -> Result<(), SessionError> {
        let seat = self.seats.iter().find(|seat| seat.visitor.serial == serial);
        match seat.map(|seat| (self.role(seat), seat.visitor.clone())) {
            Some((Role::Watcher, visitor)) => self.hand_to(&visitor),
            Some((Role::Owner, _)) => return Err(refuse("This terminal has the input already.")),
            _ => return Err(refuse("An observer cannot take over. Attach without --observe.")),
        }
        self.announce();
        self.question().inspect(|question| self.tell_owner(question));
        Ok(())
    }

    /// The input stays free until someone asks for it: keys typed at a watcher were not meant to act.
    pub fn unseat(&mut self, serial: u64) {
        if let Some(at) = self.seats.iter().position(|seat| seat.visitor.serial == serial) {
            self.seats.remove(at);
            self.owner.take_if(|owner| owner.serial == serial);
            self.used = Some(Instant::now());
            self.announce();
            self.rest_if_alone();
        }
    }

    pub fn rest_if_alone(&mut self) {
        if self.seats.is_empty() && !self.working {
            self.pass_on(Request::Rest);
        }
    }

    /// Sends every client away, and starts no more work.
    pub fn clear(&mut self, why: &str) {
        let closed = Down::Closed(why.to_owned());
        self.seats.drain(..).for_each(|seat| seat.visitor.outlet.end(Some(&closed)));
        self.owner = None;
        self.inbox = None;
    }

    pub fn as_owner(&self, serial: u64) -> Result<Owner, SessionError> {
        let why = "Not done: this terminal does not have the input.";
        self.owner.clone().filter(|owner| owner.serial == serial).ok_or_else(|| refuse(why))
    }

    pub fn request(&mut self, from: &Visitor, request: Request<Claim>) {
        let tell = |event| from.outlet.send(&Down::Event(event));
        let admitted = self.as_owner(from.serial).and_then(|owner| match request {
            Request::Work(_) if self.queue.len() == MAX_QUEUED => {
                Err(refuse(format!("Not sent: {MAX_QUEUED} prompts are waiting already.")))
            }
            _ => Ok(owner),
        });
        match (admitted, request) {
            (Ok(owner), request) => self.pass_on(request.map_by(&|claim| owner.attest(claim))),
            // The client waits for the end of its work, which may have crossed with a takeover.
            (Err(why), Request::Work(work)) => {
                if let Work::Prompt { text, .. } = work {
                    tell(Event::Rewound(text));
                }
                tell(Event::WorkOver(Err(why)));
                self.announce();
            }
            (Err(why), _) => tell(Event::Refused(why)),
        }
    }

    fn pass_on(&mut self, request: Request) {
        if let Request::Work(work) = request {
            self.queue.push_back(work);
            return self.start_next();
        }
        if matches!(request, Request::Interrupt) {
            for work in std::mem::take(&mut self.queue) {
                if let Work::Prompt { text, .. } = work {
                    self.tell_owner(&Down::Event(Event::Rewound(text)));
                }
            }
        }
        if let Some(inbox) = &self.inbox {
            inbox.send(request);
        }
    }

    fn start_next(&mut self) {
        if !self.working
            && let Some(inbox) = &self.inbox
            && let Some(work) = self.queue.pop_front()
        {
            inbox.send(Request::Work(work));
            self.working = true;
            self.announce();
        }
    }

    pub fn answer(&mut self, from: &Visitor, question: u64, answer: Option<Answer<Claim>>) {
        match self.as_owner(from.serial) {
            Ok(owner) => {
                let asked = self.asked.take_if(|asked| asked.serial == question);
                if let Some((asked, answer)) = asked.zip(answer) {
                    // The turn may have been interrupted meanwhile.
                    let _ = asked.to.send(answer.map_by(&|claim| owner.attest(claim)));
                }
            }
            Err(why) if answer.is_some() => from.outlet.send(&Down::Event(Event::Refused(why))),
            Err(_) => {}
        }
    }

    pub fn phase(&self) -> Phase {
        match (&self.asked, self.working) {
            (Some(_), _) => Phase::Waiting,
            (None, true) => Phase::Streaming,
            (None, false) => Phase::Idle,
        }
    }

    pub fn jobs(&self) -> usize {
        self.state.iter().flat_map(|it| it.jobs.values()).filter(|running| **running).count()
    }

    /// What closing would cut short.
    pub fn in_flight(&self) -> Option<&'static str> {
        match self.phase() {
            Phase::Waiting => Some("a question is waiting"),
            Phase::Streaming => Some("a turn is running"),
            _ => (self.jobs() > 0).then_some("a job is running"),
        }
    }

    /// For how long nobody has had a use for the session, if nobody has.
    pub fn unused_for(&self) -> Option<Duration> {
        let unused = self.seats.is_empty() && !self.pinned && self.in_flight().is_none();
        self.used.filter(|_| unused).map(|at| at.elapsed())
    }
}
