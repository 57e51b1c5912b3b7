//! From a folder, or from what git left, to a [`Tree`]. The broker opens the one and runs the other.

use std::io::{self, BufRead, BufReader, Read};

use cap_std::fs::Dir;
use rustix::fs::{CWD, OFlags};
use vouchsafe_common::target::{open_directory, open_regular};

use super::tree::{MAX_FILES, Mode, refusal, submodule};
use super::{Repository, Scratch, Tree};

pub struct Fetched {
    pub tree: Tree,
    pub commit: Option<String>,
}

impl Scratch {
    /// The command that fetches into this folder: all of `from`, or `only` that file at its top.
    #[expect(clippy::disallowed_methods, reason = "prepares a scratch directory for git")]
    pub fn git_command(&self, from: &Repository, only: Option<&str>) -> io::Result<Vec<String>> {
        let script = self.root.join("fetch");
        std::fs::write(&script, include_str!("fetch.sh"))?;
        let script = script.to_string_lossy();
        let most = (MAX_FILES + 1).to_string();
        let only = only.unwrap_or_default();
        let argv = ["bash", &script, from.url(), from.reference(), from.folder(), &most, only];
        Ok(argv.map(String::from).to_vec())
    }

    /// What that command has left, if it got so far.
    #[expect(clippy::disallowed_methods, reason = "reads what a plugin's fetch left")]
    pub fn fetched(&self) -> io::Result<Option<Fetched>> {
        let left = open_directory(CWD, &self.root, OFlags::RDONLY)?;
        let open = |name: &str| open_regular(&left, name.as_ref()).map(|(file, _)| file);
        left.exists("blobs").then(|| Fetched::from_git(open)).transpose()
    }
}

impl Fetched {
    pub fn from_folder(folder: &Dir, only: Option<&str>) -> io::Result<Self> {
        let leaves_out = |path: &str| match only {
            Some(only) => !path.eq_ignore_ascii_case(only),
            None => path == ".git",
        };
        Ok(Self { tree: Tree::read(folder, &leaves_out)?, commit: None })
    }

    /// `open` gives a file that git left, which is as untrusted as the repository.
    pub fn from_git<R: Read>(open: impl Fn(&str) -> io::Result<R>) -> io::Result<Self> {
        let garbled = || io::Error::other("git gave a listing that cannot be read");
        let commit = io::read_to_string(open("commit")?.take(64))?.trim().to_owned();
        hex::decode(&commit).map_err(|_| garbled())?;
        let mut tree = Tree::default();
        let mut blobs = BufReader::new(open("blobs")?);
        for line in BufReader::new(open("listing")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            let (facts, path) = line.split_once('\t').ok_or_else(garbled)?;
            let [mode, _, _, size] = facts.split_whitespace().collect::<Vec<_>>()[..] else {
                return Err(garbled());
            };
            let modes = [Mode::File, Mode::Program, Mode::Link];
            let mode = modes.into_iter().find(|it| it.code() == mode);
            let mode = mode.ok_or_else(|| submodule(path))?;
            let size = size.parse().map_err(|_| refusal(path, "is missing from the repository"))?;
            blobs.skip_until(b'\n')?;
            tree.add(path, mode, size, &mut blobs)?;
            blobs.skip_until(b'\n')?;
        }
        Ok(Self { tree, commit: Some(commit) })
    }
}
