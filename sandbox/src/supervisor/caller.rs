//! The thread whose call is being answered: its memory, its descriptors and its state.

use std::cell::RefCell;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use bstr::ByteSlice;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::{Answer, errno};

pub const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// The longest path, and the smallest page.
const PAGE: usize = 4096;
/// Nearly every path is shorter, and copying less is quicker.
const SHORT: usize = 256;
/// The kernel starts the call again after the signal's handler, if that asks for it.
pub const RESTART: Errno = Errno::from_raw_os_error(512);

/// What a call that has to wait needs of whoever is answering it.
pub trait Patience {
    /// Has another thread take the next call. False if there can be no other.
    fn hand_on(&self) -> bool;
    fn is_caller_waiting(&self) -> bool;
}

pub struct Caller<'a> {
    pub thread: i32,
    /// Absolute paths that stand for others.
    pub redirects: &'a [(PathBuf, PathBuf)],
    patience: Option<&'a dyn Patience>,
}

/// What `/proc` says of a thread.
pub struct Status(Vec<u8>);

impl Status {
    pub fn number(&self, field: &str, radix: u32) -> Answer<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(field.as_bytes()));
        let value = value.and_then(|it| u64::from_str_radix(it.trim().to_str().ok()?, radix).ok());
        value.ok_or(Errno::SRCH)
    }
}

impl<'a> Caller<'a> {
    pub fn new(thread: i32, redirects: &'a [(PathBuf, PathBuf)], waits: &'a dyn Patience) -> Self {
        Self { thread, redirects, patience: Some(waits) }
    }

    /// For looking at a thread whose call, if it has one, is somebody else's to answer.
    pub fn bystander(thread: i32) -> Self {
        Self { thread, redirects: &[], patience: None }
    }

    pub fn read(&self, address: u64, length: usize) -> Answer<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = RemoteIoVec { base: address as usize, len: length };
        let thread = nix::unistd::Pid::from_raw(self.thread);
        let read = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &[remote]);
        let read = read.map_err(|error| errno(error.into()))?;
        if read == length { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Answer<()> {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        let thread = nix::unistd::Pid::from_raw(self.thread);
        let written = process_vm_writev(thread, &[IoSlice::new(bytes)], &[remote]);
        let written = written.map_err(|error| errno(error.into()))?;
        if written == bytes.len() { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn integer(&self, address: u64) -> Answer<i32> {
        self.read(address, 4)?.try_into().map(i32::from_ne_bytes).or(Err(Errno::FAULT))
    }

    pub fn text(&self, address: u64) -> Answer<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < PAGE {
            // The page after the text's end may not be mapped.
            let at = address.wrapping_add(text.len() as u64);
            let most = if text.is_empty() { SHORT } else { PAGE };
            text.extend(self.read(at, most.min(PAGE - at as usize % PAGE))?);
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
        let flags = action.wrapping_add(8);
        self.write(flags, &(self.integer(flags)? | libc::SA_RESTART).to_ne_bytes())
    }

    pub fn status(&self) -> Answer<Status> {
        std::fs::read(format!("/proc/{}/status", self.thread)).map(Status).map_err(errno)
    }

    pub fn process(&self) -> Answer<i32> {
        Ok(self.status()?.number("Tgid:", 10)? as i32)
    }

    pub fn parent(&self) -> Option<i32> {
        Some(self.status().ok()?.number("PPid:", 10).ok()? as i32)
    }

    /// The link in `/proc` that leads to one of its descriptors, or its working directory.
    pub fn link_to(&self, fd: i32) -> String {
        match fd {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{fd}", self.thread),
        }
    }

    /// A handle on the file that one of its descriptors is on.
    pub fn descriptor(&self, fd: i32) -> Answer<OwnedFd> {
        match rustix::fs::open(self.link_to(fd), HANDLE, Mode::empty()) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            // Only root can list the descriptors of a process that is not dumpable.
            Err(Errno::ACCESS) => self.duplicate(fd),
            handle => handle,
        }
    }

    /// The very open file that one of its descriptors is. Stock Docker forbids this.
    pub fn duplicate(&self, fd: i32) -> Answer<OwnedFd> {
        thread_local! {
            /// The last thread that this was asked of. A handle never comes to mean another.
            static LAST: RefCell<Option<(i32, OwnedFd)>> = const { RefCell::new(None) };
        }
        let take = |handle: &OwnedFd| pidfd_getfd(handle, fd, PidfdGetfdFlags::empty());
        LAST.with_borrow_mut(|last| {
            let known = last.as_ref().filter(|(thread, _)| *thread == self.thread);
            match known.map(|(_, handle)| take(handle)) {
                None | Some(Err(Errno::SRCH)) => {
                    take(&last.insert((self.thread, self.handle()?)).1)
                }
                Some(taken) => taken,
            }
        })
    }

    /// Before Linux 6.9 there are handles only on whole processes.
    fn handle(&self) -> Answer<OwnedFd> {
        let open = |id, flags| pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, flags);
        open(self.thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD))
            .or_else(|_| open(self.process()?, PidfdFlags::empty()))
    }

    /// Call this before anything that may take long. It fails if too many calls are waiting.
    pub fn prepare_to_wait(&self) -> Answer<()> {
        if self.patience.is_some_and(Patience::hand_on) { Ok(()) } else { Err(Errno::AGAIN) }
    }

    /// Fails as a call that is waiting would, once its thread is dead or has a signal to handle.
    pub fn require_undisturbed(&self) -> Answer<()> {
        if !self.patience.is_some_and(Patience::is_caller_waiting) {
            return Err(Errno::SRCH);
        }
        let status = self.status()?;
        let is_pending =
            |field| Ok(status.number(field, 16)? & !status.number("SigBlk:", 16)? != 0);
        let is_alone = status.number("Threads:", 10)? == 1;
        let is_first = status.number("Tgid:", 10)? == self.thread as u64;
        match (is_pending("SigPnd:")?, is_pending("ShdPnd:")?) {
            (true, _) => Err(RESTART),
            (_, true) if is_alone => Err(RESTART),
            // Another thread may take the signal, and this one would then be shown that number.
            (_, true) if is_first => Err(Errno::INTR),
            _ => Ok(()),
        }
    }
}
