//! Verification never panics, and passes nothing but what the key signed.
//!
//! `sample/` is a real session whose private key was thrown away. Each
//! input stands in for its journal, its head and its pack in turn.

use std::io::Cursor;
use std::sync::LazyLock;

use vouchsafe_broker::journal::{PublicKey, verify};

const JOURNAL: &[u8] = include_bytes!("sample/journal.jsonl");
const HEAD: &[u8] = include_bytes!("sample/head.json");
const PACK: &[u8] = include_bytes!("sample/content.pack");
static KEY: LazyLock<PublicKey> =
    LazyLock::new(|| include_str!("sample/public.key").parse().unwrap());

fn passes(journal: &[u8], head: &[u8], pack: &[u8]) -> bool {
    let found = verify("sample", &KEY, Some(head), Cursor::new(journal), Some(Cursor::new(pack)));
    found.unwrap().damage.is_none()
}

/// The first piece of content, with its salt, is erased, so any bytes may stand there.
const ERASED: usize = 32 + 5;

pub fn check(input: &[u8]) {
    assert_eq!(passes(input, HEAD, PACK), input == JOURNAL);
    assert_eq!(passes(JOURNAL, input, PACK), input.trim_ascii_end() == HEAD.trim_ascii_end());
    let keeps_content = input.get(ERASED..PACK.len()) == Some(&PACK[ERASED..]);
    assert_eq!(passes(JOURNAL, HEAD, input), keeps_content);
}
