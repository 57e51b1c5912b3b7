//! Reads git's index.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use bstr::ByteSlice;
use gix_index::entry::{Flags, Stage};
use gix_index::hash::Kind as Hash;
use gix_index::{Entry, State, decode};
use itertools::Itertools;
use vouchsafe_common::disk;

const MAX_INDEX: u64 = 512 << 20;
const MAX_PATH_BYTES: usize = 512 << 20;
/// Where the header has these two numbers.
const VERSION_AT: usize = 4;
const COUNT_AT: usize = 8;

/// `None` for a file that is missing, damaged or too large.
pub fn load(file: &Path, hash: Hash) -> Option<State> {
    parse_whole(disk::read(file, MAX_INDEX).ok()?, file, hash)
}

/// Loads two indexes for a comparison. Entries that are the same in both may be left out, since
/// decoding them would take as long as git's own work.
pub fn load_pair(old: &Path, new: &Path, hash: Hash) -> Option<(State, State)> {
    let mut one = disk::read(old, MAX_INDEX).ok()?;
    let mut other = disk::read(new, MAX_INDEX).ok()?;
    if let Some((left, right)) = plain_entries(&one, hash).zip(plain_entries(&other, hash)) {
        let pairs = left.into_iter().merge_join_by(right, |left, right| left.path.cmp(right.path));
        let (left, right): (Vec<_>, Vec<_>) = pairs
            .map(|pair| pair.map_any(|it| it.bytes, |it| it.bytes).left_and_right())
            .filter(|(left, right)| left != right)
            .unzip();
        one = with_entries(&one, left.into_iter().flatten().collect());
        other = with_entries(&other, right.into_iter().flatten().collect());
    }
    parse_whole(one, old, hash).zip(parse_whole(other, new, hash))
}

/// The bytes of an index in which git skips each file that the working tree at `top` lacks.
pub fn without_missing(mut index: State, top: &Path) -> io::Result<Vec<u8>> {
    for (entry, path) in index.entries_mut_with_paths() {
        if !disk::exists(&top.join(path.to_path_lossy())) {
            entry.flags |= Flags::SKIP_WORKTREE | Flags::EXTENDED;
        }
    }
    let mut bytes = Vec::new();
    let written = gix_index::File::from_state(index, "").write_to(&mut bytes, Default::default());
    written.map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// An entry as the file has it.
struct RawEntry<'a> {
    bytes: &'a [u8],
    /// In version 4, only what it adds to the one before.
    path: &'a [u8],
}

/// `None` if an entry does not stand by itself, as in version 4 or a split index.
fn plain_entries(bytes: &[u8], hash: Hash) -> Option<Vec<RawEntry<'_>>> {
    let mut entries = Vec::new();
    let end = walk_entries(bytes, hash.len_in_bytes(), |it| entries.push(it))?;
    let is_split = extension_among(&bytes[end..], b"link").is_some();
    (number_at(bytes, VERSION_AT)? != 4 && !is_split).then_some(entries)
}

/// An index of the same version as `like`.
fn with_entries(like: &[u8], entries: Vec<&[u8]>) -> Vec<u8> {
    [&like[..COUNT_AT], &(entries.len() as u32).to_be_bytes(), &entries.concat()].concat()
}

/// The entry that an index has the working tree hold at a path. One in conflict need not be there.
pub fn checked_out<'a>(index: &'a State, path: &Path) -> Option<&'a Entry> {
    let name = path.as_os_str().as_encoded_bytes().as_bstr();
    let entry = index.entry_by_path_and_stage(name, Stage::Unconflicted)?;
    (!entry.flags.contains(Flags::SKIP_WORKTREE)).then_some(entry)
}

/// Whether both would make the same commit. `git status` writes an index that differs only in times.
pub fn stage_the_same(one: impl Read, other: &Path, hash: Hash) -> bool {
    let one = read(one).and_then(|it| parse_whole(it, other, hash));
    one.zip(load(other, hash)).is_some_and(|(one, other)| staged(&one).eq(staged(&other)))
}

/// All that an index has but the files' sizes and times.
fn staged(index: &State) -> impl Iterator<Item = impl PartialEq> {
    index.entries().iter().map(|it| (it.path(index), it.id, it.mode, it.flags))
}

/// The objects that git needs for the index `earlier`, and not for the one that is now in `file`.
pub fn objects_dropped(earlier: impl Read, file: &Path, hash: Hash) -> HashSet<String> {
    let needed_by = |bytes: Option<Vec<u8>>| {
        let bytes = bytes.unwrap_or_default();
        let mut ids = cached_trees(extension(&bytes, b"TREE", hash).unwrap_or_default(), hash);
        if let Some(index) = parse_whole(bytes, file, hash) {
            // A partial clone lacks what is not checked out.
            let needed = index.entries().iter().filter(|it| {
                !it.mode.is_submodule()
                    && !it.flags.intersects(Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD)
            });
            ids.extend(needed.map(|it| it.id.to_string()));
        }
        ids
    };
    &needed_by(read(earlier)) - &needed_by(disk::read(file, MAX_INDEX).ok())
}

/// The library reads these by recursion, which a hostile index could take to any depth.
fn cached_trees(mut rest: &[u8], hash: Hash) -> HashSet<String> {
    let mut ids = HashSet::new();
    while let Some((counts, tail)) =
        rest.split_once_str("\0").and_then(|it| it.1.split_once_str("\n"))
    {
        let length = if counts.starts_with(b"-") { 0 } else { hash.len_in_bytes() };
        let Some((id, tail)) = tail.split_at_checked(length) else { break };
        ids.extend((!id.is_empty()).then(|| hex::encode(id)));
        rest = tail;
    }
    ids
}

fn read(file: impl Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_INDEX).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// `file` is the index's own, or another in its directory.
fn parse_whole(bytes: Vec<u8>, file: &Path, hash: Hash) -> Option<State> {
    let link = extension(&bytes, b"link", hash).map(<[u8]>::to_vec);
    let own = parse(bytes, hash)?;
    let Some(link) = link else { return Some(own) };
    let (id, bitmaps) = link.split_at_checked(hash.len_in_bytes())?;
    if id.iter().all(|it| *it == 0) {
        return Some(own);
    }
    let shared = file.with_file_name(format!("sharedindex.{}", hex::encode(id)));
    join(parse(disk::read(&shared, MAX_INDEX).ok()?, hash)?, &own, bitmaps)
}

/// A split index has only its changes to a shared one. Its first entries, which have no names, replace
/// those that the second of its bitmaps marks. The first marks those that are gone.
///
/// The library can do this too, but would read both files without the limits that hold here.
fn join(mut whole: State, own: &State, bitmaps: &[u8]) -> Option<State> {
    let mut changes = own.entries().iter();
    if !bitmaps.is_empty() {
        let (removed, rest) = gix_bitmap::ewah::decode(bitmaps).ok()?;
        let (replaced, _) = gix_bitmap::ewah::decode(rest).ok()?;
        replaced.for_each_set_bit(|at| {
            let entry = whole.entries_mut().get_mut(at)?;
            let change = changes.next()?;
            entry.stat = change.stat;
            entry.id = change.id;
            entry.flags = change.flags;
            entry.mode = change.mode;
            Some(())
        })?;
        removed.for_each_set_bit(|at| {
            whole.entries_mut().get_mut(at)?.flags.insert(Flags::REMOVE);
            Some(())
        })?;
    }
    // One that is added takes the place of any that has its name.
    let added: HashSet<_> = changes.clone().map(|it| (it.path(own), it.stage_raw())).collect();
    whole.remove_entries(|_, path, it| {
        it.flags.contains(Flags::REMOVE) || added.contains(&(path, it.stage_raw()))
    });
    for entry in changes {
        whole.dangerously_push_entry(
            entry.stat,
            entry.id,
            entry.flags,
            entry.mode,
            entry.path(own),
        );
    }
    whole.sort_entries();
    Some(whole)
}

fn extension<'a>(bytes: &'a [u8], name: &[u8; 4], hash: Hash) -> Option<&'a [u8]> {
    extension_among(bytes.get(end_of_entries(bytes, hash)?..)?, name)
}

fn extension_among<'a>(mut rest: &'a [u8], name: &[u8; 4]) -> Option<&'a [u8]> {
    loop {
        let (found, tail) = rest.split_first_chunk::<4>()?;
        let (length, tail) = tail.split_first_chunk::<4>()?;
        let (data, tail) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        if found == name {
            return Some(data);
        }
        rest = tail;
    }
}

fn parse(mut bytes: Vec<u8>, hash: Hash) -> Option<State> {
    // The extensions are of no use here, and an all-zero checksum means "not computed".
    bytes.truncate(end_of_entries(&bytes, hash)?);
    io::repeat(0).take(hash.len_in_bytes() as u64).read_to_end(&mut bytes).ok()?;
    let options = decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(MAX_PATH_BYTES),
        ..Default::default()
    };
    let decode = || State::from_bytes(&bytes, SystemTime::UNIX_EPOCH.into(), hash, options);
    Some(std::panic::catch_unwind(decode).ok()?.ok()?.0)
}

fn number_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn end_of_entries(bytes: &[u8], hash: Hash) -> Option<usize> {
    walk_entries(bytes, hash.len_in_bytes(), drop)
}

/// Measures the entries before they are decoded, and gives their end. Version 4 spells each path as
/// a change to the one before, so a small file can stand for more text than there is memory.
fn walk_entries<'a>(
    bytes: &'a [u8],
    hash_len: usize,
    mut visit: impl FnMut(RawEntry<'a>),
) -> Option<usize> {
    let version = number_at(bytes, VERSION_AT)?;
    let count = number_at(bytes, COUNT_AT)?;
    let mut at = 12;
    let mut path_len = 0usize;
    let mut total = 0;
    for _ in 0..count {
        let start = at;
        at += 40 + hash_len;
        let extended = bytes.get(at)? & 0x40 != 0;
        at += if extended { 4 } else { 2 };
        let mut kept = 0;
        if version == 4 {
            let (dropped, width) = match *bytes.get(at..at + 2)? {
                [low @ ..0x80, _] => (usize::from(low), 1),
                [high, low @ ..0x80] => (((usize::from(high) - 0x7f) << 7) + usize::from(low), 2),
                _ => return None,
            };
            kept = path_len.checked_sub(dropped)?;
            at += width;
        }
        let added = bytes.get(at..)?.find_byte(0)?;
        path_len = kept + added;
        total += path_len;
        if path_len >= 0xfff || total > MAX_PATH_BYTES {
            return None;
        }
        let path = &bytes[at..at + added];
        at += added + 1;
        if version != 4 {
            at = start + (at - start).next_multiple_of(8);
        }
        visit(RawEntry { bytes: bytes.get(start..at)?, path });
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::process::Command;

    use super::*;

    fn run(dir: &Path, script: &str) -> String {
        let mut shell = Command::new("sh");
        let ran = shell.args(["-ec", script]).current_dir(dir).env("HOME", dir).output().unwrap();
        assert!(ran.status.success(), "{script}");
        String::from_utf8(ran.stdout).unwrap()
    }

    #[test]
    fn a_pair_keeps_each_entry_that_differs_in_every_form_of_index() {
        for (form, is_shortened) in [
            (":", true),
            ("git update-index --index-version 4", false),
            ("git update-index --split-index", false),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let script = format!(
                "git init -q; for n in $(seq 20); do echo $n >f$n; done; touch -d 2020-01-01 f*; git add .; {form}
                cp .git/index .git/old; echo x >f7; touch a z; git rm -qf f15; git add f7 a; git add -N z"
            );
            run(dir.path(), &script);
            let [old, new] = [".git/old", ".git/index"].map(|it| dir.path().join(it));
            let (old, new) = load_pair(&old, &new, Hash::Sha1).unwrap();
            let [old, new] = [old, new].map(|index| {
                BTreeSet::from_iter(
                    index.entries().iter().map(|it| (it.path(&index).to_string(), it.id)),
                )
            });
            let differing: Vec<_> = old.symmetric_difference(&new).map(|it| &*it.0).collect();
            assert_eq!(differing, ["a", "f15", "f7", "f7", "z"], "{form}");
            assert_eq!(old.len(), if is_shortened { 2 } else { 20 }, "{form}");
        }
    }

    #[test]
    fn a_split_index_is_read_as_git_reads_it() {
        let dir = tempfile::tempdir().unwrap();
        let sh = |script: &str| run(dir.path(), script);
        sh("git init -q; git config splitIndex.maxPercentChange 100
            for n in $(seq 200); do echo $n >f$n; done; git add .; git update-index --split-index");
        for change in [
            ":", "echo x >f7; git add f7", "git rm -qf f150", "touch a z; git add a z",
            "git mv f3 f150",
        ] {
            let listed = sh(&format!("{change}; git ls-files -s | cut -d' ' -f2-"));
            let index = load(&dir.path().join(".git/index"), Hash::Sha1).unwrap();
            let line = |it: &Entry| format!("{} 0\t{}\n", it.id, it.path(&index));
            assert_eq!(index.entries().iter().map(line).collect::<String>(), listed, "{change}");
        }
    }
}
