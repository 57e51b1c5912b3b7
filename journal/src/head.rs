//! The signed head: kept apart from a journal, it shows how long the journal must be.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Problem, Result};
use crate::files;
use crate::hash::Hash;
use crate::key::{Domain, Key, PublicKey};
use crate::record;

/// Every head has this size, so that it is replaced by one write within one disk sector.
const SIZE: usize = 512;

/// The last committed record of a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SignedHead {
    pub session: String,
    pub seq: u64,
    pub hash: Hash,
    /// Vouches for the record before the last, which lets a change to the last be pinned on it.
    pub prev: Hash,
}

impl SignedHead {
    pub fn encode(&self, key: &Key) -> serde_json::Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(self)?;
        record::seal(&mut bytes, 0, key, Domain::Head);
        bytes.resize(SIZE - 1, b' ');
        bytes.push(b'\n');
        Ok(bytes)
    }

    pub fn decode(bytes: Option<&[u8]>, session: &str, key: &PublicKey) -> Result<Self, Problem> {
        let line = bytes.ok_or(Problem::HeadMissing)?.trim_ascii_end();
        serde_json::from_slice::<Self>(line)
            .ok()
            .filter(|head| head.session == session && record::is_signed(line, key, Domain::Head))
            .ok_or(Problem::HeadInvalid)
    }

    /// A read that overlaps the writer's can see parts of two heads, so a bad one is read again.
    pub fn load(path: &Path, session: &str, key: &PublicKey) -> Result<Result<Self, Problem>> {
        let read = || Ok(Self::decode(files::read_small(path)?.as_deref(), session, key));
        for _ in 0..4 {
            match read()? {
                Err(Problem::HeadInvalid) => {
                    std::thread::sleep(std::time::Duration::from_millis(1))
                }
                settled => return Ok(settled),
            }
        }
        read()
    }

    /// Whether this head vouches for `hash` as record `seq`.
    pub fn names(&self, seq: u64, hash: Hash) -> bool {
        (seq == self.seq && hash == self.hash) || (seq + 1 == self.seq && hash == self.prev)
    }
}
