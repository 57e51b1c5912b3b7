//! The broker's side of a command's write gate: it decides the writes that need more than the
//! command's permit, keeps the gate's knowledge current, and records a job's changes as they come.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::frames;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::clip;
use vouchsafe_policy::{AbsPath, Action};
use vouchsafe_sandbox::write_gate::{Appeal, Order, Remasked, Write};

use super::watch::Streams;
use crate::gate::permit::Showing;
use crate::network::hosts::{Caller, Stopwatch};
use crate::person::grantor::Consent;
use crate::person::question::{Detail, Offer};
use crate::record::{Who, write_operation};
use crate::refusal::Refusal;
use crate::running::control::Control;
use crate::running::limit::Limit;
use crate::running::tether::Tether;
use crate::state::Broker;
use crate::workspace::{Aftermath, Guard, Opened, Patrol};

/// Each one costs a record, and maybe a question.
const MAX_DECISIONS: usize = 1_000;
/// After a patrol, events are left to gather for this long. A build makes thousands a second.
const REST: Duration = Duration::from_millis(5);
/// How often a job's changes are put in the journal.
const CHECKPOINTS: Duration = Duration::from_secs(2);
/// After a quiet time, they go in as soon as this.
const SETTLING: Duration = Duration::from_millis(100);
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(10);

impl Control {
    /// `None` unless it outlasts its call, and is running.
    pub(crate) fn opened_so_far(&self) -> Option<Opened> {
        let tether = lock(&self.tether).clone()?;
        Some(tether.guard.opened_so_far())
    }
}

impl Broker {
    /// Puts what jobs have changed so far in the journal, so that it comes before what is next.
    pub fn record_jobs_changes(&self) {
        let running = self.commands.running();
        for tether in running.iter().filter_map(|control| lock(&control.tether).clone()) {
            if let Some(number) = tether.ask_for_checkpoint() {
                let is_pending = |(_, recorded): &mut (u64, u64)| *recorded < number;
                let waited = tether.recorded.wait_timeout_while(
                    lock(&tether.checkpoints),
                    CHECKPOINT_TIMEOUT,
                    is_pending,
                );
                drop(waited.unwrap_or_else(PoisonError::into_inner));
            }
        }
    }
}

enum Due {
    Appeal,
    Patrol,
    Nothing,
}

/// When a job's changes are put in the journal.
struct Checkpoints {
    next: Instant,
    /// A job that writes without pause adds no record before this.
    earliest: Instant,
}

impl Checkpoints {
    fn new() -> Self {
        Self { next: Instant::now() + CHECKPOINTS, earliest: Instant::now() }
    }

    /// Call this when something has happened in the tree.
    fn hasten(&mut self) {
        self.next = self.next.min(self.earliest.max(Instant::now() + SETTLING));
    }

    fn ask_if_due(&mut self, tether: &Tether) {
        if Instant::now() >= self.next {
            self.next = Instant::now() + CHECKPOINTS;
            if tether.ask_for_checkpoint().is_some() {
                self.earliest = self.next;
            }
        }
    }
}

pub(crate) struct Writes<'a> {
    broker: &'a Broker,
    operation: String,
    tool: String,
    line: &'a str,
    control: &'a Control,
    guard: &'a Arc<Guard>,
    /// It runs beside other work, so its changes are recorded as it goes.
    is_lasting: bool,
    /// It has no time limit, so the person may well use a server of its.
    may_serve: bool,
    /// Withdraws open questions.
    ended: Cancel,
    decisions: AtomicUsize,
    waited: Mutex<Stopwatch>,
    /// The directories for which a person has said yes to all of this command's writes.
    approved: Mutex<Vec<(AbsPath, Who)>>,
    /// Why each path was refused, in words for the model.
    refusals: Mutex<BTreeMap<PathBuf, String>>,
    problems: Mutex<Vec<String>>,
}

impl<'a> Writes<'a> {
    pub fn new(
        caller: &Caller<'a>,
        line: &'a str,
        control: &'a Control,
        guard: &'a Arc<Guard>,
        streams: &Streams,
    ) -> std::io::Result<Self> {
        let is_lasting =
            matches!(streams, Streams::Background { .. } | Streams::Apart { timeout: None, .. });
        Ok(Self {
            broker: caller.broker,
            operation: caller.operation.clone(),
            tool: caller.tool.clone(),
            line,
            control,
            guard,
            is_lasting,
            may_serve: is_lasting || matches!(streams, Streams::Inherited { .. }),
            ended: Cancel::new()?,
            decisions: 0.into(),
            waited: Mutex::default(),
            approved: Mutex::default(),
            refusals: Mutex::default(),
            problems: Mutex::default(),
        })
    }

    /// How long the command has waited for decisions.
    pub fn waited(&self) -> Duration {
        lock(&self.waited).elapsed()
    }

    /// Any write that needs a person is refused from now on.
    pub fn withdraw_questions(&self) {
        self.ended.cancel();
    }

    /// Serves the gate at the other end of `socket` for as long as `run` lasts.
    pub fn during<T>(&self, socket: &UnixStream, run: impl FnOnce() -> T) -> T {
        struct HangingUp<'a>(&'a UnixStream);
        impl Drop for HangingUp<'_> {
            fn drop(&mut self) {
                let _ = self.0.shutdown(Shutdown::Both);
            }
        }
        let tether = socket.try_clone().map(|socket| {
            let guard = Arc::clone(self.guard);
            Arc::new(Tether {
                guard,
                socket,
                checkpoints: Mutex::default(),
                recorded: Condvar::new(),
            })
        });
        thread::scope(|scope| {
            let _even_on_a_panic = HangingUp(socket);
            let serving = tether.and_then(|tether| {
                *lock(&self.control.tether) = self.is_lasting.then(|| Arc::clone(&tether));
                thread::Builder::new().spawn_scoped(scope, move || self.serve(&tether))
            });
            if let Err(error) = serving {
                self.control
                    .stop(Limit::Stopped(format!("its write gate cannot be served: {error}")));
            }
            run()
        })
    }

    /// Adds what only the broker knows to the command's last account.
    pub fn complete(&self, aftermath: &mut Aftermath) {
        self.explain(aftermath);
        aftermath.problems.append(&mut lock(&self.problems));
    }

    fn explain(&self, aftermath: &mut Aftermath) {
        let has_changes = aftermath.all_changes().next().is_some();
        aftermath.served |= has_changes && self.control.has_had_a_port.load(Ordering::SeqCst);
        aftermath.served &= self.may_serve;
        let refusals = lock(&self.refusals);
        for withheld in aftermath.withheld.iter_mut().filter(|it| it.was_decided) {
            if let Some(why) = refusals.get(&withheld.path) {
                withheld.what = format!("{}. {}", withheld.what, why.trim_end_matches('.'));
            }
        }
    }

    fn serve(&self, tether: &Tether) {
        thread::scope(|scope| {
            let mut rested_at = Instant::now() + REST;
            let mut checkpoints = self.is_lasting.then(Checkpoints::new);
            loop {
                match self.wait(tether, rested_at, checkpoints.as_ref().map(|it| it.next)) {
                    Due::Appeal => match frames::receive(&tether.socket) {
                        Ok(appeal) => self.hear(appeal, tether, scope),
                        Err(_) => break,
                    },
                    Due::Patrol => {
                        self.patrol(tether);
                        rested_at = Instant::now() + REST;
                        checkpoints.iter_mut().for_each(Checkpoints::hasten);
                    }
                    Due::Nothing => {}
                }
                checkpoints.iter_mut().for_each(|it| it.ask_if_due(tether));
            }
            self.ended.cancel();
        });
        *lock(&self.control.tether) = None;
        tether.count_recorded(u64::MAX);
    }

    /// The tree's events count only from `rested_at` on. It returns by `deadline`.
    fn wait(&self, tether: &Tether, rested_at: Instant, deadline: Option<Instant>) -> Due {
        let now = Instant::now();
        let is_rested = now >= rested_at;
        let mut sources = vec![PollFd::new(tether.socket.as_fd(), PollFlags::POLLIN)];
        sources.extend(is_rested.then(|| PollFd::new(self.guard.as_fd(), PollFlags::POLLIN)));
        let next_look = if is_rested { self.guard.tick() } else { Some(REST) };
        let left = deadline.map(|it| it.saturating_duration_since(now));
        let timeout = match next_look.into_iter().chain(left).min() {
            Some(wait) => wait.try_into().unwrap_or(PollTimeout::MAX),
            None => PollTimeout::NONE,
        };
        // An interrupted wait is tried again.
        let _ = poll(&mut sources, timeout);
        match sources.iter().position(|source| source.any() == Some(true)) {
            Some(0) => Due::Appeal,
            Some(_) => Due::Patrol,
            None if is_rested && self.guard.tick().is_some() => Due::Patrol,
            None => Due::Nothing,
        }
    }

    fn patrol(&self, tether: &Tether) {
        match self.guard.patrol() {
            Patrol::Continue => {}
            Patrol::Protect(more) => tether.send(&Order::Protect(more)),
            Patrol::Remask(files) => {
                files.into_iter().for_each(|(path, it)| tether.send(&Order::Remask(path, it)));
            }
            Patrol::SecretOpened(path) => self.stop_for_now(&self.note_read_secret(&path)),
            Patrol::Stop(why) => self.control.stop(Limit::Stopped(why)),
        }
    }

    fn hear<'scope>(
        &'scope self,
        appeal: Appeal,
        tether: &'scope Tether,
        scope: &'scope Scope<'scope, '_>,
    ) {
        let answer = move |number, yes| tether.send(&Order::Answer { number, yes });
        match appeal {
            // On a thread of its own, since a person may take hours.
            Appeal::Write(number, write) => {
                let decide = move || answer(number, self.decide(write));
                if thread::Builder::new().spawn_scoped(scope, decide).is_err() {
                    answer(number, false);
                }
            }
            Appeal::Refresh(number) => {
                match self.guard.protection_now() {
                    Ok(more) => more.into_iter().for_each(|it| tether.send(&Order::Protect(it))),
                    Err(error) => self.control.stop(Limit::Stopped(error.to_string())),
                }
                answer(number, true);
            }
            Appeal::MoveMasks { number, from, to } => {
                let moved = self.guard.move_masks(&from, &to);
                lock(&self.problems)
                    .extend(moved.as_ref().err().map(|it| format!("A rename was refused: {it}.")));
                answer(number, moved.is_ok());
            }
            Appeal::Read(number, files) => answer(number, self.guard.may_read(&files)),
            Appeal::Unrecorded(cause) => lock(&self.problems).push(format!(
                "Writes were refused, because no record of them could be kept in {}: {cause}. \
                 Make room there and run it again.",
                self.broker.workspace.copies().dir().display()
            )),
            Appeal::Remasked(path, done) => self.hear_of_mask(&path, done),
            Appeal::Checkpointed => {
                let mut account = self.guard.interim_account(self.broker.room_for_images());
                self.explain(&mut account);
                self.broker.note_marked_reads(
                    self.control,
                    &self.guard.opened_so_far(),
                    &account.changed,
                );
                self.broker.record_interim(&self.operation, self.control, account);
                tether.count_recorded(1);
            }
        }
    }

    /// Gives the reason to stop the command.
    pub fn note_read_secret(&self, path: &Path) -> String {
        self.control.may_know_a_secret.store(true, Ordering::SeqCst);
        format!(
            "the secret file {} came while it ran, and was opened, by it or by another program, before \
             it could be masked, so the model gets none of its output",
            self.broker.shown(path)
        )
    }

    fn stop_for_now(&self, why: &str) {
        self.control.stop(Limit::Stopped(format!("{why}; run it again")));
    }

    fn hear_of_mask(&self, path: &Path, done: Remasked) {
        let name = self.broker.shown(path);
        let opened = self.guard.note_remasked(path, &done);
        let why = match done {
            Remasked::Own(_) | Remasked::Unchanged | Remasked::Substituted => {
                return;
            }
            Remasked::Masked { .. } | Remasked::Opened => {
                opened.map(|it| self.note_read_secret(&it))
            }
            Remasked::TooLate => Some(format!("{name} has come to hold a credential")),
            Remasked::Failed(cause) => {
                Some(format!("the secret file {name} cannot be masked: {cause}"))
            }
        };
        why.into_iter().for_each(|why| self.stop_for_now(&why));
        self.broker.learn_secrets();
    }

    fn decide(&self, write: Write) -> bool {
        let path = write.path.clone();
        lock(&self.waited).start();
        let decided = self.authorize(write);
        lock(&self.waited).stop();
        let why = match &decided {
            Ok(()) => None,
            Err(Refusal::Cancelled) => Some("The question was withdrawn.".to_owned()),
            Err(refusal) => Some(refusal.to_string()),
        };
        lock(&self.control.rules).extend(decided.as_ref().err().and_then(Refusal::rule));
        lock(&self.refusals).extend(why.map(|why| (path, why)));
        decided.is_ok()
    }

    fn authorize(&self, Write { path, protected, diff, mut notes }: Write) -> Result<(), Refusal> {
        let number = self.decisions.fetch_add(1, Ordering::Relaxed) + 1;
        if number > MAX_DECISIONS {
            return Err(Refusal::denied(format!(
                "The limit is {MAX_DECISIONS} such changes a command."
            )));
        }
        let path = AbsPath::new(path).map_err(|why| Refusal::Invalid(format!("{why}.")))?;
        let mut facts = self.broker.facts(path, None);
        facts.protected = protected.or(facts.protected);
        let dir = facts.path.parent().and_then(|dir| AbsPath::new(dir).ok());
        let summary = format!("writes {}", self.broker.shown(&facts.path));
        let mut call = self.broker.call(
            write_operation(&self.operation, number),
            &self.tool,
            summary,
            &self.ended,
        );
        call.proposed = (!facts.secret).then(|| diff.clone());
        let approver = lock(&self.approved)
            .iter()
            .find(|(it, _)| Some(it) == dir.as_ref())
            .map(|it| it.1.clone());
        call.launch.set(approver.map(Consent));
        let showing = |(): &()| {
            notes.insert(
                0,
                format!(
                    "A running command is waiting to make this change: {}",
                    clip(self.line, 200)
                ),
            );
            // An installer writes a dozen hooks into one directory.
            let rest =
                dir.clone().filter(|dir| self.is_for_one_purpose(dir)).map(Offer::RestOfDirectory);
            Showing { detail: Detail::Diff(diff), notes, offers: rest.into_iter().collect() }
        };
        let approver = call.authorize(Action::Write(facts), (), showing, |(), _, ruling| {
            ruling.approver().cloned()
        })?;
        if let (Some(Offer::RestOfDirectory(dir)), Some(who)) =
            (call.accepted.take(), approver.redeem())
        {
            lock(&self.approved).push((dir, who));
        }
        Ok(())
    }

    /// Whether all in a directory is protected, as hooks are, and it is no git directory.
    fn is_for_one_purpose(&self, dir: &Path) -> bool {
        self.broker.workspace.classify(&dir.join("_"), None).protected.is_some()
            && !dir.join("HEAD").exists()
    }
}
