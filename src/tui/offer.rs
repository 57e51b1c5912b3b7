//! The grants that would have let a failed command through, each one key away.

use std::time::Instant;

use vouchsafe_policy::Scope;

use super::Line;
use super::app::App;
use super::draw::{Mode, Role};
use crate::broker::{Grant, Grantor, Lifetime};
use crate::history::{self, Record, part};
use crate::keyboard::{Arming, Keystroke};
use crate::session::Request;

/// Only one is on offer at a time, and it never changes under a finger.
pub struct Offers {
    scopes: Vec<Scope>,
    arming: Arming,
}

impl App {
    pub fn note_offers(&mut self, line: &history::Line) {
        match line.json(part::GRANTS) {
            Some(scopes) if self.offers.as_ref().is_none_or(|it| it.scopes != scopes) => {
                self.offer(scopes)
            }
            None if matches!(line.record, Record::Prompt {}) => self.offers = None,
            _ => {}
        }
    }

    fn offer(&mut self, scopes: Vec<Scope>) {
        self.offers =
            (!scopes.is_empty()).then(|| Offers { scopes, arming: Arming::new(Instant::now()) });
        if self.mode == Mode::Plain {
            self.feed.print(self.offer_rows());
        }
    }

    pub fn offer_rows(&self) -> Vec<Line> {
        let (pen, Some(offers)) = (self.feed.pen, &self.offers) else { return Vec::new() };
        let scope =
            offers.scopes[0].to_string().replacen(&format!(":{}/", self.launch.workspace), ":", 1);
        let spans = vec![
            pen.span(Role::Accent, "ctrl+x"),
            pen.span(Role::Text, &format!(" grants {scope}")),
            pen.span(Role::Dim, ", which a command may need"),
        ];
        pen.marked(Role::Accent, "◇", spans)
    }

    pub fn accept_offer(&mut self, key: Keystroke) {
        let Some(Offers { mut scopes, .. }) =
            self.offers.take_if(|it| it.arming.is_armed(key.at()))
        else {
            return;
        };
        let grants = vec![Grant::Expand { scope: scopes.remove(0), expires_at: None }];
        let by = Grantor::typed(key.into_typed(), "ctrl+x");
        self.send(Request::Grant { grants, by, lifetime: Lifetime::Session });
        let settled = self.settle();
        self.report(settled);
        self.offer(scopes);
    }
}
