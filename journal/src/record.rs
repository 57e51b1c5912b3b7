//! One line of a journal: its fields, its hash and its signature.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::content::{ContentRef, Span};
use crate::hash::{Hash, unhex};
use crate::key::{Domain, Key, PublicKey};

/// The format that this build writes, and the newest that it reads.
pub const FORMAT: u64 = 1;
/// The most bytes in a line, not counting its newline.
pub const MAX_LINE: usize = 8 << 20;

/// The kinds that the journal keeps for itself. [`crate::Writer::append`] refuses them.
pub mod kind {
    pub const SESSION: &str = "session";
    pub const ERASED: &str = "erased";
    pub const RECOVERED: &str = "recovered";
    pub const KEY_ROTATED: &str = "key-rotated";
    /// Never stored: it stands in a [`crate::Reading`] for lines that are not records.
    pub const UNREADABLE: &str = "unreadable";

    pub(crate) const RESERVED: [&str; 5] = [SESSION, ERASED, RECOVERED, KEY_ROTATED, UNREADABLE];
}

const SEAL_START: &[u8] = b",\"sig\":\"";
const SEAL_END: &[u8] = b"\"}";
pub(crate) const SEAL_LEN: usize = SEAL_START.len() + 128 + SEAL_END.len();

/// How far an entry can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Authenticity {
    /// The trusted key vouches for these bytes, in this session.
    Verified,
    /// Nothing shows it to be wrong, but no signature reaches it.
    Unauthenticated,
    Corrupt,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub seq: u64,
    pub time: Timestamp,
    pub kind: String,
    pub body: Box<RawValue>,
    pub content: BTreeMap<String, ContentRef>,
    /// Of the stored line. A commit adds a signature to its last record and so changes that hash:
    /// take it from [`crate::Writer::head`] afterwards.
    pub hash: Hash,
    pub authenticity: Authenticity,
}

impl Entry {
    pub fn body<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.body.get())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record<'a> {
    pub seq: u64,
    pub prev: Hash,
    pub time: Timestamp,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub body: &'a RawValue,
    #[serde(default, deserialize_with = "each_once", skip_serializing_if = "BTreeMap::is_empty")]
    pub content: BTreeMap<String, ContentRef>,
    #[serde(default, skip_serializing)]
    pub sig: Option<&'a str>,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        if line.len() > MAX_LINE || !line.starts_with(b"{") {
            return None;
        }
        let record: Self = serde_json::from_str(str::from_utf8(line).ok()?).ok()?;
        let sealed_properly = record.sig.is_none() || split_seal(line).is_some();
        (sealed_properly && record.body.get().starts_with('{')).then_some(record)
    }

    /// In the order of the pack.
    pub fn pieces(&self) -> Vec<ContentRef> {
        let mut pieces: Vec<_> = self.content.values().cloned().collect();
        pieces.sort_unstable_by_key(|piece| piece.at);
        pieces
    }

    /// Nothing, unless it is an `erased` record whose ranges can all be read.
    pub fn erases(&self) -> Vec<Span> {
        #[derive(Deserialize)]
        struct Erased {
            ranges: Vec<Span>,
        }
        let body = (self.kind == kind::ERASED).then(|| self.body.get());
        let erased = body.and_then(|body| serde_json::from_str::<Erased>(body).ok());
        erased.map(|it| it.ranges).unwrap_or_default()
    }

    pub fn into_entry(self, hash: Hash, authenticity: Authenticity) -> Entry {
        let Self { seq, time, kind, body, content, .. } = self;
        Entry { seq, time, kind: kind.into(), body: body.to_owned(), content, hash, authenticity }
    }
}

/// A repeated name would leave a piece that one reader checks and another does not.
fn each_once<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, ContentRef>, D::Error> {
    struct Names;
    impl<'de> de::Visitor<'de> for Names {
        type Value = BTreeMap<String, ContentRef>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("content references with different names")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut found = BTreeMap::new();
            while let Some((name, piece)) = map.next_entry()? {
                if found.insert(name, piece).is_some() {
                    return Err(de::Error::custom("a name is repeated"));
                }
            }
            Ok(found)
        }
    }
    from.deserialize_map(Names)
}

/// What a record says about the pack.
#[derive(Clone, Copy)]
pub(crate) struct Claims<'a> {
    pub seq: u64,
    /// In the order of the pack.
    pub pieces: &'a [ContentRef],
    pub erases: &'a [Span],
}

/// The journal's own fields in the body of record 0.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    pub format: u64,
    pub session: String,
    pub public_key: String,
}

/// A signature found on a line. Checking is put off, since most never need it.
#[derive(Clone)]
pub(crate) struct Seal {
    signed: Sha256,
    signature: [u8; 64],
}

impl Seal {
    pub fn is_by(&self, key: &PublicKey, domain: Domain) -> bool {
        key.signed(domain, self.signed.clone().into(), &self.signature)
    }
}

fn split_seal(line: &[u8]) -> Option<(&[u8], [u8; 64])> {
    let (signed, seal) = line.split_at(line.len().checked_sub(SEAL_LEN)?);
    Some((signed, unhex(seal.strip_prefix(SEAL_START)?.strip_suffix(SEAL_END)?)?))
}

/// A line's hash and its seal, from one pass over the bytes.
pub(crate) fn digest(line: &[u8]) -> (Hash, Option<Seal>) {
    let Some((prefix, signature)) = split_seal(line) else { return (Hash::of(line), None) };
    let signed = Sha256::new_with_prefix(prefix);
    let hash = signed.clone().chain_update(&line[prefix.len()..]).into();
    (hash, Some(Seal { signed, signature }))
}

pub(crate) fn is_signed(line: &[u8], key: &PublicKey, domain: Domain) -> bool {
    digest(line).1.is_some_and(|seal| seal.is_by(key, domain))
}

/// Signs the JSON object that runs from `start` to the end of `buffer`, in place.
pub(crate) fn seal(buffer: &mut Vec<u8>, start: usize, key: &Key, domain: Domain) {
    buffer.pop();
    let signature = hex::encode(key.sign(domain, Hash::of(&buffer[start..])));
    buffer.extend([SEAL_START, signature.as_bytes(), SEAL_END].concat());
}
