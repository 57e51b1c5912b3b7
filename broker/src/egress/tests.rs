//! The plumbing alone, with a fake resolver and servers on loopback.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::env::Env;

use super::serve::MAX_CONNECTIONS;
use super::{NoConnection, *};

fn router(env: &[(&str, &str)]) -> Router {
    let mut router = Router::new(&Env(env.iter().map(|(a, b)| (a.into(), b.into())).collect()));
    router.resolver = |name| {
        let addresses = match name {
            "own.test" => &["127.0.0.1"][..],
            "mixed.test" => &["10.0.0.1", "203.0.113.1"],
            _ => return Err(io::Error::other("the fake resolver was asked")),
        };
        Ok(addresses.iter().map(|it| it.parse().unwrap()).collect())
    };
    router
}

fn resolve(router: &Router, host: &str) -> Result<Route, NoConnection> {
    router.resolve(&host.parse().unwrap(), &Cancel::new().unwrap())
}

#[derive(Default)]
struct Lenient {
    revoked: AtomicBool,
    notes: Mutex<String>,
    doors: Vec<Arc<Door>>,
}

impl Gate for Lenient {
    fn admit(&self, host: &Host) -> Result<Route, NoConnection> {
        resolve(&router(&[]), &host.to_string())
    }
    fn holds(&self, _: &Route) -> bool {
        !self.revoked.load(SeqCst)
    }
    fn reached(&self, _: &Host) {}
    fn note(&self, text: String) {
        self.notes.lock().unwrap().push_str(&text);
    }
    fn doors(&self) -> Vec<Arc<Door>> {
        self.doors.clone()
    }
    fn recognises(&self, _: Option<&[u8]>) -> bool {
        true
    }
    fn socket_inside(&self, _: bool) -> io::Result<OwnedFd> {
        door::own_socket()
    }
}

#[test]
fn a_connection_from_a_command_that_ended_at_once_is_still_made() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let inside = ([127, 0, 0, 2], server.local_addr().unwrap().port()).into();
    let open = |way| Door::open(way, |_| door::own_socket()).unwrap();
    let gate = Lenient { doors: vec![open(Way::Out(inside)).into()], ..Lenient::default() };
    TcpStream::connect(inside).unwrap().write_all(b"last words").unwrap();
    let ended = Cancel::new().unwrap();
    ended.cancel();
    serve(open(Way::Proxy), &gate, &ended).unwrap();
    server.set_nonblocking(true).unwrap();
    assert_eq!(io::read_to_string(server.accept().unwrap().0).unwrap(), "last words");
}

/// A running proxy.
struct Proxy(u16, Arc<Lenient>, Cancel);

impl Proxy {
    fn start() -> Self {
        let door = Door::open(Way::Proxy, |_| door::own_socket()).unwrap();
        let proxy = Self(door.port, Arc::default(), Cancel::new().unwrap());
        let gate = Arc::clone(&proxy.1);
        let ended = proxy.2.clone();
        std::thread::spawn(move || serve(door, &*gate, &ended));
        proxy
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.0)).unwrap();
        // The proxy may hang up on it first.
        let _ = stream.write_all(text.as_bytes());
        stream
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.2.cancel();
    }
}

/// Reads up to the end of a head, or of the stream.
fn head(mut stream: &TcpStream) -> String {
    let mut head = String::new();
    let mut byte = [0];
    while !head.ends_with("\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
        head.push(byte[0].into());
    }
    head
}

fn server() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_tunnel_goes_to_the_resolved_address_and_closes_with_its_grant_or_command() {
    for end in [|it: &Proxy| it.1.revoked.store(true, SeqCst), |it: &Proxy| it.2.cancel()] {
        let (proxy, (listener, port)) = (Proxy::start(), server());
        let near = proxy.send(&format!("CONNECT own.test:{port} HTTP/1.1\r\n\r\nearly\r\n\r\n"));
        let far = listener.accept().unwrap().0;
        assert!(head(&near).starts_with("HTTP/1.1 200"));
        assert_eq!(head(&far), "early\r\n\r\n");
        end(&proxy);
        assert_eq!((head(&near), head(&far)), Default::default());
    }
}

#[test]
fn a_plain_request_keeps_its_body_and_loses_what_was_meant_for_the_proxy() {
    let (proxy, (listener, port)) = (Proxy::start(), server());
    let near = proxy.send(&format!(
        "POST http://own.test:{port}/a?b HTTP/1.1\r\nProxy-Authorization: Basic secret\r\n\
         Content-Length: 8\r\n\r\nbody\r\n\r\nGET http://next.test/ HTTP/1.1\r\n\r\n"
    ));
    let mut far = listener.accept().unwrap().0;
    let sent = format!("POST /a?b HTTP/1.1\r\nContent-Length: 8\r\nhost: own.test:{port}\r\n\r\n");
    assert_eq!((head(&far), head(&far)), (sent, "body\r\n\r\n".to_owned()));
    far.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    assert!(head(&near).starts_with("HTTP/1.1 204"));
    // The next request on the same connection is judged for itself.
    assert!(head(&near).starts_with("HTTP/1.1 403"));
    assert_eq!(head(&far), "");
}

#[test]
fn malformed_and_oversized_requests_are_refused() {
    let proxy = Proxy::start();
    let huge = format!("GET http://a.test/ HTTP/1.1\r\nA: {}", "a".repeat(70_000));
    for (request, status) in [
        ("GET http://a.test/ HTTP/1.1", "403"),
        ("GET / HTTP/1.1", "400"),
        ("GET https://a.test/ HTTP/1.1", "400"),
        ("CONNECT a.test HTTP/1.1", "400"),
        ("CONNECT a.test:0 HTTP/1.1", "400"),
        ("CONNECT *.a.test:443 HTTP/1.1", "400"),
        ("\x16\x03\x01", "400"),
    ] {
        let answer = head(&proxy.send(&format!("{request}\r\n\r\n")));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{request}: {answer}");
    }
    assert!(head(&proxy.send(&huge)).starts_with("HTTP/1.1 431"));
}

#[test]
fn connections_past_the_limit_are_closed_and_reported() {
    let proxy = Proxy::start();
    let mut open: Vec<_> = (0..MAX_CONNECTIONS).map(|_| proxy.send("GET /")).collect();
    assert_eq!(head(&proxy.send("GET / HTTP/1.1\r\n\r\n")), "");
    assert!(proxy.1.notes.lock().unwrap().contains("limit of 128"));
    open[0].write_all(b" HTTP/1.1\r\n\r\n").unwrap();
    assert!(head(&open[0]).starts_with("HTTP/1.1 400"));
}

#[test]
fn a_barred_address_is_dropped_and_spoils_a_route_through_the_machines_proxy() {
    let (private, public): (IpAddr, IpAddr) = ([10, 0, 0, 1].into(), [203, 0, 113, 1].into());
    let mut direct = resolve(&router(&[]), "mixed.test:80").unwrap();
    assert_eq!((direct.screen(|it| it != private), &direct.addresses), (None, &vec![public]));
    assert_eq!(direct.screen(|_| false), Some(public));
    let behind = router(&[("ALL_PROXY", "http://proxy.invalid:3128")]);
    assert_eq!(
        resolve(&behind, "mixed.test:80").unwrap().screen(|it| it != private),
        Some(private)
    );
    assert!(resolve(&behind, "unknown.test:80").is_ok());
    assert!(
        resolve(&router(&[]), "unknown.test:80").unwrap_err().to_string().contains("fake resolver")
    );
}

#[test]
fn a_proxy_of_another_kind_is_not_bypassed() {
    let socks = router(&[("all_proxy", "socks5://proxy.invalid:1080")]);
    let error = resolve(&socks, "mixed.test:443").unwrap().upstream(true).unwrap_err();
    assert!(error.to_string().contains("socks5://"));
    assert!(resolve(&socks, "localhost:443").unwrap().upstream(true).unwrap().is_none());
}

#[test]
fn fetch_dials_the_address_that_was_checked() {
    let (listener, port) = server();
    let serving = std::thread::spawn(move || {
        let mut far = listener.accept().unwrap().0;
        let asked = head(&far);
        far.write_all(b"HTTP/1.1 200 OK\r\n\r\npinned").map(|()| asked).unwrap()
    });
    // Only the fake resolver knows this name.
    let route = resolve(&router(&[]), &format!("own.test:{port}")).unwrap();
    let url = format!("http://OWN.test.:{port}/").parse().unwrap();
    assert_eq!(host_of(&url).as_ref(), Some(&route.host));
    assert_eq!(get(&url, &route, || true, &Cancel::new().unwrap()).unwrap().body, b"pinned");
    assert!(serving.join().unwrap().starts_with("GET / HTTP/1.1"));
}
