//! The paths that a guest's command line names and its grants leave out. Definitions copied from
//! other agents have no grants, and a program seldom says that this is why it fails.

use std::collections::BTreeSet;
use std::path::Path;

use vouchsafe_policy::{AbsPath, Scope};

use super::{Broker, Guest};
use crate::paths::resolve;
use crate::sandbox::{MountKind, is_system_path};

impl Broker {
    /// The grants that would show it those of `words` that are paths, which start at `cwd`. They
    /// tell what exists outside its view, so they are only for the person.
    pub(crate) fn grants_for_unseen(
        &self,
        guest: &Guest,
        words: &[String],
        cwd: Option<&str>,
    ) -> BTreeSet<String> {
        let (workspace, home) = (&self.ground.workspace, &self.ground.home);
        let scopes = self.scopes_of(guest).unwrap_or_default();
        let granted = scopes.iter().filter_map(Scope::path);
        let granted: Vec<_> = granted.chain(guest.directory.iter().map(|it| &it.0)).collect();
        let lent = |path: &AbsPath| {
            let mut mounts = self.toolchains().mounts.iter();
            mounts.any(|it| matches!(it.kind, MountKind::Host { .. }) && path.starts_with(&it.at))
        };
        let unseen = |path: &AbsPath| {
            let given = granted.iter().any(|it| it.contains(path));
            !(given || is_system_path(path) || lent(path) && !workspace.contains(path))
        };
        let start = workspace.expand(cwd.unwrap_or("."), home);
        let named = words.iter().filter(|it| it.contains(['/', '.'])).map(|it| start.join(it));
        let named = named.chain(cwd.map(|_| start.clone())).filter(|it| it.exists());
        let grant = |path: AbsPath| {
            let folder = AbsPath::new(folder_of(&path)).ok();
            let path = folder.into_iter().chain([path]).find(|it| self.ground.admit(it).is_ok())?;
            Some(format!("read:{}", self.shown(&path)))
        };
        named.filter_map(|it| resolve(&it).ok()).filter(unseen).filter_map(grant).collect()
    }
}

/// A script needs the files beside it, and an npm package needs the other packages.
fn folder_of(path: &Path) -> &Path {
    let packages = path.ancestors().filter(|it| it.ends_with("node_modules")).last();
    packages.or(path.parent().filter(|_| !path.is_dir())).unwrap_or(path)
}
