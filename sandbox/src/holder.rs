//! The process that owns a session's namespaces and clones an init for each command.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::{fs, io};

use nix::sched::CloneFlags;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{DumpableBehavior, PidfdFlags, getegid, geteuid, getpid};
use seccompiler::BpfProgram;

use super::confinement::{Confinement, Tier};
use super::error::{Result, SandboxError, Step};
use super::landlock_tier::{self, Scratch};
use super::limits::ProcessLimit;
use super::plan::Scrutiny;
use super::root_only::{self, RootOnly};
use super::supervisor::filter::{self, Route};
use super::sys::{self, SingleThreaded};
use super::{init, listeners, memory, rules, stage, wire};

const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWNET)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS);

/// What the holder prepares once and every init inherits.
pub struct Session {
    pub process: SingleThreaded,
    pub landlock_abi: u32,
    /// That of the latest command, since the next most likely needs the same.
    pub scrutiny: Scrutiny,
    pub filter: BpfProgram,
    pub processes: ProcessLimit,
    pub cgroup: Option<fs::File>,
    /// Present when running as root.
    pub root_only: Option<RootOnly>,
    /// Present in the `landlock` tier.
    pub scratch: Option<Scratch>,
    /// Readable once the holder has exited.
    pub holder: OwnedFd,
}

/// Standard input is the agent's control socket, on which the tier comes first.
pub fn run() -> ! {
    let control = || io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from);
    // This copy of the socket is closed before `open` closes all that were inherited.
    let Ok((tier, abi_cap)) = control().and_then(|it| wire::receive(&it)) else { sys::exit(1) };
    let session = Session::open(tier, abi_cap);
    let Ok(control) = control() else { sys::exit(1) };
    let hello = session.as_ref().map(|it| Confinement::offered(tier, it.landlock_abi));
    if let (Ok(()), Ok(session)) = (wire::send(&control, &hello), session) {
        serve(session, control);
    }
    sys::exit(0)
}

impl Session {
    fn adopt(&mut self, scrutiny: Scrutiny) -> io::Result<()> {
        if scrutiny != self.scrutiny {
            let tier = if self.scratch.is_some() { Tier::Landlock } else { Tier::Full };
            let filter = filter::compile(tier, self.landlock_abi, Route::Listener, scrutiny);
            self.filter = filter.map_err(io::Error::other)?;
            self.scrutiny = scrutiny;
        }
        Ok(())
    }

    fn open(tier: Tier, abi_cap: Option<u32>) -> Result<Session> {
        rustix::process::setsid().step("leave the terminal's session")?;
        let landlock_abi = rules::require_landlock(abi_cap)?;
        let process = SingleThreaded::check().step("use the holder")?;
        process.close_inherited().step("close inherited descriptors")?;
        process.reset_signals();
        let cgroup = memory::cgroup_for_commands();
        let (root_only, scratch) = match tier {
            Tier::Landlock => (None, Some(Scratch::create(process).step("make a private /tmp")?)),
            _ => (enter_namespaces(process)?, None),
        };
        process.reap_children_unseen(true);
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .step("forbid tracing")?;
        Ok(Session {
            process,
            landlock_abi,
            scrutiny: Scrutiny::Usual,
            filter: filter::compile(tier, landlock_abi, Route::Listener, Scrutiny::Usual)
                .step("compile the seccomp filter")?,
            processes: ProcessLimit::detect(tier),
            cgroup,
            root_only,
            scratch,
            holder: rustix::process::pidfd_open(getpid(), PidfdFlags::empty())
                .step("watch the holder")?,
        })
    }
}

fn enter_namespaces(process: SingleThreaded) -> Result<Option<RootOnly>> {
    let uid = geteuid();
    let gid = getegid().as_raw();
    // This needs root's powers on the host, which the next step gives up.
    let disowned_etc = uid.is_root().then(|| root_only::disown(process, "/etc".as_ref()).ok());
    nix::sched::unshare(NAMESPACES).step("create user, mount and network namespaces")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{0} {0} 1", uid.as_raw())))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .step("map the user into the namespace")?;
    sys::bring_up_loopback().step("bring up the private loopback")?;
    stage::enter()?;
    disowned_etc.map(RootOnly::new).transpose().step("mount /etc")
}

fn serve(session: Session, control: UnixStream) {
    let mut holder = Holder { session, control, adopted: Vec::new(), request: Vec::new() };
    let mut spare = holder.clone_init().ok();
    let mut resting = false;
    loop {
        if !std::mem::take(&mut resting) && spare.is_none() && holder.stays_idle() {
            spare = holder.clone_init().ok();
        }
        match wire::receive_request(&holder.control) {
            None => return,
            Some((wire::REST, _)) => {
                spare = None;
                resting = true;
                sys::return_freed_memory();
            }
            Some((wire::ADOPT, fds)) => holder.adopted.extend(fds),
            Some((wire::TCP_V4, fds)) => lend_socket(AddressFamily::INET, fds),
            Some((wire::TCP_V6, fds)) => lend_socket(AddressFamily::INET6, fds),
            Some((wire::TCP_TABLES, fds)) => lend_tables(fds),
            Some((wire::SPAWN, fds)) => holder.dispatch(fds, Scrutiny::Usual, spare.take()),
            Some((_, fds)) => holder.dispatch(fds, Scrutiny::Close, spare.take()),
        }
    }
}

/// A socket belongs to the network namespace that it was made in, whoever holds it later.
fn lend_socket(family: AddressFamily, request: Vec<OwnedFd>) {
    let Some(channel) = request.into_iter().next().map(UnixStream::from) else { return };
    let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
        .step("make a socket in the sandbox's network");
    let _ = wire::send_file(&channel, socket);
}

fn lend_tables(request: Vec<OwnedFd>) {
    let Some(channel) = request.into_iter().next().map(UnixStream::from) else { return };
    for table in listeners::TABLES {
        let file = fs::File::open(stage::on_host(table)).step("open a table of sockets");
        let _ = wire::send_file(&channel, file.map(Into::into));
    }
}

struct Holder {
    session: Session,
    control: UnixStream,
    adopted: Vec<OwnedFd>,
    /// The descriptors of the request in hand.
    request: Vec<OwnedFd>,
}

impl Holder {
    /// Starts an init, which prepares what all commands share and then waits for its request.
    fn clone_init(&mut self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let own = libc::CLONE_NEWNS | libc::CLONE_NEWPID;
        if self
            .session
            .process
            .fork(if self.session.scratch.is_none() { own } else { 0 })?
            .is_some()
        {
            return Ok(ours);
        }
        self.adopted.clear();
        self.request.clear();
        // The init has no business with the agent's control socket, which is also standard input.
        self.control = theirs;
        drop(ours);
        if nix::unistd::dup2_stdin(&self.control).is_err() {
            sys::exit(1);
        }
        match &self.session.scratch {
            Some(scratch) => landlock_tier::run(&self.session, scratch, &self.control),
            None => init::run(&self.session, &self.control),
        }
    }

    /// Preparing the next init at once would slow the command that has just been started.
    fn stays_idle(&self) -> bool {
        let pause = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
        rustix::event::poll(&mut [PollFd::new(&self.control, PollFlags::IN)], Some(&pause)) == Ok(0)
    }

    fn dispatch(&mut self, request: Vec<OwnedFd>, scrutiny: Scrutiny, spare: Option<UnixStream>) {
        self.request = request;
        let stale = self.session.root_only.as_mut().is_some_and(RootOnly::refresh);
        // A spare's command has installed its filter already.
        let spare = spare.filter(|_| !stale && scrutiny == self.session.scrutiny);
        let init =
            self.session.adopt(scrutiny).and_then(|()| spare.map_or_else(|| self.clone_init(), Ok));
        let request = std::mem::take(&mut self.request);
        let fds: Vec<_> = request.iter().map(AsFd::as_fd).collect();
        let sent = init.and_then(|init| wire::send_request(&init, wire::SPAWN, &fds));
        if let (Err(cause), Some(channel)) = (sent, request.into_iter().next()) {
            let error = SandboxError::setup("start the command's init", cause);
            let _ = wire::send(&channel.into(), &Err::<(), _>(error));
        }
    }
}
