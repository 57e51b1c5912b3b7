//! Puts a decision into words: why it was made, and the narrowest grant that would change it.

use std::path::Path;

use vouchsafe_policy::{Action, Authority, Decision, Protected, Request, Source, Verdict};

use crate::text::{shell_quote, some_of};

pub fn reason(authority: &Authority, request: &Request, decision: &Decision) -> String {
    if decision.rule == "sandbox-tier" {
        return format!("the {} requires the full sandbox tier", decision.source);
    }
    if decision.rule == "hosts" {
        return format!("the {} does not list that host", decision.source);
    }
    if let Source::Policy { .. } = decision.source {
        return format!("it matches a rule in the {}", decision.source);
    }
    let fixed = match decision.rule.as_str() {
        "own-files" => "vouchsafe's own keys, journals and configuration are out of reach",
        "kernel-interface" => "file tools do not open /proc, /sys or /dev",
        "agent-tools" => "the subagent's definition does not list this tool",
        "agent-read-only" => "the subagent's definition makes it read-only",
        "agent-nesting" => "a subagent cannot delegate",
        "plan-mode" => "plan mode changes nothing",
        "destructive-command" => "the command is plainly destructive",
        "untrusted-workspace" => "nothing leaves the sandbox in an untrusted workspace",
        "untrusted-project" => "an untrusted workspace runs no hook or server of its own",
        "unapproved-extension" => "a project's hook or server runs only as a person approved it",
        "undeclared-host" => "an extension reaches only the hosts that are declared for it",
        "outside-sandbox" => "it would run with your full rights, outside the sandbox",
        "secret-file" => "the file may hold credentials",
        "secret-egress" => "the conversation is tainted and has had access to a secret file",
        "unclear-command" => "once expanded, the command could match a deny or ask rule",
        "untrusted-input" => "it acts on quarantined content, which is untrusted",
        "reveal" => "the text is untrusted, and could hold instructions for the model",
        "plugin" => "only a person installs a plugin",
        "unpinned-tools" => "a server's words reach the model only once a person has seen them",
        "outside-reach" => "the path is outside the workspace",
        "protected-path" => match &request.action {
            Action::Write(file) if file.protected == Some(Protected::Instructions) => {
                "agents read this file as instructions"
            }
            _ => "this path can make code run later, outside the sandbox",
        },
        "local-address" if let Action::Net(net) = &request.action => {
            let address = net.destination();
            return format!("{} is on this machine or its private network", address.name());
        }
        "network" => {
            return format!("the {} profile asks before each new host", authority.profile());
        }
        "hook" if let Some(objection) = &request.objection => {
            let does = if objection.blocks { "blocks" } else { "asks about" };
            return format!("{} {does} it", objection.hook);
        }
        "taint" => return taint(authority),
        _ => {
            let (profile, what) = (authority.profile(), request.action.capability());
            return format!("the {profile} profile asks before each {what}");
        }
    };
    fixed.to_owned()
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
    let is_source = |dir: &Path| dir.to_str().is_some_and(|dir| authority.taint.contains(dir));
    let outermost =
        authority.taint.iter().filter(|it| !Path::new(it).ancestors().skip(1).any(is_source));
    let sources = some_of(outermost.cloned()).unwrap_or_default();
    format!("the conversation holds untrusted text from {sources}")
}

/// What would let the request through, or why nothing would. `flag` finds the narrowest launch flag.
pub fn remedy(
    request: &Request,
    decision: &Decision,
    flag: impl FnOnce() -> Option<String>,
) -> String {
    match (decision.verdict, &decision.source) {
        _ if decision.rule == "sandbox-tier" => return "No grant or flag lifts it.".into(),
        (Verdict::Ask, _) if let Action::Plugin { digest: Some(digest), .. } = &request.action => {
            return format!("To install exactly this, add --digest {digest}");
        }
        (Verdict::Ask, _) if let Action::Catalog { name } = &request.action => {
            return format!("`vouchsafe mcp pin {name}` lifts it.");
        }
        (_, Source::Policy { origin, .. }) => {
            return format!("Only a change to {origin} lifts it.");
        }
        _ if decision.rule.starts_with("agent-") => {
            return "No grant lifts it. Say in your report what is left to do.".into();
        }
        (Verdict::Deny, _) if decision.rule == "plan-mode" => {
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
