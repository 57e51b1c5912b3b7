//! Questions that one key answers.
//!
//! A question takes no answer until typing has paused, never takes one from a paste, and gives
//! Enter no meaning. Until then, and for any key that is no answer, the editor gets the key.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyModifiers};
use vouchsafe_broker::{Answer, Lifetime, Offer};
use vouchsafe_policy::Trust;

use super::app::App;
use super::cards::Pen;
use super::draw::{Mode, Role, wrap};
use super::menu::Field;
use super::work::Queued;
use super::{Line, Span};
use crate::keyboard::{Arming, Input, Keystroke};
use crate::session::Request;

/// With a draft in the editor, a letter may be its next one. It answers only if none follows.
pub(super) const HOLD: Duration = Duration::from_millis(500);
/// With none, it may start "Go on" or "try again", and that must grant nothing that lasts.
const BRIEF_HOLD: Duration = Duration::from_millis(300);

pub(super) const BAR: (Role, &str) = (Role::Warn, "┃");
pub(super) const ALARM_BAR: (Role, &str) = (Role::Bad, "█");

pub struct Ask {
    about: About,
    title: String,
    notes: Vec<String>,
    keys: Vec<(char, String, Reply)>,
    pub arming: Arming,
    drawn: bool,
    /// With the time at which it becomes the answer.
    held: Option<(Keystroke, Instant)>,
    /// The reason for a no, while it is being typed.
    reason: Option<Field>,
}

pub(super) enum About {
    Call(Sender<Answer>),
    /// A command outside the sandbox, with its operation.
    Unconfined(Sender<Answer>, String),
    Trust,
    /// Marked files whose changes have been shown.
    Marks(Vec<vouchsafe_broker::workspace::marks::Marked>, Option<HeldAnswer>),
    Promotion(Box<super::handlers::Promotion>),
    /// The first `@` or `!` in an untrusted workspace.
    Sign(char, Queued),
}

/// An answer to a call's question, which goes once the one that follows from it is answered too.
pub(super) type HeldAnswer = (Sender<Answer>, Answer);

#[derive(Clone)]
pub(super) enum Reply {
    Yes(Offer, Lifetime),
    No(Lifetime),
    NoBecause,
    /// To the opening question: make the whole checkout the workspace.
    WholeCheckout(Trust),
}

impl Reply {
    fn lasts(&self) -> bool {
        !matches!(
            self,
            Self::Yes(Offer::Once, Lifetime::Session)
                | Self::No(Lifetime::Session)
                | Self::NoBecause
        )
    }
}

/// The keys of a question whose answer holds once, given what each means.
pub(super) fn yes_or_no(yes: &str, no: &str) -> Vec<(char, String, Reply)> {
    vec![
        ('y', yes.to_owned(), Reply::Yes(Offer::Once, Lifetime::Session)),
        ('n', no.to_owned(), Reply::No(Lifetime::Session)),
    ]
}

impl Ask {
    pub fn is_about_a_call(&self) -> bool {
        matches!(self.about, About::Call(_) | About::Unconfined(..) | About::Marks(_, Some(_)))
    }

    /// A question about leaving the sandbox must never be taken for an ordinary one.
    fn bar(&self) -> (Role, &'static str) {
        if matches!(self.about, About::Unconfined(..)) { ALARM_BAR } else { BAR }
    }

    /// The pause counts from when it is on the screen, however long drawing a large diff took.
    pub fn was_drawn(&mut self) {
        if !std::mem::replace(&mut self.drawn, true) {
            self.arming = Arming::new(Instant::now());
        }
    }

    /// When it next needs drawing or acting on without a key.
    pub fn next_change(&self) -> Option<Instant> {
        let unarmed = !self.arming.is_armed(Instant::now());
        self.held.as_ref().map(|(_, due)| *due).or(unarmed.then(|| self.arming.armed_at()))
    }

    fn reply(&self, key: &Keystroke) -> Option<Reply> {
        let event = key.event();
        let plain = event.modifiers.difference(KeyModifiers::SHIFT).is_empty();
        let answers = |(letter, ..): &&(char, _, _)| plain && event.code == KeyCode::Char(*letter);
        self.keys.iter().find(answers).map(|(.., reply)| reply.clone())
    }

    fn text(&self, pen: Pen, armed: bool) -> Vec<Line> {
        let (role, mark) = self.bar();
        let bar = pen.span(role, &format!("{mark} "));
        let row = |spans: Vec<Span>, hang: &str| {
            wrap(
                Line::from(spans),
                pen.width,
                bar.clone(),
                pen.span(role, &format!("{mark} {hang}")),
            )
        };
        let mut rows = row(vec![pen.span(Role::Strong, &self.title)], "");
        rows.extend(self.notes.iter().flat_map(|note| row(vec![pen.span(Role::Text, note)], "")));
        if let Some(reason) = &self.reason {
            let label = pen.span(Role::Accent, "Why not? ");
            rows.extend(row(vec![label, pen.span(Role::Text, &reason.shown())], ""));
            return rows;
        }
        let (key, text) = if armed { (Role::Accent, Role::Text) } else { (Role::Dim, Role::Dim) };
        for (letter, meaning, _) in self.keys.iter().filter(|(_, meaning, _)| !meaning.is_empty()) {
            rows.extend(row(
                vec![pen.span(key, &format!("{letter}  ")), pen.span(text, meaning)],
                "   ",
            ));
        }
        rows
    }

    /// In plain mode the question has been printed, and only its last line is live.
    pub fn lines(&self, pen: Pen, mode: Mode) -> Vec<Line> {
        let armed = self.arming.is_armed(Instant::now());
        let mut rows = self.text(pen, armed);
        let letters: Vec<_> = self.keys.iter().map(|(letter, ..)| letter.to_string()).collect();
        let last = match &self.reason {
            Some(_) if mode == Mode::Plain => return rows.split_off(rows.len() - 1),
            Some(_) => "enter sends it, esc goes back".to_owned(),
            None if armed => format!("Press {}", letters.join(" ")),
            None => "Ready when typing pauses".to_owned(),
        };
        if mode == Mode::Plain {
            rows.clear();
        }
        let (role, mark) = self.bar();
        rows.push(
            pen.one_line(vec![pen.span(role, &format!("{mark} ")), pen.span(Role::Dim, &last)]),
        );
        rows
    }
}

impl App {
    pub(super) fn open_ask(
        &mut self,
        about: About,
        title: String,
        notes: Vec<String>,
        keys: Vec<(char, String, Reply)>,
    ) {
        if let Some(why) = self.lacks_input() {
            return self.feed.note(Role::Warn, &format!("Waiting for an answer: {title} {why}"));
        }
        let arming = Arming::new(Instant::now());
        let ask = Ask { about, title, notes, keys, arming, drawn: false, held: None, reason: None };
        if self.mode == Mode::Plain {
            self.feed.print(ask.text(self.feed.pen, true));
        }
        if ask.is_about_a_call() && self.settings.bell.unwrap_or(true) {
            let _ = self.screen.bell();
        }
        // A job can ask at any time.
        if let Some(Ask { about: About::Sign(_, held), .. }) = self.ask.replace(ask) {
            self.queue.push_front(held);
        }
    }

    /// The input has gone to another terminal, and the question with it.
    pub fn withdraw_ask(&mut self) {
        match self.ask.take().map(|ask| ask.about) {
            Some(About::Sign(_, held)) => self.queue.push_front(held),
            Some(About::Trust) => self.steps.push_back(super::setup::Step::Trust),
            _ => {}
        }
    }

    /// Returns a key that is not for the question, and so is the editor's.
    pub fn ask_key(&mut self, key: Keystroke) -> Option<Keystroke> {
        let Some(ask) = &mut self.ask else { return Some(key) };
        if let Some(reason) = &mut ask.reason {
            match key.event().code {
                KeyCode::Enter => self.answer(Reply::NoBecause, key),
                KeyCode::Esc => ask.reason = None,
                _ => reason.key(key.event()),
            }
            return None;
        }
        let at = key.at();
        match ask.reply(&key).filter(|_| ask.drawn && ask.arming.is_armed(at)) {
            Some(_) if !self.editor.is_empty() => ask.held = Some((key, at + HOLD)),
            Some(reply) if reply.lasts() => ask.held = Some((key, at + BRIEF_HOLD)),
            Some(reply) => self.answer(reply, key),
            None => {
                ask.arming = Arming::new(at);
                return Some(key);
            }
        }
        None
    }

    /// Whatever follows a held key makes a letter of it, except the Enter that habit adds.
    pub fn release_held_key(&mut self, next: &Input) -> Option<Keystroke> {
        let enter = matches!(next, Input::Key(key) if key.event().code == KeyCode::Enter);
        let ask = self.ask.as_mut().filter(|_| !(enter && self.editor.is_empty()))?;
        let (key, _) = ask.held.take()?;
        ask.arming = Arming::new(Instant::now());
        Some(key)
    }

    pub fn typing_a_reason(&self) -> bool {
        self.ask.as_ref().is_some_and(|ask| ask.reason.is_some())
    }

    /// Whether the question took the paste, which it does only as a reason.
    pub fn ask_paste(&mut self, text: &str) -> bool {
        let Some(ask) = &mut self.ask else { return false };
        ask.arming = Arming::new(Instant::now());
        ask.reason.as_mut().map(|reason| reason.paste(text)).is_some()
    }

    pub fn confirm_held_answer(&mut self) {
        let Some(ask) = &mut self.ask else { return };
        if let Some((key, _)) = ask.held.take_if(|(_, due)| *due <= Instant::now())
            && let Some(reply) = ask.reply(&key)
        {
            self.answer(reply, key);
        }
    }

    /// Esc is a no that grants and remembers nothing.
    pub fn dismiss_ask(&mut self, key: Keystroke) {
        match self.ask.as_ref().map(Ask::is_about_a_call) {
            Some(true) if self.busy.is_some() => self.interrupt(),
            Some(_) => self.answer(Reply::No(Lifetime::Session), key),
            None => {}
        }
    }

    fn answer(&mut self, reply: Reply, key: Keystroke) {
        let Some(mut ask) = self.ask.take() else { return };
        // The same answer given too early went to the editor, and would start the next message.
        if let KeyCode::Char(letter) = key.event().code
            && !self.editor.is_empty()
            && self.editor.text().chars().all(|it| it == letter)
        {
            self.editor.clear();
        }
        if matches!(reply, Reply::NoBecause) && ask.reason.is_none() {
            ask.reason = Some(Field::default());
            self.ask = Some(ask);
            return;
        }
        let name = match key.event().code {
            KeyCode::Char(letter) => letter.to_string(),
            KeyCode::Enter => "r".to_owned(),
            _ => "esc".to_owned(),
        };
        let by = key.into_typed().into_grantor(&name);
        match (ask.about, reply) {
            (About::Call(to), Reply::Yes(Offer::Endorse(sources), lifetime)) => {
                let answer = Answer::Yes { offer: Offer::Endorse(sources.clone()), lifetime, by };
                self.ask_about_marks_among(&sources, Some((to, answer)));
            }
            // The turn may have been interrupted meanwhile, and then nobody waits for the answer.
            (About::Call(to), Reply::Yes(offer, lifetime)) => {
                drop(to.send(Answer::Yes { offer, lifetime, by }))
            }
            // A command of the daemon's cannot use this terminal.
            (About::Unconfined(to, _), Reply::Yes(offer, lifetime)) if self.seat.is_some() => {
                drop(to.send(Answer::Yes { offer, lifetime, by }))
            }
            (About::Unconfined(to, operation), Reply::Yes(offer, lifetime)) => {
                let start = || drop(to.send(Answer::Yes { offer, lifetime, by }));
                self.run_on_terminal(start, Some(&operation));
            }
            (About::Call(to) | About::Unconfined(to, _), _) => {
                let reason = ask.reason.map(|field| field.text).filter(|it| !it.trim().is_empty());
                drop(to.send(Answer::No { reason, by }));
            }
            (About::Trust, reply) => self.answer_trust(reply, by),
            (About::Marks(seen, waiting), reply) => {
                if matches!(reply, Reply::Yes(..)) {
                    self.send_and_settle(Request::TrustFiles { seen, by });
                }
                waiting.into_iter().for_each(|(to, answer)| drop(to.send(answer)));
            }
            (About::Promotion(promotion), Reply::Yes(..)) => {
                let promoted = self.promote(&promotion, &by);
                self.report(promoted);
            }
            (About::Promotion(_), _) => {}
            (About::Sign(sign, held), Reply::Yes(..)) => {
                self.accepted.push(sign);
                self.queue.push_front(held);
            }
            (About::Sign(_, held), _) => self.hand_back([held]),
        }
    }
}
