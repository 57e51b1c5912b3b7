//! A bundle that unpacks and verifies holds the very records that were packed, and none writes
//! outside the folder that it is given.

use std::fs;
use std::sync::LazyLock;

use vouchsafe_broker::journal::{Bundle, PublicKey};

/// One real session, whose private key was thrown away.
const PACKED: &[u8] = include_bytes!("sample/bundle.tar");
static KEY: LazyLock<PublicKey> =
    LazyLock::new(|| include_str!("sample/bundle.key").trim().parse().unwrap());
static RECORDS: LazyLock<Vec<String>> = LazyLock::new(|| believed(PACKED).unwrap());

#[expect(clippy::disallowed_methods, reason = "works on scratch files")]
fn believed(bytes: &[u8]) -> Option<Vec<String>> {
    let place = tempfile::tempdir().unwrap();
    let file = place.path().join("sent.tar");
    let into = place.path().join("into");
    fs::write(&file, bytes).unwrap();
    let bundle = Bundle::unpack(&file, &[*KEY], into.clone());
    let mut made = fs::read_dir(place.path()).unwrap().map(|it| it.unwrap().path());
    assert!(made.all(|path| path == file || path == into));

    let bundle = bundle.ok()?;
    let mut records = Vec::new();
    let _ = bundle.ledger();
    for id in bundle.manifest.sessions.keys() {
        bundle.verify(id).ok().filter(|found| found.damage.is_none())?;
        let entries = bundle.store.read(id).unwrap().entries;
        records.extend(entries.iter().map(|it| format!("{} {} {}", it.time, it.kind, it.body)));
    }
    Some(records)
}

pub fn check(input: &[u8]) {
    assert!(believed(input).is_none_or(|records| records == *RECORDS));
}
