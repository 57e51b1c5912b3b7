//! The built-in lists of secret files and protected paths.
//!
//! Both look only at a path's trailing components, and ignore letter case because some file
//! systems do.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// Why a path may be changed only with a person's yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protected {
    /// Git's own files, or a file that git's configuration points at.
    Git,
    /// Something outside the sandbox runs it, or takes settings from it.
    RunsCode,
    /// An agent reads it as instructions.
    Instructions,
}

// In these tables `*` matches within a file's own name, and a final `/` takes in the directory and
// everything beneath it.
const SECRET: &[&str] = &[
    ".env", ".env.*", ".env~", "*.env", ".dev.vars", ".netrc", "_netrc", ".git-credentials",
    ".pgpass", ".my.cnf", ".npmrc", ".pypirc", ".htpasswd", ".vault-token", ".s3cfg",
    "credentials.json", ".credentials.json", "application_default_credentials.json",
    "credentials.tfrc.json", "*.tfstate", "*.tfstate.backup", "terraform.tfstate.*", "#.env#",
    "id_rsa.bak", "id_rsa.old", "id_ed25519.bak", "id_ed25519.old", "*.pem.bak", "*.key.bak",
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "ssh_host_*_key", "id_rsa_*", "id_ecdsa_*",
    "id_ed25519_*", "*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx",
    ".ssh/", ".gnupg/", ".password-store/", ".aws/", ".azure/", ".config/gcloud/",
    "share/keyrings/", ".kube/config", ".docker/config.json", ".cargo/credentials",
    ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml", ".codex/auth.json",
    "gh/hosts.yml", "git/credentials", "etc/shadow", "etc/shadow-", "etc/gshadow", "etc/gshadow-",
];

/// Templates, and the public certificate bundles and sample keys that installed packages hold.
const NOT_SECRET: &[&str] = &[
    ".env*.example", ".env*.sample", ".env*.template", ".env*.dist", "example.env", "sample.env",
    "template.env", "*.pub", "cacert.pem", "ca-bundle.pem", "roots.pem", "node_modules/",
    "site-packages/",
];

const GIT: &[&str] = &[".git/", ".gitconfig", ".config/git/"];

const RUNS_CODE: &[&str] = &[
    ".vouchsafe/", ".envrc", ".vscode/tasks.json", ".vscode/settings.json", ".vscode/launch.json",
    ".vscode/mcp.json", "*.code-workspace", ".idea/runconfigurations/", ".idea/workspace.xml",
    ".zed/", ".nvim.lua", ".nvimrc", ".exrc", ".dir-locals.el", ".claude/", ".codex/", ".cursor/",
    ".gemini/", ".windsurf/", ".opencode/", "opencode.json", ".mcp.json", ".aider.conf.yml",
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".config/fish/", ".config/autostart/",
    ".config/systemd/", "rust-toolchain", "rust-toolchain.toml", ".cargo/config",
    ".cargo/config.toml", ".yarnrc", ".yarnrc.yml", ".yarn/plugins/", ".yarn/releases/",
    ".pnpmfile.*", "pnpm-workspace.yaml", ".npmrc", "mise.toml", ".mise.toml", "mise.*.toml",
    ".mise.*.toml", ".mise/", "mise/config.toml", "mise/config.local.toml", "mise/conf.d/",
    ".lintstagedrc*", "lint-staged.config.*", "rust-analyzer.toml", ".lazy.lua", ".lvimrc",
    ".vimrc", ".nano-staged.*", "nano-staged.config.*", ".tool-versions", ".helix/",
];

const INSTRUCTIONS: &[&str] = &[
    "agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md", ".cursorrules",
    ".windsurfrules", ".clinerules/", ".github/copilot-instructions.md", "synapse.md", ".agents/",
];

/// Whether a file at this path is taken to hold credentials.
pub fn is_secret(path: &Path) -> bool {
    static TABLES: LazyLock<[Table; 2]> = LazyLock::new(|| [SECRET, NOT_SECRET].map(Table::of));
    let [secret, not_secret] = &*TABLES;
    let names = lowercase_names(path);
    secret.lists(&names) && !not_secret.lists(&names)
}

/// Whether a file or directory of this name could make a path secret. Unlike [`is_secret`], it is
/// quick enough to ask of every name in a large tree.
pub fn may_be_secret(name: &OsStr) -> bool {
    /// The start and the end that a name must have, by its last byte. The first holds those that
    /// can end in any.
    type Patterns = [Vec<(&'static [u8], &'static [u8])>; 128];
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
        let mut patterns: Patterns = std::array::from_fn(|_| Vec::new());
        for last in SECRET.iter().filter_map(|it| it.trim_end_matches('/').rsplit('/').next()) {
            let (start, end) = last.split_once('*').unwrap_or((last, last));
            patterns[usize::from(end.bytes().last().unwrap_or(0))]
                .push((start.as_bytes(), end.as_bytes()));
        }
        patterns
    });
    let name = name.as_encoded_bytes();
    let by_end = name.last().and_then(|last| PATTERNS.get(usize::from(last.to_ascii_lowercase())));
    PATTERNS[0].iter().chain(by_end.into_iter().flatten()).any(|(start, end)| {
        name.len() >= start.len().max(end.len())
            && name[..start.len()].eq_ignore_ascii_case(start)
            && name[name.len() - end.len()..].eq_ignore_ascii_case(end)
    })
}

/// Why this path is protected, if it is.
pub fn protection(path: &Path) -> Option<Protected> {
    static TABLES: LazyLock<[(Table, Protected); 3]> = LazyLock::new(|| {
        [
            (Table::of(GIT), Protected::Git),
            (Table::of(RUNS_CODE), Protected::RunsCode),
            (Table::of(INSTRUCTIONS), Protected::Instructions),
        ]
    });
    let names = lowercase_names(path);
    TABLES.iter().find_map(|(table, why)| table.lists(&names).then_some(*why))
}

/// Every name between slashes, as in `/a/b/`. A search asks this of each file, so it is one string.
fn lowercase_names(path: &Path) -> String {
    let mut names = String::with_capacity(path.as_os_str().len() + 3);
    for name in path {
        names.push('/');
        names.push_str(&name.to_str().map_or_else(|| name.to_string_lossy(), Into::into));
    }
    names.push('/');
    names.make_ascii_lowercase();
    names
}

/// A table's entries, by their form. Every write of a command is looked up in some.
#[derive(Default)]
struct Table {
    /// The start and the end of a file's own name.
    starred: Vec<(&'static str, &'static str)>,
    directories: Vec<&'static str>,
    files: Vec<&'static str>,
}

impl Table {
    fn of(entries: &[&'static str]) -> Self {
        let mut table = Self::default();
        for entry in entries {
            match entry.split_once('*') {
                Some(ends) => table.starred.push(ends),
                None if entry.ends_with('/') => table.directories.push(entry),
                None => table.files.push(entry),
            }
        }
        table
    }

    fn lists(&self, names: &str) -> bool {
        let path = &names[..names.len() - 1];
        let last = path.rsplit('/').next().unwrap_or_default();
        // Comparing one byte first spares nearly every comparison of the whole.
        let is_file = |entry: &&str| {
            entry.bytes().last() == path.bytes().last()
                && path.strip_suffix(entry).is_some_and(|above| above.ends_with('/'))
        };
        let starts_directory = |rest: &str| {
            let mut entries = self.directories.iter();
            entries.any(|it| it.bytes().next() == rest.bytes().next() && rest.starts_with(it))
        };
        let is_starred = |(start, end): &(&str, &str)| {
            last.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
        };
        self.files.iter().any(is_file)
            || self.starred.iter().any(is_starred)
            || path.match_indices('/').any(|(at, _)| starts_directory(&names[at + 1..]))
    }
}

#[test]
fn a_star_stands_only_in_an_entry_of_one_name() {
    let entries = [SECRET, NOT_SECRET, GIT, RUNS_CODE, INSTRUCTIONS].concat();
    assert!(entries.iter().all(|it| !it.contains('*') || it.matches(['*', '/']).count() == 1));
}

#[test]
fn every_secret_path_has_a_name_that_may_be_secret() {
    for entry in SECRET {
        let path = format!("/w/{}", entry.replace('*', "Zz").to_uppercase());
        assert!(Path::new(&path).file_name().is_some_and(may_be_secret), "{entry}");
    }
    assert!(!["main.rs", "README", "", "\u{e9}"].iter().any(|name| may_be_secret(name.as_ref())));
}
