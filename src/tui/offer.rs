//! The grants that would have let a failed command through, each one key away.

use std::time::Instant;

use vouchsafe_broker::{Grant, Lifetime};
use vouchsafe_policy::Scope;

use super::Line;
use super::app::App;
use super::ask::HOLD;
use super::draw::{Mode, Role};
use super::questions::shown_scope;
use crate::history::{self, Record, part};
use crate::keyboard::{Arming, Keystroke};
use crate::session::Request;

/// Only one is on offer at a time, and it never changes under a finger.
pub struct Offers {
    scopes: Vec<Scope>,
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
        match line.json(part::GRANTS) {
            Some(scopes) if self.offers.as_ref().is_none_or(|it| it.scopes != scopes) => {
                self.offer(scopes)
            }
            None if matches!(line.record, Record::Prompt {} | Record::Retried {}) => {
                self.offers = None
            }
            _ => {}
        }
    }

    fn offer(&mut self, scopes: Vec<Scope>) {
        self.offers = (!scopes.is_empty()).then_some(Offers { scopes, arming: None, held: None });
        if self.mode == Mode::Plain {
            self.feed.print(self.offer_rows());
        }
    }

    pub fn offer_rows(&self) -> Vec<Line> {
        let (pen, Some(offers)) = (self.feed.pen, &self.offers) else { return Vec::new() };
        let scope = shown_scope(&offers.scopes[0], &self.launch.workspace);
        let spans = vec![
            pen.span(Role::Accent, "ctrl+x"),
            pen.span(Role::Text, &format!(" grants {scope}")),
            pen.span(Role::Dim, ", which a command may need"),
        ];
        pen.marked(Role::Accent, "◇", spans)
    }

    pub fn confirm_held_offer(&mut self) {
        let Some(Offers { mut scopes, held: Some(key), .. }) =
            self.offers.take_if(|it| it.due().is_some_and(|due| due <= Instant::now()))
        else {
            return;
        };
        let grants = vec![Grant::Expand { scope: scopes.remove(0), expires_at: None }];
        let by = key.into_typed().into_grantor("ctrl+x");
        self.send_and_settle(Request::Grant { grants, by, lifetime: Lifetime::Session });
        self.offer(scopes);
    }
}
