//! One client's connection to a host that has a credential. It ends here, so that each request can
//! be read. The connection, its TLS and each request must all name that one host.

use std::error::Error;

use hyper::body::Incoming;
use hyper::{Method, Request, header};
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;
use vouchsafe_policy::Host;

use super::exchange::{Exchange, or_refusal};
use super::onward::Pipe;
use super::proxy::{HEAD_WAIT, server};
use super::serve::Porter;
use super::{BadRequest, Certificates, lapse};

const TLS_HANDSHAKE: u8 = 0x16;

pub(super) async fn converse(porter: Porter<'_, '_>, host: Host, near: impl Pipe) {
    let mut near = BufReader::new(near);
    let Ok(Ok([first, ..])) = timeout(HEAD_WAIT, near.fill_buf()).await else { return };
    if *first != TLS_HANDSHAKE {
        return serve(&Exchange::new(porter, None), &host, near).await;
    }
    let Some(certificates) = porter.gate.vault().and_then(|it| it.certificates()) else { return };
    match timeout(HEAD_WAIT, accept(certificates, &host, near)).await {
        Ok(Ok(near)) => serve(&Exchange::new(porter, Some(certificates)), &host, near).await,
        Ok(Err(why)) => porter.gate.note(format!(
            "TLS with a client failed for {host}: {why}. That host has a credential, so a client \
             must trust the authority in $SSL_CERT_FILE."
        )),
        Err(_) => {}
    }
}

async fn accept<P: Pipe>(
    certificates: &Certificates,
    host: &Host,
    near: P,
) -> Result<TlsStream<P>, Box<dyn Error>> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), near).await?;
    if start.client_hello().server_name().is_some_and(|name| !is_named(host, name)) {
        return Err(BadRequest::OtherName.into());
    }
    Ok(start.into_stream(certificates.server(host)?).await?)
}

async fn serve(exchange: &Exchange<'_, '_>, host: &Host, near: impl Pipe) {
    let service = hyper::service::service_fn(|request| async {
        or_refusal(match admit(host, &request) {
            Ok(()) => exchange.answer(host.clone(), request).await,
            Err(why) => Err(exchange.refuse(host, why)),
        })
    });
    tokio::select! {
        _ = server().serve_connection(TokioIo::new(near), service) => {}
        () = lapse(|| exchange.holds()) => {}
    }
}

fn admit(host: &Host, request: &Request<Incoming>) -> Result<(), BadRequest> {
    if [Method::CONNECT, Method::TRACE].contains(request.method()) {
        return Err(BadRequest::Method);
    }
    let in_headers =
        request.headers().get_all(header::HOST).iter().map(|it| it.to_str().unwrap_or_default());
    let mut names = in_headers.chain(request.uri().authority().map(|it| it.as_str()));
    if names.all(|name| is_named(host, name)) { Ok(()) } else { Err(BadRequest::OtherName) }
}

fn is_named(host: &Host, name: &str) -> bool {
    !name.contains('*') && name.parse::<Host>().is_ok_and(|named| named.covers(host))
}
