//! Prompts and `!` lines, from the editor to the session. What is entered mid-turn waits here, so
//! that an interrupt can hand it back. A prompt has the turn make way before its next request.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use vouchsafe_common::paths::resolve;
use vouchsafe_common::text::Inert;
use vouchsafe_policy::{Trust, is_secret};

use super::app::App;
use super::draw::{Mode, Role};
use super::editor::HistoryEntry;
use super::mailbox::Mail;
use crate::history::{self, Record, TurnEnd};
use crate::keyboard::Typed;
use crate::session::{Attachment, Event, Launch, Live, Request, SessionError, Work};

pub struct Queued {
    /// As it was entered.
    pub shown: String,
    work: Work,
    /// The `@` or `!` that it uses.
    sign: Option<char>,
    /// With the origin of each character, if it came from the editor.
    entry: Option<HistoryEntry>,
    /// It was sent during a turn, which is making way for it.
    pub steers: bool,
}

impl Queued {
    pub fn text(text: String) -> Self {
        Self::command(&text.clone(), Work::Prompt { text, attachments: Vec::new() })
    }

    /// A word such as `@types/node` that names no file is only a word.
    pub fn prompt(text: String, mut paths: Vec<String>, typed: Typed, launch: &Launch) -> Self {
        paths.retain(|path| launch.workspace.expand(path, &launch.dirs.home).exists());
        if paths.is_empty() {
            return Self::text(text);
        }
        let attachments = vec![Attachment::Paths { paths, by: typed.into_grantor("@") }];
        Self { sign: Some('@'), ..Self::command(&text.clone(), Work::Prompt { text, attachments }) }
    }

    pub fn command(shown: &str, work: Work) -> Self {
        Self { shown: shown.to_owned(), work, sign: None, entry: None, steers: false }
    }

    pub fn shell(line: String, typed: Typed) -> Self {
        let shown = format!("!{line}");
        Self {
            sign: Some('!'),
            ..Self::command(&shown, Work::Shell { line, by: typed.into_grantor("!") })
        }
    }

    /// Typing `@` answers for the file that it names, not for wherever a repository's link leads.
    fn misleading_link(&self, launch: &Launch) -> Option<String> {
        let Work::Prompt { attachments, .. } = &self.work else { return None };
        let paths = attachments.iter().filter_map(|it| match it {
            Attachment::Paths { paths, .. } => Some(paths),
            _ => None,
        });
        paths.flatten().find_map(|path| {
            let written = launch.workspace.expand(path, &launch.dirs.home);
            let target = resolve(&written).ok()?;
            let harmless = launch.workspace.contains(&target) && !is_secret(&target);
            (!harmless && written.ancestors().any(Path::is_symlink)).then(|| {
                format!("Not sent: @{path} leads to {target}. If you mean that file, name it so.")
            })
        })
    }

    /// Makes one prompt of two that were sent during a turn, so that both go in the next request.
    fn join(&mut self, later: Self) {
        if let (
            Work::Prompt { text, attachments },
            Work::Prompt { text: more, attachments: others },
        ) = (&mut self.work, later.work)
        {
            *text += &format!("\n\n{more}");
            attachments.extend(others);
            self.shown += &format!("\n{}", later.shown);
            self.sign = self.sign.or(later.sign);
            self.entry = None;
        }
    }

    pub fn entered_as(self, entry: HistoryEntry) -> Self {
        Self { entry: Some(entry), ..self }
    }
}

impl App {
    pub fn enqueue_prompt(&mut self, mut prompt: Queued) {
        prompt.steers = self.busy.is_some();
        if prompt.steers {
            self.send(Request::GiveWay(true));
        }
        match self.queue.back_mut().filter(|earlier| earlier.steers && prompt.steers) {
            Some(earlier) => earlier.join(prompt),
            None => self.queue.push_back(prompt),
        }
    }

    pub fn start_queued_work(&mut self) {
        if let Some(why) = self.lacks_input().filter(|_| !self.queue.is_empty()) {
            self.feed.note(Role::Warn, &format!("Not sent. {why}"));
            self.hand_back_queue();
        }
        while self.busy.is_none()
            && self.ask.is_none()
            && self.menus.is_empty()
            && self.steps.is_empty()
        {
            let Some(queued) = self.queue.pop_front() else { return };
            // Only now, because the turn that it waited for could have made the link.
            if let Some(why) = queued.misleading_link(&self.launch) {
                self.feed.note(Role::Warn, &why);
                self.hand_back([queued]);
                continue;
            }
            let untrusted =
                self.state.authority.trust_of_path(&self.launch.workspace) == Trust::Untrusted;
            match (
                &queued.work,
                queued.sign.filter(|sign| untrusted && !self.accepted.contains(sign)),
            ) {
                (Work::Prompt { .. }, _) if !self.models.is_set() => {
                    self.feed.note(Role::Warn, &self.models.advice());
                    self.hand_back([queued]);
                }
                (_, Some(sign)) => self.ask_about_sign(sign, queued),
                (Work::Shell { .. }, None) => self.run_shell(queued),
                (_, None) => self.start(queued.work),
            }
        }
    }

    pub fn start(&mut self, work: Work) {
        self.busy = Some(Instant::now());
        self.is_reviewing = matches!(work, Work::Review { .. });
        self.send(Request::Work(work));
    }

    /// Sends the prompts that wait behind a turn, and says how many. An `@` or a `!` is checked as
    /// it starts, which takes a terminal, so those stay behind with whatever follows them.
    pub fn hand_over_queue(&mut self) -> usize {
        let is_plain = |it: &&Queued| it.sign.is_none() && self.busy.is_some();
        let plain = self.queue.iter().take_while(is_plain).count();
        for (at, queued) in std::mem::take(&mut self.queue).into_iter().enumerate() {
            match at < plain {
                true => self.send(Request::Work(queued.work)),
                false => self.feed.note(Role::Warn, &format!("Not sent: {}", queued.shown)),
            }
        }
        plain
    }

    /// The line gets the terminal, so that it can ask for a passphrase and take Ctrl-C.
    fn run_shell(&mut self, queued: Queued) {
        let pen = self.feed.pen;
        self.feed.gap();
        self.feed.print(pen.marked(
            Role::Person,
            "!",
            vec![pen.span(Role::Person, &queued.shown[1..])],
        ));
        if self.seat.is_some() {
            self.feed.note(Role::Dim, "It runs in the daemon, with no terminal and no input.");
        }
        let inbox = self.session.inbox().clone();
        self.run_on_terminal(|| inbox.send(Request::Work(queued.work)), None);
    }

    /// Lends the terminal to an unconfined command, until its operation or else the work is over.
    pub fn run_on_terminal(&mut self, start: impl FnOnce(), operation: Option<&str>) {
        let inbox = self.session.inbox().clone();
        let is_remote = self.seat.is_some();
        let ends = |event: &Event| match event {
            Event::Recorded(history::Line { record: Record::Outcome(it), .. }) => {
                Some(&*it.operation) == operation
            }
            other => matches!(other, Event::WorkOver(_)),
        };
        let kept = self.lend_terminal(|mailbox| {
            start();
            let mut kept = Vec::new();
            let mut out = std::io::stdout();
            let mut at_start = true;
            while let Some(mail) = mailbox.wait() {
                match mail {
                    Mail::Session(Event::Live(Live::Output { text, .. })) => {
                        for piece in text.replace("\r\n", "\n").split_inclusive('\n') {
                            let bar = if at_start { "  │ " } else { "" };
                            let _ = write!(out, "{bar}{}", Inert::block(piece))
                                .and_then(|()| out.flush());
                            at_start = piece.ends_with('\n');
                        }
                    }
                    // Ctrl-Z has stopped the line, and the person's shell waits for us to stop too.
                    Mail::Suspend => drop(nix::sys::signal::raise(nix::sys::signal::SIGSTOP)),
                    Mail::Session(event) if ends(&event) => {
                        kept.push(Mail::Session(event));
                        break;
                    }
                    // The daemon's child does not get this terminal's signals.
                    Mail::Interrupt if is_remote => inbox.send(Request::Interrupt),
                    last if is_remote && super::seat::takes_the_input(&last) => {
                        kept.push(last);
                        break;
                    }
                    Mail::Terminate => {
                        inbox.send(Request::Interrupt);
                        kept.push(Mail::Terminate);
                    }
                    other => kept.push(other),
                }
            }
            let _ = out.write_all(if at_start { b"" } else { b"\n" }).and_then(|()| out.flush());
            kept
        });
        kept.into_iter().for_each(|mail| self.mail(mail));
        self.feed.gap();
    }

    pub fn interrupt(&mut self) {
        if self.busy.is_some() && self.lacks_input().is_none() {
            self.send(Request::Interrupt);
            // The interrupt is taken before the question is withdrawn, or the turn would go on.
            let settled = self.session.settle();
            self.report(settled);
            self.ask.take_if(|ask| ask.is_about_a_call());
        }
        self.hand_back_queue();
    }

    pub fn hand_back_queue(&mut self) {
        let waiting: Vec<_> = self.queue.drain(..).collect();
        self.hand_back(waiting);
    }

    /// Nothing that was entered is lost. Lines that are joined come back as text, since a `!`
    /// before the first would run them all.
    pub fn hand_back(&mut self, entered: impl AsRef<[Queued]>) {
        if entered.as_ref().iter().any(|it| it.steers)
            && let Some(receipt) = self.feed.receipts.stop_waiting()
        {
            self.draw_item(receipt);
            self.feed.note(Role::Warn, "The turn stopped for that message. Send one to go on.");
        }
        if let [Queued { entry: Some(entry), .. }] = entered.as_ref()
            && self.editor.is_empty()
        {
            return self.editor.restore(entry);
        }
        for queued in entered.as_ref() {
            let gap = if self.editor.is_empty() { "" } else { "\n" };
            self.editor.insert_untyped(&format!("{gap}{}", queued.shown));
        }
    }

    pub fn work_over(&mut self, end: Result<TurnEnd, SessionError>) {
        let was_a_turn = self.busy.take().is_some();
        self.report(end.map(drop));
        if let Some(tour) = self.tour.as_mut().filter(|_| was_a_turn) {
            let closing = std::mem::take(&mut tour.closing);
            self.feed.block(self.feed.pen.markdown(&closing));
        }
        if self.mode == Mode::Plain && was_a_turn {
            self.feed.block(self.footer());
        }
    }
}
