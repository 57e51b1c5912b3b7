//! Runs the person's `ssh` for git's two services. A push goes only to the workspace's own remotes.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{CredentialFacts, Host, Listing, Usage, repository_name};

use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::read_config;

use super::wire::{Frame, pump};
use super::{Desk, failed};
use crate::credentials::program::Started;
use crate::egress::{Purpose, RECHECK, ref_updates};
use crate::network::lending::Lent;
use crate::refusal::Refusal;

const ORIGIN: &str = "your own ssh and its keys";
/// Whatever the person's settings say, it opens no other way in or out, and asks nothing.
#[rustfmt::skip]
const OPTIONS: [&str; 6] = [
    "BatchMode=yes", "ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no",
    "PermitLocalCommand=no", "RequestTTY=no",
];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Session {
    remote: Remote,
    is_push: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Remote {
    user: Option<String>,
    host: Host,
    path: String,
}

impl Remote {
    /// None of it needs quoting beyond single quotes, for the local `ssh` or the remote shell.
    fn new(destination: &str, port: Option<u16>, path: &str) -> Option<Self> {
        let is_plain = |text: &str, signs: &str| {
            !text.starts_with('-')
                && !text.is_empty()
                && text.chars().all(|it| it.is_alphanumeric() || signs.contains(it))
        };
        let (user, name) = destination
            .rsplit_once('@')
            .map_or((None, destination), |(user, name)| (Some(user), name));
        let is_plain = user.is_none_or(|it| is_plain(it, "._-@"))
            && is_plain(name, "._-")
            && is_plain(path, "._-/~+@ ")
            && path.len() <= 512
            && !path.split('/').any(|part| part == "." || part == "..");
        let host: Host = name.parse().ok().filter(|_| is_plain)?;
        let host = port.filter(|it| *it != 0).map_or(host.clone(), |port| host.or_at_port(port));
        Some(Self { user: user.map(str::to_owned), host, path: path.to_owned() })
    }

    /// `ssh://[USER@]HOST[:PORT]/PATH`, or `[USER@]HOST:PATH`.
    pub fn parse(address: &str) -> Option<Self> {
        let Some((scheme, rest)) = address.split_once("://") else {
            let (destination, path) = address.split_once(':')?;
            return Self::new(destination, None, path);
        };
        let (authority, path) =
            rest.split_at(rest.find('/').filter(|_| scheme.split('+').any(|it| it == "ssh"))?);
        let path = percent_decode_str(path).decode_utf8().ok()?;
        // Git sends `/~name/…` without its first slash.
        let path = path.strip_prefix('/').filter(|it| it.starts_with('~')).unwrap_or(&path);
        match authority.rsplit_once(':') {
            Some((destination, port)) => Self::new(destination, Some(port.parse().ok()?), path),
            None => Self::new(authority, None, path),
        }
    }
}

impl Session {
    pub fn parse(destination: &str, port: Option<u16>, command: &str) -> Result<Self, Refusal> {
        let (service, quoted) = command.split_once(' ').unwrap_or_default();
        let path = quoted.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        let remote = path.and_then(|path| Remote::new(destination, port, path));
        match (service, remote) {
            ("git-upload-pack" | "git-receive-pack", Some(remote)) => {
                Ok(Self { remote, is_push: service == "git-receive-pack" })
            }
            _ => Err(Refusal::denied(
                "The person's ssh runs only git-upload-pack and git-receive-pack, on a plainly named \
                 repository. Git LFS needs an HTTPS address in lfs.url.",
            )),
        }
    }
}

impl Desk<'_> {
    pub(super) fn ssh(
        &self,
        session: &Session,
        directory: &Path,
        is_version_2: bool,
        mut input: impl Read + Send,
    ) -> Result<u8, Refusal> {
        let Session { remote, is_push } = session;
        let is_own = self.is_own(remote, directory);
        if *is_push && !is_own {
            return Err(Refusal::denied(
                "The person's ssh pushes only to the workspace's own remotes.",
            ));
        }
        let host = remote.host.clone().or_at_port(Host::SSH_PORT);
        let known = &self.lender.hosts.caller.broker.credentials;
        let defined = known.defined_for_ssh(&host);
        // A key opens all of a person's repositories, and a command can add a remote. So each must be
        // named: by a grant, a yes or, for the workspace's own, the list that the person wrote.
        let facts = |usage| match known.facts(defined, &host, usage) {
            facts if is_own && defined.is_some() && facts.listing == Listing::Listed => facts,
            facts => CredentialFacts { listing: Listing::Unlisted, ..facts },
        };
        let authorize = |purpose: Purpose| self.lender.authorize_all(&purpose, ORIGIN, &facts);
        let repository = repository_name(&remote.path).to_owned();
        let lent = authorize(match is_push {
            true => Purpose::Push { repository: repository.clone(), updates: Vec::new() },
            false => Purpose::One(Usage::Fetch { repository: repository.clone() }),
        })?;

        let mut ssh = Started::new(&mut self.ssh_command(session, is_version_2)).map_err(failed)?;
        (self.reached)(&host);
        let streams = ssh.0.stdin.take().zip(ssh.0.stdout.take()).zip(ssh.0.stderr.take());
        let ((stdin, stdout), stderr) = streams.ok_or_else(|| failed("ssh has no streams"))?;
        let lent = Mutex::new(lent);
        let refusal = Mutex::new(None);
        let send = |mut stdin: ChildStdin| {
            let mut start = Vec::new();
            // The server is sent nothing of a push until each of its updates is permitted.
            if *is_push {
                let Some(updates) = read_start(&mut input, &mut start)? else { return Ok(()) };
                let more =
                    (!updates.is_empty()).then(|| authorize(Purpose::Push { repository, updates }));
                lock(&lent).extend(more.transpose()?.into_iter().flatten());
            }
            // If the server has hung up, its own words say why.
            let _ =
                stdin.write_all(&start).and_then(|()| pump(&mut input, |it| stdin.write_all(it)));
            Ok(())
        };
        let code = thread::scope(|scope| {
            scope.spawn(|| send(stdin).map_err(|why: Refusal| *lock(&refusal) = Some(why)));
            let output = scope.spawn(|| {
                pump(stdout, |it| Frame::Output(it.to_vec()).write(&mut *lock(self.client)))
            });
            // A master connection that stays behind can hold this open, so it is not waited for.
            let errors = drained(stderr);
            let code = self.await_end(&mut ssh, &lent, || lock(&refusal).is_some());
            let _ = output.join();
            let _ = self.reply(&Frame::Errors(errors.recv_timeout(RECHECK).unwrap_or_default()));
            let _ = lock(self.client).shutdown(Shutdown::Read);
            code
        });
        lock(&refusal).take().map_or(code, Err)
    }

    /// Of the root, or of the checkout beneath it that the command works in.
    fn is_own(&self, remote: &Remote, directory: &Path) -> bool {
        let beneath = directory.canonicalize().ok().filter(|it| self.root.contains(it));
        let settings =
            beneath.and_then(|it| read_config(&Checkout::around(&it)?.common.join("config")).ok());
        let further = settings.unwrap_or_default().settings.into_iter();
        let further =
            further.filter(|(key, _)| key.section == "remote" && key.name.ends_with("url"));
        let written = self
            .git
            .written_addresses()
            .map(str::to_owned)
            .chain(further.map(|(_, it)| it.to_string()));
        written
            .flat_map(|it| self.git.spellings(&it))
            .any(|it| Remote::parse(&it).as_ref() == Some(remote))
    }

    fn ssh_command(&self, Session { remote, is_push }: &Session, is_version_2: bool) -> Command {
        let own = self.lender.hosts.caller.broker.env.text("GIT_SSH_COMMAND");
        let own = own.as_deref().or(self.git.get(&["core.sshcommand"])).unwrap_or("ssh");
        let mut ssh = self.launcher.command("sh");
        ssh.args(["-c", &format!("{own} \"$@\""), "ssh"])
            .args(OPTIONS.into_iter().flat_map(|it| ["-o", it]));
        if is_version_2 && !is_push {
            ssh.args(["-o", "SendEnv=GIT_PROTOCOL"]).env("GIT_PROTOCOL", "version=2");
        }
        ssh.args(
            remote.host.port().into_iter().flat_map(|port| ["-p".to_owned(), port.to_string()]),
        );
        let user = remote.user.as_ref().map(|it| format!("{it}@")).unwrap_or_default();
        let service = if *is_push { "git-receive-pack" } else { "git-upload-pack" };
        ssh.args([format!("{user}{}", remote.host.name()), format!("{service} '{}'", remote.path)]);
        ssh.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        ssh
    }

    fn await_end(
        &self,
        ssh: &mut Started,
        lent: &Mutex<Vec<Lent>>,
        is_refused: impl Fn() -> bool,
    ) -> Result<u8, Refusal> {
        let mut checked = Instant::now();
        loop {
            if let Some(status) = ssh.0.try_wait().map_err(failed)? {
                return Ok(status.code().map_or(u8::MAX, |it| it as u8));
            }
            let is_due = checked.elapsed() > RECHECK;
            checked = if is_due { Instant::now() } else { checked };
            let has_lapsed = is_due && !lock(lent).iter().all(|it| self.lender.holds(it));
            if has_lapsed || is_refused() || self.lender.hosts.ended.is_cancelled() {
                ssh.kill();
                return Err(failed(
                    "The SSH connection was closed: its grant or its command ended",
                ));
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

/// The start of all that `from` gives, once it has ended.
fn drained(mut from: impl Read + Send + 'static) -> std::sync::mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        let mut start = Vec::new();
        let _ = from
            .by_ref()
            .take(1 << 16)
            .read_to_end(&mut start)
            .and_then(|_| io::copy(&mut from, &mut io::sink()));
        sender.send(start)
    });
    receiver
}

/// `None` if git hangs up with nothing to push.
fn read_start(
    input: &mut impl Read,
    start: &mut Vec<u8>,
) -> Result<Option<Vec<crate::egress::RefUpdate>>, Refusal> {
    let mut chunk = [0; 1 << 13];
    loop {
        let parsed = ref_updates(start)
            .map_err(|why| Refusal::denied(format!("The push was refused: {why}.")))?;
        if parsed.is_some() {
            return Ok(parsed);
        }
        match input.read(&mut chunk).map_err(failed)? {
            0 => return Ok(None),
            length => start.extend(&chunk[..length]),
        }
    }
}

#[test]
fn a_session_is_one_of_gits_two_services_on_a_plain_address() {
    let session = |destination, port, command| {
        Session::parse(destination, port, command).ok().map(|it| it.remote)
    };
    let remote = |address| Some(Remote::parse(address).unwrap());
    assert_eq!(
        session("git@a.test", None, "git-upload-pack 'x/y.git'"),
        remote("git@a.test:x/y.git")
    );
    assert_eq!(
        session("a.test", Some(22), "git-receive-pack '~b/y'"),
        remote("ssh://a.test:22/~b/y")
    );
    for command in [
        "id", "git-upload-pack 'a'; id; ''", "git-upload-pack '--help'",
        "git-upload-pack 'a/../b'", "git-lfs-authenticate a upload",
    ] {
        assert_eq!(session("a.test", None, command), None, "{command}");
    }
    for destination in ["-oProxyCommand=id", "$(id)@a.test", "a.test b"] {
        assert_eq!(session(destination, None, "git-upload-pack 'a'"), None, "{destination}");
    }
    assert_eq!(Remote::parse("https://a.test/x"), None);
}
