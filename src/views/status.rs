//! `status`. People paste it into bug reports, so it omits the endpoint and anything about keys.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Serialize, Serializer};
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::Head;
use vouchsafe_common::text::some_of;
use vouchsafe_policy::{AbsPath, Cause, Handling, Mode, Profile, Taint, TrustRule};
use vouchsafe_sandbox::{Confinement, Tier};

use super::audit::ManagedPolicy;
use super::{Contacts, Stored, meaning, row, token, yes_no};
use crate::history::State;
use crate::provider::{ConnectionState, Effort, Usage, dollars};

const MAX_MARKS: usize = 50;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub session_id: String,
    pub name: Option<String>,
    pub forked_from: Option<crate::history::Parent>,
    pub workspace_root: AbsPath,
    /// The checkout that the workspace is a part of, while it can be read.
    pub checkout_root: Option<AbsPath>,
    pub added_directories: Vec<AbsPath>,
    pub work_mode: Mode,
    pub permission_profile: Profile,
    pub full_access: bool,
    pub managed_policy: Option<ManagedPolicy>,
    pub provider_id: Option<String>,
    pub model_id: Option<String>,
    pub model_source: Option<ModelSource>,
    pub effort: Option<Effort>,
    /// That of the provider, unless commands cannot run.
    pub health_state: ConnectionState,
    pub context_percent: Percent,
    pub confinement: Option<Confinement>,
    pub enforcement_verified: bool,
    pub untrusted_content: Handling,
    pub tainted: bool,
    pub taint_sources: BTreeSet<Taint>,
    pub turns: u64,
    /// `None` unless the provider reported usage for every reply.
    pub tokens: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub rate_limits: BTreeMap<String, String>,
    pub trust_rules: Vec<TrustRule>,
    pub vouched_commands: Vec<Vouched>,
    /// The scopes of those that are granted.
    pub credentials: Vec<String>,
    pub marked_files: Vec<MarkedFile>,
    pub journal_head: Option<Head>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ModelSource {
    Chosen,
    Defaulted,
}

#[derive(Clone, Debug, Serialize)]
pub struct Vouched {
    pub id: String,
    /// `None` once it has been erased.
    pub command: Option<String>,
    pub lapsed: bool,
    /// The files whose change made it lapse.
    pub changed: Vec<String>,
}

impl Vouched {
    pub fn all(state: &State) -> Vec<Self> {
        let vouched = |id: &String| Self {
            id: id.clone(),
            command: state.vouches.get(id).map(|vouch| vouch.command.clone()),
            lapsed: state.authority.lapses.contains_key(id),
            changed: state.authority.lapses.get(id).cloned().unwrap_or_default(),
        };
        state.authority.vouches.iter().map(vouched).collect()
    }
}

impl fmt::Display for Vouched {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} ", self.id)?;
        if let Some(files) = some_of(self.changed.iter().cloned()) {
            write!(to, "(lapsed: {files} changed) ")?;
        }
        to.write_str(self.command.as_deref().unwrap_or("(erased)"))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct MarkedFile {
    pub path: AbsPath,
    pub cause: Cause,
}

/// A share that may not be measurable, and is then never shown as 0.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub Option<u64>);

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(percent) => to.serialize_u64(percent),
            None => to.collect_str(self),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(percent) => write!(to, "{percent}%"),
            None => write!(to, "percentage unavailable"),
        }
    }
}

impl Status {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        let state = &stored.state()?;
        let journal_head = stored.head;
        let authority = &state.authority;
        let model = state.model.as_ref();
        let marked =
            |(path, cause): (&AbsPath, &Cause)| MarkedFile { path: path.clone(), cause: *cause };
        let tier = state.confinement.as_ref().map(|confinement| confinement.tier);
        Ok(Self {
            session_id: state.id.clone(),
            name: state.name.clone(),
            forked_from: state.forked_from.clone(),
            workspace_root: authority.ground.workspace.clone(),
            checkout_root: authority.checkout_in_reach().cloned(),
            added_directories: authority.added_directories.clone(),
            work_mode: authority.mode,
            permission_profile: authority.profile(),
            full_access: authority.profile() == Profile::FullAccess,
            managed_policy: ManagedPolicy::of(&authority.policy),
            provider_id: model.map(|model| model.provider.clone()),
            model_id: model.map(|model| model.model.clone()),
            model_source: model
                .map(|it| if it.chosen { ModelSource::Chosen } else { ModelSource::Defaulted }),
            effort: model.and_then(|model| model.effort),
            health_state: match tier {
                Some(Tier::None) => ConnectionState::Unhealthy,
                _ => Contacts::of(stored)?.state_of_model(),
            },
            context_percent: Percent(state.context_percent()),
            confinement: state.confinement.clone(),
            enforcement_verified: state.enforcement_verified(),
            untrusted_content: authority.policy.handling(),
            tainted: authority.tainted(),
            taint_sources: authority.taint.clone(),
            turns: state.totals.rounds,
            tokens: Some(state.totals.usage).filter(|_| state.totals.unmeasured == 0),
            cost_usd: state.cost_usd(),
            rate_limits: state.rate_limits.clone(),
            credentials: authority
                .granted_credentials(vouchsafe_broker::now())
                .map(ToString::to_string)
                .collect(),
            trust_rules: authority.trust_rules().cloned().collect(),
            vouched_commands: Vouched::all(state),
            marked_files: authority.marks.iter().map(marked).collect(),
            journal_head,
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unknown = || "unknown".to_owned();
        row(to, "Session", [&self.session_id])?;
        row(to, "Name", &self.name)?;
        if let Some(parent) = &self.forked_from {
            row(to, "Forked from", [format!("{} at record {}", parent.session, parent.head.seq)])?;
        }
        row(to, "Workspace", [&self.workspace_root])?;
        if let Some(top) = &self.checkout_root {
            row(to, "Checkout", [format!("{top} (readable; writing there asks)")])?;
        }
        row(to, "Added directories", &self.added_directories)?;
        row(to, "Work mode", [meaning::mode(self.work_mode)])?;
        row(to, "Profile", [meaning::profile(self.permission_profile)])?;
        row(to, "Full access", [yes_no(self.full_access)])?;
        let managed =
            self.managed_policy.iter().flat_map(|it| [&it.origin].into_iter().chain(&it.rules));
        row(to, "Managed policy", managed)?;
        row(to, "Provider", &self.provider_id)?;
        let model = self.model_id.as_ref().zip(self.model_source);
        row(to, "Model", model.map(|(id, source)| format!("{id} ({})", token(&source))))?;
        row(to, "Effort", [self.effort.map_or("default", Effort::as_str)])?;
        row(to, "Health", [token(&self.health_state)])?;
        row(to, "Context", [self.context_percent])?;
        row(to, "Sandbox", self.confinement.as_ref().map_or_else(|| vec![unknown()], confinement))?;
        row(to, "Enforcement", [meaning::enforcement(self.enforcement_verified)])?;
        row(to, "Untrusted content", [meaning::handling(self.untrusted_content)])?;
        let sources = self.taint_sources.iter().map(|source| format!("by {source}"));
        row(to, "Tainted", [meaning::taint(self.tainted).to_owned()].into_iter().chain(sources))?;
        row(to, "Turns", [self.turns])?;
        let tokens = self.tokens.map(|it| {
            format!(
                "{} in ({} cached), {} out",
                it.input_tokens, it.cached_input_tokens, it.output_tokens
            )
        });
        row(to, "Tokens", [tokens.unwrap_or_else(unknown)])?;
        row(to, "Cost", [self.cost_usd.map_or_else(unknown, dollars)])?;
        let limits = self.rate_limits.iter().map(|(name, value)| format!("{name} {value}"));
        row(
            to,
            "Rate limits",
            limits.chain(self.rate_limits.is_empty().then(|| "not reported".into())),
        )?;
        row(
            to,
            "Trust rules",
            self.trust_rules.iter().map(|it| format!("{:<9} {}", it.trust, it.subject)),
        )?;
        row(to, "Vouched commands", explained(&self.vouched_commands, meaning::VOUCHED))?;
        row(to, "Credentials", &self.credentials)?;
        let marked = self.marked_files.iter().take(MAX_MARKS).map(|MarkedFile { path, cause }| {
            let path = path.strip_prefix(&self.workspace_root).unwrap_or(path);
            format!("{} ({})", path.display(), cause.in_words())
        });
        let more = self.marked_files.len().checked_sub(MAX_MARKS).filter(|it| *it > 0);
        let more = more.map(|it| format!("and {it} more, which `status --json` lists"));
        row(to, "Marked files", explained(marked.chain(more), meaning::MARKED))?;
        row(
            to,
            "Journal head",
            explained(self.journal_head.map(|it| format!("{} {}", it.seq, it.hash)), meaning::HEAD),
        )
    }
}

/// The values of a row, and beneath them what they are.
fn explained(values: impl IntoIterator<Item = impl ToString>, meaning: &str) -> Vec<String> {
    let mut values: Vec<_> = values.into_iter().map(|it| it.to_string()).collect();
    values.extend((!values.is_empty()).then(|| format!("({meaning})")));
    values
}

/// The tier, and beneath it what is wrong or missing.
pub fn confinement(confinement: &Confinement) -> Vec<String> {
    let abi = confinement.landlock_abi.map(|abi| format!(", Landlock ABI {abi}"));
    let tier = format!("{}{}", token(&confinement.tier), abi.unwrap_or_default());
    let lacks = confinement.lacks.iter().map(|lack| format!("lacks {lack}"));
    [tier].into_iter().chain(confinement.problem.clone()).chain(lacks).collect()
}
