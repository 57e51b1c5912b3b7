//! Bundles, whole and hostile.

use std::io::Read;

use vouchsafe_journal::{Bundle, Contents};

use super::*;

type Entries = Vec<(String, tar::EntryType, Vec<u8>)>;

fn packed(it: &Fixture, contents: Contents) -> Vec<u8> {
    let mut bytes = Vec::new();
    it.store.bundle(&[ID.to_owned()], contents, &mut bytes).unwrap();
    bytes
}

/// Whether it verifies, or why it is refused. Nothing may appear beside the folder that it is given.
fn verdict(it: &Fixture, bytes: &[u8]) -> Result<bool, String> {
    let place = TempDir::new().unwrap();
    let file = place.path().join("sent.tar");
    fs::write(&file, bytes).unwrap();
    let key = it.store.public_key().unwrap();
    let bundle = Bundle::unpack(&file, &[key], place.path().join("into"));
    for entry in fs::read_dir(place.path()).unwrap() {
        assert!(["sent.tar", "into"].contains(&entry.unwrap().file_name().to_str().unwrap()));
    }
    let bundle = bundle.map_err(|error| error.to_string())?;
    let ledger = bundle.ledger().unwrap().verification.is_some_and(|it| it.damage.is_none());
    Ok(ledger && bundle.verify(ID).unwrap().damage.is_none())
}

fn repacked(bytes: &[u8], change: impl FnOnce(&mut Entries)) -> Vec<u8> {
    let read = |entry: std::io::Result<tar::Entry<'_, &[u8]>>| {
        let (mut entry, mut data) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut data).unwrap();
        (entry.path().unwrap().display().to_string(), tar::EntryType::Regular, data)
    };
    let mut entries = tar::Archive::new(bytes).entries().unwrap().map(read).collect();
    change(&mut entries);
    let mut archive = tar::Builder::new(Vec::new());
    for (name, kind, data) in entries {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(data.len() as u64);
        header.set_cksum();
        archive.append(&header, data.as_slice()).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn a_bundle_verifies_with_or_without_content_while_its_session_is_open() {
    let it = Fixture::empty();
    let mut open = it.write(ID, &[2, 1]);
    open.append("note", &json!({}), &[]).unwrap();
    for (contents, holds) in [(Contents::Included, true), (Contents::LeftOut, false)] {
        let bytes = packed(&it, contents);
        assert_eq!(verdict(&it, &bytes), Ok(true));
        assert_eq!(bytes.windows(7).any(|it| it == b"private"), holds);
    }
}

#[test]
fn another_key_is_refused() {
    let bytes = packed(&Fixture::small(), Contents::Included);
    assert!(verdict(&Fixture::small(), &bytes).unwrap_err().contains("not trusted"));
}

#[test]
fn no_change_to_any_entry_passes() {
    let it = Fixture::small();
    let bytes = packed(&it, Contents::Included);
    assert_eq!(verdict(&it, &repacked(&bytes, |all| assert_eq!(all.len(), 6))), Ok(true));
    for at in 0..6 {
        let changes: [&dyn Fn(&mut Entries); 7] = [
            &|all| all[at].2[40] ^= 1,
            &|all| drop(all.remove(at)),
            &|all| all.push(all[at].clone()),
            &|all| all[at].2.push(b'\n'),
            &|all| all[at].0.insert_str(0, "../"),
            &|all| all.insert(at + 1, ("../escaped".into(), tar::EntryType::Regular, vec![1])),
            &|all| (all[at].1, all[at].2) = (tar::EntryType::Symlink, Vec::new()),
        ];
        for (kind, change) in changes.iter().enumerate() {
            assert_ne!(verdict(&it, &repacked(&bytes, change)), Ok(true), "{kind} at {at}");
        }
    }
}

#[test]
fn a_cut_empty_or_oversized_file_is_refused() {
    let it = Fixture::small();
    let bytes = packed(&it, Contents::Included);
    for length in (0..bytes.len() - 1536).step_by(211) {
        assert!(verdict(&it, &bytes[..length]).unwrap_err().contains("refused"), "{length}");
    }
    let huge = it.dir.path().join("huge.tar");
    fs::File::create(&huge).unwrap().set_len(vouchsafe_journal::MAX_BUNDLE + 1).unwrap();
    let refusal = Bundle::unpack(&huge, &[], it.path("into")).unwrap_err();
    assert!(refusal.to_string().contains("over 8 GiB"));
}
