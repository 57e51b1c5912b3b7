//! Lends the host's downloaded packages to the private home, so that what builds offline outside
//! builds inside. A package manager must be able to add to its cache, so the private one is real,
//! and holds a link for each of the host's packages, which are mounted read-only elsewhere.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, FileType, OpenOptions};

/// In the private home.
const MOUNTED_IN: &str = ".host-caches";
const MAX_DEPTH: usize = 16;

pub struct Cache {
    name: &'static str,
    /// Only a workspace that has one, at its top or one level down, is lent the cache.
    manifest: &'static str,
    /// The variable that moves its root, that root's place in a home, and its place in the root.
    pub variable: &'static str,
    pub root: &'static str,
    pub within: &'static str,
    /// The endings of its files that never change. With none, it is small and is copied.
    linked: &'static [&'static str],
    /// How the names start of its directories that hold only public packages. Go's and Maven's
    /// public and private ones lie side by side.
    public: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lending {
    All,
    /// An untrusted repository must not read a company's private packages.
    Public,
}

const CRATES_IO: Option<&str> = Some("index.crates.io-");

#[rustfmt::skip]
static CACHES: [Cache; 5] = [
    Cache { name: "crates", manifest: "Cargo.toml", variable: "CARGO_HOME", root: ".cargo", within: "registry/cache", linked: &["crate"], public: CRATES_IO },
    Cache { name: "index", manifest: "Cargo.toml", variable: "CARGO_HOME", root: ".cargo", within: "registry/index", linked: &[], public: CRATES_IO },
    Cache { name: "go", manifest: "go.mod", variable: "GOMODCACHE", root: "go/pkg/mod", within: "cache/download", linked: &["zip", "mod", "info"], public: None },
    Cache { name: "maven", manifest: "pom.xml", variable: "", root: ".m2", within: "repository", linked: &["jar", "pom"], public: None },
    Cache { name: "yarn", manifest: ".pnp.cjs", variable: "", root: ".yarn/berry", within: "cache", linked: &["zip"], public: None },
];

pub fn wanted_in(workspace: &Path) -> impl Iterator<Item = &'static Cache> {
    let beneath = workspace.read_dir().into_iter().flatten().flatten().take(200);
    let beneath = beneath.filter(|it| !it.file_type().is_ok_and(|kind| kind.is_file()));
    let dirs: Vec<_> = beneath.map(|it| it.path()).chain([workspace.to_owned()]).collect();
    CACHES.iter().filter(move |cache| dirs.iter().any(|dir| dir.join(cache.manifest).exists()))
}

impl Cache {
    /// Where in the home the host's cache must be mounted, if it must.
    fn mount_point(&self) -> Option<PathBuf> {
        (!self.linked.is_empty()).then(|| Path::new(MOUNTED_IN).join(self.name))
    }

    /// Gives each place in the home that needs a mount, with the directory to mount there.
    /// Commands control the private home, so no path is followed out of it.
    pub fn lend(
        &self,
        host: &Path,
        private_home: &Path,
        lending: Lending,
    ) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let home = Dir::open_ambient_dir(private_home, ambient_authority())?;
        let inside = Path::new(self.root).join(self.within);
        home.create_dir_all(&inside)?;
        let up: PathBuf = inside.iter().map(|_| "..").collect();
        let target = up.join(self.mount_point().unwrap_or_default());
        let lender = Dir::open_ambient_dir(host, ambient_authority())?;
        let mut lent = list(&lender)?;
        if lending == Lending::Public {
            let is_public = |name: &str| self.public.is_some_and(|start| name.starts_with(start));
            lent.retain(|name, kind| kind.is_dir() && name.to_str().is_some_and(is_public));
        }
        self.mirror(Some(&lender), &lent, &home.open_dir(inside)?, &target, MAX_DEPTH)?;
        Ok(match (self.mount_point(), lending) {
            (None, _) => Vec::new(),
            (Some(at), Lending::All) => vec![(at, host.to_owned())],
            (Some(at), Lending::Public) => {
                lent.keys().map(|it| (at.join(it), host.join(it))).collect()
            }
        })
    }

    /// `target` leads from `own` to `host`, which is `None` where the host has no such directory.
    /// `theirs` is what is lent of that.
    fn mirror(
        &self,
        host: Option<&Dir>,
        theirs: &Listing,
        own: &Dir,
        target: &Path,
        depth: usize,
    ) -> io::Result<()> {
        let ours = list(own)?;
        let only_ours = ours.iter().filter(|(name, _)| !theirs.contains_key(*name));
        for (name, kind) in theirs.iter().chain(only_ours) {
            let lender = host.filter(|_| theirs.contains_key(name));
            let had = ours.contains_key(name);
            let text = name.to_string_lossy();
            // One bad entry costs a download, and must not cost the rest.
            let _ = match lender {
                // A snapshot is rewritten in place, and an old git index is huge.
                _ if depth == 0 || text.ends_with("-SNAPSHOT") || text == ".git" => Ok(()),
                _ if kind.is_dir() => (|| {
                    if !had {
                        own.create_dir(name)?;
                    }
                    let host = lender.map(|it| it.open_dir(name)).transpose()?;
                    self.mirror(
                        host.as_ref(),
                        &host.as_ref().map(list).transpose()?.unwrap_or_default(),
                        &own.open_dir(name)?,
                        &Path::new("..").join(target).join(name),
                        depth - 1,
                    )
                })(),
                // The host has dropped the package, and a dead link would block its download.
                None if kind.is_symlink() => own.remove_file(name),
                Some(host) if kind.is_file() && self.linked.is_empty() => {
                    copy_if_newer(host, own, name)
                }
                Some(_)
                    if kind.is_file()
                        && !had
                        && self.linked.iter().any(|it| text.rsplit('.').next() == Some(it)) =>
                {
                    own.symlink(target.join(name), name)
                }
                _ => Ok(()),
            };
        }
        Ok(())
    }
}

type Listing = HashMap<OsString, FileType>;

fn list(directory: &Dir) -> io::Result<Listing> {
    directory
        .entries()?
        .map(|entry| entry.and_then(|it| Ok((it.file_name(), it.file_type()?))))
        .collect()
}

fn copy_if_newer(host: &Dir, own: &Dir, name: &OsString) -> io::Result<()> {
    let changed = |directory: &Dir| directory.symlink_metadata(name)?.modified();
    let size = |directory: &Dir| directory.symlink_metadata(name).map(|it| it.len());
    match changed(own) {
        // One that is shorter may be a copy that was cut off when vouchsafe ended.
        Ok(ours) if ours >= changed(host)? && size(own)? >= size(host)? => return Ok(()),
        Ok(_) => own.remove_file(name)?,
        Err(_) => {}
    }
    let mut copy = own.open_with(name, OpenOptions::new().write(true).create_new(true))?.into_std();
    io::copy(&mut host.open(name)?.into_std(), &mut copy).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_was_cut_off_is_made_again() {
        let host = tempfile::tempdir().unwrap();
        let home = tempfile::tempdir().unwrap();
        let copy = home.path().join(".cargo/registry/index/config.json");
        std::fs::write(host.path().join("config.json"), "whole").unwrap();
        for (left, expected) in [("wh", "whole"), ("whole, and newer", "whole, and newer")] {
            CACHES[1].lend(host.path(), home.path(), Lending::All).unwrap();
            std::fs::write(&copy, left).unwrap();
            CACHES[1].lend(host.path(), home.path(), Lending::All).unwrap();
            assert_eq!(std::fs::read_to_string(&copy).unwrap(), expected);
        }
    }
}
