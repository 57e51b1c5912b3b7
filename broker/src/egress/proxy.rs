//! One client's connection to the HTTP proxy: `CONNECT`, or plain requests with an absolute URL.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use http_body_util::{Either, Empty};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, Uri, client, server};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;
use vouchsafe_policy::Host;

use super::route::CONNECT;
use super::serve::{Porter, relay};
use super::{NoConnection, Route, host_of, lapse};

const MAX_HEAD: usize = 64 << 10;
const HEAD_WAIT: Duration = Duration::from_secs(30);

type Answer = Response<Either<Incoming, String>>;
type Refusal = (StatusCode, String);

trait Pipe: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Pipe for T {}

struct Client<'scope, 'env> {
    porter: Porter<'scope, 'env>,
    /// Where its latest request went.
    route: RefCell<Option<Route>>,
    /// Drives that request's connection, and closes it when dropped.
    onward: RefCell<JoinSet<hyper::Result<()>>>,
    tunnel: RefCell<Option<(OnUpgrade, Box<dyn Pipe>)>>,
}

pub(super) async fn converse(porter: Porter<'_, '_>, near: TcpStream) {
    let (route, onward, tunnel) = Default::default();
    let client = &Client { porter, route, onward, tunnel };
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(client.answer(request).await.unwrap_or_else(refuse))
    });
    let talk = async {
        let connection = server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_WAIT)
            .max_buf_size(MAX_HEAD)
            .preserve_header_case(true)
            // A client that hangs up keeps its place under the limit until its host is decided.
            .half_close(true)
            .serve_connection(TokioIo::new(near), service);
        if connection.with_upgrades().await.is_ok()
            && let Some((near, far)) = client.tunnel.take()
            && let Ok(near) = near.await
        {
            relay(TokioIo::new(near), far).await;
        }
    };
    tokio::select! {
        () = talk => {}
        () = lapse(|| client.route.borrow().as_ref().is_none_or(|it| porter.gate.holds(it))) => {}
    }
}

impl Client<'_, '_> {
    async fn answer(&self, mut request: Request<Incoming>) -> Result<Answer, Refusal> {
        let gate = self.porter.gate;
        let shown = request.headers().get(header::PROXY_AUTHORIZATION);
        if !gate.recognises(shown.map(HeaderValue::as_bytes)) {
            let why = "This proxy needs the user name and password in $HTTPS_PROXY.";
            return Err((StatusCode::PROXY_AUTHENTICATION_REQUIRED, why.to_owned()));
        }
        let host = destination(&request).map_err(|why| (StatusCode::BAD_REQUEST, why.into()))?;
        drop((self.route.take(), self.onward.take()));
        let route = self
            .porter
            .admit(host)
            .await
            .map_err(|why| (StatusCode::FORBIDDEN, why.to_string()))?;
        self.route.replace(Some(route.clone()));
        let unreachable = |why: NoConnection| (StatusCode::BAD_GATEWAY, why.to_string());
        if request.method() == Method::CONNECT {
            let far = self.porter.report(&route, self.open_tunnel(&route).await);
            self.tunnel.replace(Some((upgrade::on(&mut request), far.map_err(unreachable)?)));
            return Ok(Response::new(Either::Right(String::new())));
        }
        let sent = self.forward(&route, request).await;
        let mut response = self.porter.report(&route, sent).map_err(unreachable)?;
        drop_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    async fn open_tunnel(&self, route: &Route) -> io::Result<Box<dyn Pipe>> {
        let upstream = route.upstream(true)?;
        let far = route.dial(upstream).await?;
        if upstream.is_none() {
            return Ok(Box::new(far));
        }
        let target = route.host.to_string();
        let request = Request::connect(&target).header(header::HOST, &target);
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let response = timeout(CONNECT, self.send(far, upstream, request)).await??;
        if !response.status().is_success() {
            return Err(upstream_refused(response.status()));
        }
        Ok(Box::new(TokioIo::new(upgrade::on(response).await.map_err(io::Error::other)?)))
    }

    /// The request is addressed afresh, so that it names only the host that was judged.
    async fn forward(
        &self,
        route: &Route,
        mut request: Request<Incoming>,
    ) -> io::Result<Response<Incoming>> {
        let upstream = route.upstream(false)?;
        let host = route.host.to_string();
        let authority = host.strip_suffix(":80").unwrap_or(&host);
        let mut target = Uri::builder();
        if upstream.is_some() {
            target = target.scheme("http").authority(authority);
        }
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let target = target.path_and_query(format!("{}{query}", request.uri().path()));
        *request.uri_mut() = target.build().map_err(io::Error::other)?;
        drop_hop_headers(request.headers_mut());
        request.headers_mut().insert(header::HOST, authority.parse().map_err(io::Error::other)?);
        let far = route.dial(upstream).await?;
        // It has been reached, even if it never answers.
        self.porter.gate.reached(&route.host);
        let response = self.send(far, upstream, request).await?;
        match response.status() {
            // Such a page may quote the credential that was turned down.
            status @ StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(upstream_refused(status)),
            _ => Ok(response),
        }
    }

    async fn send<B>(
        &self,
        far: TcpStream,
        upstream: Option<&Intercept>,
        mut request: Request<B>,
    ) -> io::Result<Response<Incoming>>
    where
        B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        if let Some(credential) = upstream.and_then(Intercept::basic_auth) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, credential.clone());
        }
        let mut builder = client::conn::http1::Builder::new();
        let handshake = builder.preserve_header_case(true).handshake(TokioIo::new(far));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        self.onward.borrow_mut().spawn(connection.with_upgrades());
        sender.send_request(request).await.map_err(io::Error::other)
    }
}

fn destination(request: &Request<Incoming>) -> Result<Host, &'static str> {
    let uri = request.uri();
    let authority = match *request.method() {
        Method::CONNECT => uri.authority().filter(|it| it.port().is_some()),
        // The machine's proxy would echo the request, with its credential in it.
        Method::TRACE => return Err("TRACE is not passed on."),
        _ => uri.authority().filter(|_| uri.scheme_str() == Some("http")),
    };
    let url = authority.and_then(|it| format!("http://{it}").parse().ok());
    url.as_ref().and_then(host_of).ok_or("Send CONNECT HOST:PORT, or an absolute http:// URL.")
}

fn drop_hop_headers(headers: &mut HeaderMap) {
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

fn refuse((status, why): Refusal) -> Answer {
    let mut response = Response::new(Either::Right(format!("vouchsafe: {why}\n")));
    *response.status_mut() = status;
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(header::CONTENT_TYPE, "text/plain; charset=utf-8");
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        set(header::PROXY_AUTHENTICATE, "Basic realm=\"vouchsafe\"");
    }
    response
}
