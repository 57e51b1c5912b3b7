//! The short lists of git's files and settings that can run nothing and redirect nothing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::config::{Config, Key};

const STATE_FILES: &[&str] = &[
    "ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_RR",
    "MERGE_AUTOSTASH", "AUTO_MERGE", "SQUASH_MSG", "COMMIT_EDITMSG", "TAG_EDITMSG",
    "NOTES_EDITMSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "shallow", "description",
    "locked", "info/exclude", "info/sparse-checkout", "info/refs",
];

const TODO_VERBS: &[&str] = &[
    "pick", "p", "revert", "reword", "r", "edit", "e", "squash", "s", "fixup", "f", "break", "b",
    "drop", "d", "label", "l", "reset", "t", "merge", "m", "update-ref", "u", "noop",
];

const STRATEGIES: &[&str] = &["ort", "recursive", "resolve", "octopus", "ours", "subtree"];

/// Directories that hold the state of an operation in progress.
pub const OPERATIONS: &[&str] = &["rebase-merge", "rebase-apply", "sequencer"];

/// What a file is to git.
#[derive(Clone, Copy)]
pub enum Role {
    Data,
    Index,
    PackedRefs,
    Config,
    /// A list of steps, of which some could be commands.
    Todo,
    /// Inert if its content passes this test.
    Checked(fn(&[u8]) -> bool),
    /// `commondir` or `gitdir`.
    Pointer,
    /// Locks, samples and the like, which nobody misses.
    Litter,
    /// Hooks, and whatever else is not known to be inert.
    Unknown,
}

/// `inner` is relative to the git directory.
pub fn role(inner: &Path) -> Role {
    let text = inner.to_string_lossy();
    let (dir, name) = text.split_once('/').unwrap_or(("", &text));
    match (dir, name) {
        _ if name.ends_with(".lock") => Role::Litter,
        ("", "gc.pid" | "gc.log" | "packed-refs.new") => Role::Litter,
        ("hooks", _) if name.ends_with(".sample") => Role::Litter,
        ("", _) if name.starts_with("index.stash.") => Role::Litter,
        ("", "HEAD") => {
            Role::Checked(|text| text.starts_with(b"ref: refs/") || is_object_id(text.trim_end()))
        }
        ("", "index") => Role::Index,
        ("", "packed-refs") => Role::PackedRefs,
        ("", "config" | "config.worktree") => Role::Config,
        ("", "commondir" | "gitdir") => Role::Pointer,
        ("", _) if name.starts_with("BISECT_") || name.starts_with("sharedindex.") => Role::Data,
        ("objects", "info/alternates" | "info/http-alternates") => Role::Unknown,
        ("rebase-merge", "git-rebase-todo" | "git-rebase-todo.backup") => Role::Todo,
        ("sequencer", "todo") => Role::Todo,
        // Git runs `git-merge-NAME`, and passes the options on to other commands.
        ("rebase-merge" | "rebase-apply", "strategy") => Role::Checked(is_strategy),
        ("rebase-merge" | "rebase-apply", "gpg_sign_opt") => {
            Role::Checked(|text| text.starts_with(b"-S"))
        }
        ("rebase-apply", "apply-opt") => Role::Checked(|text| text.trim().is_empty()),
        ("sequencer", "opts") => Role::Checked(|text| {
            let harmless = |(key, value): &(Key, bstr::BString)| {
                key.section == "options" && (key.name != "strategy" || is_strategy(value))
            };
            is_plain(text) && Config::parse(text).is_ok_and(|it| it.settings.iter().all(harmless))
        }),
        // With a HEAD, the directory could itself be taken for a repository.
        _ if OPERATIONS.contains(&dir) && inner.ends_with("HEAD") => Role::Unknown,
        _ if OPERATIONS.contains(&dir) || super::SHARED.contains(&dir) => Role::Data,
        _ if STATE_FILES.contains(&&*text) => Role::Data,
        _ => Role::Unknown,
    }
}

pub fn is_object_id(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}

fn is_strategy(text: &[u8]) -> bool {
    STRATEGIES.iter().any(|name| name.as_bytes() == text.trim_end())
}

/// Whether a config file is free of the corners where two parsers might disagree.
pub fn is_plain(text: &[u8]) -> bool {
    text.iter().all(|c| *c != b'\\' && (!c.is_ascii_control() || matches!(c, b'\n' | b'\t')))
}

/// The list without `exec` lines, or any other that git's own steps do not account for.
pub fn without_commands(todo: &[u8]) -> Vec<u8> {
    let inert = |line: &&[u8]| {
        let verb = line.split(|c| b" \t\r\n".contains(c)).find(|word| !word.is_empty());
        verb.is_none_or(|verb| verb[0] == b'#' || TODO_VERBS.iter().any(|ok| ok.as_bytes() == verb))
    };
    todo.lines_with_terminator().filter(inert).flatten().copied().collect()
}

/// Whose configuration a setting would go into.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Person,
    /// A repository that the command made. The test says whether a local remote is guarded too.
    Command(&'a dyn Fn(&Path) -> bool),
}

pub fn is_inert(key: &Key, value: &[u8], owner: Owner) -> bool {
    let subsection = key.subsection.as_ref();
    if value.iter().chain(subsection.into_iter().flat_map(|s| s.iter())).any(u8::is_ascii_control) {
        return false;
    }
    let word = value.first().is_some_and(|first| *first != b'-')
        && value.iter().all(|c| c.is_ascii_alphanumeric() || b"._-".contains(c));
    let guarded = match (key.section.as_str(), subsection.is_some(), key.name.as_str(), owner) {
        // Anything with a slash or a colon would be taken for an address.
        ("branch", true, "remote" | "pushremote", _) => return word && value != b"..",
        ("branch", true, "merge", _) => return value.starts_with(b"refs/"),
        ("branch", true, "rebase", _) => return word,
        (.., Owner::Person) => return false,
        (.., Owner::Command(guarded)) => guarded,
    };
    match (key.section.as_str(), subsection.is_some(), key.name.as_str()) {
        ("core", false, "repositoryformatversion" | "filemode" | "bare" | "logallrefupdates")
        | ("core", false, "ignorecase" | "symlinks" | "precomposeunicode" | "autocrlf")
        | ("core", false, "sparsecheckout" | "sparsecheckoutcone")
        | ("extensions", false, "objectformat" | "refstorage" | "worktreeconfig")
        | ("remote", true, "mirror" | "promisor")
        | ("submodule", _, "active") => word,
        ("commit" | "tag", false, "gpgsign") => value == b"false",
        ("user", false, "name" | "email") | ("remote", true, "partialclonefilter") => true,
        ("remote", true, "tagopt") => value == b"--no-tags" || value == b"--tags",
        ("remote", true, "fetch") => value.starts_with(b"+refs/") || value.starts_with(b"refs/"),
        ("remote" | "submodule", true, "url") => {
            let host = ["https://", "http://", "ssh://", "git://", "git@"]
                .iter()
                .find_map(|scheme| value.strip_prefix(scheme.as_bytes()));
            let local =
                Path::new(OsStr::from_bytes(value.strip_prefix(b"file://").unwrap_or(value)));
            match host {
                Some(host) => host.first().is_some_and(u8::is_ascii_alphanumeric),
                None => local.is_absolute() && !value.contains(&b'%') && guarded(local),
            }
        }
        _ => false,
    }
}

/// Names the settings that were withheld, without their values, which may be secret.
pub fn describe<'a>(keys: impl IntoIterator<Item = &'a Key>) -> String {
    let names: Vec<_> = keys.into_iter().take(11).map(Key::to_string).collect();
    let more = if names.len() > 10 { " and more" } else { "" };
    format!("git settings: {}{more}", names[..names.len().min(10)].join(", "))
}
