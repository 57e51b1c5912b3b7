//! Reads a repository's refs, in either of git's formats.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BString, ByteSlice};
use vouchsafe_common::disk::{self, Kind};

use super::reftable;
use super::roles::is_object_id;

const MAX_LOOSE: u64 = 8 << 10;
pub const MAX_LISTED: u64 = 256 << 20;
/// As deep as git follows symbolic refs.
const MAX_DEPTH: usize = 5;

/// Each stash is listed under this, followed by its id. Only the newest has a ref in git.
pub const STASHED: &str = "refs/stash@";

/// Object ids in hexadecimal, by the full name of the ref.
pub type Refs = BTreeMap<BString, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Object(String),
    Symbolic(BString),
}

impl Value {
    fn parse(text: &[u8]) -> Option<Self> {
        if let Some(name) = text.strip_prefix(b"ref:") {
            return Some(Self::Symbolic(name.trim().into()));
        }
        is_object_id(text.trim()).then(|| Self::Object(text.trim().to_str_lossy().to_lowercase()))
    }

    fn read(file: &Path) -> Option<Self> {
        Self::parse(&disk::read(file, MAX_LOOSE).ok()?)
    }
}

pub fn uses_reftable(common: &Path) -> bool {
    disk::exists(&common.join("reftable/tables.list"))
}

/// Every ref that names an object itself, a detached `HEAD` included.
pub fn all(common: &Path) -> io::Result<Refs> {
    let values = if uses_reftable(common) { reftable::read(common)? } else { files(common)? };
    let direct = values.into_iter().filter_map(|(name, value)| match value {
        Value::Object(id) => Some((name, id)),
        Value::Symbolic(_) => None,
    });
    Ok(direct.collect())
}

pub fn stashes(common: &Path) -> Vec<String> {
    let all = all(common).unwrap_or_default().into_iter();
    all.filter(|(name, _)| name.starts_with(STASHED.as_bytes())).map(|(_, id)| id).collect()
}

/// One of the refs that each checkout has for itself.
fn own_value(git_dir: &Path, common: &Path, name: &str) -> Option<Value> {
    if uses_reftable(common) {
        return reftable::read(git_dir).ok()?.remove(name.as_bytes().as_bstr());
    }
    Value::read(&git_dir.join(name))
}

/// Whether a merge or a rebase has put the checkout's uncommitted edits aside.
pub fn has_an_autostash(git_dir: &Path, common: &Path) -> bool {
    let of_a_rebase = ["rebase-merge/autostash", "rebase-apply/autostash"];
    of_a_rebase.iter().any(|name| disk::exists(&git_dir.join(name)))
        || own_value(git_dir, common, "MERGE_AUTOSTASH").is_some()
}

/// The branch that the checkout with this git directory is on.
pub fn branch(git_dir: &Path, common: &Path) -> Option<String> {
    let Value::Symbolic(name) = own_value(git_dir, common, "HEAD")? else { return None };
    Some(name.strip_prefix(b"refs/heads/")?.to_str_lossy().into_owned())
}

/// The commit that the checkout with this git directory is at.
pub fn head(git_dir: &Path, common: &Path) -> Option<String> {
    Lookup::new(common).follow(own_value(git_dir, common, "HEAD")?)
}

/// Where the main checkout was before its latest rebase, merge or reset.
pub fn former_head(common: &Path) -> Option<String> {
    Lookup::new(common).follow(own_value(common, common, "ORIG_HEAD")?)
}

/// The commits that a checkout has just left, or is merging or picking. No branch need hold them.
pub fn in_passing(git_dir: &Path, common: &Path) -> Vec<String> {
    let lookup = Lookup::new(common);
    let names = ["ORIG_HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"];
    names.iter().filter_map(|name| lookup.follow(own_value(git_dir, common, name)?)).collect()
}

/// The commits that those of these refs lead to which exist.
pub fn commits_of(common: &Path, names: impl Iterator<Item = String>) -> BTreeSet<String> {
    let lookup = Lookup::new(common);
    names.filter_map(|name| lookup.follow(Value::Symbolic(name.into()))).collect()
}

/// Finds a few refs among many.
struct Lookup<'a> {
    common: &'a Path,
    tables: Option<BTreeMap<BString, Value>>,
    packed: OnceCell<Vec<u8>>,
}

impl<'a> Lookup<'a> {
    fn new(common: &'a Path) -> Self {
        let tables = uses_reftable(common).then(|| reftable::read(common).unwrap_or_default());
        Self { common, tables, packed: OnceCell::new() }
    }

    fn follow(&self, mut value: Value) -> Option<String> {
        for _ in 0..MAX_DEPTH {
            let name = match value {
                Value::Object(id) => return Some(id),
                Value::Symbolic(name) if name.starts_with(b"refs/") && !name.contains_str("..") => {
                    name
                }
                Value::Symbolic(_) => return None,
            };
            value = match &self.tables {
                Some(tables) => tables.get(&name)?.clone(),
                None => Value::read(&self.common.join(OsStr::from_bytes(&name)))
                    .or_else(|| self.find_packed(&name))?,
            };
        }
        None
    }

    fn find_packed(&self, name: &[u8]) -> Option<Value> {
        let read = || disk::read(&self.common.join("packed-refs"), MAX_LISTED).unwrap_or_default();
        let text = self.packed.get_or_init(read);
        let before = &text[..text.find([b" ", name, b"\n"].concat())?];
        Value::parse(before.rsplit_str("\n").next()?)
    }
}

fn files(common: &Path) -> io::Result<BTreeMap<BString, Value>> {
    // Loose refs first. Git packs a ref before it removes the loose one, so none is missed.
    let found = disk::beneath(&common.join("refs"), |_, _| true)?;
    let found = found.into_iter().filter(|(_, stat)| stat.kind == Kind::File).map(|it| it.0);
    let mut loose = Vec::new();
    for file in found.chain([common.join("HEAD")]) {
        let name = file.strip_prefix(common).unwrap_or(&file).as_os_str().as_bytes();
        if !name.ends_with(b".lock") && name != b"refs/stash" {
            loose.extend(Value::read(&file).map(|value| (name.into(), value)));
        }
    }
    let mut values = packed(common)?;
    values.remove(b"refs/stash".as_bstr());
    values.extend(loose);
    let stashes = or_empty(disk::read(&common.join("logs/refs/stash"), MAX_LISTED))?;
    let logged = stashes.lines().filter_map(|line| Value::parse(line.fields().nth(1)?));
    for stash in logged.chain(Value::read(&common.join("refs/stash"))) {
        if let Value::Object(id) = &stash {
            values.insert(format!("{STASHED}{id}").into(), stash);
        }
    }
    Ok(values)
}

fn packed(common: &Path) -> io::Result<BTreeMap<BString, Value>> {
    let text = or_empty(disk::read(&common.join("packed-refs"), MAX_LISTED))?;
    let rows = text.lines().filter_map(|line| line.split_once_str(" "));
    Ok(rows.filter_map(|(id, name)| Some((name.into(), Value::parse(id)?))).collect())
}

fn or_empty(read: io::Result<Vec<u8>>) -> io::Result<Vec<u8>> {
    read.or_else(|error| if disk::is_gone(&error) { Ok(Vec::new()) } else { Err(error) })
}
