//! The thread whose call is being answered: its memory, and paths as it would resolve them.

use std::ffi::OsStr;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::call::Name;
use super::{Answer, errno, processes};
use crate::paths::through;
use crate::sandbox::mount;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// The longest path, and the smallest page.
const PAGE: usize = 4096;
/// How many components and links one lookup may take one by one.
const MAX_STEPS: u32 = 512;

pub struct Caller<'a> {
    pub thread: i32,
    /// Absolute paths that stand for others.
    pub redirects: &'a [(PathBuf, PathBuf)],
}

/// A path that has been copied out of the caller, with the directory that it starts from.
pub struct Lookup {
    /// `None` for an absolute path.
    pub start: Option<OwnedFd>,
    pub text: Vec<u8>,
    pub redirected: bool,
}

/// A name in a directory, whether or not anything has it.
pub struct Entry {
    pub dir: OwnedFd,
    /// One component, with any slashes that followed it.
    pub name: Vec<u8>,
}

impl Caller<'_> {
    pub fn read(&self, address: u64, length: usize) -> Answer<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = RemoteIoVec { base: address as usize, len: length };
        let thread = nix::unistd::Pid::from_raw(self.thread);
        let read = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &[remote]);
        if read.map_err(|error| errno(error.into()))? == length {
            Ok(bytes)
        } else {
            Err(Errno::FAULT)
        }
    }

    pub fn text(&self, address: u64) -> Answer<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < PAGE {
            // The page after the text's end may not be mapped.
            let at = address.wrapping_add(text.len() as u64);
            text.extend(self.read(at, PAGE - at as usize % PAGE)?);
            if let Some(end) = text.find_byte(0).filter(|end| *end < PAGE) {
                text.truncate(end);
                return Ok(text);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Adds `SA_RESTART` to a `sigaction`. A signal interrupts a call that waits for the supervisor,
    /// and a shell whose child had just ended would take that to mean that a file is missing.
    pub fn ask_for_restarts(&self, action: u64) -> Answer<()> {
        // The flags follow the handler.
        let base = action.wrapping_add(8);
        let flags = self.read(base, 4)?.try_into().map(i32::from_ne_bytes).or(Err(Errno::FAULT))?;
        let (flags, remote) =
            ((flags | libc::SA_RESTART).to_ne_bytes(), RemoteIoVec { base: base as usize, len: 4 });
        let thread = nix::unistd::Pid::from_raw(self.thread);
        process_vm_writev(thread, &[IoSlice::new(&flags)], &[remote])
            .map(drop)
            .map_err(|error| errno(error.into()))
    }

    fn status(&self, field: &str, radix: u32) -> Answer<u32> {
        let status = std::fs::read(format!("/proc/{}/status", self.thread)).map_err(errno)?;
        let value = status.lines().find_map(|line| line.strip_prefix(field.as_bytes()));
        let value = value.and_then(|it| u32::from_str_radix(it.trim().to_str().ok()?, radix).ok());
        value.ok_or(Errno::SRCH)
    }

    /// Call this before creating a file for the caller.
    pub fn adopt_umask(&self) -> Answer<()> {
        rustix::process::umask(Mode::from_raw_mode(self.status("Umask:", 8)?));
        Ok(())
    }

    pub fn descriptor(&self, fd: i32) -> Answer<OwnedFd> {
        let path = match fd {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{fd}", self.thread),
        };
        rustix::fs::open(path, HANDLE, Mode::empty())
            .map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })
    }

    pub fn lookup(&self, name: Name) -> Answer<Lookup> {
        let text = name.text.map(|address| self.text(address)).transpose()?;
        if text.as_ref().is_some_and(Vec::is_empty) && !name.flags.contains(AtFlags::EMPTY_PATH) {
            return Err(Errno::NOENT);
        }
        self.lookup_text(name.dir, text.unwrap_or_default())
    }

    pub fn lookup_text(&self, dir: i32, text: Vec<u8>) -> Answer<Lookup> {
        if !text.starts_with(b"/") {
            return Ok(Lookup { start: Some(self.descriptor(dir)?), text, redirected: false });
        }
        let moved = self.redirects.iter().find_map(|(from, to)| {
            let rest = text.strip_prefix(from.as_os_str().as_bytes())?;
            rest.starts_with(b"/").then(|| [to.as_os_str().as_bytes(), rest].concat())
        });
        Ok(Lookup { start: None, redirected: moved.is_some(), text: moved.unwrap_or(text) })
    }

    /// A handle on the file that a call names.
    pub fn file(&self, name: Name) -> Answer<OwnedFd> {
        self.find(&self.lookup(name)?, !name.flags.contains(AtFlags::SYMLINK_NOFOLLOW))
    }

    pub fn find(&self, lookup: &Lookup, follow: bool) -> Answer<OwnedFd> {
        self.resolve(lookup.start(), &lookup.text, follow, &mut { MAX_STEPS })
    }

    pub fn entry(&self, lookup: &Lookup) -> Answer<Entry> {
        let (head, name) = split(&lookup.text);
        let dir = self.resolve(lookup.start(), head, true, &mut { MAX_STEPS })?;
        Ok(Entry { dir, name: name.into() })
    }

    /// The kernel would follow `/proc/self` to the supervisor, so links are followed here.
    fn resolve(
        &self,
        dir: BorrowedFd,
        path: &[u8],
        follow: bool,
        steps: &mut u32,
    ) -> Answer<OwnedFd> {
        if path.is_empty() {
            return rustix::io::fcntl_dupfd_cloexec(dir, 0);
        }
        let flags = if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        match rustix::fs::openat2(dir, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => *steps = steps.checked_sub(1).ok_or(Errno::LOOP)?,
            found => return found,
        }
        let (head, name) = split(path);
        let entry = Entry { dir: self.resolve(dir, head, true, steps)?, name: name.into() };
        let mut file = entry.open()?;
        let is_directory = name.ends_with(b"/");
        if (follow || is_directory) && mount::file_type(&file).map_err(errno)?.is_symlink() {
            file = self.follow(&entry, &file, steps)?;
        }
        if is_directory && !mount::file_type(&file).map_err(errno)?.is_dir() {
            return Err(Errno::NOTDIR);
        }
        Ok(file)
    }

    fn follow(&self, entry: &Entry, link: &OwnedFd, steps: &mut u32) -> Answer<OwnedFd> {
        let target = if rustix::fs::fstatfs(link)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            let path = path_of(link)?;
            match path.to_str() {
                Some("/proc/self") => self.status("Tgid:", 10)?.to_string().into_bytes(),
                Some("/proc/thread-self") => format!("self/task/{}", self.thread).into_bytes(),
                Some("/proc/mounts" | "/proc/net") => [b"self/", entry.bare_name()].concat(),
                // These lead straight to an open file, and only the kernel can follow them.
                _ if process_in(&path).is_some_and(processes::is_own) => {
                    return rustix::fs::openat(
                        &entry.dir,
                        entry.bare_name(),
                        HANDLE,
                        Mode::empty(),
                    );
                }
                _ => return Err(Errno::NOENT),
            }
        } else {
            rustix::fs::readlinkat(link, "", [])?.into_bytes()
        };
        self.resolve(entry.dir.as_fd(), &target, true, steps)
    }
}

impl Lookup {
    fn start(&self) -> BorrowedFd<'_> {
        self.start.as_ref().map_or(CWD, AsFd::as_fd)
    }
}

impl Entry {
    pub fn bare_name(&self) -> &[u8] {
        self.name.trim_end_with(|c| c == '/')
    }

    /// A handle on what has the name, which may be a link.
    pub fn open(&self) -> Answer<OwnedFd> {
        rustix::fs::openat(&self.dir, self.bare_name(), HANDLE | OFlags::NOFOLLOW, Mode::empty())
    }

    pub fn path(&self) -> Answer<PathBuf> {
        Ok(path_of(&self.dir)?.join(OsStr::from_bytes(self.bare_name())))
    }
}

/// The directory part of a path, and its last component.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|byte| *byte != b'/') {
        Some(last) => path.split_at(path[..last].rfind_byte(b'/').map_or(0, |slash| slash + 1)),
        None => (path, b"."),
    }
}

/// Where the kernel says that a file is. There is no link in it.
pub fn path_of(file: impl AsFd) -> Answer<PathBuf> {
    std::fs::read_link(through(file)).map_err(errno)
}

/// The process that a path in `/proc` describes.
pub fn process_in(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}
