//! Who is at the other end of the socket. Each side checks the other before it sends anything else.

use std::fs;
use std::os::unix::net::UnixStream;

use bstr::ByteSlice;
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use vouchsafe_sandbox::HOLDER_NAME;

/// No real chain of parents is this long.
const MAX_DEPTH: usize = 1_024;

struct Process {
    parent: i32,
    is_holder: bool,
}

/// The peer's pid, if it is this user's and comes from no sandbox.
pub fn check(stream: &UnixStream) -> Result<i32, String> {
    let peer =
        getsockopt(stream, PeerCredentials).map_err(|why| format!("it is unknown: {why}"))?;
    judge(peer.uid(), rustix::process::geteuid().as_raw(), peer.pid(), process)?;
    Ok(peer.pid())
}

/// No sandbox can reach the socket, so the look at the parents is only a second line.
fn judge(
    uid: u32,
    own_uid: u32,
    pid: i32,
    process: impl Fn(i32) -> Option<Process>,
) -> Result<(), String> {
    if uid != own_uid {
        return Err(format!("it runs as uid {uid}, and not as {own_uid}"));
    }
    let peer = process(pid).ok_or("it has ended, or runs in another PID namespace")?;
    let mut line = std::iter::successors(Some(peer), |it| process(it.parent)).take(MAX_DEPTH);
    if line.any(|it| it.is_holder) { Err("it runs inside a sandbox".to_owned()) } else { Ok(()) }
}

#[expect(clippy::disallowed_methods, reason = "reads who a client is from /proc")]
fn process(pid: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before it can hold anything.
    let (_, after_name) = stat.rsplit_once_str(")")?;
    let parent = after_name.to_str().ok()?.split_whitespace().nth(1)?.parse().ok()?;
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let is_holder = arguments.split_str("\0").next() == Some(HOLDER_NAME.as_bytes());
    Some(Process { parent, is_holder })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each process is the child of the one before it, and 3 is a holder.
    fn chain(pid: i32) -> Option<Process> {
        (1..=5).contains(&pid).then_some(Process { parent: pid - 1, is_holder: pid == 3 })
    }

    #[test]
    fn another_user_a_sandbox_and_an_unseen_process_are_refused() {
        assert_eq!(judge(1000, 1000, 2, chain), Ok(()));
        assert!(judge(0, 1000, 2, chain).unwrap_err().contains("uid 0"));
        assert!(judge(1000, 0, 2, chain).unwrap_err().contains("uid 1000"));
        for pid in [3, 5] {
            assert!(judge(1000, 1000, pid, chain).unwrap_err().contains("sandbox"));
        }
        assert!(judge(1000, 1000, 0, chain).unwrap_err().contains("namespace"));
    }
}
