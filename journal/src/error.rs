//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a session id: use 1 to 128 ASCII letters, digits, `-` and `_`")]
    InvalidId(String),
    #[error("there is no session {0}")]
    NotFound(String),
    #[error("session {0} already exists: resume it, or choose another id")]
    Exists(String),
    #[error("session {0} is in use by another process: close it there first")]
    Locked(String),
    #[error("the journal failed verification: {0}")]
    Damaged(Damage),
    #[error("the journal is in format {0}, which is newer than this build: upgrade to read it")]
    NewerFormat(u64),
    #[error("the signing key {} is missing or malformed: restore it from a backup", .0.display())]
    Key(PathBuf),
    #[error(
        "a change of signing key is under way or was cut short: `audit key rotate` finishes it"
    )]
    Rotating,
    #[error("the signing key is in use: close every open session first")]
    KeyInUse,
    #[error("there is a different signing key in {} already", .0.display())]
    KeyExists(PathBuf),
    #[error("a signing key is 64 hex digits, such as `openssl rand -hex 32` prints")]
    InvalidKey,
    #[error("the bundle is refused: {0}")]
    Bundle(String),
    #[error("the attestation is refused: {0}")]
    Envelope(&'static str),
    #[error("cannot record this: {0}")]
    InvalidRecord(String),
    #[error("an earlier write to the journal failed: fix the cause, then resume the session")]
    Poisoned,
    #[error("something else changed {} while it was open: verify the session", .0.display())]
    Disturbed(PathBuf),
    #[error("cannot use {}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
}

/// The first record that cannot be believed, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("record {seq} {problem}")]
pub struct Damage {
    pub seq: u64,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Problem {
    #[error("is not a well-formed record")]
    Malformed,
    #[error("is not in its place: records were dropped, added or reordered")]
    OutOfOrder,
    #[error("was changed after it was written")]
    Altered,
    #[error("starts a batch whose signature is wrong: a record in it was changed or forged")]
    BadSignature,
    #[error("is missing or cut short, though the signed head covers it")]
    Truncated,
    #[error("starts a tail that is unsigned or torn")]
    UnsignedTail,
    #[error("belongs to another session")]
    OtherSession,
    #[error("names a key other than the trusted one, and the trusted key did not sign it")]
    OtherKey,
    #[error("and any after it may have been cut off: the signed head is missing")]
    HeadMissing,
    #[error("and any after it may have been cut off: the head is damaged or not this session's")]
    HeadInvalid,
    #[error("is not the record that the signed head names")]
    HeadMismatch,
    #[error("has content that is missing or changed, and no erasure covers it")]
    ContentDamaged,
    #[error("is not as the ledger has it from the session's close: an older journal was put back")]
    RolledBack,
}

impl Problem {
    pub(crate) fn at(self, seq: u64) -> Damage {
        Damage { seq, problem: self }
    }
}

impl Damage {
    /// What a person can do next.
    pub fn recovery(&self) -> &'static str {
        match self.problem {
            Problem::UnsignedTail => {
                "Resume the session: the tail is set aside in a file, and that is recorded."
            }
            Problem::HeadMissing | Problem::HeadInvalid => {
                "Restore the session's file in heads/ from a backup, or start a new session."
            }
            Problem::OtherKey => {
                "Verify it with the key that wrote it, if you trust that key. If it has been \
                 rotated to this one, it was changed, and the retired key shows where."
            }
            _ => "Keep the files as evidence. Restore them from a backup, or start a new session.",
        }
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Io { path: path.to_owned(), error })
    }
}
