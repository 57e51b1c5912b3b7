//! Follows a grant that a session inherited to the session in which a person made it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::Serialize;
use vouchsafe_broker::journal::Store;
use vouchsafe_policy::{AbsPath, Change, Policy, Subject, Trust, Verdict};

use crate::history::{Approval, Header, Line, Record, Vouch, Who, part};
use crate::views::Stored;

/// All the sessions of one machine that are at hand.
pub struct Peers {
    sessions: BTreeMap<String, Store>,
    /// They are all that it has, so a source that is not among them does not exist.
    pub(super) is_whole: bool,
    /// Read when it is first needed.
    kept: OnceLock<Vec<KeptGrant>>,
}

/// The record in which a person made a grant.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub session_id: String,
    pub sequence: u64,
}

struct KeptGrant {
    session: String,
    /// `None` for a server's pinned tools, which can hold in every workspace.
    workspace: Option<AbsPath>,
    line: Line,
}

/// The pieces of content that say what a vouch or an approval is for.
pub(super) fn is_binding(name: &str) -> bool {
    [part::VOUCH, part::APPROVAL].contains(&name)
}

impl Peers {
    pub fn new(sessions: impl IntoIterator<Item = (String, Store)>, is_whole: bool) -> Self {
        Self { sessions: sessions.into_iter().collect(), is_whole, kept: OnceLock::new() }
    }

    /// Only what a signature vouches for is ever taken from it.
    fn read(&self, id: &str) -> Option<Stored> {
        Stored::read_parts(self.sessions.get(id)?, id, |_, name| is_binding(name)).ok()
    }

    /// Where a person chose to keep what `heir` grants.
    pub(super) fn source_of_kept(&self, workspace: &AbsPath, heir: &Line) -> Option<Source> {
        let kept = self.kept.get_or_init(|| self.all_kept());
        let holds_here = |it: &KeptGrant| it.workspace.as_ref().is_none_or(|own| own == workspace);
        let found = kept.iter().rfind(|it| holds_here(it) && is_same(&it.line, heir))?;
        Some(Source { session_id: found.session.clone(), sequence: found.line.seq })
    }

    fn all_kept(&self) -> Vec<KeptGrant> {
        let pin = format!(r#""value":"{}"#, Change::TOOL_PIN);
        let mut all = Vec::new();
        for (id, store) in &self.sessions {
            let has_any = [r#""kept":true"#, &pin]
                .iter()
                .any(|text| store.mentions(id, text).unwrap_or(false));
            let Some(stored) = has_any.then(|| self.read(id)).flatten() else { continue };
            let Some(Header { ground, .. }) = stored.header() else { continue };
            for line in stored.own().filter_map(|(_, line)| line.as_ref()) {
                let Record::Authority { change, kept, by, .. } = &line.record else { continue };
                let is_pin =
                    matches!(change, Change::Approve(name) if name.starts_with(Change::TOOL_PIN));
                let workspace = match by {
                    Who::Keystroke(_) | Who::Flag(_) | Who::Editor(_) if is_pin => None,
                    Who::Keystroke(_) | Who::Flag(_) if *kept => Some(ground.workspace.clone()),
                    _ => continue,
                };
                all.push(KeptGrant { session: id.clone(), workspace, line: line.clone() });
            }
        }
        all
    }

    /// The journal of a side conversation's parent, if it says that it opened that one.
    pub(super) fn parent_of(&self, side: &str, parent: &str) -> Option<Parent> {
        let stored = self.read(parent)?;
        let opens =
            |line: &Line| matches!(&line.record, Record::Side { session, .. } if session == side);
        let has_opened = stored.lines().any(|(_, line)| opens(line));
        has_opened.then_some(Parent(stored))
    }
}

/// Ids differ from session to session. Content that is not at hand cannot be compared.
fn is_same(one: &Line, other: &Line) -> bool {
    let (Record::Authority { change: made, .. }, Record::Authority { change: inherited, .. }) =
        (&one.record, &other.record)
    else {
        return false;
    };
    match (made, inherited) {
        (Change::Expand(made), Change::Expand(inherited)) => {
            made.scope == inherited.scope && made.expires_at == inherited.expires_at
        }
        (Change::Vouch(_), Change::Vouch(_)) => {
            let both = one.json::<Vouch>(part::VOUCH).zip(other.json(part::VOUCH));
            both.is_none_or(|(made, inherited)| made == inherited)
        }
        (Change::Approve(_), _) => {
            let both = one.json::<Approval>(part::APPROVAL).zip(other.json(part::APPROVAL));
            made == inherited && both.is_none_or(|(made, inherited)| made == inherited)
        }
        _ => made == inherited,
    }
}

pub(super) struct Parent(Stored);

/// Whether a change that a side conversation takes from its parent can give it anything.
pub(super) fn widens(lent: &Change) -> bool {
    match lent {
        Change::Rule { verdict, .. } => *verdict == Some(Verdict::Allow),
        Change::Trust(rule) => rule.trust == Trust::Trusted,
        _ => true,
    }
}

impl Parent {
    /// The record by which the parent had what it lent.
    pub fn source_of(&self, lent: &Change) -> Option<Source> {
        let gives = |line: &Line| match &line.record {
            Record::Session(header) => policy_gives(&header.policy, lent),
            Record::Authority { change, .. } => change_gives(change, lent),
            _ => false,
        };
        let (_, line) = self.0.lines().find(|(_, line)| gives(line))?;
        Some(Source { session_id: self.0.id.clone(), sequence: line.seq })
    }
}

fn change_gives(own: &Change, lent: &Change) -> bool {
    match (own, lent) {
        (Change::Policy(policy), _) => policy_gives(policy, lent),
        (Change::Expand(own), Change::Expand(lent)) => {
            own.scope.path() == lent.scope.path() && own.expires_at == lent.expires_at
        }
        (Change::Trust(own), Change::Trust(lent)) => {
            own.trust == Trust::Trusted && is_within(&lent.subject, own.subject.path())
        }
        (Change::AddDirectory(dir), Change::Trust(lent)) => is_within(&lent.subject, Some(dir)),
        _ => own == lent,
    }
}

fn policy_gives(policy: &Policy, lent: &Change) -> bool {
    let mut rules = policy.layers.iter().flat_map(|layer| &layer.trust);
    match lent {
        Change::Policy(lent) => policy == lent,
        _ => rules.any(|rule| change_gives(&Change::Trust(rule.clone()), lent)),
    }
}

fn is_within(subject: &Subject, dir: Option<&AbsPath>) -> bool {
    subject.path().zip(dir).is_some_and(|(path, dir)| dir.contains(path))
}
