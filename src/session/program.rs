//! A session with no model: one program, confined and journalled.

use std::ffi::OsString;

use super::{Launch, SessionError, Sink};
use crate::broker::{Finished, Grantor, Refusal, Streams};
use crate::cancel::Cancel;
use crate::config::SessionKind;
use crate::text::shell_quote;

pub fn run_program(
    launch: &Launch,
    argv: Vec<OsString>,
    streams: Streams<'_>,
    sink: &Sink,
) -> Result<Finished, SessionError> {
    let broker = launch.open(SessionKind::Run, None, sink)?;
    let cancel = Cancel::new()?;
    let words: Vec<_> = argv.iter().map(|word| shell_quote(&word.to_string_lossy())).collect();
    let call = broker.call("op1".to_owned(), "run", words.join(" "), &cancel);
    let call = call.launched_by(Grantor::flag("run"));
    let mut ended = None;
    let outcome = call.program(argv).and_then(|permit| permit.run(streams)).map(|finished| {
        finished.map(|finished| {
            let text = format!("[Exit code {}]", finished.exit_code);
            let succeeded = ended.insert(finished).exit_code == 0;
            if succeeded { Ok(text) } else { Err(text) }
        })
    });
    let why = outcome.as_ref().err().map(Refusal::to_string);
    call.finish(outcome)?;
    broker.close()?;
    ended.ok_or_else(|| SessionError::Refused(why.unwrap_or_default()))
}
