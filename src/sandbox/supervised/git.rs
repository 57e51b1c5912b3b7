//! The top level of a git directory, where a command cannot be given its private copy whole.
//!
//! Git's state is written in place. Its settings are read from the copy and written to the copy,
//! from where the workspace merges what is inert. Everything else is read-only.

use std::path::{Path, PathBuf};

use crate::gitfiles::inert::{Role, role};

#[derive(Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Writable, but only as a plain file or a directory made in place.
    State,
    /// This file is used in its place.
    Diverted(PathBuf),
    ReadOnly,
}

pub fn treatment(real: &Path, copy: &Path, path: &Path) -> Treatment {
    let Ok(relative) = path.strip_prefix(real) else { return Treatment::ReadOnly };
    // A command cannot change the copy's layout, which so tells where submodules and worktrees are.
    let nested = |dir: &&Path| {
        (dir.starts_with("modules") || dir.starts_with("worktrees"))
            && copy.join(dir).join("HEAD").is_file()
    };
    let git_dir = relative.ancestors().skip(1).find(nested);
    let inner = git_dir.and_then(|dir| relative.strip_prefix(dir).ok()).unwrap_or(relative);
    let is_state =
        |inner: &Path| !matches!(role(inner), Role::Config | Role::Pointer | Role::Unknown);
    let mut parents = inner.ancestors().skip(1).filter(|dir| *dir != Path::new(""));
    let holds_state =
        |dir: &Path| dir == Path::new("info") || matches!(role(&dir.join("x")), Role::Data);
    match role(inner) {
        Role::Config if copy.join(relative).is_file() => Treatment::Diverted(copy.join(relative)),
        _ if !parents.all(holds_state) => Treatment::ReadOnly,
        _ if is_state(inner) || drafted(inner).is_some_and(|name| is_state(&name)) => {
            Treatment::State
        }
        _ if holds_state(inner) => Treatment::State,
        _ => Treatment::ReadOnly,
    }
}

/// The file that git drafts under a name such as `info/refs_x7Gq2A`.
fn drafted(inner: &Path) -> Option<PathBuf> {
    let (name, random) = inner.to_str()?.rsplit_once('_')?;
    let name = if name == "sharedindex" { "sharedindex." } else { name };
    (random.len() == 6 && !random.contains('/')).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_state_is_written_in_place() {
        let dir = tempfile::tempdir().unwrap();
        let (real, copy) = (Path::new("/work/.git"), dir.path());
        std::fs::create_dir_all(copy.join("modules/a/b")).unwrap();
        for file in ["HEAD", "config", "modules/a/b/HEAD", "modules/a/b/config"] {
            std::fs::write(copy.join(file), "").unwrap();
        }
        let of = |path| treatment(real, copy, &real.join(path));
        for path in ["index.lock", "rebase-merge", "logs/refs/heads/config", "modules/a/b/HEAD"] {
            assert_eq!(of(path), Treatment::State, "{path}");
        }
        for path in ["config", "modules/a/b/config"] {
            assert_eq!(of(path), Treatment::Diverted(copy.join(path)));
        }
        for path in [
            "", "commondir", "config.worktree", "CONFIG", "hooks", "hooks/pre-commit", "included",
            "modules/new", "modules/a/HEAD", "modules/a/b/commondir", "index/config",
        ] {
            assert_eq!(of(path), Treatment::ReadOnly, "{path}");
        }
    }
}
