//! Background jobs: confined commands that outlast their call, and end with the session.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::clip;
use vouchsafe_policy::{Action, CommandFacts};

use super::run::{Command, Task, no_placeholder};
use super::view::Role;
use super::watch::Streams;
use crate::clock::now;
use crate::colour::without_colour;
use crate::gate::call::Call;
use crate::gate::permit::{Permit, Showing};
use crate::labelled::Labelled;
use crate::person::question::Detail;
use crate::provenance::quarantine::residue;
use crate::reach::untrusted_parts;
use crate::record::{JobMark, Label, job_operation, part};
use crate::refusal::Refusal;
use crate::running::job::{Job, Progress};
use crate::state::Broker;

const MAX_JOBS: usize = 8;
/// How much of a job's latest output is kept.
const KEPT: usize = 1 << 20;
/// How much of it a person is shown.
const LATEST: usize = 16 << 10;
const MAX_INPUT: usize = 16 << 10;
/// The longest that a job's start waits for its first output. Runtimes take a while to load.
const FIRST_LOOK: Duration = Duration::from_secs(3);
/// Output has settled once none has come for this long.
const QUIET: Duration = Duration::from_millis(200);

/// A job as the person sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobView {
    pub id: String,
    pub command: String,
    /// How it ended, if it has.
    pub ended: Option<String>,
    pub latest: String,
}

pub struct Background<'a>(Command<'a>);

/// Text for a job's standard input.
pub struct JobInput(Arc<Job>, String);

type Report = Labelled<Result<String, String>>;

impl<'a> Call<'a> {
    pub fn background(&self, line: &str) -> Result<Permit<Background<'a>>, Refusal> {
        let running =
            lock(&self.broker.commands.jobs).iter().filter(|job| job.is_running()).count();
        if running >= MAX_JOBS {
            let why = format!("{MAX_JOBS} jobs are running, which is the limit. Stop one.");
            return Err(Refusal::Failed(why));
        }
        self.shell_as(line, Role::Job, Background)
    }

    /// What the job has printed since the model last looked, waiting up to `wait` for something.
    pub fn read_job(&self, id: &str, wait: Duration) -> Result<Report, Refusal> {
        Ok(self.broker.job(id)?.report(self.broker, self.cancel, wait))
    }

    /// This only takes something away, so it needs no permit.
    pub fn stop_job(&self, id: &str) -> Result<(), Refusal> {
        self.broker.job(id).map(|job| job.control.end("it was asked to stop"))
    }

    pub fn end_job_input(&self, id: &str) -> Result<(), Refusal> {
        self.broker.job(id).map(|job| lock(&job.progress).input = None)
    }

    /// The job may be a shell, so its input is judged as a command that no grant names.
    pub fn job_input(&self, id: &str, text: &str) -> Result<Permit<JobInput>, Refusal> {
        let job = self.broker.job(id)?;
        if text.len() > MAX_INPUT {
            return Err(Refusal::Invalid("A job takes 16 KiB of input at a time.".to_owned()));
        }
        no_placeholder(text)?;
        // Whole lines only, so that a command cannot be sent past a rule in pieces.
        let text = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
        let action =
            Action::Command(CommandFacts { allowed_by: Vec::new(), ..self.broker.classify(&text) });
        let showing = |JobInput(job, text): &JobInput| Showing {
            detail: Detail::Input(text.clone()),
            notes: vec![format!("Job {} is: {}", job.id, job.line)],
            ..Showing::default()
        };
        let control = Arc::clone(&job.control);
        let permit = self.authorize(action, JobInput(job, text), showing, |input, _, _| input)?;
        if self.broker.authority().tainted() {
            self.broker.distrust(&control);
        }
        Ok(permit)
    }
}

impl Permit<JobInput> {
    pub fn send(self) -> Result<(), Refusal> {
        let JobInput(job, text) = self.redeem();
        job.control.vouched.store(false, Relaxed);
        job.control.reconsider();
        let mut progress = lock(&job.progress);
        let closed = || Refusal::Failed("Its input is closed.".to_owned());
        let input = progress.input.as_mut().ok_or_else(closed)?;
        // A write that only partly fits would leave half a line, which the next input would finish.
        if rustix::io::ioctl_fionread(&*input).is_ok_and(|unread| unread > MAX_INPUT as u64) {
            return Err(Refusal::Failed("It is not reading its input. None was sent.".to_owned()));
        }
        input
            .write_all(text.as_bytes())
            .map_err(|error| Refusal::Failed(format!("It is not reading its input: {error}.")))
    }
}

impl Permit<Background<'_>> {
    /// Gives the job's id and its first output.
    pub fn start(self) -> Result<Report, Refusal> {
        let Background(Command { caller, cancel, task }) = self.redeem();
        let broker = caller.broker;
        let shared = broker.this.upgrade().ok_or(Refusal::Cancelled)?;
        let (reader, writer) = io::pipe().map_err(Refusal::not_run)?;
        rustix::io::ioctl_fionbio(&writer, true)
            .map_err(|it| Refusal::not_run(io::Error::from(it)))?;
        let progress = Progress { input: Some(writer), ..Progress::default() };
        let job = Arc::new(Job {
            id: format!("j{}", broker.log().state().job_ids.len() + 1),
            line: task.line.clone(),
            control: Arc::clone(&task.control),
            shows_secret: task.view.shows_secret,
            progress: Mutex::new(progress),
            over: Condvar::new(),
        });
        let own = Arc::clone(&job);
        let operation = job_operation(&caller.operation);
        job.control.run_beside(move || own.run(&shared, operation, task, reader))?;
        lock(&broker.commands.jobs).push(Arc::clone(&job));
        let mut report = job.report(broker, cancel, FIRST_LOOK);
        report.evidence.facts.job = Some(JobMark::Started(job.id.clone()));
        Ok(report)
    }
}

impl Job {
    fn run(&self, broker: &Broker, operation: String, task: Task, input: io::PipeReader) {
        let call =
            broker.call(operation, "job", format!("{} {}", self.id, self.line), &self.control.stop);
        let keep = |bytes: &[u8]| {
            let mut progress = lock(&self.progress);
            progress.printed += bytes.len();
            progress.kept.extend(bytes);
            let excess = progress.kept.len().saturating_sub(KEPT);
            progress.kept.drain(..excess);
        };
        let mut masked = broker.masker.stream();
        let mut live = |bytes: &[u8]| keep(&masked.push(&without_colour(bytes)));
        let streams = Streams::Background { input: input.into(), live: &mut live };
        let mut ended = match task.run(call.caller(), call.cancel, streams) {
            Ok(finished) => {
                lock(&self.progress).ended_plainly = finished.value.plainly();
                finished.map(|finished| finished.report())
            }
            Err(refusal) => Labelled::new(Err(refusal.to_string()), Label::default()),
        };
        keep(&masked.finish());
        broker.commands.retire(&self.control, None);
        let (Ok(end) | Err(end)) = ended.value.clone();
        ended.evidence.facts.job = Some(JobMark::Ended(self.id.clone()));
        if self.control.may_know_a_secret.load(Relaxed) {
            lock(&self.progress).kept.clear();
        }
        ended.evidence.content.push((part::OUTPUT, lock(&self.progress).kept.clone().into()));
        // If the journal has failed, the session's next record says so.
        let _ = call.finish(Ok(ended)).and_then(|()| broker.log().commit());
        let mut progress = lock(&self.progress);
        progress.ended = Some(end);
        progress.input = None;
        self.over.notify_all();
    }

    fn is_running(&self) -> bool {
        lock(&self.progress).ended.is_none()
    }

    fn report(&self, broker: &Broker, cancel: &Cancel, wait: Duration) -> Report {
        let deadline = Instant::now() + wait;
        let mut progress = lock(&self.progress);
        while progress.ended.is_none() && Instant::now() < deadline && !cancel.is_cancelled() {
            let before = progress.printed;
            let running = |progress: &mut Progress| progress.ended.is_none();
            progress = self
                .over
                .wait_timeout_while(progress, QUIET, running)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            if progress.printed == before && progress.shown < before {
                break;
            }
        }
        let fresh = progress.printed - progress.shown;
        progress.shown = progress.printed;
        progress.is_end_told = progress.ended.is_some();
        let mut text = match fresh.saturating_sub(KEPT) {
            0 => String::new(),
            lost => format!(
                "[{lost} earlier bytes are gone: a job keeps its last {} MiB]\n",
                KEPT >> 20
            ),
        };
        let mut output = progress.latest(fresh);
        if self.control.may_know_a_secret.load(Relaxed) {
            output.clear();
        }
        text += &output;
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &match &progress.ended {
            Some(end) => format!("[Job {} has ended]\n{end}", self.id),
            None => format!("[Job {} is running]", self.id),
        };
        let told = match &progress.ended {
            Some(_) => format!("Job {} has ended. {}", self.id, progress.ended_plainly),
            None => format!("Job {} is running.", self.id),
        };
        let vouched = self.control.vouched.load(Relaxed);
        drop(progress);
        let opened = self.control.opened_so_far();
        opened.iter().for_each(|opened| broker.note_marked_reads(&self.control, opened, &[]));
        broker.note_marked_in_history(
            &self.control,
            &self.line,
            opened.as_ref(),
            output.as_bytes(),
        );
        // A part of its reach may have become untrusted since it started.
        let mut untrusted = lock(&self.control.sources).clone();
        untrusted.extend(untrusted_parts(&broker.log().state().authority, now()));
        untrusted.extend(residue(broker.log().state()));
        untrusted.retain(|_| !vouched);
        let label = Label {
            origin: format!("job {}", self.id),
            untrusted,
            secret: self.shows_secret,
            ..Label::default()
        };
        let mut report = Labelled::new(Ok(text), label).standing_for(|_| output.into());
        report.evidence.sealing.told = Some(told);
        report
    }
}

impl Broker {
    fn job(&self, id: &str) -> Result<Arc<Job>, Refusal> {
        let found =
            lock(&self.commands.jobs).iter().find(|job| job.id.eq_ignore_ascii_case(id)).cloned();
        let id = clip(id, 20);
        let why = format!("No job {id} was started since this session was opened.");
        found.ok_or(Refusal::Invalid(why))
    }

    /// Says once how each job has ended, unless the model has seen that. No job chose these words.
    pub fn news_of_jobs(&self) -> Vec<String> {
        let news = |job: &Arc<Job>| {
            let progress = &mut *lock(&job.progress);
            progress.ended.as_ref().filter(|_| !progress.is_end_told)?;
            progress.is_end_told = true;
            let Job { id, .. } = &**job;
            let how = &progress.ended_plainly;
            Some(format!("Job {id} has ended. {how} The job tool gives its last output."))
        };
        lock(&self.commands.jobs).iter().filter_map(news).collect()
    }

    /// The ports on which jobs listen, out of the person's reach. All commands share one loopback,
    /// so there is no answer while any other runs.
    pub fn ports_of_jobs(&self) -> Option<BTreeSet<u16>> {
        let loopback = &self.commands.loopback;
        let started = loopback.started.load(SeqCst);
        let jobs = lock(&self.commands.jobs).iter().filter(|job| job.is_running()).count();
        if loopback.running.load(SeqCst) != jobs {
            return None;
        }
        let own = loopback.own_ports();
        let listening = &self.commands.sandbox.listening_ports() - &own;
        // A command that has started since has a proxy that `own` lacks.
        (loopback.started.load(SeqCst) == started).then(|| &listening - &loopback.own_ports())
    }

    pub fn job_views(&self) -> Vec<JobView> {
        let view = |job: &Arc<Job>| {
            let progress = lock(&job.progress);
            let id = job.id.clone();
            let command = job.line.clone();
            JobView { id, command, ended: progress.ended.clone(), latest: progress.latest(LATEST) }
        };
        lock(&self.commands.jobs).iter().map(view).collect()
    }
}
