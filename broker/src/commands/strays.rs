//! Notices a write that seems to land beside the workspace, and really goes to the private home.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk;
use vouchsafe_common::text::{clip, some_of};
use vouchsafe_policy::Ground;
use vouchsafe_sandbox::{MountKind, Plan};

/// What the private home holds in the directories that lead down to the workspace.
pub(crate) struct Strays(BTreeSet<Stray>);

/// A path from the home, with the time of its last change.
type Stray = (PathBuf, i64);

impl Strays {
    pub fn before(ground: &Ground, plan: &Plan) -> Self {
        Self(Self::look(ground, plan))
    }

    /// Call this once the command has ended.
    pub fn note(&self, ground: &Ground, plan: &Plan) -> Option<String> {
        let now = Self::look(ground, plan);
        let names = now.difference(&self.0).map(|(path, _)| format!("~/{}", path.display()));
        Some(format!(
            "{} went to the sandbox's private home, where the person will not find it. Write in the \
             workspace, or use write_file, which asks.",
            some_of(names.map(|it| clip(&it, 100)))?
        ))
    }

    fn look(ground: &Ground, plan: &Plan) -> BTreeSet<Stray> {
        let Ground { workspace, home, .. } = ground;
        let private = plan.mounts.iter().find_map(|mount| match &mount.kind {
            MountKind::Private { source, .. } if mount.at == **home => Some(&source.path),
            _ => None,
        });
        let Some(private) = private else { return BTreeSet::new() };
        let way_down = workspace.strip_prefix(home).ok().and_then(Path::parent);
        let mut found = BTreeSet::new();
        for dir in way_down.unwrap_or(Path::new("")).ancestors() {
            for (name, stat) in disk::list(&private.join(dir)).unwrap_or_default() {
                let path = dir.join(&name);
                // Tools keep their caches under hidden names, and the sandbox makes mount points.
                let is_mounted = plan.mounts.iter().any(|it| it.at.starts_with(home.join(&path)));
                if !is_mounted && !name.as_encoded_bytes().starts_with(b".") {
                    found.insert((path, stat.changed));
                }
            }
        }
        found
    }
}
