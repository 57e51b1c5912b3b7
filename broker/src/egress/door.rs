//! A listening socket on one side of the sandbox, and where its connections lead.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    /// From a command to whichever host it names.
    Proxy,
    /// From this address on the commands' loopback to the same port on the machine's.
    Out(SocketAddr),
    /// From this port on the machine's loopback to the same port on the commands'.
    In(u16),
}

pub struct Door {
    pub way: Way,
    pub port: u16,
    /// Commands that run at once share a granted port. The one that holds the lock attends it.
    pub(super) listener: Mutex<TcpListener>,
}

impl Door {
    /// `inside` makes a socket on the commands' side, for IPv6 if its argument is true.
    pub fn open(way: Way, inside: impl Fn(bool) -> io::Result<OwnedFd>) -> io::Result<Self> {
        let loopback = |port| SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port);
        let (socket, address) = match way {
            Way::Proxy => (inside(false)?, loopback(0)),
            Way::Out(address) => (inside(address.is_ipv6())?, address),
            Way::In(port) => (own_socket()?, loopback(port)),
        };
        // The last command's connections may still be winding down on this port.
        sockopt::set_socket_reuseaddr(&socket, way != Way::Proxy)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, 512)?;
        let listener = TcpListener::from(socket);
        listener.set_nonblocking(true)?;
        Ok(Self { way, port: listener.local_addr()?.port(), listener: Mutex::new(listener) })
    }
}

pub(super) fn own_socket() -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(
        AddressFamily::INET,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?)
}
