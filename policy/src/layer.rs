//! Policy files, and how their layers combine.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::rule::Object;
use crate::{
    AbsPath, Capability, Ground, Host, Invalid, Profile, Rule, Subject, Trust, TrustRule, Verdict,
    named,
};

const PRESETS: &[(&str, &str)] = &[
    ("default", include_str!("../presets/default.toml")),
    ("strict", include_str!("../presets/strict.toml")),
    ("ci", include_str!("../presets/ci.toml")),
];
const MAX_RULES: usize = 2_000;
const MAX_RULE_BYTES: usize = 4_096;

/// Follows the links in a path.
pub type Resolve<'a> = &'a dyn Fn(&Path) -> Result<AbsPath, Invalid>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerKind {
    Preset,
    User,
    /// A file within the agent's reach.
    Project,
    Flag,
    /// What a person set for this session.
    Session,
    /// The root-owned ceiling.
    Managed,
}

named!(LayerKind, "a policy layer", {
    Preset => "preset",
    User => "user",
    Project => "project",
    Flag => "flag",
    Session => "session",
    Managed => "managed",
});

/// What becomes of untrusted content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    /// The model reads it, which taints the conversation.
    Taint,
    /// The model gets a reference to it.
    Quarantine,
}

named!(Handling, "a way to handle untrusted content", {
    Taint => "taint",
    Quarantine => "quarantine",
});

/// The weakest sandbox in which a command may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeastTier {
    Landlock,
    Full,
}

named!(LeastTier, "a sandbox tier", { Landlock => "landlock", Full => "full" });

/// One policy file, with its paths made absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layer {
    pub kind: LayerKind,
    /// The file's path or the preset's name.
    pub origin: String,
    /// `--policy` named it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_flag: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_profile: Option<Profile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Handling>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<LeastTier>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub require_witness: Option<crate::Grace>,
    /// The only hosts that a command or a fetch may reach, whatever is granted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<Host>>,
    /// The only hosts that may serve a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub providers: Option<Vec<Host>>,
    /// Whether a person may erase content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erasure: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<(Verdict, Rule)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trust: Vec<TrustRule>,
    /// Those of the rules and subjects that stand for another's copy in a worktree.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub copies: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}:{line}:{column}: {message}")]
pub struct LayerError {
    pub origin: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    profile: Option<Spanned<Profile>>,
    max_profile: Option<Profile>,
    untrusted: Option<Handling>,
    sandbox: Option<LeastTier>,
    require_witness: Option<crate::Grace>,
    hosts: Option<Vec<Host>>,
    providers: Option<Vec<Host>>,
    erasure: Option<bool>,
    deny: Vec<Spanned<String>>,
    ask: Vec<Spanned<String>>,
    allow: Vec<Spanned<String>>,
    trusted: Vec<Spanned<String>>,
    untrusted_sources: Vec<Spanned<String>>,
}

impl Layer {
    pub fn preset(name: &str, ground: &Ground) -> Option<Self> {
        let (name, text) = PRESETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Self::parse(text, LayerKind::Preset, name, ground).ok()
    }

    /// Reads a policy file. Relative paths in it start at the workspace.
    pub fn parse(
        text: &str,
        kind: LayerKind,
        origin: &str,
        ground: &Ground,
    ) -> Result<Self, LayerError> {
        Self::parse_resolving(text, kind, origin, ground, &|path| AbsPath::new(path))
    }

    /// As [`Layer::parse`], with `resolve` to follow links. Requests name real paths, so a
    /// restriction written through a link must do so too. What grants is never followed: a link
    /// that the agent can change would choose what is granted.
    pub fn parse_resolving(
        text: &str,
        kind: LayerKind,
        origin: &str,
        ground: &Ground,
        resolve: Resolve<'_>,
    ) -> Result<Self, LayerError> {
        let error = |offset: usize, message: &str| {
            let before = text.get(..offset).unwrap_or(text);
            LayerError {
                origin: origin.to_owned(),
                line: before.matches('\n').count() + 1,
                column: before.chars().rev().take_while(|c| *c != '\n').count() + 1,
                message: message.to_owned(),
            }
        };
        let file: File = toml::from_str(text)
            .map_err(|bad| error(bad.span().map_or(0, |span| span.start), bad.message()))?;
        if let Some(stored) = file.profile.as_ref().filter(|it| *it.as_ref() == Profile::FullAccess)
        {
            let advice = "full-access is never a stored default; pass --profile full-access";
            return Err(error(stored.span().start, advice));
        }
        let mut rules = Vec::new();
        let mut count = 0;
        for (verdict, lines) in
            [(Verdict::Deny, file.deny), (Verdict::Ask, file.ask), (Verdict::Allow, file.allow)]
        {
            for line in lines {
                count += 1;
                if count > MAX_RULES {
                    return Err(error(line.span().start, &format!("more than {MAX_RULES} rules")));
                }
                let read = |resolve| {
                    rule(verdict, line.as_ref(), ground, resolve)
                        .map_err(|bad| error(line.span().start, &bad.0))
                };
                let written = read(None)?;
                let real = if verdict == Verdict::Allow { None } else { read(Some(resolve)).ok() };
                rules.extend(real.filter(|real| *real != written).map(|real| (verdict, real)));
                rules.push((verdict, written));
            }
        }
        let mut trust = Vec::new();
        for (level, lines) in
            [(Trust::Trusted, file.trusted), (Trust::Untrusted, file.untrusted_sources)]
        {
            for line in lines {
                let subject = subject(line.as_ref(), ground);
                let subject = subject.map_err(|bad| error(line.span().start, &bad.0))?;
                if let (Subject::Path(path), Trust::Untrusted) = (&subject, level)
                    && let Some(real) = resolve(path).ok().filter(|real| real != path)
                {
                    trust.push(TrustRule { subject: Subject::Path(real), trust: level });
                }
                trust.push(TrustRule { subject, trust: level });
            }
        }
        let profile = file.profile.map(Spanned::into_inner);
        let max_profile = file.max_profile;
        let origin = origin.to_owned();
        let from_flag = kind == LayerKind::Flag;
        let File { untrusted, sandbox, require_witness, hosts, providers, erasure, .. } = file;
        Ok(Self {
            kind,
            origin,
            from_flag,
            profile,
            max_profile,
            untrusted,
            sandbox,
            require_witness,
            hosts,
            providers,
            erasure,
            copies: BTreeSet::new(),
            rules,
            trust,
        })
    }

    /// Whether it has a key that only the managed file may have.
    pub fn is_for_the_ceiling(&self) -> bool {
        self.providers.is_some() || self.erasure.is_some()
    }

    /// Adds what `other` denies, asks about and distrusts.
    pub fn restrict_as(&mut self, mut other: Self) {
        other.narrow();
        other.rules.retain(|rule| !self.rules.contains(rule));
        other.trust.retain(|rule| !self.trust.contains(rule));
        self.rules.append(&mut other.rules);
        self.trust.append(&mut other.trust);
    }

    /// Makes this the layer of a file within the agent's reach: removes everything that could widen
    /// authority, and says what it removed.
    pub fn narrow(&mut self) -> Vec<String> {
        self.kind = LayerKind::Project;
        let profile = self.profile.take().map(|profile| format!("profile = \"{profile}\""));
        let allows = self.rules.extract_if(.., |(verdict, _)| *verdict == Verdict::Allow);
        let trusts = self.trust.extract_if(.., |rule| rule.trust == Trust::Trusted);
        (profile.into_iter())
            .chain(allows.map(|(_, rule)| format!("allow {rule}")))
            .chain(trusts.map(|rule| format!("trusted {}", rule.subject)))
            .collect()
    }
}

fn rule(
    verdict: Verdict,
    text: &str,
    ground: &Ground,
    resolve: Option<Resolve<'_>>,
) -> Result<Rule, Invalid> {
    // Compiling a glob panics if it is too large for the regular expression engine.
    if text.len() > MAX_RULE_BYTES {
        return Err(Invalid(format!("a rule may have {MAX_RULE_BYTES} bytes at most")));
    }
    let rule = Rule::parse_with(text, |pattern| {
        let pattern = pattern.trim();
        // As in .gitignore, a bare name restricts at any depth. A grant stays where it is written.
        let bare = pattern != "~" && !pattern.trim_end_matches('/').contains('/');
        if bare && verdict != Verdict::Allow && resolve.is_none() {
            return format!("{}/**/{pattern}", globset::escape(ground.workspace.as_str()));
        }
        let wild = pattern.find(['*', '?', '[', '{']);
        let fixed = wild.map_or(pattern.len(), |at| pattern[..at].rfind('/').map_or(0, |n| n + 1));
        let start = ground.workspace.expand(&pattern[..fixed], &ground.home);
        let real = resolve.and_then(|resolve| resolve(&start).ok());
        let start = real.as_deref().unwrap_or(&start).to_string_lossy();
        format!("{}/{}", globset::escape(&start), &pattern[fixed..])
    })?;
    match &rule.object {
        _ if verdict != Verdict::Allow || rule.capability.can_be_allowed() => Ok(rule),
        Object::Credential(scope) if scope.names_one() => Ok(rule),
        _ if rule.capability == Capability::Credential => {
            Err(Invalid("name the credential to allow, as in credential:forge".to_owned()))
        }
        _ => Err(Invalid(format!("{} always asks; remove this rule", rule.capability))),
    }
}

fn subject(text: &str, ground: &Ground) -> Result<Subject, Invalid> {
    if text.starts_with("net:") || text.starts_with("extension:") {
        return text.parse();
    }
    if text.contains('*') {
        return Err(Invalid(format!("`{text}`: trust names a directory or file, not a pattern")));
    }
    AbsPath::new(ground.workspace.expand(text, &ground.home)).map(Subject::Path)
}

/// The layers in force, lowest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Policy {
    pub layers: Vec<Layer>,
}

impl Policy {
    /// Sets or removes the session's own rule for a whole capability.
    pub(crate) fn set(&mut self, capability: Capability, verdict: Option<Verdict>) {
        let mut rules = self.take_session_layer().map(|layer| layer.rules).unwrap_or_default();
        rules.retain(|(_, rule)| rule.capability != capability);
        rules.extend(verdict.map(|verdict| (verdict, Rule::whole(capability))));
        self.layers.push(Layer {
            kind: LayerKind::Session,
            origin: "/permissions".to_owned(),
            from_flag: false,
            profile: None,
            max_profile: None,
            untrusted: None,
            sandbox: None,
            require_witness: None,
            hosts: None,
            providers: None,
            erasure: None,
            copies: BTreeSet::new(),
            rules,
            trust: Vec::new(),
        });
    }

    pub(crate) fn take_session_layer(&mut self) -> Option<Layer> {
        self.layers.extract_if(.., |layer| layer.kind == LayerKind::Session).next()
    }

    /// The layers that came from presets and files.
    pub fn stored_layers(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().filter(|layer| layer.kind != LayerKind::Session)
    }

    /// The profile of a session launched without one.
    pub fn default_profile(&self) -> Profile {
        self.widening().rev().find_map(|layer| layer.profile).unwrap_or(Profile::Manual)
    }

    /// The layer that forbids this profile, if one does.
    pub fn forbids(&self, profile: Profile) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.max_profile.is_some_and(|most| profile > most))
    }

    /// Any layer can turn quarantine on, and none can turn another's off.
    pub fn handling(&self) -> Handling {
        let on = self.layers.iter().any(|layer| layer.untrusted == Some(Handling::Quarantine));
        if on { Handling::Quarantine } else { Handling::Taint }
    }

    pub fn quarantines(&self) -> bool {
        self.handling() == Handling::Quarantine
    }

    /// The highest layer that requires the `full` tier, if one does.
    pub fn requires_full_tier(&self) -> Option<&Layer> {
        self.layers.iter().rfind(|layer| layer.sandbox == Some(LeastTier::Full))
    }

    pub(crate) fn cap(&self, profile: Profile) -> Profile {
        self.layers.iter().filter_map(|layer| layer.max_profile).fold(profile, Profile::min)
    }

    pub fn rules(&self, wanted: Verdict) -> impl Iterator<Item = (&Layer, &Rule)> {
        let counts =
            move |layer: &&Layer| wanted != Verdict::Allow || layer.kind != LayerKind::Project;
        self.layers.iter().rev().filter(counts).flat_map(move |layer| {
            let matching = layer.rules.iter().filter(move |(verdict, _)| *verdict == wanted);
            matching.map(move |(_, rule)| (layer, rule))
        })
    }

    pub(crate) fn widening(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        self.layers.iter().filter(|layer| layer.kind != LayerKind::Project)
    }
}
