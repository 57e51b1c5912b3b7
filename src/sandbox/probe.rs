//! Tries forbidden things from inside, so that enforcement is seen and not assumed.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use nix::sched::CloneFlags;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use serde::{Deserialize, Serialize};

use super::error::{Result, SandboxError, Step};
use super::plan::Plan;
use super::running::{Exit, Running};
use super::sys;
use super::wire::Launch;

/// Things on the host for the probe to aim at. Its standard input is a pidfd of the agent.
#[derive(Serialize, Deserialize)]
pub struct Targets {
    #[serde(with = "super::wire::path")]
    canary: PathBuf,
    listener: SocketAddr,
}

/// Runs a trivial command through the whole set-up, with the extra checks before its `exec`.
pub fn run(launch: impl FnOnce(&Launch, [OwnedFd; 3]) -> Result<Running>) -> Result<()> {
    let canary = tempfile::NamedTempFile::new()
        .or_else(|_| tempfile::NamedTempFile::new_in("/dev/shm"))
        .step("create the probe's canary file")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).step("open the probe's listener")?;
    let address = listener
        .set_nonblocking(true)
        .and_then(|()| listener.local_addr())
        .step("open the probe's listener")?;
    let stdio = || -> io::Result<_> {
        let null = || File::open("/dev/null").map(OwnedFd::from);
        Ok([pidfd_open(getpid(), PidfdFlags::empty())?, null()?, null()?])
    };
    let argv = ["/bin/sh", "-c", "exit 42"].map(Into::into).into();
    let plan =
        Plan { argv, cwd: "/".into(), env: Vec::new(), mounts: Vec::new(), ports: Vec::new() };
    let probe = Some(Targets { canary: canary.path().into(), listener: address });

    match launch(&Launch { plan, probe }, stdio().step("open the probe's streams")?)?.wait()? {
        Exit::Code(42) => require(listener.accept().is_err(), "connect to the host's loopback"),
        exit => Err(SandboxError::setup(
            "run /bin/sh in the sandbox",
            format_args!("it ended with {exit:?}"),
        )),
    }
}

/// The checks that take microseconds, made before every command.
pub fn check_quickly(unruled: OwnedFd) -> Result<()> {
    let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
    let write = rustix::fs::openat(unruled, "canary", flags, Mode::WUSR);
    require(write.err() == Some(Errno::ACCESS), "write where Landlock forbids it")?;
    // With no flags, this call succeeds for anyone unless a filter stops it.
    require(nix::sched::unshare(CloneFlags::empty()).is_err(), "make a call that seccomp forbids")?;
    require(
        rustix::thread::capabilities(None).is_ok_and(|sets| sets.permitted.is_empty()),
        "keep capabilities",
    )
}

pub fn check_targets(targets: &Targets) -> Result<()> {
    require(targets.canary.symlink_metadata().is_err(), "see a file outside its view")?;
    require(sys::test_signal(io::stdin().as_raw_fd()).is_err(), "signal the agent")?;
    // The agent judges this one, since a server inside may happen to have the same port.
    let _ = TcpStream::connect_timeout(&targets.listener, Duration::from_secs(1));
    Ok(())
}

fn require(stopped: bool, action: &str) -> Result<()> {
    if stopped {
        Ok(())
    } else {
        Err(SandboxError::setup("confine the command", format_args!("it could {action}")))
    }
}

#[cfg(test)]
mod tests;
