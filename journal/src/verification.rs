//! The verdict on a whole session: chain, head and content.

use std::io::{self, Read, Seek};

use serde::Serialize;

use crate::chain::{self, Chain, Position, Trust};
use crate::content::{Spans, Sweep};
use crate::error::{At, Damage, Error, Problem, Result};
use crate::files::Place;
use crate::head::{Head, SignedHead};
use crate::key::PublicKey;
use crate::record::{Claims, FORMAT};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// How many records, from the first, the trusted key vouches for.
    pub records: u64,
    /// The last of those.
    pub head: Option<Head>,
    /// The key that was trusted.
    pub public_key: PublicKey,
    /// How many pieces of content a signed erasure covers.
    pub erased: u64,
    pub damage: Option<Damage>,
}

/// Verifies a session from its parts, wherever they are kept, trusting only `key`. `head` is the
/// head file's bytes. Without a `pack`, content is not checked.
pub fn verify(
    session: &str,
    key: &PublicKey,
    head: Option<&[u8]>,
    journal: impl Read + Seek,
    pack: Option<impl Read + Seek>,
) -> Result<Verification> {
    let trust = Trust { session, key, head: SignedHead::decode(head, session, key) };
    let names = Place { id: session.into(), dir: session.into(), head: session.into() };
    Ok(examine(&names, &trust, journal, pack)?.verification)
}

pub(crate) struct Findings {
    pub verification: Verification,
    pub verified: Position,
    pub erasures: Spans,
    /// The damage to the chain itself, which earlier damage to content would hide.
    pub chain_damage: Option<Damage>,
}

pub(crate) fn examine(
    place: &Place,
    trust: &Trust,
    mut journal: impl Read + Seek,
    mut pack: Option<impl Read + Seek>,
) -> Result<Findings> {
    let mut audit = Audit::new(place, pack.as_mut(), Spans::default())?;
    let walked = walk(&mut journal, trust, |record| audit.visit(record));
    let (chain, erasures) = walked.at(&audit.failed_file(place))?;
    if let Some(format) = chain.format.filter(|&format| format > FORMAT) {
        return Err(Error::NewerFormat(format));
    }
    if !erasures.is_empty() {
        // An erasure comes after what it covers. A second pass saves remembering every mismatch.
        drop(audit);
        audit = Audit::new(place, pack.as_mut(), erasures)?;
        let walked = chain::check(&mut journal, trust, |record| audit.visit(record));
        walked.at(&audit.failed_file(place))?;
    }
    let Chain { verified, damage: chain_damage, .. } = chain;
    let content_damage = audit.first_bad.filter(|&seq| seq < verified.records);
    let verification = Verification {
        records: verified.records,
        head: verified.head(),
        public_key: *trust.key,
        erased: audit.erased,
        damage: content_damage.map(|seq| Problem::ContentDamaged.at(seq)).or(chain_damage),
    };
    Ok(Findings { verification, verified, erasures: audit.erasures, chain_damage })
}

pub(crate) fn signed_erasures(
    journal: impl Read + Seek,
    session: &str,
    key: &PublicKey,
) -> io::Result<Spans> {
    let trust = Trust { session, key, head: Err(Problem::HeadMissing) };
    Ok(walk(journal, &trust, |_| Ok(()))?.1)
}

/// Checks the chain, and gathers the erasures in its authentic part.
fn walk(
    journal: impl Read + Seek,
    trust: &Trust,
    mut visit: impl FnMut(Claims) -> io::Result<()>,
) -> io::Result<(Chain, Spans)> {
    let mut claimed = Vec::new();
    let chain = chain::check(journal, trust, |record| {
        claimed.extend(record.erases.iter().map(|&span| (record.seq, span)));
        visit(record)
    })?;
    claimed.retain(|&(seq, _)| seq < chain.verified.records);
    Ok((chain, Spans::new(claimed.into_iter().map(|(_, span)| span).collect())))
}

/// Checks the content of each record that it is shown.
struct Audit<R> {
    sweep: Option<Sweep<R>>,
    erasures: Spans,
    erased: u64,
    first_bad: Option<u64>,
    pack_failed: bool,
}

impl<R: Read + Seek> Audit<R> {
    fn new(place: &Place, pack: Option<R>, erasures: Spans) -> Result<Self> {
        let sweep = pack.map(Sweep::new).transpose().at(&place.pack())?;
        Ok(Self { sweep, erasures, erased: 0, first_bad: None, pack_failed: false })
    }

    fn visit(&mut self, record: Claims) -> io::Result<()> {
        for piece in record.pieces {
            if self.erasures.covers(piece) {
                self.erased += 1;
            } else if let (Some(sweep), None) = (&mut self.sweep, self.first_bad)
                && !sweep.holds(piece).inspect_err(|_| self.pack_failed = true)?
            {
                self.first_bad = Some(record.seq);
            }
        }
        Ok(())
    }

    fn failed_file(&self, place: &Place) -> std::path::PathBuf {
        if self.pack_failed { place.pack() } else { place.journal() }
    }
}
