//! The passwords in the logs of refs, in either of git's formats. `git pull https://user:password@host/…`
//! writes its whole command line into the log of each ref that it moves.

use std::path::Path;

use bstr::ByteSlice;
use vouchsafe_common::disk;

use super::credentials::{without_credentials, without_passwords};
use super::reftable::MAGIC;
use super::reftable_logs::Table;
use super::roles::GitPath;

/// The directories of a git directory that can hold logs.
pub const DIRECTORIES: [&str; 2] = ["logs", "reftable"];

/// Which of those holds this file, if one does.
pub fn directory_of(file: &Path) -> Option<&Path> {
    let git = GitPath::of(file, &disk::exists)?;
    file.ancestors().find(|dir| DIRECTORIES.iter().any(|name| **dir == git.dir.join(name)))
}

/// The passwords and tokens in the addresses that some text has.
pub fn passwords_in(text: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    without_passwords(text, &mut |secret| found.push(secret.to_vec()));
    found
}

/// Those that transfers left in this log or table.
pub fn credentials_in(log: &[u8]) -> Vec<Vec<u8>> {
    let table = Table::parse(log);
    let mut messages: Vec<_> = match &table {
        Some(table) => table.messages().collect(),
        None => log.lines().filter_map(|line| Some(line.split_once_str("\t")?.1)).collect(),
    };
    messages.retain(|it| ["pull", "fetch", "clone"].iter().any(|verb| it.starts_with_str(verb)));
    messages.into_iter().flat_map(passwords_in).collect()
}

/// A log, a table or git's settings, as commands see it. `None` for a table that cannot be read.
pub fn shown(file: Vec<u8>) -> Option<Vec<u8>> {
    if !file.starts_with(MAGIC) {
        return Some(without_credentials(&file).unwrap_or(file));
    }
    Table::parse(&file)?.edited(|message| {
        let length = message.len() - usize::from(message.ends_with(b"\n"));
        let mut kept = without_passwords(&message[..length], &mut |_| {});
        kept.resize(length, b' ');
        message[..length].copy_from_slice(&kept);
    })
}
