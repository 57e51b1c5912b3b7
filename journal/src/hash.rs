//! SHA-256 digests and their one spelling, lower-case hex.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// What record 0 links to.
    pub(crate) const ZERO: Self = Self([0; 32]);

    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl From<Sha256> for Hash {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

/// Decodes lower-case hex only. Nothing covers the spelling of the last signature, so accepting
/// capitals would let a byte change unnoticed. Free of branches, as it runs on every record.
pub(crate) fn unhex<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
    let is_digit = |c: &u8| c.is_ascii_digit() | (b'a'..=b'f').contains(c);
    let value = |c: u8| (c & 0xf) + 9 * (c >> 6);
    (text.len() == 2 * N && text.iter().fold(true, |all, c| all & is_digit(c)))
        .then(|| std::array::from_fn(|i| value(text[2 * i]) << 4 | value(text[2 * i + 1])))
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Hex;
        impl de::Visitor<'_> for Hex {
            type Value = Hash;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("64 lower-case hex digits")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Hash, E> {
                let wrong = || E::invalid_value(de::Unexpected::Other("other text"), &self);
                unhex(text.as_bytes()).map(Hash).ok_or_else(wrong)
            }
        }
        deserializer.deserialize_str(Hex)
    }
}
