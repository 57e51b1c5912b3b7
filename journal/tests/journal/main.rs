//! The journal as its callers see it, on real files.

mod bundles;
mod content;
mod ledger;
mod long;
mod recovery;
mod rotation;
mod tampering;
mod vectors;
mod writing;

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;
use vouchsafe_journal::{Authenticity, Damage, Entry, Error, Problem, Store, Writer};

const ID: &str = "s1";

struct Fixture {
    dir: TempDir,
    store: Store,
}

impl Fixture {
    fn empty() -> Self {
        let dir = TempDir::new().unwrap();
        Self { store: Store::new(dir.path().join("state")), dir }
    }

    /// Seven records in the batches 0–1, 2 and 3–6. Each but the first has content.
    fn small() -> Self {
        let fixture = Self::empty();
        fixture.write(ID, &[1, 1, 4]);
        fixture
    }

    fn write(&self, id: &str, batches: &[usize]) -> Writer {
        let mut writer = Writer::create(&self.store, id, &json!({"user": "test"})).unwrap();
        for &size in batches {
            commit(&mut writer, size);
        }
        writer
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("state").join(name)
    }

    fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        // Not `fs::write`: truncating to nothing makes ext4 flush, which slows exhaustive tests.
        let mut file = fs::OpenOptions::new().write(true).open(self.path(name)).unwrap();
        std::io::Write::write_all(&mut file, bytes.as_ref()).unwrap();
        file.set_len(bytes.as_ref().len() as u64).unwrap();
    }

    /// With their newlines.
    fn lines(&self, name: &str) -> Vec<String> {
        String::from_utf8(self.get(name)).unwrap().split_inclusive('\n').map(Into::into).collect()
    }

    fn damage(&self) -> Option<(u64, Problem)> {
        self.store.verify(ID).unwrap().damage.map(|Damage { seq, problem }| (seq, problem))
    }

    fn entries(&self) -> Vec<Entry> {
        self.store.read(ID).unwrap().entries
    }

    fn authenticities(&self) -> Vec<Authenticity> {
        self.entries().iter().map(|entry| entry.authenticity).collect()
    }

    fn assert_open_is_refused(&self) {
        let before = self.get(JOURNAL);
        let expected = self.store.verify(ID).unwrap().damage.unwrap();
        assert!(
            matches!(Writer::open(&self.store, ID), Err(Error::Damaged(found)) if found == expected)
        );
        assert_eq!(self.get(JOURNAL), before);
    }
}

const JOURNAL: &str = "sessions/s1/journal.jsonl";
const PACK: &str = "sessions/s1/content.pack";
const HEAD: &str = "heads/s1.json";

fn commit(writer: &mut Writer, records: usize) {
    for n in 0..records {
        writer.append("note", &json!({"n": n}), &[("text", b"private")]).unwrap();
    }
    writer.commit().unwrap();
}
