//! Runs the person's key command. It is theirs, so it is not confined, but nothing in the
//! workspace may decide what it runs.

use std::io::{self, Read};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::SecretString;
use vouchsafe_broker::host::Launcher;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::clip;

use super::Access;
use super::keyring::{MAX_KEY, checked};
use crate::provider::ProviderError;

const DEFAULT_LIMIT_S: u16 = 30;
const MAX_OUTPUT: usize = 4 * MAX_KEY;
const POLL: Duration = Duration::from_millis(5);

pub(super) struct KeyCommand {
    line: String,
    limit: Duration,
    launcher: Launcher,
    directory: PathBuf,
}

enum Stop {
    Cancelled,
    /// It ran, and ended with this status and message.
    Exited(String),
    Failed(String),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(format!("could not run ({error})"))
    }
}

impl KeyCommand {
    pub fn new(line: &str, limit_s: Option<NonZeroU16>, access: &Access) -> Self {
        let limit = Duration::from_secs(limit_s.map_or(DEFAULT_LIMIT_S, Into::into).into());
        let directory = if access.home.is_dir() { access.home.clone() } else { "/".into() };
        Self { line: line.to_owned(), limit, launcher: access.launcher.clone(), directory }
    }

    /// The first line of its output, which is where `pass` keeps a password. A cloud's own tool
    /// has a `remedy` for when it fails.
    pub fn run(
        &self,
        remedy: Option<&str>,
        cancel: Option<&Cancel>,
    ) -> Result<SecretString, ProviderError> {
        self.first_line(cancel).map_err(|stop| {
            ProviderError::Credential(match (stop, remedy) {
                (Stop::Cancelled, _) => return ProviderError::Cancelled,
                (Stop::Exited(why) | Stop::Failed(why), Some(remedy)) => {
                    format!("no credentials for the cloud: its tool {why}; {remedy}")
                }
                (Stop::Exited(why), None) => format!("the key command {why}; try it in a shell"),
                (Stop::Failed(why), None) => format!("the key command {why}"),
            })
        })
    }

    fn first_line(&self, cancel: Option<&Cancel>) -> Result<SecretString, Stop> {
        let mut child = self
            .launcher
            .command("/bin/sh")
            .args(["-c", &self.line])
            .current_dir(&self.directory)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let (status, out, err) = self.watch(&mut child, cancel).inspect_err(|_| {
            // It has not been waited for, so the id is still its own.
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.wait();
        })?;
        let out = String::from_utf8_lossy(&out);
        let err = String::from_utf8_lossy(&err);
        let first = out.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        if !status.success() {
            let said = err.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no message");
            let said =
                if first.is_empty() { said.to_owned() } else { said.replace(first, "[key]") };
            let said = clip(said.trim(), 200);
            return Err(Stop::Exited(format!("failed ({status}: {said})")));
        }
        checked(first).map_err(|why| Stop::Failed(format!("printed no usable key: {why}")))
    }

    /// It ends with the process and not with its pipes, which an agent it started may keep open.
    fn watch(
        &self,
        child: &mut Child,
        cancel: Option<&Cancel>,
    ) -> Result<(ExitStatus, Vec<u8>, Vec<u8>), Stop> {
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (mut stdout, mut stderr) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        ioctl_fionbio(&stdout, true).and(ioctl_fionbio(&stderr, true)).map_err(io::Error::from)?;
        let started = Instant::now();
        let mut out = Vec::new();
        let mut err = Vec::new();
        loop {
            let ended = child.try_wait()?;
            // Each read stops when the pipe is empty, and keeps what it got.
            let _ = (&mut stdout).take(MAX_OUTPUT as u64).read_to_end(&mut out);
            let _ = (&mut stderr).take(MAX_OUTPUT as u64).read_to_end(&mut err);
            if let Some(status) = ended {
                return Ok((status, out, err));
            } else if cancel.is_some_and(Cancel::is_cancelled) {
                return Err(Stop::Cancelled);
            } else if out.len() + err.len() > MAX_OUTPUT {
                return Err(Stop::Failed(format!("printed over {} KiB", MAX_OUTPUT >> 10)));
            } else if started.elapsed() > self.limit {
                return Err(Stop::Failed(format!(
                    "did not finish in {} s; it cannot ask on this terminal, so unlock its store \
                     first, or raise key_timeout_s",
                    self.limit.as_secs()
                )));
            }
            std::thread::sleep(POLL);
        }
    }
}
