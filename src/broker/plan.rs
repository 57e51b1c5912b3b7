//! Turns authority into what one command can see.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use vouchsafe_policy::{
    AbsPath, Action, Authority, Capability, Ground, Policy, Reach, Request, Rule, Scope, Verdict,
    decide,
};

use super::command::Role;
use super::guest::Quarters;
use super::target::Target;
use super::{Broker, lock};
use crate::config::Env;
use crate::sandbox::{Access, Mount, MountKind, Plan, Sandbox, Source, Tier, Toolchains};
use crate::workspace::{Exposure, ExtraRules, Root};

/// A command's view, before the workspace adds its masks and guards.
pub(super) struct View {
    pub plan: Plan,
    pub exposure: Exposure,
    /// The untrusted places in its reach.
    pub untrusted: Vec<String>,
    pub shows_secret: bool,
}

impl Broker {
    pub(super) fn toolchains(&self) -> &Toolchains {
        &self.toolchains.0
    }

    pub(super) fn sandbox_of<'a>(&'a self, guest: Option<&'a Quarters>) -> &'a Sandbox {
        guest.map_or(&self.sandbox, |it| it.sandbox.get_or_init(|| self.sandbox.sibling()))
    }

    /// Why the tier is not `full`, and the fix, if a policy requires that tier.
    pub(super) fn sandbox_weakness(&self) -> Option<String> {
        self.log().state().authority.policy.requires_full_tier()?;
        let found = Some(self.sandbox.confinement()).filter(|it| it.tier != Tier::Full)?;
        let fell_back = found.lacks.iter().find_map(|it| it.strip_prefix("the full tier: "));
        Some(match fell_back.or(found.problem.as_deref()) {
            Some(problem) => format!("That tier is not available: {problem}"),
            None => "--sandbox chose a weaker tier; start again without it.".to_owned(),
        })
    }

    pub(super) fn view(
        &self,
        authority: &Authority,
        at: i64,
        argv: Vec<OsString>,
        role: Role,
    ) -> View {
        let permits =
            |action| decide(authority, &Request::new(at, "", action)).verdict == Verdict::Allow;
        let reach = authority.reach(at);
        let named = authority.policy.rules(Verdict::Allow).filter_map(|(_, it)| it.literal_path());
        let unmasked: Vec<_> = (reach.iter().map(|root| root.path.clone()).chain(named))
            .filter(|path| !path.is_dir())
            .filter_map(|path| {
                Some(self.facts(path.clone(), Target::locate(&path).ok()?.identity()))
            })
            .filter(|file| file.secret && permits(Action::Read(file.clone())))
            .collect();
        let whole = Rule::whole(Capability::Write);
        let read_only = role == Role::Probe
            || authority.policy.rules(Verdict::Deny).any(|(_, rule)| *rule == whole);
        let roots: Vec<_> = outermost(&reach)
            .filter_map(|root| {
                // A root that is gone, or has been swapped for a link, is left out.
                let target = Target::locate(&root.path).ok()?;
                let identity = target.identity().filter(|_| !root.path.is_symlink())?;
                let writable = root.writable && !read_only;
                let access = if writable { Access::ReadWrite } else { Access::ReadOnly };
                Some((Root { path: root.path.to_path_buf(), access }, identity))
            })
            .collect();

        let source = Source { path: self.private_home.clone(), identity: None };
        let access = if role == Role::Probe { Access::ReadOnly } else { Access::ReadWrite };
        let kind = MountKind::Private { source, access };
        let mut mounts = vec![Mount { at: self.ground.home.to_path_buf(), kind }];
        let in_reach = |path: &Path| roots.iter().any(|(root, _)| path.starts_with(&root.path));
        mounts.extend(self.toolchains().mounts.iter().filter(|it| !in_reach(&it.at)).cloned());
        mounts.extend(roots.iter().map(|(root, identity)| {
            Mount::in_place(root.path.clone(), Some(*identity), root.access)
        }));
        // Leave to read a secret is not leave to change it.
        let frozen = unmasked.iter().filter(|it| !permits(Action::Write((*it).clone())));
        mounts
            .extend(frozen.map(|it| Mount { at: it.path.to_path_buf(), kind: MountKind::Freeze }));

        let mut env = self.toolchains().env.clone();
        for expansion in authority.active_expansions(at) {
            // A variable can come to hold a key after it was granted.
            if let Scope::Env(name) = &expansion.scope
                && !self.masker.holds_provider_key(name)
            {
                env.retain(|(known, _)| known != name.as_str());
                env.extend(self.env.get(name).map(|value| (name.into(), value.to_owned())));
            }
        }
        View {
            plan: Plan {
                terminal: false,
                argv,
                cwd: self.ground.workspace.to_path_buf(),
                env,
                mounts,
                ports: Vec::new(),
            },
            untrusted: untrusted_parts(authority, at),
            shows_secret: authority.sensitive_transfer() || !unmasked.is_empty(),
            exposure: Exposure {
                roots: roots.into_iter().map(|(root, _)| root).collect(),
                unmasked: unmasked.iter().map(|file| file.path.to_path_buf()).collect(),
                unmask_all: authority.sensitive_transfer(),
                rules: self.path_rules(&authority.policy),
            },
        }
    }

    /// A command cannot be asked file by file, so a path that a rule denies or asks about is hidden
    /// from it, or frozen.
    fn path_rules(&self, policy: &Policy) -> Arc<ExtraRules> {
        let mut cached = lock(&self.path_rules);
        if let Some((_, rules)) = cached.as_ref().filter(|(known, _)| known == policy) {
            return Arc::clone(rules);
        }
        let restricting = |capability| {
            let rules = policy.rules(Verdict::Deny).chain(policy.rules(Verdict::Ask));
            let rules = rules.map(|(_, rule)| rule).filter(|rule| rule.capability == capability);
            let rules: Vec<Rule> = rules.cloned().collect();
            move |path: &Path| rules.iter().any(|rule| rule.covers_path(path))
        };
        let (frozen, guarded) = (restricting(Capability::Write), self.guarded.clone());
        let rules = Arc::new(ExtraRules {
            hide: Box::new(restricting(Capability::Read)),
            freeze: Box::new(move |path| frozen(path) || guarded.iter().any(|it| **it == *path)),
        });
        *cached = Some((policy.clone(), Arc::clone(&rules)));
        rules
    }
}

type Discovery = LazyLock<Toolchains, Box<dyn FnOnce() -> Toolchains + Send>>;

/// The toolchains, which are looked for while the session's first records go to disk.
pub(super) struct Found(Arc<Discovery>);

impl Found {
    pub fn start(env: Env, ground: Ground, private_home: PathBuf) -> Self {
        let discovery: Arc<Discovery> = Arc::new(LazyLock::new(Box::new(move || {
            let own: Vec<_> = ground.own_directories.iter().map(|it| it.to_path_buf()).collect();
            let mut toolchains = Toolchains::discover(&env.0, &ground.home, &own);
            toolchains.lend_caches(&env.0, [&ground.home, &private_home, &ground.workspace], &own);
            toolchains
        })));
        let ahead = Arc::clone(&discovery);
        // With no thread to spare, the first command does it.
        let _ = std::thread::Builder::new().spawn(move || _ = LazyLock::force(&ahead));
        Self(discovery)
    }
}

pub(super) fn untrusted_parts(authority: &Authority, at: i64) -> Vec<String> {
    let reach = authority.reach(at);
    reach
        .iter()
        .filter_map(|root| authority.untrusted_part(&root.path))
        .map(AbsPath::to_string)
        .collect()
}

/// The roots that no other root already covers with as much access.
fn outermost(reach: &[Reach]) -> impl Iterator<Item = &Reach> {
    let covered = |index: usize, root: &Reach| {
        reach.iter().enumerate().any(|(position, other)| {
            let covers = other.path.contains(&root.path) && other.writable >= root.writable;
            covers && (other != root || position < index)
        })
    };
    reach.iter().enumerate().filter(move |(index, root)| !covered(*index, root)).map(|(_, it)| it)
}
