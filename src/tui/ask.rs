//! Questions that one key answers.
//!
//! A question takes no answer until typing has paused, never takes one from a paste, and gives
//! Enter no meaning. Until then, and for any key that is no answer, the editor gets the key.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyModifiers};
use vouchsafe_policy::{Action, Scope, Subject, Trust, TrustRule};

use super::app::App;
use super::cards::Pen;
use super::draw::{Mode, Role, wrap, wrap_exact};
use super::menu::Field;
use super::work::Queued;
use super::{Line, Span};
use crate::broker::{Answer, Detail, Grant, Grantor, Lifetime, Offer, Question};
use crate::keyboard::{Arming, Keystroke};
use crate::session::Request;
use crate::text::{clip, count};

/// With a draft in the editor, a letter may be its next one. It answers only if none follows.
const HOLD: Duration = Duration::from_millis(500);

pub struct Ask {
    about: About,
    title: String,
    notes: Vec<String>,
    keys: Vec<(char, String, Reply)>,
    pub arming: Arming,
    drawn: bool,
    held: Option<Keystroke>,
    /// The reason for a no, while it is being typed.
    reason: Option<Field>,
}

enum About {
    Call(Sender<Answer>),
    Trust,
    /// The first `@` or `!` in an untrusted workspace.
    Sign(char, Queued),
}

#[derive(Clone)]
enum Reply {
    Yes(Offer, Lifetime),
    No(Lifetime),
    NoBecause,
}

impl Ask {
    pub fn is_about_a_call(&self) -> bool {
        matches!(self.about, About::Call(_))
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
        self.held.as_ref().map(|key| key.at() + HOLD).or(unarmed.then(|| self.arming.armed_at()))
    }

    fn reply(&self, key: &Keystroke) -> Option<Reply> {
        let event = key.event();
        let plain = event.modifiers.difference(KeyModifiers::SHIFT).is_empty();
        let answers = |(letter, ..): &&(char, _, _)| plain && event.code == KeyCode::Char(*letter);
        self.keys.iter().find(answers).map(|(.., reply)| reply.clone())
    }

    fn text(&self, pen: Pen, armed: bool) -> Vec<Line> {
        let bar = pen.span(Role::Warn, "┃ ");
        let row = |spans: Vec<Span>, hang: &str| {
            wrap(
                Line::from(spans),
                pen.width,
                bar.clone(),
                pen.span(Role::Warn, &format!("┃ {hang}")),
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
        rows.push(pen.one_line(vec![pen.span(Role::Warn, "┃ "), pen.span(Role::Dim, &last)]));
        rows
    }
}

impl App {
    fn open_ask(
        &mut self,
        about: About,
        title: String,
        notes: Vec<String>,
        keys: Vec<(char, String, Reply)>,
    ) {
        let arming = Arming::new(Instant::now());
        let ask = Ask { about, title, notes, keys, arming, drawn: false, held: None, reason: None };
        if self.mode == Mode::Plain {
            self.feed.print(ask.text(self.feed.pen, true));
        }
        if ask.is_about_a_call() && self.settings.bell.unwrap_or(true) {
            let _ = self.screen.bell();
        }
        self.ask = Some(ask);
    }

    /// The whole command or diff goes to the scrollback, where nothing cuts it short.
    pub fn put_question(&mut self, question: Question, answer: Sender<Answer>) {
        let Question { operation, request, detail, decision, reason, notes, offers } = question;
        let pen = self.feed.pen;
        let workspace = &self.launch.workspace;
        let shown = |path: &std::path::Path| match path.strip_prefix(workspace) {
            Ok(inside) if !inside.as_os_str().is_empty() => inside.display().to_string(),
            _ => path.display().to_string(),
        };
        let (title, once) = match &request.action {
            Action::Read(file) => (
                format!("Let {} read {}?", request.tool, shown(&file.path)),
                "yes, this once: the model sees it",
            ),
            Action::Write(file) => {
                (format!("Write {}?", shown(&file.path)), "yes, this change only")
            }
            Action::Net { host } => (format!("Connect to {host}?"), "yes, this once"),
            Action::Command(_) => {
                ("Run the command above?".to_owned(), "yes, this once, in the sandbox")
            }
            other => (format!("Allow this {}?", other.capability()), "yes, this once"),
        };
        let (heading, body) = match &detail {
            Detail::Path => (String::new(), Vec::new()),
            Detail::Diff(diff) => {
                (format!("{} wants to make this change", request.tool), pen.diff(diff))
            }
            Detail::Command(line) => {
                let size = count(line.lines().count(), "line");
                let (first, rest) = (pen.span(Role::Warn, "┃ $ "), pen.span(Role::Warn, "┃ ↪ "));
                let rows = |line| {
                    let line = Span::styled(String::from(line), pen.theme.style(Role::Code));
                    wrap_exact(line.into(), pen.width, first.clone(), rest.clone())
                };
                // Not `lines`, which would hide a carriage return at the end of one.
                let body = line.trim_end_matches('\n').split('\n').flat_map(rows).collect();
                (format!("{} wants to run this command ({size})", request.tool), body)
            }
        };
        if !body.is_empty() {
            self.feed.gap();
            self.feed.print(
                [pen.marked(Role::Warn, "┃", vec![pen.span(Role::Dim, &heading)]), body].concat(),
            );
        }
        let within = |scope: &Scope| scope.to_string().replacen(&format!(":{workspace}/"), ":", 1);
        let mut keys = Vec::new();
        for offer in offers {
            let (letter, meaning, keepable) = match &offer {
                Offer::Once => ('y', once.to_owned(), false),
                Offer::AssistTool => (
                    't',
                    format!("yes, and let {} write within reach this session", request.tool),
                    false,
                ),
                Offer::Vouch => (
                    'v',
                    "yes, and vouch for it: it runs unasked, and its output is trusted".to_owned(),
                    true,
                ),
                Offer::Expand(scope) => {
                    ('g', format!("yes, and grant {}", clip(&within(scope), 300)), true)
                }
                Offer::Endorse(sources) => (
                    'e',
                    format!(
                        "yes, and endorse what was read from {}",
                        count(sources.len(), "source")
                    ),
                    false,
                ),
            };
            let kept = letter.to_ascii_uppercase();
            let meaning = if keepable {
                format!("{meaning} ({kept} keeps it for this workspace)")
            } else {
                meaning
            };
            keys.push((letter, meaning, Reply::Yes(offer.clone(), Lifetime::Session)));
            keys.extend(
                keepable.then(|| (kept, String::new(), Reply::Yes(offer, Lifetime::Workspace))),
            );
        }
        keys.push((
            'n',
            "no (r gives the model a reason)".to_owned(),
            Reply::No(Lifetime::Session),
        ));
        keys.push(('r', String::new(), Reply::NoBecause));
        let why = format!("Rule {}: {reason}.", decision.rule);
        self.feed.asked_about = Some(operation);
        self.open_ask(About::Call(answer), title, [vec![why], notes].concat(), keys);
    }

    pub fn ask_trust(&mut self) {
        let title = format!("Do you trust {}?", self.launch.workspace);
        let note = "Either way the agent can read, edit, build and test here, in the sandbox.";
        let key = |letter, meaning: &str, reply| (letter, meaning.to_owned(), reply);
        let keys = vec![
            key(
                'y',
                "yes: load its AGENTS.md and policy, and believe its files",
                Reply::Yes(Offer::Once, Lifetime::Session),
            ),
            key(
                'n',
                "no: load nothing from it, and treat what it says as untrusted",
                Reply::No(Lifetime::Session),
            ),
            key(
                'Y',
                "yes, and remember (N remembers a no)",
                Reply::Yes(Offer::Once, Lifetime::Workspace),
            ),
            key('N', "", Reply::No(Lifetime::Workspace)),
        ];
        self.open_ask(About::Trust, title, vec![note.to_owned()], keys);
    }

    pub fn ask_about_sign(&mut self, sign: char, held: Queued) {
        let (title, note) = match sign {
            '@' => (
                "Attach files as trusted?",
                "This workspace is untrusted. The model takes what @ attaches as coming from you, and it does not taint the conversation.",
            ),
            _ => (
                "Run this outside the sandbox?",
                "This workspace is untrusted. ! runs in your own shell with all your rights, so the repository's code can reach anything you can. Its output is trusted.",
            ),
        };
        let yes = (
            'y',
            "yes, and do not ask again in this session".to_owned(),
            Reply::Yes(Offer::Once, Lifetime::Session),
        );
        let keys = vec![yes, ('n', "no".to_owned(), Reply::No(Lifetime::Session))];
        let notes = vec![clip(&held.shown, 500), note.to_owned()];
        self.open_ask(About::Sign(sign, held), title.to_owned(), notes, keys);
    }

    /// The keys that are not for the question, and so are the editor's.
    pub fn ask_key(&mut self, key: Keystroke) -> Vec<Keystroke> {
        let Some(ask) = &mut self.ask else { return vec![key] };
        if let Some(reason) = &mut ask.reason {
            match key.event().code {
                KeyCode::Enter => self.answer(Reply::NoBecause, key),
                KeyCode::Esc => ask.reason = None,
                _ => reason.key(key.event()),
            }
            return Vec::new();
        }
        match ask
            .reply(&key)
            .filter(|_| ask.drawn && ask.arming.is_armed(key.at()) && ask.held.is_none())
        {
            Some(reply) if self.editor.is_empty() => self.answer(reply, key),
            Some(_) => ask.held = Some(key),
            None => {
                ask.arming = Arming::new(key.at());
                return ask.held.take().into_iter().chain([key]).collect();
            }
        }
        Vec::new()
    }

    pub fn typing_a_reason(&self) -> bool {
        self.ask.as_ref().is_some_and(|ask| ask.reason.is_some())
    }

    /// Whether the question took the paste, which it does only as a reason.
    pub fn ask_paste(&mut self, text: &str) -> bool {
        let Some(ask) = &mut self.ask else { return false };
        (ask.arming, ask.held) = (Arming::new(Instant::now()), None);
        ask.reason.as_mut().map(|reason| reason.paste(text)).is_some()
    }

    pub fn confirm_held_answer(&mut self) {
        let Some(ask) = &mut self.ask else { return };
        if let Some(key) = ask.held.take_if(|key| key.at().elapsed() >= HOLD)
            && let Some(reply) = ask.reply(&key)
        {
            self.answer(reply, key);
        }
    }

    /// Esc is a no that grants and remembers nothing.
    pub fn dismiss_ask(&mut self, key: Keystroke) {
        match self.ask.as_ref().map(Ask::is_about_a_call) {
            Some(true) => self.interrupt(),
            Some(false) => self.answer(Reply::No(Lifetime::Session), key),
            None => {}
        }
    }

    fn answer(&mut self, reply: Reply, key: Keystroke) {
        let Some(mut ask) = self.ask.take() else { return };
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
        let by = Grantor::typed(key.into_typed(), &name);
        match (ask.about, reply) {
            // The turn may have been interrupted meanwhile, and then nobody waits for the answer.
            (About::Call(to), Reply::Yes(offer, lifetime)) => {
                drop(to.send(Answer::Yes { offer, lifetime, by }))
            }
            (About::Call(to), _) => {
                let reason = ask.reason.map(|field| field.text).filter(|it| !it.trim().is_empty());
                drop(to.send(Answer::No { reason, by }));
            }
            (About::Trust, reply) => {
                let (trust, lifetime) = match reply {
                    Reply::Yes(_, lifetime) => (Trust::Trusted, lifetime),
                    Reply::No(lifetime) => (Trust::Untrusted, lifetime),
                    Reply::NoBecause => (Trust::Untrusted, Lifetime::Session),
                };
                let rule =
                    TrustRule { subject: Subject::Path(self.launch.workspace.clone()), trust };
                self.send(Request::Grant { grants: vec![Grant::Trust(rule)], by, lifetime });
                let settled = self.settle();
                self.report(settled);
            }
            (About::Sign(sign, held), Reply::Yes(..)) => {
                self.accepted.push(sign);
                self.queue.push_front(held);
            }
            (About::Sign(_, held), _) => self.hand_back([held]),
        }
    }
}
