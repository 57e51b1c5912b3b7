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
use rustix::fs::CWD;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, WaitStatus};

use super::command::{self, ViewReady};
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
    let (link, their_link) = UnixStream::pair().step("open a channel to the command")?;
    // The command gives up its privileges while the view is being built. Both processes hold the
    // same ruleset, and the pivot moves both to the new root.
    let Some(pid) = session.process.fork(0).step("start a process")? else {
        let Err(error) = command::exec(session, &launch, unruled, rules, stdio, &their_link);
        let _ = wire::send(&their_link, &error);
        sys::exit(1)
    };
    drop((their_link, unruled, stdio));
    view::enter(session, &launch.plan.mounts, &mut rules)?;
    // If the command has already failed, its message is waiting.
    let _ = wire::send(&link, &ViewReady);
    // A successful `exec` closes the link without a word.
    match wire::receive(&link) {
        Ok(error) => Err(error),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok((pid, children)),
        Err(error) => Err(error).step("learn whether the command started"),
    }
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
