//! Turns a command line into the facts that a decision needs, which hold none of its text.

use serde::{Deserialize, Serialize};

use crate::rule::Object;
use crate::shell::{Word, program};
use crate::{Capability, Policy, Rule, Script, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CommandFacts {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub destructive: bool,
    /// The deny and ask rules that some part of it matches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<Rule>,
    /// The deny and ask rules that it could match once the shell has expanded it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub might_match: Vec<Rule>,
    /// One allow rule for each of its stages, or none unless every stage has one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_by: Vec<Rule>,
    /// The prefix of each of its stages, or none unless a person has allowed every one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prefixes: Vec<String>,
    /// It starts in another directory than the workspace, where its words may mean something else.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub elsewhere: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vouch: Option<VouchState>,
    /// The sandbox is known to be less than the `full` tier.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weak_sandbox: bool,
}

/// How a command stands to the vouch for its exact text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", content = "id", rename_all = "kebab-case")]
pub enum VouchState {
    Intact(String),
    /// Something that it runs has changed since.
    Lapsed(String),
}

impl CommandFacts {
    pub fn classify(script: &Script, policy: &Policy, vouch: Option<VouchState>) -> Self {
        let mut facts = Self { destructive: is_destructive(script), vouch, ..Self::default() };
        for (_, rule) in policy.rules(Verdict::Deny).chain(policy.rules(Verdict::Ask)) {
            let Object::Words(pattern) = &rule.object else { continue };
            let any = |reading| script.all().any(|words| fits(pattern, words, reading));
            if any(Reading::Broad) {
                facts.matches.push(rule.clone());
            } else if script.obscure || any(Reading::Possible) {
                facts.might_match.push(rule.clone());
            }
        }
        let allowing = |words: &Vec<Word>| {
            policy.rules(Verdict::Allow).map(|(_, rule)| rule).find(|rule| {
                rule.capability == Capability::Command
                    && matches!(&rule.object, Object::Words(it) if fits(it, words, Reading::Exact))
            })
        };
        if !script.complex && !script.obscure {
            let each = script.stages.iter().map(|words| allowing(words).cloned());
            facts.allowed_by = each.collect::<Option<_>>().unwrap_or_default();
        }
        facts
    }
}

/// Rules that grant are read narrowly, and rules that restrict broadly.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// Word for word.
    Exact,
    /// The program in any directory, and further arguments anywhere.
    Broad,
    /// As `Broad`, and a word that the shell will expand may become anything.
    Possible,
}

fn fits(pattern: &str, words: &[Word], reading: Reading) -> bool {
    let pattern: Vec<&str> = pattern.split(' ').collect();
    // `reached[n]`: the words so far can be read as the pattern's first `n`.
    let mut reached = vec![false; pattern.len() + 1];
    reached[0] = true;
    let skip_stars = |reached: &mut [bool]| {
        (0..pattern.len()).for_each(|n| reached[n + 1] |= reached[n] && pattern[n] == "*");
    };
    skip_stars(&mut reached);
    for (position, word) in words.iter().enumerate() {
        if reading == Reading::Possible && word.dynamic && reached.contains(&true) {
            return true;
        }
        let lenient = reading != Reading::Exact;
        for n in (0..=pattern.len()).rev() {
            let advances = n > 0
                && reached[n - 1]
                && (pattern[n - 1] == word.text
                    || (lenient && position == 0 && pattern[n - 1] == program(words)));
            let stays = reached[n] && (pattern.get(n) == Some(&"*") || (lenient && n > 0));
            reached[n] = advances || stays;
        }
        skip_stars(&mut reached);
    }
    reached[pattern.len()]
}

fn is_destructive(script: &Script) -> bool {
    let wrecks = |words: &Vec<Word>| {
        let mut arguments = words.iter().skip(1).map(|word| word.text.as_str());
        match program(words) {
            "rm" => arguments.clone().any(is_recursive_flag) && arguments.any(is_vital),
            "dd" => arguments.any(|word| word.strip_prefix("of=").is_some_and(is_device)),
            "shred" | "wipefs" | "blkdiscard" => arguments.any(is_device),
            name => matches!(name.split('.').next(), Some("mkfs" | "mke2fs")),
        }
    };
    script.all().any(wrecks) || script.outputs.iter().any(|path| is_device(path))
}

fn is_recursive_flag(word: &str) -> bool {
    word == "--recursive"
        || (word.starts_with('-') && !word.starts_with("--") && word.contains(['r', 'R']))
}

fn is_vital(path: &str) -> bool {
    const VITAL: &[&str] = &[
        "~", "$HOME", "${HOME}", "/bin", "/boot", "/etc", "/home", "/lib", "/root", "/usr", "/var",
    ];
    let bare = path.trim_end_matches(['/', '*', '.']);
    VITAL.contains(&bare) || (bare.is_empty() && path.starts_with('/'))
}

fn is_device(path: &str) -> bool {
    const DISKS: &[&str] =
        &["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "loop", "disk/", "mapper/"];
    path.strip_prefix("/dev/").is_some_and(|name| DISKS.iter().any(|it| name.starts_with(it)))
}
