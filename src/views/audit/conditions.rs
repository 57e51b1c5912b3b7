//! What a session worked under: its policy, its profile, its sandbox and its models.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::Hash;
use vouchsafe_policy::{Layer, LayerKind, Policy, Profile, Setting};

use crate::history::{Record, State};
use crate::views::{Stored, token};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conditions {
    /// Each that was in force for some of its work, in order.
    pub policies: Vec<PolicyInForce>,
    pub widest_profile: Option<Profile>,
    /// Those in which its commands ran, with `unconfined` for any outside the sandbox.
    pub tiers: BTreeSet<String>,
    pub models: BTreeSet<Model>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyInForce {
    /// Of its layers as the journal has them.
    pub sha256: Hash,
    pub managed: Option<ManagedPolicy>,
}

/// The administrator's policy, as lines of the file would give it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ManagedPolicy {
    pub origin: String,
    pub rules: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Model {
    pub provider: String,
    pub host: String,
    pub model: String,
}

/// Between these, a launch is still putting its policy and its flags in force.
pub(super) fn is_work(record: &Record) -> bool {
    matches!(record, Record::Decision(_) | Record::Request { .. } | Record::Ping(_))
}

pub(super) fn managed_layer(policy: &Policy) -> Option<&Layer> {
    policy.layers.iter().find(|layer| layer.kind == LayerKind::Managed)
}

impl Conditions {
    /// Empty for a journal that cannot be believed.
    pub fn of(stored: &Stored) -> Self {
        let mut all = Self::default();
        let Ok(mut state) = stored.first_state() else { return all };
        let inherited = stored.inherited();
        let mut revision = None;
        for (_, line) in stored.lines().skip(1) {
            if !inherited.contains(&line.seq) {
                let now = Some(state.authority.revision);
                if is_work(&line.record) && std::mem::replace(&mut revision, now) != now {
                    all.add_authority(&state);
                }
                all.add(&line.record);
            }
            state.apply(line);
        }
        all
    }

    fn add_authority(&mut self, state: &State) {
        let policy = &state.authority.policy;
        let layers = Vec::from_iter(policy.stored_layers());
        let sha256 = Hash::of(&serde_json::to_vec(&layers).unwrap_or_default());
        if self.policies.iter().all(|it| it.sha256 != sha256) {
            self.policies.push(PolicyInForce { sha256, managed: ManagedPolicy::of(policy) });
        }
        self.widest_profile = self.widest_profile.max(Some(state.authority.profile()));
    }

    fn add(&mut self, record: &Record) {
        self.models.extend(Model::of(record));
        if let Record::Outcome(outcome) = record
            && let Some(command) = &outcome.facts.command
        {
            self.tiers.insert(if command.unconfined {
                "unconfined".into()
            } else {
                token(&command.tier)
            });
        }
    }
}

impl ManagedPolicy {
    pub fn of(policy: &Policy) -> Option<Self> {
        let layer = managed_layer(policy)?;
        let settings = Setting::ALL
            .iter()
            .filter_map(|it| Some(format!("{} = {}", it.key, (it.value)(layer)?)));
        let rules = layer.rules.iter().map(|(verdict, rule)| format!("{verdict} {rule}"));
        let trust = layer.trust.iter().map(|it| format!("{} {}", it.trust, it.subject));
        Some(Self {
            origin: layer.origin.clone(),
            rules: settings.chain(rules).chain(trust).collect(),
        })
    }
}

impl Model {
    /// `None` unless the record is a request.
    pub fn of(record: &Record) -> Option<Self> {
        let Record::Request { provider, host, model, .. } = record else { return None };
        Some(Self { provider: provider.clone(), host: host.clone(), model: model.clone() })
    }
}

impl fmt::Display for Model {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} of {} at {}", self.model, self.provider, self.host)
    }
}
