//! The state of the interface, and its loop.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::ask::Ask;
use super::draw::{Mode, Role, Screen, Theme};
use super::editor::Editor;
use super::feed::Feed;
use super::local::{Files, History};
use super::mailbox::{Mail, Mailbox};
use super::menu::Menu;
use super::models::Models;
use super::offer::Offers;
use super::seat::Seat;
use super::setup::Step;
use super::work::Queued;
use super::{Options, Tour};
use crate::config::{Settings, UsageError};
use crate::history::{Allowance, Record, State};
use crate::keyboard::Keyboard;
use crate::session::{Attendance, Event, Launch, Live, Request, Session, SessionError};

const TICK: Duration = Duration::from_millis(100);
/// A flood of output is drawn at this pace, and keys at once.
const FRAME: Duration = Duration::from_millis(16);

/// A session, its state and the lines that led to it.
pub type Started = (Session, State, Vec<crate::history::Line>);

pub struct App {
    pub screen: Screen,
    pub keyboard: Keyboard,
    pub mode: Mode,
    pub mailbox: Mailbox,
    pub editor: Editor,
    pub history: History,
    pub files: Files,
    pub feed: Feed,

    pub launch: Launch,
    pub session: Session,
    /// If the session runs in the daemon.
    pub seat: Option<Seat>,
    /// The fold of the session's records, as far as they have arrived.
    pub state: State,
    pub settings: Settings,
    pub models: Models,
    pub tour: Option<Tour>,

    /// A question. It waits while a menu is open.
    pub ask: Option<Ask>,
    /// The innermost last.
    pub menus: Vec<Menu>,
    pub steps: VecDeque<Step>,
    pub queue: VecDeque<Queued>,
    /// When the running work started.
    pub busy: Option<Instant>,
    /// Shown above the footer until the next key.
    pub hint: Option<String>,
    /// Of `@` and `!`, those whose meaning in an untrusted workspace the person has accepted.
    pub accepted: Vec<char>,
    pub offers: Option<Offers>,
    /// The latest work was a review, whose answer is no plan.
    pub is_reviewing: bool,
    pub explained: super::terms::Explained,
    /// The job whose output is followed.
    pub attached: Option<String>,
    pub watching: Option<super::watch::Watch>,
    pub exit: Exit,
}

#[derive(Debug)]
pub enum Exit {
    No,
    /// One more Ctrl-C exits.
    Primed,
    Now,
    Failed(SessionError),
}

impl App {
    pub fn open(options: Options) -> Result<Self, SessionError> {
        let Options { launch, choice, prompt, mode, attach, tour } = options;
        let settings = launch.settings()?.clone();
        let theme = match &settings.theme {
            _ if mode == Mode::Plain || launch.env.get("NO_COLOR").is_some() => Theme::NoColour,
            Some(name) => name.parse().map_err(UsageError::from_cause)?,
            None => Theme::Dark,
        };
        let models = Models::new(choice, &settings, &launch, tour.as_ref())?;
        if launch.allowances.iter().any(Allowance::is_ceiling) {
            models.require_price()?;
        }
        let mailbox = Mailbox::open()?;
        let (seat, (session, state, earlier)) = match attach {
            Some(joining) => {
                let (seat, started) =
                    Seat::take(&launch, models.flags.clone(), joining, &models, &mailbox)?;
                (Some(seat.listen(&mailbox)), started)
            }
            None => (None, unless_it_would_leave(start(&launch, &mailbox, &settings)?, &models)?),
        };
        let screen = Screen::open(mode)?;
        let history = History::new(&launch);
        let mut feed = Feed::new(theme, screen.size().0, mode);
        feed.show_reasoning = settings.show_reasoning.unwrap_or(false);
        let mut app = Self {
            keyboard: Keyboard::open(),
            screen,
            mode,
            mailbox,
            editor: Editor::new(history.load()),
            history,
            files: Files::default(),
            feed,
            launch,
            session,
            seat,
            state,
            settings,
            models,
            tour,
            ask: None,
            menus: Vec::new(),
            steps: VecDeque::new(),
            queue: prompt.map(Queued::text).into_iter().collect(),
            busy: None,
            hint: None,
            accepted: Vec::new(),
            offers: None,
            is_reviewing: false,
            explained: Default::default(),
            attached: None,
            watching: None,
            exit: Exit::No,
        };
        app.greet(&earlier);
        Ok(app)
    }

    pub fn run(mut self) -> Result<(String, vouchsafe_policy::AbsPath), SessionError> {
        let mut drawn = Instant::now();
        while matches!(self.exit, Exit::No | Exit::Primed) {
            self.take_mail();
            self.confirm_held_answer();
            self.confirm_held_offer();
            self.advance_setup();
            self.start_queued_work();
            if !matches!(self.exit, Exit::No | Exit::Primed) {
                break;
            }
            // Keys that are waiting already are taken before the next frame, within reason.
            let behind = drawn.elapsed() > FRAME * 4;
            let waiting = if behind { Ok(None) } else { self.next_input(Some(Duration::ZERO)) };
            let input = match waiting {
                Ok(None) => self.draw().and_then(|()| {
                    let input = self.next_input(self.timeout());
                    if matches!(input, Ok(None)) {
                        std::thread::sleep(FRAME.saturating_sub(drawn.elapsed()));
                    }
                    drawn = Instant::now();
                    input
                }),
                other => other,
            };
            match input {
                Ok(input) => input.into_iter().for_each(|input| self.input(input)),
                // The terminal has gone, which is as good as being told to end.
                Err(_) => self.exit = Exit::Now,
            }
        }
        self.leave_seat(false);
        self.ask = None;
        let _ = self.screen.draw(&self.feed.take_finished(), &[], None);
        let id = self.session.id.clone();
        let closed = self.session.close();
        match self.exit {
            Exit::Failed(error) => Err(error),
            _ => closed.map(|()| (id, self.launch.workspace)),
        }
    }

    fn next_input(
        &mut self,
        timeout: Option<Duration>,
    ) -> std::io::Result<Option<crate::keyboard::Input>> {
        self.keyboard.next(self.mailbox.bell(), timeout)
    }

    /// Nothing wakes an idle interface.
    fn timeout(&self) -> Option<Duration> {
        let until = |at: Instant| at.saturating_duration_since(Instant::now());
        match (&self.ask, self.offers.as_ref().and_then(Offers::due)) {
            (Some(ask), _) => ask.next_change().map(until),
            (None, Some(due)) => Some(until(due)),
            (None, None) => {
                let following =
                    self.attached.as_ref().is_some_and(|id| self.state.jobs.get(id) == Some(&true));
                ((self.busy.is_some() || following) && self.mode == Mode::Rich).then_some(TICK)
            }
        }
    }

    pub fn send(&self, request: Request) {
        self.session.inbox().send(request);
    }

    /// Waits until the session has taken every request, and takes what it had to say.
    pub fn settle(&mut self) -> Result<(), SessionError> {
        self.session.settle()?;
        self.take_mail();
        Ok(())
    }

    /// Sends a request from outside a slash command, and shows what came of it.
    pub fn send_and_settle(&mut self, request: Request) {
        self.send(request);
        let settled = self.settle();
        self.report(settled);
    }

    pub fn running_jobs(&self) -> usize {
        self.state.jobs.values().filter(|running| **running).count()
    }

    pub fn take_mail(&mut self) {
        for mail in self.mailbox.take_all() {
            self.mail(mail);
        }
    }

    pub fn mail(&mut self, mail: Mail) {
        match mail {
            Mail::Session(event) => self.event(event),
            Mail::Daemon(notice) => self.notice(notice),
            Mail::Interrupt => {}
            Mail::Resized => self.resized(),
            Mail::Suspend => self.suspend(),
            Mail::Terminate => self.exit = Exit::Now,
            Mail::Models(listed) => self.offer_models(listed),
            Mail::Servers(found) => self.offer_providers(found),
            Mail::Probed(probed) => self.probed(probed),
            Mail::Login(news) => self.login_news(news),
            Mail::Files(files) => {
                self.files.refreshed(files);
                self.editor
                    .complete(&|| self.files.get(&self.launch.workspace, &self.mailbox.post));
            }
            Mail::Trial(trial) => {
                let shown = self.show(&trial);
                self.report(shown);
                self.feed.gap();
            }
            Mail::Retention(notice) => notice.tell(|it| self.feed.note(Role::Warn, it)),
            Mail::Warning(message) => self.feed.note(Role::Warn, &message),
        }
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Opened(..) => {}
            Event::Recorded(line) => {
                self.state.apply(&line);
                // A command can end while a question about its connection is still open.
                if let Record::Decision(ruling) = &line.record
                    && self.feed.asked_about.as_ref() == Some(&ruling.operation)
                {
                    self.ask.take_if(|ask| ask.is_about_a_call());
                }
                self.draw_record(&line);
                self.note_offers(&line);
            }
            Event::Aside(line) => self.aside(&line),
            Event::Served(_) => {}
            Event::Checked(check) => {
                let shown = self.show(&check);
                self.report(shown);
                self.feed.gap();
            }
            Event::Retested(how) => self.feed.note(Role::Good, &how),
            Event::Rewound(prompt) => self.hand_back([Queued::text(prompt)]),
            Event::Live(Live::Listening { port }) => self.offer_port(port),
            Event::Live(live) => self.draw_live(live),
            Event::Question(question, answer) => self.put_question(*question, answer),
            Event::Refused(error) | Event::WorkOver(Err(error)) if error.is_fatal() => {
                self.exit = Exit::Failed(error);
            }
            Event::Refused(error) => self.feed.note(Role::Bad, &error.to_string()),
            Event::WorkOver(end) => self.work_over(end),
        }
    }

    pub fn resized(&mut self) {
        self.screen.measure();
        self.feed.set_width(self.screen.size().0);
    }

    /// Ends this session and starts another.
    pub fn restart(&mut self, launch: Launch) -> Result<(), SessionError> {
        self.settle()?;
        let (session, state, earlier) = match self.change_seat(&launch) {
            Some(started) => started?,
            None => {
                let started = start(&launch, &self.mailbox, &self.settings)?;
                unless_it_would_leave(started, &self.models).inspect_err(|_| {
                    self.mailbox.take_all();
                })?
            }
        };
        if launch.workspace != self.launch.workspace {
            self.history = History::new(&launch);
            self.editor = Editor::new(self.history.load());
            self.files = Files::default();
        }
        self.launch = launch;
        self.state = state;
        self.offers = None;
        self.attached = None;
        self.watching = None;
        self.accepted.clear();
        self.feed.forget();
        self.screen.clear()?;
        std::mem::replace(&mut self.session, session).close()?;
        self.greet(&earlier);
        Ok(())
    }
}

fn unless_it_would_leave(started: Started, models: &Models) -> Result<Started, SessionError> {
    let Err(refusal) = models.announce_move(&started.2) else { return Ok(started) };
    started.0.close()?;
    Err(refusal.into())
}

fn start(launch: &Launch, mailbox: &Mailbox, settings: &Settings) -> Result<Started, SessionError> {
    let most = settings.most_requests();
    let started = Session::start(launch, Attendance::Attended, most, mailbox.post.sink());
    let started = started.map_err(|error| crate::daemon::explain_lock(&launch.dirs, error));
    let session = started.inspect_err(|_| mailbox.drop_unopened())?;
    let mut other = Vec::new();
    loop {
        match mailbox.wait().ok_or(SessionError::Crashed)? {
            Mail::Session(Event::Opened(state, earlier)) => {
                other.into_iter().for_each(|mail| mailbox.post.send(mail));
                return Ok((session, *state, earlier));
            }
            Mail::Session(_) => {}
            mail => other.push(mail),
        }
    }
}
