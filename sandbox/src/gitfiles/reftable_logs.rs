//! Reads and rewrites the messages in a reftable's logs, which are compressed.

use std::io::{Read, Write};
use std::ops::Range;

use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

use super::refs::MAX_LISTED;
use super::reftable::{Header, number, records_of};

/// After its copy of the header, the footer has five offsets of eight bytes and a checksum of four.
const FOOTER: usize = 44;
/// Where among those it says that the logs begin, and their index.
const LOGS_AT: Range<usize> = 24..32;
const INDEX_AT: Range<usize> = 32..40;

/// A table, with its logs unpacked.
pub struct Table<'a> {
    /// All that comes before the logs.
    refs: &'a [u8],
    blocks: Vec<Block<'a>>,
    /// With no checksum.
    footer: &'a [u8],
}

struct Block<'a> {
    /// Its kind and its length when unpacked.
    head: &'a [u8],
    body: Vec<u8>,
    entries: Vec<Entry>,
}

/// Where in a block an entry has the id that its ref came to hold, and its message.
struct Entry {
    id: Range<usize>,
    message: Range<usize>,
}

impl<'a> Table<'a> {
    /// `None` if it is malformed, or not yet whole.
    pub fn parse(table: &'a [u8]) -> Option<Self> {
        let header = Header::of(table)?;
        let (content, footer) = table.split_at(table.len().checked_sub(header.length + FOOTER)?);
        let offsets = footer.strip_prefix(&table[..header.length])?;
        let logs_at = u64::from_be_bytes(offsets[LOGS_AT].try_into().ok()?) as usize;
        // An offset of zero stands both for no logs and for nothing but logs.
        let (refs, mut rest) = content.split_at_checked(match logs_at {
            0 if content.get(header.length) == Some(&b'g') => header.length,
            0 => content.len(),
            _ => logs_at,
        })?;
        let mut blocks = Vec::new();
        let mut room = MAX_LISTED;
        while rest.first() == Some(&b'g') {
            let head = rest.split_off(..4)?;
            let mut body = Vec::new();
            room -= ZlibDecoder::new(&mut rest).take(room).read_to_end(&mut body).ok()? as u64;
            let entries = entries_in(records_of(&body)?, header.id_length)?;
            blocks.push(Block { head, body, entries });
        }
        Some(Self { refs, blocks, footer: &footer[..footer.len() - 4] })
    }

    /// The id that a ref came to hold, and the message.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.blocks.iter().flat_map(|Block { body, entries, .. }| {
            entries.iter().map(|it| (&body[it.id.clone()], &body[it.message.clone()]))
        })
    }

    /// The same table after `edit` has had each message, whose length it cannot change. It has no
    /// index of its logs, which git can do without.
    pub fn edited(self, edit: impl Fn(&mut [u8])) -> Option<Vec<u8>> {
        let mut table = self.refs.to_vec();
        for Block { head, mut body, entries } in self.blocks {
            entries.into_iter().for_each(|it| edit(&mut body[it.message]));
            table.extend(head);
            let mut packed = ZlibEncoder::new(&mut table, Compression::fast());
            packed.write_all(&body).ok()?;
            packed.finish().ok()?;
        }
        let mut footer = self.footer.to_vec();
        let offsets = footer.len() - INDEX_AT.end;
        footer[offsets..][INDEX_AT].fill(0);
        let mut checksum = Crc::new();
        checksum.update(&footer);
        table.extend(footer);
        table.extend(checksum.sum().to_be_bytes());
        Some(table)
    }
}

fn entries_in(all: &[u8], id_length: usize) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut records = all;
    while !records.is_empty() {
        let _shared_prefix = number(&mut records)?;
        let length_and_kind = number(&mut records)?;
        let _key = records.split_off(..length_and_kind >> 3)?;
        // The other kind says only that an earlier table's entry is deleted.
        if length_and_kind & 7 == 1 {
            let _ids = records.split_off(..2 * id_length)?;
            let after_ids = all.len() - records.len();
            let _name = text(&mut records)?;
            let _email = text(&mut records)?;
            let _time = number(&mut records)?;
            let _zone = records.split_off(..2)?;
            let length = text(&mut records)?.len();
            let end = all.len() - records.len();
            entries
                .push(Entry { id: after_ids - id_length..after_ids, message: end - length..end });
        }
    }
    Some(entries)
}

fn text<'a>(records: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = number(records)?;
    records.split_off(..length)
}
