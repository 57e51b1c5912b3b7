//! Journals of many blocks: verified on two threads, watched, and read from the end.

use std::sync::{Arc, Mutex};

use vouchsafe_journal::{ContentError, Erase, Progress};

use crate::*;

const LAST: usize = 12_000;
const END: u64 = 20_000;

/// Over 3 MiB, in batches that end at 6,000, 11,990 and [`LAST`].
fn long() -> Fixture {
    let fixture = Fixture::empty();
    fixture.write(ID, &[6_000, 5_990, 10]);
    fixture
}

fn changed(lines: &[String], seq: usize, from: &str, to: &str) -> String {
    lines[..seq].concat() + &lines[seq].replacen(from, to, 1) + &lines[seq + 1..].concat()
}

fn recent(fixture: &Fixture) -> Option<(u64, u64)> {
    let entries = fixture.store.read_recent(ID, END).unwrap()?.entries;
    Some((entries[0].seq, entries.last().unwrap().seq))
}

#[test]
fn damage_is_named_in_any_block_and_at_its_edges() {
    let fixture = long();
    let (lines, mut pack) = (fixture.lines(JOURNAL), fixture.get(PACK));
    assert_eq!(fixture.store.verify(ID).unwrap().records, LAST as u64 + 1);
    let mut offsets = lines[1..].iter().scan(0, |offset, line| {
        *offset += line.len();
        Some(*offset)
    });
    let edge = offsets.position(|end| end > 256 << 10).unwrap() + 1;
    for seq in [edge - 1, edge, 5_000, LAST] {
        fixture.put(JOURNAL, changed(&lines, seq, "note", "nope"));
        assert_eq!(fixture.damage(), Some((seq as u64, Problem::Altered)));
        fixture.put(JOURNAL, changed(&lines, seq, "{\"n\":", "{\"n\","));
        assert_eq!(fixture.damage(), Some((seq as u64, Problem::Malformed)));
    }
    fixture.put(JOURNAL, lines.concat());
    pack[39 * 8_999] ^= 1;
    fixture.put(PACK, pack);
    assert_eq!(fixture.damage(), Some((9_000, Problem::ContentDamaged)));
}

#[test]
fn a_line_longer_than_a_block_is_verified_with_those_after_it() {
    let fixture = Fixture::empty();
    let mut writer = fixture.write(ID, &[2_000]);
    writer.append("note", &json!({"wide": "x".repeat(600 << 10)}), &[]).unwrap();
    commit(&mut writer, 3);
    let found = fixture.store.verify(ID).unwrap();
    assert_eq!((found.records, found.damage), (2_005, None));
}

#[test]
fn progress_rises_to_the_length_of_the_journal() {
    #[derive(Debug, Default)]
    struct Seen(Mutex<Vec<u64>>);
    impl Progress for Seen {
        fn reached(&self, read: u64, length: u64) {
            self.0.lock().unwrap().push(100 * read / length);
        }
    }
    let (fixture, seen) = (long(), Arc::new(Seen::default()));
    fixture.store.clone().reporting(Some(seen.clone())).verify(ID).unwrap();
    let seen = seen.0.lock().unwrap();
    assert!(seen.is_sorted() && seen[0] < 10 && seen.last() == Some(&100), "{seen:?}");
}

#[test]
fn the_end_is_given_only_when_all_of_it_holds() {
    let fixture = long();
    let (lines, pack, head) = (fixture.lines(JOURNAL), fixture.get(PACK), fixture.get(HEAD));
    let (first, last) = recent(&fixture).unwrap();
    assert!(first > 11_900 && last == LAST as u64);
    assert!(fixture.store.read_recent(ID, 1 << 30).unwrap().is_none());

    fixture.put(JOURNAL, changed(&lines, first as usize - 1, "note", "nope"));
    assert_eq!(recent(&fixture), Some((first, last)), "what comes before is not read");
    for journal in [
        changed(&lines, first as usize, "note", "nope"),
        changed(&lines, LAST, "note", "nope"),
        changed(&lines, 0, "\"format\":1", "\"format\":2"),
        lines[..=11_990].concat(),
        lines.concat() + "{\"seq\"",
    ] {
        fixture.put(JOURNAL, journal);
        assert_eq!(recent(&fixture), None);
    }
    fixture.put(JOURNAL, lines.concat());
    fixture.put(PACK, &pack[..pack.len() - 1]);
    assert_eq!(recent(&fixture), None);
    fixture.put(PACK, pack);
    fixture.put(HEAD, String::from_utf8_lossy(&head).replace(":12000", ":11990"));
    assert_eq!(recent(&fixture), None);
    fixture.put(HEAD, head);
    assert_eq!(recent(&fixture), Some((first, last)));
}

#[test]
fn past_a_lagging_head_the_end_needs_a_good_signature_or_a_commit_in_flight() {
    let fixture = Fixture::empty();
    let mut writer = fixture.write(ID, &[200]);
    let head = fixture.get(HEAD);
    commit(&mut writer, 2);
    fixture.put(HEAD, head);
    assert_eq!(recent(&fixture).unwrap().1, 202);
    let lines = fixture.lines(JOURNAL);
    fixture.put(JOURNAL, changed(&lines, 202, "note", "nope"));
    assert_eq!(recent(&fixture), None);

    fixture.put(JOURNAL, lines[..202].concat());
    assert_eq!(recent(&fixture), None);
    let committing = fs::File::open(fixture.path(JOURNAL)).unwrap();
    committing.lock().unwrap();
    assert_eq!(recent(&fixture).unwrap().1, 200);
}

#[test]
fn the_end_knows_its_erasures() {
    let fixture = Fixture::empty();
    fixture.write(ID, &[200]).erase(Erase::All, vouchsafe_journal::Eraser::User, "asked").unwrap();
    let recent = fixture.store.read_recent(ID, END).unwrap().unwrap();
    fixture.put(JOURNAL, "so that it cannot be asked");
    let piece = recent.content.get(&recent.entries[0].content["text"]);
    assert!(matches!(piece, Err(ContentError::Erased)));
}
