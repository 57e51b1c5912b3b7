//! Reads what a witness kept, and finds whose journals to set against it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_broker::journal::{HeadLine, Store};

use super::args::Sources;
use super::sources::Opened;
use crate::cli::exit::Failure;
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::audit::{Fleet, Roster, Signer, Testimony};

const START: &[u8] = br#"{"session":""#;
/// A head is never longer.
const MAX_HEAD: usize = 512;
/// A longer line is read in pieces that overlap.
const PIECE: u64 = 1 << 20;

/// Every different head in these files and directories, whatever else they hold.
pub fn heads(paths: &[PathBuf]) -> Result<Vec<HeadLine>, UsageError> {
    let mut heads = Vec::new();
    let mut known = HashSet::new();
    let mut paths = paths.to_vec();
    while let Some(path) = paths.pop() {
        let read = if path.is_dir() {
            listing(&path).map(|more| paths.extend(more))
        } else {
            scan(&path, |head| heads.extend(known.insert(head.text.clone()).then_some(head)))
        };
        read.map_err(|why| UsageError(format!("cannot read {}: {why}", path.display())))?;
    }
    Ok(heads)
}

/// Those who are witnessed can write here, so a link or a FIFO is passed over.
#[expect(clippy::disallowed_methods, reason = "reads a witness's files")]
fn listing(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let kind = entry.file_type()?;
        found.extend((kind.is_file() || kind.is_dir()).then(|| entry.path()));
    }
    Ok(found)
}

#[expect(clippy::disallowed_methods, reason = "reads a witness's files")]
fn scan(path: &Path, mut found: impl FnMut(HeadLine)) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(path)?);
    let mut line = Vec::new();
    while reader.by_ref().take(PIECE).read_until(b'\n', &mut line)? > 0 {
        // A log that is itself JSON has the head in a string.
        let plain = line.replace(br#"\""#, b"\"");
        for rest in plain.find_iter(START).map(|start| &plain[start..]) {
            let end = rest[..rest.len().min(MAX_HEAD)].find_byte(b'}');
            end.and_then(|end| HeadLine::parse(&rest[..=end])).into_iter().for_each(&mut found);
        }
        let kept = if line.ends_with(b"\n") { 0 } else { 2 * MAX_HEAD };
        line.drain(..line.len().saturating_sub(kept));
    }
    Ok(())
}

/// Sets the sessions that were opened against these heads.
pub fn testimony(
    place: &Launch,
    sources: &Sources,
    opened: &Opened,
    mut heads: Vec<HeadLine>,
) -> Result<Testimony, Failure> {
    let is_all =
        sources.sessions.all || opened.fleet.is_some() && sources.sessions.session.is_none();
    heads.retain(|head| is_all || opened.sessions.iter().any(|it| it.id == head.session));
    let signers = match (&opened.fleet, &sources.bundles.key) {
        (Some(bundled), Some(key)) => fleet(bundled, &Roster::load(key)?),
        _ => local(
            &super::sources::local(place, sources)?,
            opened.sessions.iter().map(|it| it.id.clone()).collect(),
        )?,
    };
    Ok(Testimony::of(&heads, signers)?)
}

pub fn local(store: &Store, ids: Vec<String>) -> vouchsafe_broker::journal::Result<Vec<Signer>> {
    let sessions = ids.into_iter().map(|id| (id, store.clone())).collect();
    Ok(vec![Signer {
        keys: vec![store.public_key()?],
        sessions,
        store: Some(store.clone()),
        exported: None,
    }])
}

fn fleet(fleet: &Fleet, roster: &Roster) -> Vec<Signer> {
    let each = fleet.machines.iter().map(|machine| Signer {
        keys: roster.keys_of(&machine.name),
        sessions: machine.sessions.iter().map(|(id, it)| (id.clone(), it.0.clone())).collect(),
        store: None,
        exported: machine.exported(),
    });
    each.collect()
}
