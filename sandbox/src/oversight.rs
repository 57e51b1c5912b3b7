//! The first thread of a command's supervisor, in either tier: it reaps the command's processes,
//! relays the agent's signals, and reports the end.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, WaitStatus};

use super::error::{Result, Step};
use super::holder::Session;
use super::limits::{Census, ProcessLimit};
use super::memory::OomScore;
use super::running::{Exit, INTERRUPT};
use super::supervisor::tracer::Tracer;
use super::supervisor::workers::{self, Transport};
use super::supervisor::{Supervisor, processes};
use super::sys;
use super::wire::{self, Launch};
use crate::write_gate::Ending;

/// How long a git hook has to put back what it has put aside.
const TIME_TO_TIDY_UP: Duration = Duration::from_secs(5);
/// Nothing tells of the end of a process whose parent is stopped, so it is looked for this often.
const WHILE_TIDYING: Duration = Duration::from_millis(10);

/// What the holder passes on from the agent, besides the channel to it.
pub struct Assignment {
    pub gate: UnixStream,
    pub stdio: [OwnedFd; 3],
}

impl Assignment {
    pub fn receive(holder: &UnixStream) -> (UnixStream, Self) {
        let Some((_, fds)) = wire::receive_request(holder) else { sys::exit(0) };
        // Fewer arrive when descriptors have run out. Closing those that did tells the agent.
        let Ok([channel, gate, stdio @ ..]) = <[OwnedFd; 5]>::try_from(fds) else { sys::exit(1) };
        (channel.into(), Self { gate: gate.into(), stdio })
    }

    pub fn read_launch(channel: &UnixStream) -> Result<Launch> {
        let mut launch: Launch = wire::receive(channel).step("read the command")?;
        // Paths sort by component, so each mount comes directly before those beneath it.
        launch.plan.mounts.sort_by(|one, other| one.at.cmp(&other.at));
        Ok(launch)
    }
}

/// Kills every process of the command, and shows each to its argument as it is reaped.
pub type EndAll = fn(&mut dyn FnMut(Pid, WaitStatus));

pub struct Oversight<'a> {
    session: &'a Session,
    children: SignalFd,
    /// Held until the command has been forked.
    oom_score: Option<OomScore>,
    census: Option<Census>,
    command: Option<Pid>,
    exit: Option<Exit>,
    supervisor: Option<Arc<Supervisor>>,
    tracer: Option<Tracer>,
}

impl<'a> Oversight<'a> {
    /// `host_root` is where the host's root is now.
    pub fn begin(session: &'a Session, host_root: &str) -> Result<Self> {
        session.process.reap_children_unseen(false);
        rustix::process::setsid().step("start a session")?;
        // The last two would end the supervisor for a lease that is broken, or a file too large.
        let blocked = Signal::SIGCHLD | Signal::SIGIO | Signal::SIGXFSZ;
        let children = blocked
            .thread_block()
            .and_then(|()| {
                SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_CLOEXEC)
            })
            .step("watch for the command's end")?;
        let oom_score = OomScore::open(&Path::new(host_root).join("proc"));
        let oom_score = Some(oom_score.step("prepare the command for a lack of memory")?);
        Ok(Self {
            session,
            children,
            oom_score,
            census: None,
            command: None,
            exit: None,
            supervisor: None,
            tracer: None,
        })
    }

    /// `None` in the child.
    pub fn fork_command(&mut self) -> Result<Option<Pid>> {
        let Session { process, cgroup, .. } = self.session;
        let score = self.oom_score.take();
        score.iter().try_for_each(OomScore::raise).step("have the command killed first")?;
        // A container may forbid the call that takes a cgroup. The score holds without one.
        let limited = cgroup.as_ref().and_then(|it| process.fork_into(it.as_fd()).ok());
        self.command = limited.map_or_else(|| process.fork(0), Ok).step("start a process")?;
        if self.command.is_some() {
            score.iter().try_for_each(OomScore::restore).step("have the supervisor killed last")?;
        }
        Ok(self.command)
    }

    /// Waits until the command has installed its filter.
    pub fn receive_transport(&mut self, link: &UnixStream) -> Result<Transport> {
        wire::receive::<Result<()>>(link).step("start the command")??;
        let (_, mut fds) =
            wire::receive_request(link).ok_or("it ended").step("start the command")?;
        if let Some(listener) = fds.pop() {
            return Ok(Transport::Listener(listener));
        }
        let attached = self.command.ok_or(Errno::SRCH.into()).and_then(Tracer::attach);
        let tracer = self.tracer.insert(attached.step("trace the command")?);
        Ok(Transport::Tracer(Arc::clone(&tracer.queue)))
    }

    /// After this the process has threads, and must not fork.
    pub fn answer_calls(
        &mut self,
        supervisor: Arc<Supervisor>,
        transport: Transport,
    ) -> Result<()> {
        workers::start(self.supervisor.insert(supervisor), transport)
            .step("answer the command's calls")
    }

    /// A successful `exec` closes the link without a word. Before that, a command that has
    /// [taken a terminal](super::terminal) names the process that is to be its program.
    pub fn await_exec(&mut self, link: &UnixStream) -> Result<()> {
        loop {
            let mut hear = || {
                while !self.attend_once(link, None)? {}
                wire::receive::<Result<i32>>(link)
            };
            match hear() {
                Ok(program) => self.command = Pid::from_raw(program?),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                Err(error) => return Err(error).step("learn whether the command started"),
            }
            wire::send_bytes(link, &[0]).step("start the command")?;
        }
    }

    /// Tells the agent whether the command started and, once all is settled, how it ended.
    pub fn see_through(mut self, channel: &UnixStream, started: Result<()>, end_all: EndAll) {
        let is_running = wire::send(channel, &started).is_ok() && started.is_ok();
        if is_running {
            // After an error, as after a hang-up, the command is killed.
            let _ = self.relay_signals(channel).and_then(|()| self.let_hooks_tidy_up(channel));
        }
        let with_hooks = self.supervisor.iter().filter(|it| !it.hooks.running().is_empty());
        with_hooks.for_each(|it| it.gate.note_killed_hook());
        let ending =
            if matches!(self.exit, Some(Exit::Code(_))) { Ending::Exited } else { Ending::Killed };
        // Nobody stopped it. It had more to print than its reader wanted.
        if matches!(self.exit, Some(Exit::Signal(libc::SIGPIPE))) {
            self.supervisor.iter().for_each(|it| it.gate.note_end_of_program(0));
        }
        self.supervisor.iter().for_each(|it| it.stop_answering());
        end_all(&mut |pid, status| self.note_exit(pid, status));
        self.supervisor.iter().for_each(|it| it.end(ending));
        if let Some(exit) = self.exit.filter(|_| is_running) {
            let _ = wire::send(channel, &exit);
        }
    }

    /// Returns when the command has ended or is interrupted. An error means that it is to be killed.
    fn relay_signals(&mut self, mut channel: &UnixStream) -> io::Result<()> {
        self.census = (self.session.processes == ProcessLimit::Counted).then(Census::begin);
        while let (None, Some(command)) = (self.exit, self.command) {
            if self.attend_once(channel, None)? && self.exit.is_none() {
                let mut signal = [0];
                channel.read_exact(&mut signal)?;
                if signal == [INTERRUPT] {
                    break;
                }
                let _ = sys::kill(-command.as_raw_pid(), signal[0].into());
            }
            if self.census.as_mut().is_some_and(Census::finds_too_many) {
                self.exit.get_or_insert(Exit::TooManyTasks);
            }
        }
        Ok(())
    }

    /// If a git hook is running, interrupts that as Ctrl-C would and waits for it.
    fn let_hooks_tidy_up(&mut self, mut channel: &UnixStream) -> io::Result<()> {
        let Some(supervisor) = &self.supervisor else { return Ok(()) };
        let hooks = supervisor.hooks.running();
        // A switch or a rebase is taken back whole only if it is killed outright.
        if hooks.is_empty()
            || supervisor.gate.is_amid_stages()
            || self.exit == Some(Exit::TooManyTasks)
        {
            return Ok(());
        }
        let is_of_a_hook = |pid: &i32| {
            hooks.contains(pid) || processes::ancestors(*pid).any(|it| hooks.contains(&it))
        };
        let (of_hooks, others): (Vec<_>, Vec<_>) = processes::own().partition(is_of_a_hook);
        // A shell would go on to its next command. Killed, it would break the pipes that a hook prints to.
        others.iter().for_each(|pid| _ = sys::kill(*pid, libc::SIGSTOP));
        // A second interrupt would cut their tidying short.
        if !self.exit.is_some_and(Exit::is_by_interrupt) {
            of_hooks.iter().for_each(|pid| _ = sys::kill(*pid, libc::SIGINT));
        }
        let deadline = Instant::now() + TIME_TO_TIDY_UP;
        while Instant::now() < deadline
            && of_hooks.iter().any(|it| processes::is_running(*it))
            && !self.census.as_mut().is_some_and(Census::finds_too_many)
        {
            if self.attend_once(channel, Some(WHILE_TIDYING))? {
                channel.read_exact(&mut [0])?;
            }
        }
        Ok(())
    }

    /// Waits for something to happen, and deals with it. Says whether `socket` is readable.
    fn attend_once(&mut self, socket: &UnixStream, at_most: Option<Duration>) -> io::Result<bool> {
        let gate = self.supervisor.as_ref().map(|it| &it.gate);
        let sources = [
            Some(socket.as_fd()),
            Some(self.children.as_fd()),
            Some(self.session.holder.as_fd()),
            gate.and_then(|gate| gate.unheard()),
            self.tracer.as_ref().map(Tracer::answered),
        ];
        let mut fds = sources.map(|fd| {
            let events = fd.map_or(PollFlags::empty(), |_| PollFlags::IN);
            PollFd::from_borrowed_fd(fd.unwrap_or(self.children.as_fd()), events)
        });
        let patience =
            self.census.as_ref().map(|_| Census::INTERVAL).into_iter().chain(at_most).min();
        let patience = patience.and_then(|it| Timespec::try_from(it).ok());
        retry_on_intr(|| rustix::event::poll(&mut fds, patience.as_ref()))?;
        let [is_readable, child_changed, holder_gone, broker_spoke, answered] =
            fds.map(|fd| !fd.revents().is_empty());
        if broker_spoke {
            gate.iter().for_each(|gate| gate.listen());
        }
        if answered {
            self.tracer.iter_mut().for_each(Tracer::deliver_answers);
        }
        if child_changed {
            self.children.read_signal()?;
            self.reap()?;
        }
        if holder_gone { Err(io::Error::other("its session has ended")) } else { Ok(is_readable) }
    }

    fn reap(&mut self) -> io::Result<()> {
        let options = WaitOptions::NOHANG | WaitOptions::from_bits_retain(libc::__WALL as u32);
        // Traced processes can keep this busy for ever, and the agent must still be heard.
        for _ in 0..1024 {
            let (pid, status) = match rustix::process::wait(options) {
                Ok(None) | Err(Errno::CHILD) => return Ok(()),
                Ok(Some(changed)) => changed,
                Err(error) => return Err(error.into()),
            };
            self.tracer.iter_mut().for_each(|tracer| tracer.hear(pid, status));
            self.note_exit(pid, status);
        }
        Ok(nix::sys::signal::raise(Signal::SIGCHLD)?)
    }

    /// A stop is no exit. One is reported when a process has asked its parent to trace it.
    fn note_exit(&mut self, pid: Pid, status: WaitStatus) {
        if self.exit.is_none() && Some(pid) == self.command {
            let signal = status.terminating_signal().map(Exit::Signal);
            self.exit = status.exit_status().map(Exit::Code).or(signal);
        }
    }
}
