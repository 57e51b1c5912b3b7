//! Gives a command its private terminal, as a shell would.
//!
//! When the process that leads a terminal's session ends, the kernel hangs up on the others. If that
//! were the program itself, Ctrl-C in `git commit` would end git and with it a hook that is still
//! putting the person's edits back. So the leader is a process of its own, confined like the program.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use rustix::process::{
    Pid, WaitOptions, WaitStatus, getpgid, getpgrp, getpid, getppid, ioctl_tiocsctty, setpgid,
    setsid,
};

use super::oversight::TIME_TO_TIDY_UP;
use super::sys::{self, SingleThreaded};

/// Shells, pagers and password prompts need a controlling terminal. This returns in a new process,
/// which is to become the program.
pub fn take(process: SingleThreaded) -> io::Result<()> {
    // In the `landlock` tier it has a session already.
    if nix::unistd::getsid(None)? != nix::unistd::getpid() {
        // The leader of a group cannot start a session. It leads that group again afterwards.
        setpgid(None, Some(getpgid(getppid())?))?;
        setsid()?;
    }
    let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    streams.into_iter().find(|it| rustix::termios::isatty(it)).map_or(Ok(()), ioctl_tiocsctty)?;
    rustix::process::set_child_subreaper(Some(getpid()))?;
    SigSet::all().thread_set_mask()?;
    if let Some(program) = process.fork(0)? {
        lead(process, program);
    }
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Ends as the program does.
fn lead(process: SingleThreaded, program: Pid) -> ! {
    // Whoever waits for one of them to close waits for the program.
    sys::abandon_descriptors();
    let status = wait_for(program);
    let signal = status.and_then(WaitStatus::terminating_signal);
    let code = status.and_then(WaitStatus::exit_status);
    if signal == Some(libc::SIGINT) || code == Some(128 + libc::SIGINT) {
        wait_for_the_rest();
    }
    if let Some(signal) = signal {
        process.reset_signals();
        // Only this one, since another may be pending.
        let _ = Signal::try_from(signal).map(|it| SigSet::from(it).thread_unblock());
        let _ = sys::kill(getpid().as_raw_pid(), signal);
    }
    sys::exit(code.or(signal.map(|it| 128 + it)).unwrap_or(1))
}

fn wait_for(program: Pid) -> Option<WaitStatus> {
    loop {
        match next_signal()? {
            Signal::SIGCHLD => {
                while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG).ok()? {
                    if pid == program && !status.stopped() {
                        return Some(status);
                    }
                }
            }
            // Only the leader hears of a hang-up. Any other signal has gone to its whole group.
            signal if signal == Signal::SIGHUP || getpgid(Some(program)) != Ok(getpgrp()) => {
                let _ = sys::kill(program.as_raw_pid(), signal as i32);
            }
            _ => {}
        }
    }
}

/// Until they are gone, their time is up, or the person presses Ctrl-C again.
fn wait_for_the_rest() {
    nix::unistd::alarm::set(TIME_TO_TIDY_UP.as_secs() as u32);
    while let Ok(ended) = rustix::process::wait(WaitOptions::NOHANG) {
        if ended.is_none() && !matches!(next_signal(), Some(Signal::SIGCHLD | Signal::SIGWINCH)) {
            return;
        }
    }
}

/// Real-time signals stay blocked.
fn next_signal() -> Option<Signal> {
    SigSet::from_iter(Signal::iterator()).wait().ok()
}
