//! Limits on processes and core dumps.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::confinement::Tier;
use super::supervisor::processes;

/// Processes and threads together.
pub const MAX_TASKS: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessLimit {
    /// `RLIMIT_NPROC`, which counts the session's user namespace. The kernel exempts root.
    Rlimit,
    /// `pid_max` of the command's PID namespace.
    PidMax,
    /// The supervisor takes a [`Census`], and stops a command that has too many.
    Counted,
}

impl ProcessLimit {
    pub fn detect(tier: Tier) -> ProcessLimit {
        if !rustix::process::geteuid().is_root() {
            return ProcessLimit::Rlimit;
        }
        let name = nix::sys::utsname::uname().ok();
        let release = name.as_ref().and_then(|name| name.release().to_str()).unwrap_or("");
        let mut numbers =
            release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0u32));
        // Before 6.14 there is one `pid_max`, and writing it would limit the whole machine.
        if tier == Tier::Full && (numbers.next(), numbers.next()) >= (Some(6), Some(14)) {
            ProcessLimit::PidMax
        } else {
            ProcessLimit::Counted
        }
    }

    /// Call this from the init of a new PID namespace, with its `/proc` still writable.
    pub fn apply_to_namespace(self, proc: &OwnedFd) -> io::Result<()> {
        if self == ProcessLimit::PidMax {
            let flags = OFlags::WRONLY | OFlags::CLOEXEC;
            let file = rustix::fs::openat(proc, "sys/kernel/pid_max", flags, Mode::empty())?;
            File::from(file).write_all(MAX_TASKS.to_string().as_bytes())?;
        }
        Ok(())
    }
}

/// Counts a command's tasks now and then, where the kernel will not limit them.
pub struct Census {
    on_host_at_start: u64,
    latest: Instant,
}

impl Census {
    pub const INTERVAL: Duration = Duration::from_millis(100);

    pub fn begin() -> Self {
        Self { on_host_at_start: rustix::system::sysinfo().procs.into(), latest: Instant::now() }
    }

    pub fn finds_too_many(&mut self) -> bool {
        if self.latest.elapsed() < Self::INTERVAL {
            return false;
        }
        self.latest = Instant::now();
        // The machine's count takes one call, and the command's a walk over every process.
        u64::from(rustix::system::sysinfo().procs) > self.on_host_at_start + MAX_TASKS
            && processes::count_own_tasks() > MAX_TASKS
    }
}

/// Outside a user namespace, the user's other tasks count against the limit. This is at least those.
pub fn tasks_on_host() -> io::Result<u64> {
    let load = std::fs::read_to_string("/proc/loadavg")?;
    let total = load.split(['/', ' ']).nth(4).and_then(|total| total.parse().ok());
    total.ok_or_else(|| io::Error::other("/proc/loadavg has no count of tasks"))
}

pub fn apply_to_self(other_tasks: u64) -> io::Result<()> {
    lower(Resource::Nproc, MAX_TASKS + other_tasks)?;
    // A limit of one byte, unlike zero, also stops dumps that are piped to a handler on the host.
    lower(Resource::Core, 1)
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}
