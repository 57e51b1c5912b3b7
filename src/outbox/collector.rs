//! Posts a batch to an OpenTelemetry collector.

use prost::Message;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{StatusCode, Url};
use vouchsafe_common::text::clip;

use super::Fault;
use super::otlp::Response;
use super::route::LIMIT;
use crate::config::{Env, Telemetry};
use crate::provider::{builder_for, cause};

const MAX_ANSWER: usize = 64 << 10;

pub(super) struct Collector {
    pub url: Url,
    pub content: bool,
    /// A fault in them stops the export, and not the work.
    headers: Result<HeaderMap, String>,
}

impl Collector {
    pub fn of(settings: &Telemetry, env: &Env) -> Option<Self> {
        let url = settings.endpoint.clone()?.0;
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers = settings.headers(env).map_err(|it| it.0).and_then(|pairs| {
            let headers: Option<_> = pairs.into_iter().map(header).collect();
            headers.ok_or_else(|| "headers_env gives a header that HTTP cannot carry".to_owned())
        });
        Some(Self { url, content: settings.content, headers })
    }

    /// Content goes only where a conversation may.
    pub fn under_the_ceiling(mut self) -> Self {
        let admitted = || crate::config::Ceiling::load()?.admit_provider(&self.url);
        if self.content
            && let Err(refusal) = admitted()
        {
            self.headers = Err(refusal.0);
        }
        self
    }

    /// Returns what it said if it refused some of the records for good.
    pub fn post(&self, body: Vec<u8>) -> Result<Option<String>, Fault> {
        let headers = self.headers.clone().map_err(Fault::Destination)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answered = runtime.block_on(self.exchange(headers, body));
        let (status, answer) = answered.map_err(|error| Fault::Destination(cause(&error)))?;
        if !status.is_success() {
            let of_batch =
                [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE].contains(&status);
            let fault = if of_batch { Fault::Session } else { Fault::Destination };
            return Err(fault(format!("it answered {status}")));
        }
        // A captive portal also says 200.
        let answer = Response::decode(&answer[..])
            .map_err(|_| Fault::Destination("its answer is not OTLP".to_owned()))?;
        Ok(answer.partial_success.filter(|it| it.rejected_log_records > 0).map(|it| {
            let why = clip(&it.error_message, 200);
            format!("it rejected {} of a batch's records for good: {why}", it.rejected_log_records)
        }))
    }

    async fn exchange(
        &self,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> reqwest::Result<(StatusCode, Vec<u8>)> {
        let client = builder_for(&self.url).default_headers(headers).timeout(LIMIT);
        let request = client.build()?.post(self.url.clone());
        let request = request.header(CONTENT_TYPE, "application/x-protobuf").body(body);
        let mut response = request.send().await?;
        let mut answer = Vec::new();
        while answer.len() < MAX_ANSWER
            && let Some(chunk) = response.chunk().await?
        {
            answer.extend(chunk);
        }
        Ok((response.status(), answer))
    }
}
