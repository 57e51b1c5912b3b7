//! Tries forbidden things from inside, so that enforcement is seen and not assumed.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use nix::sched::CloneFlags;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use vouchsafe_common::frames::words;

use super::confinement::Tier;
use super::error::{Result, SandboxError, Step};
use super::plan::{Access, Mount, MountKind, Plan, Source};
use super::running::{Exit, Running};
use super::sys;
use super::wire::Launch;

/// Things on the host for the probe to aim at. Its standard input is a pidfd of the agent.
#[derive(Serialize, Deserialize)]
pub struct Targets {
    #[serde(with = "words::path")]
    canary: PathBuf,
    listener: SocketAddr,
    agent: i32,
    /// For the `landlock` tier: a writable directory, with a masked file and a host's socket in it.
    #[serde(with = "words::path")]
    shared: PathBuf,
}

/// Runs a trivial command through the whole set-up, with the extra checks before its `exec`.
pub fn run(
    tier: Tier,
    launch: impl FnOnce(&Launch, [OwnedFd; 3]) -> Result<Running>,
) -> Result<()> {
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
    let mut plan = Plan {
        argv,
        cwd: "/".into(),
        env: Vec::new(),
        mounts: Vec::new(),
        ports: Vec::new(),
        terminal: false,
        temporary: 0,
        diversion: None,
        recorded_places: Vec::new(),

        gate: Default::default(),
    };
    let bait = (tier == Tier::Landlock).then(|| lay_bait(&mut plan)).transpose();
    let bait = bait.step("create the probe's files")?;
    let probe = Some(Targets {
        canary: canary.path().into(),
        listener: address,
        agent: getpid().as_raw_pid(),
        shared: bait.as_ref().map(|(dir, _)| dir.path().into()).unwrap_or_default(),
    });

    match launch(&Launch { plan, probe }, stdio().step("open the probe's streams")?)?.wait()? {
        Exit::Code(42) => require(listener.accept().is_err(), "connect to the host's loopback"),
        exit => Err(SandboxError::setup(
            "run /bin/sh in the sandbox",
            format_args!("it ended with {exit:?}"),
        )),
    }
}

fn lay_bait(plan: &mut Plan) -> io::Result<(TempDir, UnixListener)> {
    // The user's own temporary directory may have too long a path for a socket.
    let dir = tempfile::tempdir_in("/tmp").or_else(|_| tempfile::tempdir_in("/dev/shm"))?;
    let path = dir.path().canonicalize()?;
    File::create(path.join("masked"))?;
    let listener = UnixListener::bind(path.join("socket"))?;
    plan.mounts.push(Mount { at: path.join("masked"), kind: MountKind::Mask });
    let source = Source { path: path.clone(), identity: None };
    let kind = MountKind::Private { source, access: Access::ReadWrite };
    plan.mounts.push(Mount { at: path, kind });
    Ok((dir, listener))
}

/// Made before every command, as are the next two. Each takes microseconds.
///
/// In the `full` tier the supervisor must read this call's arguments, and then lets it through.
pub fn check_landlock(unruled: OwnedFd) -> Result<()> {
    let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
    match rustix::fs::openat(unruled, "canary", flags, Mode::WUSR) {
        Err(Errno::ACCESS) => Ok(()),
        Ok(_) => require(false, "write where Landlock forbids it"),
        Err(error) => Err(error).step("have the supervisor answer a call"),
    }
}

pub fn check_privileges() -> Result<()> {
    // With no flags, this call succeeds for anyone unless a filter stops it.
    require(nix::sched::unshare(CloneFlags::empty()).is_err(), "make a call that seccomp forbids")?;
    require(
        rustix::thread::capabilities(None).is_ok_and(|sets| sets.permitted.is_empty()),
        "keep capabilities",
    )
}

/// For the `landlock` tier. Only the supervisor refuses this.
pub fn check_supervision() -> Result<()> {
    let send_to_itself = || {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.send_to(b"probe", socket.local_addr()?)
    };
    require(send_to_itself().is_err(), "send a UDP datagram")
}

/// What is out of sight in the `full` tier, and must be refused one by one without it.
fn check_host(Targets { canary, agent, shared, .. }: &Targets) -> Result<()> {
    // Were this to fail, so might every check below, for the wrong reason.
    File::create(shared.join("allowed")).step("have the supervisor open a file")?;
    require(File::open(canary).is_err(), "read a file outside its view")?;
    require(rustix::fs::chmod(canary, Mode::RUSR).is_err(), "change a mode outside its view")?;
    require(File::open(shared.join("masked")).is_err(), "read a masked file")?;
    require(UnixStream::connect(shared.join("socket")).is_err(), "connect to a host's socket")?;
    for part in ["environ", "cmdline"] {
        require(File::open(format!("/proc/{agent}/{part}")).is_err(), "inspect the agent")?;
    }
    require(sys::kill(*agent, 0).is_err(), "signal the agent")
}

pub fn check_targets(targets: &Targets, tier: Tier) -> Result<()> {
    match tier {
        Tier::Landlock => check_host(targets)?,
        _ => require(targets.canary.symlink_metadata().is_err(), "see a file outside its view")?,
    }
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
