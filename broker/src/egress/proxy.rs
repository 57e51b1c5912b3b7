//! One client's connection to the HTTP proxy: `CONNECT`, or plain requests with an absolute URL.

use std::cell::RefCell;
use std::time::Duration;

use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use vouchsafe_policy::Host;

use super::exchange::{Answer, Exchange, or_refusal, page};
use super::onward::{self, Pipe};
use super::purpose::Payload;
use super::serve::Porter;
use super::{NoConnection, Route, host_of, lapse, opened};

const MAX_HEAD: usize = 64 << 10;
pub(super) const HEAD_WAIT: Duration = Duration::from_secs(30);

/// What follows a `CONNECT`.
enum Sequel {
    Tunnel(Box<Route>, Box<dyn Pipe>),
    Opened(Host),
}

struct Client<'scope, 'env> {
    porter: Porter<'scope, 'env>,
    /// The command's supervisor has said that it is the command's.
    is_recognised: bool,
    exchange: Exchange<'scope, 'env>,
    sequel: RefCell<Option<(OnUpgrade, Sequel)>>,
}

pub(super) fn server() -> Builder {
    let mut builder = Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_WAIT)
        .max_buf_size(MAX_HEAD)
        .preserve_header_case(true)
        // A client that hangs up keeps its place under the limit until its host is decided.
        .half_close(true);
    builder
}

pub(super) async fn converse(porter: Porter<'_, '_>, near: TcpStream, is_recognised: bool) {
    let exchange = Exchange::new(porter, None);
    let client = &Client { porter, is_recognised, exchange, sequel: RefCell::default() };
    let service =
        hyper::service::service_fn(|request| async { or_refusal(client.answer(request).await) });
    tokio::select! {
        _ = server().serve_connection(TokioIo::new(near), service).with_upgrades() => {}
        () = lapse(|| client.exchange.holds()) => return,
    }
    let Some((near, sequel)) = client.sequel.take() else { return };
    let Ok(near) = near.await.map(TokioIo::new) else { return };
    match sequel {
        Sequel::Tunnel(route, far) => porter.tunnel(&route, near, far).await,
        Sequel::Opened(host) => opened::converse(porter, host, near).await,
    }
}

impl Client<'_, '_> {
    async fn answer(&self, mut request: Request<Incoming>) -> Result<Answer, NoConnection> {
        let porter = self.porter;
        let shown = request.headers().get(header::PROXY_AUTHORIZATION);
        if !self.is_recognised && !porter.gate.recognises(shown.map(HeaderValue::as_bytes)) {
            let why = "This proxy needs the user name and password in $HTTPS_PROXY.";
            return Ok(page(StatusCode::PROXY_AUTHENTICATION_REQUIRED, why));
        }
        let host = match destination(&request) {
            Ok(host) => host,
            Err(why) => return Ok(page(StatusCode::BAD_REQUEST, why)),
        };
        if request.method() != Method::CONNECT {
            return self.exchange.answer(host, request).await;
        }
        let sequel = match porter.opening(&host) {
            Some(host) => porter.screen(host.clone()).await.map(|()| Sequel::Opened(host))?,
            None => {
                let route = porter.admit(host).await?;
                let far = porter.report(&route, onward::tunnel(&route).await)?;
                Sequel::Tunnel(Box::new(route), far)
            }
        };
        self.sequel.replace(Some((upgrade::on(&mut request), sequel)));
        Ok(Response::new(Payload::Whole(Bytes::new()).into_body()))
    }
}

fn destination(request: &Request<Incoming>) -> Result<Host, &'static str> {
    let uri = request.uri();
    let authority = match *request.method() {
        Method::CONNECT => uri.authority().filter(|it| it.port().is_some()),
        // The machine's proxy would echo the request, with its password in it.
        Method::TRACE => return Err("TRACE is not passed on."),
        _ => uri.authority().filter(|_| uri.scheme_str() == Some("http")),
    };
    let url = authority.and_then(|it| format!("http://{it}").parse().ok());
    url.as_ref().and_then(host_of).ok_or("Send CONNECT HOST:PORT, or an absolute http:// URL.")
}
