//! Blocking, cancellable HTTP to one endpoint. The async runtime stays inside this file.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{ClientBuilder, RequestBuilder, Response, StatusCode, Url, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::runtime::{self, Runtime};
use vouchsafe_common::cancel::Cancel;

use super::access::add_signature;
use super::error::classify;
use super::wire::{ERROR_BYTES, Format};
use super::{Endpoint, ProviderError, anthropic};
use crate::config::address::is_loopback;

const CONNECT: Duration = Duration::from_secs(10);
const LOOKUP: Duration = Duration::from_secs(5);
const LONG_WAIT: Duration = Duration::from_secs(45);
const LOOKUP_BYTES: usize = 16 << 20;
/// How long the end of a body may trail its last event before the connection is given up.
const LINGER: Duration = Duration::from_millis(50);

/// What ends a wait early.
#[derive(Clone, Copy)]
pub(super) struct Patience<'a> {
    pub cancel: Option<&'a Cancel>,
    pub silence: Duration,
    /// Called when a wait has become long.
    pub on_delay: &'a dyn Fn(),
}

impl<'a> Patience<'a> {
    pub fn new(cancel: Option<&'a Cancel>, silence: Duration) -> Self {
        Self { cancel, silence, on_delay: &|| {} }
    }

    async fn run_out(self) {
        let long = LONG_WAIT.min(self.silence / 2);
        tokio::time::sleep(long).await;
        (self.on_delay)();
        tokio::time::sleep(self.silence - long).await;
    }
}

pub(super) struct Http {
    endpoint: Endpoint,
    client: reqwest::Client,
    /// `None` only while being dropped.
    runtime: Option<Runtime>,
}

impl Drop for Http {
    fn drop(&mut self) {
        // An ordinary drop would wait for a name lookup that was cancelled but cannot be stopped.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Http {
    pub fn new(endpoint: &Endpoint) -> Result<Self, ProviderError> {
        let local =
            |error: &dyn Error| ProviderError::Local { detail: endpoint.quote(&cause(error)) };
        let builder = builder_for(&endpoint.url("")).connect_timeout(CONNECT).tcp_nodelay(true);
        let identity = endpoint.keyring.client_identity.clone();
        let client = identity
            .into_iter()
            .fold(builder, ClientBuilder::identity)
            .build()
            .map_err(|error| local(&error))?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = Some(runtime.map_err(|error| local(&error))?);
        Ok(Self { endpoint: endpoint.clone(), client, runtime })
    }

    fn wait<T>(
        &self,
        patience: Patience<'_>,
        work: impl Future<Output = T>,
    ) -> Result<T, ProviderError> {
        let cancelled = async {
            match patience.cancel {
                Some(cancel) => cancel.cancelled().await,
                None => std::future::pending().await,
            }
        };
        self.runtime.as_ref().ok_or(ProviderError::Cancelled)?.block_on(async {
            tokio::select! {
                biased;
                () = cancelled => Err(ProviderError::Cancelled),
                done = work => Ok(done),
                () = patience.run_out() => Err(ProviderError::Stalled { after: patience.silence }),
            }
        })
    }

    pub fn sleep(&self, duration: Duration, cancel: &Cancel) -> Result<(), ProviderError> {
        let patience = Patience::new(Some(cancel), duration);
        match self.wait(patience, std::future::pending::<()>()) {
            Err(ProviderError::Cancelled) => Err(ProviderError::Cancelled),
            _ => Ok(()),
        }
    }

    /// Connections make progress only during a wait. This short one lets them notice that the
    /// server hung up while idle, or hang up on an abandoned reply so that it stops being billed.
    pub fn tend_connections(&self) {
        let _ = self.wait(Patience::new(None, LINGER), async {
            for _ in 0..4 {
                tokio::task::yield_now().await;
            }
        });
    }

    /// The response may have any status, which [`Http::accepted`] then judges.
    pub fn post(
        &self,
        path: &str,
        body: String,
        patience: Patience<'_>,
    ) -> Result<Response, ProviderError> {
        let request = self.client.post(self.endpoint.url(path));
        self.send(request.header(CONTENT_TYPE, "application/json").body(body), patience)
    }

    pub fn get(&self, url: Url, cancel: Option<&Cancel>) -> Result<Value, ProviderError> {
        let patience = Patience::new(cancel, LOOKUP);
        let response = self.accepted(self.send(self.client.get(url), patience)?, patience)?;
        let body = self.wait(patience, read_up_to(response, LOOKUP_BYTES))?;
        serde_json::from_slice(&body).map_err(|_| ProviderError::WrongAddress {
            detail: "the answer was not JSON".to_owned(),
        })
    }

    /// The status and JSON of any answer to a form.
    pub fn post_form(
        &self,
        url: Url,
        form: String,
        cancel: Option<&Cancel>,
    ) -> Result<(u16, Value), ProviderError> {
        let patience = Patience::new(cancel, 2 * CONNECT);
        let request = self.client.post(url).header(ACCEPT, "application/json").body(form);
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = self.send_with(request, None, patience)?;
        let status = response.status().as_u16();
        let body = self.wait(patience, read_up_to(response, ERROR_BYTES))?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn send_with(
        &self,
        request: RequestBuilder,
        key: Option<&SecretString>,
        patience: Patience<'_>,
    ) -> Result<Response, ProviderError> {
        let authorised = || -> Result<_, Box<dyn Error>> {
            let region = self.endpoint.keyring.signs_for.as_deref();
            let headers = headers(&self.endpoint, key.filter(|_| region.is_none()))?;
            let mut request = request.headers(headers).build()?;
            if let Some((keys, region)) = key.zip(region) {
                add_signature(&mut request, keys, region, SystemTime::now())?;
            }
            Ok(request)
        };
        let request = authorised().map_err(|error| ProviderError::Credential(cause(&*error)))?;
        self.tend_connections();
        let response = self.wait(patience, async { self.client.execute(request).await })?;
        response.map_err(|error| self.failure(error))
    }

    fn send(
        &self,
        request: RequestBuilder,
        patience: Patience<'_>,
    ) -> Result<Response, ProviderError> {
        let keyring = &self.endpoint.keyring;
        let again = request.try_clone();
        let key = keyring.key(patience.cancel)?;
        let mut response = self.send_with(request, key.as_ref(), patience)?;
        // AWS answers credentials that have expired with 403.
        let may_have_expired = response.status() == StatusCode::UNAUTHORIZED
            || response.status() == StatusCode::FORBIDDEN && keyring.signs_for.is_some();
        if may_have_expired
            && let (Some(refused), Some(again)) = (&key, again)
            && keyring.renew(refused, patience.cancel)?
        {
            response = self.send_with(again, keyring.key(patience.cancel)?.as_ref(), patience)?;
        }
        Ok(response)
    }

    pub fn accepted(
        &self,
        response: Response,
        patience: Patience<'_>,
    ) -> Result<Response, ProviderError> {
        let status = response.status();
        if status.is_success() {
            self.endpoint.keyring.accepted();
            return Ok(response);
        }
        if status.is_redirection() {
            let detail = format!("HTTP {}, and redirects are never followed", status.as_u16());
            return Err(ProviderError::WrongAddress { detail });
        }
        let retry_after = retry_after(response.headers(), jiff::Timestamp::now());
        let should_retry = response.headers().get("x-should-retry");
        let should_retry = should_retry.and_then(|value| value.to_str().ok()?.parse().ok());
        let body = match self
            .wait(Patience { silence: LOOKUP, ..patience }, read_up_to(response, ERROR_BYTES))
        {
            Err(ProviderError::Cancelled) => return Err(ProviderError::Cancelled),
            body => body.unwrap_or_default(),
        };
        let body = String::from_utf8_lossy(&body);
        let error = classify(&self.endpoint, Some(status.as_u16()), &body, retry_after);
        Err(error.advised(should_retry, retry_after))
    }

    pub fn chunk(
        &self,
        response: &mut Response,
        patience: Patience<'_>,
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, ProviderError> {
        self.wait(patience, response.chunk())?.map_err(|error| self.failure(error))
    }

    /// A connection can be used again only once its body has been read to the end.
    pub fn release(&self, response: Response) {
        let _ = self.wait(Patience::new(None, LINGER), read_up_to(response, ERROR_BYTES));
    }

    fn failure(&self, error: reqwest::Error) -> ProviderError {
        let connecting = error.is_connect();
        let detail = self.endpoint.quote(&cause(&error.without_url()));
        if detail.contains("UnknownIssuer") {
            ProviderError::UnknownIssuer { host: self.endpoint.host().to_owned() }
        } else if connecting {
            ProviderError::Unreachable { host: self.endpoint.host().to_owned(), detail }
        } else {
            ProviderError::BrokenStream { detail }
        }
    }
}

/// A client for the server at `url`. It follows no redirect, and reaches loopback with no proxy.
#[expect(clippy::disallowed_methods, reason = "reaches the provider in the settings")]
pub(crate) fn builder_for(url: &Url) -> ClientBuilder {
    // This fails only when a provider is installed already.
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("vouchsafe/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() != "https" {
        builder = builder.tls_certs_only([]);
    }
    builder
}

fn headers(
    endpoint: &Endpoint,
    key: Option<&SecretString>,
) -> Result<HeaderMap, reqwest::header::InvalidHeaderValue> {
    let mut headers = HeaderMap::new();
    let is_messages = endpoint.preset.format == Format::Messages;
    if is_messages {
        headers.insert("anthropic-version", HeaderValue::from_static(anthropic::VERSION));
    }
    let (name, scheme) = if is_messages && !endpoint.keyring.is_bearer {
        (HeaderName::from_static("x-api-key"), "")
    } else {
        (AUTHORIZATION, "Bearer ")
    };
    if let Some(key) = key {
        let text = SecretString::from([scheme, key.expose_secret()].concat());
        let mut value = HeaderValue::from_str(text.expose_secret())?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    headers.extend(endpoint.keyring.headers.clone());
    Ok(headers)
}

async fn read_up_to(mut response: Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(limit);
    body
}

/// The innermost error is the one that says what happened.
pub(crate) fn cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

pub(crate) fn retry_after(headers: &HeaderMap, now: jiff::Timestamp) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |name, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / unit).ok()
    };
    seconds("retry-after-ms", 1000.0).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(header("retry-after")?)
            .ok()?;
        Some(date.duration_since(now).try_into().unwrap_or_default())
    })
}

/// What the provider's support asks for.
pub(super) fn request_id(endpoint: &Endpoint, headers: &HeaderMap) -> Option<String> {
    let names = ["request-id", "x-request-id", "x-amzn-requestid", "apim-request-id"];
    names.iter().find_map(|name| Some(endpoint.quote(headers.get(*name)?.to_str().ok()?)))
}

/// OpenAI's `remaining-tokens` is turned round to match Anthropic's `tokens-remaining`.
pub(super) fn rate_limits(endpoint: &Endpoint, headers: &HeaderMap) -> BTreeMap<String, String> {
    let limits = headers.iter().filter_map(|(name, value)| {
        let name = name.as_str();
        let name =
            name.strip_prefix("anthropic-ratelimit-").or(name.strip_prefix("x-ratelimit-"))?;
        let name = match name.split_once('-') {
            Some((measure @ ("limit" | "remaining" | "reset"), of)) => format!("{of}-{measure}"),
            _ => name.to_owned(),
        };
        Some((endpoint.quote(&name), endpoint.quote(value.to_str().ok()?)))
    });
    limits.take(32).collect()
}
