//! Running an extension process: to completion, or beside the session until it is stopped.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use vouchsafe_common::sync::lock;
use vouchsafe_policy::Scope;

use super::process::{Admitted, EXTENSION_TOOL, summary};
use crate::commands::watch::Streams;
use crate::gate::finished::Finished;
use crate::gate::permit::Permit;
use crate::labelled::Labelled;
use crate::network::hosts::Caller;
use crate::record::{Label, part};
use crate::redact::Audience;
use crate::refusal::Refusal;
use crate::running::limit::{Limit, MAX_EXTENSION_OUTPUT};
use crate::running::resident::Stay;

/// How much of the end of its standard error is kept.
const KEPT_ERRORS: usize = 8 << 10;
/// Its output closes when it ends, unless it has passed the pipe on.
const DRAIN: Duration = Duration::from_secs(2);

/// How an extension process ended. Secrets in its words are masked.
#[derive(Clone, Debug, Default)]
pub struct Ran {
    /// As a shell reports it.
    pub exit_code: i32,
    /// Why vouchsafe stopped it, if it did.
    pub limit: Option<Limit>,
    pub stdout: String,
    /// Its last 8 KiB.
    pub stderr: String,
    /// The hosts and changes that were refused, and the files that it changed.
    pub notes: Vec<String>,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.exit_code == 0 && self.limit.is_none()
    }

    /// Such as "it exited with code 1".
    pub fn end(&self) -> String {
        match &self.limit {
            Some(limit) => limit.to_string(),
            None => format!("it exited with code {}", self.exit_code),
        }
    }
}

/// An extension process that stays. Its output closes when it ends, or if it cannot start.
pub struct Resident {
    pub stdin: PipeWriter,
    pub stdout: PipeReader,
    pub handle: ProcessHandle,
}

/// Dropping it stops the extension process.
pub struct ProcessHandle(Arc<Stay>);

impl ProcessHandle {
    /// Returns once its end is recorded.
    pub fn stop(&self, why: &str) {
        self.0.control.end(why);
    }

    /// How it ended, once that is recorded.
    pub fn ended(&self) -> Option<String> {
        self.0.ended.get().cloned()
    }

    /// Whether vouchsafe ended it, or is about to.
    pub fn was_stopped(&self) -> bool {
        self.0.control.why_stopped().is_some()
    }

    /// The connections that it was refused so far, and those that failed. It chose the hosts.
    pub fn network_notes(&self) -> Vec<String> {
        lock(&self.0.control.network_notes).clone()
    }

    /// The last 8 KiB of its standard error, which are untrusted.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&lock(&self.0.errors)).into_owned()
    }

    /// Labels something that it said, by all that it may have drawn on so far.
    pub fn label<T>(&self, said: T) -> Labelled<T> {
        let Stay { control, origin, shows_secret, .. } = &*self.0;
        let untrusted = lock(&control.sources).clone();
        Labelled::new(
            said,
            Label { untrusted, secret: *shows_secret, ..Label::trusted(origin.clone()) },
        )
    }
}

impl Drop for ProcessHandle {
    fn drop(&mut self) {
        self.stop("it was no longer needed");
    }
}

impl Permit<Admitted<'_>> {
    /// Runs it to completion, with `input` on its standard input.
    pub fn run(self, input: Labelled<Vec<u8>>, limit: Duration) -> Result<Labelled<Ran>, Refusal> {
        let mut process = self.redeem();
        process.task.input = input.label;
        let (stdin, mut feed) = io::pipe().map_err(Refusal::not_run)?;
        let (printed, stdout) = io::pipe().map_err(Refusal::not_run)?;
        let (control, (send, receive)) = (Arc::clone(&process.task.control), mpsc::channel());
        let collect = move || {
            let mut bytes = Vec::new();
            let _ = (&printed).take(MAX_EXTENSION_OUTPUT as u64 + 1).read_to_end(&mut bytes);
            if bytes.len() > MAX_EXTENSION_OUTPUT {
                control.stop(Limit::Flood);
            }
            send.send(bytes)
        };
        thread::Builder::new().spawn(collect).map_err(Refusal::not_run)?;
        thread::Builder::new()
            .spawn(move || feed.write_all(&input.value))
            .map_err(Refusal::not_run)?;
        let output = || match receive.recv_timeout(DRAIN) {
            Ok(bytes) if bytes.len() <= MAX_EXTENSION_OUTPUT => Ok(bytes),
            Ok(_) => Err(Limit::Flood),
            Err(_) => Err(Limit::Stopped("its output was left open".to_owned())),
        };
        process.attend([stdin.into(), stdout.into()], Some(limit), &Mutex::default(), output)
    }

    /// Starts it, and returns at once. It stays until it ends, is stopped, loses some of its
    /// authority, or the session closes.
    pub fn start(self) -> Result<Resident, Refusal> {
        let Admitted { caller, name, task, .. } = self.redeem();
        let Caller { broker, operation, tool, carries_untrusted, process } = caller;
        let shared = broker.this.upgrade().ok_or(Refusal::Cancelled)?;
        let (input, stdin) = io::pipe().map_err(Refusal::not_run)?;
        let (stdout, output) = io::pipe().map_err(Refusal::not_run)?;
        let stay = Arc::new(Stay {
            control: Arc::clone(&task.control),
            origin: format!("extension:{name}"),
            shows_secret: task.view.shows_secret,
            errors: Mutex::default(),
            ended: OnceLock::new(),
        });
        let own = Arc::clone(&stay);
        let attend = move || {
            let caller = Caller { broker: &shared, operation, tool, carries_untrusted, process };
            let process = Admitted { caller, cancel: &own.control.stop, name, task };
            let streams = [input.into(), output.into()];
            let end = match process.attend(streams, None, &own.errors, || Ok(Vec::new())) {
                Ok(Labelled { value, .. }) => value.end(),
                Err(refusal) => refusal.to_string(),
            };
            // If the journal has failed, the session's next record says so.
            let _ = shared.log().commit();
            let _ = own.ended.set(end);
        };
        stay.control.run_beside(attend)?;
        let mut staying = lock(&broker.commands.residents);
        staying.retain(|it| it.strong_count() > 0);
        staying.push(Arc::downgrade(&stay));
        Ok(Resident { stdin, stdout, handle: ProcessHandle(stay) })
    }
}

impl Admitted<'_> {
    /// Runs it, and records how it ended. The model is not shown that record.
    fn attend(
        self,
        [input, output]: [OwnedFd; 2],
        timeout: Option<Duration>,
        errors: &Mutex<Vec<u8>>,
        printed: impl FnOnce() -> Result<Vec<u8>, Limit>,
    ) -> Result<Labelled<Ran>, Refusal> {
        let Self { caller, cancel, name, task } = self;
        let broker = caller.broker;
        let control = Arc::clone(&task.control);
        for scope in control.process.iter().flat_map(|it| &it.grants) {
            if let Scope::Env(variable) = scope {
                broker.masker.add_variable(variable);
            }
        }
        let summary = summary(&name, &task.line);
        let call = broker.call(caller.operation.clone(), EXTENSION_TOOL, summary, cancel);
        let keep = |bytes: &[u8]| {
            let mut errors = lock(errors);
            errors.extend(bytes);
            let excess = errors.len().saturating_sub(KEPT_ERRORS);
            errors.drain(..excess);
        };
        let mut masked = broker.masker.stream();
        let mut live = |bytes: &[u8]| keep(&masked.push(bytes));
        let ended =
            task.run(caller, cancel, Streams::Apart { input, output, timeout, live: &mut live });
        keep(&masked.finish());
        broker.commands.retire(&control, None);
        let Labelled { value, mut label, mut evidence } = match ended {
            Ok(finished) => finished,
            Err(refusal) => {
                let why = refusal.to_string();
                call.finish(Err(refusal))?;
                return Err(Refusal::Failed(why));
            }
        };
        // All that it holds is why the program did not start.
        let Finished { exit_code, output, limit, notes, rules, was_refused } = value;
        keep(&output);
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(&broker.masker.mask(bytes, Audience::Model)).into_owned()
        };
        let printed = printed();
        let stdout = text(printed.as_deref().unwrap_or_default());
        let stderr = text(&lock(errors));
        let mut ran = Ran { exit_code, limit: limit.or(printed.err()), stdout, stderr, notes };
        if control.may_know_a_secret.load(Ordering::SeqCst) {
            // A hook's silence must not pass for its consent.
            let why = "it may have read a secret file before that was masked";
            ran.limit.get_or_insert(Limit::Stopped(why.to_owned()));
            ran.stdout.clear();
            ran.stderr.clear();
        }
        label.origin = format!("extension:{name}");
        evidence.facts.process = Some(name);
        evidence.content.push((part::OUTPUT, [&*ran.stdout, &ran.stderr].concat().into()));
        let Ran { limit, notes, .. } = ran.clone();
        let report =
            Finished { exit_code, output: Vec::new(), limit, notes, rules, was_refused }.report();
        call.finish(Ok(Labelled { value: report, label: label.clone(), evidence }))?;
        Ok(Labelled::new(ran, label))
    }
}
