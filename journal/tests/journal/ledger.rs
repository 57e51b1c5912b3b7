use super::*;

const LEDGER: &str = "ledger/journal.jsonl";
const LEDGER_HEAD: &str = "heads/.ledger.json";

fn with_sessions(ids: &[&str]) -> Fixture {
    let fixture = Fixture::empty();
    for id in ids {
        fixture.write(id, &[1]);
    }
    fixture
}

fn damage(fixture: &Fixture) -> Option<u64> {
    fixture.store.ledger().unwrap().verification.unwrap().damage.map(|damage| damage.seq)
}

#[test]
fn a_deleted_session_shows_even_when_its_id_is_used_again() {
    let fixture = with_sessions(&["c", "a", "b"]);
    let ledger = fixture.store.ledger().unwrap();
    assert_eq!(ledger.sessions, ["c", "a", "b"]);
    assert!(ledger.missing.is_empty() && ledger.unlisted.is_empty());
    assert_eq!(damage(&fixture), None);

    fs::remove_dir_all(fixture.path("sessions/a")).unwrap();
    assert_eq!(fixture.store.ledger().unwrap().missing, ["a"]);
    fixture.write("a", &[1]);
    assert_eq!(fixture.store.ledger().unwrap().missing, ["a"]);
}

#[test]
fn later_sessions_do_not_make_a_damaged_ledger_good() {
    for (dropped, lose_head) in [(2, false), (3, false), (3, true)] {
        let fixture = with_sessions(&["a", "b", "c"]);
        let mut lines = fixture.lines(LEDGER);
        lines.remove(dropped);
        fixture.put(LEDGER, lines.concat());
        if lose_head {
            fs::remove_file(fixture.path(LEDGER_HEAD)).unwrap();
        }
        for id in ["d", "e"] {
            assert_eq!(damage(&fixture), Some(dropped as u64));
            fixture.write(id, &[1]);
        }
        assert_eq!(damage(&fixture), Some(dropped as u64));
        assert!(fixture.store.ledger().unwrap().sessions.ends_with(&["d".into(), "e".into()]));
    }
}

#[test]
fn a_replaced_ledger_leaves_older_sessions_unlisted() {
    let fixture = with_sessions(&["a"]);
    fs::remove_dir_all(fixture.path("ledger")).unwrap();
    fixture.write("b", &[1]);
    assert_eq!(fixture.store.ledger().unwrap().unlisted, ["a"]);
}

#[test]
fn the_ledger_recovers_from_a_torn_write_and_a_lagging_head() {
    let fixture = with_sessions(&["a"]);
    let head = fixture.get(LEDGER_HEAD);
    fixture.write("b", &[1]);
    fixture.put(LEDGER_HEAD, head);
    fixture.put(LEDGER, fixture.lines(LEDGER).concat() + "{\"seq\":3,");
    assert_eq!(damage(&fixture), Some(3));
    fixture.write("c", &[1]);
    assert_eq!(damage(&fixture), None);
    assert_eq!(fixture.store.ledger().unwrap().sessions, ["a", "b", "c"]);
}

#[test]
fn sessions_that_race_on_a_new_store_share_one_key_and_one_ledger() {
    let (fixture, start) = (&Fixture::empty(), &std::sync::Barrier::new(8));
    std::thread::scope(|scope| {
        for n in 0..8 {
            scope.spawn(move || {
                start.wait();
                fixture.write(&format!("s{n}"), &[1]);
            });
        }
    });
    let ledger = fixture.store.ledger().unwrap();
    assert_eq!((ledger.sessions.len(), damage(fixture)), (8, None));
    for id in ledger.sessions {
        assert_eq!(fixture.store.verify(&id).unwrap().damage, None);
    }
}
