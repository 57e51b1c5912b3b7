//! `permissions`. Its matrix comes from `decide` itself, so it cannot disagree with the broker.

use std::fmt;

use serde::Serialize;
use vouchsafe_broker::{JournalError, now};
use vouchsafe_common::text::Inert;
use vouchsafe_policy::{
    AbsPath, Action, Authority, CommandFacts, Decision, Expansion, FileFacts, Handling, LeastTier,
    Mode, NetFacts, Profile, Protected, Request, Source, Verdict, decide,
};
use vouchsafe_sandbox::Tier;

use super::{Stored, row, yes_no};
use crate::config::workspace_id;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Permissions {
    pub activation_id: String,
    pub activation_revision: u64,
    pub workspace_id: String,
    pub work_mode: Mode,
    pub permission_profile: Profile,
    pub full_access: bool,
    pub sensitive_transfer_override: bool,
    pub active_boundary_expansion_count: usize,
    pub enforcement_verified: bool,
    pub untrusted_content: Handling,
    /// The weakest sandbox tier in which commands run.
    pub required_tier: LeastTier,
    /// What happens to each kind of request that no rule or grant names.
    pub matrix: Vec<Cell>,
    /// The policy's rules, which come before the matrix.
    pub rules: Vec<Decision>,
    pub boundary_expansions: Vec<Expansion>,
    pub assisted_tools: Vec<String>,
    pub allowed_extensions: Vec<String>,
    pub allowed_prefixes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    pub request: &'static str,
    #[serde(flatten)]
    pub decision: Decision,
}

impl Permissions {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        let state = &stored.state()?;
        let authority = &state.authority;
        let at = now();
        let expansions: Vec<_> = authority.active_expansions(at).cloned().collect();
        let rules = Verdict::ALL.iter().rev().flat_map(|&verdict| {
            authority.policy.rules(verdict).map(move |(layer, rule)| Decision {
                verdict,
                rule: vouchsafe_policy::DecidingRule::Policy(rule.clone()),
                source: Source::Policy { layer: layer.kind, origin: layer.origin.clone() },
            })
        });
        let required = authority.policy.requires_full_tier();
        let weak_sandbox = state.confinement.as_ref().is_some_and(|it| it.tier != Tier::Full);
        Ok(Self {
            activation_id: state.id.clone(),
            activation_revision: authority.revision,
            workspace_id: workspace_id(&authority.ground.workspace),
            work_mode: authority.mode,
            permission_profile: authority.profile(),
            full_access: authority.profile() == Profile::FullAccess,
            sensitive_transfer_override: authority.sensitive_transfer(),
            active_boundary_expansion_count: expansions.len(),
            enforcement_verified: state.enforcement_verified(),
            untrusted_content: authority.policy.handling(),
            required_tier: required.map_or(LeastTier::Landlock, |_| LeastTier::Full),
            matrix: matrix(authority, at, weak_sandbox),
            rules: rules.collect(),
            boundary_expansions: expansions,
            allowed_extensions: authority.allowed_extensions.iter().cloned().collect(),
            allowed_prefixes: authority.allowed_prefixes.iter().cloned().collect(),
            assisted_tools: authority.assisted_tools.iter().cloned().collect(),
        })
    }
}

fn matrix(authority: &Authority, at: i64, weak_sandbox: bool) -> Vec<Cell> {
    let inside =
        FileFacts { path: authority.ground.workspace.clone(), secret: false, protected: None };
    // No grant can name the root of the file system, so it stands for any path outside the reach.
    let outside = AbsPath::new("/").map(FileFacts::by_name).ok();
    let protected = FileFacts { protected: Some(Protected::RunsCode), ..inside.clone() };
    let new_host = |host| Action::Net(NetFacts::by_name(host));
    let rows = [
        ("read within reach", Some(Action::Read(inside.clone()))),
        ("write within reach", Some(Action::Write(inside.clone()))),
        (
            "confined command",
            Some(Action::Command(CommandFacts { weak_sandbox, ..Default::default() })),
        ),
        ("read outside reach", outside.clone().map(Action::Read)),
        ("write outside reach", outside.map(Action::Write)),
        ("read a secret file", Some(Action::Read(FileFacts { secret: true, ..inside }))),
        ("write a protected path", Some(Action::Write(protected))),
        ("connect to a new host", "new.invalid:443".parse().ok().map(new_host)),
        ("leave the sandbox", Some(Action::OutsideSandbox(CommandFacts::default()))),
    ];
    let cell = |(request, action): (_, Option<Action>)| {
        let decision = decide(authority, &Request::new(at, "", action?));
        Some(Cell { request, decision })
    };
    rows.into_iter().filter_map(cell).collect()
}

impl fmt::Display for Permissions {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Activation", [&self.activation_id])?;
        row(to, "Revision", [self.activation_revision])?;
        row(to, "Workspace id", [&self.workspace_id])?;
        row(to, "Work mode", [self.work_mode])?;
        row(to, "Profile", [self.permission_profile])?;
        row(to, "Full access", [yes_no(self.full_access)])?;
        row(to, "Sensitive transfer", [yes_no(self.sensitive_transfer_override)])?;
        row(to, "Active expansions", [self.active_boundary_expansion_count])?;
        row(
            to,
            "Enforcement",
            [if self.enforcement_verified { "verified" } else { "not verified" }],
        )?;
        row(to, "Required tier", [self.required_tier])?;
        row(to, "Untrusted content", [self.untrusted_content])?;
        writeln!(to)?;
        for Cell { request, decision: Decision { verdict, rule, source } } in &self.matrix {
            writeln!(
                to,
                "{request:<23} {verdict:<5}  {}",
                Inert::line(&format!("{rule} ({source})"))
            )?;
        }
        writeln!(to)?;
        row(
            to,
            "Rules",
            self.rules.iter().map(|it| format!("{} {} ({})", it.verdict, it.rule, it.source)),
        )?;
        row(to, "Expansions", self.boundary_expansions.iter().map(expansion))?;
        row(to, "Allowed servers", &self.allowed_extensions)?;
        row(to, "Allowed commands", self.allowed_prefixes.iter().map(|it| format!("{it} …")))?;
        row(to, "Assisted tools", &self.assisted_tools)
    }
}

pub fn expansion(expansion: &Expansion) -> String {
    let end = expansion.expires_at.and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    let until = end.map(|end| format!(" until {end:.0}")).unwrap_or_default();
    format!("{} {}{until}", expansion.id, expansion.scope)
}
