//! The decision. The first of four steps that applies settles a request: deny, ask, a grant that
//! names its object, then blanket permission as limited by taint.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::authority::is_kernel_interface;
use crate::rule::Object;
use crate::{
    AbsPath, Action, ApprovalStatus, Authority, BuiltIn, Capability, CredentialFacts,
    CredentialScope, DecidingRule, FileFacts, Layer, LayerKind, Mode, NetFacts, Objection,
    ProcessFacts, Profile, Request, Rule, Scope, Taint, Usage, VouchState, named,
};

/// Rises whenever a recorded request could get another verdict from the same authority.
pub const EVALUATOR: u32 = 2;

/// Ordered from the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

named!(Verdict, "a verdict", { Allow => "allow", Ask => "ask", Deny => "deny" });

#[must_use]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub verdict: Verdict,
    pub rule: DecidingRule,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Source {
    BuiltIn,
    Profile {
        profile: Profile,
    },
    Policy {
        layer: LayerKind,
        origin: String,
    },
    /// Something that a person granted in this session.
    Grant {
        id: String,
    },
}

impl fmt::Display for Source {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => write!(to, "built in"),
            Self::Profile { profile } => write!(to, "profile {profile}"),
            Self::Policy { layer, origin } => write!(to, "{layer} policy {origin}"),
            Self::Grant { id } => write!(to, "grant {id}"),
        }
    }
}

pub fn decide(authority: &Authority, request: &Request) -> Decision {
    let process = match &request.action {
        Action::Net(net) if let Some(hosts) = &net.declared => {
            if !hosts.iter().any(|it| it.covers(&net.host)) {
                return built_in(Verdict::Deny, BuiltIn::UndeclaredHost);
            }
            Some(authority.of_extension(&hosts.iter().cloned().map(Scope::Net).collect::<Vec<_>>()))
        }
        _ => None,
    };
    let case = Case { authority: process.as_ref().unwrap_or(authority), request };
    let own = case.deny().or_else(|| case.ask()).or_else(|| case.named());
    let own = own.unwrap_or_else(|| case.blanket());
    let verdict = |it: &Objection| if it.blocks { Verdict::Deny } else { Verdict::Ask };
    match request.objection.as_ref().map(verdict) {
        Some(verdict) if verdict > own.verdict => built_in(verdict, BuiltIn::Hook),
        _ => own,
    }
}

struct Case<'a> {
    authority: &'a Authority,
    request: &'a Request,
}

impl Case<'_> {
    fn deny(&self) -> Option<Decision> {
        let Self { authority, request } = self;
        if let Some(rule) = request.limits.as_ref().and_then(|limits| limits.bars(request)) {
            return Some(built_in(Verdict::Deny, rule));
        }
        let planning = authority.mode == Mode::Plan;
        let own = |path| authority.ground.own_directories.iter().any(|own| own.contains(path));
        let rule = match &request.action {
            Action::Read(file) | Action::Write(file) if own(&file.path) => BuiltIn::OwnFiles,
            Action::Read(file) | Action::Write(file) if is_kernel_interface(&file.path) => {
                BuiltIn::KernelInterface
            }
            Action::Proceed => return None,
            Action::ExtensionProcess(process) => return self.deny_process(process),
            Action::Write(_) | Action::OutsideSandbox(_) if planning => BuiltIn::PlanMode,
            Action::Credential(it) if planning && !it.usage.only_reads() => BuiltIn::PlanMode,
            Action::Command(it) | Action::OutsideSandbox(it) if it.destructive => {
                BuiltIn::DestructiveCommand
            }
            Action::Command(it)
                if it.weak_sandbox
                    && let Some(layer) = authority.policy.requires_full_tier() =>
            {
                return Some(by_setting(layer, BuiltIn::SandboxTier));
            }
            Action::OutsideSandbox(_) if !authority.trusts_workspace() => {
                BuiltIn::UntrustedWorkspace
            }
            action if let Some(layer) = action.host().and_then(|it| authority.policy.bars(it)) => {
                return Some(by_setting(layer, BuiltIn::Hosts));
            }
            Action::Net(net) if net.destination().is_local() && !self.names_local_address(net) => {
                // A policy's rule comes first, since no grant would lift that.
                let local = built_in(Verdict::Deny, BuiltIn::LocalAddress);
                return self.restricting(Verdict::Deny).or(Some(local));
            }
            _ => return self.restricting(Verdict::Deny),
        };
        Some(built_in(Verdict::Deny, rule))
    }

    /// A credential that was only found does not count for a name: whoever owns the name could
    /// point it at this machine.
    fn names_local_address(&self, net: &NetFacts) -> bool {
        let Self { authority, request } = self;
        let is_persons_choice = net.credential.is_some() || net.host.is_local();
        authority.grants_host(&net.destination(), request.at)
            || is_persons_choice && authority.grants_credential_for(net, request.at)
    }

    fn deny_process(&self, process: &ProcessFacts) -> Option<Decision> {
        let Authority { ground, policy, .. } = self.authority;
        let paths = || process.grants.iter().filter_map(Scope::path);
        let forbids = |rule: &Rule| match rule.capability {
            Capability::Command => {
                rule.names_its_object() && process.command.matches.contains(rule)
            }
            Capability::Read => paths().any(|it| !rule.names_its_object() || rule.covers_path(it)),
            _ => false,
        };
        let by_policy = || {
            let tier = policy.requires_full_tier().filter(|_| process.command.weak_sandbox);
            let ruled = policy.rules(Verdict::Deny).find(|(_, rule)| forbids(rule));
            let ruled = ruled.map(|(layer, rule)| by_rule(Verdict::Deny, layer, rule));
            ruled.or(tier.map(|layer| by_setting(layer, BuiltIn::SandboxTier)))
        };
        let distrusted = !self.authority.trusts_workspace();
        let fixed = [
            (paths().any(|it| ground.admit(it).is_err()), BuiltIn::OwnFiles),
            (process.command.destructive, BuiltIn::DestructiveCommand),
            (process.approval != ApprovalStatus::Declared && distrusted, BuiltIn::UntrustedProject),
        ];
        let fixed = fixed.iter().find(|it| it.0).map(|(_, rule)| built_in(Verdict::Deny, *rule));
        self.restricting(Verdict::Deny).or_else(by_policy).or(fixed)
    }

    fn ask(&self) -> Option<Decision> {
        let Self { authority, request } = self;
        let rule = match &request.action {
            Action::ExtensionProcess(process) => {
                let approved = match process.approval {
                    ApprovalStatus::Declared => true,
                    ApprovalStatus::Approved => authority.approved.contains(&process.name),
                    ApprovalStatus::Unapproved => false,
                };
                if !approved {
                    return Some(built_in(Verdict::Ask, BuiltIn::UnapprovedExtension));
                }
                return self.restricting(Verdict::Ask);
            }
            Action::Proceed => return None,
            Action::OutsideSandbox(_) => BuiltIn::OutsideSandbox,
            Action::Shell(_) => BuiltIn::OwnShell,
            Action::Reveal { .. } => BuiltIn::Reveal,
            Action::Plugin { .. } => return Some(built_in(Verdict::Ask, BuiltIn::Plugin)),
            Action::Catalog { .. } => BuiltIn::UnpinnedTools,
            Action::Write(FileFacts { protected: Some(_), .. }) => BuiltIn::ProtectedPath,
            Action::Read(file) | Action::Write(file) if self.keeps_secret(file) => {
                BuiltIn::SecretFile
            }
            Action::Credential(it) if it.usage.loses_history() => BuiltIn::RefRewrite,
            Action::Net(NetFacts { secret_in_view, .. })
            | Action::Credential(CredentialFacts { secret_in_view, host: Some(_), .. })
                if self.tainted() && (authority.secret_seen || *secret_in_view) =>
            {
                BuiltIn::SecretEgress
            }
            Action::Command(command) if !command.might_match.is_empty() => BuiltIn::UnclearCommand,
            _ => return self.restricting(Verdict::Ask),
        };
        self.restricting(Verdict::Ask).or(Some(built_in(Verdict::Ask, rule)))
    }

    fn tainted(&self) -> bool {
        self.authority.tainted() || self.request.carries_untrusted
    }

    /// An extension's own words may steer what goes back to it, unless a secret could go too.
    fn tainted_by_no_other(&self, extension: &str) -> bool {
        let Self { authority, request } = self;
        let own = Taint::Subject(crate::Subject::Extension(extension.to_owned()));
        let harmless = |source: &Taint| *source == own && !authority.secret_seen;
        !request.carries_untrusted && authority.taint.iter().all(harmless)
    }

    fn restricting(&self, verdict: Verdict) -> Option<Decision> {
        let action = &self.request.action;
        let applies = |rule: &Rule| {
            let capability = action.capability();
            // What may not run confined may not run unconfined, and what is hidden is not replaced.
            let implied = match capability {
                Capability::OutsideSandbox => rule.capability == Capability::Command,
                Capability::Write => rule.capability == Capability::Read,
                // A command reads whatever it can see.
                Capability::Command => *rule == Rule::whole(Capability::Read),
                // Over SSH, this is the only decision on the host.
                Capability::Credential => {
                    action.host().is_some() && rule.capability == Capability::Net
                }
                _ => false,
            };
            (rule.capability == capability || implied)
                && match action {
                    // A rule to ask about every extension is about its tools' calls.
                    Action::ExtensionProcess(_) if !rule.names_its_object() => {
                        verdict == Verdict::Deny
                    }
                    _ if !rule.names_its_object() => true,
                    Action::Command(it) | Action::OutsideSandbox(it) | Action::Shell(it) => {
                        it.matches.contains(rule)
                    }
                    // A rule against an address holds for every name that leads there.
                    Action::Net(net) => {
                        self.object_matches(rule)
                            || matches!(&rule.object, Object::Host(it) if it.covers(&net.destination()))
                    }
                    Action::Credential(facts) => match &rule.object {
                        Object::Credential(scope) => scope.restricts(facts),
                        _ => action.host().is_some_and(|host| rule.covers_host(host)),
                    },
                    _ => self.object_matches(rule),
                }
        };
        // A side conversation is denied every extension, and must not shed its hooks by that.
        let is_hook = matches!(action, Action::ExtensionProcess(process) if process.is_hook());
        let binds = |layer: &Layer| !is_hook || layer.kind != LayerKind::Session;
        let mut rules = self.authority.policy.rules(verdict);
        let (layer, rule) = rules.find(|(layer, rule)| binds(layer) && applies(rule))?;
        Some(by_rule(verdict, layer, rule))
    }

    fn object_matches(&self, rule: &Rule) -> bool {
        match (&self.request.action, &rule.object) {
            (Action::Read(file) | Action::Write(file), _) => rule.covers_path(&file.path),
            (Action::Net(net), Object::Host(named)) => named.covers(&net.host),
            (_, Object::Credential(scope)) => self.is_covered_by(scope),
            (Action::ExtensionProcess(process), Object::Name(named)) => process.name == *named,
            (Action::Delegate { name } | Action::Plugin { name, .. }, Object::Name(named))
            | (Action::Catalog { name } | Action::Skill { name }, Object::Name(named))
            | (Action::Extension { name }, Object::Name(named)) => name == named,
            _ => false,
        }
    }

    fn is_covered_by(&self, granted: &CredentialScope) -> bool {
        match &self.request.action {
            Action::Credential(facts) => granted.allows(facts, self.tainted()),
            Action::Net(net) => granted.opens(net),
            _ => false,
        }
    }

    /// The allow rules for this request's capability. Permission to write includes reading, and a
    /// credential its host.
    fn allow_rules(&self) -> impl Iterator<Item = (&Layer, &Rule)> {
        let capability = self.request.action.capability();
        self.authority.policy.rules(Verdict::Allow).filter(move |(_, rule)| {
            rule.capability == capability
                || (capability == Capability::Net && rule.capability == Capability::Credential)
                || (capability == Capability::Read
                    && rule.capability == Capability::Write
                    && rule.names_its_object())
        })
    }

    /// The expansions that cover this request.
    fn expansions(&self) -> impl Iterator<Item = &crate::Expansion> {
        self.authority.active_expansions(self.request.at).filter(|expansion| {
            match (&self.request.action, &expansion.scope) {
                (Action::Read(file), Scope::Read(path) | Scope::Write(path))
                | (Action::Write(file), Scope::Write(path)) => path.contains(&file.path),
                (Action::Net(net), Scope::Net(granted)) => granted.covers(&net.host),
                (_, Scope::Credential(granted)) => self.is_covered_by(granted),
                _ => false,
            }
        })
    }

    fn keeps_secret(&self, file: &FileFacts) -> bool {
        file.secret
            && !self.authority.sensitive_transfer()
            && !self.expansions().any(|expansion| expansion.scope.path() == Some(&file.path))
            && !self.allow_rules().any(|(_, rule)| rule.names_file(&file.path))
    }

    fn named(&self) -> Option<Decision> {
        if let Some(expansion) = self.expansions().next() {
            return Some(by_grant(DecidingRule::Grant(expansion.scope.clone()), &expansion.id));
        }
        let Action::Command(command) = &self.request.action else {
            let (layer, rule) = self.allow_rules().find(|(_, rule)| self.object_matches(rule))?;
            return Some(by_rule(Verdict::Allow, layer, rule));
        };
        if let Some(VouchState::Intact(id)) = &command.vouch
            && self.authority.vouches.contains(id)
        {
            return Some(by_grant(DecidingRule::BuiltIn(BuiltIn::Vouch), id));
        }
        let in_force = |wanted| self.allow_rules().find(|(_, rule)| *rule == wanted);
        let each: Vec<_> = command.allowed_by.iter().map(in_force).collect::<Option<_>>()?;
        each.first().map(|(layer, rule)| by_rule(Verdict::Allow, layer, rule))
    }

    /// The first stage's prefix, if every stage of the command has one that is still allowed.
    fn allowed_prefix(&self) -> Option<&String> {
        let Action::Command(command) = &self.request.action else { return None };
        let is_allowed = |prefix| self.authority.allowed_prefixes.contains(prefix);
        command.prefixes.first().filter(|_| command.prefixes.iter().all(is_allowed))
    }

    fn blanket(&self) -> Decision {
        let Self { authority, request } = self;
        let in_reach = |path: &AbsPath| {
            let added = authority.added_directories.iter();
            added.chain([&authority.ground.workspace]).any(|root| root.contains(path))
        };
        let in_checkout =
            |path: &AbsPath| authority.checkout_in_reach().is_some_and(|top| top.contains(path));
        let untrusted = |path: &AbsPath| !authority.holds_trusted_part(path);
        // The table's row, the least profile that allows it, and whether taint leaves it allowed.
        let (row, least, survives_taint) = match &request.action {
            Action::Read(file) if in_reach(&file.path) || in_checkout(&file.path) => {
                (BuiltIn::ReadInReach, Profile::Manual, true)
            }
            Action::Write(file) if in_reach(&file.path) => {
                (BuiltIn::WriteInReach, Profile::Assisted, untrusted(&file.path))
            }
            Action::Command(_) => {
                let mut writable = authority.reach(request.at).into_iter().filter(|it| it.writable);
                (
                    BuiltIn::ConfinedCommand,
                    Profile::Assisted,
                    writable.all(|it| untrusted(&it.path)),
                )
            }
            Action::Read(_) | Action::Write(_) => {
                (BuiltIn::OutsideReach, Profile::FullAccess, false)
            }
            Action::Credential(CredentialFacts { usage: Usage::Sign { .. }, .. })
                if authority.trusts_workspace() =>
            {
                (BuiltIn::Signing, Profile::Manual, false)
            }
            Action::Credential(_) => return built_in(Verdict::Ask, BuiltIn::Credential),
            Action::Net(_) => (BuiltIn::Network, Profile::FullAccess, false),
            Action::ExtensionProcess(process) if process.approval == ApprovalStatus::Declared => {
                return built_in(Verdict::Allow, BuiltIn::DeclaredExtension);
            }
            Action::ExtensionProcess(process) => {
                return by_grant(DecidingRule::BuiltIn(BuiltIn::ApprovedExtension), &process.name);
            }
            Action::Proceed => return built_in(Verdict::Ask, BuiltIn::Hook),
            Action::Delegate { .. } => (BuiltIn::Delegate, Profile::Manual, true),
            Action::Skill { .. } => (BuiltIn::Skill, Profile::Manual, true),
            Action::Extension { .. } => (BuiltIn::Extension, Profile::FullAccess, false),
            Action::OutsideSandbox(_) | Action::Shell(_) => {
                return built_in(Verdict::Ask, BuiltIn::OutsideSandbox);
            }
            Action::Reveal { .. } => return built_in(Verdict::Ask, BuiltIn::Reveal),
            Action::Plugin { .. } => return built_in(Verdict::Ask, BuiltIn::Plugin),
            Action::Catalog { .. } => return built_in(Verdict::Ask, BuiltIn::UnpinnedTools),
        };
        let profile = authority.profile();
        let by_profile = |verdict| Decision {
            verdict,
            rule: DecidingRule::BuiltIn(row),
            source: Source::Profile { profile },
        };
        // A rule for a whole capability lifts its prompt but not the edge of the reach, and neither
        // it nor an assisted tool goes past a layer's `max_profile`.
        let liftable = row != BuiltIn::OutsideReach && authority.policy.forbids(least).is_none();
        let assisted = least == Profile::Assisted
            && request.action.capability() != Capability::Command
            && authority.assisted_tools.contains(&request.tool);
        let confirmed = match &request.action {
            Action::Extension { name } if liftable => authority.allowed_extensions.get(name),
            _ => None,
        };
        if let Some(name) = confirmed.filter(|name| self.tainted_by_no_other(name)) {
            return by_grant(DecidingRule::BuiltIn(BuiltIn::AllowedExtension), name);
        }
        let whole = self.allow_rules().find(|(_, rule)| !rule.names_its_object());
        let allowed = match whole {
            _ if profile >= least => by_profile(Verdict::Allow),
            Some((layer, rule)) if liftable => by_rule(Verdict::Allow, layer, rule),
            _ if liftable && assisted => {
                by_grant(DecidingRule::BuiltIn(BuiltIn::AssistedTool), &request.tool)
            }
            _ if liftable && let Some(prefix) = self.allowed_prefix() => {
                by_grant(DecidingRule::BuiltIn(BuiltIn::AllowedPrefix), prefix)
            }
            _ if let Some(name) = confirmed => {
                by_grant(DecidingRule::BuiltIn(BuiltIn::AllowedExtension), name)
            }
            _ => return by_profile(Verdict::Ask),
        };
        if !self.tainted() || survives_taint {
            return allowed;
        }
        built_in(
            Verdict::Ask,
            if request.carries_untrusted { BuiltIn::UntrustedInput } else { BuiltIn::Taint },
        )
    }
}

fn built_in(verdict: Verdict, rule: BuiltIn) -> Decision {
    Decision { verdict, rule: DecidingRule::BuiltIn(rule), source: Source::BuiltIn }
}

fn by_rule(verdict: Verdict, layer: &Layer, rule: &Rule) -> Decision {
    Decision { verdict, rule: DecidingRule::Policy(rule.clone()), source: source_of(layer) }
}

/// A denial by one of a layer's settings, such as its list of hosts.
fn by_setting(layer: &Layer, rule: BuiltIn) -> Decision {
    Decision { source: source_of(layer), ..built_in(Verdict::Deny, rule) }
}

fn by_grant(rule: DecidingRule, id: &str) -> Decision {
    Decision { verdict: Verdict::Allow, rule, source: Source::Grant { id: id.to_owned() } }
}

fn source_of(layer: &Layer) -> Source {
    Source::Policy { layer: layer.kind, origin: layer.origin.clone() }
}
