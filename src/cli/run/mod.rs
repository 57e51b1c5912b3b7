//! `vouchsafe run`: one program, confined and journalled.

mod prompt;
mod relay;
mod screen;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use signal_hook::consts::{
    SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH,
};
use signal_hook::iterator::Signals;
use vouchsafe_broker::{Finished, Streams};
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::{Inert, count};
use vouchsafe_policy::Action;

use self::relay::{Notice, Relay};
use super::exit::{Exit, Failure};
use super::{output, progress};
use crate::history::{Line, Record};
use crate::session::{Attendance, Event, Launch, Sink, run_program};

pub fn run(launch: &Launch, argv: Vec<OsString>) -> Result<Exit, Failure> {
    let (relay, stdio) = Relay::open()?;
    let post = relay.as_ref().map(Relay::post);
    let (signals, mut forward) = io::pipe()?;
    let wanted = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGCONT, SIGTSTP];
    let mut caught = Signals::new(wanted.into_iter().chain((!under_nohup()).then_some(SIGHUP)))?;
    let to_relay = post.clone();
    std::thread::spawn(move || {
        caught.forever().try_for_each(|signal| match (signal, &to_relay) {
            (SIGWINCH | SIGCONT, Some(relay)) => {
                relay.send(Notice::TerminalChanged);
                Ok(())
            }
            // The program would run on, with nobody to record or stop it.
            (SIGTSTP, _) => Ok(()),
            _ => forward.write_all(&[signal as u8]),
        })
    });

    let tally = Arc::new(Mutex::new(Tally::default()));
    let counted = Arc::clone(&tally);
    let to_relay = post.clone();
    let sink: Sink = Arc::new(move |event| {
        let mut tally = lock(&counted);
        match (event, &to_relay) {
            (Event::Opened(state, _), _) => tally.session = state.brokers.id,
            (Event::Live(live), _) => tally.warnings.extend(progress::of_live(&live)),
            (Event::Question(question, answer), Some(relay)) => {
                relay.send(Notice::Question(question, answer))
            }
            (Event::Recorded(line), _) => tally.add(&line),
            _ => {}
        }
    });
    let attended = relay.as_ref().is_some_and(Relay::can_ask);
    let attendance = if attended { Attendance::Attended } else { Attendance::Unattended };
    let finished = std::thread::scope(|scope| {
        relay.map(|relay| scope.spawn(|| relay.serve()));
        // Sent even on a panic, so that the terminal is given back.
        let _ending = post.map(|post| post.on_drop(Notice::Ended));
        run_program(
            launch,
            argv,
            Streams::Inherited { stdio, signals: signals.as_fd() },
            attendance,
            &sink,
        )
    })?;
    lock(&tally).report(&finished);
    Ok(exit(&finished))
}

/// A script must not go on from a program that succeeded, as far as it knows, and did not.
fn exit(finished: &Finished) -> Exit {
    match finished.exit_code {
        0 if finished.was_refused => Exit::RunFailed,
        code => Exit::Program(code as u8),
    }
}

#[expect(clippy::disallowed_methods, reason = "reads its own status")]
fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t"));
    let ignored = ignored.and_then(|mask| u128::from_str_radix(mask, 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

/// What the closing line says.
#[derive(Default)]
struct Tally {
    session: String,
    warnings: Vec<String>,
    changed: usize,
    refused: usize,
    hosts: usize,
}

impl Tally {
    fn add(&mut self, line: &Line) {
        match &line.record {
            // The outcome counts every write that was refused.
            Record::Decision(ruling) if matches!(ruling.request.action, Action::Write(_)) => {}
            Record::Decision(ruling) => self.refused += usize::from(!ruling.permits()),
            Record::Outcome(outcome) => {
                self.hosts = outcome.facts.hosts.len();
                for command in outcome.facts.command.iter() {
                    (self.changed, self.refused) =
                        (command.files_changed, self.refused + command.withheld);
                }
            }
            _ => {}
        }
    }

    fn report(&self, finished: &Finished) {
        // With inherited streams, the only output kept is why the program could not start.
        let unstarted = String::from_utf8_lossy(&finished.output);
        let stopped = finished.limit.as_ref().map(|limit| format!("stopped the program: {limit}"));
        // The launch warns of some things that a command's result tells too.
        let is_news = |note: &&String| !self.warnings.contains(&progress::warning(note));
        let notes = finished.notes.iter().filter(is_news);
        let notes = self.warnings.iter().chain(notes).chain(&stopped).map(String::as_str);
        for note in unstarted.lines().chain(notes) {
            output::error(&Inert::line(note).to_string());
        }
        output::error(&format!(
            "exit {}, {} changed, {} reached, {} (session {})",
            exit(finished).code(),
            count(self.changed, "file"),
            count(self.hosts, "host"),
            count(self.refused, "refusal"),
            self.session
        ));
    }
}
