//! The ledger: a journal like any other, with a record for each session's start and each close, so
//! that one which was deleted or put back to an earlier state shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::chain::Position;
use crate::error::{At, Damage, Error, Problem, Result};
use crate::files::{self, Lock, Place};
use crate::hash::Hash;
use crate::head::{Head, SignedHead};
use crate::key::{Domain, Key, PublicKey};
use crate::record::{self, Authenticity, Record};
use crate::store::{self, Store};
use crate::verification::Verification;
use crate::witness::{Agreement, each_line};
use crate::writer::{Files, Writer};

/// Not a valid session id, so the ledger and a session cannot pass for each other.
const ID: &str = ".ledger";
const CREATED: &str = "created";
const CLOSED: &str = "closed";
const REFUSED: &str = "refused";
const DISCLOSED: &str = "disclosed";

/// The end of a session's first batch, or its last record when it was closed.
#[derive(Serialize, Deserialize)]
struct Listing {
    session: String,
    head: Head,
}

/// A launch that a policy or a locked setting stopped, so that it has no journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefusedLaunch {
    pub time: Timestamp,
    pub user: String,
    pub workspace: String,
    /// It names the rule and its file.
    pub why: String,
}

/// A session's content is being sent to a collector, perhaps long after it was closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disclosure {
    pub time: Timestamp,
    pub session: String,
    pub host: String,
    /// The administrator's settings name the collector.
    pub managed: bool,
}

/// The ledger, set against the sessions on disk.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// Of the ledger's own chain. `None` if there is no ledger.
    pub verification: Option<Verification>,
    /// Every session that an authentic record lists, oldest first.
    pub sessions: Vec<String>,
    /// Listed, but deleted, or no longer starting as it did.
    pub missing: Vec<String>,
    /// On disk, but not listed: its first commit was cut short, or the ledger was replaced.
    pub unlisted: Vec<String>,
    /// By session, the last record at which it was closed.
    pub closed: BTreeMap<String, Head>,
    /// By session, the first record at which it was closed and that it no longer has.
    pub rolled_back: BTreeMap<String, Damage>,
    pub refused: Vec<RefusedLaunch>,
    /// By session.
    pub disclosures: BTreeMap<String, Vec<Disclosure>>,
}

impl Store {
    pub fn ledger(&self) -> Result<Ledger> {
        let mut ledger = self.ledger_for(|_| true)?;
        let listed = BTreeSet::from_iter(&ledger.sessions);
        ledger.unlisted = self.sessions()?.into_iter().filter(|id| !listed.contains(id)).collect();
        Ok(ledger)
    }

    /// What the ledger says of the `wanted` sessions. It leaves `unlisted` empty.
    pub fn ledger_for(&self, wanted: impl Fn(&str) -> bool) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        let place = self.ledger_place();
        if !place.dir.try_exists().at(&place.dir)? {
            return Ok(ledger);
        }
        let reading = store::read(place, &self.public_key()?, self.contents)?;
        let mut heads = BTreeMap::<_, Vec<_>>::new();
        for entry in reading.entries.iter().filter(|it| it.authenticity == Authenticity::Verified) {
            let listing = || entry.body::<Listing>().ok().filter(|it| wanted(&it.session));
            match &*entry.kind {
                REFUSED => ledger.refused.extend(entry.body().ok()),
                DISCLOSED if let Ok(disclosure) = entry.body::<Disclosure>() => {
                    ledger
                        .disclosures
                        .entry(disclosure.session.clone())
                        .or_default()
                        .push(disclosure);
                }
                kind @ (CREATED | CLOSED) if let Some(Listing { session, head }) = listing() => {
                    if kind == CREATED {
                        ledger.sessions.push(session.clone());
                    } else {
                        ledger.closed.insert(session.clone(), head);
                    }
                    heads.entry(session).or_default().push((head, kind == CREATED));
                }
                _ => {}
            }
        }
        for (session, listed) in heads {
            let only_heads: Vec<_> = listed.iter().map(|(head, _)| *head).collect();
            let mut judged = listed.into_iter().zip(self.agreement(&session, &only_heads)?);
            match judged.find(|(_, agreement)| *agreement != Agreement::Holds) {
                Some(((_, true), _)) => ledger.missing.push(session),
                Some(((head, false), _)) => {
                    ledger.rolled_back.insert(session, Problem::RolledBack.at(head.seq));
                }
                None => {}
            }
        }
        ledger.verification = Some(reading.verification);
        Ok(ledger)
    }

    /// Fails if the session no longer has the record at which it was last closed. This reads only
    /// its own lines of the ledger and checks no signature, so that resuming stays quick.
    pub fn refuse_rollback(&self, id: &str) -> Result<()> {
        let finder = memchr::memmem::Finder::new(id);
        let mut last = None;
        each_line(&self.ledger_place(), u64::MAX, |_, line| {
            let line = finder.find(line).and_then(|_| Record::parse(line));
            let closed = line.filter(|it| it.kind == CLOSED);
            let listing = closed.and_then(|it| serde_json::from_str::<Listing>(it.body.get()).ok());
            last = listing.filter(|it| it.session == id).map(|it| it.head).or(last);
        })?;
        match last {
            Some(head) if !self.holds(id, head)? => {
                Err(Error::Damaged(Problem::RolledBack.at(head.seq)))
            }
            _ => Ok(()),
        }
    }

    /// Whether the session's journal has this very record.
    pub fn holds(&self, id: &str, record: Head) -> Result<bool> {
        Ok(self.agreement(id, &[record])? == [Agreement::Holds])
    }

    pub fn note_refused_launch(&self, launch: &RefusedLaunch) -> Result<()> {
        let _lease = self.lease_new_key()?;
        self.add_to_ledger(&Key::load_or_create(&self.key_path())?, REFUSED, launch)
    }

    pub fn note_disclosure(&self, disclosure: &Disclosure) -> Result<()> {
        let _lease = self.lease_new_key()?;
        self.add_to_ledger(&Key::load_or_create(&self.key_path())?, DISCLOSED, disclosure)
    }

    pub(crate) fn enrol(&self, key: &Key, session: &str, head: Head) -> Result<()> {
        self.add_to_ledger(key, CREATED, &Listing { session: session.into(), head })
    }

    pub(crate) fn note_closed(&self, key: &Key, session: &str, head: Head) -> Result<()> {
        self.add_to_ledger(key, CLOSED, &Listing { session: session.into(), head })
    }

    fn add_to_ledger(&self, key: &Key, kind: &str, body: &impl Serialize) -> Result<()> {
        let path = self.root.join("ledger.lock");
        let _turn = Lock::wait(&files::open_writable(&path)?).at(&path)?;
        let place = self.ledger_place();
        let mut writer = if place.dir.try_exists().at(&place.dir)? {
            resume(place, key)?
        } else {
            Writer::stage(place, key.clone(), &(), None)?
        };
        writer.append(kind, body, &[])?;
        writer.commit()
    }

    pub(crate) fn ledger_place(&self) -> Place {
        let head = self.root.join("heads").join(format!("{ID}.json"));
        Place { id: ID.into(), dir: self.root.join("ledger"), head }
    }
}

impl Ledger {
    /// Adds a rollback to a session's verdict, unless that has found other damage.
    pub fn judge(&self, id: &str, mut found: Verification) -> Verification {
        found.damage = found.damage.or(self.rolled_back.get(id).copied());
        found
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
    let mut window = vec![0; end.min(16 << 10) as usize];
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
