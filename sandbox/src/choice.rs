//! The agent's handle on the sandbox, and the choice of its tier.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rustix::fs::StatVfsMountFlags;
use serde::{Deserialize, Serialize};
use vouchsafe_common::sync::lock;

use super::client::Client;
use super::confinement::{Confinement, Tier};
use super::error::{Result, SandboxError, Step};
use super::plan::Plan;
use super::running::Running;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TierChoice {
    /// The `full` tier, or `landlock` where that cannot be set up.
    #[default]
    Strongest,
    Full,
    Landlock,
}

/// One session's sandbox. Dropping it ends every command.
#[derive(Debug)]
pub struct Sandbox {
    program: PathBuf,
    abi_cap: Option<u32>,
    first: Client,
    /// The weaker tier, and what kept the first from working.
    fallback: OnceLock<(Client, String)>,
    /// False once a command has run or a socket has been lent, so that a session has one tier.
    may_fall_back: Mutex<bool>,
}

impl Sandbox {
    /// Starts the holder without waiting for it. `program` must begin by calling
    /// [`run_holder_if_asked`](super::run_holder_if_asked).
    pub fn start(program: &Path) -> Sandbox {
        Sandbox::start_with(program, TierChoice::Strongest, None)
    }

    /// With `abi_cap`, uses no more of Landlock than an older kernel has, and lists that in `lacks`.
    pub fn start_with(program: &Path, choice: TierChoice, abi_cap: Option<u32>) -> Sandbox {
        let tier = if choice == TierChoice::Landlock { Tier::Landlock } else { Tier::Full };
        Sandbox {
            program: program.into(),
            abi_cap,
            first: Client::start(program, tier, abi_cap),
            fallback: OnceLock::new(),
            may_fall_back: Mutex::new(choice == TierChoice::Strongest),
        }
    }

    /// Another of the same tier, which shares no namespace, port or `/tmp` with this one.
    pub fn sibling(&self) -> Sandbox {
        let full = self.confinement().tier == Tier::Full;
        let choice = if full { TierChoice::Full } else { TierChoice::Landlock };
        Sandbox::start_with(&self.program, choice, self.abi_cap)
    }

    /// What the holder says it can enforce. Nothing has been tried, so it is never `verified`.
    pub fn expected(&self) -> Confinement {
        self.ask(Client::expected)
    }

    /// What is enforced, found by trying forbidden things. The first call runs the probe.
    pub fn confinement(&self) -> Confinement {
        self.ask(Client::confinement)
    }

    /// What has been seen so far, by the probe or else by commands. It runs nothing.
    pub fn observed(&self) -> Confinement {
        self.ask(Client::observed)
    }

    /// Returns once the program is executing. After a failed probe, every command is refused.
    pub fn spawn(&self, plan: &Plan, stdio: [OwnedFd; 3]) -> Result<Running> {
        self.observed();
        let mut may_fall_back = lock(&self.may_fall_back);
        if !*may_fall_back {
            drop(may_fall_back);
            return self.current().spawn(plan, stdio);
        }
        let [a, b, c] = stdio.each_ref().map(|fd| fd.try_clone().step("copy a standard stream"));
        let running = self.first.spawn(plan, [a?, b?, c?]);
        // The probe knows nothing of the plan, so a workspace cannot bring about the weaker tier.
        if matches!(running, Err(SandboxError::Setup { .. } | SandboxError::Unavailable { .. }))
            && self.first.confinement().problem.is_some()
        {
            drop(may_fall_back);
            return self.spawn(plan, stdio);
        }
        *may_fall_back = false;
        running
    }

    /// An unbound, blocking TCP socket in the network that the session's commands use. In the
    /// `landlock` tier that is the host's.
    pub fn tcp_socket(&self, v6: bool) -> Result<OwnedFd> {
        // A container that guards `/proc` lets the holder start, and no command after it.
        let guarded = rustix::fs::statvfs("/proc/sys")
            .is_ok_and(|proc| proc.f_flag.contains(StatVfsMountFlags::RDONLY));
        self.ask(if guarded { Client::confinement } else { Client::observed });
        *lock(&self.may_fall_back) = false;
        self.current().tcp_socket(v6)
    }

    /// The ports on which something listens in the commands' own network. The `landlock` tier has
    /// no such network.
    pub fn listening_ports(&self) -> std::collections::BTreeSet<u16> {
        match self.observed().tier {
            Tier::Full => self.current().listening_ports(),
            Tier::Landlock | Tier::None => Default::default(),
        }
    }

    /// Has the holder keep `fd` open until it exits, so that a slow last close happens there.
    pub fn adopt(&self, fd: OwnedFd) {
        self.expected();
        self.current().adopt(fd);
    }

    /// Ends the processes that wait for the next command, which then starts a little later, and has
    /// this process and the holder give back the memory that they have freed.
    pub fn rest(&self) {
        self.current().rest();
        super::sys::return_freed_memory();
    }

    fn current(&self) -> &Client {
        self.fallback.get().map_or(&self.first, |(client, _)| client)
    }

    /// Why the `full` tier was tried and could not be had.
    pub fn cause_of_fallback(&self) -> Option<&str> {
        self.fallback.get().map(|(_, why)| why.as_str())
    }

    fn ask(&self, question: fn(&Client) -> Confinement) -> Confinement {
        if self.fallback.get().is_none() {
            let first = question(&self.first);
            let Some(problem) = &first.problem else { return first };
            let mut may = lock(&self.may_fall_back);
            if std::mem::take(&mut *may) {
                let client = Client::start(&self.program, Tier::Landlock, self.abi_cap);
                let _ = self.fallback.set((client, problem.clone()));
            }
        }
        let mut found = question(self.current());
        if let Some((_, why)) = self.fallback.get() {
            found.lacks.insert(0, format!("the full tier: {why}"));
        }
        found
    }
}
