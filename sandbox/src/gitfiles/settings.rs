//! The changes to a repository's settings that run nothing and redirect nothing.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};

use super::config::{Config, Key};

/// What the judgement needs to know of the repository and its surroundings.
pub trait Repository {
    /// Commands made it, and nobody else has committed in it.
    fn is_agents(&self) -> bool;
    fn is_submodule(&self) -> bool;
    /// Whether it has had a branch of this name before the command.
    fn had_branch(&self, name: &BStr) -> bool;
    /// Whether a command added this remote, with this address.
    fn was_added(&self, remote: &BStr, url: &BStr) -> bool;
    /// Whether the gate sees every write at this path, which may start at the git directory.
    fn is_gated(&self, path: &Path) -> bool;
    /// Whether commands can write at this path unseen, and what they write there lasts.
    fn is_exposed(&self, path: &Path) -> bool;
}

/// One version of a settings file and the next.
pub struct Edit<'a> {
    pub old: &'a Config,
    pub new: &'a Config,
}

impl Edit<'_> {
    pub fn changed_keys(&self) -> BTreeSet<&Key> {
        let old = self.old.by_key();
        let new = self.new.by_key();
        let keys = old.keys().chain(new.keys()).copied();
        keys.filter(|key| old.get(key) != new.get(key)).collect()
    }

    /// The changed keys that need a person.
    pub fn objections(&self, repository: &dyn Repository) -> Vec<&Key> {
        let old = self.old.by_key();
        let new = self.new.by_key();
        let passes = |key: &Key| {
            let removable = || repository.is_agents() || self.is_removable(key, repository);
            let mut added = (new.get(key).into_iter().flatten())
                .filter(|value| !old.get(key).is_some_and(|known| known.contains(value)));
            (!old.contains_key(key) || removable())
                && added.all(|value| self.is_inert(key, value.as_bstr(), repository))
        };
        self.changed_keys().into_iter().filter(|key| !passes(key)).collect()
    }

    /// The remotes that it defines for the first time, or whose address it changes.
    pub fn new_addresses(&self) -> impl Iterator<Item = (&BString, &BString)> {
        let fresh = self.new.settings.iter().filter(|it| !self.old.settings.contains(it));
        let urls = fresh.filter(|(key, _)| key.section == "remote" && key.name == "url");
        urls.filter_map(|(key, url)| Some((key.subsection.as_ref()?, url)))
    }

    /// Whether the person loses nothing that protects them if this key goes or changes.
    fn is_removable(&self, key: &Key, repository: &dyn Repository) -> bool {
        match (key.section.as_str(), &key.subsection, key.name.as_str()) {
            ("remote", Some(remote), "url") => self.is_added(remote.as_bstr(), repository),
            ("remote", Some(_), name) => REMOTE_OPTIONS.contains(&name) || name == "fetch",
            // Without it, a push would go where the branch is fetched from.
            ("branch", Some(_), "pushremote") => !self.new_defines_section(key),
            // The person's next `submodule update` would clone from there, and push there later.
            // Once it is removed, any other can be set unasked.
            ("submodule", _, "url") => false,
            ("branch", Some(_), _) | ("submodule", _, "active") => true,
            ("core", None, "worktree") => repository.is_submodule(),
            (section, _, name) => ANYONES.contains(&(section, name)),
        }
    }

    fn new_defines_section(&self, key: &Key) -> bool {
        let same = |other: &Key| other.section == key.section && other.subsection == key.subsection;
        self.new.settings.iter().any(|(other, _)| same(other))
    }

    fn is_inert(&self, key: &Key, value: &BStr, repository: &dyn Repository) -> bool {
        let subsection = key.subsection.as_ref().map(|it| it.as_bstr());
        let mut bytes = value.iter().chain(subsection.into_iter().flat_map(|it| it.iter()));
        if bytes.any(u8::is_ascii_control) {
            return false;
        }
        let agents = repository.is_agents();
        match (key.section.as_str(), subsection, key.name.as_str()) {
            ("branch", Some(branch), "remote" | "pushremote") => {
                self.may_track(branch, value, repository)
            }
            ("branch", Some(_), "merge") => value.starts_with(b"refs/"),
            ("branch", Some(_), "description" | "vscode-merge-base") => true,
            ("branch", Some(_), "rebase") | ("submodule", Some(_), "active") => is_word(value),
            ("submodule", None, "active") => true,
            ("submodule", Some(_), "url") => is_address(value, repository),
            ("submodule", Some(_), "gitdir") => {
                value.starts_with(b".git/modules/") && !value.contains_str("..")
            }
            ("remote", Some(remote), "url") => {
                (agents || self.is_free(remote) || self.is_added(remote, repository))
                    && is_address(value, repository)
            }
            ("remote", Some(remote), "fetch") => {
                let refspec = value.trim_start_with(|c| c == '+');
                refspec.starts_with(b"refs/")
                    && (agents
                        || fetches_plainly(refspec, remote)
                        || self.is_free(remote) && self.is_being_renamed(refspec, repository))
            }
            ("remote", Some(_), "tagopt") => value == "--no-tags" || value == "--tags",
            ("remote", Some(_), name) if REMOTE_OPTIONS.contains(&name) => true,
            ("core", None, "worktree") => {
                (agents || repository.is_submodule()) && repository.is_gated(as_path(value))
            }
            ("user", None, "name" | "email") => agents,
            ("commit" | "tag", None, "gpgsign") => agents && value == "false",
            ("advice" | "color", _, _) => is_word(value),
            (section, _, name) => {
                let listed = |table: &[(&str, &str)]| table.contains(&(section, name));
                // Git refuses to work in a repository where one of these has any other value.
                let is_switch = ["core", "index", "extensions"].contains(&section);
                let is_valid = if is_switch { is_boolean(value) } else { is_word(value) };
                is_valid && listed(ANYONES) || agents && is_word(value) && listed(AGENTS)
            }
        }
    }

    /// A branch that the person has must not come to push to an address that a command chose.
    fn may_track(&self, branch: &BStr, remote: &BStr, repository: &dyn Repository) -> bool {
        let key = Key { subsection: Some(remote.into()), ..Key::new("remote", "url") };
        // Git takes a name that no remote has for a path.
        let is_defined = remote == "." || self.new.settings.iter().any(|(it, _)| *it == key);
        let is_persons =
            remote == "." || !self.is_free(remote) && !self.is_added(remote, repository);
        is_defined && (is_persons || repository.is_agents() || !repository.had_branch(branch))
    }

    /// Whether no remote had this name, and nothing was to be pushed to one that has it.
    fn is_free(&self, remote: &BStr) -> bool {
        !self.old.settings.iter().any(|(key, value)| match (&*key.section, &*key.name) {
            ("remote", "pushdefault") | ("branch", "remote" | "pushremote") => value == remote,
            // A branch that names no remote pushes to this one.
            ("remote", "url") if remote == "origin" => true,
            ("remote", _) => key.subsection.as_ref().is_some_and(|it| it == remote),
            _ => false,
        })
    }

    /// Git gives a remote its new name before it mends where that fetches to.
    fn is_being_renamed(&self, refspec: &[u8], repository: &dyn Repository) -> bool {
        let remotes = self.old.settings.iter().filter(|(key, _)| key.section == "remote");
        let mut names = remotes.filter_map(|(key, _)| Some(key.subsection.as_ref()?.as_bstr()));
        let is_gone = |name: &BStr| {
            !self.new.settings.iter().any(|(it, _)| {
                it.section == "remote" && it.subsection.as_ref().is_some_and(|it| it == name)
            })
        };
        names.any(|name| {
            is_gone(name) && self.is_added(name, repository) && fetches_plainly(refspec, name)
        })
    }

    fn is_added(&self, remote: &BStr, repository: &dyn Repository) -> bool {
        let key = Key { subsection: Some(remote.into()), ..Key::new("remote", "url") };
        let mut urls = self.old.settings.iter().filter(|(it, _)| *it == key).peekable();
        urls.peek().is_some() && urls.all(|(_, url)| repository.was_added(remote, url.as_bstr()))
    }
}

const REMOTE_OPTIONS: [&str; 4] = ["tagopt", "promisor", "partialclonefilter", "gh-resolved"];

/// Switches that a command may set in any repository.
const ANYONES: &[(&str, &str)] = &[
    ("core", "repositoryformatversion"),
    ("core", "sparsecheckout"),
    ("core", "sparsecheckoutcone"),
    ("index", "sparse"),
    ("extensions", "worktreeconfig"),
    ("extensions", "relativeworktrees"),
    ("pull", "rebase"),
    ("pull", "ff"),
    ("push", "autosetupremote"),
    ("rerere", "enabled"),
    ("lfs", "repositoryformatversion"),
    ("lfs", "access"),
    ("lfs", "locksverify"),
];

/// What `git init` and `git clone` write, and scripts often add. In the person's repository these
/// would change what their own git does.
const AGENTS: &[(&str, &str)] = &[
    ("core", "filemode"),
    ("core", "bare"),
    ("core", "logallrefupdates"),
    ("core", "ignorecase"),
    ("core", "symlinks"),
    ("core", "precomposeunicode"),
    ("core", "autocrlf"),
    ("core", "longpaths"),
    ("extensions", "objectformat"),
    ("extensions", "refstorage"),
    ("extensions", "submodulepathconfig"),
    ("init", "defaultbranch"),
    ("remote", "mirror"),
    ("gc", "auto"),
    ("maintenance", "auto"),
];

/// Whether each ref that it fetches lands where the person would look for that very ref.
fn fetches_plainly(refspec: &[u8], remote: &BStr) -> bool {
    let own = [b":refs/remotes/", &**remote, b"/"].concat();
    refspec.split_once_str(&own).is_some_and(|(source, name)| {
        let is_same_branch = source.strip_prefix(b"refs/heads/") == Some(name);
        (is_same_branch || name.starts_with(b"pr/")) && !name.contains_str("..")
    })
}

fn is_boolean(value: &[u8]) -> bool {
    ["true", "false", "yes", "no", "on", "off", "0", "1"]
        .iter()
        .any(|it| value.eq_ignore_ascii_case(it.as_bytes()))
}

fn is_word(value: &[u8]) -> bool {
    value.first().is_some_and(|first| *first != b'-')
        && value.iter().all(|c| c.is_ascii_alphanumeric() || b"._-".contains(c))
}

fn as_path(value: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(value))
}

/// An address that names no helper program. A push to a local one runs the hooks that are there.
fn is_address(value: &[u8], repository: &dyn Repository) -> bool {
    let schemes = ["https://", "http://", "ssh://", "git://", "git@"];
    match schemes.iter().find_map(|scheme| value.strip_prefix(scheme.as_bytes())) {
        Some(host) => host.first().is_some_and(u8::is_ascii_alphanumeric),
        None => {
            let local = value.strip_prefix(b"file://").unwrap_or(value);
            local.first().is_some_and(|first| !b"-~".contains(first))
                && local.find_byteset(b":%").is_none()
                && !repository.is_exposed(as_path(local))
        }
    }
}

/// Whether each line that `new` adds is free of the corners where two parsers might disagree.
/// Otherwise git could read a setting there that nothing here saw.
pub fn is_plainly_written(old: &[u8], new: &[u8]) -> bool {
    let known: HashSet<_> = statements(old).collect();
    statements(new).filter(|it| !known.contains(it)).all(|statement| {
        let line = statement.trim_with(|c| matches!(c, ' ' | '\t' | '\n'));
        let is_plain = |c: &u8| *c != b'\\' && (*c == b'\t' || !c.is_ascii_control());
        let quotes = line.iter().filter(|c| **c == b'"').count();
        let is_one_thing = match line.first() {
            Some(b'[') => line.find_byte(b']') == Some(line.len() - 1),
            Some(first) => first.is_ascii_alphabetic() || b"#;".contains(first),
            None => true,
        };
        line.iter().all(is_plain) && quotes % 2 == 0 && is_one_thing
    })
}

/// Lines, of which one that ends in a backslash is kept with the next.
pub(super) fn statements(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let mut length = 0;
        for line in rest.lines_with_terminator() {
            length += line.len();
            if !line.trim_end_with(|c| c == '\n' || c == '\r').ends_with(b"\\") {
                break;
            }
        }
        let (statement, after) = rest.split_at(length);
        rest = after;
        (length > 0).then(|| statement.strip_suffix(b"\n").unwrap_or(statement))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\nhooksPath = h\n[remote \"origin\"]\nurl = https://a.example/x\n\
        [remote \"fork\"]\nurl = https://b.example/x\n[branch \"old\"]\nremote = gone\n\
        [submodule \"old\"]\nurl = https://d.example/x\n";

    /// It has a branch `main`, and a command added its remote `fork`.
    struct Persons;

    impl Repository for Persons {
        fn is_agents(&self) -> bool {
            false
        }
        fn is_submodule(&self) -> bool {
            false
        }
        fn had_branch(&self, name: &BStr) -> bool {
            name == "main"
        }
        fn was_added(&self, remote: &BStr, _: &BStr) -> bool {
            remote == "fork"
        }
        fn is_gated(&self, _: &Path) -> bool {
            true
        }
        fn is_exposed(&self, path: &Path) -> bool {
            path.starts_with("/state")
        }
    }

    fn passes(new: &str) -> bool {
        let [old, parsed] = [OLD, new].map(|text| Config::parse(text.as_bytes()).unwrap());
        is_plainly_written(OLD.as_bytes(), new.as_bytes())
            && Edit { old: &old, new: &parsed }.objections(&Persons).is_empty()
    }

    #[test]
    fn tracking_a_new_remote_and_sparse_checkout_pass() {
        for added in [
            "[branch \"main\"]\nremote = origin\nmerge = refs/heads/main",
            "[branch \"topic\"]\nremote = fork",
            "[remote \"up\"]\nurl = git@c.example:x\nfetch = +refs/heads/*:refs/remotes/up/*",
            "[core]\nsparseCheckout = true\n[extensions]\nworktreeConfig = true",
            "[submodule \"lib\"]\nactive = true\nurl = /work/up",
        ] {
            assert!(passes(&format!("{OLD}{added}\n")), "{added}");
        }
    }

    #[test]
    fn what_runs_a_program_or_redirects_the_persons_git_does_not() {
        for added in [
            "[core]\npager = evil",
            "[core] sparseCheckout = true",
            "[core]\nworktree = ../elsewhere",
            "[include]\npath = x",
            "[user]\nemail = other@example.com",
            "[extensions]\nrefStorage = reftable",
            "[branch \"main\"]\nremote = fork",
            "[branch \"main\"]\npushRemote = up\n[remote \"up\"]\nurl = https://c.example/x",
            "[branch \"topic\"]\nremote = undefined",
            "[remote]\npushDefault = fork",
            "[remote \"gone\"]\nurl = https://c.example/x",
            "[remote \"origin\"]\nurl = https://c.example/x",
            "[remote \"origin\"]\npushurl = https://c.example/x",
            "[remote \"up\"]\nurl = ext::evil",
            "[remote \"up\"]\nurl = /state/home/x",
            "[remote \"fork\"]\nfetch = +refs/heads/*:refs/heads/*",
            "[remote \"origin\"]\nfetch = +refs/pull/1/head:refs/remotes/origin/main",
            "[remote \"origin\"]\nfetch = +refs/heads/*:refs/remotes/fork/*",
            "[core]\nrepositoryFormatVersion = 9",
            "[branch \"topic\"]\ndescription = a\\\nb",
        ] {
            assert!(!passes(&format!("{OLD}{added}\n")), "{added}");
        }
        assert!(!passes(&OLD.replace("hooksPath = h\n", "")));
        assert!(!passes(&OLD.replace("url = https://a.example/x\n", "")));
        assert!(!passes(&OLD.replace("d.example", "c.example")));
        assert!(!passes(&OLD.replace("url = https://d.example/x\n", "")));
        assert!(passes(&OLD.replace("url = https://b.example/x\n", "")));
    }
}
