//! Sessions with no model: one program or the probes of `check`, confined and journalled, and the
//! dry run of a request.

use std::ffi::OsString;

use vouchsafe_broker::{Broker, DryRun, Finished, Grantor, Refusal, Streams};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::shell_quote;
use vouchsafe_policy::Capability;

use super::{Attendance, Launch, SessionError, Sink};
use crate::config::WorkspaceState;
use crate::config::{SessionKind, UsageError};
use crate::history::State;
use crate::views::Check;

pub fn run_program(
    launch: &Launch,
    argv: Vec<OsString>,
    streams: Streams<'_>,
    attendance: Attendance,
    sink: &Sink,
) -> Result<Finished, SessionError> {
    Ok(run_and_look(launch, "run", argv, streams, attendance, sink, |_| ())?.0)
}

/// `look` is called once the program has ended.
#[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
pub(super) fn run_and_look<T>(
    launch: &Launch,
    tool: &'static str,
    argv: Vec<OsString>,
    streams: Streams<'_>,
    attendance: Attendance,
    sink: &Sink,
    look: impl FnOnce(&Broker) -> T,
) -> Result<(Finished, T), SessionError> {
    let (broker, _courier) = launch.open(SessionKind::Run, attendance.person(sink), sink)?;
    let cancel = Cancel::new()?;
    let words: Vec<_> = argv.iter().map(|word| shell_quote(&word.to_string_lossy())).collect();
    let call = broker.call("op1".to_owned(), tool, words.join(" "), &cancel);
    let call = call.launched_by(broker.consent(&Grantor::flag("run")));
    let mut ended = None;
    let outcome = call.program(argv).and_then(|permit| permit.run(streams));
    let outcome = outcome.map(|finished| finished.map(|finished| ended.insert(finished).report()));
    let why = outcome.as_ref().err().map(Refusal::to_string);
    call.finish(outcome)?;
    let seen = look(&broker);
    broker.close()?;
    Ok((ended.ok_or_else(|| SessionError::Refused(why.unwrap_or_default()))?, seen))
}

pub fn dry_run(
    launch: &Launch,
    state: Option<State>,
    capability: Capability,
    object: &str,
    tainted: bool,
    sink: &Sink,
) -> Result<DryRun, SessionError> {
    in_dry_run(launch, state, sink, |broker| {
        let dry_run = broker.dry_run(capability, object, tainted, &Cancel::new()?);
        Ok(dry_run.map_err(UsageError::from_cause)?)
    })
}

/// Opens a real broker, so that the answer cannot differ from a session's, on a copy of the
/// workspace's state that is thrown away with its journal.
pub(super) fn in_dry_run<T>(
    launch: &Launch,
    state: Option<State>,
    sink: &Sink,
    ask: impl FnOnce(&Broker) -> Result<T, SessionError>,
) -> Result<T, SessionError> {
    let ground = launch.dirs.ground(launch.workspace.clone());
    let (dirs, _scratch) = launch.dirs.scratch_copy(&launch.workspace)?;
    let launch = Launch { dirs, ..launch.clone() };
    let broker =
        launch.open_on(ground, state, SessionKind::Check, None, &Default::default(), sink)?;
    let answer = ask(&broker);
    broker.close()?;
    answer
}

#[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
pub fn check_runtimes(launch: &Launch, sink: &Sink) -> Result<Check, SessionError> {
    let (broker, _courier) = launch.open(SessionKind::Check, None, sink)?;
    let check = Check::run(&broker, &Grantor::flag("check"), &Cancel::new()?)?;
    broker.close()?;
    Ok(check)
}
