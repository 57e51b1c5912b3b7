//! Does for a command's git what needs the person's keys: signing, SSH, and finding a login.

mod login;
pub(crate) mod signing;
pub(crate) mod ssh;
pub mod wire;

use std::io::{self, BufRead, BufReader, Read};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use vouchsafe_common::sync::lock;
use vouchsafe_policy::{AbsPath, Host, Trust};

use self::wire::{Frame, Request, Service};
use super::lending::Lender;
use crate::credentials::person_git::PersonGit;
use crate::egress::RECHECK;
use crate::host::Launcher;
use crate::refusal::Refusal;

const MAX_REQUEST: u64 = 64 << 10;
/// Of a commit or a tag.
const MAX_INPUT: u64 = 4 << 20;

pub(super) struct Desk<'a> {
    lender: &'a Lender<'a>,
    /// Is told of a host that is reached.
    reached: &'a (dyn Fn(&Host) + Sync),
    launcher: Launcher,
    /// The workspace, or the added directory that the command works in.
    root: AbsPath,
    is_trusted: bool,
    git: PersonGit,
    client: &'a Mutex<&'a TcpStream>,
}

fn failed(error: impl std::fmt::Display) -> Refusal {
    Refusal::Failed(format!("{error}."))
}

/// `explain` words a refusal, which the client is then told.
pub(super) fn attend(
    lender: &Lender<'_>,
    client: &TcpStream,
    reached: &(dyn Fn(&Host) + Sync),
    explain: &dyn Fn(Refusal) -> String,
) {
    let replies = Mutex::new(client);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        // Another command could hold the connection open for longer than this one lasts.
        let watcher = thread::Builder::new().spawn_scoped(scope, || {
            while !is_over.load(SeqCst) && !lender.hosts.ended.is_cancelled() {
                thread::park_timeout(RECHECK);
            }
            let _ = client.shutdown(Shutdown::Both);
        });
        let Ok(watcher) = watcher else { return };
        let code = serve(lender, reached, BufReader::new(client), &replies).unwrap_or_else(|why| {
            let _ = Frame::Errors(format!("vouchsafe: {}\n", explain(why)).into())
                .write(&mut *lock(&replies));
            1
        });
        let _ = Frame::Exit(code).write(&mut *lock(&replies));
        // Closing with input unread would reset the connection, and lose the frames.
        let _ = client
            .set_read_timeout(Some(RECHECK))
            .and_then(|()| io::copy(&mut client.take(MAX_INPUT), &mut io::sink()));
        is_over.store(true, SeqCst);
        watcher.thread().unpark();
    });
}

fn serve<'a>(
    lender: &'a Lender<'a>,
    reached: &'a (dyn Fn(&Host) + Sync),
    mut input: BufReader<&TcpStream>,
    client: &'a Mutex<&'a TcpStream>,
) -> Result<u8, Refusal> {
    let mut line = Vec::new();
    input.by_ref().take(MAX_REQUEST).read_until(b'\n', &mut line).map_err(failed)?;
    let Request { directory, service } =
        serde_json::from_slice(&line).map_err(|_| failed("That is no request"))?;
    let desk = Desk::open(lender, reached, &directory, client)?;
    match service {
        Service::Login => desk.login(&whole(input)?),
        Service::Sign { key } => desk.sign(&key, &whole(input)?),
        Service::Ssh { destination, port, command, is_version_2 } => desk.ssh(
            &ssh::Session::parse(&destination, port, &command)?,
            &directory,
            is_version_2,
            input,
        ),
    }
}

fn whole(input: impl Read) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    input.take(MAX_INPUT + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > MAX_INPUT { Err(failed("It has over 4 MiB")) } else { Ok(bytes) }
}

impl<'a> Desk<'a> {
    /// A repository that a command made beneath the root has no say in the settings.
    fn open(
        lender: &'a Lender<'a>,
        reached: &'a (dyn Fn(&Host) + Sync),
        directory: &Path,
        client: &'a Mutex<&'a TcpStream>,
    ) -> Result<Self, Refusal> {
        let broker = lender.hosts.caller.broker;
        if lender.hosts.caller.process.is_some() {
            return Err(Refusal::denied("An extension gets none of the person's credentials."));
        }
        let authority = broker.authority();
        let added = authority.added_directories.iter().find(|it| it.contains(directory));
        let root = added.unwrap_or(&broker.ground.workspace).clone();
        let is_trusted = authority.trust_of_path(&root) == Trust::Trusted;
        let launcher = broker.launcher(broker.env.clone());
        let git =
            PersonGit::read(&launcher, &root, is_trusted, &lender.hosts.ended).map_err(failed)?;
        Ok(Self { lender, reached, launcher, root, is_trusted, git, client })
    }

    fn reply(&self, frame: &Frame) -> Result<(), Refusal> {
        frame.write(&mut *lock(self.client)).map_err(failed)
    }
}
