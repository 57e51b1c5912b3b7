//! Process 1 of a command's PID namespace: builds the view, starts the command and supervises it.
//!
//! The command cannot make it lie. It keeps a capability and is not dumpable, so it cannot be
//! traced; and the kernel drops signals sent to an init from inside its namespace.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::CWD;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, WaitStatus};
use rustix::thread::CapabilitySet;

use super::error::{Result, Step};
use super::holder::Session;
use super::oversight::{Assignment, Oversight};
use super::rules::Rules;
use super::supervisor::filter::Route;
use super::supervisor::layout::Layout;
use super::supervisor::reads::Reader;
use super::supervisor::{self, Supervisor};
use super::view::View;
use super::{Tier, command, mount, stage, sys, wire};

pub fn run(session: &Session, holder: &UnixStream) -> ! {
    let prepared = Oversight::begin(session, stage::HOST).and_then(|mut oversight| {
        let prepared = prepare(session, &mut oversight)?;
        Ok((oversight, prepared))
    });
    let (channel, assignment) = Assignment::receive(holder);
    match prepared {
        Ok((mut oversight, prepared)) => {
            let started = start(&mut oversight, prepared, &channel, assignment);
            oversight.see_through(&channel, started, end_all);
            // The mounts stay whole until the agent lets go, which is a hang-up.
            let mut hang_up = [PollFd::new(&channel, PollFlags::empty())];
            let _ = retry_on_intr(|| rustix::event::poll(&mut hang_up, None));
        }
        Err(error) => drop(wire::send(&channel, &Err::<(), _>(error))),
    }
    sys::exit(0)
}

/// Everything that can be done before the plan is known.
struct Prepared {
    view: View,
    link: UnixStream,
}

fn prepare(session: &Session, oversight: &mut Oversight) -> Result<Prepared> {
    let rules = Rules::new(session.landlock_abi)?;
    let unruled = mount::locate(CWD, stage::UNRULED).step("prepare the Landlock check")?;
    let (link, their_link) = UnixStream::pair().step("open a channel to the command")?;
    // The command gives up its privileges while the view is being built. Both processes hold the
    // same ruleset, and the pivot moves both to the new root.
    if oversight.fork_command()?.is_none() {
        let Err(error) = command::exec(session, unruled, rules, &their_link);
        let _ = wire::send(&their_link, &Err::<(), _>(error));
        sys::exit(1)
    }
    Ok(Prepared { view: View::prepare(session, rules)?, link })
}

fn start(
    oversight: &mut Oversight,
    Prepared { view, link }: Prepared,
    channel: &UnixStream,
    Assignment { gate, stdio }: Assignment,
) -> Result<()> {
    let mut launch = Assignment::read_launch(channel)?;
    let mounts = std::mem::take(&mut launch.plan.mounts);
    let mut layout = Layout::of_view(&mounts);
    // A link cannot cross a mount, so the gate takes its handles on the host's before those go.
    let gate = supervisor::open_gate(&mut launch.plan, &layout, Tier::Full, gate)?;
    let transport = oversight.receive_transport(&link)?;
    // The command reads the rest meanwhile. It goes no further until it has its streams.
    let sent = wire::send(&link, &launch);
    view.enter(&mounts, launch.plan.temporary, transport.route())?;
    layout.note_files(&stdio);
    let reader = gate.hides_credentials().then(|| Reader::in_view(&mut layout, &stdio));
    let reader = reader.transpose().step("note the command's terminal")?;
    if transport.route() == Route::Tracer {
        gate.expect_unseen_sockets();
    }
    // It writes with the command's rights. This one reads the calls of a process that is not
    // dumpable, and of any where Yama would forbid that. The other mounts a mask that comes late.
    command::drop_capabilities(CapabilitySet::SYS_PTRACE, CapabilitySet::SYS_ADMIN)
        .step("drop capabilities")?;
    oversight.answer_calls(
        Supervisor::new(gate, layout, reader, None, launch.plan.diversion),
        transport,
    )?;
    let streams = stdio.each_ref().map(AsFd::as_fd);
    let sent = sent.and_then(|()| wire::send_request(&link, wire::SPAWN, &streams));
    drop(stdio);
    if sent.is_err() {
        // The command may have failed already and said why. If not, it must stop waiting.
        let _ = link.shutdown(Shutdown::Write);
    }
    oversight.await_exec(&link)?;
    sent.step("start the command")
}

/// Kills and reaps every other process in the namespace.
fn end_all(reaped: &mut dyn FnMut(Pid, WaitStatus)) {
    let _ = sys::kill(-1, libc::SIGKILL);
    let every_kind_of_child = WaitOptions::from_bits_retain(libc::__WALL as u32);
    while let Ok(Some((pid, status))) = retry_on_intr(|| rustix::process::wait(every_kind_of_child))
    {
        reaped(pid, status);
    }
}
