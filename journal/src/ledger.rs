//! The ledger: a journal like any other, with a record for each session, so a deleted one shows.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::chain::Position;
use crate::error::{At, Error, Result};
use crate::files::{self, Lock, Place};
use crate::hash::Hash;
use crate::head::{Head, SignedHead};
use crate::key::{Domain, Key, PublicKey};
use crate::record::{self, Authenticity, Record};
use crate::store::{self, Store};
use crate::verification::Verification;
use crate::witness::Agreement;
use crate::writer::{Files, Writer};

/// Not a valid session id, so the ledger and a session cannot pass for each other.
const ID: &str = ".ledger";
const CREATED: &str = "created";

#[derive(Serialize, Deserialize)]
struct Created {
    session: String,
    /// The end of the session's first batch.
    head: Head,
}

/// The ledger, set against the sessions on disk.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Ledger {
    /// Of the ledger's own chain. `None` if there is no ledger.
    pub verification: Option<Verification>,
    /// Every session that an authentic record lists, oldest first.
    pub sessions: Vec<String>,
    /// Listed, but deleted, or no longer starting as it did.
    pub missing: Vec<String>,
    /// On disk, but not listed: its first commit was cut short, or the ledger was replaced.
    pub unlisted: Vec<String>,
}

impl Store {
    pub fn ledger(&self) -> Result<Ledger> {
        let mut unlisted = BTreeSet::from_iter(self.sessions()?);
        let mut ledger = Ledger::default();
        let place = self.ledger_place();
        if place.dir.try_exists().at(&place.dir)? {
            let reading = store::read(place, &self.public_key()?, self.contents)?;
            let listed = reading.entries.iter().filter(|entry| {
                entry.kind == CREATED && entry.authenticity == Authenticity::Verified
            });
            for Created { session, head } in listed.filter_map(|entry| entry.body().ok()) {
                unlisted.remove(&session);
                if !self.holds(&session, head)? {
                    ledger.missing.push(session.clone());
                }
                ledger.sessions.push(session);
            }
            ledger.verification = Some(reading.verification);
        }
        ledger.unlisted.extend(unlisted);
        Ok(ledger)
    }

    /// Whether the session's journal has this very record.
    pub fn holds(&self, id: &str, record: Head) -> Result<bool> {
        Ok(self.agreement(id, &[record])? == [Agreement::Holds])
    }

    pub(crate) fn enrol(&self, key: &Key, session: &str, head: Head) -> Result<()> {
        let path = self.root.join("ledger.lock");
        let _turn = Lock::wait(&files::open_writable(&path)?).at(&path)?;
        let place = self.ledger_place();
        let mut writer = if place.dir.try_exists().at(&place.dir)? {
            resume(place, key)?
        } else {
            Writer::stage(place, key.clone(), &(), None)?
        };
        writer.append(CREATED, &Created { session: session.into(), head }, &[])?;
        writer.commit()
    }

    pub(crate) fn ledger_place(&self) -> Place {
        let head = self.root.join("heads").join(format!("{ID}.json"));
        Place { id: ID.into(), dir: self.root.join("ledger"), head }
    }
}

/// Finds where the next record goes from the head and the end of the file alone. A damaged ledger
/// must neither stop new sessions nor be made good by them, so the next record then links to what
/// the head says, or to nothing, and the break stays in the file.
fn resume(place: Place, key: &Key) -> Result<Writer> {
    let path = place.journal();
    let files = Files::lock(&place.dir)?.ok_or_else(|| Error::Locked(ID.into()))?;
    let head = SignedHead::load(&place.head, ID, &key.public())?.ok();
    let (end, window) = last_bytes(&files.journal).at(&path)?;
    let whole = memchr::memrchr(b'\n', &window).map_or(0, |newline| newline + 1);
    let (lines, torn) = window.split_at(whole);
    let offset = end - torn.len() as u64;
    if let Some((records, hash)) = head.as_ref().and_then(|head| tip(lines, head, &key.public())) {
        let at = Position { records, hash, offset };
        let mut writer = Writer::resume(place, key.clone(), files, at)?;
        writer.recover(torn)?;
        return Ok(writer);
    }
    let separator: &[u8] = if torn.is_empty() { b"" } else { b"\n" };
    files.journal.write_all_at(separator, end).at(&path)?;
    let (records, hash) = head.map_or((0, Hash::ZERO), |head| (head.seq + 1, head.hash));
    let offset = end + separator.len() as u64;
    Writer::resume(place, key.clone(), files, Position { records, hash, offset })
}

/// The file's length, and enough of its end to hold several ledger records.
fn last_bytes(file: &File) -> io::Result<(u64, Vec<u8>)> {
    let end = files::length(file)?;
    let mut window = vec![0; end.min(4096) as usize];
    let start = end - window.len() as u64;
    file.read_exact_at(&mut window, start)?;
    Ok((end, window))
}

/// The count and hash after the last line, if that is the head or a signed record beyond it.
fn tip(lines: &[u8], head: &SignedHead, key: &PublicKey) -> Option<(u64, Hash)> {
    let line = lines.strip_suffix(b"\n")?.rsplit(|&byte| byte == b'\n').next()?;
    let seq = Record::parse(line)?.seq;
    let hash = Hash::of(line);
    let good =
        hash == head.hash || (seq > head.seq && record::is_signed(line, key, Domain::Record));
    good.then(|| (seq + 1, hash))
}
