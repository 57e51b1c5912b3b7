//! What git's command line says that it is doing. A command chooses its own, so no refusal rests
//! on this.

use std::path::Path;

use vouchsafe_common::disk;

/// These replace the index and then move `HEAD`, and keep no record of their own in between.
const MOVES_HEAD: [&str; 4] = ["switch", "checkout", "merge", "reset"];
/// Git's own options that are followed by a value.
const WITH_A_VALUE: [&str; 4] = ["-c", "-C", "--git-dir", "--work-tree"];

pub(super) struct Invocation {
    thread: i32,
    words: Vec<String>,
}

impl Invocation {
    pub fn of(thread: i32) -> Self {
        let line = std::fs::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
        Self {
            thread,
            words: String::from_utf8_lossy(&line).split('\0').map(str::to_owned).collect(),
        }
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }

    pub fn verb(&self) -> &str {
        let mut pairs = self.words().zip(self.words().skip(1));
        let found =
            pairs.find(|(before, it)| !it.starts_with('-') && !WITH_A_VALUE.contains(before));
        found.map_or("", |(_, verb)| verb)
    }

    /// Whether what it writes is from a patch, and not from the repository. A rebase and a stash
    /// apply patches too, of the repository's own text.
    pub fn applies_a_patch(&self) -> bool {
        ["apply", "am"].contains(&self.verb())
            && !self.words().any(|it| ["--rebasing", "-R"].contains(&it))
    }

    /// Where a word could be a branch or a file, this takes it for a file.
    fn names_files(&self) -> bool {
        let verb = self.verb();
        let arguments =
            || self.words().skip_while(|it| *it != verb).skip(1).filter(|it| !it.is_empty());
        let names: Vec<_> = arguments().filter(|it| !it.starts_with('-')).collect();
        let makes_a_branch = arguments().any(|it| ["-b", "-B", "--orphan"].contains(&it));
        let is_a_file =
            |name: &&str| Path::new(&format!("/proc/{}/cwd/{name}", self.thread)).exists();
        arguments().skip_while(|it| *it != "--").nth(1).is_some()
            || !makes_a_branch && (names.len() > 1 || names.iter().any(is_a_file))
    }

    /// Whether nothing would explain the new index, if git were killed before it had moved `HEAD`.
    pub fn moves_head_next(&self, git_dir: &Path) -> bool {
        let has = |name| disk::exists(&git_dir.join(name));
        match self.verb() {
            "rebase" => !has("rebase-merge") && !has("rebase-apply"),
            "merge" if self.words().any(|it| it == "--squash") => false,
            "checkout" | "reset" if self.names_files() => false,
            verb => MOVES_HEAD.contains(&verb),
        }
    }
}
