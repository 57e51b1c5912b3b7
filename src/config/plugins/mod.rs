//! Installed plugins and marketplaces, in vouchsafe's own state. `installed.json` is the one thing
//! that changes, in one step. Each copy lies in a folder that is named by its digest.

mod fetched;
mod source;
mod tree;

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::Hash;
use vouchsafe_policy::AbsPath;

pub use self::fetched::Fetched;
pub use self::source::{Place, Repository, Source};
pub use self::tree::Tree;
use super::{Dirs, UsageError, lock_directory, make_private, read_json, write_json};

const LIST: &str = "installed.json";
const COPIES: &str = "copies";
const STAGED: &str = "staged-";
/// Of plugins, and of marketplaces.
const MOST: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Installed {
    /// The oldest first, so that a new one takes no name from another.
    pub plugins: Vec<Pin>,
    pub marketplaces: Vec<Pin>,
}

/// One plugin, or one marketplace's index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
    pub source: Source,
    pub commit: Option<String>,
    /// The one whose index led to it.
    pub marketplace: Option<String>,
    pub digest: Hash,
    pub enabled: bool,
    /// Whether the pinned files hold a before-hook. An altered copy can no longer say, and an older
    /// pin does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub can_block: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Store(AbsPath);

/// A copy that is not installed.
pub struct Staged {
    pub scratch: Scratch,
    pub digest: Hash,
}

/// A folder that is gone once this is dropped.
pub struct Scratch {
    pub root: AbsPath,
    _folder: tempfile::TempDir,
    /// Tells it from what a killed process left.
    _in_use: File,
}

/// The stamp that each copy had when it last matched its pin.
#[derive(Default)]
pub struct Stamps(HashMap<PathBuf, Hash>);

impl Stamps {
    /// Whether a copy matches its pin. It is read only if one of its files has changed.
    pub fn check(&mut self, copy: &Path) -> Result<(), String> {
        let now = stamp(copy);
        if now.is_none() || self.0.get(copy) != now.as_ref() {
            read_pinned(copy)?;
            self.0.extend(now.map(|it| (copy.to_owned(), it)));
        }
        Ok(())
    }
}

impl Store {
    pub fn new(dirs: &Dirs) -> Self {
        Self(dirs.state.clone())
    }

    fn root(&self) -> PathBuf {
        self.0.join("plugins")
    }

    pub fn copy(&self, digest: &Hash) -> AbsPath {
        let path = self.root().join(COPIES).join(digest.to_string());
        AbsPath::new(path).expect("plain names beneath an absolute path")
    }

    pub fn list(&self) -> PathBuf {
        self.root().join(LIST)
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the installed plugins")]
    pub fn load(&self) -> Result<Installed, UsageError> {
        read_json(&self.list())
    }

    pub fn stage(&self, tree: &Tree) -> io::Result<Staged> {
        let scratch = self.scratch()?;
        tree.write(&open(&scratch.root)?)?;
        Ok(Staged { scratch, digest: tree.digest() })
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the installed plugins")]
    pub fn scratch(&self) -> io::Result<Scratch> {
        let turn = self.turn()?;
        let folder = tempfile::Builder::new().prefix(STAGED).tempdir_in(self.root())?;
        let in_use = File::open(folder.path())?;
        in_use.lock()?;
        drop(turn);
        let root = vouchsafe_common::paths::resolve(&folder.path().join("copy"))
            .map_err(io::Error::other)?;
        make_private(&root)?;
        Ok(Scratch { root, _folder: folder, _in_use: in_use })
    }

    /// One process at a time. If `change` fails, nothing is stored. Otherwise `staged` takes its
    /// place, and each copy that is no longer listed goes.
    #[expect(clippy::disallowed_methods, reason = "keeps the installed plugins")]
    pub fn edit<E: From<UsageError>>(
        &self,
        staged: Option<Staged>,
        change: impl FnOnce(&mut Installed) -> Result<(), E>,
    ) -> Result<(), E> {
        let failed = |why| UsageError(format!("{}: {why}", self.root().display()));
        let _turn = self.turn().map_err(failed)?;
        let mut installed = self.load()?;
        change(&mut installed)?;
        if let Some(staged) = staged {
            self.place(&staged).map_err(failed)?;
        }
        let written = write_json(&self.list(), &installed);
        if let Ok(Installed { plugins, marketplaces }) = self.load() {
            let listed = plugins.iter().chain(&marketplaces).map(|it| self.copy(&it.digest));
            let listed: BTreeSet<_> = listed.map(|it| it.to_path_buf()).collect();
            sweep(&self.root().join(COPIES), |path| !listed.contains(path));
        }
        Ok(written?)
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the installed plugins")]
    fn place(&self, staged: &Staged) -> io::Result<()> {
        let copy = self.copy(&staged.digest);
        if read_pinned(&copy).is_ok() {
            return Ok(());
        }
        make_private(&self.root().join(COPIES))?;
        let _ = fs::remove_dir_all(&*copy);
        fs::rename(&*staged.scratch.root, &*copy)
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the installed plugins")]
    fn turn(&self) -> io::Result<File> {
        let turn = lock_directory(&self.root())?;
        sweep(&self.root(), |path| {
            path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(STAGED))
                && File::open(path).is_ok_and(|it| it.try_lock().is_ok())
        });
        Ok(turn)
    }
}

/// Puts `pin` in the place of the one with its name, or else last.
pub fn put(pins: &mut Vec<Pin>, pin: Pin) -> Result<(), UsageError> {
    match pins.iter().position(|it| it.name == pin.name) {
        Some(at) => pins[at] = pin,
        None if pins.len() < MOST => pins.push(pin),
        None => return Err(UsageError(format!("The limit is {MOST}. Remove one first."))),
    }
    Ok(())
}

/// All of an installed copy, if it still has the digest that its folder is named by.
pub fn read_pinned(copy: &Path) -> Result<Tree, String> {
    let unlike = "its copy no longer matches the digest that was pinned";
    let tree = open(copy).and_then(|it| Tree::read(&it, &|_| false));
    let tree = tree.map_err(|why| format!("{unlike} ({why})"))?;
    if copy.ends_with(tree.digest().to_string()) { Ok(tree) } else { Err(unlike.to_owned()) }
}

/// While this stays the same, so does the answer of [`read_pinned`].
pub fn stamp(copy: &Path) -> Option<Hash> {
    open(copy).and_then(|it| tree::stamp(&it)).ok()
}

#[expect(clippy::disallowed_methods, reason = "keeps the installed plugins")]
fn open(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority())
}

#[expect(clippy::disallowed_methods, reason = "keeps the installed plugins")]
fn sweep(folder: &Path, is_waste: impl Fn(&Path) -> bool) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| is_waste(path)).for_each(|path| drop(fs::remove_dir_all(path)));
}
