//! All that an editor can grant, for `audit replay`.

use vouchsafe_policy::{Action, Authority, Change, Request, Scope, Subject, TrustRule};

use crate::history::{Protocol, Record, Resolution, Who, editor_may_approve};

#[derive(Default)]
pub(super) struct Editor<'a> {
    /// One has driven the session since it was last opened.
    connected: bool,
    /// What it has just said yes to.
    approved: Option<&'a Request>,
}

impl<'a> Editor<'a> {
    pub fn follow(&mut self, record: &'a Record) {
        match record {
            Record::Authority { by: Who::Editor(_), .. } => return,
            Record::Client(client) => self.connected = client.protocol == Protocol::Acp,
            Record::Resumed { .. } => self.connected = false,
            _ => {}
        }
        self.approved = match record {
            Record::Decision(ruling)
                if let Some(Resolution::Yes(Who::Editor(_))) = ruling.answer =>
            {
                Some(&ruling.request)
            }
            _ => None,
        };
    }

    pub fn may_approve(&self, action: &Action) -> bool {
        self.connected && editor_may_approve(action)
    }

    /// The mode, trust in the workspace, and what its last question could have offered.
    pub fn may_grant(&self, change: &Change, authority: &Authority) -> bool {
        self.connected
            && match change {
                Change::Mode(_) => true,
                Change::Trust(TrustRule { subject: Subject::Path(path), .. }) => {
                    *path == authority.ground.workspace || Some(path) == authority.checkout.as_ref()
                }
                _ => self.approved.is_some_and(|request| could_offer(request, change)),
            }
    }
}

fn could_offer(request: &Request, change: &Change) -> bool {
    match (change, &request.action) {
        (Change::Expand(granted), action) => match (&granted.scope, action) {
            (Scope::Read(path), Action::Read(file)) | (Scope::Write(path), Action::Write(file)) => {
                *path == file.path
            }
            (Scope::Net(host), Action::Net(net)) => *host == net.destination(),
            (Scope::Credential(scope), Action::Credential(facts)) => facts.scopes().contains(scope),
            _ => false,
        },
        (Change::Trust(TrustRule { subject: Subject::Host(host), .. }), Action::Net(net)) => {
            *host == net.destination()
        }
        (Change::Assist(tool), Action::Write(_)) => *tool == request.tool,
        (Change::Approve(name), Action::ExtensionProcess(process)) => *name == process.name,
        (Change::Approve(pin), Action::Catalog { name }) => {
            pin.strip_prefix(Change::TOOL_PIN) == Some(name)
        }
        (Change::AllowExtension(allowed), Action::Extension { name }) => allowed == name,
        (Change::Vouch(_) | Change::AllowPrefix(_), Action::Command(_))
        | (Change::Endorse(_), _) => true,
        _ => false,
    }
}
