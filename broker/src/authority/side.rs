//! Keeps a side conversation within its parent's authority.

use vouchsafe_policy::{
    Authority, Capability, Change, Expansion, LayerKind, Mode, Profile, Rule, Scope, Subject,
    TrustRule, Verdict,
};

use crate::record::{AuthorityState, OwnRule, Record, part};
use crate::refusal::JournalError;
use crate::state::{Broker, Console};

impl Console {
    /// Makes this session's authority the parent's permission to read, and nothing else.
    pub fn follow(&self, parent: &Broker) -> Result<(), JournalError> {
        let AuthorityState { authority, approvals, .. } = parent.log().state().clone();
        let mut log = self.log();
        while let Some(change) = difference(&log.state().authority, &authority) {
            log.append(Record::by_rule(OwnRule::Side, change), &[])?;
        }
        // Without these, a project's hooks would pass it by.
        for approval in approvals.values().filter(|it| authority.approved.contains(&it.name)) {
            if log.state().approval(&approval.name) != Some(approval) {
                let change = Change::Approve(approval.name.clone());
                let json = serde_json::to_vec(approval).unwrap_or_default();
                log.append(Record::by_rule(OwnRule::Side, change), &[(part::APPROVAL, &json)])?;
            }
        }
        Ok(())
    }
}

/// The next change that `side` needs.
fn difference(side: &Authority, parent: &Authority) -> Option<Change> {
    let policy = || {
        let mut stored = parent.policy.clone();
        stored.layers.retain(|layer| layer.kind != LayerKind::Session);
        side.policy.stored_layers().ne(&stored.layers).then_some(Change::Policy(stored))
    };
    let rule = |&capability: &Capability| {
        let verdict = match capability {
            Capability::Read => session_rule(parent, capability),
            _ => Some(Verdict::Deny),
        };
        (session_rule(side, capability) != verdict).then_some(Change::Rule { capability, verdict })
    };
    let holds = |authority: &Authority, id| authority.expansions.iter().any(|it| it.id == id);
    let revoked = || side.expansions.iter().find(|it| !holds(parent, it.id.clone()));
    let readable = |it: &Expansion| {
        let path = it.scope.path().filter(|_| !holds(side, it.id.clone()))?;
        Some(Change::Expand(Expansion { scope: Scope::Read(path.clone()), ..it.clone() }))
    };
    let added = || parent.added_directories.iter().find(|it| !side.added_directories.contains(it));
    let trust = |TrustRule { subject, .. }: &TrustRule| {
        let trust = parent.trust_of(subject);
        (matches!(subject, Subject::Path(_)) && side.trust_of(subject) != trust)
            .then(|| Change::Trust(TrustRule { subject: subject.clone(), trust }))
    };
    policy()
        .or_else(|| Capability::ALL.iter().find_map(rule))
        .or_else(|| (side.mode != Mode::Plan).then_some(Change::Mode(Mode::Plan)))
        .or_else(|| (side.profile() != Profile::Manual).then_some(Change::Profile(Profile::Manual)))
        .or_else(|| revoked().map(|it| Change::Revoke(it.id.clone())))
        .or_else(|| side.approved.difference(&parent.approved).next().cloned().map(Change::Revoke))
        .or_else(|| parent.expansions.iter().find_map(readable))
        .or_else(|| {
            (side.checkout != parent.checkout).then(|| Change::Checkout(parent.checkout.clone()))
        })
        .or_else(|| added().cloned().map(Change::AddDirectory))
        .or_else(|| parent.trust_rules().chain(side.trust_rules()).find_map(trust))
}

fn session_rule(authority: &Authority, capability: Capability) -> Option<Verdict> {
    let layer = authority.policy.layers.iter().find(|layer| layer.kind == LayerKind::Session)?;
    layer.rules.iter().find(|(_, rule)| *rule == Rule::whole(capability)).map(|(it, _)| *it)
}
