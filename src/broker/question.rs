//! What a person is asked, and what they can answer.

use serde::{Deserialize, Serialize};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::shell_quote;
use vouchsafe_policy::{
    AbsPath, Action, Authority, BuiltIn, Change, Decision, Expansion, Host, Request, Scope,
    Verdict, VouchState, decide,
};

use super::{Grantor, Lifetime};
use crate::history::Approval;

/// Somebody who can answer. A session without one treats every question as a denial.
pub trait Person: Send {
    /// `None` if the turn was interrupted first.
    fn ask(&self, question: Question, cancel: &Cancel) -> Option<Answer>;

    /// If not, there is nobody to ask about it.
    fn can_answer(&self, _action: &Action) -> bool {
        true
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub operation: String,
    pub request: Request,
    pub detail: Detail,
    pub decision: Decision,
    /// Why the rule asks.
    pub reason: String,
    /// Further things to know before answering.
    pub notes: Vec<String>,
    /// Each way to say yes.
    pub offers: Vec<Offer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Detail {
    /// The request's path says it all.
    #[default]
    Path,
    /// The whole command line.
    Command(String),
    /// The whole command line, and the quarantined content for its standard input.
    Piped { line: String, input: String },
    /// Quarantined text, all of which the model would read.
    Text(String),
    /// Text for a job's standard input.
    Input(String),
    /// All that a plugin asks for.
    Plugin(String),
    /// The whole change, as a unified diff.
    Diff(String),
    /// The command or URL that a connection is for.
    Purpose(String),
    /// What a call that a hook asks about would do.
    Call(String),
    /// An extension's whole definition, and the approval that it lacks.
    Extension { text: String, approval: Option<Box<Approval>> },
    /// An MCP server's tool, and all of its arguments.
    Arguments { tool: String, json: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Offer {
    Once,
    /// Treat this tool as `assisted` does for the rest of the session.
    AssistTool,
    /// Allow every call to this extension for the rest of the session.
    AllowExtension(String),
    Vouch,
    /// Let a project's extension run for as long as it stays as it was shown.
    Approve,
    Expand(Scope),
    /// Grant this host, and trust what is fetched from it.
    TrustHost(Host),
    /// Endorse these sources, which clears the taint.
    Endorse(Vec<String>),
    /// Reveal the text shown as trusted. Its source stays as it is.
    EndorseText,
    /// Let this command make its other changes in this directory too, unseen.
    RestOfDirectory(AbsPath),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer<By = Grantor> {
    Yes { offer: Offer, lifetime: Lifetime, by: By },
    No { reason: Option<String>, by: By },
}

/// The grants that would each, alone, let this request through, narrowest first. They are found by
/// trying them, so an offer can never disagree with the decision.
pub(super) fn offers(authority: &Authority, request: &Request) -> Vec<Offer> {
    let scope = match &request.action {
        Action::Reveal { .. } => return vec![Offer::Once, Offer::EndorseText],
        Action::Guest(_) if decide(authority, request).rule.is(BuiltIn::UnapprovedExtension) => {
            return vec![Offer::Approve];
        }
        Action::Read(file) => Some(Scope::Read(file.path.clone())),
        Action::Write(file) => Some(Scope::Write(file.path.clone())),
        Action::Net(net) => Some(Scope::Net(net.destination())),
        _ => None,
    };
    let extension = match &request.action {
        Action::Extension { name } => Some(Offer::AllowExtension(name.clone())),
        _ => None,
    };
    let admitted = |scope: &Scope| scope.path().is_none_or(|it| authority.ground.admit(it).is_ok());
    let lifts = |offer: &Offer| {
        let (mut authority, mut request) = (authority.clone(), request.clone());
        let id = String::from("trial");
        let changes = match (offer, &mut request.action) {
            (Offer::Once, _) => return true,
            (Offer::Vouch, Action::Command(command))
                if !matches!(&*request.tool, "job" | "pipe") =>
            {
                command.vouch = Some(VouchState::Intact(id.clone()));
                vec![Change::Vouch(id)]
            }
            (Offer::Vouch | Offer::Approve | Offer::TrustHost(_) | Offer::EndorseText, _) => {
                return false;
            }
            (Offer::RestOfDirectory(_), _) => return false,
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
        .chain(scope.filter(admitted).map(Offer::Expand))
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

/// The first of the offers that a launch flag can give.
pub(super) fn narrowest_flag(authority: &Authority, request: &Request) -> Option<String> {
    offers(authority, request).into_iter().find_map(|offer| match offer {
        Offer::Vouch => Some("--vouch with this exact command".to_owned()),
        Offer::Expand(scope) => Some(format!("--grant {}", shell_quote(&scope.to_string()))),
        Offer::Approve => Some("--approve with its digest".to_owned()),
        Offer::AllowExtension(name) => Some(format!("--allow-extension {name}")),
        _ => None,
    })
}
