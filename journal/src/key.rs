//! The store's Ed25519 key, and the things that it signs.

use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use vouchsafe_common::text::without_bom;
use zeroize::Zeroizing;

use crate::error::{At, Error, Result};
use crate::files;
use crate::hash::{Hash, unhex};

/// Keeps a signature made for one purpose from serving another.
#[derive(Clone, Copy)]
pub(crate) enum Domain {
    Record,
    Head,
    Bundle,
}

impl Domain {
    fn message(self, digest: Hash) -> Vec<u8> {
        let name: &[u8] = match self {
            Self::Record => b"vouchsafe journal record 1\n",
            Self::Head => b"vouchsafe journal head 1\n",
            Self::Bundle => b"vouchsafe bundle 1\n",
        };
        [name, &digest.0].concat()
    }
}

/// Written and parsed as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    pub(crate) fn signed(&self, domain: Domain, digest: Hash, signature: &[u8; 64]) -> bool {
        self.0.verify_strict(&domain.message(digest), &Signature::from_bytes(signature)).is_ok()
    }

    /// For a message of another format, which cannot start as one of a [`Domain`] does.
    pub(crate) fn signed_whole(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|it| self.0.verify_strict(message, &it).is_ok())
    }

    /// As other tools read a public key (RFC 8410).
    pub fn to_pem(&self) -> String {
        const ED25519: [u8; 12] =
            [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0];
        let encoded = BASE64_STANDARD.encode([&ED25519[..], self.0.as_bytes()].concat());
        format!("-----BEGIN PUBLIC KEY-----\n{encoded}\n-----END PUBLIC KEY-----\n")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hex::encode(self.0.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        unhex(without_bom(text).trim().to_ascii_lowercase().as_bytes())
            .and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok())
            .map(Self)
            .ok_or("expected an Ed25519 public key as 64 hex digits")
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[derive(Clone)]
pub(crate) struct Key(SigningKey);

impl Key {
    pub fn load(path: &Path) -> Result<Self> {
        let unusable = || Error::Key(path.to_owned());
        let text = Zeroizing::new(files::read_small(path)?.ok_or_else(unusable)?);
        let seed = Zeroizing::new(unhex(text.trim_ascii()).ok_or_else(unusable)?);
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    pub fn load_or_create(path: &Path) -> Result<Self> {
        if !path.try_exists().at(path)? {
            create(path, &Zeroizing::new(files::random().at(path)?))?;
        }
        Self::load(path)
    }

    /// Stores this seed, unless a key is there. It is no error if that is the same one.
    pub fn import(path: &Path, text: &str) -> Result<Self> {
        let text = Zeroizing::new(without_bom(text).trim().to_ascii_lowercase());
        let seed = Zeroizing::new(unhex(text.as_bytes()).ok_or(Error::InvalidKey)?);
        create(path, &seed)?;
        let key = Self::load(path)?;
        let same = key.0.verifying_key() == SigningKey::from_bytes(&seed).verifying_key();
        if same { Ok(key) } else { Err(Error::KeyExists(path.to_owned())) }
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub fn sign(&self, domain: Domain, digest: Hash) -> [u8; 64] {
        self.sign_whole(&domain.message(digest))
    }

    pub fn sign_whole(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

/// Links a finished file into place, so that racing creators all end up with one whole key.
fn create(path: &Path, seed: &[u8; 32]) -> Result<()> {
    let dir = files::parent(path);
    files::ensure_dir(dir)?;
    let draft = dir.join(format!(".new-{}", hex::encode(files::random::<8>().at(path)?)));
    let text = Zeroizing::new(hex::encode(seed));
    let mut file = files::open_writable(&draft)?;
    let linked = writeln!(file, "{}", *text)
        .and_then(|()| file.sync_data())
        .and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft).at(&draft)?;
    match linked {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error).at(path),
        _ => files::sync_dir(dir),
    }
}
