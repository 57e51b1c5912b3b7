//! What git's command line says that it is doing. A command chooses its own, so no refusal rests
//! on this.

use std::path::Path;

use crate::supervisor::Caller;

/// These change the files, the index and the refs one after another.
const IN_STAGES: [&str; 16] = [
    "switch", "checkout", "restore", "reset", "merge", "cherry-pick", "revert", "rebase", "stash",
    "am", "apply", "read-tree", "checkout-index", "sparse-checkout", "rm", "mv",
];
/// They start these too, which are no part of their work.
const ASIDE: [&str; 3] = ["maintenance", "gc", "fetch"];
/// Git's own options that are followed by a value.
const WITH_A_VALUE: [&str; 5] = ["-c", "-C", "--git-dir", "--work-tree", "--super-prefix"];

pub(super) struct Invocation {
    words: Vec<String>,
}

impl Invocation {
    pub fn of(thread: i32) -> Self {
        let line = std::fs::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
        Self { words: String::from_utf8_lossy(&line).split('\0').map(str::to_owned).collect() }
    }

    /// The process that started a thread, if that is a git which works in stages.
    pub fn of_parent(thread: i32) -> Option<(i32, Self)> {
        let parent = Caller::bystander(thread).parent()?;
        let invocation = Self::of(parent);
        let is_git = invocation.words().next().is_some_and(|it| Path::new(it).ends_with("git"));
        (is_git && invocation.works_in_stages()).then_some((parent, invocation))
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

    pub fn works_in_stages(&self) -> bool {
        IN_STAGES.contains(&self.verb())
    }

    pub fn applies_a_stash(&self) -> bool {
        let mut after_verb = self.words().skip_while(|it| *it != "stash").skip(1);
        self.verb() == "stash"
            && after_verb.next().is_some_and(|it| ["pop", "apply", "branch"].contains(&it))
    }

    /// Whether the thread takes more from the logs of refs than the person's settings have `git gc` take.
    pub fn shortens_logs(thread: i32) -> bool {
        let own = Self::of(thread);
        if own.verb() != "reflog" || own.words().any(|it| ["-n", "--dry-run"].contains(&it)) {
            return false;
        }
        let operands = own.words().skip_while(|it| *it != "reflog").filter(|it| !it.is_empty());
        let parent = Caller::bystander(thread).parent().map(Self::of);
        let mut all =
            parent.iter().filter(|it| !it.is_a_helper()).chain([&own]).flat_map(Self::words);
        operands.ne(["reflog", "expire", "--all"])
            || all.any(|it| it.to_ascii_lowercase().contains(".reflogexpire"))
    }

    /// Whether it does a part of the work of the git that started it.
    pub fn is_a_helper(&self) -> bool {
        !ASIDE.contains(&self.verb())
    }

    /// Whether what it writes is from the repository, and not from a patch or another file. A rebase
    /// and a stash apply patches too, of the repository's own text.
    pub fn checks_out(&self) -> bool {
        match self.verb() {
            "apply" | "am" => self.words().any(|it| ["--rebasing", "-R"].contains(&it)),
            verb => !["mv", "rm"].contains(&verb),
        }
    }
}
