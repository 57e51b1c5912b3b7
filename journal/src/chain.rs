//! Walks a journal's links and signatures, and names the first record that is wrong.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use crate::error::{Damage, Problem};
use crate::hash::Hash;
use crate::head::{Head, SignedHead};
use crate::key::{Domain, PublicKey};
use crate::record::{self, Claims, Header, MAX_LINE, Record, Seal, kind};
use crate::scan;

/// What a journal is checked against. None of it comes from the journal itself.
pub(crate) struct Trust<'a> {
    pub session: &'a str,
    pub key: &'a PublicKey,
    pub head: Result<SignedHead, Problem>,
}

/// The point just after a record: where the next one goes, and what it links to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub records: u64,
    pub hash: Hash,
    pub offset: u64,
}

impl Position {
    pub const START: Self = Self { records: 0, hash: Hash::ZERO, offset: 0 };

    pub fn head(&self) -> Option<Head> {
        Some(Head { seq: self.records.checked_sub(1)?, hash: self.hash })
    }
}

pub(crate) struct Chain {
    /// Everything before this point is authentic.
    pub verified: Position,
    /// What record 0 says, if it is authentic.
    pub format: Option<u64>,
    pub damage: Option<Damage>,
}

/// Reads a line with its newline, or enough of an endless one to show that it is too long.
pub(crate) fn read_line(journal: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    Ok(journal.take(MAX_LINE as u64 + 1).read_until(b'\n', line)? > 0)
}

pub(crate) fn from_start<R: Read + Seek>(mut journal: R) -> io::Result<BufReader<R>> {
    journal.rewind()?;
    Ok(BufReader::with_capacity(64 << 10, journal))
}

/// Checks the chain. `visit` sees each linked record before it is known to be authentic.
pub(crate) fn check(
    mut journal: impl Read + Seek,
    trust: &Trust,
    visit: impl FnMut(Claims) -> io::Result<()>,
) -> io::Result<Chain> {
    let mut walk = Walk::new(trust, Signatures::Last);
    walk.run(from_start(&mut journal)?, visit)?;
    if !walk.settle() {
        // Links were recomputed after a change. Only the first wrong signature can place it.
        walk = Walk::new(trust, Signatures::Every);
        walk.run(from_start(&mut journal)?, |_| Ok(()))?;
    }
    Ok(walk.conclude())
}

#[derive(PartialEq)]
enum Signatures {
    Last,
    Every,
}

/// Why a walk ended before the end of the file.
#[derive(Clone, Copy)]
enum Stop {
    /// The last line has no newline.
    Torn,
    Fault(Damage),
}

struct Walk<'a> {
    trust: &'a Trust<'a>,
    signatures: Signatures,
    /// The end of the unbroken run of links from record 0.
    linked: Position,
    verified: Position,
    /// The last two signatures. Two, because the last may be on the record that was changed.
    seals: [Option<(Position, Seal)>; 2],
    /// The record whose signature proved wrong.
    bad_seal: Option<u64>,
    /// The head names another record than the one found at its place.
    head_differs: bool,
    header: Option<Header>,
    stop: Option<Stop>,
}

impl<'a> Walk<'a> {
    fn new(trust: &'a Trust, signatures: Signatures) -> Self {
        Self {
            trust,
            signatures,
            linked: Position::START,
            verified: Position::START,
            seals: [None, None],
            bad_seal: None,
            head_differs: false,
            header: None,
            stop: None,
        }
    }

    fn run(
        &mut self,
        mut journal: impl BufRead + Seek,
        mut visit: impl FnMut(Claims) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        while self.bad_seal.is_none() && read_line(&mut journal, &mut buffer)? {
            let seq = self.linked.records;
            let line = buffer.strip_suffix(b"\n");
            if line.is_none() && buffer.len() <= MAX_LINE {
                self.stop = Some(Stop::Torn);
                break;
            }
            let damage = match line.zip(line.and_then(Record::parse)) {
                None => Problem::Malformed.at(seq),
                Some((_, record)) if record.seq != seq => Problem::OutOfOrder.at(seq),
                Some((line, record)) if record.prev != self.linked.hash => {
                    Problem::Altered.at(self.blame(line, &record, &mut journal)?)
                }
                Some((line, record)) => match self.read_header(&record) {
                    Err(problem) => problem.at(seq),
                    Ok(()) => {
                        visit(Claims { seq, pieces: &record.pieces(), erases: &record.erases() })?;
                        let (hash, seal) = record::digest(line);
                        self.advance(line.len(), hash, seal.as_ref());
                        if seq == 0 {
                            self.hurry(&mut journal, &mut visit)?;
                        }
                        continue;
                    }
                },
            };
            self.stop = Some(Stop::Fault(damage));
            break;
        }
        Ok(())
    }

    /// Passes over the records that follow on in good order, and leaves the reader at the first
    /// line that needs a closer look.
    fn hurry(
        &mut self,
        journal: &mut (impl Read + Seek),
        mut visit: impl FnMut(Claims) -> io::Result<()>,
    ) -> io::Result<()> {
        scan::lines(&mut *journal, |line, claims| {
            let follows = self.bad_seal.is_none()
                && line.seq == self.linked.records
                && line.prev == self.linked.hash;
            if follows {
                visit(claims)?;
                self.advance(line.len, line.hash, line.seal.as_ref());
            }
            Ok(follows)
        })?;
        journal.seek(SeekFrom::Start(self.linked.offset)).map(drop)
    }

    fn read_header(&mut self, record: &Record) -> Result<(), Problem> {
        if record.seq == 0 {
            let header = serde_json::from_str::<Header>(record.body.get())
                .ok()
                .filter(|header| record.kind == kind::SESSION && header.format > 0)
                .ok_or(Problem::Malformed)?;
            if header.session != self.trust.session {
                return Err(Problem::OtherSession);
            }
            self.header = Some(header);
        }
        Ok(())
    }

    fn advance(&mut self, len: usize, hash: Hash, seal: Option<&Seal>) {
        let Position { records: seq, offset, .. } = self.linked;
        self.linked = Position { records: seq + 1, hash, offset: offset + len as u64 + 1 };
        match &self.trust.head {
            Ok(head) if head.names(seq, hash) => self.verified = self.linked,
            Ok(head) if head.seq == seq => self.head_differs = true,
            _ => {}
        }
        if let Some(seal) = seal {
            self.seals.swap(0, 1);
            self.seals[0] = Some((self.linked, seal.clone()));
            if self.signatures == Signatures::Every {
                self.check_seal(0);
            }
        }
    }

    /// Checks one of the remembered signatures, and returns false if it is there and wrong.
    fn check_seal(&mut self, which: usize) -> bool {
        let Some((end, seal)) = &self.seals[which] else { return true };
        if end.records <= self.verified.records {
            return true;
        }
        let good = seal.is_by(self.trust.key, Domain::Record);
        if good {
            self.verified = *end;
        } else {
            self.bad_seal = Some(end.records - 1);
        }
        good
    }

    /// Finds the last good signature, if it is one of the last two.
    fn settle(&mut self) -> bool {
        self.check_seal(0) || self.check_seal(1)
    }

    /// The link into `record` is broken: either its `prev` or the record before it was changed.
    /// It was the `prev` if the record before is vouched for, or if putting the link right yields
    /// the line that the next link, the signature or the head expects.
    fn blame(&self, line: &[u8], record: &Record, rest: &mut impl BufRead) -> io::Result<u64> {
        let Trust { key, head, .. } = self.trust;
        let Some(before) = record.seq.checked_sub(1) else { return Ok(0) };
        let before_is_vouched =
            self.verified.records == record.seq || self.is_signed_at(record.seq);
        let mended = String::from_utf8_lossy(line).replacen(
            &record.prev.to_string(),
            &self.linked.hash.to_string(),
            1,
        );
        let hash = Hash::of(mended.as_bytes());
        let mut next = Vec::new();
        read_line(rest, &mut next)?;
        let mended_is_vouched = record::is_signed(mended.as_bytes(), key, Domain::Record)
            || head.as_ref().is_ok_and(|head| head.names(record.seq, hash))
            || Record::parse(next.trim_ascii_end()).is_some_and(|next| next.prev == hash);
        Ok(if before_is_vouched || mended_is_vouched { record.seq } else { before })
    }

    fn conclude(self) -> Chain {
        let damage = self.damage();
        let format = self.header.filter(|_| self.verified.records > 0).map(|header| header.format);
        Chain { verified: self.verified, format, damage }
    }

    fn damage(&self) -> Option<Damage> {
        let unverified = self.verified.records;
        let fault = match self.stop {
            Some(Stop::Fault(damage)) => Some(damage),
            _ => None,
        };
        if let Some(seq) = self.bad_seal
            && fault.is_none_or(|fault| fault.seq > seq)
        {
            let named = self.header.as_ref().map(|header| &header.public_key);
            return Some(if unverified == 0 && named != Some(&self.trust.key.to_string()) {
                Problem::OtherKey.at(0)
            } else if unverified == seq {
                Problem::Altered.at(seq)
            } else {
                Problem::BadSignature.at(unverified)
            });
        }
        let records = self.linked.records;
        match (&self.trust.head, fault) {
            (_, Some(fault)) => Some(fault),
            (Ok(head), _) if self.head_differs && head.seq < unverified => {
                Some(Problem::HeadMismatch.at(head.seq))
            }
            (Err(problem), _) => Some(problem.at(unverified)),
            (Ok(head), _) if head.seq >= records => Some(Problem::Truncated.at(records)),
            (Ok(_), _) if self.head_differs => Some(Problem::Altered.at(unverified)),
            _ if unverified < records || self.stop.is_some() => {
                Some(Problem::UnsignedTail.at(unverified))
            }
            // The head may vouch for the last line, but that line must be signed all the same.
            _ if !self.is_signed_at(records) => Some(Problem::BadSignature.at(records - 1)),
            _ => None,
        }
    }

    /// Whether the last signature is good, and covers exactly this many records.
    fn is_signed_at(&self, records: u64) -> bool {
        self.seals[0].as_ref().is_some_and(|(end, seal)| {
            end.records == records && seal.is_by(self.trust.key, Domain::Record)
        })
    }
}
