//! Knows the requests of git, Git LFS, npm and GraphQL that mean more than their method says.
//!
//! A forge's API lets a caller choose how a path ends, as when it creates a file. So a request
//! counts only if its query, its content type and its body are the protocol's too.

use std::collections::BTreeMap;
use std::io::Read;

use flate2::read::GzDecoder;
use hyper::http::request::Parts;
use hyper::{Method, header};
use serde::Deserialize;
use serde::de::IgnoredAny;
use vouchsafe_policy::repository_name;

const MAX_UNPACKED: u64 = 32 << 20;

/// Those of git hold the repository's name.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Call {
    Fetch(String),
    StartPush(String),
    Push(String),
    /// Its body says what it is for.
    Lfs(String),
    /// The upload of one file.
    LfsObject(String),
    Audit,
    Graphql,
}

impl Call {
    /// `path` is decoded.
    pub fn of(head: &Parts, path: &str) -> Option<Self> {
        let mut kinds = head.headers.get_all(header::CONTENT_TYPE).iter();
        let kind = kinds.next().map_or(Some(""), |it| it.to_str().ok())?.split(';').next()?;
        // Some repositories have a space in their names. Any other escape could hide a slash.
        if kinds.next().is_some() || head.uri.path().replace("%20", " ") != path {
            return None;
        }
        let before = |end: &str| path.strip_suffix(end).map(|it| repository_name(it).to_owned());
        let is_plain = !head.headers.contains_key(header::CONTENT_ENCODING);
        let in_lfs = path
            .split_once("/info/lfs/")
            .map(|(start, rest)| (repository_name(start).to_owned(), rest));
        let is_object = |rest: &str| {
            let id = rest.strip_prefix("objects/").and_then(|it| it.split('/').next());
            id.is_some_and(|it| it.len() == 64 && it.bytes().all(|it| it.is_ascii_hexdigit()))
        };
        match (&head.method, head.uri.query(), kind, in_lfs) {
            (&Method::GET, Some("service=git-upload-pack"), ..) => {
                before("/info/refs").map(Self::Fetch)
            }
            (&Method::GET, Some("service=git-receive-pack"), ..) => {
                before("/info/refs").map(Self::StartPush)
            }
            (&Method::GET, _, _, Some((repository, rest))) if is_object(rest) => {
                Some(Self::Fetch(repository))
            }
            (&Method::PUT, None, _, Some((repository, rest)))
                if is_object(rest) && !kind.contains("json") && !kind.contains("form") =>
            {
                Some(Self::LfsObject(repository))
            }
            (&Method::POST, None, "application/x-git-upload-pack-request", _) => {
                before("/git-upload-pack").map(Self::Fetch)
            }
            (&Method::POST, None, "application/x-git-receive-pack-request", _) if is_plain => {
                before("/git-receive-pack").map(Self::Push)
            }
            (
                &Method::POST,
                None,
                "application/vnd.git-lfs+json",
                Some((repository, "objects/batch" | "locks/verify" | "verify")),
            ) if is_plain => Some(Self::Lfs(repository)),
            (&Method::POST, None, "application/json", _) => match path {
                "/graphql" | "/api/graphql" if is_plain => Some(Self::Graphql),
                _ => before("/-/npm/v1/security/advisories/bulk").map(|_| Self::Audit),
            },
            _ => None,
        }
    }
}

/// `None` if it is none of LFS's messages.
pub(super) fn lfs_uploads(body: &[u8]) -> Option<bool> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "the other fields are named so that no more are allowed")]
    struct Message {
        operation: Option<String>,
        /// Of a file whose upload is to be verified.
        oid: Option<IgnoredAny>,
        size: Option<IgnoredAny>,
        objects: Option<IgnoredAny>,
        transfers: Option<IgnoredAny>,
        hash_algo: Option<IgnoredAny>,
        r#ref: Option<BTreeMap<String, String>>,
        cursor: Option<IgnoredAny>,
        limit: Option<IgnoredAny>,
    }
    let Message { operation, oid, objects, .. } = serde_json::from_slice(body).ok()?;
    let only_lists_locks = operation.is_none() && oid.is_none() && objects.is_none();
    Some(!only_lists_locks && operation.as_deref() != Some("download"))
}

/// `npm install` posts the versions of each package, to learn of advisories.
pub(super) fn is_audit(body: &[u8]) -> bool {
    let mut unpacked = Vec::new();
    let is_packed = GzDecoder::new(body).take(MAX_UNPACKED).read_to_end(&mut unpacked).is_ok();
    serde_json::from_slice::<BTreeMap<String, Vec<String>>>(if is_packed {
        &unpacked
    } else {
        body
    })
    .is_ok()
}

/// `gh` does most of its reading so.
pub(super) fn is_graphql_query(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    #[expect(dead_code, reason = "the other fields are named so that no more are allowed")]
    struct Graphql {
        query: String,
        variables: Option<IgnoredAny>,
        operation_name: Option<IgnoredAny>,
    }
    serde_json::from_slice::<Graphql>(body).is_ok_and(|it| !it.query.contains("mutation"))
}

#[test]
fn a_path_alone_makes_no_request_a_read() {
    let call = |target: &str, kind: &str| {
        let request = hyper::Request::post(target).header("content-type", kind).body(()).unwrap();
        let path = super::purpose::decoded_path(request.uri().path()).unwrap();
        Call::of(&request.into_parts().0, &path)
    };
    let fetching = "application/x-git-upload-pack-request";
    assert_eq!(call("/a/b.git/git-upload-pack", fetching), Some(Call::Fetch("a/b".into())));
    assert_eq!(call("/a/contents/git-upload-pack", "application/json"), None);
    assert_eq!(call("/a/contents/git-upload-pack?content=x", fetching), None);
    assert_eq!(call("/a/files/x%2Fgit-upload-pack", fetching), None);
    let file = br#"{"content": "eA==", "branch": "main"}"#;
    assert!(!is_audit(file) && lfs_uploads(file).is_none() && !is_graphql_query(file));
    assert!(is_audit(br#"{"a": ["1.0.0"]}"#) && is_graphql_query(br#"{"query": "{a}"}"#));
    assert!(!is_graphql_query(br#"{"query": "\u006dutation {a}"}"#));
    let batch = |operation| {
        lfs_uploads(format!(r#"{{"operation": "{operation}", "objects": []}}"#).as_bytes())
    };
    assert_eq!([batch("download"), batch("upload")], [Some(false), Some(true)]);
}
