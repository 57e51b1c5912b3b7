//! The agent's handle on the holder of one tier.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::confinement::{Confinement, Tier};
use super::error::{Result, SandboxError, Step};
use super::listeners::{TABLES, listener};
use super::plan::{Plan, Scrutiny};
use super::probe;
use super::running::Running;
use super::spawner::HolderSocket;
use super::wire::{self, Launch};

const HELLO_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it ends every command.
#[derive(Debug)]
pub struct Client {
    tier: Tier,
    holder: Result<HolderSocket>,
    expected: OnceLock<Confinement>,
    probed: OnceLock<Confinement>,
    /// Whether a command has passed the checks that each makes before its `exec`.
    checked: AtomicBool,
}

impl Client {
    pub fn start(program: &Path, tier: Tier, abi_cap: Option<u32>) -> Client {
        let holder = HolderSocket::to_new_holder(program)
            .and_then(|socket| wire::send(&socket.control, &(tier, abi_cap)).map(|()| socket))
            .step(format_args!("start {}", program.display()));
        Client {
            tier,
            holder,
            expected: OnceLock::new(),
            probed: OnceLock::new(),
            checked: false.into(),
        }
    }

    pub fn expected(&self) -> Confinement {
        self.expected
            .get_or_init(|| {
                self.hello().unwrap_or_else(|error| Confinement::failed(self.tier, &error))
            })
            .clone()
    }

    pub fn confinement(&self) -> Confinement {
        let probe = || {
            let expected = self.expected();
            if expected.problem.is_some() {
                return expected;
            }
            match probe::run(self.tier, |launch, stdio| self.launch(launch, stdio)) {
                Ok(()) => Confinement { verified: true, ..expected },
                Err(error) => Confinement::failed(self.tier, &error),
            }
        };
        self.probed.get_or_init(probe).clone()
    }

    pub fn observed(&self) -> Confinement {
        let verified = self.checked.load(Ordering::Relaxed);
        self.probed.get().cloned().unwrap_or_else(|| Confinement { verified, ..self.expected() })
    }

    pub fn spawn(&self, plan: &Plan, stdio: [OwnedFd; 3]) -> Result<Running> {
        self.require_available()?;
        let running = self.launch(&Launch { plan: plan.clone(), probe: None }, stdio)?;
        self.checked.store(true, Ordering::Relaxed);
        Ok(running)
    }

    pub fn adopt(&self, fd: OwnedFd) {
        if let Ok(control) = self.control() {
            // Without a holder the descriptor is closed here, which only costs time.
            let _ = wire::send_request(control, wire::ADOPT, &[fd.as_fd()]);
        }
    }

    pub fn rest(&self) {
        if let Ok(control) = self.control() {
            let _ = wire::send_request(control, wire::REST, &[]);
        }
    }

    pub fn tcp_socket(&self, v6: bool) -> Result<OwnedFd> {
        self.require_available()?;
        let channel = self.ask(if v6 { wire::TCP_V6 } else { wire::TCP_V4 }, &[])?;
        wire::receive_file(&channel).step("hear from the sandbox's holder")?
    }

    pub fn listening_ports(&self) -> BTreeSet<u16> {
        let Ok(channel) = self.ask(wire::TCP_TABLES, &[]) else { return BTreeSet::new() };
        // A machine need not have IPv6.
        let tables = TABLES.iter().filter_map(|_| wire::receive_file(&channel).ok()?.ok());
        let tables = tables.filter_map(|table| io::read_to_string(File::from(table)).ok());
        let ports =
            |table: String| Vec::from_iter(table.lines().filter_map(listener).map(|it| it.port));
        tables.flat_map(ports).collect()
    }

    fn require_available(&self) -> Result<()> {
        self.observed().problem.map_or(Ok(()), |problem| Err(SandboxError::Unavailable { problem }))
    }

    /// Sends the holder a request, and returns the channel that is for that request alone.
    fn ask(&self, request: u8, fds: &[OwnedFd]) -> Result<UnixStream> {
        let (channel, theirs) = UnixStream::pair().step("open a channel to the sandbox")?;
        let fds: Vec<_> = [theirs.as_fd()].into_iter().chain(fds.iter().map(AsFd::as_fd)).collect();
        wire::send_request(self.control()?, request, &fds).step("reach the sandbox's holder")?;
        Ok(channel)
    }

    fn control(&self) -> Result<&UnixStream> {
        self.holder.as_ref().map(|holder| &holder.control).map_err(Clone::clone)
    }

    fn hello(&self) -> Result<Confinement> {
        let control = self.control()?;
        control
            .set_read_timeout(Some(HELLO_TIMEOUT))
            .and_then(|()| wire::receive(control))
            .step("hear from the sandbox's holder")?
    }

    fn launch(&self, launch: &Launch, stdio: [OwnedFd; 3]) -> Result<Running> {
        let (gate, theirs) = UnixStream::pair().step("open a channel to the write gate")?;
        let [stdin, stdout, stderr] = stdio;
        let request = match launch.plan.scrutiny(self.tier) {
            Scrutiny::Usual => wire::SPAWN,
            Scrutiny::Close => wire::SPAWN_UNDER_SCRUTINY,
        };
        let channel = self.ask(request, &[theirs.into(), stdin, stdout, stderr])?;
        match wire::send(&channel, launch) {
            // The other side gave up before reading, and its answer says why.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
                ) => {}
            sent => sent.step("send the command to the sandbox")?,
        }
        wire::receive::<Result<()>>(&channel).map_err(SandboxError::lost)??;
        Ok(Running::new(channel, gate))
    }
}
