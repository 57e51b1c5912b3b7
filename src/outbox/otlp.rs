//! Records and heads as OTLP log records. The messages have only the fields that are used.

use prost::{Message, Oneof};
use vouchsafe_broker::journal::{
    ContentError, ContentReader, Cursor, HeadLine, Result, Store, Stored,
};

pub(super) const MAX_RECORDS: usize = 512;
/// A batch ends with the record that takes it past this.
const MAX_BYTES: usize = 1 << 20;
/// A larger piece of content is named and left out.
const MAX_PIECE: u64 = 1 << 20;
const INFO: i32 = 9;

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resource_logs: Vec<ResourceLogs>,
}

#[derive(Message)]
struct ResourceLogs {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_logs: Vec<ScopeLogs>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeLogs {
    #[prost(message, repeated, tag = "2")]
    log_records: Vec<LogRecord>,
}

#[derive(Message)]
struct LogRecord {
    #[prost(fixed64, tag = "1")]
    time_unix_nano: u64,
    #[prost(int32, tag = "2")]
    severity_number: i32,
    #[prost(message, optional, tag = "5")]
    body: Option<AnyValue>,
    #[prost(message, repeated, tag = "6")]
    attributes: Vec<KeyValue>,
    #[prost(fixed64, tag = "11")]
    observed_time_unix_nano: u64,
    #[prost(string, tag = "12")]
    event_name: String,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    #[prost(oneof = "Value", tags = "1, 3, 7")]
    value: Option<Value>,
}

#[derive(Oneof)]
enum Value {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(int64, tag = "3")]
    Number(i64),
    #[prost(bytes, tag = "7")]
    Bytes(Vec<u8>),
}

#[derive(Message)]
pub(super) struct Response {
    #[prost(message, optional, tag = "1")]
    pub partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
pub(super) struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub rejected_log_records: i64,
    #[prost(string, tag = "2")]
    pub error_message: String,
}

/// One request's worth of one session.
pub(super) struct Batch {
    pub body: Vec<u8>,
    pub end: Cursor,
    pub records: usize,
}

/// What goes into a batch.
pub(super) struct Filling<'a> {
    pub most_records: usize,
    pub with_content: bool,
    pub resource_attributes: &'a [(String, String)],
}

impl Batch {
    /// The batch that reaches `head` carries it too.
    pub fn read(
        store: &Store,
        after: Option<Cursor>,
        head: &HeadLine,
        filling: &Filling<'_>,
    ) -> Result<Self> {
        let id = &head.session;
        let content = filling.with_content.then(|| store.content(id)).transpose()?;
        let mut log_records = Vec::new();
        let mut bytes = 0;
        let mut end = Cursor { head: head.head, offset: None };
        store.follow(id, after, head.head, |stored| {
            end = stored.cursor;
            let record = of_record(id, stored, content.as_ref());
            bytes += record.encoded_len();
            log_records.push(record);
            bytes < MAX_BYTES && log_records.len() < filling.most_records
        })?;
        let records = log_records.len();
        if end.head == head.head {
            log_records.push(log_record("head", id, end, jiff::Timestamp::now(), &head.text));
        }
        let mut attributes = vec![
            text("service.name", "vouchsafe"),
            text("service.version", env!("CARGO_PKG_VERSION")),
            text("host.name", vouchsafe_common::env::host_name()),
            text("vouchsafe.public_key", store.public_key()?),
        ];
        // An auditor relies on vouchsafe's own attributes, so no variable replaces them.
        for (name, value) in filling.resource_attributes {
            if !name.starts_with("vouchsafe.") {
                attributes.retain(|it| it.key != *name);
                attributes.push(text(name, value));
            }
        }
        let resource = Some(Resource { attributes });
        let scope_logs = vec![ScopeLogs { log_records }];
        let request = Request { resource_logs: vec![ResourceLogs { resource, scope_logs }] };
        Ok(Self { body: request.encode_to_vec(), end, records })
    }
}

fn of_record(id: &str, stored: Stored, content: Option<&ContentReader>) -> LogRecord {
    let Stored { entry, line, cursor } = stored;
    let mut record = log_record("record", id, cursor, entry.time, &line);
    record.attributes.push(text("vouchsafe.kind", &entry.kind));
    let Some(content) = content else { return record };
    record.attributes.extend(entry.content.iter().map(|(name, piece)| {
        let omitted = |why| text(&format!("vouchsafe.omitted.{name}"), why);
        match (piece.len <= MAX_PIECE).then(|| content.get(piece)) {
            Some(Ok(bytes)) => {
                let value = String::from_utf8(bytes)
                    .map_or_else(|not_text| Value::Bytes(not_text.into_bytes()), Value::Text);
                attribute(&format!("vouchsafe.content.{name}"), value)
            }
            Some(Err(ContentError::Erased)) => omitted("erased"),
            Some(Err(_)) => omitted("unreadable"),
            None => omitted("large"),
        }
    }));
    record
}

fn log_record(event: &str, id: &str, at: Cursor, time: jiff::Timestamp, body: &str) -> LogRecord {
    let nanos = |time: jiff::Timestamp| time.as_nanosecond().try_into().unwrap_or(0);
    LogRecord {
        time_unix_nano: nanos(time),
        observed_time_unix_nano: nanos(jiff::Timestamp::now()),
        severity_number: INFO,
        event_name: format!("vouchsafe.{event}"),
        body: Some(AnyValue { value: Some(Value::Text(body.to_owned())) }),
        attributes: vec![
            text("session.id", id),
            attribute("vouchsafe.seq", Value::Number(at.head.seq as i64)),
            text("vouchsafe.hash", at.head.hash),
        ],
    }
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }) }
}

fn text(key: &str, value: impl ToString) -> KeyValue {
    attribute(key, Value::Text(value.to_string()))
}
