//! Tells a command's processes from the host's, and ends them.
//!
//! The supervisor is an init or a subreaper, so the command's processes are exactly its descendants.

use std::fs;

use bstr::ByteSlice;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, WaitStatus, getpid};

use crate::sys;

pub struct Status {
    /// It has ended, and its parent has yet to ask how.
    is_zombie: bool,
    parent: i32,
    group: i32,
    /// The device number of its controlling terminal.
    pub terminal: i32,
    threads: i32,
}

pub fn status(pid: i32) -> Option<Status> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The process chooses its name, which ends at the last parenthesis.
    let fields: Vec<_> = line[line.rfind_byte(b')')?..].fields().skip(1).take(18).collect();
    let field = |n: usize| fields.get(n)?.to_str().ok()?.parse().ok();
    Some(Status {
        is_zombie: *fields.first()? == b"Z",
        parent: field(1)?,
        group: field(2)?,
        terminal: field(4)?,
        threads: field(17)?,
    })
}

fn all() -> impl Iterator<Item = (i32, Status)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((pid, status(pid)?)))
}

/// Its parent, that one's parent, and so on.
pub fn ancestors(pid: i32) -> impl Iterator<Item = i32> {
    let parent = |pid: &i32| status(*pid).map(|it| it.parent);
    std::iter::successors(parent(&pid), parent).take(1 << 16)
}

pub fn is_own(pid: i32) -> bool {
    let supervisor = getpid().as_raw_pid();
    ancestors(pid).any(|ancestor| ancestor == supervisor)
}

pub fn own() -> impl Iterator<Item = i32> {
    all().map(|(pid, _)| pid).filter(|pid| is_own(*pid))
}

/// Whether it is one of the command's, and has not ended.
pub fn is_running(pid: i32) -> bool {
    status(pid).is_some_and(|it| !it.is_zombie) && is_own(pid)
}

/// The command's processes and threads together.
pub fn count_own_tasks() -> u64 {
    all().filter(|(pid, _)| is_own(*pid)).map(|(_, status)| status.threads as u64).sum()
}

/// Those that this thread started. A kernel may be built not to list them.
pub fn children(thread: i32) -> Vec<i32> {
    let list = fs::read_to_string(format!("/proc/{thread}/task/{thread}/children"));
    list.unwrap_or_default().split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// A group lies within one session, and the command's sessions hold nothing of the host's.
pub fn is_own_group(group: i32) -> bool {
    all().any(|(pid, status)| status.group == group && is_own(pid))
}

/// Kills and reaps every descendant. The supervisor must have stopped answering calls: then no
/// process can change its group, and a signal to a group cannot be outrun by forking.
pub fn end_all(reaped: &mut dyn FnMut(Pid, WaitStatus)) {
    let supervisor = getpid().as_raw_pid();
    let own_group = rustix::process::getpgrp().as_raw_pid();
    let wait = |options| {
        retry_on_intr(|| {
            rustix::process::wait(options | WaitOptions::from_bits_retain(libc::__WALL as u32))
        })
    };
    while let Ok(ended) = wait(WaitOptions::NOHANG) {
        if let Some((pid, status)) = ended {
            reaped(pid, status);
            continue;
        }
        // A child keeps its number, and its group's, until it is reaped here.
        for (pid, status) in all().filter(|(_, status)| status.parent == supervisor) {
            let _ = sys::kill(pid, libc::SIGKILL);
            if status.group != own_group && status.group > 1 {
                let _ = sys::kill(-status.group, libc::SIGKILL);
            }
        }
        // A child that is traced cannot be reaped until its tracer is killed, so do not block.
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
