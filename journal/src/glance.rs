//! A quick look at a session, for listing. Nothing here is verified, so none of it may be believed.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::chain;
use crate::content::{self, ContentRef};
use crate::error::Result;
use crate::files::{self, Place};
use crate::hash::Hash;
use crate::record::{Authenticity, Entry, Record};
use crate::store::Store;

const SUMMARY: &str = "summary.json";

pub struct Glance {
    place: Place,
    pack: OnceCell<Option<File>>,
}

#[derive(Serialize, Deserialize)]
struct Kept<T> {
    /// The journal's length, and the seconds and nanoseconds of its last change.
    of: (u64, i64, i64),
    summary: T,
}

impl Store {
    pub fn glance(&self, id: &str) -> Result<Glance> {
        Ok(Glance { place: self.place(id)?, pack: OnceCell::new() })
    }
}

impl Glance {
    /// The summary that is kept beside the journal. If that is missing or stale, `make` gets the
    /// first record, those of these `kinds`, and the last. Erasure does not reach a summary, so it
    /// must hold references to content, and never content itself.
    pub fn summary<T: Serialize + DeserializeOwned>(
        &self,
        kinds: &[&str],
        make: impl FnOnce(&[Entry]) -> Option<T>,
    ) -> Option<T> {
        let journal = fs::metadata(self.place.journal()).ok()?;
        let path = self.place.dir.join(SUMMARY);
        let of = (journal.len(), journal.mtime(), journal.mtime_nsec());
        let kept = files::read_small(&path).ok().flatten();
        let kept = kept.and_then(|json| serde_json::from_slice::<Kept<T>>(&json).ok());
        if let Some(kept) = kept.filter(|kept| kept.of == of) {
            return Some(kept.summary);
        }
        let kept = Kept { of, summary: make(&self.skim(kinds).ok()?)? };
        if let (Ok(json), Ok(mut file)) = (serde_json::to_vec(&kept), files::open_writable(&path)) {
            // One that is torn, or was never written, is made again next time.
            let _ = file.write_all(&json).and_then(|()| file.set_len(json.len() as u64));
        }
        Some(kept.summary)
    }

    fn skim(&self, kinds: &[&str]) -> io::Result<Vec<Entry>> {
        let journal = files::open_if_present(&self.place.journal())?;
        let mut reader = chain::from_start(journal.ok_or(io::ErrorKind::NotFound)?)?;
        let entry = |line: &[u8]| {
            let line = line.strip_suffix(b"\n")?;
            Some(Record::parse(line)?.into_entry(Hash::of(line), Authenticity::Unauthenticated))
        };
        let label = memchr::memmem::Finder::new(b"\"kind\":\"");
        let mut entries = Vec::new();
        let mut line = Vec::new();
        let mut passed = Vec::new();
        while chain::read_line(&mut reader, &mut line)? && line.ends_with(b"\n") {
            let rest = label.find(&line).map_or(&[][..], |at| &line[at + label.needle().len()..]);
            let kind = rest.split(|&byte| byte == b'"').next().unwrap_or_default();
            if entries.is_empty() || kinds.iter().any(|it| it.as_bytes() == kind) {
                entries.extend(entry(&line));
                passed.clear();
            } else {
                std::mem::swap(&mut line, &mut passed);
            }
        }
        entries.extend(entry(&passed));
        Ok(entries)
    }

    /// Whether a writer has the session.
    pub fn is_open(&self) -> bool {
        self.pack().is_some_and(|pack| files::is_held(pack).unwrap_or(false))
    }

    /// `None` if it was erased, or does not match its commitment.
    pub fn content(&self, content: &ContentRef) -> Option<Vec<u8>> {
        content::read(self.pack()?, content).ok()?
    }

    fn pack(&self) -> Option<&File> {
        self.pack.get_or_init(|| files::open_if_present(&self.place.pack()).ok()?).as_ref()
    }
}
