//! Leads a command's connections to its proxy, so that a client need know nothing of proxies.
//!
//! The supervisor connects the command's socket to the proxy's port, and first writes a line that
//! says where the connection was meant to go. Nothing rests on this: a connection that is not
//! diverted has no route, and the broker decides on each one that is.

use std::fmt;
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

use crate::supervisor::caller::Caller;
use crate::supervisor::{Answer, Reply, errno};

const DNS_PORT: u16 = 53;
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diversion {
    pub proxy_port: u16,
    pub password: String,
    /// The ports on `localhost` that are diverted too.
    pub local_ports: Vec<u16>,
}

/// What a connection to the proxy's port is for, if it does not start with an HTTP request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    /// The command dialled the port itself. What follows is its own.
    Proxy,
    /// May it connect there? The answer is one byte, [`Errand::YES`] or another.
    Ask(SocketAddr),
    Carry(SocketAddr),
    /// DNS queries follow.
    Names,
    /// A request to use the person's signer, `ssh` or login follows.
    Desk,
}

impl Errand {
    /// The first byte of the line. No HTTP request starts with it.
    pub const MARK: u8 = 0;
    pub const YES: u8 = b'y';
    pub const MAX_LINE: usize = 160;

    pub fn line(self, password: &str) -> String {
        format!("\0{password} {self}\n")
    }

    /// The password and the errand in a whole line.
    pub fn parse(line: &[u8]) -> Option<(&str, Self)> {
        let line = str::from_utf8(line).ok()?.strip_prefix('\0')?.strip_suffix('\n')?;
        let (password, errand) = line.split_once(' ')?;
        let errand = match errand.split_once(' ').unwrap_or((errand, "")) {
            ("proxy", "") => Self::Proxy,
            ("ask", address) => Self::Ask(address.parse().ok()?),
            ("carry", address) => Self::Carry(address.parse().ok()?),
            ("names", "") => Self::Names,
            ("desk", "") => Self::Desk,
            _ => return None,
        };
        Some((password, errand))
    }
}

impl fmt::Display for Errand {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Proxy => write!(to, "proxy"),
            Self::Ask(address) => write!(to, "ask {address}"),
            Self::Carry(address) => write!(to, "carry {address}"),
            Self::Names => write!(to, "names"),
            Self::Desk => write!(to, "desk"),
        }
    }
}

impl Diversion {
    /// `None` for a connection that stays in the sandbox.
    pub(crate) fn errand_for(&self, to: SocketAddr) -> Option<Errand> {
        let to = SocketAddr::new(to.ip().to_canonical(), to.port());
        let is_localhost = to.ip() == Ipv4Addr::LOCALHOST || to.is_ipv6() && to.ip().is_loopback();
        match to.port() {
            DNS_PORT => Some(Errand::Names),
            port if to.ip() == Ipv4Addr::LOCALHOST && port == self.proxy_port => {
                Some(Errand::Proxy)
            }
            port if is_localhost && self.local_ports.contains(&port) => Some(Errand::Carry(to)),
            _ if to.ip().is_loopback() || to.ip().is_unspecified() => None,
            _ => Some(Errand::Carry(to)),
        }
    }

    /// Answers the caller's `connect` on this socket.
    pub(crate) fn connect(&self, caller: &Caller, socket: &OwnedFd, errand: Errand) -> Answer {
        if sockopt::socket_type(socket)? != SocketType::STREAM {
            return Err(Errno::NETUNREACH);
        }
        caller.prepare_to_wait()?;
        // On a connection of its own, so that a refusal leaves the command's socket as it was.
        if let Errand::Carry(to) = errand {
            self.ask(caller, to)?;
        }
        let proxy = match sockopt::socket_domain(socket)? {
            AddressFamily::INET6 => IpAddr::V6(Ipv4Addr::LOCALHOST.to_ipv6_mapped()),
            _ => IpAddr::V4(Ipv4Addr::LOCALHOST),
        };
        match rustix::net::connect(socket, &SocketAddr::new(proxy, self.proxy_port)) {
            Err(Errno::INPROGRESS) => {
                wait(caller, PollFd::new(socket, PollFlags::OUT))?;
                sockopt::socket_error(socket)??;
                // Only this makes the kernel count the socket as connected.
                let _ = rustix::net::connect(socket, &SocketAddr::new(proxy, self.proxy_port));
            }
            connected => connected?,
        }
        rustix::net::send(socket, errand.line(&self.password).as_bytes(), SendFlags::NOSIGNAL)?;
        Ok(Reply::Done)
    }

    fn ask(&self, caller: &Caller, to: SocketAddr) -> Answer<()> {
        let mut proxy =
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.proxy_port)).map_err(errno)?;
        proxy.write_all(Errand::Ask(to).line(&self.password).as_bytes()).map_err(errno)?;
        wait(caller, PollFd::new(&proxy, PollFlags::IN))?;
        let mut verdict = [0];
        match proxy.read(&mut verdict) {
            Ok(1) if verdict == [Errand::YES] => Ok(()),
            _ if to.ip().is_loopback() => Err(Errno::CONNREFUSED),
            _ => Err(Errno::NETUNREACH),
        }
    }
}

fn wait(caller: &Caller, awaited: PollFd<'_>) -> Answer<()> {
    while matches!(poll(&mut [awaited.clone()], Some(&TICK)), Ok(0) | Err(Errno::INTR)) {
        caller.require_undisturbed()?;
    }
    Ok(())
}

/// The IP address and port in a `sockaddr`.
pub(crate) fn inet_address(bytes: &[u8]) -> Option<SocketAddr> {
    fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
        bytes.get(offset..)?.first_chunk().copied()
    }
    let port = u16::from_be_bytes(at(bytes, 2)?);
    match i32::from(u16::from_ne_bytes(at(bytes, 0)?)) {
        libc::AF_INET => Some((at::<4>(bytes, 4)?, port).into()),
        libc::AF_INET6 => Some((at::<16>(bytes, 8)?, port).into()),
        _ => None,
    }
}

#[test]
fn only_what_would_leave_the_sandbox_or_has_a_credential_is_diverted() {
    let diversion = Diversion { proxy_port: 9, password: "p".into(), local_ports: vec![8] };
    let errand = |to: &str| diversion.errand_for(to.parse().unwrap());
    assert_eq!([errand("127.0.0.1:7"), errand("127.0.0.2:8"), errand("0.0.0.0:8")], [None; 3]);
    assert_eq!(errand("[::ffff:127.0.0.1]:9"), Some(Errand::Proxy));
    assert_eq!(errand("127.0.0.53:53"), Some(Errand::Names));
    for to in ["[::1]:8", "192.0.2.1:443"] {
        let carry = errand(to).unwrap();
        assert_eq!(carry, Errand::Carry(to.parse().unwrap()));
        assert_eq!(Errand::parse(carry.line("p").as_bytes()), Some(("p", carry)));
    }
}
