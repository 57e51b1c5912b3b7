use std::process::Command;

use vouchsafe_journal::kind;

use super::*;

/// Two committed records, and the head as it was before a further batch of two.
fn before_the_head_moved() -> (Fixture, usize, Vec<u8>) {
    let fixture = Fixture::empty();
    let mut writer = fixture.write(ID, &[1]);
    let (committed, head) = (fixture.get(JOURNAL).len(), fixture.get(HEAD));
    commit(&mut writer, 2);
    fixture.put(HEAD, &head);
    (fixture, committed, head)
}

#[test]
fn a_batch_torn_at_any_byte_is_set_aside_and_recorded() {
    let (fixture, committed, head) = before_the_head_moved();
    let whole = fixture.get(JOURNAL);
    for cut in committed + 1..whole.len() {
        fixture.put(JOURNAL, &whole[..cut]);
        fixture.put(HEAD, &head);
        assert_eq!(fixture.damage(), Some((2, Problem::UnsignedTail)), "cut at {cut}");

        let (_, entries) = Writer::open(&fixture.store, ID).unwrap();
        let kinds: Vec<_> = entries.iter().map(|entry| entry.kind.as_str()).collect();
        assert_eq!(kinds, [kind::SESSION, "note", kind::RECOVERED]);
        let body: serde_json::Value = entries[2].body().unwrap();
        let aside = format!("sessions/s1/{}", body["file"].as_str().unwrap());
        assert_eq!(fixture.get(&aside), whole[committed..cut]);
        assert_eq!(body["bytes"], cut - committed);
        assert_eq!(fixture.damage(), None);
        fs::remove_file(fixture.path(&aside)).unwrap();
    }
}

#[test]
fn a_signed_batch_past_a_lagging_head_is_kept() {
    let (fixture, ..) = before_the_head_moved();
    assert_eq!(fixture.damage(), None);
    assert_eq!(Writer::open(&fixture.store, ID).unwrap().1.len(), 4);
}

#[test]
fn a_changed_batch_past_a_lagging_head_is_not_set_aside() {
    let (fixture, ..) = before_the_head_moved();
    fixture.put(JOURNAL, fixture.lines(JOURNAL).concat().replace("\"n\":1", "\"n\":2"));
    assert_eq!(fixture.damage(), Some((2, Problem::BadSignature)));
    fixture.assert_open_is_refused();
}

#[test]
fn content_left_without_a_record_does_not_disturb_later_content() {
    let (fixture, committed, _) = before_the_head_moved();
    fixture.put(JOURNAL, &fixture.get(JOURNAL)[..committed]);
    commit(&mut Writer::open(&fixture.store, ID).unwrap().0, 1);
    assert_eq!(fixture.damage(), None);
    assert_eq!(fixture.entries().len(), 3);
}

#[test]
fn a_recovery_cut_short_is_recorded_by_the_next() {
    let fixture = Fixture::small();
    fs::write(fixture.path("sessions/s1/set-aside.7"), "{\"seq\":7").unwrap();
    assert_eq!(Writer::open(&fixture.store, ID).unwrap().1[7].kind, kind::RECOVERED);
    assert_eq!(Writer::open(&fixture.store, ID).unwrap().1.len(), 8);
}

/// Runs itself again under a limit on file size, so that a write really fails part way.
#[test]
fn a_failed_write_is_cut_back_and_ends_the_writer() {
    const STATE: &str = "JOURNAL_TEST_STATE";
    if let Some(state) = std::env::var_os(STATE) {
        let (store, big) = (Store::new(state.into()), "x".repeat(100_000));
        for (body, content) in [(big.as_str(), ""), ("", big.as_str())] {
            let (mut writer, _) = Writer::open(&store, ID).unwrap();
            writer.append("big", &json!({"body": body}), &[("text", content.as_bytes())]).unwrap();
            assert!(matches!(writer.commit(), Err(Error::Io { .. })));
            assert!(matches!(writer.append("note", &json!({}), &[]), Err(Error::Poisoned)));
            assert!(matches!(writer.commit(), Err(Error::Poisoned)));
            assert_eq!(writer.head().unwrap().seq, 6);
        }
        return;
    }
    let fixture = Fixture::small();
    let before = fixture.get(JOURNAL);
    let child = Command::new("sh")
        .args(["-c", "trap '' XFSZ; ulimit -f 32; exec \"$0\" a_failed_write_is_cut_back"])
        .arg(std::env::current_exe().unwrap())
        .env(STATE, fixture.path(""))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    assert_eq!(fixture.get(JOURNAL), before);
    assert_eq!(fixture.damage(), None);
}
