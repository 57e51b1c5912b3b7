//! The pack of salted content, and erasure from it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;

use rustix::fs::FallocateFlags;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::files;
use crate::hash::Hash;

/// The most bytes in one piece of content.
pub const MAX_CONTENT: u64 = 1 << 30;
pub(crate) const SALT: usize = 32;

/// Where a piece of content lies in its session's pack, and what it must hash to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ContentRef {
    /// The offset of the salt.
    pub at: u64,
    /// The length of the content, without the salt.
    pub len: u64,
    pub commitment: Hash,
}

impl ContentRef {
    pub(crate) fn span(&self) -> Span {
        Span { start: self.at, end: self.at.saturating_add(self.len).saturating_add(SALT as u64) }
    }
}

/// Whether a reading or a bundle takes in the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contents {
    Included,
    /// Records only. The chain verifies and replays without content.
    LeftOut,
}

/// What [`crate::Writer::erase`] destroys.
#[derive(Clone, Copy, Debug)]
pub enum Erase<'a> {
    /// The whole pack so far, including bytes that a crash left without a record.
    All,
    Only(&'a [ContentRef]),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    pub start: u64,
    pub end: u64,
}

/// Parts of a pack: sorted, with neighbours merged.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Spans(Vec<Span>);

impl Spans {
    pub fn new(mut spans: Vec<Span>) -> Self {
        spans.retain(|span| span.start < span.end);
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(spans)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, content: &ContentRef) -> bool {
        let wanted = content.span();
        let after = self.0.partition_point(|span| span.start <= wanted.start);
        self.0[..after].last().is_some_and(|span| wanted.end <= span.end)
    }

    /// Zeroes whatever is not zero yet, so it also finishes an erasure that a crash cut short. Then
    /// it gives the blocks back.
    pub fn zero(&self, pack: &File) -> io::Result<()> {
        const CHUNK: usize = 64 << 10;
        if self.is_empty() {
            return Ok(());
        }
        let length = files::length(pack)?;
        let mut buffer = vec![0; CHUNK];
        for span in &self.0 {
            let end = span.end.min(length);
            for at in (span.start..end).step_by(CHUNK) {
                let chunk = &mut buffer[..(end - at).min(CHUNK as u64) as usize];
                pack.read_exact_at(chunk, at)?;
                if chunk.iter().any(|&byte| byte != 0) {
                    chunk.fill(0);
                    pack.write_all_at(chunk, at)?;
                }
            }
        }
        // The zeros go to the disk first, since a block that is only freed keeps what it held.
        pack.sync_data()?;
        for span in self.0.iter().filter(|span| span.start < length) {
            let how = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // Some file systems cannot, which loses only the space.
            let _ = rustix::fs::fallocate(pack, how, span.start, span.end.min(length) - span.start);
        }
        Ok(())
    }
}

/// Checks commitments in one forward sweep, so no journal can make it read a pack twice over.
pub(crate) struct Sweep<R> {
    pack: BufReader<R>,
    position: u64,
    length: u64,
}

impl<R: Read + Seek> Sweep<R> {
    pub fn new(mut pack: R) -> io::Result<Self> {
        let length = pack.seek(io::SeekFrom::End(0))?;
        pack.rewind()?;
        Ok(Self { pack: BufReader::with_capacity(64 << 10, pack), position: 0, length })
    }

    pub fn holds(&mut self, content: &ContentRef) -> io::Result<bool> {
        let Span { start, end } = content.span();
        if start < self.position || end > self.length || content.len > MAX_CONTENT {
            return Ok(false);
        }
        self.pack.seek_relative((start - self.position) as i64)?;
        self.position = start;
        let mut hasher = Sha256::new();
        while self.position < end {
            let buffered = self.pack.fill_buf()?;
            let count = buffered.len().min((end - self.position) as usize);
            if count == 0 {
                return Ok(false);
            }
            hasher.update(&buffered[..count]);
            self.pack.consume(count);
            self.position += count as u64;
        }
        Ok(Hash::from(hasher) == content.commitment)
    }
}

/// The bytes, only if they match the commitment.
pub(crate) fn read(pack: &File, content: &ContentRef) -> io::Result<Option<Vec<u8>>> {
    // Asking for the length doubles the cost of a small piece, and saves only a large allocation.
    let is_small = content.len < 64 << 10 && i64::try_from(content.span().end).is_ok();
    if !is_small && (content.len > MAX_CONTENT || content.span().end > files::length(pack)?) {
        return Ok(None);
    }
    let mut salted = vec![0; SALT + content.len as usize];
    match pack.read_exact_at(&mut salted, content.at) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    let intact = Hash::of(&salted) == content.commitment;
    salted.drain(..SALT);
    Ok(intact.then_some(salted))
}
