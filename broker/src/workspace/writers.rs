//! Tells which running command wrote a file, before any account says so.
//!
//! A test may write a key and read it back while a job runs. That is no secret of the person's, so it
//! must not stop the job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk;
use vouchsafe_sandbox::write_gate::ledger::Reader;

use super::account::Books;

/// The commands whose accounts are not closed, by the numbers of their guards.
#[derive(Default)]
pub struct Writers(BTreeMap<u64, Writer>);

struct Writer {
    ledger: PathBuf,
    knows_no_secret: bool,
}

/// What a command's ledger says of a file.
enum Part {
    None,
    /// It has begun a change, whose result is not recorded yet.
    Begun,
    /// The file is as it left it.
    Written,
}

impl Writers {
    pub fn add(&mut self, number: u64, books: &Books) {
        let writer = Writer { ledger: books.dir.clone(), knows_no_secret: books.knows_no_secret };
        self.0.insert(number, writer);
    }

    pub fn remove(&mut self, number: u64) {
        self.0.remove(&number);
    }

    /// Whether the command `reader` wrote this file, or one did that has seen no secret. It reads whole
    /// ledgers, so ask it last.
    pub fn wrote(&self, path: &Path, reader: u64) -> bool {
        self.0.iter().any(|(number, writer)| match writer.part_in(path) {
            Part::None => false,
            Part::Written => *number == reader || writer.knows_no_secret,
            // The reader's own gate knows whether the person has written it since, and has said so.
            Part::Begun => *number != reader && writer.knows_no_secret,
        })
    }
}

impl Writer {
    fn part_in(&self, path: &Path) -> Part {
        let mut ledger = Reader::default();
        if ledger.read(&self.ledger, u64::MAX).is_err() {
            return Part::None;
        }
        if ledger.open.contains_key(path) {
            return Part::Begun;
        }
        let mut changes = ledger.changes.iter().filter(|it| it.path == path);
        let is_as_it_left_it = |now: disk::Stat| {
            changes.next_back().and_then(|it| it.after).is_some_and(|it| it.is_unchanged(&now))
        };
        if disk::stat(path).is_some_and(is_as_it_left_it) { Part::Written } else { Part::None }
    }
}
