//! Whatever a command sends the proxy, the gate is asked only about one plain host and port, only
//! for a client that showed the password, and a refusal is all that comes back. Nothing is dialled.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, LazyLock, Mutex};

use bstr::ByteSlice;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::env::Env;
use vouchsafe_policy::Host;
use vouchsafe_sandbox::Errand;

use super::echo::Filter;
use super::purpose::decoded_path;
use super::stand_in::Spelling;
use super::{
    Door, Gate, Names, NoConnection, RefUpdate, Route, Router, Way, door, ref_updates, serve,
};

const PASSWORD: &[u8] = b"Basic made-up";

struct Refusing(Mutex<Vec<Host>>);

static GATE: Refusing = Refusing(Mutex::new(Vec::new()));
static PROXY: LazyLock<(u16, std::thread::JoinHandle<io::Result<()>>)> = LazyLock::new(|| {
    let door = Door::open(Way::Proxy, |_| door::own_socket()).unwrap();
    (door.port, std::thread::spawn(move || serve(door, &GATE, &Cancel::new()?)))
});

impl Gate for Refusing {
    fn admit(&self, host: &Host) -> Result<Route, NoConnection> {
        self.0.lock().unwrap().push(host.clone());
        Err(NoConnection::Undecided)
    }

    fn holds(&self, _: &Route) -> bool {
        false
    }

    fn reached(&self, host: &Host) {
        unreachable!("{host} was refused");
    }

    fn note(&self, _: String) {}

    fn doors(&self) -> Vec<Arc<Door>> {
        Vec::new()
    }

    fn recognises(&self, authorization: Option<&[u8]>) -> bool {
        authorization == Some(PASSWORD)
    }

    fn socket_inside(&self, _: bool) -> io::Result<OwnedFd> {
        door::own_socket()
    }
}

pub fn check(input: &[u8]) {
    let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, PROXY.0)).unwrap();
    let mut answers = Vec::new();
    // The proxy may hang up first.
    let _ = client.write_all(input).and_then(|()| client.shutdown(Shutdown::Write));
    let _ = client.read_to_end(&mut answers);
    assert!(!PROXY.1.is_finished());

    for status in answers.split_str("HTTP/1.").skip(1) {
        assert!(matches!(status.get(2), None | Some(b'4' | b'5')), "{}", answers.as_bstr());
    }
    for host in std::mem::take(&mut *GATE.0.lock().unwrap()) {
        assert!(input.contains_str(PASSWORD));
        assert!(host.port().is_some() && !host.name().contains(['*', '@', '/', ' ']), "{host}");
        assert_eq!(host.to_string().parse().as_ref(), Ok(&host));
    }
}

/// What a request with a stand-in, a push, a lookup or a reply is read as.
pub fn check_parsers(input: &[u8]) {
    if let Ok(Some(updates)) = ref_updates(input) {
        // The server reads the same updates, whatever follows them.
        assert_eq!(ref_updates(&[input, b"0032more"].concat()), Ok(Some(updates.clone())));
        for RefUpdate { reference, .. } in updates {
            assert!(input.contains_str(&reference) && reference.starts_with("refs/"));
            assert!(!reference.contains("..") && !reference.contains([' ', '\0', '\n']));
        }
    }
    if let Some(path) = input.to_str().ok().and_then(|it| decoded_path(it).ok()) {
        assert!(path.split('/').all(|part| part != "." && part != ".."));
        assert_eq!(decoded_path(&path).as_ref(), Ok(&path), "a second decoding changes it");
    }
    if let Some((password, errand)) = Errand::parse(input) {
        assert_eq!(Errand::parse(errand.line(password).as_bytes()), Some((password, errand)));
    }
    let router = Router::new(&Env(Vec::new()));
    if let Some(reply) = Names::default().answer(input, &router) {
        assert_eq!(reply[..2], input[..2]);
    }
    let secret = b"made-up-made";
    let text = input.replace("!", secret);
    let mut filter = Filter::new(&[Spelling { real: secret.to_vec(), shown: Vec::new() }], false);
    let size = input.first().map_or(1, |it| usize::from(it % 16) + 1);
    let mut passed: Vec<_> =
        text.chunks(size).flat_map(|it| filter.push(it.to_vec().into())).collect();
    passed.extend(filter.finish());
    assert!(passed.len() == text.len() && !passed.contains_str(secret));
}

#[test]
fn the_seeds_pass() {
    let seeds =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds/proxy")).unwrap();
    let replayed = seeds.map(|seed| check(&std::fs::read(seed.unwrap().path()).unwrap()));
    assert!(replayed.count() > 0);
}
