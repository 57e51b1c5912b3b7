//! The built-in lists of secret files and protected paths.
//!
//! Both look only at a path's trailing components, and ignore letter case because some file
//! systems do.

use std::path::Path;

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
    ".env", ".env.*", "*.env", ".dev.vars", ".netrc", "_netrc", ".git-credentials", ".pgpass",
    ".my.cnf", ".npmrc", ".pypirc", ".htpasswd", ".vault-token", ".s3cfg", "credentials.json",
    ".credentials.json", "application_default_credentials.json", "credentials.tfrc.json",
    "*.tfstate", "*.tfstate.backup", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519",
    "id_ed25519_sk", "ssh_host_*_key", "*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks",
    "*.keystore", "*.kdbx", ".ssh/", ".gnupg/", ".password-store/", ".aws/", ".azure/",
    ".config/gcloud/", "share/keyrings/", ".kube/config", ".docker/config.json",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml",
    ".codex/auth.json", "gh/hosts.yml", "git/credentials", "etc/shadow", "etc/shadow-",
    "etc/gshadow", "etc/gshadow-",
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
    ".config/systemd/",
];

const INSTRUCTIONS: &[&str] = &[
    "agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md", ".cursorrules",
    ".windsurfrules", ".clinerules/", ".github/copilot-instructions.md",
];

/// Whether a file at this path is taken to hold credentials.
pub fn is_secret(path: &Path) -> bool {
    let names = lowercase_names(path);
    listed(SECRET, &names) && !listed(NOT_SECRET, &names)
}

/// Why this path is protected, if it is.
pub fn protection(path: &Path) -> Option<Protected> {
    let names = lowercase_names(path);
    [
        (GIT, Protected::Git),
        (RUNS_CODE, Protected::RunsCode),
        (INSTRUCTIONS, Protected::Instructions),
    ]
    .into_iter()
    .find_map(|(table, why)| listed(table, &names).then_some(why))
}

/// Every name between slashes, as in `/a/b/`. A search asks this of each file, so it is one string.
fn lowercase_names(path: &Path) -> String {
    let mut names = String::with_capacity(path.as_os_str().len() + 3);
    for name in path {
        names.push('/');
        names.push_str(&name.to_string_lossy());
    }
    names.push('/');
    names.make_ascii_lowercase();
    names
}

fn listed(table: &[&str], names: &str) -> bool {
    let path = &names[..names.len() - 1];
    let last = path.rsplit('/').next().unwrap_or_default();
    table.iter().any(|entry| match entry.bytes().position(|byte| byte == b'*') {
        Some(star) => {
            last.strip_prefix(&entry[..star]).is_some_and(|it| it.ends_with(&entry[star + 1..]))
        }
        None if entry.ends_with('/') => {
            names.contains(entry)
                && names.match_indices('/').any(|(at, _)| names[at + 1..].starts_with(entry))
        }
        None => path.strip_suffix(entry).is_some_and(|above| above.ends_with('/')),
    })
}

#[test]
fn a_star_stands_only_in_an_entry_of_one_name() {
    let entries = [SECRET, NOT_SECRET, GIT, RUNS_CODE, INSTRUCTIONS].concat();
    assert!(entries.iter().all(|it| !it.contains('*') || it.matches(['*', '/']).count() == 1));
}
