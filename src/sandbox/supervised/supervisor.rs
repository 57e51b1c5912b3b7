//! The process that starts one command, answers its supervised calls and reports its end.
//!
//! The command is in a Landlock domain beneath the supervisor's, so it cannot trace it.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};

use nix::sys::signal::SigSet;
use rustix::fs::CWD;
use rustix::process::{DumpableBehavior, Pid, Resource, Rlimit, Signal, getpid, getrlimit};

use super::layout::Layout;
use super::scratch::Scratch;
use super::server::{self, Server};
use super::{filter, processes};
use crate::sandbox::error::{Result, Step};
use crate::sandbox::holder::Session;
use crate::sandbox::rules::Rules;
use crate::sandbox::wire::{self, Launch};
use crate::sandbox::{Tier, command, init, limits, mount, probe, sys};

/// What must outlast the command's processes.
#[derive(Default)]
struct Started {
    command: Option<Pid>,
    /// While this is open, a call that nobody answers waits.
    listener: Option<Arc<OwnedFd>>,
    server: Option<Arc<Mutex<Server>>>,
}

pub fn run(session: &Session, scratch: &Scratch, holder: &UnixStream) -> ! {
    let children = init::watch_children(session);
    let (channel, stdio) = init::receive_request(holder);
    let mut started = Started::default();
    let running = children.and_then(|children| {
        Ok((start(session, scratch, &channel, stdio, &mut started)?, children))
    });
    let mut exit = None;
    if let (Ok(()), Ok((command, children))) =
        (wire::send(&channel, &running.as_ref().map(drop)), running)
    {
        exit = init::supervise(session, &channel, command, &children).ok().flatten();
    }
    let server = started.server.as_deref().map(Mutex::lock);
    processes::end_all(|pid, status| {
        if exit.is_none() && Some(pid) == started.command {
            exit = init::exit_of(status);
        }
    });
    let mut server = server.map(|it| it.unwrap_or_else(PoisonError::into_inner));
    server.iter_mut().for_each(|server| server.sockets.forget());
    if let Some(exit) = exit {
        let _ = wire::send(&channel, &exit);
    }
    sys::exit(0)
}

fn start(
    session: &Session,
    scratch: &Scratch,
    channel: &UnixStream,
    stdio: [OwnedFd; 3],
    started: &mut Started,
) -> Result<Pid> {
    let mut launch: Launch = wire::receive(channel).step("read the command")?;
    rustix::process::set_child_subreaper(Some(getpid())).step("adopt the command's processes")?;
    command::drop_capabilities().step("drop capabilities")?;
    let mut rules = Rules::new(session.landlock_abi)?;
    let mut layout = Layout::new(&mut launch.plan, &scratch.root, &mut rules)?;
    let stdio = command::admit_all(stdio, &mut rules)?;
    layout
        .streams
        .extend(stdio.iter().flat_map(rustix::fs::fstat).map(|stat| mount::identity(&stat)));
    let unruled = mount::locate(CWD, scratch.root.join(Scratch::UNRULED))
        .step("prepare the Landlock check")?;
    let private = if launch.plan.terminal { &stdio[..] } else { &[] };
    let server =
        Server::new(layout, launch.plan.ports.clone(), private, &scratch.root.join(Scratch::MARKS));
    let server = Arc::new(Mutex::new(server.step("prepare to answer the command's calls")?));
    rules.try_clone()?.enforce()?;

    let (link, their_link) = UnixStream::pair().step("open a channel to the command")?;
    let Some(command) = session.process.fork(0).step("start a process")? else {
        let listener = confine(session, stdio, rules, unruled);
        if let (true, Ok(())) = (listener.is_ok(), wire::send_file(&their_link, listener)) {
            let Err(error) = run_program(launch);
            let _ = wire::send(&their_link, &error);
        }
        sys::exit(1)
    };
    drop((their_link, stdio));
    started.command = Some(command);
    let listener = Arc::new(wire::receive_file(&link).step("start the command")??);
    (started.listener, started.server) = (Some(listener.clone()), Some(server.clone()));
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    // This process has forked for the last time.
    std::thread::Builder::new()
        .spawn(move || server::serve(listener, &server))
        .step("answer the command's calls")?;
    init::await_exec(&link).map(|()| command)
}

/// Runs in the command. Returns the descriptor on which its supervised calls arrive.
fn confine(
    session: &Session,
    stdio: Vec<OwnedFd>,
    rules: Rules,
    unruled: OwnedFd,
) -> Result<OwnedFd> {
    // In the supervisor's session it could join its group, and signal that.
    rustix::process::setsid().step("start a session")?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
        .and_then(|()| rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable))
        .step("submit to the supervisor")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    limits::tasks_on_host().and_then(limits::apply_to_self).step("set resource limits")?;
    command::connect(stdio)?;
    rules.enforce()?;
    let abi = session.landlock_abi;
    let refusals = filter::refusals(abi).step("compile the seccomp filter")?;
    let supervised = filter::supervised(abi).step("compile the seccomp filter")?;
    seccompiler::apply_filter(&session.filter).step("install the seccomp filter")?;
    // From here on the supervisor would refuse the write before Landlock could.
    probe::check_quickly(unruled)?;
    let listener = sys::notify::install(&supervised).step("have seccomp pass calls on")?;
    seccompiler::apply_filter(&refusals).step("install the seccomp filter")?;
    Ok(listener)
}

fn run_program(Launch { plan, probe }: Launch) -> Result<Infallible> {
    probe::check_supervision()?;
    if let Some(targets) = &probe {
        probe::check_targets(targets, Tier::Landlock)?;
    }
    command::run_program(plan)
}
