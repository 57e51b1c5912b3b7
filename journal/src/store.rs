//! A state directory: its key, its sessions and their heads.

use std::fs::{self, File, TryLockError};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::chain::Trust;
use crate::content::Contents;
use crate::content_reader::ContentReader;
use crate::error::{At, Error, Problem, Result};
use crate::files::{self, Place};
use crate::head::SignedHead;
use crate::key::{Key, PublicKey};
use crate::progress::{Progress, Watched};
use crate::reading::{self, Reading};
use crate::record::{Authenticity, Entry};
use crate::verification::{self, Findings, Verification};
use crate::witness::each_line;
use crate::writer::{Enrol, Files, Writer};

#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) root: PathBuf,
    /// The key that reading trusts, in place of the store's own.
    trusted: Option<PublicKey>,
    pub(crate) contents: Contents,
    progress: Option<Arc<dyn Progress>>,
}

impl Store {
    /// Touches nothing. Directories and the key are made by the first [`Store::create`].
    pub fn new(state_dir: PathBuf) -> Self {
        Self { root: state_dir, trusted: None, contents: Contents::Included, progress: None }
    }

    pub fn state_dir(&self) -> &Path {
        &self.root
    }

    /// A bundle's store may have been made without any.
    pub fn contents(&self) -> Contents {
        self.contents
    }

    /// Reads and verifies against this key. The store needs no signing key for that.
    pub fn trusting(self, key: PublicKey) -> Self {
        Self { trusted: Some(key), ..self }
    }

    /// Has [`Store::verify`] say how far it has come.
    pub fn reporting(self, progress: Option<Arc<dyn Progress>>) -> Self {
        Self { progress, ..self }
    }

    /// Reads a session for display, however damaged, without waiting for its writer.
    pub fn read(&self, id: &str) -> Result<Reading> {
        read(self.existing(id)?, &self.public_key()?, self.contents)
    }

    /// Checks a session against this store's key, without holding it in memory.
    pub fn verify(&self, id: &str) -> Result<Verification> {
        let place = self.existing(id)?;
        let keep = Keep::Nothing(self.progress.as_deref());
        let found = snapshot(&place, &self.public_key()?, keep, self.contents);
        self.progress.iter().for_each(|progress| progress.ended());
        Ok(found?.findings.verification)
    }

    /// Whether the journal has these bytes anywhere. It is quick, and proves nothing.
    pub fn mentions(&self, id: &str, text: &str) -> Result<bool> {
        let mut is_found = false;
        let finder = memchr::memmem::Finder::new(text);
        each_line(&self.place(id)?, u64::MAX, |_, line| is_found |= finder.find(line).is_some())?;
        Ok(is_found)
    }

    pub fn content(&self, id: &str) -> Result<ContentReader> {
        ContentReader::open(self.existing(id)?, self.public_key()?)
    }

    /// The ids of the sessions on disk, sorted.
    pub fn sessions(&self) -> Result<Vec<String>> {
        let dir = self.root.join("sessions");
        let listing = match fs::read_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.at(&dir)?,
        };
        let mut ids = Vec::new();
        for item in listing {
            let item = item.at(&dir)?;
            let id = item.file_name().into_string().ok();
            let is_dir = item.file_type().is_ok_and(|it| it.is_dir()) || item.path().is_dir();
            ids.extend(id.filter(|id| is_valid_id(id) && is_dir));
        }
        ids.sort_unstable();
        Ok(ids)
    }

    /// Fails unless there is such a session.
    pub fn exists(&self, id: &str) -> Result<()> {
        self.existing(id).map(drop)
    }

    pub fn journal_path(&self, id: &str) -> Result<PathBuf> {
        Ok(self.place(id)?.journal())
    }

    /// The key that verification trusts.
    pub fn public_key(&self) -> Result<PublicKey> {
        self.trusted.map_or_else(|| Ok(self.key()?.public()), Ok)
    }

    /// The public half of the signing key, which is made if there is none.
    pub fn ensure_key(&self) -> Result<PublicKey> {
        let _lease = self.lease_new_key()?;
        Ok(Key::load_or_create(&self.key_path())?.public())
    }

    /// Gives a store with no key this one, as 64 hex digits.
    pub fn import_key(&self, seed: &str) -> Result<PublicKey> {
        let _lease = self.lease_new_key()?;
        Ok(Key::import(&self.key_path(), seed)?.public())
    }

    pub(crate) fn key(&self) -> Result<Key> {
        self.refuse_while_rotating()?;
        Key::load(&self.key_path())
    }

    pub(crate) fn key_path(&self) -> PathBuf {
        self.root.join("keys/signing.key")
    }

    pub(crate) fn place(&self, id: &str) -> Result<Place> {
        if !is_valid_id(id) {
            return Err(Error::InvalidId(id.chars().take(MAX_ID + 1).collect()));
        }
        Ok(Place {
            id: id.into(),
            dir: self.root.join("sessions").join(id),
            head: self.root.join("heads").join(format!("{id}.json")),
        })
    }

    pub(crate) fn existing(&self, id: &str) -> Result<Place> {
        let place = self.place(id)?;
        let exists = place.dir.try_exists().at(&place.dir)?;
        if exists { Ok(place) } else { Err(Error::NotFound(id.into())) }
    }
}

const MAX_ID: usize = 128;

fn is_valid_id(id: &str) -> bool {
    (1..=MAX_ID).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub(crate) fn take_over(place: Place, key: Key) -> Result<(Writer, Vec<Entry>)> {
    let files = Files::lock(&place.dir)?.ok_or_else(|| Error::Locked(place.id.clone()))?;
    let Snapshot { bytes, findings, .. } =
        snapshot(&place, &key.public(), Keep::Bytes, Contents::Included)?;
    if let Some(damage) = findings.verification.damage
        && damage.problem != Problem::UnsignedTail
    {
        return Err(Error::Damaged(damage));
    }
    let (authentic, tail) = bytes.split_at(findings.verified.offset as usize);
    let (mut entries, _) = reading::parse(authentic, Authenticity::Verified);
    findings.erasures.zero(&files.pack).at(&place.pack())?;
    let mut writer = Writer::resume(place, key, files, findings.verified)?;
    entries.extend(writer.recover(tail)?);
    Ok((writer, entries))
}

/// These are not methods of [`Store`], so that a crate which cannot name `Writer` cannot get one.
impl Writer {
    /// Starts a session. `header`'s fields join the journal's own in record 0. The session exists,
    /// for this process and any other, from its first commit.
    pub fn create(store: &Store, id: &str, header: &impl Serialize) -> Result<Self> {
        let place = store.place(id)?;
        let lease = store.lease_new_key()?;
        let key = Key::load_or_create(&store.key_path())?;
        let ledger = store.clone();
        let enrol: Enrol = Box::new(move |key, id, head| ledger.enrol(key, id, head));
        Ok(Self::stage(place, key, header, Some(enrol))?.holding(lease))
    }

    /// Takes a session over for writing. It must verify, except that an unsigned or torn tail is
    /// set aside and a `recovered` record says so.
    pub fn open(store: &Store, id: &str) -> Result<(Self, Vec<Entry>)> {
        let place = store.existing(id)?;
        let lease = store.lease_key()?;
        let (writer, entries) = take_over(place, Key::load(&store.key_path())?)?;
        Ok((writer.holding(lease), entries))
    }
}

pub(crate) fn read(place: Place, key: &PublicKey, contents: Contents) -> Result<Reading> {
    let Snapshot { bytes, findings, head } = snapshot(&place, key, Keep::Bytes, contents)?;
    let content = (contents == Contents::Included).then(|| ContentReader::open(place, *key));
    Ok(reading::assess(&bytes, findings, head.as_ref(), content.transpose()?.as_ref()))
}

pub(crate) fn findings(place: &Place, key: &PublicKey, contents: Contents) -> Result<Findings> {
    Ok(snapshot(place, key, Keep::Nothing(None), contents)?.findings)
}

#[derive(Clone, Copy)]
enum Keep<'a> {
    /// Load the journal first, so that the bytes used afterwards are the bytes that were checked.
    Bytes,
    Nothing(Option<&'a dyn Progress>),
}

struct Snapshot {
    bytes: Vec<u8>,
    findings: Findings,
    head: Option<SignedHead>,
}

pub(crate) trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// A missing file reads as an empty one, which verification then reports as damage.
pub(crate) fn source(file: Option<&File>) -> Box<dyn Source + '_> {
    match file {
        Some(file) => Box::new(file),
        None => Box::new(io::empty()),
    }
}

/// Examines files that a writer may be adding to. They are read in the reverse of the order in
/// which they are written: head, journal, pack.
fn snapshot(place: &Place, key: &PublicKey, keep: Keep, contents: Contents) -> Result<Snapshot> {
    let path = place.journal();
    let mut retries = 0..8;
    loop {
        let head = SignedHead::load(&place.head, &place.id, key)?;
        let trust = Trust { session: &place.id, key, head };
        let journal = files::open_if_present(&path).at(&path)?;
        let length = journal.as_ref().map_or(Ok(0), files::length).at(&path)?;
        let pack = files::open_if_present(&place.pack()).at(&place.pack())?;
        let mut bytes = Vec::new();
        let mut reader: Box<dyn Source> = Box::new(source(journal.as_ref()).take(length));
        if let Keep::Bytes = keep {
            reader.read_to_end(&mut bytes).at(&path)?;
            reader = Box::new(Cursor::new(&bytes));
        } else if let Keep::Nothing(Some(progress)) = keep {
            let report = move |read| progress.reached(read, length);
            reader = Box::new(Watched { inner: reader, position: 0, report });
        }
        let pack = (contents == Contents::Included).then(|| source(pack.as_ref()));
        let mut findings = verification::examine(place, &trust, reader, pack)?;
        if let (Some(damage), Some(journal)) = (findings.verification.damage, &journal)
            && is_moving(journal, length).at(&path)?
        {
            if damage.problem == Problem::UnsignedTail {
                // A commit in flight: the snapshot ends at the commit before it.
                findings.verification.damage = None;
                findings.chain_damage = None;
            } else if retries.next().is_some() {
                // An erasure or a recovery may have changed bytes under us.
                continue;
            }
        }
        return Ok(Snapshot { bytes, findings, head: trust.head.ok() });
    }
}

/// Whether a commit is under way, or one has happened since the journal had this length.
pub(crate) fn is_moving(journal: &File, length: u64) -> io::Result<bool> {
    match journal.try_lock_shared() {
        Ok(()) => {
            let now = files::length(journal);
            journal.unlock()?;
            Ok(now? != length)
        }
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
