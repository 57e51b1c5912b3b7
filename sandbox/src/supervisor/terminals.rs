//! The ptys that a command made or was given. The others in `/dev/pts` are the person's.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, fstat};
use rustix::io::Errno;
use vouchsafe_common::paths::through;

use crate::mount;
use crate::supervisor::caller::{Caller, HANDLE};
use crate::supervisor::{Answer, errno, processes};
use crate::sys;

const MAX_TERMINALS: usize = 256;

pub struct Terminals(Vec<OwnedFd>);

impl Terminals {
    /// Starts with those of these streams that are terminals, which must be private ones.
    pub fn among(streams: &[OwnedFd]) -> std::io::Result<Self> {
        let terminals = streams.iter().filter(|it| rustix::termios::isatty(it));
        // A handle that only names it does not keep it open.
        let name = |it| rustix::fs::open(through(it), HANDLE, Mode::empty());
        Ok(Self(terminals.map(name).collect::<Result<_, _>>()?))
    }

    pub fn add(&mut self, master: &OwnedFd) -> Answer<()> {
        self.0.retain(|terminal| fstat(terminal).is_ok_and(|stat| stat.st_nlink > 0));
        if self.0.len() >= MAX_TERMINALS {
            return Err(Errno::NOSPC);
        }
        let path = PathBuf::from(format!("/dev/pts/{}", sys::pty_number(master).map_err(errno)?));
        self.0.push(mount::locate(CWD, path).map_err(errno)?);
        Ok(())
    }

    /// Where the command has ptys of its own, any of them may be the caller's.
    pub fn controlling_in_view(&self, caller: &Caller) -> Answer<OwnedFd> {
        let wanted = processes::status(caller.thread).map_or(0, |it| it.terminal) as u64;
        let own = mount::locate(CWD, format!("/dev/pts/{}", rustix::fs::minor(wanted))).ok();
        let mut all = self.0.iter().chain(&own);
        let found = all.find(|it| fstat(it).is_ok_and(|it| it.st_rdev == wanted));
        found.ok_or(Errno::NXIO)?.try_clone().map_err(errno)
    }

    /// The device to open in place of `file`.
    pub fn admit(&self, caller: &Caller, file: OwnedFd, path: &Path) -> Answer<OwnedFd> {
        let (wanted, refusal) = match path.to_str() {
            Some("/dev/tty") => {
                let terminal = processes::status(caller.thread).map_or(0, |it| it.terminal);
                (terminal as u64, Errno::NXIO)
            }
            _ if path.starts_with("/dev/pts") && !path.ends_with("ptmx") => {
                (fstat(&file)?.st_rdev, Errno::ACCESS)
            }
            _ => return Ok(file),
        };
        // A pty that has been closed is unlinked, and its number may be the host's by now.
        let is_it =
            |it: &&OwnedFd| fstat(it).is_ok_and(|it| it.st_nlink > 0 && it.st_rdev == wanted);
        self.0.iter().find(is_it).ok_or(refusal)?.try_clone().map_err(errno)
    }
}
