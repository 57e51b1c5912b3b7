//! The one writer of a journal: buffers records, then signs them and makes them durable.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{fmt, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::chain::Position;
use crate::content::{ContentRef, Erase, MAX_CONTENT, SALT, Span, Spans};
use crate::error::{At, Error, Result};
use crate::files::{self, JOURNAL, Lock, PACK, Place};
use crate::hash::Hash;
use crate::head::{Head, SignedHead};
use crate::key::{Domain, Key};
use crate::record::{self, Authenticity, Entry, FORMAT, Header, MAX_LINE, Record, SEAL_LEN, kind};
use crate::store::Store;

/// A session's open files. The lock on the pack marks the writer for as long as it lives; the lock
/// on the journal is held only while that file changes, so readers can tell a commit from damage.
pub(crate) struct Files {
    pub journal: File,
    pub pack: File,
    _writer: Lock,
}

impl Files {
    /// `None` if there is another writer.
    pub fn lock(dir: &Path) -> Result<Option<Self>> {
        let pack = files::open_writable(&dir.join(PACK))?;
        let Some(lock) = Lock::take_unless_held(&pack).at(&dir.join(PACK))? else {
            return Ok(None);
        };
        Ok(Some(Self { journal: files::open_writable(&dir.join(JOURNAL))?, pack, _writer: lock }))
    }
}

/// Records not yet committed. The last line has no newline, as a signature may yet be added.
#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    content: Vec<u8>,
    records: u64,
    /// Where the last line starts, what it links to, and its hash.
    last: Option<(usize, Hash, Hash)>,
}

/// Lists a session in the machine's ledger, given its key, its id and its first head.
pub(crate) type Enrol = Box<dyn FnOnce(&Key, &str, Head) -> Result<()> + Send + Sync>;

/// On whose word content is erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Eraser {
    /// By a command, or by a setting of their own.
    User,
    /// By the managed `retention_days`.
    Administrator,
}

enum State {
    /// Still in the staging directory. The ledger's own journal has nothing to enrol it.
    Staged(Option<Enrol>),
    Live {
        head: File,
    },
    Poisoned,
}

/// Records appended since the last commit are lost when it is dropped.
pub struct Writer {
    place: Place,
    key: Key,
    files: Files,
    state: State,
    committed: Position,
    pack_len: u64,
    batch: Batch,
    /// Keeps the key from being replaced while it signs.
    lease: Option<Lock>,
}

impl Writer {
    pub(crate) fn stage(
        place: Place,
        key: Key,
        fields: &impl Serialize,
        enrol: Option<Enrol>,
    ) -> Result<Self> {
        #[derive(Serialize)]
        struct First<T> {
            #[serde(flatten)]
            header: Header,
            #[serde(flatten)]
            fields: T,
        }
        let public_key = key.public().to_string();
        let header = Header { format: FORMAT, session: place.id.clone(), public_key };
        let body = serde_json::value::to_raw_value(&First { header, fields }).map_err(invalid)?;
        // Refuses fields that repeat the journal's own.
        serde_json::from_str::<Header>(body.get()).map_err(invalid)?;

        let staging = place.staging();
        let exists = || Error::Exists(place.id.clone());
        let vacant = || if place.dir.try_exists().at(&place.dir)? { Err(exists()) } else { Ok(()) };
        vacant()?;
        files::ensure_dir(files::parent(&place.dir))?;
        files::ensure_dir(files::parent(&place.head))?;
        files::make_dir(&staging)?;
        let files = Files::lock(&staging)?.ok_or_else(exists)?;
        // A rival may have published between the first look and the lock.
        vacant()?;
        for file in [&files.journal, &files.pack] {
            clear(file).at(&staging)?;
        }
        let state = State::Staged(enrol);
        let committed = Position::START;
        let batch = Batch::default();
        let mut writer =
            Self { place, key, files, state, committed, pack_len: 0, batch, lease: None };
        writer.push(kind::SESSION, &body, &[])?;
        Ok(writer)
    }

    pub(crate) fn resume(place: Place, key: Key, files: Files, at: Position) -> Result<Self> {
        let pack_len = files::length(&files.pack).at(&place.pack())?;
        let state = State::Live { head: files::open_writable(&place.head)? };
        let batch = Batch::default();
        Ok(Self { place, key, files, state, committed: at, pack_len, batch, lease: None })
    }

    pub(crate) fn holding(mut self, lease: Lock) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Commits a record under another key, whose signature then vouches for the whole chain.
    pub(crate) fn hand_over(mut self, key: &Key) -> Result<()> {
        let body = serde_json::json!({ "from": self.key.public(), "to": key.public() });
        self.key = key.clone();
        self.commit_one(kind::KEY_ROTATED, &body).map(drop)
    }

    /// Buffers a record whose body is a JSON object. A refused record leaves the writer as it was.
    /// The entry is `Unauthenticated`, and its content unreadable, until the next commit.
    pub fn append(
        &mut self,
        kind: &str,
        body: &impl Serialize,
        content: &[(&str, &[u8])],
    ) -> Result<Entry> {
        if kind::RESERVED.contains(&kind) {
            return Err(invalid(format!("the kind `{kind}` is the journal's own")));
        }
        self.push(kind, body, content)
    }

    fn push(
        &mut self,
        kind: &str,
        body: &impl Serialize,
        pieces: &[(&str, &[u8])],
    ) -> Result<Entry> {
        if let State::Poisoned = self.state {
            return Err(Error::Poisoned);
        }
        let body = serde_json::value::to_raw_value(body).map_err(invalid)?;
        if !body.get().starts_with('{') || body.get().contains('\n') {
            return Err(invalid(format!("the body of `{kind}` is not a JSON object on one line")));
        }
        let mut content = BTreeMap::new();
        let mut salts = Vec::new();
        let mut at = self.pack_len + self.batch.content.len() as u64;
        for &(name, bytes) in pieces {
            let len = bytes.len() as u64;
            if len > MAX_CONTENT {
                return Err(invalid(format!("content `{name}` is over {MAX_CONTENT} bytes")));
            }
            let salt = files::random::<SALT>().at(&self.place.pack())?;
            let commitment = Sha256::new_with_prefix(salt).chain_update(bytes).into();
            if content.insert(name.to_owned(), ContentRef { at, len, commitment }).is_some() {
                return Err(invalid(format!("content `{name}` is given twice")));
            }
            salts.push(salt);
            at += SALT as u64 + len;
        }
        let seq = self.committed.records + self.batch.records;
        let prev = self.batch.last.map_or(self.committed.hash, |(_, _, hash)| hash);
        let time = Timestamp::now();
        let record = Record { seq, prev, time, kind: kind.into(), body: &body, content, sig: None };
        let line = serde_json::to_vec(&record).map_err(invalid)?;
        if line.len() + SEAL_LEN > MAX_LINE {
            return Err(invalid(format!("a `{kind}` record is over {MAX_LINE} bytes")));
        }

        let batch = &mut self.batch;
        let hash = Hash::of(&line);
        for (salt, (_, bytes)) in salts.iter().zip(pieces) {
            batch.content.extend_from_slice(salt);
            batch.content.extend_from_slice(bytes);
        }
        batch.lines.extend(batch.last.map(|_| b'\n'));
        batch.last = Some((batch.lines.len(), prev, hash));
        batch.lines.extend(line);
        batch.records += 1;
        Ok(record.into_entry(hash, Authenticity::Unauthenticated))
    }

    /// Signs what was appended and makes it durable. After a failure the writer refuses everything.
    pub fn commit(&mut self) -> Result<()> {
        let state = std::mem::replace(&mut self.state, State::Poisoned);
        let mut batch = std::mem::take(&mut self.batch);
        let Some((start, prev, _)) = batch.last else {
            self.state = state;
            return if let State::Poisoned = self.state { Err(Error::Poisoned) } else { Ok(()) };
        };
        record::seal(&mut batch.lines, start, &self.key, Domain::Record);
        let hash = Hash::of(&batch.lines[start..]);
        batch.lines.push(b'\n');
        let records = self.committed.records + batch.records;
        let end =
            Position { records, hash, offset: self.committed.offset + batch.lines.len() as u64 };
        let head = SignedHead { session: self.place.id.clone(), seq: records - 1, hash, prev };
        let signed = head.encode(&self.key).map_err(invalid)?;

        let head = match state {
            State::Poisoned => return Err(Error::Poisoned),
            State::Staged(enrol) => {
                let head = self.publish(&batch, &signed).inspect_err(|_| self.discard())?;
                if let Some(enrol) = enrol {
                    enrol(&self.key, &self.place.id, Head { seq: records - 1, hash })?;
                }
                head
            }
            State::Live { head } => {
                self.extend(&batch)?;
                // Not synced: a head that lags is harmless, and one that leads cannot happen.
                head.write_all_at(&signed, 0).at(&self.place.head)?;
                head
            }
        };
        self.committed = end;
        self.pack_len += batch.content.len() as u64;
        self.state = State::Live { head };
        Ok(())
    }

    /// The first commit. The session appears by one rename, so a crash leaves all of it or none.
    fn publish(&self, batch: &Batch, signed_head: &[u8]) -> Result<File> {
        let Place { dir, head: head_path, .. } = &self.place;
        let staging = self.place.staging();
        let head = files::open_writable(head_path)?;
        let writes = [
            (&self.files.pack, &batch.content[..], staging.join(PACK)),
            (&self.files.journal, &batch.lines[..], staging.join(JOURNAL)),
            (&head, signed_head, head_path.clone()),
        ];
        for (file, bytes, path) in &writes {
            file.write_all_at(bytes, 0).at(path)?;
        }
        // None of these needs another to be durable first: only the rename needs them all.
        files::side_by_side(&[
            &|| self.files.pack.sync_data().at(&writes[0].2),
            &|| self.files.journal.sync_data().at(&writes[1].2),
            &|| head.sync_data().at(head_path),
            &|| files::sync_dir(&staging),
            &|| files::sync_dir(files::parent(head_path)),
        ])?;
        fs::rename(&staging, dir).at(dir)?;
        files::sync_dir(files::parent(dir))?;
        Ok(head)
    }

    /// A later commit. Content is durable before any record that refers to it is written.
    fn extend(&self, batch: &Batch) -> Result<()> {
        let (Files { journal, pack, .. }, path) = (&self.files, self.place.journal());
        let _committing = Lock::wait(journal).at(&path)?;
        // Nothing signed here could be verified if the file was cut, added to or replaced.
        let ours = journal.metadata().at(&path)?;
        let named = fs::metadata(&path).at(&path)?;
        if ours.len() != self.committed.offset || !files::is_same(&ours, &named) {
            return Err(Error::Disturbed(path));
        }
        if !batch.content.is_empty() {
            append_durably(pack, self.pack_len, &batch.content).at(&self.place.pack())?;
        }
        append_durably(journal, self.committed.offset, &batch.lines).at(&path)
    }

    /// Commits, and has the ledger say where the session ended.
    pub fn close(&mut self, store: &Store) -> Result<()> {
        self.commit()?;
        self.head().map_or(Ok(()), |head| store.note_closed(&self.key, &self.place.id, head))
    }

    /// The last committed record.
    pub fn head(&self) -> Option<Head> {
        self.committed.head()
    }

    /// Commits an `erased` record, with anything buffered, and then zeroes the content and its
    /// salt. `reason` goes in the chain, so it can never be erased.
    pub fn erase(&mut self, what: Erase, by: Eraser, reason: &str) -> Result<Entry> {
        #[derive(Serialize)]
        struct Erased<'a> {
            ranges: &'a Spans,
            by: Eraser,
            reason: &'a str,
        }
        let end = self.pack_len + self.batch.content.len() as u64;
        let spans = match what {
            Erase::All => vec![Span { start: 0, end }],
            Erase::Only(pieces) => pieces.iter().map(ContentRef::span).collect(),
        };
        if spans.iter().any(|span| span.end > end) {
            return Err(invalid("the content to erase is not in this session"));
        }
        let ranges = Spans::new(spans);
        let entry = self.commit_one(kind::ERASED, &Erased { ranges: &ranges, by, reason })?;
        ranges.zero(&self.files.pack).at(&self.place.pack())?;
        Ok(entry)
    }

    /// Moves `tail`, the bytes after the last commit, to a file, and records that. The file is named
    /// for the record that will describe it, so a recovery cut short is finished by the next.
    pub(crate) fn recover(&mut self, tail: &[u8]) -> Result<Option<Entry>> {
        #[derive(Serialize)]
        struct Recovered {
            file: String,
            bytes: usize,
            sha256: Hash,
        }
        let file = format!("set-aside.{}", self.committed.records);
        let path = self.place.dir.join(&file);
        if !tail.is_empty() {
            let aside = files::open_writable(&path)?;
            files::length(&aside).and_then(|end| append_durably(&aside, end, tail)).at(&path)?;
            files::sync_dir(&self.place.dir)?;
            let journal = &self.files.journal;
            let _committing = Lock::wait(journal).at(&self.place.journal())?;
            let cut = journal.set_len(self.committed.offset).and_then(|()| journal.sync_data());
            cut.at(&self.place.journal())?;
        }
        let Some(aside) = files::open_if_present(&path).at(&path)? else { return Ok(None) };
        let mut kept = Vec::new();
        io::Read::read_to_end(&mut &aside, &mut kept).at(&path)?;
        let body = Recovered { file, bytes: kept.len(), sha256: Hash::of(&kept) };
        self.commit_one(kind::RECOVERED, &body).map(Some)
    }

    fn commit_one(&mut self, kind: &str, body: &impl Serialize) -> Result<Entry> {
        let entry = self.push(kind, body, &[])?;
        self.commit()?;
        Ok(Entry { hash: self.committed.hash, authenticity: Authenticity::Verified, ..entry })
    }

    /// Removes a session that never appeared. What a failure leaves behind is hidden, and harmless.
    fn discard(&self) {
        if fs::remove_dir_all(self.place.staging()).is_ok() {
            let _ = fs::remove_file(&self.place.head);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let State::Staged(_) = self.state {
            let _ = fs::remove_dir_all(self.place.staging());
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Writer").field("session", &self.place.id).finish_non_exhaustive()
    }
}

/// Writes at the end of a file and syncs it, or else cuts it back to `end`.
fn append_durably(file: &File, end: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, end).and_then(|()| file.sync_data()).inspect_err(|_| {
        // If this fails too, what is left is a torn tail, which the next `open` sets aside.
        let _ = file.set_len(end).and_then(|()| file.sync_data());
    })
}

/// Empties what a crashed creator left. Truncating an empty file would cost a flush on ext4.
fn clear(file: &File) -> io::Result<()> {
    if files::length(file)? > 0 { file.set_len(0) } else { Ok(()) }
}

fn invalid(why: impl fmt::Display) -> Error {
    Error::InvalidRecord(why.to_string())
}
