//! Process 1 of a command's PID namespace: starts the command, relays signals, reports its end.
//!
//! The command cannot make it lie. It keeps its capabilities and is not dumpable, so it cannot be
//! traced; and the kernel drops signals sent to an init from inside its namespace.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{CWD, FileType, OFlags};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, WaitStatus};

use super::command::{self, Prepared};
use super::error::{Result, Step};
use super::holder::Session;
use super::rules::Rules;
use super::running::Exit;
use super::wire::{self, Launch};
use super::{mount, stage, sys, view};

pub fn run(session: &Session, channel: &UnixStream, stdio: [OwnedFd; 3]) -> ! {
    let started = start(session, channel, stdio);
    if let (Ok(()), Ok((command, children))) =
        (wire::send(channel, &started.as_ref().map(drop)), started)
    {
        let ended = supervise(session, channel, command, &children).ok().flatten();
        let killed = end_all(command);
        if let Some(exit) = ended.or(killed) {
            let _ = wire::send(channel, &exit);
        }
    }
    sys::exit(0)
}

fn start(session: &Session, channel: &UnixStream, stdio: [OwnedFd; 3]) -> Result<(Pid, SignalFd)> {
    let launch: Launch = wire::receive(channel).step("read the command")?;
    session.process.reset_signals();
    rustix::process::setsid().step("start a session")?;
    let child_signal = SigSet::from(Signal::SIGCHLD);
    let children = child_signal
        .thread_block()
        .and_then(|()| SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC))
        .step("watch for the command's end")?;

    let mut rules = Rules::new(session.landlock_abi)?;
    let unruled = mount::locate(CWD, stage::UNRULED).step("prepare the Landlock check")?;
    view::enter(session, &launch.plan.mounts, &mut rules)?;
    let mut streams = Vec::new();
    for stream in stdio {
        streams.push(admit(stream, &mut rules).step("pass a standard stream")?);
    }

    // A successful `exec` closes this socket without a word.
    let (failure, failure_sender) = UnixStream::pair().step("open a channel to the command")?;
    let Some(pid) = session.process.fork(0).step("start a process")? else {
        let Err(error) = command::exec(session, &launch, Prepared { rules, streams, unruled });
        let _ = wire::send(&failure_sender, &error);
        sys::exit(1)
    };
    drop(failure_sender);
    match wire::receive(&failure) {
        Ok(error) => Err(error),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok((pid, children)),
        Err(error) => Err(error).step("learn whether the command started"),
    }
}

/// A standard stream is the one handle that a command has on the host's own mounts.
fn admit(stream: OwnedFd, rules: &mut Rules) -> io::Result<OwnedFd> {
    let stat = rustix::fs::fstat(&stream)?;
    let kind = FileType::from_raw_mode(stat.st_mode);
    if kind.is_dir() || rustix::fs::fcntl_getfl(&stream)?.contains(OFlags::PATH) {
        return Err(io::Error::other("it must be an open file, pipe, socket or terminal"));
    }
    // Root could change the mode of the host's `/dev/null`. The view's is on a read-only mount.
    if kind == FileType::CharacterDevice && stat.st_rdev == rustix::fs::makedev(1, 3) {
        return Ok(std::fs::File::options().read(true).write(true).open("/dev/null")?.into());
    }
    rules.allow_reopening(&stream)?;
    Ok(stream)
}

/// Returns how the command ended, or `None` if it is to be killed.
fn supervise(
    session: &Session,
    mut channel: &UnixStream,
    command: Pid,
    children: &SignalFd,
) -> io::Result<Option<Exit>> {
    loop {
        let mut fds = [
            PollFd::new(children, PollFlags::IN),
            PollFd::new(channel, PollFlags::IN),
            PollFd::new(&session.holder, PollFlags::IN),
        ];
        retry_on_intr(|| rustix::event::poll(&mut fds, None))?;
        let [child_changed, agent_spoke, holder_gone] = fds.map(|fd| !fd.revents().is_empty());
        if child_changed {
            children.read_signal()?;
            while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
                if let Some(exit) = exit_of(status).filter(|_| pid == command) {
                    return Ok(Some(exit));
                }
            }
        }
        if holder_gone {
            return Ok(None);
        }
        if agent_spoke {
            let mut signal = [0];
            if channel.read(&mut signal)? == 0 {
                return Ok(None);
            }
            let _ = sys::kill(-command.as_raw_pid(), signal[0].into());
        }
    }
}

/// Kills and reaps every other process in the namespace. Says how `command` ended, if among them.
fn end_all(command: Pid) -> Option<Exit> {
    let _ = sys::kill(-1, libc::SIGKILL);
    let every_kind_of_child = WaitOptions::from_bits_retain(libc::__WALL as u32);
    let mut exit = None;
    while let Ok(Some((pid, status))) = retry_on_intr(|| rustix::process::wait(every_kind_of_child))
    {
        if pid == command {
            exit = exit_of(status);
        }
    }
    exit
}

/// `None` for a stop, which is reported when a process has asked its parent to trace it.
fn exit_of(status: WaitStatus) -> Option<Exit> {
    status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
}
