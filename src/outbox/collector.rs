//! Posts a batch to an OpenTelemetry collector.

use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use prost::Message;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{StatusCode, Url};
use vouchsafe_broker::journal::{Cursor, HeadLine, Store};
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::clip;

use super::Fault;
use super::otlp::{Batch, Filling, MAX_RECORDS, Response};
use super::route::LIMIT;
use crate::config::{Ceiling, Env, Telemetry};
use crate::provider::{builder_for, cause, retry_after};

const MAX_ANSWER: usize = 64 << 10;
const LONGEST_REST: Duration = Duration::from_hours(1);

pub(super) struct Collector {
    pub url: Url,
    pub content: bool,
    /// The administrator's settings name it.
    pub is_managed: bool,
    /// A fault in them stops the export, and not the work.
    headers: Result<HeaderMap, String>,
    /// A fault in them is reported, and the export goes on without.
    attributes: Result<Vec<(String, String)>, String>,
    /// From its last `Retry-After`.
    resting_until: Mutex<Option<Timestamp>>,
}

enum Answer {
    /// The batch is done with. Any text says what of it was rejected.
    Final(Option<String>),
    TooLarge,
}

impl Collector {
    pub fn of(settings: &Telemetry, is_managed: bool, env: &Env) -> Option<Self> {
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
        // Content goes to a collector that the user named only where a conversation may.
        let admitted = match settings.content && !is_managed {
            true => Ceiling::load().and_then(|it| it.admit_provider(&url)),
            false => Ok(()),
        };
        Some(Self {
            url,
            content: settings.content,
            is_managed,
            headers: admitted.map_err(|it| it.0).and(headers),
            attributes: Telemetry::resource_attributes(env).map_err(|it| it.0),
            resting_until: Mutex::default(),
        })
    }

    /// `None` unless it is sent content.
    pub fn host_for_content(&self) -> Option<String> {
        let host = format!("{}:{}", self.url.host_str()?, self.url.port_or_known_default()?);
        (self.content && self.headers.is_ok()).then_some(host)
    }

    /// Sends the next batch. Returns the new cursor, and what was said of records that the
    /// collector will never take.
    pub fn send(
        &self,
        store: &Store,
        after: Option<Cursor>,
        head: &HeadLine,
    ) -> Result<(Cursor, Option<String>), Fault> {
        let mut filling = Filling {
            most_records: MAX_RECORDS,
            with_content: self.content,
            resource_attributes: self.attributes.as_deref().unwrap_or_default(),
        };
        let mut loss = self.attributes.clone().err();
        loop {
            let batch = Batch::read(store, after, head, &filling);
            let batch = batch.map_err(|error| Fault::Session(error.to_string()))?;
            match self.post(batch.body)? {
                Answer::Final(rejected) => return Ok((batch.end, rejected.or(loss))),
                Answer::TooLarge if batch.records > 1 => filling.most_records = batch.records / 2,
                Answer::TooLarge if filling.with_content => {
                    filling.with_content = false;
                    loss = Some("a record was too large for it, and went without content".into());
                }
                Answer::TooLarge => {
                    return Err(Fault::Session("even one record is too large for it".to_owned()));
                }
            }
        }
    }

    fn post(&self, body: Vec<u8>) -> Result<Answer, Fault> {
        let headers = self.headers.clone().map_err(Fault::Destination)?;
        if let Some(until) = lock(&self.resting_until).filter(|until| *until > Timestamp::now()) {
            return Err(Fault::Destination(format!("it asked for a pause until {until:.0}")));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answered = runtime.block_on(self.exchange(headers, body));
        let (status, answer) = answered.map_err(|error| Fault::Destination(cause(&error)))?;
        match status {
            StatusCode::PAYLOAD_TOO_LARGE => return Ok(Answer::TooLarge),
            // OTLP forbids sending it again.
            StatusCode::BAD_REQUEST => {
                let why = format!("it rejected a batch for good: {status}");
                return Ok(Answer::Final(Some(why)));
            }
            _ if status.is_success() => {}
            _ => return Err(Fault::Destination(format!("it answered {status}"))),
        }
        // A captive portal also says 200.
        let answer = Response::decode(&answer[..])
            .map_err(|_| Fault::Destination("its answer is not OTLP".to_owned()))?;
        let rejected = answer.partial_success.filter(|it| it.rejected_log_records > 0);
        Ok(Answer::Final(rejected.map(|it| {
            let why = clip(&it.error_message, 200);
            format!("it rejected {} of a batch's records for good: {why}", it.rejected_log_records)
        })))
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
        if !response.status().is_success() {
            let now = Timestamp::now();
            let rest = retry_after(response.headers(), now).map(|it| it.min(LONGEST_REST));
            *lock(&self.resting_until) = rest.and_then(|rest| now.checked_add(rest).ok());
        }
        let mut answer = Vec::new();
        while answer.len() < MAX_ANSWER
            && let Some(chunk) = response.chunk().await?
        {
            answer.extend(chunk);
        }
        Ok((response.status(), answer))
    }
}
