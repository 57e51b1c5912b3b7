use std::io::{Cursor, Empty};

use ed25519_dalek::{Signer, SigningKey};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use vouchsafe_journal::Authenticity::{Corrupt, Unauthenticated, Verified};
use vouchsafe_journal::{Hash, MAX_LINE, kind, verify};

use super::*;

/// Finds the first bad record of any journal, given the fixture's key and head.
fn judge(fixture: &Fixture) -> impl Fn(&[u8]) -> Option<u64> + use<> {
    let (key, head) = (fixture.store.public_key().unwrap(), fixture.get(HEAD));
    let judge = move |journal: &[u8]| {
        let found = verify(ID, &key, Some(&head), Cursor::new(journal), None::<Empty>);
        found.unwrap().damage.map(|damage| damage.seq)
    };
    assert_eq!(judge(&fixture.get(JOURNAL)), None);
    judge
}

fn line_of(journal: &[u8], at: usize) -> u64 {
    journal[..at].iter().filter(|&&byte| byte == b'\n').count() as u64
}

fn hash(line: &str) -> String {
    Hash::of(line.trim_end().as_bytes()).to_string()
}

/// Recomputes every link, as someone without the key can.
fn relink(lines: &mut [String]) {
    for index in 1..lines.len() {
        let (at, prev) = (lines[index].find("\"prev\":\"").unwrap() + 8, hash(&lines[index - 1]));
        lines[index].replace_range(at..at + 64, &prev);
    }
}

#[test]
fn a_change_to_any_byte_is_pinned_on_its_record() {
    let fixture = Fixture::small();
    let (judge, good) = (judge(&fixture), fixture.get(JOURNAL));
    for (at, &was) in good.iter().enumerate() {
        for byte in [was ^ 1, was ^ 0x20, b'2', b'\n'].into_iter().filter(|&byte| byte != was) {
            let mut bad = good.clone();
            bad[at] = byte;
            assert_eq!(judge(&bad), Some(line_of(&good, at)), "byte {at} set to {byte:#x}");
        }
    }
}

#[test]
fn dropping_swapping_or_repeating_records_names_the_first_out_of_place() {
    let fixture = Fixture::small();
    let (judge, good) = (judge(&fixture), fixture.lines(JOURNAL));
    let after = |change: &dyn Fn(&mut Vec<String>)| {
        let mut lines = good.clone();
        change(&mut lines);
        judge(lines.concat().as_bytes()).map(|seq| seq as usize)
    };
    for a in 0..good.len() {
        assert_eq!(after(&|lines| drop(lines.remove(a))), Some(a));
        for b in a + 1..good.len() {
            assert_eq!(after(&|lines| lines.swap(a, b)), Some(a));
        }
        for to in 0..=good.len() {
            let first_moved = if to == a { a + 1 } else { to };
            assert_eq!(after(&|lines| lines.insert(to, good[a].clone())), Some(first_moved));
        }
    }
}

#[test]
fn cutting_at_any_byte_names_the_first_lost_record() {
    let fixture = Fixture::small();
    let (judge, good) = (judge(&fixture), fixture.get(JOURNAL));
    for at in 0..good.len() {
        assert_eq!(judge(&good[..at]), Some(line_of(&good, at)), "cut at {at}");
    }
    fixture.put(JOURNAL, fixture.lines(JOURNAL)[..3].concat());
    assert_eq!(fixture.damage(), Some((3, Problem::Truncated)));
    fixture.assert_open_is_refused();
    fs::remove_file(fixture.path(JOURNAL)).unwrap();
    assert_eq!(fixture.damage(), Some((0, Problem::Truncated)));
}

#[test]
fn an_appended_record_is_never_believed() {
    let fixture = Fixture::small();
    let good = fixture.lines(JOURNAL);
    // Record 5 has no signature, and record 6 has one that fits only itself.
    for (model, linked, problem) in [
        (5, true, Problem::UnsignedTail),
        (6, true, Problem::Altered),
        (5, false, Problem::Altered),
    ] {
        let mut lines = good.clone();
        lines.push(good[model].replacen(&format!("\"seq\":{model}"), "\"seq\":7", 1));
        if linked {
            relink(&mut lines);
        }
        fixture.put(JOURNAL, lines.concat());
        assert_eq!(fixture.damage(), Some((7, problem)));
        assert_ne!(fixture.authenticities()[7], Verified);
    }
}

#[test]
fn a_change_with_recomputed_links_is_pinned_on_its_batch() {
    let fixture = Fixture::small();
    let (judge, good) = (judge(&fixture), fixture.lines(JOURNAL));
    for (changed, batch) in [0, 0, 2, 3, 3, 3, 6].into_iter().enumerate() {
        let mut lines = good.clone();
        lines[changed] = lines[changed].replacen("\"body\":{", "\"body\":{\"x\":1,", 1);
        relink(&mut lines);
        assert_eq!(judge(lines.concat().as_bytes()), Some(batch), "record {changed}");
    }
}

#[test]
fn stripping_the_last_signature_is_not_mistaken_for_a_crash() {
    let fixture = Fixture::small();
    let mut lines = fixture.lines(JOURNAL);
    lines[6] = format!("{}}}\n", lines[6].split_once(",\"sig\"").unwrap().0);
    fixture.put(JOURNAL, lines.concat());
    assert_eq!(fixture.damage(), Some((6, Problem::Altered)));
    fixture.assert_open_is_refused();
}

#[test]
fn a_session_signed_with_another_key_fails() {
    let (ours, theirs) = (Fixture::small(), Fixture::small());
    for name in [JOURNAL, PACK, HEAD] {
        ours.put(name, theirs.get(name));
    }
    assert_eq!(theirs.damage(), None);
    assert_eq!(ours.damage(), Some((0, Problem::OtherKey)));
    assert_eq!(ours.authenticities(), [Unauthenticated; 7]);
    ours.assert_open_is_refused();
}

#[test]
fn files_from_another_session_fail() {
    let fixture = Fixture::small();
    fixture.write("s2", &[1, 1, 4]);
    fixture.put(HEAD, fixture.get("heads/s2.json"));
    assert_eq!(fixture.damage(), Some((7, Problem::HeadInvalid)));
    fixture.put(JOURNAL, fixture.get("sessions/s2/journal.jsonl"));
    fixture.put(PACK, fixture.get("sessions/s2/content.pack"));
    assert_eq!(fixture.damage(), Some((0, Problem::OtherSession)));
    assert!(!fixture.authenticities().contains(&Verified));
}

#[test]
fn a_head_from_another_history_of_the_session_fails() {
    let fixture = Fixture::small();
    let (journal, head) = (fixture.get(JOURNAL), fixture.get(HEAD));
    commit(&mut Writer::open(&fixture.store, ID).unwrap().0, 1);
    let other = fixture.get(HEAD);
    fixture.put(JOURNAL, journal);
    fixture.put(HEAD, head);
    commit(&mut Writer::open(&fixture.store, ID).unwrap().0, 1);
    assert_eq!(fixture.damage(), None);
    fixture.put(HEAD, other);
    assert_eq!(fixture.damage(), Some((7, Problem::HeadMismatch)));
}

#[test]
fn a_changed_or_missing_head_fails() {
    let fixture = Fixture::small();
    let (key, good, journal) =
        (fixture.store.public_key().unwrap(), fixture.get(HEAD), fixture.get(JOURNAL));
    for at in 0..good.len() {
        let mut head = good.clone();
        head[at] ^= 1;
        let found = verify(ID, &key, Some(&head), Cursor::new(&journal), None::<Empty>).unwrap();
        assert_eq!(found.damage.map(|damage| damage.problem), Some(Problem::HeadInvalid));
    }
    fs::remove_file(fixture.path(HEAD)).unwrap();
    assert_eq!(fixture.damage(), Some((7, Problem::HeadMissing)));
    fixture.assert_open_is_refused();
}

#[test]
fn an_endless_line_is_refused() {
    let fixture = Fixture::small();
    fixture.put(JOURNAL, [fixture.get(JOURNAL), vec![b' '; MAX_LINE + 1]].concat());
    assert_eq!(fixture.damage(), Some((7, Problem::Malformed)));
}

#[test]
fn a_newer_format_is_believed_only_when_signed() {
    let fixture = Fixture::empty();
    fixture.write(ID, &[0]);
    let line = fixture.lines(JOURNAL)[0].replace("\"format\":1", "\"format\":2");
    fixture.put(JOURNAL, &line);
    assert_eq!(fixture.damage(), Some((0, Problem::Altered)));

    let seed = hex::decode(fixture.get("keys/signing.key").trim_ascii()).unwrap();
    let signed = line.split_once(",\"sig\"").unwrap().0;
    let message = [b"vouchsafe journal record 1\n", &Hash::of(signed.as_bytes()).0[..]].concat();
    let signature = SigningKey::from_bytes(&seed.try_into().unwrap()).sign(&message).to_bytes();
    fixture.put(JOURNAL, format!("{signed},\"sig\":\"{}\"}}\n", hex::encode(signature)));
    assert!(matches!(fixture.store.verify(ID), Err(Error::NewerFormat(2))));
    assert!(matches!(Writer::open(&fixture.store, ID), Err(Error::NewerFormat(2))));
}

#[test]
fn reading_goes_on_past_damage_and_labels_each_entry() {
    let fixture = Fixture::small();
    let mut lines = fixture.lines(JOURNAL);
    lines[1] = lines[1].replace("note", "nope");
    lines[4] = "garbage\n".into();
    fixture.put(JOURNAL, lines.concat());
    assert_eq!(
        fixture.authenticities(),
        [Unauthenticated, Corrupt, Unauthenticated, Unauthenticated, Corrupt, Verified, Verified]
    );
    let reading = fixture.store.read(ID).unwrap();
    assert_eq!(reading.entries[4].kind, kind::UNREADABLE);
    let damage: Vec<_> = reading.damage.iter().map(Damage::to_string).collect();
    assert_eq!(
        damage,
        ["record 1 was changed after it was written", "record 4 is not a well-formed record"]
    );
}

#[test]
fn after_any_splice_only_original_records_read_as_verified() {
    let fixture = Fixture::small();
    let (good, originals) = (fixture.get(JOURNAL), fixture.lines(JOURNAL));
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    proptest!(config, |(at in 0..good.len(), cut in 0..900usize, from in 0..good.len(), len in 0..900usize)| {
        let mut bad = good.clone();
        bad.splice(at..good.len().min(at + cut), good[from..].iter().copied().take(len));
        fixture.put(JOURNAL, &bad);
        let reading = fixture.store.read(ID).unwrap();
        prop_assert_eq!(reading.damage.is_empty(), bad == good);
        prop_assert_eq!(reading.verification, fixture.store.verify(ID).unwrap());
        for entry in reading.entries.iter().filter(|entry| entry.authenticity == Verified) {
            prop_assert_eq!(entry.hash.to_string(), hash(&originals[entry.seq as usize]));
        }
    });
}
