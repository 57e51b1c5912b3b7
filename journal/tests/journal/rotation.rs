//! Replacing the signing key.

use super::*;

#[test]
fn after_rotation_only_the_new_key_is_trusted() {
    let it = Fixture::small();
    let old = it.store.public_key().unwrap();
    let by_old_key = [JOURNAL, HEAD].map(|name| it.get(name));
    let rotation = it.store.rotate_key().unwrap();
    assert_eq!((rotation.retired_key, rotation.signed), (old, 2));
    assert_ne!(it.store.public_key().unwrap(), old);
    assert_eq!(it.entries().last().unwrap().kind, "key-rotated");
    commit(&mut Writer::open(&it.store, ID).unwrap().0, 1);
    it.write("s2", &[1]);
    let ledger = it.store.ledger().unwrap();
    assert_eq!((it.damage(), ledger.verification.unwrap().damage), (None, None));
    assert_eq!(ledger.sessions, [ID, "s2"]);

    it.put(JOURNAL, &by_old_key[0]);
    it.put(HEAD, &by_old_key[1]);
    assert_eq!(it.damage(), Some((0, Problem::OtherKey)));
    assert_eq!(it.store.clone().trusting(old).verify(ID).unwrap().damage, None);
}

#[test]
fn an_open_session_stops_a_rotation_before_it_starts() {
    let it = Fixture::small();
    let unpublished = Writer::create(&it.store, "s2", &json!({})).unwrap();
    assert!(matches!(it.store.rotate_key(), Err(Error::KeyInUse)));
    assert_eq!(it.damage(), None);
    drop(unpublished);
    it.store.rotate_key().unwrap();
}

#[test]
fn a_damaged_session_is_not_signed_over() {
    let it = Fixture::small();
    let altered = it.lines(JOURNAL).concat().replacen(r#"{"n":2}"#, r#"{"n":7}"#, 1);
    it.put(JOURNAL, &altered);
    assert_eq!(it.store.rotate_key().unwrap().left, [ID]);
    assert_eq!(it.get(JOURNAL), altered.as_bytes());
    assert!(it.damage().is_some());
}

#[test]
fn a_rotation_that_was_cut_short_stops_work_and_can_be_finished() {
    for undone in [&[][..], &[HEAD], &[HEAD, JOURNAL]] {
        let it = Fixture::small();
        let old_key = it.get("keys/signing.key");
        let before: Vec<_> = undone.iter().map(|name| (name, it.get(name))).collect();
        let new = it.store.rotate_key().unwrap().public_key;
        fs::rename(it.path("keys/signing.key"), it.path("keys/next.key")).unwrap();
        fs::write(it.path("keys/signing.key"), old_key).unwrap();
        before.iter().for_each(|(name, bytes)| it.put(name, bytes));

        assert!(matches!(it.store.verify(ID), Err(Error::Rotating)));
        assert!(matches!(Writer::create(&it.store, "s2", &json!({})), Err(Error::Rotating)));
        let finished = it.store.rotate_key().unwrap();
        assert_eq!((finished.public_key, finished.left.len(), it.damage()), (new, 0, None));
    }
}
