//! What this program does when git runs it in the sandbox, as its `ssh`, its credential helper or
//! its signer. It holds nothing and decides nothing: it passes the request to the broker.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::{env, fs};

use vouchsafe_broker::desk::{Frame, Request, Service, pump};
use vouchsafe_broker::egress::DESK_VARIABLE;
use vouchsafe_broker::{AS_HELPER, AS_SSH};
use vouchsafe_sandbox::Errand;

/// `None` if the arguments are not git's. None of those is an option of vouchsafe's own.
#[expect(clippy::disallowed_methods, reason = "runs confined, as any command does")]
pub fn run_if_asked() -> Option<ExitCode> {
    let broker = env::var(DESK_VARIABLE).ok()?;
    let arguments: Vec<_> =
        env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let with_own_streams = |service| ask(&broker, service, io::stdin(), &mut io::stdout());
    let done = match arguments[..] {
        [AS_SSH, ref rest @ ..] => ssh(rest).and_then(with_own_streams),
        [AS_HELPER, "get"] => with_own_streams(Service::Login),
        // A stand-in is not worth storing, and the person's own login is not a command's to erase.
        [AS_HELPER, ..] => io::copy(&mut io::stdin(), &mut io::sink()).map(|_| 0),
        ["--status-fd=2", "-bsau", key] => with_own_streams(Service::Sign { key: key.to_owned() }),
        ["-Y", "sign", "-n", "git", "-f", key, .., file] => sign_file(&broker, key, file),
        // Verifying needs no secret.
        ["-Y", ..] => Err(Command::new("ssh-keygen").args(arguments).exec()),
        ["--keyid-format=long", ..] => Err(Command::new("gpg").args(arguments).exec()),
        ["--status-fd=1", ..] => Err(Command::new("gpgsm").args(arguments).exec()),
        _ => return None,
    };
    Some(ExitCode::from(done.unwrap_or_else(|error| {
        eprintln!("vouchsafe: {error}");
        1
    })))
}

fn ssh(arguments: &[&str]) -> io::Result<Service> {
    let [options @ .., destination, command] = arguments else {
        return Err(io::Error::other("only git can use the person's ssh"));
    };
    let port =
        options.windows(2).find(|pair| pair[0] == "-p").and_then(|pair| pair[1].parse().ok());
    let is_version_2 = env::var("GIT_PROTOCOL").is_ok_and(|it| it == "version=2");
    Ok(Service::Ssh {
        destination: (*destination).to_owned(),
        port,
        command: (*command).to_owned(),
        is_version_2,
    })
}

/// As `ssh-keygen -Y sign` does. Git hands over a key that its settings spell out in a file of its own.
#[expect(clippy::disallowed_methods, reason = "runs confined, as any command does")]
fn sign_file(broker: &str, key: &str, file: &str) -> io::Result<u8> {
    let key = if key.contains(".git_signing_key_tmp") {
        fs::read_to_string(key)?
    } else {
        key.to_owned()
    };
    let mut signature = Vec::new();
    let code = ask(broker, Service::Sign { key }, fs::File::open(file)?, &mut signature)?;
    if code == 0 {
        fs::write(format!("{file}.sig"), signature)?;
    }
    Ok(code)
}

#[expect(clippy::disallowed_methods, reason = "runs confined, as any command does")]
fn ask(
    broker: &str,
    service: Service,
    input: impl Read + Send + 'static,
    output: &mut impl Write,
) -> io::Result<u8> {
    let (port, password) = broker.split_once(' ').ok_or(io::ErrorKind::InvalidInput)?;
    let port: u16 = port.parse().map_err(io::Error::other)?;
    let mut desk = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    desk.set_nodelay(true)?;
    let request = serde_json::to_string(&Request { directory: env::current_dir()?, service })?;
    desk.write_all(format!("{}{request}\n", Errand::Desk.line(password)).as_bytes())?;
    let mut replies = BufReader::new(desk.try_clone()?);
    std::thread::Builder::new()
        .spawn(move || pump(input, |it| desk.write_all(it)).and(desk.shutdown(Shutdown::Write)))?;
    loop {
        match Frame::read(&mut replies)? {
            Frame::Output(bytes) => output.write_all(&bytes).and_then(|()| output.flush())?,
            Frame::Errors(bytes) => io::stderr().write_all(&bytes)?,
            Frame::Exit(code) => return Ok(code),
        }
    }
}
