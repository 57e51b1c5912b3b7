//! What is one key away: a grant that would have let a failed command through, a job's port, or
//! the start on a plan.

use std::time::Instant;

use vouchsafe_broker::{Grant, Lifetime};
use vouchsafe_policy::{Mode as WorkMode, Scope};

use super::Line;
use super::app::App;
use super::ask::HOLD;
use super::draw::{Mode, Role};
use super::questions::shown_scope;
use super::work::Queued;
use crate::history::{self, Record, TurnEnd, part};
use crate::keyboard::{Arming, Keystroke};
use crate::session::Request;

const APPROVED: &str = "The plan is approved. Carry it out.";

#[derive(Clone, PartialEq)]
pub enum Offered {
    Grant(Scope),
    Port(u16),
    Plan,
}

/// Only one is on offer at a time, and it never changes under a finger.
pub struct Offers {
    all: Vec<Offered>,
    /// `None` while something else is on the screen in its place.
    arming: Option<Arming>,
    /// In a shell Ctrl-X starts a chord, so it counts only if no other key follows.
    held: Option<Keystroke>,
}

impl Offers {
    pub fn was_drawn(&mut self) {
        self.arming.get_or_insert(Arming::new(Instant::now()));
    }

    pub fn hide(&mut self) {
        self.arming = None;
        self.held = None;
    }

    pub fn hold(&mut self, key: Keystroke) {
        if self.arming.is_some_and(|arming| arming.is_armed(key.at())) {
            self.held.get_or_insert(key);
        }
    }

    pub fn release(&mut self) {
        self.held = None;
    }

    pub fn due(&self) -> Option<Instant> {
        self.held.as_ref().map(|key| key.at() + HOLD)
    }
}

impl App {
    pub fn note_offers(&mut self, line: &history::Line) {
        let is_port = |it: &Offered| matches!(it, Offered::Port(_));
        let is_planning = self.state.authority.mode == WorkMode::Plan;
        let has_jobs = self.running_jobs() > 0;
        let mut all = self.offered();
        all.retain(|it| if is_port(it) { has_jobs } else { is_planning || *it != Offered::Plan });
        match (line.json::<Vec<Scope>>(part::GRANTS), &line.record) {
            (Some(scopes), _) => {
                all.retain(is_port);
                all.splice(0..0, scopes.into_iter().map(Offered::Grant));
            }
            (_, Record::Prompt {} | Record::Retried {} | Record::Rewind(_)) => all.retain(is_port),
            (_, Record::TurnEnd { end: TurnEnd::Finished })
                if is_planning && !self.state.awaits_answer && !self.is_reviewing =>
            {
                all.insert(0, Offered::Plan);
            }
            _ => {}
        }
        self.offer(all);
    }

    pub fn offer_port(&mut self, port: u16) {
        let mut all = self.offered();
        all.extend(Some(Offered::Port(port)).filter(|it| !all.contains(it)));
        self.offer(all);
    }

    fn offered(&self) -> Vec<Offered> {
        self.offers.as_ref().map(|it| it.all.clone()).unwrap_or_default()
    }

    fn offer(&mut self, all: Vec<Offered>) {
        if let Some(offers) = self.offers.as_mut().filter(|it| it.all.first() == all.first()) {
            offers.all = all;
            return;
        }
        self.offers = (!all.is_empty()).then_some(Offers { all, arming: None, held: None });
        if self.mode == Mode::Plain {
            self.feed.print(self.offer_rows());
        }
    }

    pub fn offer_rows(&self) -> Vec<Line> {
        let (pen, Some(offers)) = (self.feed.pen, &self.offers) else { return Vec::new() };
        let (does, why) = match &offers.all[0] {
            Offered::Grant(scope) => (
                format!("grants {}", shown_scope(scope, &self.launch.workspace)),
                ", which a command may need",
            ),
            Offered::Port(port) => {
                (format!("opens localhost:{port} to you"), ", where a job is listening")
            }
            Offered::Plan => ("approves this plan".to_owned(), ", and starts on it in build mode"),
        };
        let spans = vec![
            pen.span(Role::Accent, "ctrl+x"),
            pen.span(Role::Text, &format!(" {does}")),
            pen.span(Role::Dim, why),
        ];
        pen.marked(Role::Accent, "◇", spans)
    }

    pub fn confirm_held_offer(&mut self) {
        let Some(Offers { mut all, held: Some(key), .. }) =
            self.offers.take_if(|it| it.due().is_some_and(|due| due <= Instant::now()))
        else {
            return;
        };
        let taken = all.remove(0);
        let grant = match taken.clone() {
            Offered::Grant(scope) => Grant::Expand { scope, expires_at: None },
            Offered::Port(port) => Grant::Expand { scope: Scope::Listen(port), expires_at: None },
            Offered::Plan => Grant::Mode(WorkMode::Build),
        };
        let by = key.into_typed().into_grantor("ctrl+x");
        self.offer(all);
        self.send_and_settle(Request::Grant {
            grants: vec![grant],
            by,
            lifetime: Lifetime::Session,
        });
        if taken == Offered::Plan && self.state.authority.mode == WorkMode::Build {
            self.queue.push_back(Queued::text(APPROVED.to_owned()));
        }
    }
}
