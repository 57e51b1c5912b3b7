//! Works out what a request that carries a stand-in would do. Whatever a server could read in
//! another way than it is judged is refused.

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, Full, Limited, StreamBody};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::http::request::Parts;
use hyper::{Method, header};
use percent_encoding::percent_decode_str;
use vouchsafe_policy::Usage;

use super::BadRequest;
use super::onward::Outgoing;
use super::protocols::{Call, is_audit, is_graphql_query, lfs_uploads};
use super::push::{RefUpdate, ref_updates};

const MAX_PATH: usize = 1024;
/// Of a body that has to be read before it is judged.
const MAX_READ: usize = 8 << 20;
/// Some servers act on these in place of the request's own method or path.
const OVERRIDES: [&str; 6] = [
    "x-http-method-override", "x-http-method", "x-method-override", "x-original-url",
    "x-rewrite-url", "x-forwarded-host",
];

#[derive(Clone, Debug)]
pub enum Purpose {
    One(Usage),
    /// Whether each update keeps its ref's history is for the broker to find. With none, a push is
    /// only starting.
    Push {
        repository: String,
        updates: Vec<RefUpdate>,
    },
}

pub(super) enum Payload {
    /// It can be sent twice.
    Whole(Bytes),
    Streaming(Outgoing),
}

impl Payload {
    pub fn copy(&self) -> Option<Self> {
        if let Self::Whole(bytes) = self { Some(Self::Whole(bytes.clone())) } else { None }
    }

    pub fn into_body(self) -> Outgoing {
        match self {
            Self::Whole(bytes) => Full::new(bytes).map_err(|never| match never {}).boxed_unsync(),
            Self::Streaming(body) => body,
        }
    }
}

pub(super) async fn of(head: &Parts, body: Incoming) -> Result<(Purpose, Payload), BadRequest> {
    let path = decoded_path(head.uri.path())?;
    let is_get = [Method::GET, Method::HEAD].contains(&head.method);
    admit_framing(head, is_get && !body.is_end_stream())?;
    let call = Call::of(head, &path);
    if let Some(Call::Push(repository)) = call {
        let (updates, body) = start_of_push(body).await?;
        return Ok((Purpose::Push { repository, updates }, Payload::Streaming(body)));
    }
    if !is_get && path.to_ascii_lowercase().contains("git-receive-pack") {
        return Err(BadRequest::MalformedPush);
    }
    let payload = match &call {
        _ if body.is_end_stream() => Payload::Whole(Bytes::new()),
        None | Some(Call::LfsObject(_)) => Payload::Streaming(body.boxed_unsync()),
        Some(_) => whole(body).await?,
    };
    let read = if let Payload::Whole(bytes) = &payload { &bytes[..] } else { &[] };
    let request = |only_reads| Usage::Request {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        decoded: (path != head.uri.path()).then(|| path.clone()),
        only_reads,
    };
    let usage = match call {
        Some(Call::StartPush(repository)) => {
            return Ok((Purpose::Push { repository, updates: Vec::new() }, payload));
        }
        Some(Call::Fetch(repository)) => Usage::Fetch { repository },
        Some(Call::LfsObject(repository)) => Usage::Upload { repository },
        Some(Call::Lfs(repository)) => match lfs_uploads(read) {
            Some(true) => Usage::Upload { repository },
            Some(false) => Usage::Fetch { repository },
            None => request(false),
        },
        Some(Call::Audit) => request(is_audit(read)),
        Some(Call::Graphql) => request(is_graphql_query(read)),
        Some(Call::Push(_)) | None => request(is_get),
    };
    Ok((Purpose::One(usage), payload))
}

/// An escape is allowed only for a character that needs one, as in npm's `@scope%2fname`.
pub fn decoded_path(path: &str) -> Result<String, BadRequest> {
    let decoded = percent_decode_str(path).decode_utf8().map_err(|_| BadRequest::Path)?;
    let is_needless = |escape: &str| {
        let byte = escape.get(..2).and_then(|it| u8::from_str_radix(it, 16).ok());
        byte.is_none_or(|it| it.is_ascii_alphanumeric() || b"-._~".contains(&it))
    };
    let is_plain = path.starts_with('/')
        && path.len() <= MAX_PATH
        && !path.split('%').skip(1).any(is_needless)
        && !decoded.contains(|it: char| it.is_control() || "\\;%?#".contains(it))
        && !decoded.contains("//")
        && !decoded
            .split('/')
            .any(|part| !part.is_empty() && part.trim_matches(['.', ' ']).is_empty());
    if is_plain { Ok(decoded.into_owned()) } else { Err(BadRequest::Path) }
}

/// A server that frames the body otherwise would find a second request in it.
fn admit_framing(head: &Parts, has_needless_body: bool) -> Result<(), BadRequest> {
    let codings: Vec<_> = head.headers.get_all(header::TRANSFER_ENCODING).iter().collect();
    let is_framed_once = match codings[..] {
        [] => true,
        [only] => only == "chunked" && !head.headers.contains_key(header::CONTENT_LENGTH),
        _ => false,
    };
    if has_needless_body || !is_framed_once {
        return Err(BadRequest::Framing);
    }
    let query = percent_decode_str(head.uri.query().unwrap_or_default()).decode_utf8_lossy();
    let is_override =
        |name: &header::HeaderName| OVERRIDES.contains(&&*name.as_str().replace('_', "-"));
    let overrides = head.headers.keys().any(is_override)
        || query.split(['&', ';']).any(|it| it.starts_with("_method="));
    if overrides { Err(BadRequest::Override) } else { Ok(()) }
}

async fn whole(body: Incoming) -> Result<Payload, BadRequest> {
    let collected = Limited::new(body, MAX_READ).collect().await;
    Ok(Payload::Whole(collected.map_err(|_| BadRequest::Body)?.to_bytes()))
}

/// The updates, and the whole body again.
async fn start_of_push(mut body: Incoming) -> Result<(Vec<RefUpdate>, Outgoing), BadRequest> {
    let mut start = Vec::new();
    loop {
        if let Some(updates) = ref_updates(&start)? {
            let start = stream::iter([Ok(Frame::data(start.into()))]);
            return Ok((
                updates,
                StreamBody::new(start.chain(BodyStream::new(body))).boxed_unsync(),
            ));
        }
        let frame = body.frame().await.and_then(Result::ok).ok_or(BadRequest::MalformedPush)?;
        start.extend(frame.into_data().unwrap_or_default());
    }
}

#[test]
fn a_path_that_could_be_read_in_two_ways_is_refused() {
    assert_eq!(decoded_path("/@corp%2flib/a%20b.tgz").as_deref(), Ok("/@corp/lib/a b.tgz"));
    let paths = "/a/../b /a/./b /a/%2e%2e/b /a%2f..%2fb /%61 /a//b /a%2f/b /a;b /a%5cb /a%252e \
                 /a%00 /a% /a%3fb /%c0%ae /a/..%20/b *";
    paths.split(' ').for_each(|path| assert!(decoded_path(path).is_err(), "{path}"));
}
