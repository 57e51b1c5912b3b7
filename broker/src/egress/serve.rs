//! Attends one command's doors until it ends.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::{self, Scope};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_policy::Host;

use super::onward::Pipe;
use super::route::LOOPBACK;
use super::{Door, Gate, Loan, NoConnection, RECHECK, Route, Want, Way, lapse, runtime};

/// For each door.
pub(super) const MAX_CONNECTIONS: usize = 128;
/// How long a forwarded port has to deliver what a command wrote just before it ended.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(super) struct Porter<'scope, 'env> {
    pub gate: &'env dyn Gate,
    threads: &'scope Scope<'scope, 'env>,
    ended: &'env Cancel,
}

/// Returns once `ended` is cancelled and every connection is closed.
pub fn serve(proxy: Door, gate: &dyn Gate, ended: &Cancel) -> io::Result<()> {
    if !wait_for_use(&proxy, gate, ended) {
        return Ok(());
    }
    let runtime = runtime()?;
    thread::scope(|threads| {
        runtime.block_on(Porter { gate, threads, ended }.attend_all(Arc::new(proxy)));
        // The lookup of the machine's proxy may still be under way.
        runtime.shutdown_background();
    });
    Ok(())
}

/// Most commands never use the network, and for them no runtime is started.
fn wait_for_use(proxy: &Door, gate: &dyn Gate, ended: &Cancel) -> bool {
    let listener = proxy.listener.blocking_lock();
    while !ended.is_cancelled() {
        if !gate.doors().is_empty() {
            return true;
        }
        let mut fds =
            [listener.as_fd(), ended.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let wait = PollTimeout::try_from(RECHECK).unwrap_or(PollTimeout::MAX);
        if poll(&mut fds, wait).is_ok() && fds[0].any() == Some(true) {
            return true;
        }
    }
    !gate.doors().is_empty()
}

impl<'scope, 'env> Porter<'scope, 'env> {
    async fn attend_all(self, proxy: Arc<Door>) {
        let mut attended = Vec::new();
        let mut attendants = FuturesUnordered::new();
        loop {
            for door in self.gate.doors().into_iter().chain([Arc::clone(&proxy)]) {
                if !attended.contains(&door.way) {
                    attended.push(door.way);
                    attendants.push(self.attend(door));
                }
            }
            if self.ended.is_cancelled() {
                break;
            }
            tokio::select! {
                Some(closed) = attendants.next() => attended.retain(|way| *way != closed),
                () = sleep(RECHECK) => {}
                () = self.ended.cancelled() => {}
            }
        }
        attendants.count().await;
    }

    /// Ends with the command, or with the door's grant.
    async fn attend(self, door: Arc<Door>) -> Way {
        let granted =
            || door.way == Way::Proxy || self.gate.doors().iter().any(|it| Arc::ptr_eq(it, &door));
        let mut open = FuturesUnordered::new();
        let accepting = async {
            let turn = door.listener.lock().await;
            let listener = match turn.try_clone().and_then(TcpListener::from_std) {
                Ok(listener) => listener,
                Err(error) => {
                    self.gate.note(format!("Cannot attend port {}: {error}.", door.port));
                    return std::future::pending().await;
                }
            };
            loop {
                tokio::select! {
                    biased;
                    Some(()) = open.next() => {}
                    accepted = listener.accept() => match accepted {
                        Ok((near, _)) if open.len() < MAX_CONNECTIONS => {
                            open.push(self.carry(door.way, near));
                        }
                        Ok(_) => self.gate.note(format!(
                            "A connection was refused, at the limit of {MAX_CONNECTIONS} at once."
                        )),
                        // Out of descriptors, most likely, until something closes.
                        Err(_) => sleep(RECHECK).await,
                    },
                }
            }
        };
        let linger = tokio::select! {
            () = accepting => false,
            () = lapse(granted) => {
                self.gate.note(format!("Port {} was closed: its grant ended.", door.port));
                false
            }
            () = self.ended.cancelled() => door.way != Way::Proxy,
        };
        if linger {
            // A command can connect, write and exit before its connection has been taken.
            if let (Way::Out(_), Ok(listener)) = (door.way, door.listener.try_lock()) {
                let waiting = listener.incoming().map_while(Result::ok).filter_map(|near| {
                    near.set_nonblocking(true).and_then(|()| TcpStream::from_std(near)).ok()
                });
                let room = MAX_CONNECTIONS.saturating_sub(open.len());
                open.extend(waiting.take(room).map(|near| self.carry(door.way, near)));
            }
            let _ = timeout(LINGER, open.count()).await;
        }
        door.way
    }

    /// A failure closes the connection, which is all that a raw client can be told.
    async fn carry(self, way: Way, near: TcpStream) {
        let _ = near.set_nodelay(true);
        match way {
            Way::Proxy => drop(self.receive(near).await),
            Way::Out(address) => {
                let Ok(route) = self.admit(Host::localhost(address.port())).await else { return };
                let Ok(far) = self.report(&route, route.dial(None).await) else { return };
                self.tunnel(&route, near, far).await;
            }
            Way::In(port) => {
                for address in LOOPBACK {
                    if let Ok(far) = self.dial_inside(SocketAddr::new(address, port)).await {
                        return relay(near, far).await;
                    }
                }
            }
        }
    }

    async fn dial_inside(self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = std::net::TcpStream::from(self.gate.socket_inside(address.is_ipv6())?);
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        TcpSocket::from_std_stream(socket).connect(address).await
    }

    /// On a thread of its own, so that other connections carry on while a person is asked.
    pub async fn aside<T: Send + 'scope>(
        self,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Option<T> {
        let (sender, done) = tokio::sync::oneshot::channel();
        let _ =
            thread::Builder::new().spawn_scoped(self.threads, move || drop(sender.send(work())));
        done.await.ok()
    }

    pub async fn admit(self, host: Host) -> Result<Route, NoConnection> {
        self.aside(move || self.gate.admit(&host)).await.unwrap_or(Err(NoConnection::Undecided))
    }

    /// The host as its credential names it, if it has one.
    pub fn opening(self, host: &Host) -> Option<Host> {
        self.gate.vault()?.host_with_credential(host)
    }

    pub async fn screen(self, host: Host) -> Result<(), NoConnection> {
        let screen = move || Some(self.gate.vault()?.screen(&host));
        self.aside(screen).await.flatten().unwrap_or(Err(NoConnection::Undecided))
    }

    pub async fn borrow(self, want: Want) -> Result<Loan, NoConnection> {
        let lend = move || Some(self.gate.vault()?.lend(&want));
        self.aside(lend).await.flatten().unwrap_or(Err(NoConnection::Undecided))
    }

    /// It also ends when its host is found to have a credential, so that the client connects anew.
    pub async fn tunnel(self, route: &Route, near: impl Pipe, far: impl Pipe) {
        let had_none = self.opening(&route.host).is_none();
        let has_gained_one = || had_none && self.opening(&route.host).is_some();
        tokio::select! {
            () = relay(near, far) => {}
            () = lapse(|| self.gate.holds(route) && !has_gained_one()) => {}
        }
    }

    /// Tells the gate how an attempt to connect went.
    pub fn report<T>(self, route: &Route, attempt: io::Result<T>) -> Result<T, NoConnection> {
        let attempt = attempt.map_err(|error| NoConnection::Unreachable(route.host.clone(), error));
        match &attempt {
            Ok(_) => self.gate.reached(&route.host),
            Err(why) => self.gate.note(why.to_string()),
        }
        attempt
    }
}

async fn relay(
    mut near: impl AsyncRead + AsyncWrite + Unpin,
    mut far: impl AsyncRead + AsyncWrite + Unpin,
) {
    let _ = copy_bidirectional_with_sizes(&mut near, &mut far, 1 << 16, 1 << 16).await;
}
