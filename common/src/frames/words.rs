//! How paths and variables are written in messages.
//!
//! Serde refuses a path that is not UTF-8, and one such file name must not stop every command.
//! It writes any other `OsStr` as a list of numbers, which is slow to read.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Word<'a> {
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Word<'a> {
    fn of(word: &'a (impl AsRef<OsStr> + ?Sized)) -> Self {
        let word = word.as_ref();
        word.to_str().map_or(Self::Bytes(word.as_bytes().into()), |text| Self::Text(text.into()))
    }

    fn into_os_string(self) -> OsString {
        match self {
            Self::Text(text) => text.into_owned().into(),
            Self::Bytes(bytes) => OsString::from_vec(bytes.into_owned()),
        }
    }
}

pub mod path {
    use std::path::{Path, PathBuf};

    use super::{Deserialize, Deserializer, Serialize, Serializer, Word};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        Word::of(path).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(Word::deserialize(from)?.into_os_string().into())
    }
}

pub mod paths {
    use std::path::PathBuf;

    use super::{Deserialize, Deserializer, Serializer, Word};

    pub fn serialize<S: Serializer>(all: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(all.iter().map(Word::of))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        let all = Vec::<Word>::deserialize(from)?.into_iter();
        Ok(all.map(|path| path.into_os_string().into()).collect())
    }
}

pub mod variables {
    use super::{Deserialize, Deserializer, OsString, Serializer, Word};

    type Variable = (OsString, OsString);

    pub fn serialize<S: Serializer>(all: &[Variable], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(all.iter().map(|(name, value)| (Word::of(name), Word::of(value))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Variable>, D::Error> {
        let all = Vec::<(Word, Word)>::deserialize(from)?.into_iter();
        Ok(all.map(|(name, value)| (name.into_os_string(), value.into_os_string())).collect())
    }
}
