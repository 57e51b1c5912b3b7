//! A session's commands, and all that they share.

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, Weak};

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::env::Env;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{Authority, Ground, ProcessFacts};
use vouchsafe_sandbox::Sandbox;

use super::control::Control;
use super::homes::Homes;
use super::job::Job;
use super::limit::Limit;
use super::loopback::{Loopback, OwnSandbox};
use super::resident::Stay;
use super::toolchains::ToolchainSearch;
use crate::setup::{Authorities, Setup};

/// Each one costs a descriptor and an idle process.
const MAX_RETIRED: usize = 500;

pub(crate) struct Commands {
    pub sandbox: Sandbox,
    pub toolchains: ToolchainSearch,
    pub homes: Homes,
    pub setup: Mutex<Option<Arc<Setup>>>,
    /// Made when a command first needs them.
    pub authorities: Mutex<Option<Arc<Authorities>>>,
    pub loopback: Loopback,
    pub jobs: Mutex<Vec<Arc<Job>>>,
    pub residents: Mutex<Vec<Weak<Stay>>>,
    pub processes_started: AtomicUsize,
    pub masks_told: Mutex<MasksTold>,
    register: Mutex<Register>,
}

/// The masks that the model has been told of, so that it is not told again.
#[derive(Default)]
pub(crate) struct MasksTold {
    pub after_success: Vec<PathBuf>,
    pub after_failure: Vec<PathBuf>,
    pub substitutes: Vec<PathBuf>,
}

#[derive(Default)]
struct Register {
    running: Vec<Weak<Control>>,
    /// Ended commands whose views must stay whole. See [`Commands::retire`].
    retired: Vec<vouchsafe_sandbox::Running>,
}

impl Commands {
    pub fn new(sandbox: Sandbox, env: &Env, ground: &Ground) -> Self {
        Self {
            sandbox,
            toolchains: ToolchainSearch::start(env.clone(), ground.clone()),
            homes: Homes::default(),
            setup: Mutex::default(),
            authorities: Mutex::default(),
            loopback: Loopback::default(),
            jobs: Mutex::default(),
            residents: Mutex::default(),
            processes_started: AtomicUsize::new(0),
            masks_told: Mutex::default(),
            register: Mutex::default(),
        }
    }

    /// Call it with the log locked, so that no change of authority can pass unseen.
    pub fn register(
        &self,
        authority: &Authority,
        at: i64,
        stop: Cancel,
        process: Option<ProcessFacts>,
    ) -> Arc<Control> {
        let control = Arc::new(Control::new(authority, at, stop, process));
        lock(&self.register).running.push(Arc::downgrade(&control));
        control
    }

    pub fn running(&self) -> Vec<Arc<Control>> {
        lock(&self.register).running.iter().filter_map(Weak::upgrade).collect()
    }

    /// An extension's program has a sandbox of its own, which is made when it is first needed.
    pub fn sandbox_of<'a>(&'a self, process: Option<&'a OwnSandbox>) -> &'a Sandbox {
        process.map_or(&self.sandbox, |it| it.sandbox.get_or_init(|| self.sandbox.sibling()))
    }

    /// A command can hand an open directory to another, and the kernel does not promise that masks
    /// beneath it outlast the first one's mount namespace. So an ended command is kept until no other runs.
    pub fn retire(&self, ended: &Arc<Control>, handle: Option<vouchsafe_sandbox::Running>) {
        let Register { running, retired } = &mut *lock(&self.register);
        running.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(ended));
        // An extension process shares no loopback or `/tmp` with them.
        retired.extend(handle.filter(|_| ended.process.is_none()));
        let commands =
            || running.iter().filter_map(Weak::upgrade).filter(|it| it.process.is_none());
        if commands().next().is_none() {
            retired.clear();
        } else if retired.len() >= MAX_RETIRED {
            let why = format!(
                "it has run beside {MAX_RETIRED} commands, which is the limit; start it again"
            );
            commands().for_each(|it| it.stop(Limit::Stopped(why.clone())));
        }
    }

    /// A command keeps the view that it started with, so it must not outlive the authority for that.
    pub fn stop_outreaching(&self, authority: &Authority) {
        for control in self.running() {
            control.follow_taint(authority);
            if control.outreaches(authority, self.sandbox.observed().tier) {
                control.stop(Limit::Narrowed);
            }
        }
    }

    /// What a running command writes from now on is untrusted if the conversation has become
    /// tainted, or a part of its reach untrusted.
    pub fn follow_taint(&self, authority: &Authority) {
        self.running().iter().for_each(|control| control.follow_taint(authority));
    }

    /// Returns once the end of each job and resident program is recorded.
    pub fn end_all(&self) {
        let jobs = std::mem::take(&mut *lock(&self.jobs));
        jobs.iter().for_each(|job| job.control.end("the session ended"));
        let residents = std::mem::take(&mut *lock(&self.residents));
        residents
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|it| it.control.end("the session ended"));
    }
}
