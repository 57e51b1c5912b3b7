//! Which directories git takes for its own, and what each file in one is to it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use vouchsafe_common::disk;
use vouchsafe_common::paths::fold;

use super::config::{Config, Key};

/// A directory of any name is a repository once it has the right ones of these.
const SHAPING: [&str; 4] = ["HEAD", "objects", "refs", "commondir"];

/// Directories that hold the state of an operation in progress.
const OPERATIONS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];

/// The names that matter at the top of a repository that is not called `.git`. Its others are
/// ordinary files.
const MEANINGFUL: &[&str] = &[
    "head", "objects", "refs", "commondir", "gitdir", "config", "config.worktree", "hooks", "info",
    "remotes", "branches", "logs", "packed-refs", "reftable", "index", "shallow", "modules",
    "worktrees", "rebase-merge", "rebase-apply", "sequencer",
];

/// Files that git and common tools keep at the top, and that none runs or takes settings from.
const STATE: &[&str] = &[
    "auto_merge", "description", "locked", "gc.pid", "gc.log", "packed-refs.new", "rename_ref",
    "renamed-ref", "edit_description", "add_edit.patch", "addp-hunk-edit.diff", "stash.index",
    "lint-staged_unstaged.patch", "replace_editobj", "gitk.cache", "rebased-patches",
    "info/sparse-checkout",
];
const STATE_PREFIXES: &[&str] = &[
    "merge_", "bisect_", "notes_merge_", "shallow_", "sharedindex_", "index.", "info/refs",
    "rr-cache/", "subtree-cache/", "lost-found/", "filter-repo/", "lfs/", "objects/",
];
const STATE_SUFFIXES: &[&str] = &["_head", "_msg", "_editmsg"];

const PACK_PARTS: [&str; 5] = [".pack", ".idx", ".rev", ".mtimes", ".promisor"];

const STEP_VERBS: &[&str] = &[
    "pick", "p", "revert", "reword", "r", "edit", "e", "squash", "s", "fixup", "f", "break", "b",
    "drop", "d", "label", "l", "reset", "t", "merge", "m", "update-ref", "u", "noop",
];

const STRATEGIES: &[&str] = &["ort", "recursive", "resolve", "octopus", "ours", "subtree"];

/// Where the link of [`Role::LinkTest`] leads.
pub const LINK_TEST_TARGET: &[u8] = b"testing";

/// What a file is to git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It runs nothing, and git can do without it or make it again.
    State,
    /// While it exists, no other git changes the file of the same name.
    Lock,
    /// An object or a pack of them. It never changes, and may be the only copy.
    Object,
    /// Refs, their logs, the index and the like: they run nothing, and history is lost with them.
    History,
    /// `info/exclude`.
    Excludes,
    /// The link with which `git init` learns whether the file system has links.
    LinkTest,
    /// The directory in which `git refs migrate` builds the new refs.
    Migration,
    /// It may be harmless or not, which only its content tells.
    Judged(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Config,
    /// A rebase's list of steps, of which some could be commands.
    Steps,
    /// Git runs `git-merge-NAME`.
    Strategy,
    /// Git passes the options in these on to other commands.
    SigningOption,
    ApplyOptions,
    SequencerOptions,
    /// `commondir`, which says where a worktree's objects, refs and settings are.
    CommonDir,
    /// `gitdir`, which says where a worktree is.
    WorktreeDir,
    Alternates,
    /// Hooks, and whatever else is not known to be harmless.
    Unknown,
}

/// A path within a git directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitPath {
    pub dir: PathBuf,
    /// From `dir`, in lower case.
    pub inner: String,
    pub role: Role,
}

pub fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// Whether this is, or lies in, something called `.git`.
pub fn in_dot_git(path: &Path) -> bool {
    let mut names = path.as_os_str().as_encoded_bytes().split(|byte| *byte == b'/');
    names.any(|name| name.eq_ignore_ascii_case(b".git"))
}

/// Whether something of this name can make a repository of its directory.
pub fn shapes_a_repository(name: &OsStr) -> bool {
    let name = fold(name.as_ref());
    SHAPING.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Whether git would take a directory for a repository, whatever it is called.
pub fn is_repository(dir: &Path, exists: &dyn Fn(&Path) -> bool) -> bool {
    let has = |name| exists(&dir.join(name));
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

/// Whether making `path`, and the directories above it, would turn one of those into a repository.
pub fn completes_a_repository(path: &Path) -> bool {
    let will_exist = |at: &Path| path.starts_with(at) || disk::exists(at);
    let names = path.ancestors().filter(|it| it.file_name().is_some_and(shapes_a_repository));
    let mut dirs = names.filter_map(Path::parent);
    dirs.any(|dir| is_repository(dir, &will_exist) && !is_repository(dir, &disk::exists))
}

impl GitPath {
    /// What a path would be once a file has been made there, with the directories above it.
    pub fn once_made(path: &Path) -> Option<Self> {
        Self::of(path, &|at| path.starts_with(at) || disk::exists(at))
    }

    /// Finds the innermost git directory that holds `path`. `exists` is asked only about the
    /// directories where a name on the way means something to git.
    pub fn of(path: &Path, exists: &dyn Fn(&Path) -> bool) -> Option<Self> {
        let folded = fold(path);
        let names: Vec<_> = folded.split('/').collect();
        // The directory that holds the name at this position.
        let dir_above = |at: usize| path.ancestors().nth(names.len() - at);
        let mut first_inner = None;
        for at in 2..names.len() {
            let inner = first_inner.map_or(&[][..], |first| &names[first..at]);
            let meaningful = MEANINGFUL.contains(&names[at].trim_end_matches(".lock"));
            let begins = match inner {
                _ if names[at - 1] == ".git" => true,
                ["worktrees", _] => true,
                _ if meaningful || inner.first() == Some(&"modules") => {
                    is_repository(dir_above(at)?, exists)
                }
                _ => false,
            };
            first_inner = if begins { Some(at) } else { first_inner };
        }
        let inner = names[first_inner?..].join("/");
        Some(Self { dir: dir_above(first_inner?)?.to_owned(), role: role(&inner), inner })
    }

    /// Where the objects and refs are.
    pub fn common(&self) -> &Path {
        let above = self.dir.parent().filter(|it| it.ends_with("worktrees"));
        let is_linked = !self.dir.file_name().is_some_and(is_dot_git);
        above.and_then(Path::parent).filter(|_| is_linked).unwrap_or(&self.dir)
    }

    /// Whether writing it can change what a ref points at.
    pub fn bears_on_refs(&self) -> bool {
        let top = self.inner.split('/').next().unwrap_or_default();
        ["refs", "head", "packed-refs", "reftable"].contains(&top.trim_end_matches(".lock"))
            || self.inner.starts_with("logs/refs/stash")
    }

    /// Whether, as a directory, it holds objects or history.
    pub fn holds_history(&self) -> bool {
        let names: Vec<_> = self.inner.split('/').collect();
        match names[..] {
            ["objects", name, ..] => !name.starts_with("tmp_") && !name.starts_with("incoming-"),
            ["objects" | "refs" | "logs" | "reftable" | "lfs", ..] => true,
            ["modules" | "worktrees", ..] => true,
            _ => false,
        }
    }

    /// Its id, if it is an object that is in no pack.
    pub fn loose_object(&self) -> Option<String> {
        let name = self.inner.strip_prefix("objects/").filter(|_| self.role == Role::Object)?;
        (!name.starts_with("pack/")).then(|| name.replace('/', ""))
    }

    /// The same, or its path among the objects if it is the index of a pack.
    pub fn stored_name(&self) -> Option<String> {
        let name = self.inner.strip_prefix("objects/").filter(|_| self.role == Role::Object)?;
        self.loose_object().or_else(|| name.ends_with(".idx").then(|| name.to_owned()))
    }

    pub fn is_operation(&self) -> bool {
        OPERATIONS.contains(&self.inner.as_str())
    }
}

fn role(inner: &str) -> Role {
    use Format::*;
    let (top, rest) = inner.split_once('/').unwrap_or((inner, ""));
    match (top, rest) {
        ("hooks", _) if rest.ends_with(".sample") => Role::State,
        ("hooks" | "remotes" | "branches", _) => Role::Judged(Unknown),
        _ if inner.ends_with(".lock") => Role::Lock,
        ("config" | "config.worktree", _) => Role::Judged(Config),
        ("commondir", _) => Role::Judged(CommonDir),
        ("gitdir", _) => Role::Judged(WorktreeDir),
        ("objects", "info/alternates" | "info/http-alternates") => Role::Judged(Alternates),
        ("objects", _) if is_object(rest) => Role::Object,
        ("lfs", _) if rest.starts_with("objects/") => Role::Object,
        ("head" | "index" | "packed-refs" | "shallow", "") => Role::History,
        ("refs" | "logs" | "reftable", _) => Role::History,
        (_, "") if top.starts_with("sharedindex.") => Role::History,
        // It names the only copy of the work that git put aside for a rebase or a merge.
        ("rebase-merge" | "rebase-apply", "autostash") | ("merge_autostash", "") => Role::History,
        ("info", "exclude") => Role::Excludes,
        ("rebase-merge", "git-rebase-todo") | ("sequencer", "todo") => Role::Judged(Steps),
        ("rebase-merge" | "rebase-apply", "strategy") => Role::Judged(Strategy),
        ("rebase-merge" | "rebase-apply", "gpg_sign_opt") => Role::Judged(SigningOption),
        ("rebase-apply", "apply-opt") => Role::Judged(ApplyOptions),
        ("sequencer", "opts") => Role::Judged(SequencerOptions),
        _ if top.starts_with("ref_migration.") => Role::Migration,
        // A submodule's directory is judged whole when it becomes a repository.
        ("modules", _) if rest.rsplit('/').next().is_some_and(is_link_test) => Role::LinkTest,
        ("modules", _) => Role::State,
        _ if OPERATIONS.contains(&top) || is_state(inner) => Role::State,
        (_, "") if is_link_test(top) => Role::LinkTest,
        _ => Role::Judged(Unknown),
    }
}

fn is_link_test(name: &str) -> bool {
    name.len() == 7 && name.starts_with('t') && !name.contains('.')
}

fn is_state(inner: &str) -> bool {
    STATE.contains(&inner)
        || STATE_PREFIXES.iter().any(|prefix| inner.starts_with(prefix))
        || !inner.contains('/') && STATE_SUFFIXES.iter().any(|suffix| inner.ends_with(suffix))
}

/// `inner` is from `objects`. Drafts, and what git derives from packs, are not objects.
fn is_object(inner: &str) -> bool {
    match inner.split_once('/') {
        Some(("pack", name)) => {
            !name.starts_with(".tmp") && PACK_PARTS.iter().any(|part| name.ends_with(part))
        }
        Some((fan, name)) => fan.len() == 2 && is_object_id([fan, name].concat().as_bytes()),
        None => false,
    }
}

pub fn is_object_id(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}

impl Format {
    /// Whether `new` can make git run nothing that `old` would not. This is only for the formats
    /// that say nothing of other places; for the rest it is false.
    pub fn is_harmless(self, old: &[u8], new: &[u8]) -> bool {
        match self {
            Self::Steps => commands(new).all(|step| commands(old).any(|known| known == step)),
            Self::Strategy => is_strategy(new),
            Self::SigningOption => new.is_empty() || new.starts_with(b"-S"),
            Self::ApplyOptions => new.fields().all(is_apply_option),
            Self::SequencerOptions => {
                let harmless = |(key, value): &(Key, BString)| {
                    key.section == "options" && (key.name != "strategy" || is_strategy(value))
                };
                super::settings::is_plainly_written(b"", new)
                    && Config::parse(new).is_ok_and(|it| it.settings.iter().all(harmless))
            }
            _ => false,
        }
    }
}

fn is_strategy(text: &[u8]) -> bool {
    text.is_empty() || STRATEGIES.iter().any(|name| name.as_bytes() == text.trim_end())
}

/// Those that only say how closely a patch must fit, or which parts of it apply. Others name files to write.
fn is_apply_option(word: &[u8]) -> bool {
    let option = word.trim_with(|c| c == '\'');
    let known = ["--whitespace", "--ignore-", "--reject", "-C", "-p"];
    let has_only =
        |signs: &[u8]| option.iter().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
    let is_a_filter = option.starts_with(b"--include=") || option.starts_with(b"--exclude=");
    known.iter().any(|it| option.starts_with(it.as_bytes())) && has_only(b"-=")
        || is_a_filter && has_only(b"-=_./*?[]+@")
}

/// The `exec` lines, and any other that git's own steps do not account for.
fn commands(steps: &[u8]) -> impl Iterator<Item = &[u8]> {
    steps.lines().filter(|line| {
        let verb = line.split(|c| b" \t\r".contains(c)).find(|word| !word.is_empty());
        // A comment starts with a sign that the person may have chosen, and every verb is a word.
        verb.is_some_and(|verb| {
            !verb[0].is_ascii_punctuation() && !STEP_VERBS.iter().any(|ok| ok.as_bytes() == verb)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(path: &str, present: &[&str]) -> Option<(String, Role)> {
        let exists = |path: &Path| present.iter().any(|it| Path::new(it) == path);
        let found = GitPath::of(path.as_ref(), &exists)?;
        Some((found.dir.display().to_string(), found.role))
    }

    #[test]
    fn each_file_has_its_role_in_any_letter_case() {
        let object = format!("objects/ab/{}", "c".repeat(38));
        for (inner, role) in [
            ("index.lock", Role::Lock),
            ("logs/refs/heads/config", Role::History),
            ("CONFIG", Role::Judged(Format::Config)),
            ("hoo\u{212a}\u{17f}/pre-commit", Role::Judged(Format::Unknown)),
            ("hooks/a.lock", Role::Judged(Format::Unknown)),
            ("hooks/pre-push.sample", Role::State),
            ("lazygit.yml", Role::Judged(Format::Unknown)),
            ("COMMIT_EDITMSG", Role::State),
            (&object, Role::Object),
            ("objects/ab/tmp_obj_x", Role::State),
            ("objects/pack/pack-1.idx", Role::Object),
            ("objects/pack/pack-1.keep", Role::State),
            ("objects/info/alternates", Role::Judged(Format::Alternates)),
        ] {
            assert_eq!(of(&format!("/w/.git/{inner}"), &[]), Some(("/w/.git".into(), role)));
        }
    }

    #[test]
    fn a_directory_is_gits_by_its_name_or_by_what_it_holds() {
        let config = |dir: &str| Some((dir.to_owned(), Role::Judged(Format::Config)));
        assert_eq!(of("/w/x/config", &["/w/x/HEAD", "/w/x/refs"]), None);
        let bare = ["/w/x/HEAD", "/w/x/refs", "/w/x/objects"];
        assert_eq!(of("/w/x/config", &bare), config("/w/x"));
        assert_eq!(of("/w/x/README", &bare), None);
        assert_eq!(of("/w/.git", &[]), None);
        assert_eq!(of("/w/.git/worktrees/t/config", &[]), config("/w/.git/worktrees/t"));
        let module = ["/w/.git/modules/a/b/HEAD", "/w/.git/modules/a/b/commondir"];
        assert_eq!(of("/w/.git/modules/a/b/config", &module), config("/w/.git/modules/a/b"));
    }

    #[test]
    fn only_a_command_that_was_there_may_stay_among_a_rebases_steps() {
        let harmless = |old: &str, new: &str| Format::Steps.is_harmless(old.as_ref(), new.as_ref());
        assert!(harmless("", "pick 1 a\r\n\n# exec b\n  fixup 2 c\n"));
        assert!(harmless("pick 1 a\nexec make\n", "exec make\n"));
        for planted in ["exec evil", " x evil", "\rexec evil", "unknown 1"] {
            assert!(!harmless("exec make\n", planted), "{planted}");
        }
    }
}
