//! Puts a decision into words: why it was made, and the narrowest grant that would change it.

use std::path::Path;

use vouchsafe_common::text::{shell_quote, some_of};
use vouchsafe_policy::{
    AbsPath, Action, Authority, BuiltIn, Decision, Protected, Request, Source, Taint, Usage,
    Verdict,
};

const SUBAGENT_RULES: [BuiltIn; 3] =
    [BuiltIn::AgentNesting, BuiltIn::AgentReadOnly, BuiltIn::AgentTools];

pub fn reason(authority: &Authority, request: &Request, decision: &Decision) -> String {
    if decision.rule.is(BuiltIn::SandboxTier) {
        return format!("the {} requires the full sandbox tier", decision.source);
    }
    if decision.rule.is(BuiltIn::Hosts) {
        return format!("the {} does not list that host", decision.source);
    }
    if let Source::Policy { .. } = decision.source {
        return format!("it matches a rule in the {}", decision.source);
    }
    let fixed = match decision.rule.built_in() {
        Some(BuiltIn::OwnFiles) => {
            "vouchsafe's own keys, journals and configuration are out of reach"
        }
        Some(BuiltIn::KernelInterface) => "file tools do not open /proc, /sys or /dev",
        Some(BuiltIn::AgentTools) => "the subagent's definition does not list this tool",
        Some(BuiltIn::AgentReadOnly) => "the subagent's definition makes it read-only",
        Some(BuiltIn::AgentNesting) => "a subagent cannot delegate",
        Some(BuiltIn::PlanMode) => "plan mode changes nothing",
        Some(BuiltIn::DestructiveCommand) => "the command is plainly destructive",
        Some(BuiltIn::UntrustedWorkspace) => "nothing leaves the sandbox in an untrusted workspace",
        Some(BuiltIn::UntrustedProject) => {
            "an untrusted workspace runs no hook or server of its own"
        }
        Some(BuiltIn::UnapprovedExtension) => {
            "a project's hook or server runs only as a person approved it"
        }
        Some(BuiltIn::UndeclaredHost) => {
            "an extension reaches only the hosts that are declared for it"
        }
        Some(BuiltIn::OutsideSandbox) => "it would run with your full rights, outside the sandbox",
        Some(BuiltIn::SecretFile) => "the file may hold credentials",
        Some(BuiltIn::SecretEgress) => {
            "the conversation is tainted and has had access to a secret file"
        }
        Some(BuiltIn::UnclearCommand) => {
            "once expanded, the command could match a deny or ask rule"
        }
        Some(BuiltIn::UntrustedInput) => "it acts on quarantined content, which is untrusted",
        Some(BuiltIn::Reveal) => "the text is untrusted, and could hold instructions for the model",
        Some(BuiltIn::RefRewrite) => "it could lose commits that the remote has",
        Some(BuiltIn::Credential) if let Action::Credential(facts) = &request.action => {
            return format!("no grant covers using {facts}");
        }
        Some(BuiltIn::Plugin) => "only a person installs a plugin",
        Some(BuiltIn::UnpinnedTools) => {
            "a server's words reach the model only once a person has seen them"
        }
        Some(BuiltIn::OutsideReach)
            if let (Action::Write(file), Some(top)) = (&request.action, &authority.checkout)
                && top.contains(&file.path) =>
        {
            "that part of the checkout is outside the directory that vouchsafe was started in"
        }
        Some(BuiltIn::OutsideReach) => "the path is outside the workspace",
        Some(BuiltIn::ProtectedPath) => match &request.action {
            Action::Write(file) if file.protected == Some(Protected::Instructions) => {
                "agents read this file as instructions"
            }
            _ => "this path can make code run later, outside the sandbox",
        },
        Some(BuiltIn::LocalAddress) if let Action::Net(net) = &request.action => {
            let address = net.destination();
            return format!("{} is on this machine or its private network", address.name());
        }
        Some(BuiltIn::Network) => {
            return format!("the {} profile asks before each new host", authority.profile());
        }
        Some(BuiltIn::Hook) if let Some(objection) = &request.objection => {
            let does = if objection.blocks { "blocks" } else { "asks about" };
            return format!("{} {does} it", objection.hook);
        }
        Some(BuiltIn::Taint) => return taint(authority),
        _ => {
            let profile = authority.profile();
            let what = request.action.capability();
            return format!("the {profile} profile asks before each {what}");
        }
    };
    fixed.to_owned()
}

/// What a plain yes to this use of a credential means.
pub fn yes_to_use(usage: &Usage) -> &'static str {
    match usage {
        _ if usage.only_reads() => "yes, and to read anything with it until this command ends",
        Usage::Upload { .. } | Usage::Sign { .. } => "yes, until this command ends",
        _ => "yes, this once",
    }
}

/// For a side conversation, where no grant or answer lifts anything.
pub fn aside(Decision { rule, .. }: &Decision) -> String {
    format!(
        "Denied by rule `{rule}`: a side conversation can only read, and only what needs no \
         approval. Ask in the main conversation."
    )
}

pub fn taint(authority: &Authority) -> String {
    // A directory that is a source itself stands for what lies beneath it.
    let is_source =
        |dir: &Path| AbsPath::new(dir).is_ok_and(|dir| authority.taint.contains(&dir.into()));
    let is_covered = |it: &Taint| it.path().is_some_and(|it| it.ancestors().skip(1).any(is_source));
    let outermost = authority.taint.iter().filter(|it| !is_covered(it));
    let sources = some_of(outermost.map(Taint::to_string)).unwrap_or_default();
    format!("the conversation holds untrusted text from {sources}")
}

/// What would let the request through, or why nothing would. `flag` finds the narrowest launch flag.
pub fn remedy(
    request: &Request,
    decision: &Decision,
    flag: impl FnOnce() -> Option<String>,
) -> String {
    match (decision.verdict, &decision.source) {
        _ if decision.rule.is(BuiltIn::SandboxTier) => return "No grant or flag lifts it.".into(),
        (Verdict::Ask, _) if let Action::Plugin { digest: Some(digest), .. } = &request.action => {
            return format!("To install exactly this, add --digest {digest}");
        }
        (Verdict::Ask, _) if let Action::Catalog { name } = &request.action => {
            return format!("`vouchsafe mcp pin {name}` lifts it.");
        }
        (_, Source::Policy { origin, .. }) => {
            return format!("Only a change to {origin} lifts it.");
        }
        _ if SUBAGENT_RULES.iter().any(|rule| decision.rule.is(*rule)) => {
            return "No grant lifts it. Say in your report what is left to do.".into();
        }
        (Verdict::Deny, _) if decision.rule.is(BuiltIn::PlanMode) => {
            return "--mode build lifts it.".into();
        }
        (Verdict::Deny, _)
            if let Action::Net(net) = &request.action
                && net.declared.is_some() =>
        {
            return format!("Adding net:{} to its grants lifts it.", net.destination());
        }
        (Verdict::Deny, _) if let Action::Net(net) = &request.action => {
            let scope = shell_quote(&format!("net:{}", net.destination()));
            return format!("The narrowest grant is --grant {scope}.");
        }
        (Verdict::Deny, _) => return "No grant lifts it.".into(),
        _ => {}
    }
    match flag() {
        Some(flag) => format!("The narrowest grant is {flag}."),
        None => "No flag lifts it: a person must say yes, at a terminal.".to_owned(),
    }
}
