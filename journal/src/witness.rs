//! What leaves the machine as it is written, heads and records, and what a returned head proves.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::chain;
use crate::content::Contents;
use crate::error::{At, Error, Problem, Result};
use crate::files::{self, Place};
use crate::hash::Hash;
use crate::head::{Head, SignedHead};
use crate::key::{Domain, PublicKey};
use crate::record::{self, Authenticity, Entry, Record, kind};
use crate::store::{self, Store};

/// A head as one line of printable ASCII. It is only a claim until [`HeadLine::is_by`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadLine {
    pub session: String,
    pub head: Head,
    /// When it left for a witness. One from a state directory, or from version 0.1.0, has no time.
    pub sent: Option<Timestamp>,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
struct Dated {
    #[serde(flatten)]
    head: SignedHead,
    sent: Option<Timestamp>,
}

impl HeadLine {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes.trim_ascii_end()).ok()?;
        let Dated { head: SignedHead { session, seq, hash, .. }, sent } =
            serde_json::from_str(text).ok()?;
        let plain = text.bytes().all(|byte| byte.is_ascii_graphic());
        plain.then(|| Self { session, head: Head { seq, hash }, sent, text: text.to_owned() })
    }

    pub fn is_by(&self, key: &PublicKey) -> bool {
        record::is_signed(self.text.as_bytes(), key, Domain::Head)
    }
}

/// A record, and where the next one starts if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub head: Head,
    pub offset: Option<u64>,
}

/// A record with its line as it is stored. Its link is checked, and no signature is.
pub struct Stored {
    pub entry: Entry,
    pub line: String,
    pub cursor: Cursor,
}

/// How a journal stands to a head that was signed for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    Holds,
    Differs,
    /// The journal ends before that record.
    Shorter,
}

impl Store {
    /// The session's head, unless it is `known`. This store's key has signed it, with the time.
    pub fn head_after(&self, id: &str, known: Option<Head>) -> Result<Option<HeadLine>> {
        let place = self.existing(id)?;
        // A read that overlaps the writer's can see parts of two heads.
        for _ in 0..4 {
            match files::read_small(&place.head)?.as_deref().and_then(HeadLine::parse) {
                Some(line) if Some(line.head) == known => return Ok(None),
                Some(line) if line.session == id && line.is_by(&self.public_key()?) => {
                    return self.dated(&line).map(Some);
                }
                _ => std::thread::sleep(std::time::Duration::from_millis(1)),
            }
        }
        Err(Error::Damaged(Problem::HeadInvalid.at(0)))
    }

    /// The time tells what a machine did after an export from what it left out of one.
    fn dated(&self, line: &HeadLine) -> Result<HeadLine> {
        let invalid = || Error::Damaged(Problem::HeadInvalid.at(line.head.seq));
        let head = serde_json::from_str(&line.text).map_err(|_| invalid())?;
        let dated = Dated { head, sent: Some(Timestamp::now()) };
        let mut bytes = serde_json::to_vec(&dated).map_err(|_| invalid())?;
        record::seal(&mut bytes, 0, &self.key()?, Domain::Head);
        HeadLine::parse(&bytes).ok_or_else(invalid)
    }

    /// Hands `take` the records from `after` up to `until`, for as long as it returns true. If the
    /// journal does not go on from `after`, it starts again at record 0.
    pub fn follow(
        &self,
        id: &str,
        after: Option<Cursor>,
        until: Head,
        mut take: impl FnMut(Stored) -> bool,
    ) -> Result<()> {
        let path = self.existing(id)?.journal();
        let broken = |problem: Problem, seq| Error::Damaged(problem.at(seq));
        let file = files::open_if_present(&path).at(&path)?.ok_or(broken(Problem::Truncated, 0))?;
        let mut reader = chain::from_start(file).at(&path)?;
        let mut line = Vec::new();
        let mut first = 0;
        let mut prev = Hash::ZERO;
        let mut offset = 0;
        if let Some(Cursor { head, offset: known }) = after.filter(|it| it.head.seq < until.seq) {
            match known {
                Some(at) => drop(reader.seek(SeekFrom::Start(at)).at(&path)?),
                None => (0..=head.seq)
                    .try_for_each(|_| chain::read_line(&mut reader, &mut line).map(drop))
                    .at(&path)?,
            }
            let at = reader.stream_position().at(&path)?;
            chain::read_line(&mut reader, &mut line).at(&path)?;
            if Record::parse(line.trim_ascii_end()).is_some_and(|next| next.prev == head.hash) {
                first = head.seq + 1;
                prev = head.hash;
                offset = at;
            }
            reader.seek(SeekFrom::Start(offset)).at(&path)?;
        }
        for seq in first..=until.seq {
            chain::read_line(&mut reader, &mut line).at(&path)?;
            let bytes = line.strip_suffix(b"\n").ok_or(broken(Problem::Truncated, seq))?;
            let record = Record::parse(bytes).ok_or(broken(Problem::Malformed, seq))?;
            let hash = Hash::of(bytes);
            if record.seq != seq || record.prev != prev || (seq == until.seq && hash != until.hash)
            {
                return Err(broken(Problem::Altered, seq));
            }
            prev = hash;
            offset += line.len() as u64;
            let cursor = Cursor { head: Head { seq, hash }, offset: Some(offset) };
            let entry = record.into_entry(hash, Authenticity::Unauthenticated);
            if !take(Stored { entry, line: String::from_utf8_lossy(bytes).into_owned(), cursor }) {
                break;
            }
        }
        Ok(())
    }

    /// Sets the journal against each of these heads, in one pass.
    pub fn agreement(&self, id: &str, heads: &[Head]) -> Result<Vec<Agreement>> {
        let mut hashes: BTreeMap<_, _> = heads.iter().map(|it| (it.seq, None)).collect();
        let last = hashes.keys().next_back().copied().unwrap_or(0);
        each_line(&self.place(id)?, last, |seq, line| {
            hashes.entry(seq).and_modify(|hash| *hash = Some(Hash::of(line)));
        })?;
        let judge = |head: &Head| match hashes[&head.seq] {
            None => Agreement::Shorter,
            Some(hash) if hash == head.hash => Agreement::Holds,
            Some(_) => Agreement::Differs,
        };
        Ok(heads.iter().map(judge).collect())
    }

    /// The keys that signed this session before, or with `None` the ledger, as far as the trusted
    /// key vouches for that.
    pub fn retired_keys(&self, id: Option<&str>) -> Result<Vec<PublicKey>> {
        #[derive(Deserialize)]
        struct Rotated {
            from: PublicKey,
        }
        let place = id.map_or_else(|| Ok(self.ledger_place()), |id| self.place(id))?;
        let label = memchr::memmem::Finder::new(kind::KEY_ROTATED);
        let mut claimed = Vec::new();
        each_line(&place, u64::MAX, |seq, line| {
            if let Some(record) = label.find(line).and_then(|_| Record::parse(line))
                && record.kind == kind::KEY_ROTATED
                && let Ok(Rotated { from }) = serde_json::from_str(record.body.get())
            {
                claimed.push((seq, from));
            }
        })?;
        if !claimed.is_empty() {
            let found = store::findings(&place, &self.public_key()?, Contents::LeftOut)?;
            claimed.retain(|(seq, _)| *seq < found.verified.records);
        }
        Ok(claimed.into_iter().map(|(_, key)| key).collect())
    }
}

/// Visits the complete lines up to number `last`.
pub(crate) fn each_line(place: &Place, last: u64, mut visit: impl FnMut(u64, &[u8])) -> Result<()> {
    let path = place.journal();
    let Some(file) = files::open_if_present(&path).at(&path)? else { return Ok(()) };
    let mut reader = chain::from_start(file).at(&path)?;
    let mut line = Vec::new();
    for seq in 0..=last {
        chain::read_line(&mut reader, &mut line).at(&path)?;
        let Some(line) = line.strip_suffix(b"\n") else { break };
        visit(seq, line);
    }
    Ok(())
}
