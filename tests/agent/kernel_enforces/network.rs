//! The network. Every server is the test's own, on loopback. Outside hosts are names under
//! `.invalid`, which are never looked up, behind a stand-in for the machine's own proxy.

mod fetch;
mod ports;
mod proxy;
mod quarantine;
mod questions;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::harness::*;

/// `person:made-up-proxy-password`, as a header carries it.
const UPSTREAM_CREDENTIAL: &str = "cGVyc29uOm1hZGUtdXAtcHJveHktcGFzc3dvcmQ=";

/// `get URL` prints the status and body. `tunnel HOST:PORT` prints what comes back through one, and
/// `hold` then waits for it to close. `raw TEXT` sends that to the proxy with no credential.
pub const CLIENT: &str = r#"
import base64, os, socket, sys, urllib.error, urllib.parse, urllib.request
proxy = urllib.parse.urlparse(os.environ['https_proxy'])
token = base64.b64encode(f'{proxy.username}:{proxy.password}'.encode()).decode()
def send(text):
    peer = socket.create_connection((proxy.hostname, proxy.port))
    peer.sendall(text.encode())
    return peer
verb = sys.argv[1]
for target in sys.argv[2:]:
    if verb == 'get':
        try: page = urllib.request.urlopen(target)
        except urllib.error.HTTPError as error: page = error
        print(page.status, page.read().decode())
    elif verb == 'raw':
        print(send(target.replace('TOKEN', token).replace('|', '\r\n') + '\r\n\r\n').recv(9999))
    else:
        peer = send(f'CONNECT {target} HTTP/1.1\r\nProxy-Authorization: Basic {token}\r\n\r\n')
        head = peer.recv(9999).decode()
        if ' 200 ' not in head: print(head); continue
        peer.sendall(b'echo\r\n\r\n')
        print('came back:', peer.recv(99).decode().strip(), flush=True)
        if verb == 'hold':
            open('holding', 'w').close()
            print('then:', peer.recv(99))
"#;

/// A web server, a proxy and an echo service in one.
pub struct Server {
    port: u16,
    heard: Arc<Mutex<String>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let heard = Arc::clone(&server.heard);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let heard = Arc::clone(&heard);
                std::thread::spawn(move || answer(&stream, &heard));
            }
        });
        server
    }

    /// The head of each request.
    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }

    fn host(&self) -> String {
        format!("localhost:{}", self.port)
    }
}

fn answer(mut stream: &TcpStream, heard: &Mutex<String>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    heard.lock().unwrap().push_str(&head);
    if !head.contains(" HTTP/1") || head.starts_with("CONNECT") {
        let first = if head.starts_with("CONNECT") { "HTTP/1.1 200 OK\r\n\r\n" } else { &head };
        stream.write_all(first.as_bytes())?;
        return io::copy(&mut reader, &mut stream).map(drop);
    }
    let target = head.split(' ').nth(1).unwrap();
    let mut send = |head: &str, body: &[u8]| {
        stream.write_all(format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes())?;
        stream.write_all(body)
    };
    if let Some((_, to)) = target.split_once("/to/") {
        return send(&format!("302 Found\r\nlocation: {to}"), b"");
    }
    match target.rsplit('/').next().unwrap() {
        "page" => send("200 OK\r\ncontent-type: text/html; charset=ISO-8859-1", fetch::PAGE),
        "loop" => send("302 Found\r\nlocation: /loop", b""),
        "binary" => send("200 OK", b"\x7fELF\0\0"),
        "huge" => send("200 OK", &b"a line\n".repeat(1 << 20)),
        "missing" => send("404 Not Found", b"no such page"),
        "password" => send("407 Who", head.as_bytes()),
        _ => send("200 OK", b"served"),
    }
}

/// A world whose machine reaches everything through the server.
pub fn behind_a_proxy(mut world: World) -> (World, Server) {
    let server = Server::start();
    let url = format!("http://person:made-up-proxy-password@127.0.0.1:{}", server.port);
    world.env.extend([("http_proxy", url.clone()), ("HTTPS_PROXY", url)]);
    world.write("net.py", CLIENT);
    (world, server)
}

fn client(arguments: &str) -> Reply {
    bash(&format!("python3 net.py {arguments}"))
}

fn fetch(url: &str) -> Reply {
    call("fetch", json!({ "url": url }))
}

fn granted<'a>(flags: &[&'a str], scope: &'a str) -> Vec<&'a str> {
    [flags, &["--grant", scope]].concat()
}

/// The trust of each result in a turn's `--json`.
fn trust_of_results(world: &World, flags: &[&str], call: Reply) -> Vec<Value> {
    let events = world.turn(&[flags, &["--json"]].concat(), [call]).events();
    events.iter().filter(|it| it["type"] == "result").map(|it| it["trust"].clone()).collect()
}

fn read_all(mut stream: impl Read) -> String {
    io::read_to_string(&mut stream).unwrap()
}
