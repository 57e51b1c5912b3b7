//! A repository's checkouts. What a policy restricts in one, it restricts in the others.

use serde::{Deserialize, Serialize};

use crate::{AbsPath, Capability, Layer, Reach, Subject, Trust, TrustRule};

/// Their tops. It is empty for a repository that has no linked worktree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkouts {
    /// A bare repository has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main: Option<AbsPath>,
    pub linked: Vec<AbsPath>,
}

impl Checkouts {
    pub fn is_empty(&self) -> bool {
        self.linked.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = &AbsPath> {
        self.main.iter().chain(&self.linked)
    }

    /// One can lie within another.
    fn around(&self, path: &AbsPath) -> Option<&AbsPath> {
        self.all().filter(|top| top.contains(path)).max_by_key(|top| top.as_str().len())
    }
}

impl Layer {
    /// Extends what it restricts in any checkout to the same places in those within `reach`.
    pub fn restrict_copies(&mut self, checkouts: &Checkouts, reach: &[Reach]) {
        let is_reached = |top: &&AbsPath| {
            reach.iter().any(|it| it.path.contains(top) || checkouts.around(&it.path) == Some(top))
        };
        let mut copied = Self { rules: Vec::new(), trust: Vec::new(), ..self.clone() };
        for copy in checkouts.all().filter(is_reached) {
            for original in checkouts.all().filter(|it| *it != copy) {
                // To keep the agent out of one worktree, or from writing the main checkout, is a
                // reason to have it work in another.
                let is_main = checkouts.main.as_ref() == Some(original);
                for (verdict, rule) in &self.rules {
                    let wholly = is_main && rule.capability == Capability::Read;
                    let rules = rule.for_copy(original, copy, wholly).into_iter();
                    copied.rules.extend(rules.map(|it| (*verdict, it)));
                }
                copied.trust.extend(self.distrust_of_copy(original, copy, is_main));
            }
        }
        self.restrict_as(copied);
    }

    fn distrust_of_copy(&self, original: &AbsPath, copy: &AbsPath, wholly: bool) -> Vec<TrustRule> {
        let rules = || self.trust.iter().filter_map(|it| Some((it.subject.path()?, it.trust)));
        let within =
            rules().filter(|(path, trust)| *trust == Trust::Untrusted && *path != original);
        let within = within.filter_map(|(path, _)| {
            AbsPath::new(copy.join(path.strip_prefix(original).ok()?)).ok()
        });
        let around = rules().filter(|(path, _)| path.contains(original));
        let closest = around.max_by_key(|(path, _)| path.as_str().len());
        let is_distrusted =
            closest.is_some_and(|(path, trust)| trust == Trust::Untrusted && !path.contains(copy));
        let places = within.chain((wholly && is_distrusted).then(|| copy.clone()));
        places
            .map(|path| TrustRule { subject: Subject::Path(path), trust: Trust::Untrusted })
            .collect()
    }
}
