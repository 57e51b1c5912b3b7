//! The lenient read: every line that can be shown, each with how far it can be believed.

use jiff::Timestamp;
use serde_json::value::RawValue;

use crate::content::{ContentRef, Spans};
use crate::content_reader::{ContentError, ContentReader};
use crate::error::{Damage, Problem};
use crate::hash::Hash;
use crate::head::SignedHead;
use crate::record::{Authenticity, Entry, Record, kind};
use crate::verification::{Findings, Verification};

#[derive(Clone, Debug)]
pub struct Reading {
    /// In stored order. A run of lines that are not records appears as one corrupt entry of kind
    /// [`kind::UNREADABLE`].
    pub entries: Vec<Entry>,
    /// All the damage found, by sequence number.
    pub damage: Vec<Damage>,
    /// What [`crate::Store::verify`] says of the same bytes.
    pub verification: Verification,
    erasures: Spans,
}

impl Reading {
    pub fn is_erased(&self, content: &ContentRef) -> bool {
        self.erasures.covers(content)
    }
}

/// Each complete line as an entry, with the hash that it links to if it is a record.
pub(crate) fn parse(journal: &[u8], authenticity: Authenticity) -> (Vec<Entry>, Vec<Option<Hash>>) {
    let mut entries = Vec::<Entry>::new();
    let mut links = Vec::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', journal) {
        let line = &journal[start..end];
        start = end + 1;
        if let Some(record) = Record::parse(line) {
            links.push(Some(record.prev));
            entries.push(record.into_entry(Hash::of(line), authenticity));
        } else if links.last() != Some(&None) {
            links.push(None);
            entries.push(Entry {
                seq: entries.last().map_or(0, |last| last.seq.saturating_add(1)),
                time: entries.last().map_or(Timestamp::UNIX_EPOCH, |last| last.time),
                kind: kind::UNREADABLE.into(),
                body: RawValue::NULL.to_owned(),
                content: Default::default(),
                hash: Hash::of(line),
                authenticity: Authenticity::Corrupt,
            });
        }
    }
    (entries, links)
}

pub(crate) fn assess(
    journal: &[u8],
    findings: Findings,
    head: Option<&SignedHead>,
    content: Option<&ContentReader>,
) -> Reading {
    let Findings { verification, verified, erasures, chain_damage } = findings;
    let (authentic, rest) = journal.split_at(verified.offset as usize);
    let (mut entries, _) = parse(authentic, Authenticity::Verified);
    if verification.damage.is_none() {
        return Reading { entries, damage: Vec::new(), verification, erasures };
    }
    let mut damage = Vec::from_iter(chain_damage);
    if let Some(first) = chain_damage {
        let (mut later, links) = parse(rest, Authenticity::Unauthenticated);
        if let Some(head) = head {
            trace_back(head, &mut later, &links);
        }
        damage.extend(mark_faults(first, verified.records, &mut later, &links));
        entries.extend(later);
    }
    for entry in entries.iter_mut().filter(|entry| entry.authenticity == Authenticity::Verified) {
        let mut kept = entry.content.values().filter(|piece| !erasures.covers(piece));
        let damaged =
            |piece| matches!(content.map(|it| it.get(piece)), Some(Err(ContentError::Damaged)));
        if kept.any(damaged) {
            entry.authenticity = Authenticity::Corrupt;
            damage.push(Problem::ContentDamaged.at(entry.seq));
        }
    }
    damage.extend(verification.damage.filter(|first| !damage.contains(first)));
    damage.sort_by_key(|damage| damage.seq);
    Reading { entries, damage, verification, erasures }
}

/// Past a break, a signature alone could have been lifted from another session. The head names
/// this one, so whatever links up to the head is authentic.
fn trace_back(head: &SignedHead, entries: &mut [Entry], links: &[Option<Hash>]) {
    let mut wanted = head.hash;
    for (entry, link) in entries.iter_mut().zip(links).rev() {
        if let Some(prev) = link.filter(|_| entry.hash == wanted) {
            entry.authenticity = Authenticity::Verified;
            wanted = prev;
        }
    }
}

/// Marks the first fault and finds later ones. `entries` starts at line `offset` of the journal.
fn mark_faults(
    first: Damage,
    offset: u64,
    entries: &mut [Entry],
    links: &[Option<Hash>],
) -> Vec<Damage> {
    let mut found = Vec::new();
    for index in 0..entries.len() {
        let line = offset + index as u64;
        let next = entries.get(index + 1).map(|next| next.seq).zip(links.get(index + 1));
        let entry = &mut entries[index];
        if links[index].is_none() && index == 0 {
            entry.seq = line;
        }
        if line < first.seq || entry.authenticity == Authenticity::Verified {
            continue;
        }
        let disowned = matches!(next, Some((seq, Some(prev)))
            if seq.checked_sub(1) == Some(entry.seq) && *prev != entry.hash);
        if line == first.seq {
            let changed = matches!(first.problem, Problem::Altered | Problem::OtherSession);
            if changed || disowned || first.problem == Problem::OutOfOrder {
                entry.authenticity = Authenticity::Corrupt;
            }
        } else if links[index].is_none() {
            found.push(Problem::Malformed.at(entry.seq));
        } else if disowned {
            entry.authenticity = Authenticity::Corrupt;
            found.push(Problem::Altered.at(entry.seq));
        }
    }
    found
}
