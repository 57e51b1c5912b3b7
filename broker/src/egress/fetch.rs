//! One `GET` along a route. Its caller follows redirects, since each needs its own decision.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use reqwest::dns::{Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Proxy, StatusCode, Url, redirect};
use vouchsafe_common::cancel::Cancel;

use super::route::CONNECT;
use super::{Route, lapse, runtime};

pub const MAX_PAGE: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Page {
    pub url: Url,
    pub status: StatusCode,
    /// Where a redirect points.
    pub location: Option<String>,
    pub content_type: String,
    pub body: Vec<u8>,
    /// It went on past [`MAX_PAGE`].
    pub cut: bool,
}

/// Why a page was not fetched.
#[derive(Debug, thiserror::Error)]
pub enum Unfetched {
    /// The innermost cause, which is the one that says what happened.
    #[error("{0}")]
    Failed(String),
    #[error("its grant ended")]
    GrantEnded,
    #[error("the person interrupted it")]
    Interrupted,
    #[error("it took over {PATIENCE:?}")]
    TimedOut,
}

pub fn get(
    url: &Url,
    route: &Route,
    holds: impl Fn() -> bool,
    cancel: &Cancel,
) -> Result<Page, Unfetched> {
    let runtime = runtime().map_err(|error| Unfetched::Failed(error.to_string()))?;
    let page = runtime.block_on(async {
        tokio::select! {
            page = read(url, route) => page.map_err(|error| {
                let causes = std::iter::successors(Some(&*error), |it| (*it).source());
                Unfetched::Failed(causes.last().map(ToString::to_string).unwrap_or_default())
            }),
            () = lapse(holds) => Err(Unfetched::GrantEnded),
            () = cancel.cancelled() => Err(Unfetched::Interrupted),
            () = tokio::time::sleep(PATIENCE) => Err(Unfetched::TimedOut),
        }
    });
    runtime.shutdown_background();
    page
}

/// A client that dials nothing but the route, and follows no redirect.
pub fn client(url: &Url, route: &Route) -> Result<reqwest::Client, Box<dyn Error>> {
    // This fails only when a provider is installed already.
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tls = url.scheme() == "https";
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("vouchsafe/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT)
        .no_proxy();
    if !tls {
        builder = builder.tls_certs_only([]);
    }
    builder = match route.upstream(tls)? {
        Some(upstream) => {
            let proxy = Proxy::all(upstream.uri().to_string())?;
            builder.proxy(
                upstream.basic_auth().cloned().into_iter().fold(proxy, Proxy::custom_http_auth),
            )
        }
        None => builder.dns_resolver(Checked(route.socket_addresses()?)),
    };
    Ok(builder.build()?)
}

async fn read(url: &Url, route: &Route) -> Result<Page, Box<dyn Error>> {
    let request = client(url, route)?.get(url.clone());
    let mut response = request.header(ACCEPT, "text/markdown, text/html, */*;q=0.5").send().await?;
    let status = response.status();
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        return Err(format!("this machine's proxy answered {status}").into());
    }
    let header = |name| {
        response.headers().get(name).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
    };
    let location = header(LOCATION).filter(|_| status.is_redirection());
    let content_type = header(CONTENT_TYPE).unwrap_or_default();
    let mut body = Vec::new();
    while location.is_none()
        && body.len() <= MAX_PAGE
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let cut = body.len() > MAX_PAGE;
    body.truncate(MAX_PAGE);
    Ok(Page { url: url.clone(), status, location, content_type, body, cut })
}

/// Answers every lookup with the addresses that were checked, so there is never a second one.
struct Checked(Vec<SocketAddr>);

impl Resolve for Checked {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses = self.0.clone();
        Box::pin(async move { Ok(Box::new(addresses.into_iter()) as _) })
    }
}
