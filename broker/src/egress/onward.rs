//! The far side of a connection: to the host itself, or through the machine's own proxy.

use std::io;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::header::{self, HeaderMap};
use hyper::{Request, Response, StatusCode, Uri, upgrade};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::certificates::bare_name;
use super::route::CONNECT;
use super::{Certificates, Route};

pub(super) type Outgoing = UnsyncBoxBody<Bytes, hyper::Error>;

pub(super) trait Pipe: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Pipe for T {}

/// An HTTP connection, which closes when this is dropped.
pub(super) struct Onward {
    sender: SendRequest<Outgoing>,
    /// What each request is addressed to.
    authority: String,
    /// Present if it leads to the machine's proxy.
    upstream: Option<Intercept>,
    _driver: JoinSet<hyper::Result<()>>,
}

pub(super) async fn tunnel(route: &Route) -> io::Result<Box<dyn Pipe>> {
    let upstream = route.upstream(true)?;
    let far = route.dial(upstream).await?;
    if upstream.is_none() {
        return Ok(Box::new(far));
    }
    let target = route.host.to_string();
    let request = Request::connect(&target).header(header::HOST, &target);
    let request = request.body(Empty::new().map_err(|never| match never {}).boxed_unsync());
    let mut onward = Onward::over(far, target, upstream).await?;
    let response =
        timeout(CONNECT, onward.send_as_it_is(request.map_err(io::Error::other)?)).await??;
    if !response.status().is_success() {
        return Err(upstream_refused(response.status()));
    }
    Ok(Box::new(TokioIo::new(upgrade::on(response).await.map_err(io::Error::other)?)))
}

impl Onward {
    pub async fn plain(route: &Route) -> io::Result<Self> {
        let upstream = route.upstream(false)?;
        Self::over(route.dial(upstream).await?, authority(route, ":80"), upstream).await
    }

    /// Nothing is sent unless the host's certificate is good for its name.
    pub async fn secure(route: &Route, certificates: &Certificates) -> io::Result<Self> {
        let connector = TlsConnector::from(certificates.client().map_err(io::Error::other)?);
        let name = ServerName::try_from(bare_name(&route.host)).map_err(io::Error::other)?;
        let far = timeout(CONNECT, connector.connect(name, tunnel(route).await?)).await??;
        Self::over(far, authority(route, ":443"), None).await
    }

    async fn over(
        far: impl Pipe,
        authority: String,
        upstream: Option<&Intercept>,
    ) -> io::Result<Self> {
        let handshake =
            Builder::new().preserve_header_case(true).handshake(TokioIo::new(far)).await;
        let (sender, connection) = handshake.map_err(io::Error::other)?;
        let mut driver = JoinSet::new();
        driver.spawn(connection.with_upgrades());
        Ok(Self { sender, authority, upstream: upstream.cloned(), _driver: driver })
    }

    /// Whether it can take another request.
    pub async fn is_ready(&mut self) -> bool {
        self.sender.ready().await.is_ok()
    }

    /// The request is addressed afresh, so that it names only the host that was judged.
    pub async fn send(&mut self, mut request: Request<Outgoing>) -> io::Result<Response<Incoming>> {
        let mut target = Uri::builder();
        if self.upstream.is_some() {
            target = target.scheme("http").authority(&*self.authority);
        }
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let target = target.path_and_query(format!("{}{query}", request.uri().path()));
        *request.uri_mut() = target.build().map_err(io::Error::other)?;
        drop_hop_headers(request.headers_mut());
        request
            .headers_mut()
            .insert(header::HOST, self.authority.parse().map_err(io::Error::other)?);
        let mut response = self.send_as_it_is(request).await?;
        drop_hop_headers(response.headers_mut());
        match response.status() {
            // Such a page may quote the password that was turned down.
            status @ StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(upstream_refused(status)),
            _ => Ok(response),
        }
    }

    async fn send_as_it_is(
        &mut self,
        mut request: Request<Outgoing>,
    ) -> io::Result<Response<Incoming>> {
        if let Some(login) = self.upstream.as_ref().and_then(Intercept::basic_auth) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.clone());
        }
        self.sender.send_request(request).await.map_err(io::Error::other)
    }
}

fn authority(route: &Route, usual_port: &str) -> String {
    let host = route.host.to_string();
    host.strip_suffix(usual_port).unwrap_or(&host).to_owned()
}

pub(super) fn drop_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|it| it.split(',')).map(|it| it.trim().to_owned()).collect();
    let always = ["connection", "keep-alive", "upgrade", "proxy-connection", "proxy-authorization"];
    for name in listed.iter().map(String::as_str).chain(always) {
        headers.remove(name);
    }
}

fn upstream_refused(status: StatusCode) -> io::Error {
    io::Error::other(format!("this machine's proxy answered {status}"))
}
