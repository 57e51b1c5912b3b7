//! What the gate would decide, for `policy explain`. It permits nothing.

use std::fmt;

use serde::Serialize;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{row, yes_no};
use vouchsafe_policy::{
    Action, Capability, Change, CommandFacts, CredentialFacts, Decision, Host, NetFacts, RefChange,
    Request, SIGNING, Signed, Usage, Verdict, decide, repository_name,
};

use crate::clock::now;
use crate::gate::explain;
use crate::gate::offers::narrowest_flag;
use crate::network::fetch::target;
use crate::refusal::Refusal;
use crate::state::Broker;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRun {
    pub request: Action,
    #[serde(flatten)]
    pub decision: Decision,
    /// Both are `None` for what is allowed.
    pub reason: Option<String>,
    pub remedy: Option<String>,
    pub tainted: bool,
}

impl Broker {
    pub fn dry_run(
        &self,
        capability: Capability,
        object: &str,
        tainted: bool,
        cancel: &Cancel,
    ) -> Result<DryRun, Refusal> {
        let call = self.call(String::new(), "", String::new(), cancel);
        let file = || call.find(object).map(|(facts, _)| facts);
        let (tool, action) = match capability {
            Capability::Read => ("read_file", Action::Read(file()?)),
            Capability::Write => ("write_file", Action::Write(file()?)),
            Capability::Command => {
                let vouch = self.check_vouch(object)?.0;
                let weak_sandbox = self.sandbox_weakness().is_some();
                (
                    "bash",
                    Action::Command(CommandFacts { vouch, weak_sandbox, ..self.classify(object) }),
                )
            }
            Capability::OutsideSandbox => ("bash", Action::OutsideSandbox(self.classify(object))),
            Capability::Shell => ("shell", Action::Shell(self.classify(object))),
            Capability::Net => ("fetch", Action::Net(destination(object)?)),
            Capability::Credential => ("bash", Action::Credential(self.use_of_credential(object)?)),
            Capability::Reveal => ("reveal", Action::Reveal { reference: object.to_owned() }),
            Capability::Extension => ("extension", Action::Extension { name: object.to_owned() }),
        };
        let mut authority = self.authority();
        if tainted {
            authority.apply(&Change::Taint("--tainted".into()));
        }
        let carries_untrusted = call.contact.carries();
        let request = Request { carries_untrusted, ..Request::new(now(), tool, action) };
        let decision = decide(&authority, &request);
        let barred = decision.verdict != Verdict::Allow;
        Ok(DryRun {
            reason: barred.then(|| explain::reason(&authority, &request, &decision)),
            remedy: barred.then(|| {
                explain::remedy(&request, &decision, || narrowest_flag(&authority, &request))
            }),
            request: request.action,
            decision,
            tainted: authority.tainted(),
        })
    }
}

impl Broker {
    /// `NAME`, and then a use as a rule would name it, with no pattern in it.
    fn use_of_credential(&self, text: &str) -> Result<CredentialFacts, Refusal> {
        let invalid = || {
            let forms = "signing, or a credential's name and then METHOD /PATH, fetch REPOSITORY or push REPOSITORY REF";
            Refusal::Invalid(format!("write {forms}"))
        };
        let words: Vec<_> = text.split_whitespace().collect();
        let (name, usage) = match words[..] {
            [SIGNING] => return Ok(CredentialFacts::of_signing(Signed::Commit)),
            [name, "fetch", repository] => {
                (name, Usage::Fetch { repository: repository_name(repository).into() })
            }
            [name, "push", repository, reference] => {
                let start = if reference.starts_with("refs/") { "" } else { "refs/heads/" };
                let repository = repository_name(repository).to_owned();
                (
                    name,
                    Usage::Push {
                        repository,
                        reference: format!("{start}{reference}"),
                        change: RefChange::Advance,
                    },
                )
            }
            [name, method, path] if path.starts_with('/') => {
                let method = method.to_ascii_uppercase();
                let only_reads = ["GET", "HEAD"].contains(&&*method);
                (name, Usage::Request { method, path: path.to_owned(), decoded: None, only_reads })
            }
            _ => return Err(invalid()),
        };
        let host = self.credentials.host_of(name).ok_or_else(invalid)?;
        Ok(self.credentials.facts(self.credentials.defined_for(&host), &host, usage))
    }
}

/// A URL, or a host as HTTPS would reach it. A lookup is itself a way out, so none is made.
fn destination(object: &str) -> Result<NetFacts, Refusal> {
    let url = if object.contains("://") { object.to_owned() } else { format!("https://{object}") };
    let (_, host): (_, Host) =
        target(None, &url).map_err(|why| Refusal::Invalid(why.to_string()))?;
    Ok(NetFacts::by_name(host))
}

impl fmt::Display for DryRun {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = match &self.request {
            Action::Read(file) | Action::Write(file) => format!(" {}", file.path),
            Action::Net(net) => format!(" {}", net.host),
            Action::Credential(facts) => format!(" {} to {}", facts.name, facts.usage),
            _ => String::new(),
        };
        row(to, "Request", [format!("{}{object}", self.request.capability())])?;
        row(to, "Verdict", [self.decision.verdict])?;
        row(to, "Rule", [&self.decision.rule])?;
        row(to, "Source", [&self.decision.source])?;
        self.reason.iter().try_for_each(|reason| row(to, "Reason", [reason]))?;
        self.remedy.iter().try_for_each(|remedy| row(to, "Remedy", [remedy]))?;
        row(to, "Tainted", [yes_no(self.tainted)])
    }
}
