//! The paths that a server's command line names and its grants leave out. Definitions copied from
//! other agents have no grants, and a program seldom says that this is why it fails.

use std::collections::BTreeSet;
use std::path::Path;

use vouchsafe_broker::{Broker, ExtensionProcess};
use vouchsafe_common::paths::{resolve, shown};
use vouchsafe_policy::AbsPath;

use crate::history::Logged;

/// The grants that would show it those of `words` that are paths, which start at `cwd`. They tell
/// what exists outside its view, so they are only for the person.
pub(super) fn grants(
    broker: &Broker,
    process: &ExtensionProcess,
    words: &[String],
    cwd: Option<&str>,
) -> BTreeSet<String> {
    let ground = broker.log().state().authority.ground.clone();
    let sees = broker.sight_of(process);
    let start = ground.workspace.expand(cwd.unwrap_or("."), &ground.home);
    let named = words.iter().filter(|it| it.contains(['/', '.'])).map(|it| start.join(it));
    let named = named.chain(cwd.map(|_| start.clone())).filter(|it| it.exists());
    let grant = |path: AbsPath| {
        let folder = AbsPath::new(folder_of(&path)).ok();
        let path = folder.into_iter().chain([path]).find(|it| ground.admit(it).is_ok())?;
        Some(format!("read:{}", shown(&ground.workspace, &path)))
    };
    named.filter_map(|it| resolve(&it).ok()).filter(|it| !sees(it)).filter_map(grant).collect()
}

/// A script needs the files beside it, and an npm package needs the other packages.
fn folder_of(path: &Path) -> &Path {
    let packages = path.ancestors().filter(|it| it.ends_with("node_modules")).last();
    packages.or(path.parent().filter(|_| !path.is_dir())).unwrap_or(path)
}
