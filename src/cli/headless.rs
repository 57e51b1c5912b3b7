//! `vouchsafe -p`: one turn, with nobody to ask.

use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::channel;

use nix::poll::{PollFd, PollFlags, poll};
use serde_json::json;
use vouchsafe_broker::Labelled;
use vouchsafe_common::text::Inert;

use super::exit::{Exit, Failure};
use super::output::{self, Format};
use super::{progress, signals};
use crate::config::{Settings, UsageError};
use crate::history::TurnEnd;
use crate::provider::Model;
use crate::session::{
    Attachment, Attendance, Event, Launch, Live, Request, Retention, Session, Work,
};
use crate::views::Item;

const MAX_PIPED: u64 = 4 << 20;

pub fn run(
    launch: &Launch,
    model: Arc<dyn Model>,
    unnamed_host: Option<&str>,
    settings: &Settings,
    text: String,
    format: Format,
) -> Result<Exit, Failure> {
    if text.trim().is_empty() {
        return Err(UsageError("the prompt is empty".to_owned()).into());
    }
    let piped = piped()?.map(|text| Box::new(Labelled::untrusted("standard input", text)));
    let attachments = piped.map(Attachment::Text).into_iter().collect();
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
    session.inbox().send(Request::Work(Work::Prompt { text, attachments }));
    let inbox = session.inbox().clone();
    signals.on_first(move || inbox.send(Request::Interrupt));

    let sweeping = Retention::of(settings, &launch.dirs).map(|retention| {
        let open = id.clone();
        std::thread::spawn(move || retention.sweep(&open))
    });

    let mut answer = None;
    let mut error = None;
    let mut ended = None;
    for event in &events {
        match event {
            Event::WorkOver(end) => {
                ended = Some(end);
                break;
            }
            Event::Live(live) => show_live(&live, format),
            Event::Recorded(line) => {
                let Some(item) = Item::of(&line) else { continue };
                match format {
                    Format::Json => output::event(&item),
                    Format::Text => {
                        progress::of_item(&item).iter().for_each(|it| output::progress(it))
                    }
                }
                match item {
                    Item::Reply { text, calls: 0, .. } => answer = Some(text),
                    Item::TurnEnd { error: why, .. } => error = why,
                    _ => {}
                }
            }
            _ => {}
        }
    }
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
    let end = ended.transpose()?;
    closed?;
    let (exit, note) = match end {
        Some(TurnEnd::Finished) => (Exit::Done, None),
        Some(TurnEnd::NeededApproval) => (Exit::NeededApproval, Some(NEEDED_APPROVAL.to_owned())),
        Some(TurnEnd::Interrupted) => (Exit::Interrupted, Some(INTERRUPTED.to_owned())),
        Some(TurnEnd::Failed) | None => (Exit::Failed, error),
    };
    match (format, &answer) {
        (Format::Json, _) => output::last_event(
            &json!({"type": "done", "sessionId": id, "exitCode": exit.code(), "answer": answer}),
        )?,
        (Format::Text, Some(answer)) => {
            output::out(&format!("{}\n", Inert::block(answer.trim_end())))?
        }
        (Format::Text, None) => {}
    }
    note.iter().for_each(|note| output::error(note));
    Ok(exit)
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
