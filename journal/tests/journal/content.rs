use vouchsafe_journal::{ContentError, ContentRef, Erase};

use super::*;

fn piece(fixture: &Fixture, seq: usize) -> ContentRef {
    fixture.entries()[seq].content["text"].clone()
}

#[test]
fn content_is_salted_and_kept_out_of_the_chain() {
    let fixture = Fixture::small();
    assert!(!fixture.lines(JOURNAL).concat().contains("private"));
    assert_ne!(piece(&fixture, 1).commitment, piece(&fixture, 2).commitment);
    assert_eq!(fixture.store.content(ID).unwrap().get(&piece(&fixture, 2)).unwrap(), b"private");
}

#[test]
fn a_record_holds_several_pieces_in_any_order_and_of_any_size() {
    let fixture = Fixture::empty();
    let mut writer = fixture.write(ID, &[0]);
    let (reader, large) = (fixture.store.content(ID).unwrap(), vec![7; 200_000]);
    let pieces: [(&str, &[u8]); 3] = [("z", &large), ("a", b""), ("m", b"\xff\n")];
    let entry = writer.append("note", &json!({}), &pieces).unwrap();
    writer.commit().unwrap();
    for (name, bytes) in pieces {
        assert_eq!(reader.get(&entry.content[name]).unwrap(), bytes);
    }
    assert_eq!(fixture.damage(), None);
}

#[test]
fn a_change_to_any_byte_of_the_pack_is_pinned_on_its_record() {
    let fixture = Fixture::small();
    let good = fixture.get(PACK);
    for at in 0..good.len() {
        let expected = Some((1 + (at / (good.len() / 6)) as u64, Problem::ContentDamaged));
        let mut bad = good.clone();
        bad[at] ^= 1;
        fixture.put(PACK, bad);
        assert_eq!(fixture.damage(), expected);
        fixture.put(PACK, &good[..at]);
        assert_eq!(fixture.damage(), expected);
    }
    fixture.assert_open_is_refused();
    assert_eq!(fixture.authenticities()[5..], [Authenticity::Verified, Authenticity::Corrupt]);
    fs::remove_file(fixture.path(PACK)).unwrap();
    assert_eq!(fixture.damage(), Some((1, Problem::ContentDamaged)));
}

#[test]
fn erasure_destroys_content_and_salt_and_still_verifies() {
    let fixture = Fixture::small();
    let reader = fixture.store.content(ID).unwrap();
    let (mut writer, _) = Writer::open(&fixture.store, ID).unwrap();
    writer
        .erase(Erase::Only(&[piece(&fixture, 2)]), vouchsafe_journal::Eraser::User, "asked")
        .unwrap();
    assert!(matches!(reader.get(&piece(&fixture, 2)), Err(ContentError::Erased)));
    assert!(reader.get(&piece(&fixture, 1)).is_ok() && reader.get(&piece(&fixture, 3)).is_ok());
    assert_eq!(fixture.store.verify(ID).unwrap().erased, 1);

    writer.erase(Erase::All, vouchsafe_journal::Eraser::User, "retention").unwrap();
    assert!(fixture.get(PACK).iter().all(|&byte| byte == 0));
    assert!(matches!(reader.get(&piece(&fixture, 3)), Err(ContentError::Erased)));
    commit(&mut writer, 1);
    drop(writer);
    let found = fixture.store.verify(ID).unwrap();
    assert_eq!((found.erased, found.damage), (6, None));
    assert_eq!(Writer::open(&fixture.store, ID).unwrap().1.len(), 10);

    // The erasure does not reach what was written after it.
    fixture.put(PACK, vec![0; fixture.get(PACK).len()]);
    assert_eq!(fixture.damage(), Some((9, Problem::ContentDamaged)));
}

#[test]
fn an_unsigned_erasure_excuses_nothing() {
    let fixture = Fixture::small();
    let head = fixture.get(HEAD);
    Writer::open(&fixture.store, ID)
        .unwrap()
        .0
        .erase(Erase::All, vouchsafe_journal::Eraser::User, "forged")
        .unwrap();
    let mut lines = fixture.lines(JOURNAL);
    lines[7] = format!("{}}}\n", lines[7].split_once(",\"sig\"").unwrap().0);
    fixture.put(JOURNAL, lines.concat());
    fixture.put(HEAD, head);
    assert_eq!(fixture.damage(), Some((1, Problem::ContentDamaged)));
    let got = fixture.store.content(ID).unwrap().get(&piece(&fixture, 1));
    assert!(matches!(got, Err(ContentError::Damaged)));
    fixture.assert_open_is_refused();
}

#[test]
fn opening_finishes_an_erasure_that_was_cut_short() {
    let fixture = Fixture::small();
    let pack = fixture.get(PACK);
    Writer::open(&fixture.store, ID)
        .unwrap()
        .0
        .erase(Erase::All, vouchsafe_journal::Eraser::User, "asked")
        .unwrap();
    fixture.put(PACK, &pack);
    Writer::open(&fixture.store, ID).unwrap();
    assert_eq!(fixture.get(PACK), vec![0; pack.len()]);
}

#[test]
fn a_reference_outside_the_pack_is_refused() {
    let fixture = Fixture::small();
    let wild = ContentRef { at: u64::MAX, len: u64::MAX, ..piece(&fixture, 1) };
    assert!(matches!(fixture.store.content(ID).unwrap().get(&wild), Err(ContentError::Damaged)));
    let refused = Writer::open(&fixture.store, ID).unwrap().0.erase(
        Erase::Only(&[wild]),
        vouchsafe_journal::Eraser::User,
        "asked",
    );
    assert!(matches!(refused, Err(Error::InvalidRecord(_))));
}
