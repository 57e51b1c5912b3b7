//! Starts holders. Each is this program run again or, where there will be many, a fork of one
//! *spawner* that was: forks share the half MiB of addresses that loading the program writes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use vouchsafe_common::sync::lock;

use super::sys::{self, SingleThreaded};
use super::{holder, wire};

/// The `argv[0]` of a holder, of the spawner and of all that they fork.
pub const NAME: &str = "vouchsafe-sandbox";
const SPAWNER: &str = "spawner";

/// The program whose holders are forked, and its spawner once that has been needed.
static SHARED: Mutex<Option<(PathBuf, Option<HolderSocket>)>> = Mutex::new(None);

/// For a process that will hold many sessions.
pub fn share_holders_of(program: &Path) {
    *lock(&SHARED) = Some((program.to_owned(), None));
}

/// The socket to a holder or the spawner. Closing it ends that process.
#[derive(Debug)]
pub struct HolderSocket {
    pub control: UnixStream,
    /// `None` where it is the spawner's child.
    process: Option<Child>,
}

impl HolderSocket {
    pub fn to_new_holder(program: &Path) -> io::Result<HolderSocket> {
        let mut shared = lock(&SHARED);
        let Some((_, spawner)) = shared.as_mut().filter(|(shared, _)| shared == program) else {
            drop(shared);
            return HolderSocket::execute(program, None);
        };
        let (control, theirs) = UnixStream::pair()?;
        let ask =
            |it: &HolderSocket| wire::send_request(&it.control, wire::SPAWN, &[theirs.as_fd()]);
        // One that was killed is replaced. Its holders have no need of it.
        if spawner.as_ref().is_none_or(|it| ask(it).is_err()) {
            ask(spawner.insert(HolderSocket::execute(program, Some(SPAWNER))?))?;
        }
        Ok(HolderSocket { control, process: None })
    }

    fn execute(program: &Path, role: Option<&str>) -> io::Result<HolderSocket> {
        let (control, theirs) = UnixStream::pair()?;
        let process = Command::new(program)
            .arg0(NAME)
            .args(role)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(HolderSocket { control, process: Some(process) })
    }
}

impl Drop for HolderSocket {
    fn drop(&mut self) {
        // A holder's namespaces take milliseconds to tear down, so it is reaped in the background.
        if let Some(mut process) = self.process.take() {
            let _ = std::thread::Builder::new().spawn(move || process.wait());
        }
    }
}

/// The first call in `main`. Returns at once unless [`Sandbox::start`](super::Sandbox::start)
/// started this process.
pub fn run_holder_if_asked() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != NAME) {
        return;
    }
    if arguments.next().is_some_and(|role| role == SPAWNER) && fork_holders().is_err() {
        sys::exit(1)
    }
    holder::run()
}

/// Succeeds only in a new holder, whose standard input is then its own control socket.
fn fork_holders() -> io::Result<()> {
    let process = SingleThreaded::check()?;
    process.close_inherited()?;
    process.reap_children_unseen(true);
    let agent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    loop {
        let (_, sockets) = wire::receive_request(&agent).ok_or(io::ErrorKind::UnexpectedEof)?;
        // If there can be no holder, closing its socket tells the agent.
        if let [control] = &sockets[..]
            && let Ok(None) = process.fork(0)
        {
            return Ok(nix::unistd::dup2_stdin(control)?);
        }
    }
}
