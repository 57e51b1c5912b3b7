//! `vouchsafe run`: one program, confined and journalled, on the person's own streams.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

use super::exit::{Exit, Failure};
use super::{output, progress};
use crate::broker::Streams;
use crate::session::{Event, Launch, Sink, run_program};
use crate::text::Inert;

pub fn run(launch: &Launch, argv: Vec<OsString>) -> Result<Exit, Failure> {
    let stdio = [
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    ];
    // The program has no controlling terminal, so its signals come through here.
    let mut caught = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH])?;
    let (signals, mut forward) = io::pipe()?;
    std::thread::spawn(move || caught.forever().try_for_each(|it| forward.write_all(&[it as u8])));
    let sink: Sink = Arc::new(|event| {
        if let Event::Live(live) = event {
            progress::of_live(&live).iter().for_each(|line| output::error(line));
        }
    });
    let streams = Streams::Inherited { stdio, signals: signals.as_fd() };
    let finished = run_program(launch, argv, streams, &sink)?;

    // With inherited streams, the only output kept is why the program could not start.
    let unstarted = String::from_utf8_lossy(&finished.output);
    let stopped = finished.limit.as_ref().map(|limit| format!("stopped the program: {limit}"));
    let mask = finished.mask_note().filter(|_| finished.exit_code != 0 && unstarted.is_empty());
    let notes = finished.notes.iter().chain(&stopped).chain(&mask).map(String::as_str);
    for note in unstarted.lines().chain(notes) {
        output::error(&Inert::line(note).to_string());
    }
    Ok(Exit::Program(finished.exit_code as u8))
}
