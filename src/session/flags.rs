//! The grants and the policy that a launch's flags and files come to.

use std::path::Path;

use vouchsafe_broker::policy_files::{PROJECT_FILE, Selection};
use vouchsafe_broker::{Grant, now};
use vouchsafe_common::paths::resolve;
use vouchsafe_policy::{
    AbsPath, Authority, Change, Ground, Reach, Scope, Subject, Trust, TrustRule,
};

use super::Worktree;
use super::launch::{AuthorityFlags, Launch};
use crate::config::{LoadedPolicy, UsageError, load_policy};
use crate::history::Approval;

impl Launch {
    /// Why a policy file is not loaded, if it is marked.
    fn marked_policy(&self, named: &Path) -> Result<Option<String>, UsageError> {
        let Ok(path) = resolve(named) else { return Ok(None) };
        let marked = self.marks().among([&path].into_iter()).map_err(UsageError::from_cause)?;
        Ok(marked.first().map(|it| {
            format!(
                "{path} is marked ({}), so it is not loaded; see /trust changes",
                it.cause.in_words()
            )
        }))
    }

    pub(super) fn grants(&self, ground: &Ground) -> Result<Vec<(&'static str, Grant)>, UsageError> {
        let AuthorityFlags { trust, add_dirs, grants, vouches, mode, profile, .. } = &self.flags;
        let real = |path: &str| resolve(&ground.workspace.expand(path, &ground.home));
        let mut all = Vec::new();
        if let Some(trust) = *trust {
            let flag = if trust == Trust::Trusted { "--trust" } else { "--no-trust" };
            let checkout = self.dirs.checkout_above(&ground.workspace);
            let answer = trust_answer(&ground.workspace, checkout.as_ref(), trust);
            all.extend(answer.into_iter().map(|grant| (flag, grant)));
        }
        all.extend(mode.map(|mode| ("--mode", Grant::Mode(mode))));
        all.extend(profile.map(|profile| ("--profile", Grant::Profile(profile))));
        for path in add_dirs {
            let path = real(path).map_err(|bad| UsageError(format!("--add-dir: {bad}")))?;
            all.push(("--add-dir", Grant::AddDirectory(path)));
        }
        for scope in grants {
            let scope = Scope::parse_with(scope, real);
            let scope = scope.map_err(|bad| UsageError(format!("--grant: {bad}")))?;
            all.push(("--grant", Grant::Expand { scope, expires_at: None }));
        }
        all.extend(vouches.iter().map(|command| ("--vouch", Grant::Vouch(command.clone()))));
        for written in &self.flags.approvals {
            all.push(("--approve", Grant::Approve(approval(written)?)));
        }
        let allowed = self.flags.extensions.iter().cloned().map(Grant::AllowExtension);
        all.extend(allowed.map(|grant| ("--allow-extension", grant)));
        Ok(all)
    }

    /// Which files count, and for how much, depends on the trust and reach that the session will
    /// have once `grants` are applied.
    pub(super) fn policy(
        &self,
        ground: &Ground,
        before: Option<&Authority>,
        grants: &[&Grant],
    ) -> Result<LoadedPolicy, UsageError> {
        let granted = grants.iter().filter_map(|grant| match grant {
            Grant::AddDirectory(path) => Some(path),
            Grant::Expand { scope, .. } => scope.path(),
            _ => None,
        });
        let checkout = self.dirs.checkout_above(&ground.workspace);
        let granted = granted.chain([&ground.workspace]).chain(&checkout);
        let mut reach: Vec<_> =
            granted.map(|it| Reach { path: it.clone(), writable: true }).collect();
        reach.extend(before.iter().flat_map(|authority| authority.reach(now())));
        let flag = self.flags.policy.clone().or_else(|| before.and_then(earlier_policy_flag));
        let worktree = Worktree::at(&self.dirs, checkout.as_ref().unwrap_or(&ground.workspace))?;
        let tops = worktree.map(|it| [it.top.clone(), it.origin_top(&self.dirs)]);
        let load = |projects: &[AbsPath]| {
            let selection = Selection {
                flag: flag.as_deref(),
                reach: &reach,
                checkout: checkout.as_ref(),
                projects,
                copied: tops.as_ref().map(|it| it.each_ref()),
            };
            load_policy(&self.dirs, self.settings(), ground, selection)
        };
        if let Some(file) = &flag
            && let Some(why) = self.marked_policy(&ground.workspace.expand(file, &ground.home))?
        {
            return Err(UsageError(format!("--policy: {why}")));
        }
        let mut loaded = load(&[])?;
        let fresh = || Authority::new(ground.clone(), loaded.policy.clone());
        let mut authority = before.cloned().unwrap_or_else(fresh);
        authority.apply(&Change::Policy(loaded.policy.clone()));
        for grant in grants {
            match grant {
                Grant::Trust(rule) => authority.apply(&Change::Trust(rule.clone())),
                Grant::AddDirectory(path) => authority.apply(&Change::AddDirectory(path.clone())),
                _ => {}
            }
        }
        let mut projects = Vec::new();
        let mut left_out = Vec::new();
        for project in checkout.iter().chain([&ground.workspace]) {
            if authority.trust_of_path(project) == Trust::Trusted {
                match self.marked_policy(&project.join(PROJECT_FILE))? {
                    Some(why) => left_out.push(why),
                    None => projects.push(project.clone()),
                }
            }
        }
        if !projects.is_empty() {
            loaded = load(&projects)?;
        }
        loaded.warnings.append(&mut left_out);
        Ok(loaded)
    }
}

/// An answer about the workspace covers the checkout that it is a part of.
pub fn trust_answer(workspace: &AbsPath, checkout: Option<&AbsPath>, trust: Trust) -> Vec<Grant> {
    let subjects = checkout.into_iter().chain([workspace]).cloned().map(Subject::Path);
    subjects.map(|subject| Grant::Trust(TrustRule { subject, trust })).collect()
}

fn approval(written: &str) -> Result<Approval, UsageError> {
    let written = written.trim().to_ascii_lowercase();
    let (name, digest) = written.split_once('=').unwrap_or_default();
    let named = crate::extensions::admit_name(name.strip_prefix("hook/").unwrap_or(name)).is_ok();
    if !named || digest.len() != 64 || hex::decode(digest).is_err() {
        let advice = "write NAME=DIGEST, as `vouchsafe hooks` or `vouchsafe mcp` shows it";
        return Err(UsageError(format!("--approve: {advice}")));
    }
    Ok(Approval { name: name.to_owned(), digest: digest.to_owned(), parts: Default::default() })
}

/// A resumed session keeps its `--policy`, so that leaving the flag off cannot drop a deny rule.
pub fn earlier_policy_flag(authority: &Authority) -> Option<String> {
    let layer = authority.policy.layers.iter().find(|layer| layer.from_flag)?;
    Some(layer.origin.clone())
}

/// Whether a rule covers the workspace, so that nobody need be asked whether to trust it.
pub fn trust_is_settled(authority: &Authority) -> bool {
    let workspace = &authority.ground.workspace;
    authority
        .trust_rules()
        .any(|it| matches!(&it.subject, Subject::Path(path) if path.contains(workspace)))
}
