//! What else the files that a call read are called, then or later. An auditor may ask by any name.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, FileId, Identity, Kind, Stat};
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
        let mut files = HashMap::new();
        for (path, stat) in present.chain(replaced).filter(|(_, it)| it.kind == Kind::File) {
            opened.ids.insert(file_id(&stat));
            if stat.links > 1 && !self.is_in_a_cache(path) {
                // The later count wins, which is from before the gate linked the file to keep it.
                let known: &mut (u64, HashSet<_>) = linked.entry(stat.id).or_default();
                known.0 = stat.links.into();
                known.1.insert(path.to_owned());
                files.insert(stat.id, stat);
            }
        }
        if linked.is_empty() {
            return;
        }
        for (id, name) in self.all_names(&files) {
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

    /// To find them takes a walk of every root, so they are remembered. A new link changes its file.
    fn all_names(&self, files: &HashMap<FileId, Stat>) -> Vec<(FileId, PathBuf)> {
        let mut all = Vec::new();
        let mut sought = HashSet::new();
        for (id, now) in files {
            let is_there = |name: &PathBuf| disk::stat(name).is_some_and(|it| it.id == *id);
            match self.shared.lock().linked_names.get(id) {
                Some((then, names)) if then == now && names.iter().all(is_there) => {
                    all.extend(names.iter().map(|name| (*id, name.clone())));
                }
                _ => _ = sought.insert(*id),
            }
        }
        if sought.is_empty() {
            return all;
        }
        let found = self.names_of(&sought, Path::new("/"));
        let known = &mut self.shared.lock().linked_names;
        known.extend(sought.iter().map(|id| (*id, (files[id], Vec::new()))));
        for (id, name) in &found {
            known.entry(*id).and_modify(|(_, names)| names.push(name.clone()));
        }
        all.extend(found);
        all
    }

    /// Package managers and build tools link most of what they put there, and to nothing else.
    fn is_in_a_cache(&self, path: &Path) -> bool {
        let state = self.shared.lock();
        path.iter().any(is_package_dir)
            || path.ancestors().any(|it| state.facts.caches.contains(it))
    }
}
