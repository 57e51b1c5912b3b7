//! Reads committed content, and tells what was erased from what is damaged.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::content::{ContentRef, Spans, read};
use crate::error::{At, Result};
use crate::files::{self, Place};
use crate::key::PublicKey;
use crate::verification;

#[derive(Debug, thiserror::Error)]
pub enum ContentError {
    #[error("the content was erased")]
    Erased,
    #[error("the content is missing or changed, and no erasure covers it")]
    Damaged,
    #[error("cannot read {}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
}

/// Reads a session's committed content, including what is committed after it was opened.
#[derive(Debug)]
pub struct ContentReader {
    place: Place,
    key: PublicKey,
    pack: Option<File>,
    /// The signed erasures, and the length of the journal that they were read from.
    erasures: Mutex<(u64, Spans)>,
}

impl ContentReader {
    pub(crate) fn open(place: Place, key: PublicKey) -> Result<Self> {
        let pack = files::open_if_present(&place.pack()).at(&place.pack())?;
        Ok(Self { place, key, pack, erasures: Mutex::default() })
    }

    /// Starts from erasures that a signature is known to vouch for.
    pub(crate) fn knowing(self, erasures: Spans) -> Self {
        Self { erasures: Mutex::new((0, erasures)), ..self }
    }

    /// The bytes, only if they match the commitment.
    pub fn get(&self, content: &ContentRef) -> Result<Vec<u8>, ContentError> {
        let failed = |path, error| ContentError::Io { path, error };
        if let Some(bytes) = self.read(content).map_err(|e| failed(self.place.pack(), e))? {
            return Ok(bytes);
        }
        let erased = self.is_erased(content).map_err(|e| failed(self.place.journal(), e))?;
        Err(if erased { ContentError::Erased } else { ContentError::Damaged })
    }

    fn read(&self, content: &ContentRef) -> io::Result<Option<Vec<u8>>> {
        self.pack.as_ref().map_or(Ok(None), |pack| read(pack, content))
    }

    fn is_erased(&self, content: &ContentRef) -> io::Result<bool> {
        let Some(journal) = files::open_if_present(&self.place.journal())? else {
            return Ok(false);
        };
        let length = files::length(&journal)?;
        let mut known = self.erasures.lock().unwrap_or_else(PoisonError::into_inner);
        if known.0 != length && !known.1.covers(content) {
            *known = (length, verification::signed_erasures(journal, &self.place.id, &self.key)?);
        }
        Ok(known.1.covers(content))
    }
}
