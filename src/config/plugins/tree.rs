//! A plugin's files, held in memory, and the one digest of their names, modes and bytes.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read, Write};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::text::{Inert, clip};

pub const MAX_FILES: usize = 10_000;
const MAX_FILE: u64 = 32 << 20;
const MAX_BYTES: u64 = 128 << 20;
const MAX_DEPTH: usize = 32;
const MAX_PATH: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    File,
    Program,
    /// Its bytes are where it leads.
    Link,
}

impl Mode {
    /// As git writes it.
    pub fn code(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Program => "100755",
            Self::Link => "120000",
        }
    }
}

#[derive(Debug, Default)]
pub struct Tree {
    files: BTreeMap<String, (Mode, Vec<u8>)>,
    /// Each file and folder so far, by its path in lower case. A folder's ends in `/`.
    names: HashMap<String, String>,
    bytes: u64,
}

pub fn refusal(path: &str, why: &str) -> io::Error {
    io::Error::other(format!("{} {why}", Inert::line(&clip(path, 200))))
}

pub fn submodule(path: &str) -> io::Error {
    refusal(path, "is a submodule or another repository, and a plugin must hold all its files")
}

impl Tree {
    /// Everything beneath `folder`, following no link. `leaves_out` is asked about each path.
    pub fn read(folder: &Dir, leaves_out: &dyn Fn(&str) -> bool) -> io::Result<Self> {
        let mut tree = Self::default();
        walk(folder, "", leaves_out, &mut 0, &mut |parent, name, path, metadata| {
            if metadata.is_symlink() {
                let target = parent.read_link_contents(name)?.into_os_string().into_encoded_bytes();
                return tree.add(path, Mode::Link, target.len() as u64, &mut &*target);
            }
            let special = || refusal(path, "is a device, socket or pipe, and not a file");
            if !metadata.is_file() {
                return Err(special());
            }
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
            let opened = parent.open_with(name, OpenOptions::new().read(true).custom_flags(flags));
            let mut file = opened.map_err(|why| refusal(path, &format!("is unreadable: {why}")))?;
            let metadata = Some(file.metadata()?).filter(Metadata::is_file).ok_or_else(special)?;
            let mode = if metadata.mode() & 0o100 == 0 { Mode::File } else { Mode::Program };
            tree.add(path, mode, metadata.len(), &mut file)
        })?;
        Ok(tree)
    }

    /// The limits are checked before `from` is read.
    pub fn add(
        &mut self,
        path: &str,
        mode: Mode,
        size: u64,
        from: &mut dyn Read,
    ) -> io::Result<()> {
        self.claim(path)?;
        if size > MAX_FILE {
            return Err(refusal(path, &format!("is over the limit of {} MiB", MAX_FILE >> 20)));
        }
        self.bytes += size;
        if self.files.len() == MAX_FILES || self.bytes > MAX_BYTES {
            return Err(too_much());
        }
        let mut bytes = vec![0; size as usize];
        from.read_exact(&mut bytes)
            .map_err(|why| refusal(path, &format!("is cut short: {why}")))?;
        self.files.insert(path.to_owned(), (mode, bytes));
        Ok(())
    }

    fn claim(&mut self, path: &str) -> io::Result<()> {
        let parts: Vec<_> = path.split('/').collect();
        if parts.len() > MAX_DEPTH || path.len() > MAX_PATH {
            return Err(too_deep(path));
        }
        if parts.iter().any(|it| it.eq_ignore_ascii_case(".git")) {
            return Err(submodule(path));
        }
        let hidden =
            Inert::line(path).to_string() != path || path.contains(['"', '\\', '\u{fffd}']);
        if hidden || parts.iter().any(|it| ["", ".", ".."].contains(it)) {
            return Err(refusal(path, "is not a plain, visible name"));
        }
        for name in path.match_indices('/').map(|(at, _)| &path[..=at]).chain([path]) {
            let key = name.trim_end_matches('/').to_lowercase();
            match self.names.insert(key, name.to_owned()) {
                Some(other) if other != name || name == path => {
                    return Err(refusal(name, &format!("and {other} differ only by letter case")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The SHA-256 of one line for each file, in the order of their paths: `MODE SHA-256 PATH`.
    pub fn digest(&self) -> Hash {
        let line = |(path, (mode, bytes)): (_, &(Mode, Vec<u8>))| {
            format!("{} {} {path}\n", mode.code(), Hash::of(bytes))
        };
        Hash::of(self.files.iter().map(line).collect::<String>().as_bytes())
    }

    pub fn paths(&self) -> impl ExactSizeIterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn size(&self) -> u64 {
        self.bytes
    }

    pub fn get(&self, path: &str) -> Option<&(Mode, Vec<u8>)> {
        self.files.get(path)
    }

    /// A file that is no link, in whatever letter case.
    pub fn file(&self, name: &str) -> Option<&[u8]> {
        let (mode, bytes) = self.files.get(self.names.get(&name.to_lowercase())?)?;
        (*mode != Mode::Link).then_some(bytes)
    }

    /// Fills an empty folder. No path passes through a link, since no name is used twice.
    pub(super) fn write(&self, folder: &Dir) -> io::Result<()> {
        let outward = |path| refusal(path, "is a link that leads out of the plugin, or nowhere");
        for (path, (mode, bytes)) in &self.files {
            if let Some((parent, _)) = path.rsplit_once('/') {
                folder.create_dir_all(parent)?;
            }
            if *mode == Mode::Link {
                let target = str::from_utf8(bytes).map_err(|_| outward(path))?;
                folder.symlink(target, path).map_err(|_| outward(path))?;
                continue;
            }
            let bits = if *mode == Mode::Program { 0o700 } else { 0o600 };
            let mut options = OpenOptions::new();
            folder
                .open_with(path, options.write(true).create_new(true).mode(bits))?
                .write_all(bytes)?;
        }
        // The handle follows a link only while every step stays beneath it.
        let mut links = self.files.iter().filter(|(_, (mode, _))| *mode == Mode::Link);
        links.try_for_each(|(path, _)| folder.metadata(path).map(drop).map_err(|_| outward(path)))
    }
}

/// Changes whenever a file beneath `folder` does, and reads none of them.
pub(super) fn stamp(folder: &Dir) -> io::Result<Hash> {
    let mut lines = String::new();
    walk(folder, "", &|_| false, &mut 0, &mut |_, _, path, it| {
        let facts = (it.ino(), it.mode(), it.len(), it.ctime(), it.ctime_nsec());
        lines += &format!("{facts:?} {path}\n");
        Ok(())
    })?;
    Ok(Hash::of(lines.as_bytes()))
}

/// Given a file's folder, its name, its path and what it is.
type Visit<'a> = dyn FnMut(&Dir, &str, &str, &Metadata) -> io::Result<()> + 'a;

fn walk(
    folder: &Dir,
    prefix: &str,
    leaves_out: &dyn Fn(&str) -> bool,
    seen: &mut usize,
    visit: &mut Visit<'_>,
) -> io::Result<()> {
    if prefix.matches('/').count() >= MAX_DEPTH {
        return Err(too_deep(prefix));
    }
    for entry in folder.entries()? {
        let name = entry?.file_name();
        let path = format!("{prefix}{}", name.to_string_lossy());
        if leaves_out(&path) {
            continue;
        }
        let name = name.to_str().ok_or_else(|| refusal(&path, "is not a plain, visible name"))?;
        // Folders count too, so that countless empty ones end the walk.
        *seen += 1;
        if *seen > 2 * MAX_FILES {
            return Err(too_much());
        }
        match folder.symlink_metadata(name)? {
            _ if name == ".git" => return Err(submodule(prefix)),
            metadata if metadata.is_dir() => {
                walk(&folder.open_dir(name)?, &format!("{path}/"), leaves_out, seen, visit)?
            }
            metadata => visit(folder, name, &path, &metadata)?,
        }
    }
    Ok(())
}

fn too_much() -> io::Error {
    io::Error::other(format!("a plugin has at most {MAX_FILES} files and {} MiB", MAX_BYTES >> 20))
}

fn too_deep(path: &str) -> io::Error {
    refusal(path, &format!("is over the limit of {MAX_DEPTH} folders and {MAX_PATH} bytes a path"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, Mode, &str)]) -> io::Result<Tree> {
        let mut tree = Tree::default();
        for (path, mode, text) in files {
            tree.add(path, *mode, text.len() as u64, &mut text.as_bytes())?;
        }
        Ok(tree)
    }

    #[test]
    fn the_digest_covers_names_modes_and_bytes_but_not_order() {
        let a = ("a", Mode::File, "1");
        let b = ("d/b", Mode::File, "2");
        let digest = |files: &[_]| tree(files).unwrap().digest();
        assert_eq!(digest(&[a, b]), digest(&[b, a]));
        let others =
            [("c", a.1, a.2), (a.0, Mode::Program, a.2), (a.0, Mode::Link, a.2), (a.0, a.1, "")];
        assert!(others.iter().all(|other| digest(&[*other, b]) != digest(&[a, b])));
    }

    #[test]
    fn no_name_is_used_twice_or_leaves_the_tree() {
        for paths in [["a", "A"], ["d/a", "D/b"], ["a", "a/b"], ["a/b", "a"], ["a", "a"]] {
            assert!(tree(&paths.map(|it| (it, Mode::Link, "x"))).is_err(), "{paths:?}");
        }
        for path in ["../a", "/a", "a//b", "a/./b", "a\nb", "a\u{202e}", "d/.GIT/config"] {
            assert!(tree(&[(path, Mode::File, "")]).is_err(), "{path:?}");
        }
    }

    #[test]
    fn a_size_or_a_count_past_its_limit_is_refused_unread() {
        let mut tree = Tree::default();
        let huge = tree.add("huge", Mode::File, u64::MAX, &mut io::empty()).unwrap_err();
        assert!(huge.to_string().contains("32 MiB"));
        let mut add =
            |it: &usize| tree.add(&it.to_string(), Mode::File, 0, &mut io::empty()).is_ok();
        assert_eq!((0..=MAX_FILES).take_while(&mut add).count(), MAX_FILES);
    }
}
