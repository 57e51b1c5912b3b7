//! Which untrusted sources a file's text, or its name, comes from.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use vouchsafe_common::disk::FileId;
use vouchsafe_policy::{AbsPath, Authority, Taint, Trust};
use vouchsafe_sandbox::gitfiles::roles::in_dot_git;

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
) -> BTreeSet<Taint> {
    let untrusted: Vec<_> = files.iter().filter(|it| is_untrusted(authority, it)).collect();
    let outermost = |file: &AbsPath| {
        let places = file.ancestors().take_while(|it| root.contains(it)).flat_map(AbsPath::new);
        places.take_while(|it| is_untrusted(authority, it)).last().unwrap_or_else(|| file.clone())
    };
    let source = |file: &&AbsPath| match untrusted.len() {
        ..=MAX_NAMED => (*file).clone().into(),
        _ => outermost(file).into(),
    };
    untrusted.iter().map(source).collect()
}

/// For the text of these marked files, found at or beneath `root`.
pub(crate) fn of_marked(root: &AbsPath, files: &[AbsPath]) -> Vec<Taint> {
    match files.len() {
        ..=MAX_NAMED => files.iter().cloned().map(Taint::MarkedFile).collect(),
        _ => vec![Taint::MarkedFilesIn(root.clone())],
    }
}

impl Broker {
    pub(crate) fn sources_of_file(&self, file: &AbsPath) -> BTreeSet<Taint> {
        self.sources_of_text(&self.authority(), file, std::slice::from_ref(file))
    }

    /// For text that has been read from these files. The log must not be locked.
    pub(crate) fn sources_of_text(
        &self,
        authority: &Authority,
        root: &AbsPath,
        files: &[AbsPath],
    ) -> BTreeSet<Taint> {
        let mut sources = of_names(authority, root, files);
        let trusted: Vec<_> = files.iter().filter(|it| !is_untrusted(authority, it)).collect();
        sources.extend(of_marked(root, &self.marked(&trusted)));
        let messages =
            trusted.iter().filter(|it| in_dot_git(it)).flat_map(|it| self.marks.messages_in(it));
        sources.extend(of_marked(root, &messages.collect::<Vec<_>>()));
        sources.extend(self.untrusted_twins(authority, &trusted).into_iter().map(Taint::from));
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
