//! The ways in which a person can say yes to a request.

use vouchsafe_common::text::shell_quote;
use vouchsafe_policy::{
    Action, Authority, BuiltIn, Change, Expansion, Request, Scope, Script, Verdict, VouchState,
    decide,
};

use crate::person::question::{Detail, Offer};

/// The grants that would each, alone, let this request through, narrowest first. They are found by
/// trying them, so an offer can never disagree with the decision.
pub(crate) fn offers(authority: &Authority, request: &Request) -> Vec<Offer> {
    let scopes = match &request.action {
        Action::Reveal { .. } => return vec![Offer::Once, Offer::EndorseText],
        Action::ExtensionProcess(_)
            if decide(authority, request).rule.is(BuiltIn::UnapprovedExtension) =>
        {
            return vec![Offer::Approve];
        }
        Action::Read(file) => vec![Scope::Read(file.path.clone())],
        Action::Write(file) => vec![Scope::Write(file.path.clone())],
        Action::Net(net) => vec![Scope::Net(net.destination())],
        Action::Credential(facts) => facts.scopes().into_iter().map(Scope::Credential).collect(),
        _ => Vec::new(),
    };
    let extension = match &request.action {
        Action::Extension { name } => Some(Offer::AllowExtension(name.clone())),
        _ => None,
    };
    let admitted = |scope: &Scope| scope.path().is_none_or(|it| authority.ground.admit(it).is_ok());
    let lifts = |offer: &Offer| {
        let mut authority = authority.clone();
        let mut request = request.clone();
        let id = String::from("trial");
        let changes = match (offer, &mut request.action) {
            (Offer::Once, _) => return true,
            (Offer::Vouch, Action::Command(command))
                if !matches!(&*request.tool, "job" | "pipe") && !command.elsewhere =>
            {
                command.vouch = Some(VouchState::Intact(id.clone()));
                vec![Change::Vouch(id)]
            }
            (Offer::Vouch | Offer::Approve | Offer::TrustHost(_) | Offer::EndorseText, _) => {
                return false;
            }
            (Offer::RestOfDirectory(_) | Offer::AllowPrefixes(_), _) => return false,
            (Offer::AssistTool, _) => vec![Change::Assist(request.tool.clone())],
            (Offer::AllowExtension(name), _) => vec![Change::AllowExtension(name.clone())],
            (Offer::Expand(scope), _) => {
                vec![Change::Expand(Expansion { id, scope: scope.clone(), expires_at: None })]
            }
            (Offer::Endorse(sources), _) => sources.iter().cloned().map(Change::Endorse).collect(),
        };
        changes.iter().for_each(|change| authority.apply(change));
        decide(&authority, &request).verdict == Verdict::Allow
    };
    let endorse = Offer::Endorse(authority.taint.iter().cloned().collect());
    ([Offer::Once, Offer::Vouch].into_iter())
        .chain(scopes.into_iter().filter(admitted).map(Offer::Expand).find(lifts))
        .chain(extension)
        .chain([Offer::AssistTool, endorse])
        .filter(lifts)
        .flat_map(|offer| match &offer {
            Offer::Expand(Scope::Net(host)) if request.tool == "fetch" => {
                vec![offer.clone(), Offer::TrustHost(host.clone())]
            }
            _ => vec![offer],
        })
        .collect()
}

/// The prefixes that the command shown still lacks, if allowing those would let it through.
pub(crate) fn prefix_offer(
    authority: &Authority,
    request: &Request,
    shown: &Detail,
) -> Option<Offer> {
    let mut request = request.clone();
    let (Action::Command(command), Detail::Command(line)) = (&mut request.action, shown) else {
        return None;
    };
    command.prefixes = Script::parse(line).prefixes();
    let mut authority = authority.clone();
    let mut lacking = command.prefixes.clone();
    lacking.retain(|prefix| authority.allowed_prefixes.insert(prefix.clone()));
    let lifts = decide(&authority, &request).verdict == Verdict::Allow;
    (lifts && !lacking.is_empty()).then_some(Offer::AllowPrefixes(lacking))
}

/// The first of the offers that a launch flag can give.
pub(crate) fn narrowest_flag(authority: &Authority, request: &Request) -> Option<String> {
    offers(authority, request).into_iter().find_map(|offer| match offer {
        Offer::Vouch => Some("--vouch with this exact command".to_owned()),
        Offer::Expand(scope) => Some(format!("--grant {}", shell_quote(&scope.to_string()))),
        Offer::Approve => Some("--approve with its digest".to_owned()),
        Offer::AllowExtension(name) => Some(format!("--allow-extension {name}")),
        _ => None,
    })
}
