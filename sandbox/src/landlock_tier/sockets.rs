//! Makes, binds and connects a command's sockets, which share the host's network.
//!
//! A TCP socket is tied to the loopback device when it is made, and only a capability can untie
//! it. It connects to an offered port, or to a server of this session. A UDP socket can send
//! nothing, because each datagram can name an address that no filter sees. Java needs one all the
//! same to list the network's interfaces, and Gradle to start.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bstr::ByteSlice;
use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};
use nix::sys::socket::setsockopt;
use nix::sys::socket::sockopt::BindToDevice;
use rustix::fs::{FileType, OFlags, fstat};
use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{
    AddressFamily, Shutdown, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType,
};
use vouchsafe_common::disk::Stat;
use vouchsafe_common::paths::through;
use vouchsafe_common::sync::lock;

use crate::diversion::inet_address;
use crate::listeners::{TABLES, listener};
use crate::supervisor::caller::Caller;
use crate::supervisor::{Answer, Reply, errno};

/// Past these, the oldest socket can no longer be bound or connected, or be reached.
const MAX_FRESH: usize = 512;
const MAX_MARKS: usize = 1 << 16;
/// In bytes. The kernel lists only as many sockets as a read asks for.
const FEW_ROWS: usize = 512;

pub struct Sockets {
    offered: Vec<u16>,
    /// Sockets not yet bound or connected, by inode. Stock Docker forbids taking a descriptor from
    /// a process, so the supervisor keeps its own; keeping it longer would hold the port open.
    fresh: Mutex<VecDeque<(u64, OwnedFd)>>,
    marks: PathBuf,
    marked: Mutex<VecDeque<PathBuf>>,
}

enum Target {
    Inet(SocketAddr),
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    Netlink(SocketAddrNetlink),
}

impl Sockets {
    pub fn new(offered: Vec<u16>, marks: &Path) -> Sockets {
        Sockets { offered, fresh: Mutex::default(), marks: marks.into(), marked: Mutex::default() }
    }

    pub fn create(&self, family: i32, kind: i32, protocol: i32) -> Answer {
        let flags = SocketFlags::from_bits_retain((kind & !0xf) as u32);
        let is_inet = match (family, kind & 0xf, protocol) {
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => true,
            (AF_INET | AF_INET6, SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => true,
            // Programs that try multipath TCP first fall back on this error.
            (AF_INET | AF_INET6, SOCK_STREAM, _) => return Err(Errno::PROTONOSUPPORT),
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, _) | (AF_NETLINK, _, 0) => false,
            _ => return Err(Errno::PERM),
        };
        let family = AddressFamily::from_raw(family as _);
        let kind = SocketType::from_raw((kind & 0xf) as _);
        let fd = rustix::net::socket_with(family, kind, flags, None)?;
        if is_inet {
            setsockopt(&fd, BindToDevice, &"lo".into()).map_err(|error| errno(error.into()))?;
        }
        if is_udp(&fd) {
            // This says that it is not connected, and takes effect for good all the same. The probe
            // checks that.
            let _ = rustix::net::shutdown(&fd, Shutdown::Write);
        }
        self.keep_fresh(fstat(&fd)?.st_ino, fd.try_clone().map_err(errno)?);
        let closes = flags.contains(SocketFlags::CLOEXEC);
        Ok(Reply::file(fd, if closes { OFlags::CLOEXEC } else { OFlags::empty() }))
    }

    /// `bind_path` binds a socket whose address is a path, and gives the file that it made.
    pub fn bind(
        &self,
        caller: &Caller,
        socket: i32,
        address: &[u8],
        bind_path: impl FnOnce(&OwnedFd) -> Answer<Stat>,
    ) -> Answer<()> {
        let inode = inode(caller, socket)?;
        let socket = &self.copy_of_fresh(inode).ok_or(Errno::INVAL)?;
        match parse(address).ok_or(Errno::AFNOSUPPORT)? {
            // On a port of its choosing it could take the datagrams of a host's server.
            Target::Inet(at) if is_udp(socket) && at.port() != 0 => Err(Errno::PERM),
            // With `SO_REUSEPORT` it could take over the connections of a host's server.
            Target::Inet(at) if !self.are_own(&tcp_listeners(at.port())?) => Err(Errno::ADDRINUSE),
            Target::Inet(at) => rustix::net::bind(socket, &at),
            Target::Netlink(at) => rustix::net::bind(socket, &at),
            Target::Abstract(name) => {
                rustix::net::bind(socket, &SocketAddrUnix::new_abstract_name(&name)?)
            }
            Target::Path(_) => self.mark(&file_mark(&bind_path(socket)?)),
        }?;
        self.take_fresh(inode);
        self.mark(&inode.to_string())
    }

    /// Any socket that a command has may listen, so it does no harm if this one is swapped.
    pub fn listen(&self, caller: &Caller, socket: i32) -> Answer {
        let inode = inode(caller, socket)?;
        if self.take_fresh(inode).is_some() {
            self.mark(&inode.to_string())?;
        }
        Ok(Reply::Continue)
    }

    /// A socket that is neither bound nor connected, and its inode.
    fn fresh(&self, caller: &Caller, socket: i32) -> Answer<(u64, OwnedFd)> {
        let inode = inode(caller, socket)?;
        match self.copy_of_fresh(inode) {
            Some(socket) if is_udp(&socket) => Err(Errno::PERM),
            Some(socket) => Ok((inode, socket)),
            None if self.is_marked(&inode.to_string()) => Err(Errno::PERM),
            // Some programs connect a second time to learn that the first has finished.
            None => Err(Errno::ISCONN),
        }
    }

    /// Has `connect` connect a socket, which is fresh no longer if that works.
    pub fn use_up(
        &self,
        caller: &Caller,
        socket: i32,
        connect: impl FnOnce(&OwnedFd) -> Answer,
    ) -> Answer {
        let (inode, socket) = self.fresh(caller, socket)?;
        connect(&socket).inspect(|_| drop(self.take_fresh(inode)))
    }

    pub fn connect(&self, caller: &Caller, socket: i32, address: &[u8]) -> Answer {
        let (inode, _) = self.fresh(caller, socket)?;
        let serves = |listeners: Vec<String>| !listeners.is_empty() && self.are_own(&listeners);
        let (peer, _named_by_peer): (SocketAddrAny, _) =
            match parse(address).ok_or(Errno::AFNOSUPPORT)? {
                Target::Inet(to) => match Reach::of(to.ip()) {
                    Reach::Beyond => return Err(Errno::NETUNREACH),
                    Reach::Localhost if self.offered.contains(&to.port()) => (to.into(), None),
                    _ if serves(tcp_listeners(to.port())?) => (to.into(), None),
                    _ => return Err(Errno::CONNREFUSED),
                },
                Target::Abstract(name) if serves(abstract_listeners(&name)?) => {
                    (SocketAddrUnix::new_abstract_name(&name)?.into(), None)
                }
                Target::Path(path) => {
                    let file = caller.find(&caller.lookup_text(libc::AT_FDCWD, path, true))?;
                    if !self.is_marked(&file_mark(&Stat::of(&file).map_err(errno)?)) {
                        return Err(Errno::CONNREFUSED);
                    }
                    (SocketAddrUnix::new(through(&file))?.into(), Some(file))
                }
                Target::Abstract(_) | Target::Netlink(_) => return Err(Errno::CONNREFUSED),
            };
        let socket = self.take_fresh(inode).ok_or(Errno::BADF)?;
        if !rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
            caller.prepare_to_wait()?;
        }
        let connected = rustix::net::connect(&socket, &peer);
        if connected == Err(Errno::AGAIN) {
            self.keep_fresh(inode, socket);
        }
        connected.map(|()| Reply::Done)
    }

    /// The host may reuse the numbers of sockets that are gone.
    pub fn forget(&self) {
        lock(&self.marked).drain(..).for_each(|mark| drop(fs::remove_file(mark)));
    }

    fn keep_fresh(&self, inode: u64, socket: OwnedFd) {
        let mut fresh = lock(&self.fresh);
        fresh.truncate(MAX_FRESH - 1);
        fresh.push_front((inode, socket));
    }

    fn copy_of_fresh(&self, inode: u64) -> Option<OwnedFd> {
        lock(&self.fresh).iter().find(|(fresh, _)| *fresh == inode)?.1.try_clone().ok()
    }

    fn take_fresh(&self, inode: u64) -> Option<OwnedFd> {
        let mut fresh = lock(&self.fresh);
        let position = fresh.iter().position(|(fresh, _)| *fresh == inode)?;
        fresh.remove(position).map(|(_, socket)| socket)
    }

    fn mark(&self, name: &str) -> Answer<()> {
        let mut marked = lock(&self.marked);
        if marked.len() >= MAX_MARKS {
            marked.pop_front().map(fs::remove_file);
        }
        // The command's umask may be in force, and leave a mark that cannot be opened again.
        if !self.is_marked(name) {
            File::create(self.marks.join(name)).map_err(errno)?;
        }
        marked.push_back(self.marks.join(name));
        Ok(())
    }

    fn is_marked(&self, name: &str) -> bool {
        self.marks.join(name).is_file()
    }

    fn are_own(&self, inodes: &[String]) -> bool {
        inodes.iter().all(|inode| self.is_marked(inode))
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Reach {
    Localhost,
    /// Another loopback address, on which the same port can be another server's.
    Loopback,
    Beyond,
}

impl Reach {
    fn of(address: IpAddr) -> Reach {
        match address.to_canonical() {
            IpAddr::V4(Ipv4Addr::LOCALHOST) | IpAddr::V6(Ipv6Addr::LOCALHOST) => Reach::Localhost,
            address if address.is_loopback() || address.is_unspecified() => Reach::Loopback,
            _ => Reach::Beyond,
        }
    }
}

fn is_udp(socket: &OwnedFd) -> bool {
    rustix::net::sockopt::socket_protocol(socket) == Ok(Some(rustix::net::ipproto::UDP))
}

fn inode(caller: &Caller, socket: i32) -> Answer<u64> {
    let stat = fstat(caller.descriptor(socket)?)?;
    FileType::from_raw_mode(stat.st_mode).is_socket().then_some(stat.st_ino).ok_or(Errno::NOTSOCK)
}

/// With its time, since a file system reuses an inode at once.
fn file_mark(file: &Stat) -> String {
    format!("{}-{}-{}", file.id.device, file.id.inode, file.modified)
}

fn parse(bytes: &[u8]) -> Option<Target> {
    fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
        bytes.get(offset..)?.first_chunk().copied()
    }
    let word = |offset| at(bytes, offset).map(u32::from_ne_bytes);
    Some(match (i32::from(u16::from_ne_bytes(at(bytes, 0)?)), &bytes[2..]) {
        (AF_INET | AF_INET6, _) => Target::Inet(inet_address(bytes)?),
        (AF_NETLINK, _) => Target::Netlink(SocketAddrNetlink::new(word(4)?, word(8)?)),
        (AF_UNIX, [0, name @ ..]) => Target::Abstract(name.into()),
        (AF_UNIX, path @ [_, ..]) => Target::Path(path.split_str("\0").next()?.into()),
        _ => return None,
    })
}

/// The inodes of the sockets that listen on a port, at any address.
fn tcp_listeners(port: u16) -> Answer<Vec<String>> {
    let mut inodes = Vec::new();
    // This asks the kernel to choose a free one.
    if port == 0 {
        return Ok(inodes);
    }
    for table in TABLES.into_iter().filter(|it| Path::new(it).exists()) {
        // Listeners come first, and the thousands of connections that a test suite leaves take the
        // kernel long to list.
        let rows = BufReader::with_capacity(FEW_ROWS, File::open(table).map_err(errno)?);
        for row in rows.lines().skip(1) {
            let row = row.map_err(errno)?;
            let Some(listener) = listener(&row) else { break };
            inodes.extend((listener.port == port).then(|| listener.inode.to_owned()));
        }
    }
    Ok(inodes)
}

fn abstract_listeners(name: &[u8]) -> Answer<Vec<String>> {
    // The table prints names as they are, so one with a line break in it could forge a row.
    if name.contains(&b'\n') {
        return Ok(Vec::new());
    }
    let table = fs::read("/proc/net/unix").map_err(errno)?;
    let ending = [b" @", &name.replace("\0", "@")[..]].concat();
    let listener = |row: &[u8]| match row.strip_suffix(&ending[..])?.fields().collect::<Vec<_>>()[..]
    {
        [_, _, _, b"00010000", _, _, inode] => Some(inode.to_str_lossy().into_owned()),
        _ => None,
    };
    Ok(table.split_str("\n").filter_map(listener).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_are_within_reach() {
        for (addresses, expected) in [
            ("127.0.0.1 ::1 ::ffff:127.0.0.1", Reach::Localhost),
            ("127.0.0.53 0.0.0.0 ::", Reach::Loopback),
            ("192.0.2.1 ::ffff:192.0.2.1 2001:db8::1 fe80::1", Reach::Beyond),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(Reach::of(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn each_listener_is_found_among_connections_that_were_made_before_and_after_it() {
        let connected = |_| {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            (listener, client)
        };
        let pairs: Vec<_> = (0..50).map(connected).collect();
        for (listener, _) in &pairs {
            let inode = rustix::fs::fstat(listener).unwrap().st_ino.to_string();
            let port = listener.local_addr().unwrap().port();
            assert!(tcp_listeners(port).unwrap().contains(&inode), "port {port}");
        }
    }
}
