//! Keeps a reply from handing a command the credential that its request carried.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bstr::{ByteSlice, Finder};
use hyper::Response;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};

use super::stand_in::Spelling;

/// A shorter value would turn up in ordinary files, and spoil them.
const MIN_SECRET: usize = 8;

/// Replaces secrets in a stream, holding back no more than could be the start of one.
pub(super) struct Filter {
    swaps: Vec<(Finder<'static>, Vec<u8>)>,
    held: Vec<u8>,
}

impl Filter {
    /// Unless the length may change, a secret becomes as many stars.
    pub fn new(spellings: &[Spelling], may_change_length: bool) -> Self {
        let swap = |Spelling { real, shown }: &Spelling| {
            let shown = if may_change_length { shown.clone() } else { vec![b'*'; real.len()] };
            (Finder::new(real).into_owned(), shown)
        };
        let swaps = spellings.iter().filter(|it| it.real.len() >= MIN_SECRET).map(swap).collect();
        Self { swaps, held: Vec::new() }
    }

    fn replace_in(&self, text: Bytes) -> Bytes {
        self.swaps.iter().fold(text, |text, (secret, shown)| match secret.find(&text) {
            Some(_) => text.replace(secret.needle(), shown).into(),
            None => text,
        })
    }

    pub fn push(&mut self, chunk: Bytes) -> Bytes {
        let joined =
            if self.held.is_empty() { chunk } else { [&self.held, &chunk[..]].concat().into() };
        let mut text = self.replace_in(joined);
        let begun = |(secret, _): &(Finder<'_>, _)| {
            let secret = secret.needle();
            (1..secret.len()).rev().find(|length| text.ends_with(&secret[..*length]))
        };
        let length = self.swaps.iter().filter_map(begun).max().unwrap_or(0);
        self.held = text.split_off(text.len() - length).into();
        text
    }

    pub fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.held).into()
    }
}

pub(super) struct Filtered {
    body: Incoming,
    filter: Filter,
}

/// In JSON a secret becomes its stand-in, which the client may well send again: Git LFS servers
/// answer with the header that a download is to carry.
pub(super) fn filter(response: Response<Incoming>, spellings: &[Spelling]) -> Response<Filtered> {
    let (mut head, body) = response.into_parts();
    let of_head = Filter::new(spellings, true);
    for value in head.headers.values_mut() {
        let shown = of_head.replace_in(Bytes::copy_from_slice(value.as_bytes()));
        *value = HeaderValue::from_maybe_shared(shown).unwrap_or(HeaderValue::from_static(""));
    }
    head.extensions.remove::<ReasonPhrase>();
    let kind = head.headers.get(header::CONTENT_TYPE);
    let is_json =
        kind.is_some_and(|it| it.as_bytes().contains_str("json")) && !body.is_end_stream();
    if is_json {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    Response::from_parts(head, Filtered { body, filter: Filter::new(spellings, is_json) })
}

impl Body for Filtered {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        loop {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)) else {
                let rest = self.filter.finish();
                return Poll::Ready((!rest.is_empty()).then(|| Ok(Frame::data(rest))));
            };
            // Trailers are dropped.
            let passed =
                frame?.into_data().map(|chunk| self.filter.push(chunk)).unwrap_or_default();
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.filter.held.is_empty()
    }
}

#[test]
fn a_secret_is_replaced_wherever_the_stream_is_cut_and_nothing_else_is_held_back() {
    let spellings = [Spelling { real: b"made-up-made".to_vec(), shown: b"X".to_vec() }];
    let text = b"a made-up-made-up-made, made-up";
    for size in 1..=text.len() {
        let mut filter = Filter::new(&spellings, true);
        let mut passed: Vec<_> =
            text.chunks(size).map(|it| filter.push(Bytes::copy_from_slice(it))).collect();
        passed.push(filter.finish());
        assert_eq!(passed.concat().as_bstr(), "a X-up-made, made-up", "{size}");
    }
    let mut filter = Filter::new(&spellings, false);
    assert_eq!(filter.push("data: made-up-made\n\n".into()), "data: ************\n\n");
}
