//! What else the files that a call read are called, then or later. An auditor may ask by any name.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Identity, Kind, Stat};
use vouchsafe_sandbox::write_gate::is_package_dir;

use super::opened::MAX_LISTED;
use super::{Opened, Workspace};

/// Tells a file from every other on its machine, whatever it is called.
pub fn file_id(file: &Stat) -> String {
    let Identity { inode, born } = file.identity();
    format!("{inode:x}.{born:x}")
}

/// The inode and the birth time that such an id stands for.
pub fn birth_of(id: &str) -> Option<Identity> {
    let (inode, born) = id.split_once('.')?;
    Some(Identity {
        inode: u64::from_str_radix(inode, 16).ok()?,
        born: i64::from_str_radix(born, 16).ok()?,
    })
}

impl Workspace {
    /// Adds the ids and the hard links of the files in `opened`. `replaced` has those that the call
    /// has since changed or removed, as it found them.
    pub(crate) fn identify(&self, opened: &mut Opened, replaced: &[(PathBuf, Stat)]) {
        let present =
            opened.files.iter().filter_map(|it| Some((Path::new(it), disk::stat(it.as_ref())?)));
        let replaced = replaced.iter().map(|(path, stat)| (path.as_path(), *stat));
        let replaced = replaced.filter(|(path, _)| opened.files.contains(&*path.to_string_lossy()));
        let mut linked = HashMap::new();
        for (path, stat) in present.chain(replaced).filter(|(_, it)| it.kind == Kind::File) {
            opened.ids.insert(file_id(&stat));
            if stat.links > 1 && !self.is_in_a_cache(path) {
                // The later count wins, which is from before the gate linked the file to keep it.
                let known: &mut (u64, HashSet<_>) = linked.entry(stat.id).or_default();
                known.0 = stat.links.into();
                known.1.insert(path.to_owned());
            }
        }
        if linked.is_empty() {
            return;
        }
        for (id, name) in self.names_of(&linked.keys().copied().collect(), Path::new("/")) {
            if linked.get_mut(&id).is_some_and(|(_, names)| names.insert(name.clone())) {
                opened.any |= opened.other_names.len() == MAX_LISTED;
                opened
                    .other_names
                    .extend((!opened.any).then(|| name.to_string_lossy().into_owned()));
            }
        }
        if linked.values().any(|(links, names)| (names.len() as u64) < *links) {
            let state = self.shared.lock();
            opened
                .linked_beyond
                .extend(state.index.roots().map(|it| it.to_string_lossy().into_owned()));
        }
    }

    /// Package managers and build tools link most of what they put there, and to nothing else.
    fn is_in_a_cache(&self, path: &Path) -> bool {
        let state = self.shared.lock();
        path.iter().any(is_package_dir)
            || path.ancestors().any(|it| state.facts.caches.contains(it))
    }
}
