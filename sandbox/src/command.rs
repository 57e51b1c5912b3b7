//! The last steps before a command's program runs: give up every privilege, check, execute.

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::SigSet;
use rustix::fs::{FileType, OFlags};
use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::confinement::Tier;
use super::error::{Result, SandboxError, Step};
use super::holder::Session;
use super::plan::Plan;
use super::rules::Rules;
use super::supervisor::filter::{self, Route};
use super::wire::{self, Launch};
use super::{limits, mount, probe, sys, terminal};

/// `unruled` is a directory that only Landlock keeps the command from writing.
pub fn exec(
    session: &Session,
    unruled: OwnedFd,
    mut rules: Rules,
    init: &UnixStream,
) -> Result<Infallible> {
    // Leading a group but not a session, it gains no controlling terminal by opening one.
    rustix::process::setpgid(None, None).step("start a process group")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    limits::apply_to_self(0).step("set resource limits")?;
    drop_capabilities(CapabilitySet::empty(), CapabilitySet::empty()).step("drop capabilities")?;
    let listener = match submit(session) {
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
            let traced =
                filter::compile(Tier::Full, session.landlock_abi, Route::Tracer, session.scrutiny);
            let traced = traced.step("compile the seccomp filter")?;
            seccompiler::apply_filter(&traced).step("install the seccomp filter")?;
            None
        }
        listener => Some(listener.step("get a seccomp listener")?),
    };
    send_listener(init, listener)?;

    let Launch { plan, probe } = wire::receive(init).step("read the command")?;
    // These arrive once the view is in place and the ruleset is complete.
    let stdio = wire::receive_request(init).and_then(|(_, fds)| <[OwnedFd; 3]>::try_from(fds).ok());
    let stdio = stdio.ok_or("they did not arrive").step("receive the standard streams")?;
    connect(admit_all(stdio, &mut rules)?)?;
    rules.enforce()?;

    // This closes `unruled`, so no path through `/proc/self/fd` can lead outside the view.
    probe::check_landlock(unruled)?;
    probe::check_privileges()?;
    if let Some(targets) = &probe {
        probe::check_targets(targets, Tier::Full)?;
    }
    run_program(session, plan, init)
}

/// Installs the filter. Gives the descriptor on which the command's supervised calls arrive.
pub fn submit(session: &Session) -> io::Result<OwnedFd> {
    // Otherwise the supervisor could not read their arguments until the program has started.
    rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    sys::notify::install(&session.filter)
}

/// With none, the supervisor is to trace the command.
pub fn send_listener(supervisor: &UnixStream, listener: Option<OwnedFd>) -> Result<()> {
    let fds: Vec<_> = listener.iter().map(AsFd::as_fd).collect();
    wire::send(supervisor, &Result::Ok(()))
        .and_then(|()| wire::send_request(supervisor, wire::SUPERVISE, &fds))
        .step("submit to the supervisor")
}

pub fn run_program(session: &Session, plan: Plan, supervisor: &UnixStream) -> Result<Infallible> {
    let (program, arguments) =
        plan.argv.split_first().ok_or("it is empty").step("read the command")?;
    std::env::set_current_dir(&plan.cwd).step(format_args!("enter {}", plan.cwd.display()))?;

    if plan.terminal {
        terminal::take(session.process, supervisor).step("take its private terminal")?;
    }
    let error = Command::new(program).args(arguments).env_clear().envs(plan.env).exec();
    let program = program.to_string_lossy().into_owned();
    Err(if mount::is_absent(&error) {
        SandboxError::NotFound { program }
    } else {
        SandboxError::NotExecutable { program, cause: error.to_string() }
    })
}

pub fn admit_all(stdio: [OwnedFd; 3], rules: &mut Rules) -> Result<Vec<OwnedFd>> {
    stdio.into_iter().map(|stream| admit(stream, rules).step("connect a standard stream")).collect()
}

/// Makes these the standard streams, and the only descriptors that the program will have.
pub fn connect(stdio: Vec<OwnedFd>) -> Result<()> {
    let installers =
        [nix::unistd::dup2_stdin::<OwnedFd>, nix::unistd::dup2_stdout, nix::unistd::dup2_stderr];
    for (install, stream) in installers.into_iter().zip(stdio) {
        install(stream).step("connect a standard stream")?;
    }
    sys::close_all_on_exec().step("close other descriptors")
}

/// A standard stream is the one handle that a command has on the host's own mounts.
fn admit(stream: OwnedFd, rules: &mut Rules) -> io::Result<OwnedFd> {
    let stat = rustix::fs::fstat(&stream)?;
    let kind = FileType::from_raw_mode(stat.st_mode);
    if kind.is_dir() || rustix::fs::fcntl_getfl(&stream)?.contains(OFlags::PATH) {
        return Err(io::Error::other("it must be an open file, pipe, socket or terminal"));
    }
    // Root could change the mode of the host's `/dev/null`. The view's is on a read-only mount.
    if kind == FileType::CharacterDevice && stat.st_rdev == rustix::fs::makedev(1, 3) {
        return Ok(std::fs::File::options().read(true).write(true).open("/dev/null")?.into());
    }
    rules.allow_reopening(&stream)?;
    Ok(stream)
}

/// Drops all but those `kept`, and those `reserved` for a thread to take up again. No program that
/// is executed inherits either.
pub fn drop_capabilities(kept: CapabilitySet, reserved: CapabilitySet) -> io::Result<()> {
    use CapabilitiesSecureBits as Bits;
    // These keep root from regaining its capabilities on `exec`. Where they cannot be set,
    // `no_new_privs` does that alone.
    if rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        rustix::thread::set_capabilities_secure_bits(
            Bits::NO_ROOT
                | Bits::NO_ROOT_LOCKED
                | Bits::NO_SETUID_FIXUP
                | Bits::NO_SETUID_FIXUP_LOCKED
                | Bits::KEEP_CAPS_LOCKED
                | Bits::NO_CAP_AMBIENT_RAISE
                | Bits::NO_CAP_AMBIENT_RAISE_LOCKED,
        )?;
        sys::clear_bounding_set()?;
    }
    rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: kept,
            permitted: kept | reserved,
            inheritable: CapabilitySet::empty(),
        },
    )?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}
