//! What the gate would decide, for `policy explain`. It permits nothing.

use serde::Serialize;
use vouchsafe_policy::{
    Action, Capability, Change, CommandFacts, Decision, Host, NetFacts, Request, Script, Verdict,
    decide,
};

use super::{Broker, Refusal, explain, now};
use crate::cancel::Cancel;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rehearsal {
    pub request: Action,
    #[serde(flatten)]
    pub decision: Decision,
    /// Both are `None` for what is allowed.
    pub reason: Option<String>,
    pub remedy: Option<String>,
    pub tainted: bool,
}

impl Broker {
    pub(crate) fn rehearse(
        &self,
        capability: Capability,
        object: &str,
        tainted: bool,
        cancel: &Cancel,
    ) -> Result<Rehearsal, Refusal> {
        let mut authority = self.log().state().authority.clone();
        if tainted {
            authority.apply(&Change::Taint("--tainted".to_owned()));
        }
        let file =
            || self.call(String::new(), "", String::new(), cancel).find(object).map(|it| it.0);
        let command =
            |vouch| CommandFacts::classify(&Script::parse(object), &authority.policy, vouch);
        let (tool, action) = match capability {
            Capability::Read => ("read_file", Action::Read(file()?)),
            Capability::Write => ("write_file", Action::Write(file()?)),
            Capability::Command => (
                "bash",
                Action::Command(CommandFacts {
                    weak_sandbox: self.sandbox_weakness().is_some(),
                    ..command(self.check_vouch(object)?.0)
                }),
            ),
            Capability::OutsideSandbox => ("bash", Action::OutsideSandbox(command(None))),
            Capability::Shell => ("shell", Action::Shell(command(None))),
            Capability::Reveal => ("reveal", Action::Reveal { reference: object.to_owned() }),
            Capability::Net => ("fetch", Action::Net(destination(object)?)),
            Capability::Extension => ("extension", Action::Extension { name: object.to_owned() }),
        };
        let request = Request::new(now(), tool, action);
        let decision = decide(&authority, &request);
        let barred = decision.verdict != Verdict::Allow;
        Ok(Rehearsal {
            reason: barred.then(|| explain::reason(&authority, &request, &decision)),
            remedy: barred.then(|| explain::remedy(&authority, &request, &decision)),
            request: request.action,
            decision,
            tainted: authority.tainted(),
        })
    }
}

/// A URL, or a host as HTTPS would reach it. A lookup is itself a way out, so none is made.
fn destination(object: &str) -> Result<NetFacts, Refusal> {
    let url = if object.contains("://") { object.to_owned() } else { format!("https://{object}") };
    let (_, host): (_, Host) = super::net_fetch::target(None, &url).map_err(Refusal::Invalid)?;
    Ok(NetFacts::by_name(host))
}
