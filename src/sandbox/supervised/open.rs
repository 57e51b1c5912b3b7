//! Opens files for a command. It is handed the very file that was judged.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, FileType, Mode, OFlags, Stat, fstat};
use rustix::io::Errno;

use super::call::Name;
use super::caller::{Caller, Lookup, path_of, process_in};
use super::git::{self, Treatment};
use super::layout::Layout;
use super::places::Place;
use super::server::Reply;
use super::{Answer, errno, processes};
use crate::paths::through;
use crate::sandbox::{mount, root_only, sys};

const MAX_TERMINALS: usize = 256;
const MAX_LINKS: usize = 40;
/// Added to every open. They do not show in the descriptor that the command gets.
const OWN: OFlags = OFlags::CLOEXEC.union(OFlags::NOCTTY);

impl Layout {
    pub fn open(
        &self,
        caller: &Caller,
        name: Name,
        flags: OFlags,
        mode: Mode,
        terminals: &mut Terminals,
    ) -> Answer {
        // Such a handle gives no access until it is opened again, which comes here.
        if flags.contains(OFlags::PATH) {
            return Ok(Reply::Continue);
        }
        let exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follow = !exclusive && !flags.contains(OFlags::NOFOLLOW);
        let mut lookup = caller.lookup(name)?;
        for _ in 0..MAX_LINKS {
            match caller.find(&lookup, follow) {
                Ok(_) if exclusive => return Err(Errno::EXIST),
                Ok(file) => return self.reopen(caller, file, flags, mode, terminals),
                Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => {}
                Err(error) => return Err(error),
            }
            let entry = caller.entry(&lookup)?;
            if let Ok(target) = rustix::fs::readlinkat(&entry.dir, entry.bare_name(), []) {
                let text = target.into_bytes();
                lookup = Lookup { start: Some(entry.dir), text, redirected: false };
                continue;
            }
            self.writable(&entry.path()?)?;
            caller.adopt_umask()?;
            match rustix::fs::openat(&entry.dir, &entry.name[..], flags | OFlags::EXCL | OWN, mode)
            {
                Err(Errno::EXIST) => {}
                created => return created.map(|fd| hand_over(fd, flags)),
            }
        }
        Err(Errno::LOOP)
    }

    fn reopen(
        &self,
        caller: &Caller,
        mut file: OwnedFd,
        flags: OFlags,
        mode: Mode,
        terminals: &mut Terminals,
    ) -> Answer {
        let (path, stat) = (path_of(&file)?, fstat(&file)?);
        let kind = FileType::from_raw_mode(stat.st_mode);
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        // Pipes and files in memory have no place, and can be reached only by a descriptor.
        let placeless = path.is_relative()
            || stat.st_nlink == 0 && path.to_string_lossy().starts_with("/memfd:");
        match self.place(&path, &stat) {
            Place::Masked => return Err(Errno::ACCESS),
            _ if placeless => {}
            // Landlock allows no more than the stream was opened for.
            Place::Absent | Place::Device if self.streams.contains(&mount::identity(&stat)) => {}
            Place::Absent if self.places.is_pinned(&path) || writes => return Err(Errno::ACCESS),
            Place::Absent => return Err(Errno::NOENT),
            Place::Device => file = terminals.admit(caller, file, &path)?,
            _ if kind.is_char_device() || kind.is_block_device() => return Err(Errno::ACCESS),
            Place::Git { real, copy } => match git::treatment(real, copy, &path) {
                Treatment::Diverted(copy) => file = mount::locate(CWD, copy).map_err(errno)?,
                Treatment::ReadOnly if writes => return Err(Errno::ROFS),
                Treatment::ReadOnly | Treatment::State => {}
            },
            Place::Public | Place::ReadOnly if writes => return Err(Errno::ROFS),
            Place::Public => require_public(&path, &stat)?,
            Place::ReadOnly | Place::Writable => {}
        }
        if flags.contains(OFlags::TMPFILE) {
            caller.adopt_umask()?;
        }
        let open = move || rustix::fs::open(through(&file), (flags - OFlags::NOFOLLOW) | OWN, mode);
        if kind.is_fifo() {
            return Ok(Reply::Later(Box::new(move || Ok(hand_over(open()?, flags)))));
        }
        let opened = open()?;
        if kind.is_char_device() && path.ends_with("ptmx") {
            terminals.add(&opened)?;
        }
        Ok(hand_over(opened, flags))
    }

    /// The place of a file that exists.
    pub fn place(&self, path: &Path, stat: &Stat) -> &Place {
        let unlinked = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
        if self.masked.contains(&mount::identity(stat))
            || unlinked.is_some_and(|path| *self.places.at(path.as_ref()) == Place::Masked)
        {
            return &Place::Masked;
        }
        self.places.at(path)
    }

    /// Makes files outside the view look absent, since tools that search the directories above a
    /// project fail on one that they can see and not read. This is a courtesy and hides nothing.
    pub fn look(&self, caller: &Caller, name: Name, access: Option<u32>) -> Answer {
        let Ok(lookup) = caller.lookup(name) else { return Ok(Reply::Continue) };
        let follow = !name.flags.contains(AtFlags::SYMLINK_NOFOLLOW);
        let Ok(file) = caller.find(&lookup, follow) else { return Ok(Reply::Continue) };
        let (path, stat) = (path_of(&file)?, fstat(&file)?);
        let access = access.map(|mode| Access::from_bits_retain(mode as _));
        let asks = |right| access.is_some_and(|access| access.intersects(right));
        match self.place(&path, &stat) {
            _ if path.is_relative() || self.streams.contains(&mount::identity(&stat)) => {}
            Place::Masked if asks(Access::READ_OK | Access::WRITE_OK) => return Err(Errno::ACCESS),
            Place::Absent if path == Path::new("/dev/shm") || stat.st_nlink == 0 => {}
            Place::Absent if !self.places.is_pinned(&path) => return Err(Errno::NOENT),
            Place::Absent | Place::Public | Place::ReadOnly if asks(Access::WRITE_OK) => {
                return Err(Errno::ROFS);
            }
            _ => {}
        }
        match access.filter(|_| lookup.redirected) {
            Some(access) => rustix::fs::access(through(&file), access).map(|()| Reply::Done),
            None => Ok(Reply::Continue),
        }
    }
}

fn hand_over(fd: OwnedFd, flags: OFlags) -> Reply {
    Reply::File { fd, close_on_exec: flags.contains(OFlags::CLOEXEC) }
}

/// Root owns the system's secrets, and so needs no capability to read them.
fn require_public(path: &Path, stat: &Stat) -> Answer<()> {
    if let Some(pid) = process_in(path) {
        return if processes::is_own(pid) { Ok(()) } else { Err(Errno::NOENT) };
    }
    let is_public = |dir| rustix::fs::lstat(dir).is_ok_and(|it| root_only::is_public(it.st_mode));
    let public = || root_only::is_public(stat.st_mode) && path.ancestors().skip(1).all(is_public);
    if rustix::process::geteuid().is_root() && !public() { Err(Errno::ACCESS) } else { Ok(()) }
}

/// The ptys that the command made or was given. The others in `/dev/pts` are the person's.
pub struct Terminals(Vec<OwnedFd>);

impl Terminals {
    /// Starts with those of these streams that are terminals, which must be private ones.
    pub fn among(streams: &[OwnedFd]) -> std::io::Result<Self> {
        let terminals = streams.iter().filter(|it| rustix::termios::isatty(it));
        // A handle that only names it does not keep it open.
        let name = |it| rustix::fs::open(through(it), OFlags::PATH | OWN, Mode::empty());
        Ok(Self(terminals.map(name).collect::<Result<_, _>>()?))
    }

    fn add(&mut self, master: &OwnedFd) -> Answer<()> {
        self.0.retain(|terminal| fstat(terminal).is_ok_and(|stat| stat.st_nlink > 0));
        if self.0.len() >= MAX_TERMINALS {
            return Err(Errno::NOSPC);
        }
        let path = PathBuf::from(format!("/dev/pts/{}", sys::pty_number(master).map_err(errno)?));
        self.0.push(mount::locate(CWD, path).map_err(errno)?);
        Ok(())
    }

    /// The device to open in place of `file`.
    fn admit(&self, caller: &Caller, file: OwnedFd, path: &Path) -> Answer<OwnedFd> {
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

/// Opens a handle for reading, if it is on a plain file.
pub fn read_plain(file: &OwnedFd) -> Answer<File> {
    if !mount::file_type(file).map_err(errno)?.is_file() {
        return Err(Errno::PERM);
    }
    File::open(through(file)).map_err(errno)
}
