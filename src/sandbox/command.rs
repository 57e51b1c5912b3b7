//! The last steps before a command's program runs: give up every privilege, check, execute.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::SigSet;
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::error::{Result, SandboxError, Step};
use super::holder::Session;
use super::rules::Rules;
use super::wire::Launch;
use super::{limits, mount, probe, sys};

/// What the init made ready.
pub struct Prepared {
    pub rules: Rules,
    /// Standard input, output and error.
    pub streams: Vec<OwnedFd>,
    /// A directory that only Landlock keeps the command from writing.
    pub unruled: OwnedFd,
}

pub fn exec(session: &Session, launch: &Launch, prepared: Prepared) -> Result<Infallible> {
    let Prepared { rules, streams, unruled } = prepared;
    let plan = &launch.plan;
    let (program, arguments) =
        plan.argv.split_first().ok_or("it is empty").step("read the command")?;

    // Leading a group but not a session, it gains no controlling terminal by opening one.
    rustix::process::setpgid(None, None).step("start a process group")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    let installers =
        [nix::unistd::dup2_stdin::<&OwnedFd>, nix::unistd::dup2_stdout, nix::unistd::dup2_stderr];
    for (install, stream) in installers.into_iter().zip(&streams) {
        install(stream).step("connect a standard stream")?;
    }
    sys::close_all_on_exec().step("close other descriptors")?;
    limits::apply_to_self().step("set resource limits")?;
    drop_capabilities().step("drop capabilities")?;
    rules.enforce()?;
    seccompiler::apply_filter(&session.filter).step("install the seccomp filter")?;

    // This closes `unruled`, so no path through `/proc/self/fd` can lead outside the view.
    probe::check_quickly(unruled)?;
    if let Some(targets) = &launch.probe {
        probe::check_targets(targets)?;
    }
    std::env::set_current_dir(&plan.cwd).step(format_args!("enter {}", plan.cwd.display()))?;

    let error =
        Command::new(program).args(arguments).env_clear().envs(plan.env.iter().cloned()).exec();
    let program = program.to_string_lossy().into_owned();
    Err(if mount::is_absent(&error) {
        SandboxError::NotFound { program }
    } else {
        SandboxError::NotExecutable { program, cause: error.to_string() }
    })
}

fn drop_capabilities() -> io::Result<()> {
    use CapabilitiesSecureBits as Bits;
    // Without these, root would regain its capabilities on `exec`.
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
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}
