//! Gives a command its private terminal, as a shell would.
//!
//! When the process that leads a terminal's session ends, the kernel hangs up on the others. If that
//! were the program itself, Ctrl-C in `git commit` would end git and with it a hook that is still
//! putting the person's edits back. So the leader is a process of its own, which only waits to be killed.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use nix::sys::signal::{SigSet, Signal};
use rustix::process::{getpgid, getpid, getppid, ioctl_tiocsctty, setpgid, setsid};

use super::error::Result;
use super::sys::{self, SingleThreaded};
use super::wire;

/// Shells, pagers and password prompts need a controlling terminal. This returns in a new child of the
/// supervisor, which is to become the program.
pub fn take(process: SingleThreaded, mut supervisor: &UnixStream) -> io::Result<()> {
    // In the `landlock` tier it has a session already.
    if nix::unistd::getsid(None)? != nix::unistd::getpid() {
        // The leader of a group cannot start a session.
        setpgid(None, Some(getpgid(getppid())?))?;
        setsid()?;
    }
    let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let Some(terminal) = streams.into_iter().find(|it| rustix::termios::isatty(it)) else {
        return Ok(());
    };
    ioctl_tiocsctty(terminal)?;
    // With no parent in its session, the program is not suspended by Ctrl-Z. Nobody could resume it.
    if process.fork(libc::CLONE_PARENT)?.is_some() {
        // Whoever waits for one of them to close waits for the program.
        sys::abandon_descriptors();
        loop {
            nix::unistd::pause();
        }
    }
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    setpgid(None, None)?;
    // Otherwise a group that is not yet in the foreground could not put itself there.
    SigSet::from(Signal::SIGTTOU).thread_block()?;
    rustix::termios::tcsetpgrp(terminal, getpid())?;
    SigSet::empty().thread_set_mask()?;
    // It must not end before the supervisor knows whose end to wait for.
    wire::send(supervisor, &Result::Ok(getpid().as_raw_pid()))?;
    supervisor.read_exact(&mut [0])
}
