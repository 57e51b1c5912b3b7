//! The `landlock` tier, which has no namespaces.
//!
//! Landlock is the wall, but it cannot take a file out of a tree that it allows, and it ignores
//! addresses. So here the supervisor also opens files to be read and makes the command's
//! sockets (`sockets`). It has no capabilities and Landlock rules of its own. The command is in a
//! domain beneath the supervisor's, so it cannot trace it.

mod furnishing;
mod programs;
mod scratch;
mod sockets;

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use nix::sys::signal::SigSet;
use rustix::fs::CWD;
use rustix::process::{Signal, getpid};
use rustix::thread::CapabilitySet;

pub use scratch::{Scratch, remove_private_dir};

use super::error::{Result, Step};
use super::holder::Session;
use super::oversight::{Assignment, Oversight};
use super::rules::{self, Rules};
use super::supervisor::call::HostCall;
use super::supervisor::caller::Caller;
use super::supervisor::layout::Layout;
use super::supervisor::reads::{self, Reader};
use super::supervisor::{self, Answer, Reply, Supervisor, processes};
use super::wire::{self, Launch};
use super::{Tier, command, limits, mount, probe, sys};
use sockets::Sockets;

/// What the supervisor keeps track of because the command shares it with the host.
pub struct SharedHost {
    pub sockets: Sockets,
}

impl SharedHost {
    pub fn answer(&self, layout: &Layout, caller: &Caller, call: HostCall) -> Answer {
        match call {
            HostCall::Access(name, mode) => reads::look(layout, caller, name, Some(mode)),
            HostCall::Statx(name) => reads::statx(layout, caller, name),
            HostCall::Describe(name, buffer) => reads::describe(layout, caller, name, buffer),
            HostCall::Socket { family, kind, protocol } => {
                self.sockets.create(family, kind, protocol)
            }
            HostCall::Listen(socket) => self.sockets.listen(caller, socket),
            HostCall::Regroup => Ok(Reply::Continue),
        }
    }
}

pub fn run(session: &Session, scratch: &Scratch, holder: &UnixStream) -> ! {
    let oversight = Oversight::begin(session, "/");
    let (channel, assignment) = Assignment::receive(holder);
    match oversight {
        Ok(mut oversight) => {
            let started = start(session, scratch, &mut oversight, &channel, assignment);
            oversight.see_through(&channel, started, processes::end_all);
        }
        Err(error) => drop(wire::send(&channel, &Err::<(), _>(error))),
    }
    sys::exit(0)
}

fn start(
    session: &Session,
    scratch: &Scratch,
    oversight: &mut Oversight,
    channel: &UnixStream,
    Assignment { gate, stdio }: Assignment,
) -> Result<()> {
    let mut launch = Assignment::read_launch(channel)?;
    rustix::process::set_child_subreaper(Some(getpid())).step("adopt the command's processes")?;
    command::drop_capabilities(CapabilitySet::empty(), CapabilitySet::empty())
        .step("drop capabilities")?;
    let mut rules = Rules::new(session.landlock_abi)?;
    let mut layout = furnishing::lay_out(&mut launch.plan, &scratch.root, &mut rules)?;
    let stdio = command::admit_all(stdio, &mut rules)?;
    layout.note_files(&stdio);
    let unruled = mount::locate(CWD, scratch.root.join(Scratch::UNRULED));
    let unruled = unruled.step("prepare the Landlock check")?;
    let private = if launch.plan.terminal { &stdio[..] } else { &[] };
    let reader = Reader::on_host(private).step("note the command's terminal")?;
    let runnable = programs::runnable(&mut layout);
    let host = SharedHost {
        sockets: Sockets::new(launch.plan.ports.clone(), &scratch.root.join(Scratch::MARKS)),
    };
    rules.enforce()?;

    let (link, their_link) = UnixStream::pair().step("open a channel to the command")?;
    if oversight.fork_command()?.is_none() {
        let Err(error) = exec(session, launch, stdio, unruled, runnable, &their_link);
        let _ = wire::send(&their_link, &Err::<(), _>(error));
        sys::exit(1)
    }
    drop((their_link, stdio, runnable));
    let gate = supervisor::open_gate(&mut launch.plan, &layout, Tier::Landlock, gate)?;
    let transport = oversight.receive_transport(&link)?;
    let supervisor = Supervisor::new(gate, layout, Some(reader), Some(host), launch.plan.diversion);
    oversight.answer_calls(supervisor, transport)?;
    oversight.await_exec(&link)
}

/// Runs in the command.
fn exec(
    session: &Session,
    Launch { plan, probe }: Launch,
    stdio: Vec<OwnedFd>,
    unruled: OwnedFd,
    runnable: Option<Vec<OwnedFd>>,
    supervisor: &UnixStream,
) -> Result<Infallible> {
    // In the supervisor's session it could join its group, and signal that.
    rustix::process::setsid().step("start a session")?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
        .step("follow the supervisor")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    limits::tasks_on_host().and_then(limits::apply_to_self).step("set resource limits")?;
    command::connect(stdio)?;
    // These narrow the supervisor's rules, which it has inherited, to reading alone.
    let mut rules = Rules::new(session.landlock_abi)?;
    let rights = if runnable.is_some() { rules::READ & !rules::RUN } else { rules::READ };
    mount::locate(CWD, "/").and_then(|root| rules.allow(root, rights)).step("allow reading")?;
    for place in runnable.into_iter().flatten() {
        rules.allow(place, rules::RUN).step("allow running programs")?;
    }
    rules.enforce()?;
    // From here on the supervisor would refuse the write before Landlock could.
    probe::check_landlock(unruled)?;
    let listener =
        command::submit(session).step("get a seccomp listener, which the landlock tier needs")?;
    command::send_listener(supervisor, Some(listener))?;
    probe::check_privileges()?;
    probe::check_supervision()?;
    if let Some(targets) = &probe {
        probe::check_targets(targets, Tier::Landlock)?;
    }
    command::run_program(session, plan, supervisor)
}
