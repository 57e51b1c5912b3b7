//! What trust rules say of the places in reach.

use std::collections::BTreeMap;

use vouchsafe_policy::{AbsPath, Authority, Taint, Trust};

/// The writable roots, and the places beneath them that a trust rule names.
pub(crate) fn writable_places(authority: &Authority, at: i64) -> Vec<(AbsPath, Trust)> {
    let roots = authority.reach(at).into_iter().filter(|it| it.writable);
    let roots: Vec<_> = roots.map(|it| it.path).collect();
    let ruled = authority.trust_rules().filter_map(|rule| rule.subject.path());
    let ruled = ruled.filter(|path| roots.iter().any(|root| root.contains(path)));
    let trust = authority.trust_of_paths();
    let places: BTreeMap<_, _> =
        roots.iter().chain(ruled).map(|it| (it.clone(), trust(it))).collect();
    places.into_iter().collect()
}

pub(crate) fn untrusted_parts(authority: &Authority, at: i64) -> Vec<Taint> {
    let reach = authority.reach(at);
    reach
        .iter()
        .filter_map(|root| authority.untrusted_part(&root.path))
        .cloned()
        .map(Taint::from)
        .collect()
}
