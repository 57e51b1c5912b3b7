//! Which untrusted sources a file's text, or its name, comes from.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use vouchsafe_common::disk::FileId;
use vouchsafe_policy::{AbsPath, Authority, Trust};

use crate::clock::now;
use crate::state::Broker;

/// More files than this are put down to the places that hold them.
const MAX_NAMED: usize = 8;

fn is_untrusted(authority: &Authority, path: &AbsPath) -> bool {
    authority.trust_of_path(path) == Trust::Untrusted
}

/// For the names of these files, found at or beneath `root`.
pub(crate) fn of_names(
    authority: &Authority,
    root: &AbsPath,
    files: &[AbsPath],
) -> BTreeSet<String> {
    let untrusted: Vec<_> = files.iter().filter(|it| is_untrusted(authority, it)).collect();
    let outermost = |file: &AbsPath| {
        let places = file.ancestors().take_while(|it| root.contains(it)).flat_map(AbsPath::new);
        places.take_while(|it| is_untrusted(authority, it)).last().unwrap_or_else(|| file.clone())
    };
    let source = |file: &&AbsPath| match untrusted.len() {
        ..=MAX_NAMED => file.to_string(),
        _ => outermost(file).to_string(),
    };
    untrusted.iter().map(source).collect()
}

/// For the text of these marked files, found at or beneath `root`.
pub(crate) fn of_marked(root: &AbsPath, files: &[AbsPath]) -> Vec<String> {
    match files.len() {
        ..=MAX_NAMED => files.iter().map(|file| format!("marked file {file}")).collect(),
        _ => vec![of_marked_in(root)],
    }
}

/// Whether the text of this marked file is among these sources of taint, or may be.
pub fn is_source_of_mark(sources: &[String], file: &AbsPath) -> bool {
    let alone = of_marked(file, std::slice::from_ref(file));
    let grouped = file.ancestors().map(of_marked_in);
    alone.into_iter().chain(grouped).any(|source| sources.contains(&source))
}

fn of_marked_in(root: &Path) -> String {
    format!("marked files in {}", root.display())
}

impl Broker {
    pub(crate) fn sources_of_file(&self, file: &AbsPath) -> BTreeSet<String> {
        self.sources_of_text(&self.authority(), file, std::slice::from_ref(file))
    }

    /// For text that has been read from these files. The log must not be locked.
    pub(crate) fn sources_of_text(
        &self,
        authority: &Authority,
        root: &AbsPath,
        files: &[AbsPath],
    ) -> BTreeSet<String> {
        let mut sources = of_names(authority, root, files);
        let trusted: Vec<_> = files.iter().filter(|it| !is_untrusted(authority, it)).collect();
        sources.extend(of_marked(root, &self.marked(&trusted)));
        sources.extend(self.untrusted_twins(authority, &trusted).iter().map(AbsPath::to_string));
        sources
    }

    /// The untrusted hard links to these files.
    fn untrusted_twins(&self, authority: &Authority, files: &[&AbsPath]) -> Vec<AbsPath> {
        let reach = authority.reach(now());
        let ruled = authority.trust_rules().filter_map(|rule| rule.subject.path());
        let mut places: Vec<_> = reach.iter().map(|it| &it.path).chain(ruled).collect();
        let trust = authority.trust_of_paths();
        places.retain(|it| trust(it) == Trust::Untrusted);
        if places.is_empty() {
            return Vec::new();
        }
        let linked = files.iter().filter_map(|it| it.symlink_metadata().ok());
        let linked = linked.filter(|it| it.is_file() && it.nlink() > 1);
        let ids: HashSet<_> =
            linked.map(|it| FileId { device: it.dev(), inode: it.ino() }).collect();
        places.retain(|_| !ids.is_empty());
        let names = places.iter().flat_map(|place| self.workspace.names_of(&ids, place));
        let names = names.filter_map(|(id, path)| Some((id, AbsPath::new(path).ok()?)));
        let twins: HashMap<_, _> = names.filter(|(_, it)| is_untrusted(authority, it)).collect();
        twins.into_values().collect()
    }

    /// Whether a note beside trusted output may quote this name.
    pub(crate) fn has_trusted_name(&self, path: &Path) -> bool {
        AbsPath::new(path).is_ok_and(|it| !is_untrusted(&self.log().state().authority, &it))
    }
}
