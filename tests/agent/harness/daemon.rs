//! A world's daemon, which must not outlive its test.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use super::{Reply, Terminal, World, eventually};

/// When dropped, kills whichever daemon the world's programs have started. It must be made after
/// the world and before any terminal, so that it is dropped between them.
pub struct Daemon {
    directory: PathBuf,
}

impl World {
    pub fn daemon(&self) -> Daemon {
        Daemon { directory: self.state.join("daemon") }
    }

    /// The interface with its session in the daemon.
    pub fn attach(&self, flags: &[&str], script: impl IntoIterator<Item = Reply>) -> Terminal {
        self.terminal(&[&["--attach"], flags].concat(), script)
    }
}

impl Daemon {
    pub fn connect(&self) -> Option<UnixStream> {
        let directory = File::open(&self.directory).ok()?;
        UnixStream::connect(format!("/proc/self/fd/{}/socket", directory.as_raw_fd())).ok()
    }

    /// Of the process that listens on this world's socket, unless that is the test itself.
    pub fn pid(&self) -> Option<Pid> {
        let peer = rustix::net::sockopt::socket_peercred(self.connect()?).ok()?;
        Some(peer.pid).filter(|pid| *pid != rustix::process::getpid())
    }

    pub fn kill(&self) {
        let Some(pid) = self.pid() else { return };
        let _ = kill_process(pid, Signal::KILL);
        let tasks =
            || fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid())).map_or(0, Iterator::count);
        // Its first thread may stay as a zombie, and holds nothing by then.
        eventually("the daemon has ended", || self.pid().is_none() && tasks() <= 1);
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
