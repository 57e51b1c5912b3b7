//! From a permitted host to the very addresses that may be dialled.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::Url;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::env::Env;
use vouchsafe_policy::Host;

use super::{NoConnection, RECHECK};

pub(super) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const LOOKUP: Duration = Duration::from_secs(30);
/// A network that has a proxy may never answer for outside names.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);
pub(super) const CONNECT: Duration = Duration::from_secs(30);
/// The head start that each address has on the next, as RFC 8305 advises.
const STAGGER: Duration = Duration::from_millis(250);

type Resolver = fn(&str) -> io::Result<Vec<IpAddr>>;

/// The machine's resolver and its own proxy settings.
pub struct Router {
    pub(super) resolver: Resolver,
    upstream: Matcher,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub host: Host,
    /// Nothing else is dialled. The machine's proxy does its own lookup, so then there may be none.
    pub addresses: Vec<IpAddr>,
    plain_proxy: Option<Intercept>,
    tunnel_proxy: Option<Intercept>,
}

/// A URL's host and port, with every spelling of an address brought to one.
pub fn host_of(url: &Url) -> Option<Host> {
    let name = url.host_str().filter(|name| !name.contains('*'))?;
    format!("{name}:{}", url.port_or_known_default()?).parse().ok()
}

impl Router {
    pub fn new(env: &Env) -> Self {
        let setting = |name: &str| {
            env.text(&name.to_ascii_lowercase()).or_else(|| env.text(name)).unwrap_or_default()
        };
        let upstream = Matcher::builder()
            .all(setting("ALL_PROXY"))
            .http(setting("HTTP_PROXY"))
            .https(setting("HTTPS_PROXY"))
            .no(setting("NO_PROXY"));
        let resolver = |name: &str| Ok((name, 0).to_socket_addrs()?.map(|it| it.ip()).collect());
        Self { resolver, upstream: upstream.build() }
    }

    /// False for a name that RFC 6761 says never exists, unless the machine's proxy is to be asked.
    pub(super) fn may_reach(&self, host: &Host) -> bool {
        let is_proxied = || {
            format!("https://{host}").parse().is_ok_and(|it| self.upstream.intercept(&it).is_some())
        };
        !host.name().ends_with(".invalid") || is_proxied()
    }

    /// Looks the host up, which tells its name servers, so it must have been permitted.
    pub(crate) fn resolve(&self, host: &Host, cancel: &Cancel) -> Result<Route, NoConnection> {
        let name = host.name();
        let beneath = |top: &str| name.rsplit('.').next() == Some(top);
        let own = beneath("localhost") || host.address().is_some_and(|it| it.is_loopback());
        let [plain_proxy, tunnel_proxy] = ["http", "https"].map(|scheme| {
            self.upstream.intercept(&format!("{scheme}://{host}").parse().ok().filter(|_| !own)?)
        });
        let proxied = plain_proxy.is_some() || tunnel_proxy.is_some();
        // RFC 6761 settles these two domains without a query.
        let found = match host.address() {
            Some(address) => Ok(vec![address]),
            None if own => Ok(LOOPBACK.into()),
            None if beneath("invalid") => Err(io::Error::other("there is no such name")),
            None => self.look_up(name, if proxied { LOOKUP_BEHIND_PROXY } else { LOOKUP }, cancel),
        };
        let addresses = match found {
            Ok(addresses) => addresses.into_iter().take(16).collect(),
            Err(_) if proxied && !cancel.is_cancelled() => Vec::new(),
            Err(error) => return Err(NoConnection::Unresolved(name.to_owned(), error)),
        };
        Ok(Route { host: host.clone(), addresses, plain_proxy, tunnel_proxy })
    }

    fn look_up(&self, name: &str, patience: Duration, cancel: &Cancel) -> io::Result<Vec<IpAddr>> {
        let (resolver, name, (sender, answer)) = (self.resolver, name.to_owned(), channel());
        // A lookup cannot be interrupted, so it is left behind instead.
        std::thread::Builder::new().spawn(move || sender.send(resolver(&name)))?;
        let started = Instant::now();
        while started.elapsed() < patience && !cancel.is_cancelled() {
            match answer.recv_timeout(RECHECK) {
                Err(RecvTimeoutError::Timeout) => {}
                answered => return answered.map_err(io::Error::other)?,
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl Route {
    /// Keeps the addresses that are `allowed`. If that spoils the route, it returns one that is not.
    pub fn screen(&mut self, allowed: impl Fn(IpAddr) -> bool) -> Option<IpAddr> {
        let (kept, barred): (Vec<_>, Vec<_>) = self.addresses.iter().partition(|it| allowed(**it));
        self.addresses = kept;
        // The machine's proxy could pick any of them.
        let proxied = self.plain_proxy.is_some() || self.tunnel_proxy.is_some();
        barred.first().copied().filter(|_| proxied || self.addresses.is_empty())
    }

    /// The machine's proxy for a tunnel, or for a plain request.
    pub(super) fn upstream(&self, tunnel: bool) -> io::Result<Option<&Intercept>> {
        let proxy = if tunnel { &self.tunnel_proxy } else { &self.plain_proxy };
        match proxy.as_ref().and_then(|it| it.uri().scheme_str()) {
            None | Some("http") => Ok(proxy.as_ref()),
            Some(scheme) => Err(io::Error::other(format!(
                "this machine's proxy is {scheme}://, and only an http:// proxy is supported"
            ))),
        }
    }

    pub(super) fn socket_addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let port = self.host.port().filter(|_| !self.addresses.is_empty());
        let port = port.ok_or_else(|| io::Error::other("it has no address"))?;
        Ok(self.addresses.iter().map(|address| SocketAddr::new(*address, port)).collect())
    }

    /// Connects to `upstream`, or else to the first of the addresses that answers.
    pub(super) async fn dial(&self, upstream: Option<&Intercept>) -> io::Result<TcpStream> {
        let stream = match upstream.map(Intercept::uri) {
            Some(proxy) => {
                let name = proxy.host().unwrap_or_default().trim_matches(['[', ']']);
                let connecting = TcpStream::connect((name, proxy.port_u16().unwrap_or(80)));
                let failed = |error| io::Error::other(format!("this machine's proxy: {error}"));
                timeout(CONNECT, connecting).await?.map_err(failed)?
            }
            None => {
                let attempts = self.socket_addresses()?.into_iter().zip(0..).map(|(address, n)| {
                    Box::pin(async move {
                        if n > 0 {
                            sleep(STAGGER * n).await;
                        }
                        TcpStream::connect(address).await
                    })
                });
                timeout(CONNECT, select_ok(attempts)).await??.0
            }
        };
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}
