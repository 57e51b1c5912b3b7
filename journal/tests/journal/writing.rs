use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use vouchsafe_journal::{Erase, MAX_LINE, kind};

use super::*;

#[test]
fn what_is_committed_comes_back_and_what_is_not_does_not() {
    let fixture = Fixture::empty();
    let mut writer = fixture.write(ID, &[2]);
    writer.append("lost", &json!({}), &[]).unwrap();
    let head = writer.head();
    drop(writer);

    let (writer, entries) = Writer::open(&fixture.store, ID).unwrap();
    let key = fixture.store.public_key().unwrap();
    assert_eq!(
        entries[0].body::<Value>().unwrap(),
        json!({"format": 1, "session": ID, "publicKey": key, "user": "test"})
    );
    assert_eq!(entries[2].body::<Value>().unwrap(), json!({"n": 1}));
    assert_eq!(writer.head(), head);
    assert_eq!(
        json!(fixture.store.verify(ID).unwrap()),
        json!({"records": 3, "head": {"seq": 2, "hash": entries[2].hash}, "publicKey": key,
               "erased": 0, "damage": null})
    );
}

#[test]
fn a_session_exists_from_its_first_commit() {
    let fixture = Fixture::empty();
    let writer = fixture.write(ID, &[]);
    assert!(matches!(fixture.store.verify(ID), Err(Error::NotFound(_))));
    assert!(matches!(Writer::create(&fixture.store, ID, &()), Err(Error::Exists(_))));
    assert!(fixture.store.sessions().unwrap().is_empty());
    drop(writer);
    assert_eq!(fs::read_dir(fixture.path("sessions")).unwrap().count(), 0);
    fixture.write(ID, &[0]);
    assert_eq!(fixture.store.sessions().unwrap(), [ID]);
    assert!(matches!(Writer::create(&fixture.store, ID, &()), Err(Error::Exists(_))));
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_gone() {
    let fixture = Fixture::empty();
    let first = fixture.write(ID, &[1]);
    assert!(matches!(Writer::open(&fixture.store, ID), Err(Error::Locked(_))));
    drop(first);
    let _second = Writer::open(&fixture.store, ID).unwrap();
    assert!(matches!(Writer::open(&fixture.store, ID), Err(Error::Locked(_))));
}

#[test]
fn a_commit_in_flight_is_not_damage_but_the_same_bytes_at_rest_are() {
    let fixture = Fixture::empty();
    let _writer = fixture.write(ID, &[1]);
    fixture.put(JOURNAL, fixture.lines(JOURNAL).concat() + "{\"seq\":2,");
    let committing = fs::File::open(fixture.path(JOURNAL)).unwrap();
    committing.lock().unwrap();
    assert_eq!(fixture.damage(), None);
    committing.unlock().unwrap();
    assert_eq!(fixture.damage(), Some((2, Problem::UnsignedTail)));
}

#[test]
fn readers_see_no_damage_beside_a_busy_writer() {
    let fixture = Fixture::empty();
    let mut writer = fixture.write(ID, &[1]);
    std::thread::scope(|scope| {
        let busy = scope.spawn(move || {
            for round in 1..=150 {
                commit(&mut writer, 12);
                if round % 50 == 0 {
                    writer.erase(Erase::All, vouchsafe_journal::Eraser::User, "test").unwrap();
                }
            }
        });
        while !busy.is_finished() {
            assert_eq!(fixture.damage(), None);
            assert_eq!(fixture.store.read(ID).unwrap().damage, []);
        }
    });
    assert_eq!(fixture.store.verify(ID).unwrap().records, 2 + 150 * 12 + 3);
}

#[test]
fn a_journal_cut_or_replaced_under_its_writer_stops_it() {
    for replace in [false, true] {
        let fixture = Fixture::empty();
        let mut writer = fixture.write(ID, &[1]);
        if replace {
            fs::copy(fixture.path(JOURNAL), fixture.path("copy")).unwrap();
            fs::rename(fixture.path("copy"), fixture.path(JOURNAL)).unwrap();
        } else {
            fixture.put(JOURNAL, "");
        }
        writer.append("note", &json!({}), &[]).unwrap();
        assert!(matches!(writer.commit(), Err(Error::Disturbed(_))));
    }
}

#[test]
fn a_refused_record_leaves_the_writer_usable() {
    let fixture = Fixture::empty();
    let mut writer = fixture.write(ID, &[1]);
    let two_lines = serde_json::value::RawValue::from_string("{\n}".into()).unwrap();
    for refused in [
        writer.append(kind::ERASED, &json!({}), &[]),
        writer.append("note", &[1], &[]),
        writer.append("note", &two_lines, &[]),
        writer.append("note", &json!({}), &[("a", b"1"), ("a", b"2")]),
        writer.append("note", &json!({"x": "x".repeat(MAX_LINE)}), &[("a", b"1")]),
    ] {
        assert!(matches!(refused, Err(Error::InvalidRecord(_))));
    }
    commit(&mut writer, 1);
    assert_eq!((fixture.damage(), fixture.entries().len()), (None, 3));
    let repeated = Writer::create(&fixture.store, "s2", &json!({"session": "s3"}));
    assert!(matches!(repeated, Err(Error::InvalidRecord(_))));
}

#[test]
fn an_id_cannot_name_another_place() {
    let store = Fixture::small().store;
    for id in ["", ".", "..", "../s1", "a/b", ".ledger", "a\0", "é", &"a".repeat(129)] {
        assert!(matches!(Writer::create(&store, id, &()), Err(Error::InvalidId(_))), "{id:?}");
        assert!(matches!(store.read(id), Err(Error::InvalidId(_))), "{id:?}");
    }
}

#[test]
fn everything_is_private_to_its_owner() {
    let fixture = Fixture::small();
    let mut pending = vec![fixture.path("")];
    while let Some(path) = pending.pop() {
        let mode = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
        pending.extend(fs::read_dir(path).into_iter().flatten().map(|item| item.unwrap().path()));
    }
}

#[test]
fn only_creating_a_session_makes_a_key() {
    let fresh = Fixture::empty();
    assert!(fresh.store.sessions().unwrap().is_empty());
    assert!(fresh.store.ledger().unwrap().verification.is_none());
    assert!(!fresh.path("").exists());

    let fixture = Fixture::small();
    fs::remove_dir_all(fixture.path("keys")).unwrap();
    assert!(matches!(fixture.store.verify(ID), Err(Error::Key(_))));
    assert!(matches!(Writer::open(&fixture.store, ID), Err(Error::Key(_))));
    assert!(!fixture.path("keys").exists());
}

#[test]
fn asking_whether_a_session_is_open_keeps_no_writer_out() {
    let fixture = Fixture::small();
    let is_open = || fixture.store.glance(ID).unwrap().is_open();
    assert!(!is_open());
    let asking = fs::File::open(fixture.path(PACK)).unwrap();
    asking.lock_shared().unwrap();
    let _writer = std::thread::scope(|scope| {
        let opening = scope.spawn(|| Writer::open(&fixture.store, ID));
        std::thread::sleep(std::time::Duration::from_millis(20));
        asking.unlock().unwrap();
        opening.join().unwrap().unwrap()
    });
    assert!(is_open());
    assert!(matches!(Writer::open(&fixture.store, ID), Err(Error::Locked(_))));
}
