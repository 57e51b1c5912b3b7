//! Makes the vectors. Each verdict is stated here, and never asked of a verifier.

use std::fs;
use std::path::Path;

use ed25519_dalek::{Signer, SigningKey};
use serde_json::json;
use vouchsafe_journal::Problem::{self, *};
use vouchsafe_journal::{Damage, Erase, Hash, Writer};

use super::{INDEX, Vector};
use crate::{Fixture, HEAD, ID, JOURNAL, PACK};

/// It signs nothing but these vectors.
const SEED: [u8; 32] = [7; 32];
const SEAL: usize = 138;
/// The order of the Ed25519 group, low byte first.
const ORDER: &str = "edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010";

#[derive(Clone)]
struct Session {
    id: &'static str,
    key: String,
    /// With their newlines.
    lines: Vec<String>,
    head: Option<String>,
    pack: Option<Vec<u8>>,
}

type Sign = fn(&[u8]) -> [u8; 64];

fn honestly(message: &[u8]) -> [u8; 64] {
    SigningKey::from_bytes(&SEED).sign(message).to_bytes()
}

/// The same signature with the group's order added to `S`. A lax verifier accepts it.
fn with_large_s(message: &[u8]) -> [u8; 64] {
    let (mut signature, mut carry) = (honestly(message), 0);
    for (byte, added) in signature[32..].iter_mut().zip(hex::decode(ORDER).unwrap()) {
        let sum = u16::from(*byte) + u16::from(added) + carry;
        (*byte, carry) = (sum as u8, sum >> 8);
    }
    signature
}

/// `R` is the base point and `S` is 1. A lax verifier accepts it from the neutral point as a key.
fn with_no_secret(_: &[u8]) -> [u8; 64] {
    let text = format!("58{}01{}", "66".repeat(31), "00".repeat(31));
    hex::decode(text).unwrap().try_into().unwrap()
}

fn sealed(start: &str, what: &str, sign: Sign) -> String {
    let domain = format!("vouchsafe journal {what} 1\n");
    let signature = sign(&[domain.as_bytes(), &Hash::of(start.as_bytes()).0].concat());
    format!("{start},\"sig\":\"{}\"}}\n", hex::encode(signature))
}

impl Session {
    /// Five records in the batches 0–1, 2 and 3–4, each but the first with content; then `more`.
    fn written(more: impl FnOnce(&Fixture)) -> Self {
        let fixture = Fixture::empty();
        fixture.store.import_key(&hex::encode(SEED)).unwrap();
        fixture.write(ID, &[1, 1, 2]);
        more(&fixture);
        let key = fixture.store.public_key().unwrap().to_string();
        let (head, pack) = (fixture.lines(HEAD).pop(), Some(fixture.get(PACK)));
        Self { id: ID, key, lines: fixture.lines(JOURNAL), head, pack }
    }

    fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut copy = self.clone();
        change(&mut copy);
        copy
    }

    fn edited(&self, seq: usize, from: &str, to: &str) -> Self {
        assert!(self.lines[seq].contains(from), "{from}");
        self.with(|it| it.lines[seq] = it.lines[seq].replacen(from, to, 1))
    }

    fn hash(&self, seq: usize) -> String {
        Hash::of(self.lines[seq].trim_end().as_bytes()).to_string()
    }

    /// With good links, and with new signatures if there is a way to `sign`.
    fn relinked(mut self, sign: Option<Sign>) -> Self {
        for seq in 1..self.lines.len() {
            let (prev, line) = (self.hash(seq - 1), &mut self.lines[seq]);
            let at = line.find("\"prev\"").unwrap() + 7;
            let at = at + line[at..].find('"').unwrap() + 1;
            line.replace_range(at..at + 64, &prev);
            if let Some(sign) = sign.filter(|_| line.contains("\"sig\"")) {
                *line = sealed(&line[..line.len() - 1 - SEAL], "record", sign);
            }
        }
        self
    }

    fn headed(self, seq: usize, sign: Sign) -> Self {
        let (hash, prev) = (self.hash(seq), self.hash(seq - 1));
        let start = format!(r#"{{"session":"{ID}","seq":{seq},"hash":"{hash}","prev":"{prev}""#);
        Self { head: Some(format!("{:511}\n", sealed(&start, "head", sign).trim_end())), ..self }
    }

    /// Changed by the key's holder, so that only the change itself can be wrong.
    fn rewritten(&self, seq: usize, from: &str, to: &str) -> Self {
        let last = self.lines.len() - 1;
        self.edited(seq, from, to).relinked(Some(honestly)).headed(last, honestly)
    }
}

/// A name, the files, how many records are vouched for, and the first bad record.
type Case = (&'static str, Session, u64, Option<(u64, Problem)>);

#[rustfmt::skip]
fn cases() -> Vec<Case> {
    let good = Session::written(|_| {});
    let erased = Session::written(|it| {
        let (mut writer, entries) = Writer::open(&it.store, ID).unwrap();
        writer.erase(Erase::Only(&[entries[2].content["text"].clone()]), vouchsafe_journal::Eraser::User, "asked").unwrap();
    });
    let recovered = Session::written(|it| {
        it.put(JOURNAL, it.lines(JOURNAL).concat() + "{\"seq\":5,\"pr");
        Writer::open(&it.store, ID).unwrap();
    });
    let rotated = Session::written(|it| drop(it.store.rotate_key().unwrap()));
    let lagging = good.clone().headed(2, honestly);
    let last = |sign: Sign| lagging.with(|it| {
        it.lines[4] = sealed(&it.lines[4][..it.lines[4].len() - 1 - SEAL], "record", sign);
    });
    let neutral_key = good.with(|it| it.key = format!("01{}", "00".repeat(31)));
    let signature = &good.lines[4][good.lines[4].len() - 131..];
    let piece = |seq: usize| {
        let record: serde_json::Value = serde_json::from_str(&good.lines[seq]).unwrap();
        record["content"]["text"].clone()
    };
    let with_piece = |name, seq| format!("\"content\":{{\"{name}\":{},", piece(seq));
    let cut = |bytes| move |it: &mut Session| {
        let line = it.lines.last_mut().unwrap();
        line.truncate(line.len() - bytes);
    };
    vec![
        ("good", good.clone(), 5, None),
        ("no-pack", good.with(|it| it.pack = None), 5, None),
        ("erased", erased.clone(), 6, None),
        ("recovered-tail", recovered, 6, None),
        ("rotated-key", rotated.clone(), 6, None),
        ("lagging-head", lagging.clone(), 5, None),
        ("spare-pack-bytes", good.with(|it| it.pack.as_mut().unwrap().extend(b"crash")), 5, None),
        ("spaces-and-escapes", good.rewritten(3, ":\"note\",", ": \"n\\u006fte\" , "), 5, None),
        ("empty", good.with(|it| it.lines.clear()), 0, Some((0, Truncated))),
        ("not-json", good.with(|it| it.lines[3] = "nonsense\n".into()), 3, Some((3, Malformed))),
        ("duplicate-member", good.rewritten(3, "\"body\"", "\"kind\":\"other\",\"body\""), 3, Some((3, Malformed))),
        ("duplicate-content-name", good.rewritten(3, "\"content\":{", &with_piece("text", 3)), 3, Some((3, Malformed))),
        ("unknown-member", good.rewritten(3, "\"body\"", "\"extra\":1,\"body\""), 3, Some((3, Malformed))),
        ("bad-time", good.rewritten(3, "\"time\":\"", "\"time\":\"noon "), 3, Some((3, Malformed))),
        ("capital-signature", lagging.edited(4, signature, &signature.to_uppercase()), 3, Some((4, Malformed))),
        ("crlf", good.with(|it| it.lines.iter_mut().for_each(|it| *it = it.replace('\n', "\r\n"))), 0, Some((1, Malformed))),
        ("dropped-record", good.with(|it| drop(it.lines.remove(2))), 2, Some((2, OutOfOrder))),
        ("other-session", good.with(|it| it.id = "s2"), 0, Some((0, OtherSession))),
        ("altered", good.edited(3, "note", "nope"), 3, Some((3, Altered))),
        ("altered-last", good.edited(4, "note", "nope"), 4, Some((4, Altered))),
        ("altered-and-relinked", good.edited(3, "note", "nope").relinked(None), 3, Some((3, BadSignature))),
        ("non-canonical-signature", last(with_large_s), 3, Some((3, BadSignature))),
        ("non-canonical-signature-under-head", last(with_large_s).headed(4, honestly), 5, Some((4, BadSignature))),
        ("small-order-key", neutral_key.relinked(Some(with_no_secret)).headed(4, with_no_secret), 0, Some((0, OtherKey))),
        ("other-key", good.with(|it| it.key.clone_from(&rotated.key)), 0, Some((0, OtherKey))),
        ("retired-key", rotated.with(|it| it.key.clone_from(&good.key)), 5, Some((5, Altered))),
        ("head-missing", good.with(|it| it.head = None), 5, Some((5, HeadMissing))),
        ("head-non-canonical", good.clone().headed(4, with_large_s), 5, Some((5, HeadInvalid))),
        ("head-mismatch", good.rewritten(3, "note", "nope").with(|it| it.head.clone_from(&good.head)), 5, Some((4, HeadMismatch))),
        ("truncated", good.with(|it| it.lines.truncate(3)), 3, Some((3, Truncated))),
        ("unsigned-tail", lagging.with(|it| it.lines.truncate(4)), 3, Some((3, UnsignedTail))),
        ("torn-tail", lagging.with(cut(1)), 3, Some((3, UnsignedTail))),
        ("content-changed", good.with(|it| it.pack.as_mut().unwrap()[75] ^= 1), 5, Some((2, ContentDamaged))),
        ("content-overlaps", good.rewritten(3, "\"content\":{", &with_piece("again", 2)), 5, Some((3, ContentDamaged))),
        ("erased-with-no-record", good.with(|it| it.pack.as_mut().unwrap()[39..78].fill(0)), 5, Some((2, ContentDamaged))),
        ("erased-one-byte-short", erased.rewritten(5, "\"end\":78", "\"end\":77"), 6, Some((2, ContentDamaged))),
    ]
}

pub fn all(root: &Path) {
    let mut index = String::new();
    for (name, Session { id, key, lines, head, pack }, records, damage) in cases() {
        let damage = json!(damage.map(|(seq, problem)| Damage { seq, problem }));
        let (name, session, good) = (name.into(), id.into(), damage.is_null());
        let vector = Vector { name, good, records, damage, session, public_key: key };
        fs::create_dir_all(root.join(&vector.name)).unwrap();
        let contents = [Some(lines.concat().into_bytes()), head.map(String::into_bytes), pack];
        for (path, bytes) in vector.files(root).iter().zip(contents) {
            bytes.into_iter().for_each(|bytes| fs::write(path, bytes).unwrap());
        }
        index += &(serde_json::to_string(&vector).unwrap() + "\n");
    }
    fs::write(root.join(INDEX), index).unwrap();
}
