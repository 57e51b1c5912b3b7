//! Answers the system calls that the kernel cannot judge alone, in both tiers.
//!
//! Landlock gives a command no right to write any file. Seccomp (`filter`) hands each call that
//! would change one (`call`) to the command's supervisor, through a listener or, where none can be
//! had, through `tracer`. One of its `workers` copies the call's arguments once (`caller`), finds
//! what they lead to (`resolve`) and where that is (`layout`), and makes the call itself (`open`,
//! `change`, `bind`), so nothing can be swapped after the check. Among the person's files the
//! [write gate](crate::write_gate) makes it. In the `landlock` tier the supervisor also stands in
//! for the namespaces.

mod affinity;
mod bind;
pub mod call;
pub mod caller;
mod change;
mod drafts;
pub mod filter;
mod handover;
mod hooks;
mod late_masks;
pub mod layout;
pub mod open;
pub mod places;
pub mod processes;
pub mod reads;
pub mod resolve;
mod terminals;
pub mod tracer;
mod umasks;
pub mod workers;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use vouchsafe_common::disk::Space;

use super::diversion::{Diversion, inet_address};
use super::error::{Result, Step};
use super::landlock_tier::SharedHost;
use super::plan::Plan;
use super::{Tier, stage, sys};
use crate::write_gate::{Actor, Ending, Gate, Outcome, Setting, Sharing, Turn};
use call::{Address, Call};
pub(crate) use caller::Caller;
use layout::Layout;
use places::Place;

/// An error here is the one that the command's call returns.
pub type Answer<T = Reply> = rustix::io::Result<T>;

pub enum Reply {
    /// The call has been made, and returns zero.
    Done,
    /// The call returns this descriptor.
    File(Handed),
    /// The kernel makes the call, with whatever its arguments have become. So either it changes no
    /// file, or Landlock would refuse it wherever it could do harm.
    Continue,
}

pub struct Handed {
    pub fd: OwnedFd,
    /// Those that it was opened with.
    pub flags: OFlags,
    /// The number that it is to have, in place of the lowest that is free.
    pub number: Option<i32>,
}

impl Reply {
    pub fn file(fd: OwnedFd, flags: OFlags) -> Self {
        Self::File(Handed { fd, flags, number: None })
    }
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

pub struct Supervisor {
    pub gate: Arc<Gate>,
    pub layout: Layout,
    /// Present where the supervisor makes the opens that only read, too.
    reader: Option<reads::Reader>,
    /// Present in the `landlock` tier.
    pub host: Option<SharedHost>,
    pub hooks: hooks::Hooks,
    diversion: Option<Diversion>,
    umasks: umasks::Umasks,
    draft_numbers: drafts::Numbers,
    /// Held, shared, while a call is at the gate.
    at_gate: RwLock<()>,
    is_ending: AtomicBool,
}

/// The plan's terms are taken out of it.
pub fn open_gate(
    plan: &mut Plan,
    layout: &Layout,
    tier: Tier,
    broker: UnixStream,
) -> Result<Arc<Gate>> {
    let mut terms = std::mem::take(&mut plan.gate);
    // Taken from the mounts, so that nothing of the person's can be writable and not gated.
    terms.roots = layout.places.all(Place::Gated);
    let setting = Setting {
        private: layout.places.all(Place::Private),
        host_root: Path::new(if tier == Tier::Full { stage::HOST } else { "/" }),
        broker,
        is_closed: sys::is_closed,
        masked: layout.places.all(Place::Masked),
        masking: Box::new(late_masks::Masker::new(layout, tier, plan.scrutiny(tier))),
    };
    Gate::open(terms, setting).step("open the write gate")
}

impl Supervisor {
    /// Call this once the process has forked for the last time.
    pub fn new(
        gate: Arc<Gate>,
        layout: Layout,
        reader: Option<reads::Reader>,
        host: Option<SharedHost>,
        diversion: Option<Diversion>,
    ) -> Arc<Self> {
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        Arc::new(Self {
            gate,
            layout,
            reader,
            host,
            diversion,
            hooks: hooks::Hooks::default(),
            umasks: umasks::Umasks::default(),
            draft_numbers: drafts::Numbers::default(),
            at_gate: RwLock::default(),
            is_ending: false.into(),
        })
    }

    /// From here on a supervised call waits until its process is killed.
    pub fn stop_answering(&self) {
        self.is_ending.store(true, Ordering::SeqCst);
    }

    /// Call this once no process of the command is left. It can wait for a person's answer.
    pub fn end(&self, ending: Ending) {
        self.stop_answering();
        drop(self.at_gate.write());
        self.host.iter().for_each(|host| host.sockets.forget());
        self.gate.end(ending);
    }

    fn answer(&self, caller: &Caller, call: Call) -> Answer {
        self.publish_closed_drafts(caller);
        let done = |()| Reply::Done;
        match call {
            Call::Open(name, flags, mode) => self.open(caller, name, flags, mode),
            Call::Make(name, node) => self.make(caller, name, &node).map(done),
            Call::Remove(name) => self.remove(caller, name).map(done),
            Call::Rename(from, to, how) => self.rename(caller, from, to, how).map(done),
            Call::Link(from, to) => self.link(caller, from, to).map(done),
            Call::Alter(name, attribute) => self.alter(caller, name, attribute).map(done),
            Call::Bind(address) => self.bind(caller, address),
            Call::Connect(address) => self.connect(caller, address),
            Call::Reserve(fd, flags, length) => reserve(caller, fd, flags, length),
            Call::Close(fd) => self.close(caller, fd),
            Call::Status(libc::STDOUT_FILENO, _) => {
                self.gate.note_output(caller.thread);
                Ok(Reply::Continue)
            }
            Call::Status(fd, buffer) => self.status(caller, fd, buffer),
            Call::Exit => {
                self.publish_drafts_at_exit(caller);
                self.gate.note_end_of_program(caller.thread);
                Ok(Reply::Continue)
            }
            Call::Execute(path) => {
                let path = caller.text(path).unwrap_or_default();
                // An agent under `run` shows the failure only to its own model.
                if is_sandbox_program(caller, &path) {
                    self.gate.note_nested_sandbox();
                }
                self.gate.note_end_of_program(caller.thread);
                self.hooks.note_program(caller.thread, &path);
                self.gate.note_program(caller.thread, &path, || caller.parent());
                Ok(Reply::Continue)
            }
            Call::SetUmask => {
                self.umasks.forget(caller.thread);
                Ok(Reply::Continue)
            }
            Call::HandleChildren(action) => {
                // If the address is bad, the kernel says so.
                let _ = caller.ask_for_restarts(action);
                Ok(Reply::Continue)
            }
            Call::Aim(pid) => aim(caller, pid),
            Call::Host(call) => {
                if matches!(call, call::HostCall::Listen(socket) if !is_unix(caller, socket)) {
                    self.gate.note_listener();
                }
                self.host.as_ref().ok_or(Errno::NOSYS)?.answer(&self.layout, caller, call)
            }
        }
    }

    fn connect(&self, caller: &Caller, to: Address) -> Answer {
        let address = to.copy(caller);
        let diverted = self.diversion.as_ref().and_then(|diversion| {
            Some((diversion, diversion.errand_for(inet_address(address.as_ref().ok()?)?)?))
        });
        match (&self.host, diverted) {
            (Some(host), None) => host.sockets.connect(caller, to.socket, &address?),
            (Some(host), Some((diversion, errand))) => {
                host.sockets.use_up(caller, to.socket, |it| diversion.connect(caller, it, errand))
            }
            (None, Some((diversion, errand))) if let Ok(socket) = caller.duplicate(to.socket) => {
                diversion.connect(caller, &socket, errand)
            }
            // The command's own network leads nowhere.
            (None, _) => Ok(Reply::Continue),
        }
    }

    /// Does something at the gate for the caller, unless the command is being ended.
    fn at_gate<T>(&self, caller: &Caller, work: impl FnOnce(&Actor) -> io::Result<T>) -> Answer<T> {
        let _at_gate = self.at_gate.read().unwrap_or_else(PoisonError::into_inner);
        if self.is_ending.load(Ordering::SeqCst) {
            return Err(Errno::SRCH);
        }
        let actor = Actor {
            thread: caller.thread,
            umask: &|| Ok(self.umasks.of(caller)?),
            before_waiting: &|| _ = caller.prepare_to_wait(),
        };
        work(&actor).map_err(errno)
    }

    fn in_turn<T>(
        &self,
        caller: &Caller,
        sharing: Sharing,
        call: impl FnMut(&Turn) -> Outcome<T>,
    ) -> Answer<T> {
        self.at_gate(caller, |actor| self.gate.in_turn(actor, sharing, call))
    }
}

/// The broker watches the free space, but this one call can take all of it at once.
fn reserve(caller: &Caller, fd: i32, flags: i32, length: u64) -> Answer {
    let frees = flags & (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_COLLAPSE_RANGE) != 0;
    let file = caller.descriptor(fd)?;
    let held = rustix::fs::fstat(&file)?.st_blocks as u64 * 512;
    match Space::of(&file) {
        // A file in memory is on a file system that has no size.
        Ok(space)
            if !frees
                && space.free > 0
                && length.saturating_sub(held) > space.free - space.floor() =>
        {
            Err(Errno::NOSPC)
        }
        _ => Ok(Reply::Continue),
    }
}

/// Lets a call act only on the command's own processes.
fn aim(caller: &Caller, pid: i32) -> Answer {
    match pid {
        _ if pid == 0 || pid == caller.thread => Ok(Reply::Continue),
        1.. if processes::is_own(pid) => Ok(Reply::Continue),
        1.. if processes::status(pid).is_some() => Err(Errno::PERM),
        ..-1 if processes::is_own_group(pid.wrapping_neg()) => Ok(Reply::Continue),
        _ => Err(Errno::SRCH),
    }
}

/// Codex CLI runs its bundled bubblewrap through a descriptor.
fn is_sandbox_program(caller: &Caller, path: &[u8]) -> bool {
    let path = String::from_utf8_lossy(path);
    let descriptor = path.strip_prefix("/proc/self/fd/").and_then(|number| number.parse().ok());
    let opened = descriptor.and_then(|fd| std::fs::read_link(caller.link_to(fd)).ok());
    let path = opened.as_deref().map_or(path, Path::to_string_lossy);
    path.ends_with("/bwrap") || path.ends_with("-linux-sandbox")
}

/// Programs listen on such a socket for their own workers, and for no person.
fn is_unix(caller: &Caller, socket: i32) -> bool {
    let domain = caller.duplicate(socket).map(rustix::net::sockopt::socket_domain);
    matches!(domain, Ok(Ok(rustix::net::AddressFamily::UNIX)))
}
