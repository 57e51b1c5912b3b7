//! `vouchsafe -p` and `vouchsafe review`: one turn, with nobody to ask.

use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use nix::poll::{PollFd, PollFlags, poll};
use serde_json::json;
use vouchsafe_broker::{Grantor, Labelled};
use vouchsafe_common::text::{Inert, inert_json};

use super::exit::{Exit, Failure};
use super::output::{self, Format};
use super::schema::Schema;
use super::{progress, signals};
use crate::config::{Settings, UsageError};
use crate::history::TurnEnd;
use crate::provider::Model;
use crate::session::{
    Attachment, Attendance, Event, Launch, Live, Request, Retention, Session, SessionError, Work,
};
use crate::views::{Item, Receipts};

const MAX_PIPED: u64 = 4 << 20;
/// How often the model is told that its answer does not fit the schema.
const MAX_CORRECTIONS: usize = 2;

pub enum Task {
    /// With the schema that its answer must fit, if there is one.
    Prompt(String, Option<Schema>),
    /// With its base.
    Review(Option<String>),
}

impl Task {
    #[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
    fn work(&self) -> Result<Work, Failure> {
        let (text, schema) = match self {
            Self::Prompt(text, _) if text.trim().is_empty() => {
                return Err(UsageError("the prompt is empty".to_owned()).into());
            }
            Self::Prompt(text, schema) => (text, schema),
            Self::Review(base) => {
                return Ok(Work::Review { base: base.clone(), by: Grantor::flag("review") });
            }
        };
        let piped = piped()?.map(|text| Box::new(Labelled::untrusted(crate::history::PIPED, text)));
        let attachments = piped.map(Attachment::Text).into_iter().collect();
        let text = schema.as_ref().map_or_else(|| text.clone(), |it| it.prompt(text));
        Ok(Work::Prompt { text, attachments })
    }
}

/// What a turn came to.
#[derive(Default)]
struct Turn {
    end: Option<Result<TurnEnd, SessionError>>,
    answer: Option<String>,
    error: Option<String>,
}

pub fn run(
    launch: &Launch,
    model: Arc<dyn Model>,
    unnamed_host: Option<&str>,
    settings: &Settings,
    task: &Task,
    format: Format,
) -> Result<Exit, Failure> {
    let work = task.work()?;
    let signals = signals::catch()?;
    let (sender, events) = channel();
    let sink = Arc::new(move |event| drop(sender.send(event)));
    let session = Session::start(launch, Attendance::Unattended, settings.most_requests(), sink)
        .map_err(|error| crate::daemon::explain_lock(&launch.dirs, error))?;
    let id = session.id.clone();
    if let (Ok(Event::Opened(_, earlier)), Some(host)) = (events.recv(), unnamed_host) {
        match crate::session::announce_move(&earlier, host) {
            Ok(note) => note.iter().for_each(|it| output::error(it)),
            Err(refusal) => {
                return Err(session.close().map_or_else(Into::into, |()| refusal.into()));
            }
        }
    }
    if format == Format::Json {
        output::event(&json!({"type": "session", "sessionId": id}));
    }
    session.inbox().send(Request::UseModel(model));
    session.inbox().send(Request::Work(work));
    let inbox = session.inbox().clone();
    signals.on_first(move || inbox.send(Request::Interrupt));

    let sweeping = Retention::of(settings, &launch.dirs).map(|retention| {
        let open = id.clone();
        std::thread::spawn(move || retention.sweep(&open))
    });

    let schema = if let Task::Prompt(_, schema) = task { schema.as_ref() } else { None };
    let mut turn = follow(&events, format);
    let misfit = schema.and_then(|it| make_fit(&mut turn, it, &session, &events, format));
    let Turn { end, answer, error } = turn;
    let closed = session.close();
    // The last head is sent as the session closes, and that can fail.
    for event in events.try_iter() {
        if let Event::Live(live) = event {
            show_live(&live, format);
        }
    }
    if let Some(Ok(notice)) = sweeping.map(std::thread::JoinHandle::join) {
        notice.tell(output::error);
    }
    let end = end.transpose()?;
    closed?;
    let (exit, note) = match end {
        Some(TurnEnd::Finished | TurnEnd::NeededApproval) if misfit.is_some() => {
            (Exit::Failed, misfit)
        }
        Some(TurnEnd::Finished) => (Exit::Done, None),
        Some(TurnEnd::NeededApproval) => (Exit::NeededApproval, Some(NEEDED_APPROVAL.to_owned())),
        Some(TurnEnd::Interrupted) => (Exit::Interrupted, Some(INTERRUPTED.to_owned())),
        Some(TurnEnd::Failed | TurnEnd::Steered) | None => (Exit::Failed, error),
    };
    match (format, &answer) {
        (Format::Json, _) => output::last_event(
            &json!({"type": "done", "sessionId": id, "exitCode": exit.code(), "answer": answer}),
        )?,
        (Format::Text, Some(answer)) if schema.is_some() => {
            output::out(&format!("{}\n", inert_json(answer)))?
        }
        (Format::Text, Some(answer)) => {
            output::out(&format!("{}\n", Inert::block(answer.trim_end())))?
        }
        (Format::Text, None) => {}
    }
    note.iter().for_each(|note| output::error(note));
    Ok(exit)
}

/// Shows the work that is under way, until it is over.
fn follow(events: &Receiver<Event>, format: Format) -> Turn {
    let mut turn = Turn::default();
    let mut receipts = Receipts::default();
    for event in events {
        let items = match event {
            Event::WorkOver(end) => return Turn { end: Some(end), ..turn },
            Event::Recorded(line) => receipts.items(&line),
            Event::Live(live) => {
                show_live(&live, format);
                continue;
            }
            _ => continue,
        };
        for item in items {
            match format {
                Format::Json => output::event(&item),
                Format::Text => progress::of_item(&item).iter().for_each(|it| output::progress(it)),
            }
            match item {
                Item::Reply { text, calls: 0, .. } => turn.answer = Some(text),
                Item::TurnEnd { error, .. } => turn.error = error,
                _ => {}
            }
        }
    }
    turn
}

/// Leaves the turn with an answer that fits or with none, and then says why.
fn make_fit(
    turn: &mut Turn,
    schema: &Schema,
    session: &Session,
    events: &Receiver<Event>,
    format: Format,
) -> Option<String> {
    let needed_approval = matches!(turn.end, Some(Ok(TurnEnd::NeededApproval)));
    let mut corrections = 0;
    loop {
        let answer = turn.answer.take().unwrap_or_default();
        if !matches!(turn.end, Some(Ok(TurnEnd::Finished | TurnEnd::NeededApproval))) {
            return None;
        }
        // A correction does not make up for a call that could not be made.
        if needed_approval {
            turn.end = Some(Ok(TurnEnd::NeededApproval));
        }
        match schema.fit(&answer) {
            Ok(json) => {
                turn.answer = Some(json);
                return None;
            }
            Err(faults) if corrections == MAX_CORRECTIONS => {
                return Some(format!("the answer does not fit the schema: {faults}"));
            }
            Err(faults) => {
                corrections += 1;
                let text = Schema::correction(&faults);
                session.inbox().send(Request::Work(Work::Prompt { text, attachments: Vec::new() }));
                *turn = follow(events, format);
            }
        }
    }
}

const NEEDED_APPROVAL: &str = "a call needed an approval that nobody could give. Its denial says what \
    lifts it, and --continue goes on from here.";
const INTERRUPTED: &str = "interrupted. The session is saved, and --continue resumes it.";

fn show_live(live: &Live, format: Format) {
    match format {
        Format::Json => output::event(live),
        Format::Text => progress::of_live(live).iter().for_each(|it| output::progress(it)),
    }
}

fn piped() -> Result<Option<String>, Failure> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(None);
    }
    if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], 2_000_u16) == Ok(0) {
        output::progress("waiting for standard input to end; add </dev/null if there is none");
    }
    let mut bytes = Vec::new();
    if stdin.take(MAX_PIPED + 1).read_to_end(&mut bytes)? as u64 > MAX_PIPED {
        let advice =
            "piped text may have 4 MiB at most; save it in the workspace and name the file";
        return Err(UsageError(advice.to_owned()).into());
    }
    // Secrets in it would not be found and masked.
    if vouchsafe_common::text::is_utf16(&bytes) {
        let advice = "the piped text is UTF-16; pipe it through `iconv -f UTF-16 -t UTF-8`";
        return Err(UsageError(advice.to_owned()).into());
    }
    Ok(Some(vouchsafe_common::text::as_text(&bytes)).filter(|text| !text.trim().is_empty()))
}
