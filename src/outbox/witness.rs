//! Gives one head to one witness.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use vouchsafe_broker::host::Launcher;
use vouchsafe_broker::journal::HeadLine;
use vouchsafe_policy::AbsPath;

use super::route::{GLANCE, LIMIT, Patience};
use crate::config::{Dirs, Env, Program, Syslog};

/// The facility `user` at the severity `notice`.
const PRIORITY: u8 = 13;
/// Syslog acknowledges nothing. This is how long a refusal is listened for.
const ECHO: Duration = Duration::from_millis(50);
const PASSED_ON: [&str; 5] = ["HOME", "USER", "LOGNAME", "LANG", "SSH_AUTH_SOCK"];

pub(super) enum Witness {
    Syslog(Syslog),
    Directory(AbsPath),
    Command(Program, Launcher),
}

impl Witness {
    /// It gets no `PATH` of the person's, and so searches only the system's directories.
    #[expect(clippy::disallowed_methods, reason = "reaches a witness in the settings")]
    pub fn command(program: Program, dirs: &Dirs, env: &Env) -> Self {
        let passed = env.0.iter().filter(|(name, _)| PASSED_ON.iter().any(|it| name == it));
        Self::Command(program, Launcher::new(dirs, Env(passed.cloned().collect()), []))
    }

    pub fn tell(&self, head: &HeadLine, patience: &Patience) -> io::Result<()> {
        match self {
            Self::Syslog(Syslog::Socket(path)) => local(&path.0, head),
            Self::Syslog(Syslog::Udp(address)) => udp(address, head),
            Self::Syslog(Syslog::Tcp(address)) => tcp(address, head),
            Self::Directory(path) => deposit(path, head),
            Self::Command(program, launcher) => run(program, launcher, head, patience),
        }
    }
}

/// In the form that `syslog(3)` writes, which every local daemon reads.
#[expect(clippy::disallowed_methods, reason = "reaches a witness in the settings")]
fn local(path: &Path, head: &HeadLine) -> io::Result<()> {
    let time = Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system());
    let time = time.strftime("%b %e %H:%M:%S");
    let pid = std::process::id();
    let message = format!("<{PRIORITY}>{time} vouchsafe[{pid}]: {}\n", head.text);
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(LIMIT))?;
    match socket.send_to(message.as_bytes(), path) {
        Err(error) if error.raw_os_error() == Some(libc::EPROTOTYPE) => {
            UnixStream::connect(path)?.write_all(message.as_bytes())
        }
        sent => sent.map(drop),
    }
}

/// RFC 5424.
fn remote(head: &HeadLine) -> String {
    let mut host = vouchsafe_common::env::host_name();
    host.retain(|it| it.is_ascii_graphic());
    let host = if host.is_empty() { "-" } else { &host };
    let time = Timestamp::now();
    let pid = std::process::id();
    format!("<{PRIORITY}>1 {time:.3} {host} vouchsafe {pid} head - {}\n", head.text)
}

#[expect(clippy::disallowed_methods, reason = "reaches a witness in the settings")]
fn udp(address: &str, head: &HeadLine) -> io::Result<()> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in address.to_socket_addrs()? {
        let own = if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
        outcome = outcome.or_else(|_| {
            let socket = UdpSocket::bind(own)?;
            socket.connect(address)?;
            socket.send(remote(head).as_bytes())?;
            socket.set_read_timeout(Some(ECHO))?;
            unless_refused(socket.recv(&mut [0]))
        });
    }
    outcome
}

#[expect(clippy::disallowed_methods, reason = "reaches a witness in the settings")]
fn tcp(address: &str, head: &HeadLine) -> io::Result<()> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(remote(head).as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    // A server hangs up once it has read the line, and resets the connection if it has not.
    stream.set_read_timeout(Some(20 * ECHO))?;
    unless_refused(stream.read(&mut [0]))
}

fn unless_refused(heard: io::Result<usize>) -> io::Result<()> {
    match heard {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}

/// Only ever creates a file, so the directory can forbid all else. It is not made if it is missing,
/// since that may be a share that is not mounted.
#[expect(clippy::disallowed_methods, reason = "reaches a witness in the settings")]
fn deposit(directory: &Path, head: &HeadLine) -> io::Result<()> {
    let name = format!("{}.{}.", head.session, head.head.seq);
    let mut builder = tempfile::Builder::new();
    builder.prefix(&name).suffix(".json").permissions(PermissionsExt::from_mode(0o644));
    let made = builder.tempfile_in(directory).map_err(|error| io::Error::from(error.kind()))?;
    let (mut file, _) = made.keep()?;
    file.write_all(format!("{}\n", head.text).as_bytes())?;
    file.sync_all()?;
    // A drop box cannot be opened.
    File::open(directory).map_or(Ok(()), |it| it.sync_all())
}

#[expect(clippy::disallowed_methods, reason = "reaches a witness in the settings")]
fn run(
    program: &Program,
    launcher: &Launcher,
    head: &HeadLine,
    patience: &Patience,
) -> io::Result<()> {
    let ((input, mut feed), mut errors) = (io::pipe()?, tempfile::tempfile()?);
    feed.write_all(format!("{}\n", head.text).as_bytes())?;
    drop(feed);
    let mut command = launcher.command(&program.0[0]);
    command.args(&program.0[1..]).current_dir("/").process_group(0);
    command.stdin(input).stdout(Stdio::null()).stderr(errors.try_clone()?);
    let mut child = command.spawn()?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if patience.is_spent() || started.elapsed() > LIMIT {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            return Err(io::Error::other("no answer in time"));
        }
        std::thread::sleep(GLANCE);
    };
    if status.success() {
        return Ok(());
    }
    let mut said = Vec::new();
    errors.rewind()?;
    errors.take(300).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    Err(io::Error::other(format!("{status}: {}", said.trim()).trim_end_matches([':', ' '])))
}
