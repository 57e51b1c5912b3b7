//! A repository's checkouts. What a policy restricts in one, it restricts in the others.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{AbsPath, Capability, Layer, Rule, Subject, Trust, TrustRule, Verdict};

/// Matches any name but `.git`.
const NOT_GITS: &str = "{[!.]*,.[!g]*,.g,.g[!i]*,.gi,.gi[!t]*,.git?*}";

/// Their tops.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkouts {
    /// A bare repository has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main: Option<AbsPath>,
    pub linked: Vec<AbsPath>,
}

impl Checkouts {
    pub fn all(&self) -> impl Iterator<Item = &AbsPath> {
        self.main.iter().chain(&self.linked)
    }

    fn is_main(&self, top: &AbsPath) -> bool {
        self.main.as_ref() == Some(top)
    }

    /// The text of the rules that cover in the others what this one covers in `original`.
    fn copies_of(&self, rule: &Rule, original: &AbsPath) -> Vec<String> {
        let mut patterns = rule.patterns_within(original);
        // To keep the agent out of one worktree, or from writing the main checkout, is a reason to
        // have it work in another.
        if !self.is_main(original) || rule.capability != Capability::Read {
            patterns.retain(|it| !it.split('/').all(|part| ["", "*", "**"].contains(&part)));
        }
        let mut rules = Vec::new();
        for copy in self.all().filter(|it| *it != original) {
            let start = format!("{}:{}", rule.capability, globset::escape(copy.as_str()));
            for pattern in &patterns {
                match pattern.strip_prefix("**/").filter(|_| self.is_main(copy)) {
                    // Git's own files are there, and a rule on `*.lock` was not meant for those.
                    Some(rest) => rules.extend([
                        format!("{start}/{rest}"),
                        format!("{start}/{NOT_GITS}/**/{rest}"),
                    ]),
                    None if pattern.is_empty() => rules.push(start.clone()),
                    None => rules.push(format!("{start}/{pattern}")),
                }
            }
        }
        rules
    }
}

impl Layer {
    /// Extends what it restricts in any checkout of a repository to the same places in the others.
    pub fn restrict_copies<'a>(&mut self, repositories: impl IntoIterator<Item = &'a Checkouts>) {
        let mut rules = Vec::new();
        let mut trust = Vec::new();
        let restrictions = self.rules.iter().filter(|(verdict, _)| *verdict != Verdict::Allow);
        let restrictions: Vec<_> = restrictions.filter(|(_, it)| !self.is_a_copy(it)).collect();
        for checkouts in repositories {
            for original in checkouts.all() {
                for (verdict, rule) in &restrictions {
                    rules.extend(
                        checkouts.copies_of(rule, original).into_iter().map(|it| (*verdict, it)),
                    );
                }
                for copy in checkouts.all().filter(|it| *it != original) {
                    trust.extend(self.distrust_of_copy(
                        original,
                        copy,
                        checkouts.is_main(original),
                    ));
                }
            }
        }
        let mut known: HashSet<_> =
            self.rules.iter().map(|(verdict, it)| format!("{verdict} {it}")).collect();
        let written: HashSet<_> = self.rules.iter().map(|(_, it)| it.to_string()).collect();
        for (verdict, text) in rules {
            if known.insert(format!("{verdict} {text}"))
                && let Ok(rule) = text.parse::<Rule>()
            {
                self.copies.extend((!written.contains(&text)).then(|| rule.to_string()));
                self.rules.push((verdict, rule));
            }
        }
        for rule in trust {
            if !self.trust.contains(&rule) {
                self.copies.insert(rule.subject.to_string());
                self.trust.push(rule);
            }
        }
    }

    /// Whether no file has this rule or subject, and [`Self::restrict_copies`] added it.
    pub fn is_a_copy(&self, rule: &impl ToString) -> bool {
        !self.copies.is_empty() && self.copies.contains(&rule.to_string())
    }

    fn distrust_of_copy(&self, original: &AbsPath, copy: &AbsPath, wholly: bool) -> Vec<TrustRule> {
        let rules = || {
            self.trust
                .iter()
                .filter(|it| !self.is_a_copy(&it.subject))
                .filter_map(|it| Some((it.subject.path()?, it.trust)))
        };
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
