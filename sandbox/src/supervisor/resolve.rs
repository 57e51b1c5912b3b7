//! Finds what a path leads to for the thread that gave it.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_common::paths::through;

use super::call::Name;
use super::caller::{Caller, HANDLE};
use super::{Answer, errno, processes};
use crate::write_gate::{Entry, Found};

/// How many components and links one lookup may take one by one.
const MAX_STEPS: u32 = 512;
const MAX_LINKS: usize = 40;
const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
const DESCRIPTOR_DIRS: [&str; 3] = ["/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"];
const STREAMS: [&str; 3] = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// A path that has been copied out of the caller.
pub struct Lookup {
    /// The caller's descriptor that a relative path starts from.
    pub dir: i32,
    /// Empty for that descriptor itself.
    pub text: Vec<u8>,
    pub follows_link: bool,
    pub redirected: bool,
}

pub enum Target {
    /// A name, whether or not anything has it.
    Named(Entry),
    /// A file that was reached by a descriptor. It may have no name.
    Open(Found),
}

impl Target {
    pub fn file(&self) -> Answer<&Found> {
        match self {
            Self::Named(entry) => entry.found.as_ref().ok_or(Errno::NOENT),
            Self::Open(file) => Ok(file),
        }
    }

    /// Finds the name of an open file, if it has that name in this command's view.
    pub fn by_name(self) -> Self {
        let Self::Open(file) = &self else { return self };
        let path = path_of(&file.handle).ok().filter(|path| path.is_absolute());
        let entry = path.and_then(|path| Entry::at(&path).ok());
        entry
            .filter(|it| it.stat().is_some_and(|it| it.id == file.stat.id))
            .map_or(self, Self::Named)
    }
}

impl Caller<'_> {
    pub fn lookup(&self, name: Name) -> Answer<Lookup> {
        let text = name.text.map(|address| self.text(address)).transpose()?;
        match &text {
            Some(text) if text.is_empty() && !name.flags.contains(AtFlags::EMPTY_PATH) => {
                Err(Errno::NOENT)
            }
            None if name.dir < 0 => Err(Errno::BADF),
            _ => {
                let follows_link = !name.flags.contains(AtFlags::SYMLINK_NOFOLLOW);
                Ok(self.lookup_text(name.dir, text.unwrap_or_default(), follows_link))
            }
        }
    }

    /// For a call that acts on the name itself.
    pub fn lookup_name(&self, name: Name) -> Answer<Lookup> {
        self.lookup(Name { flags: AtFlags::SYMLINK_NOFOLLOW, ..name })
    }

    pub fn lookup_text(&self, dir: i32, text: Vec<u8>, follows_link: bool) -> Lookup {
        // A process that is not dumpable can use these links, and its supervisor cannot.
        if let Some((dir, rest)) =
            descriptor_in(&text).filter(|it| follows_link || !it.1.is_empty())
            && self.descriptor(dir).is_ok()
        {
            return Lookup { dir, text: rest.into(), follows_link, redirected: false };
        }
        let moved = self.redirects.iter().find_map(|(from, to)| {
            let rest = text.strip_prefix(from.as_os_str().as_bytes())?;
            (rest.is_empty() || rest.starts_with(b"/"))
                .then(|| [to.as_os_str().as_bytes(), rest].concat())
        });
        Lookup { dir, follows_link, redirected: moved.is_some(), text: moved.unwrap_or(text) }
    }

    /// A handle on the file that a path leads to.
    pub fn find(&self, lookup: &Lookup) -> Answer<OwnedFd> {
        self.find_from(lookup.dir, &lookup.text, lookup.follows_link)
    }

    /// The last name of a path, which is not followed. Call this during a turn.
    pub fn entry(&self, lookup: &Lookup) -> Answer<Entry> {
        self.entry_from(lookup.dir, &lookup.text)
    }

    /// What a path ends at. Call this during a turn.
    pub fn target(&self, lookup: &Lookup) -> Answer<Target> {
        let by_descriptor = |file| Found::of(file).map(Target::Open).map_err(errno);
        if lookup.text.is_empty() {
            return by_descriptor(self.descriptor(lookup.dir)?);
        }
        let mut entry = self.entry(lookup)?;
        for _ in 0..=MAX_LINKS {
            let wants_directory = entry.name.ends_with(b"/");
            let link = match &entry.found {
                Some(it)
                    if it.stat.kind == Kind::Link && (lookup.follows_link || wants_directory) =>
                {
                    it
                }
                Some(it) if wants_directory && !it.stat.is_dir() => return Err(Errno::NOTDIR),
                _ => return Ok(Target::Named(entry)),
            };
            if entry.path.starts_with("/proc") {
                return by_descriptor(
                    self.walk(entry.dir.as_fd(), &entry.name, true, &mut { MAX_STEPS })?,
                );
            }
            let target = rustix::fs::readlinkat(&link.handle, "", [])?;
            let next = entry.path.with_file_name("").join(OsStr::from_bytes(target.as_bytes()));
            let mut text = next.into_os_string().into_vec();
            text.extend(wants_directory.then_some(b'/'));
            entry = self.entry_from(libc::AT_FDCWD, &text)?;
        }
        Err(Errno::LOOP)
    }

    fn entry_from(&self, start: i32, text: &[u8]) -> Answer<Entry> {
        let (head, name) = split(text);
        if let Some(path) = self.plain_path(start, head) {
            match disk::open(&path, DIRECTORY).map_err(errno) {
                Ok(dir) => return Entry::new(dir, name, &path).map_err(errno),
                Err(Errno::NOENT) => return Err(Errno::NOENT),
                Err(_) => {}
            }
        }
        let found = self.find_from(start, head, true)?;
        let path = path_of(&found)?;
        if path.is_relative() {
            return Err(Errno::NOTDIR);
        }
        // A descriptor can come from another command's view, where that path is something else.
        let dir = disk::open(&path, DIRECTORY).map_err(errno)?;
        if Stat::of(&dir).map_err(errno)?.id != Stat::of(&found).map_err(errno)?.id {
            return Err(Errno::ACCESS);
        }
        Entry::new(dir, name, &path).map_err(errno)
    }

    /// The absolute path that `text` is, provided that it has no link in it.
    pub fn plain_path(&self, start: i32, text: &[u8]) -> Option<PathBuf> {
        let mut path = match text.first() {
            Some(b'/') => Vec::with_capacity(text.len()),
            _ => {
                let start = rustix::fs::readlink(self.link_to(start), []).ok()?.into_bytes();
                let is_named = start.starts_with(b"/") && !start.ends_with(b" (deleted)");
                is_named.then(|| start.trim_end_with(|c| c == '/').to_vec())?
            }
        };
        let mut has_descended = false;
        for name in text.split(|byte| *byte == b'/') {
            match name {
                b"" | b"." => {}
                // The name before it may be a link, or missing.
                b".." if has_descended => return None,
                b".." => path.truncate(path.rfind_byte(b'/').unwrap_or(0)),
                _ => {
                    has_descended = true;
                    path.push(b'/');
                    path.extend(name);
                }
            }
        }
        Some(if path.is_empty() { "/".into() } else { OsString::from_vec(path).into() })
    }

    fn find_from(&self, start: i32, text: &[u8], follow: bool) -> Answer<OwnedFd> {
        if text.is_empty() {
            return self.descriptor(start);
        }
        let start = (!text.starts_with(b"/")).then(|| self.descriptor(start)).transpose()?;
        self.walk(start.as_ref().map_or(CWD, AsFd::as_fd), text, follow, &mut { MAX_STEPS })
    }

    /// The kernel would follow `/proc/self` to the supervisor, so links are followed here.
    fn walk(&self, dir: BorrowedFd, path: &[u8], follow: bool, steps: &mut u32) -> Answer<OwnedFd> {
        if path.is_empty() {
            return rustix::io::fcntl_dupfd_cloexec(dir, 0);
        }
        let flags = if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        match rustix::fs::openat2(dir, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => *steps = steps.checked_sub(1).ok_or(Errno::LOOP)?,
            found => return found,
        }
        let (head, name) = split(path);
        let bare = name.trim_end_with(|c| c == '/');
        let dir = self.walk(dir, head, true, steps)?;
        let mut file = rustix::fs::openat(&dir, bare, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
        let kind = |file: &OwnedFd| Stat::of(file).map(|it| it.kind).map_err(errno);
        let wants_directory = name.ends_with(b"/");
        if (follow || wants_directory) && kind(&file)? == Kind::Link {
            file = self.follow(&dir, bare, &file, steps)?;
        }
        if wants_directory && kind(&file)? != Kind::Directory {
            return Err(Errno::NOTDIR);
        }
        Ok(file)
    }

    fn follow(
        &self,
        dir: &OwnedFd,
        name: &[u8],
        link: &OwnedFd,
        steps: &mut u32,
    ) -> Answer<OwnedFd> {
        let target = if rustix::fs::fstatfs(link)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            let path = path_of(link)?;
            match path.to_str() {
                Some("/proc/self") => self.process()?.to_string().into_bytes(),
                Some("/proc/thread-self") => format!("self/task/{}", self.thread).into_bytes(),
                Some("/proc/mounts" | "/proc/net") => [b"self/", name].concat(),
                // These lead straight to an open file, and only the kernel can follow them.
                _ if process_in(&path).is_some_and(processes::is_own) => {
                    return rustix::fs::openat(dir, name, HANDLE, Mode::empty());
                }
                _ => return Err(Errno::NOENT),
            }
        } else {
            rustix::fs::readlinkat(link, "", [])?.into_bytes()
        };
        self.walk(dir.as_fd(), &target, true, steps)
    }
}

/// The descriptor of its own that a process names by this path, and the rest of the path.
fn descriptor_in(text: &[u8]) -> Option<(i32, &[u8])> {
    if let Some(stream) = STREAMS.iter().position(|it| it.as_bytes() == text) {
        return Some((stream as i32, b""));
    }
    let rest = DESCRIPTOR_DIRS.iter().find_map(|dir| text.strip_prefix(dir.as_bytes()))?;
    let (number, rest) = match rest.split_once_str("/") {
        Some((number, rest)) if !rest.is_empty() && !rest.starts_with(b"/") => (number, rest),
        Some(_) => return None,
        None => (rest, &b""[..]),
    };
    Some((number.to_str().ok()?.parse::<u16>().ok()?.into(), rest))
}

/// The directory part of a path, and its last component.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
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
