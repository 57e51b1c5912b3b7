//! Seccomp's user notification, by which a supervisor answers another process's calls.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use seccompiler::BpfProgram;

use super::check;

/// Installs a filter, and returns the descriptor on which the calls that it passes on arrive.
pub fn install(filter: &BpfProgram) -> io::Result<OwnedFd> {
    // Once a call has been taken, a signal must not restart it: it may have been made already.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr() as *mut _ };
    // SAFETY: the kernel only reads the instructions, which have its layout and outlive the call.
    let fd = check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// From Linux 6.6, runs the supervisor on the caller's processor, which is several times faster.
pub fn prefer_one_processor(listener: &OwnedFd) {
    const SYNC_WAKE_UP: usize = 1;
    // SAFETY: takes no pointers.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

pub fn receive(listener: &OwnedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: it is plain data, and the kernel requires it to be all zeroes.
    let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: this ioctl writes one `seccomp_notif`.
    check(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request)
    })?;
    Ok(request)
}

/// Whether every process under the filter has gone.
pub fn is_over(listener: &OwnedFd) -> bool {
    let mut fds = [PollFd::new(listener, PollFlags::IN)];
    let _ = rustix::event::poll(&mut fds, Some(&Timespec::default()));
    fds[0].revents().contains(PollFlags::HUP)
}

/// Whether the thread that made a call is still waiting for its answer.
pub fn is_waiting(listener: &OwnedFd, id: u64) -> bool {
    // SAFETY: this ioctl reads one integer.
    unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0
    }
}

pub fn respond(listener: &OwnedFd, response: libc::seccomp_notif_resp) -> io::Result<()> {
    // SAFETY: this ioctl reads one `seccomp_notif_resp`.
    check(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response)
    })
    .map(drop)
}

/// What becomes of a call when its thread has been given a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    Wait,
    ReturnIt,
}

/// Gives the caller a copy of `fd`, with the given number or else the lowest that is free, and
/// returns that number.
pub fn add_descriptor(
    listener: &OwnedFd,
    id: u64,
    fd: &OwnedFd,
    number: Option<i32>,
    close_on_exec: bool,
    then: Then,
) -> io::Result<i64> {
    let numbering = number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD);
    let answering = if then == Then::ReturnIt { libc::SECCOMP_ADDFD_FLAG_SEND } else { 0 };
    let request = libc::seccomp_notif_addfd {
        id,
        flags: (numbering | answering) as u32,
        srcfd: fd.as_raw_fd() as u32,
        newfd: number.unwrap_or(0) as u32,
        newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    // SAFETY: this ioctl reads one `seccomp_notif_addfd`.
    check(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request)
    })
}
