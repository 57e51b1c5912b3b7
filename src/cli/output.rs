//! Writing to the standard streams, which may be closed or full.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use vouchsafe_common::text::{Inert, inert_json};

use super::exit::{Exit, Failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn show(self, view: &(impl Display + Serialize)) -> Result<Exit, Failure> {
        let text = match self {
            Self::Text => view.to_string(),
            Self::Json => {
                inert_json(&serde_json::to_string_pretty(view).map_err(io::Error::other)?) + "\n"
            }
        };
        out(&text)?;
        Ok(Exit::Done)
    }
}

/// A reader that has stopped reading, as `head` does, is no failure.
pub fn out(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// One line of `--json`. The journal has it too, so a failed write does not stop the turn.
pub fn event(event: &impl Serialize) {
    let _ = last_event(event);
}

/// The line that carries the answer, whose loss is a failure.
pub fn last_event(event: &impl Serialize) -> io::Result<()> {
    out(&(inert_json(&serde_json::to_string(event)?) + "\n"))
}

pub fn progress(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", Inert::block(text)).as_bytes());
}

pub fn error(message: &str) {
    progress(&format!("vouchsafe: {message}"));
}
