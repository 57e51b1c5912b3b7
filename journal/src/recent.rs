//! The end of a long journal, verified without reading what comes before it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::chain;
use crate::content::{Contents, Spans, Sweep};
use crate::content_reader::ContentReader;
use crate::error::{At, Result};
use crate::files;
use crate::hash::Hash;
use crate::head::SignedHead;
use crate::key::{Domain, PublicKey};
use crate::record::{self, Authenticity, Entry, FORMAT, Header, Record};
use crate::store::{self, Store};

/// The last records of a session. The head vouches for them, and their content matches or was
/// erased. Nothing is known of the records before.
#[derive(Debug)]
pub struct Recent {
    /// Never empty, and never from record 0.
    pub entries: Vec<Entry>,
    /// It knows the erasures among `entries`, so it need not read the journal for them.
    pub content: ContentReader,
}

impl Store {
    /// The journal's size in bytes.
    pub fn length(&self, id: &str) -> Result<u64> {
        let path = self.existing(id)?.journal();
        files::open_if_present(&path).at(&path)?.as_ref().map_or(Ok(0), files::length).at(&path)
    }

    /// The records in the journal's last `bytes`. It gives `None` if that is the whole journal or
    /// if anything there is wrong: [`Store::read`] then says what.
    pub fn read_recent(&self, id: &str, bytes: u64) -> Result<Option<Recent>> {
        let place = self.existing(id)?;
        let key = self.public_key()?;
        let path = place.journal();
        let pack_path = place.pack();
        let Ok(head) = SignedHead::load(&place.head, id, &key)? else { return Ok(None) };
        let Some(journal) = files::open_if_present(&path).at(&path)? else { return Ok(None) };
        let length = files::length(&journal).at(&path)?;
        if length <= bytes || !starts_as_expected(&journal, id).at(&path)? {
            return Ok(None);
        }
        let mut end = vec![0; bytes as usize];
        match journal.read_exact_at(&mut end, length - bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read.at(&path)?,
        }
        let Some(Vouched { entries, erasures, has_tail }) = vouched(&end, &head, &key) else {
            return Ok(None);
        };
        if has_tail && !store::is_moving(&journal, length).at(&path)? {
            return Ok(None);
        }
        if self.contents == Contents::Included {
            let pack = files::open_if_present(&pack_path).at(&pack_path)?;
            let mut sweep = Sweep::new(store::source(pack.as_ref())).at(&pack_path)?;
            for entry in &entries {
                let mut kept: Vec<_> =
                    entry.content.values().filter(|piece| !erasures.covers(piece)).collect();
                kept.sort_unstable_by_key(|piece| piece.at);
                for piece in kept {
                    if !sweep.holds(piece).at(&pack_path)? {
                        return Ok(None);
                    }
                }
            }
        }
        let content = ContentReader::open(place, key)?.knowing(erasures);
        Ok(Some(Recent { entries, content }))
    }
}

/// Record 0 is not vouched for here, so it can only be a reason to refuse, as for a newer format.
fn starts_as_expected(journal: &File, id: &str) -> io::Result<bool> {
    let mut line = Vec::new();
    chain::read_line(&mut chain::from_start(journal)?, &mut line)?;
    let record = line.strip_suffix(b"\n").and_then(Record::parse);
    let header = record.and_then(|it| serde_json::from_str::<Header>(it.body.get()).ok());
    Ok(header.is_some_and(|it| it.format == FORMAT && it.session == id))
}

struct Vouched {
    entries: Vec<Entry>,
    erasures: Spans,
    /// Whether unsigned bytes follow.
    has_tail: bool,
}

/// `end` starts anywhere in a line. The lines after that one must all link, through the record that
/// the head names and on to the last signature.
fn vouched(end: &[u8], head: &SignedHead, key: &PublicKey) -> Option<Vouched> {
    let mut lines: Vec<_> = end.split(|&byte| byte == b'\n').skip(1).collect();
    let torn = lines.pop()?;
    let sealed = lines.iter().rposition(|line| record::digest(line).1.is_some())?;
    let mut entries = Vec::<Entry>::new();
    let mut erased = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let record = Record::parse(line)?;
        let follows =
            |last: &Entry| record.prev == last.hash && record.seq.checked_sub(1) == Some(last.seq);
        entries.last().map_or(record.seq > 0, follows).then_some(())?;
        if index <= sealed {
            erased.extend(record.erases());
        }
        entries.push(record.into_entry(Hash::of(line), Authenticity::Verified));
    }
    entries.truncate(sealed + 1);
    let has_tail = entries.len() < lines.len() || !torn.is_empty();
    let is_named = entries.iter().rev().any(|it| it.seq == head.seq && it.hash == head.hash);
    (is_named && record::is_signed(lines[sealed], key, Domain::Record)).then(|| Vouched {
        entries,
        erasures: Spans::new(erased),
        has_tail,
    })
}
