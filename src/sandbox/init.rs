//! Process 1 of a command's PID namespace: starts the command, relays signals, reports its end.
//!
//! The command cannot make it lie. It keeps its capabilities and is not dumpable, so it cannot be
//! traced; and the kernel drops signals sent to an init from inside its namespace.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::CWD;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, WaitStatus};

use super::command;
use super::error::{Result, Step};
use super::holder::Session;
use super::rules::Rules;
use super::running::Exit;
use super::view::View;
use super::wire::{self, Launch};
use super::{mount, stage, sys};

pub fn run(session: &Session, holder: &UnixStream) -> ! {
    let prepared = prepare(session);
    let (channel, stdio) = receive_request(holder);
    let channel = &channel;
    let started = prepared.and_then(|prepared| start(prepared, channel, stdio));
    if let (Ok(()), Ok((command, children))) =
        (wire::send(channel, &started.as_ref().map(drop)), started)
    {
        let ended = supervise(session, channel, command, &children).ok().flatten();
        let killed = end_all(command);
        if let Some(exit) = ended.or(killed) {
            let _ = wire::send(channel, &exit);
            // The mounts stay whole until the agent lets go, which is a hang-up.
            let _ = retry_on_intr(|| {
                rustix::event::poll(&mut [PollFd::new(channel, PollFlags::empty())], None)
            });
        }
    }
    sys::exit(0)
}

/// Waits for the channel to the agent, and the command's standard streams.
pub fn receive_request(holder: &UnixStream) -> (UnixStream, [OwnedFd; 3]) {
    let Some((_, fds)) = wire::receive_request(holder) else { sys::exit(0) };
    // Fewer arrive when descriptors have run out. Closing those that did tells the agent.
    let Ok([channel, stdio @ ..]) = <[OwnedFd; 4]>::try_from(fds) else { sys::exit(1) };
    (channel.into(), stdio)
}

/// Everything that can be done before the plan is known.
struct Prepared {
    view: View,
    command: Pid,
    link: UnixStream,
    children: SignalFd,
}

pub fn watch_children(session: &Session) -> Result<SignalFd> {
    session.process.reap_children_unseen(false);
    rustix::process::setsid().step("start a session")?;
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal
        .thread_block()
        .and_then(|()| SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC))
        .step("watch for the command's end")
}

fn prepare(session: &Session) -> Result<Prepared> {
    let children = watch_children(session)?;
    let rules = Rules::new(session.landlock_abi)?;
    let unruled = mount::locate(CWD, stage::UNRULED).step("prepare the Landlock check")?;
    let (link, their_link) = UnixStream::pair().step("open a channel to the command")?;
    // The command gives up its privileges while the view is being built. Both processes hold the
    // same ruleset, and the pivot moves both to the new root.
    let Some(command) = session.process.fork(0).step("start a process")? else {
        let Err(error) = command::exec(session, unruled, rules, &their_link);
        let _ = wire::send(&their_link, &error);
        sys::exit(1)
    };
    Ok(Prepared { view: View::prepare(session, rules)?, command, link, children })
}

fn start(prepared: Prepared, channel: &UnixStream, stdio: [OwnedFd; 3]) -> Result<(Pid, SignalFd)> {
    let Prepared { view, command, link, children } = prepared;
    let mut launch: Launch = wire::receive(channel).step("read the command")?;
    let mounts = std::mem::take(&mut launch.plan.mounts);
    // The command reads the rest meanwhile. It goes no further until it has its streams.
    let sent = wire::send(&link, &launch);
    view.enter(&mounts)?;
    let streams = stdio.each_ref().map(AsFd::as_fd);
    let sent = sent.and_then(|()| wire::send_request(&link, wire::SPAWN, &streams));
    if sent.is_err() {
        // The command may have failed already and said why. If not, it must stop waiting.
        let _ = link.shutdown(Shutdown::Write);
    }
    await_exec(&link)?;
    sent.map(|()| (command, children)).step("start the command")
}

/// A successful `exec` closes the link without a word.
pub fn await_exec(link: &UnixStream) -> Result<()> {
    match wire::receive(link) {
        Ok(error) => Err(error),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        Err(error) => Err(error).step("learn whether the command started"),
    }
}

/// Returns how the command ended, or `None` if it is to be killed.
pub fn supervise(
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
pub fn exit_of(status: WaitStatus) -> Option<Exit> {
    status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
}
