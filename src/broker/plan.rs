//! Turns authority into what one command can see.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use vouchsafe_policy::{
    AbsPath, Action, Authority, Capability, Ground, LayerKind, Mode, Reach, Request, Rule, Scope,
    Trust, Verdict, decide,
};
use vouchsafe_sandbox::write_gate::Terms;
use vouchsafe_sandbox::{Access, Mount, MountKind, Plan, Sandbox, Tier, Toolchains};

use super::Broker;
use super::command::Role;
use super::guest::Quarters;
use super::target::Target;
use crate::config::Env;
use crate::workspace::{Exposure, PathRules, Root};

/// A command's view, before it is given a home and the workspace adds its masks.
pub(super) struct View {
    pub plan: Plan,
    pub exposure: Exposure,
    /// The untrusted places in its reach.
    pub untrusted: Vec<String>,
    pub shows_secret: bool,
    pub is_planning: bool,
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
        Some(match self.sandbox.cause_of_fallback().or(found.problem.as_deref()) {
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

        let in_reach = |path: &Path| roots.iter().any(|(root, _)| path.starts_with(&root.path));
        let holds_a_root = |dir: &Path| roots.iter().any(|(root, _)| root.path.starts_with(dir));
        let mut mounts = self.toolchains().mounts.clone();
        let private = self.toolchains().private_paths().into_iter().filter(|it| !holds_a_root(it));
        mounts.extend(private.map(|at| Mount { at, kind: MountKind::Mask }));
        mounts.retain(|it| !in_reach(&it.at));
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
                temporary: 0,
                argv,
                cwd: self.ground.workspace.to_path_buf(),
                env,
                mounts,
                ports: Vec::new(),
                gate: self.terms(authority, at),
            },
            untrusted: untrusted_parts(authority, at),
            shows_secret: authority.sensitive_transfer() || !unmasked.is_empty(),
            is_planning: authority.mode == Mode::Plan,
            exposure: Exposure {
                marked: Vec::new(),
                named: reach.iter().map(|root| root.path.to_path_buf()).collect(),
                roots: roots.into_iter().map(|(root, _)| root).collect(),
                unmasked: unmasked.iter().map(|file| file.path.to_path_buf()).collect(),
                unmask_all: authority.sensitive_transfer(),
                // A command cannot be asked read by read, so what a rule asks about is hidden too.
                rules: Arc::new(PathRules {
                    hidden: [Verdict::Deny, Verdict::Ask]
                        .map(|it| on_paths(authority, it, Capability::Read))
                        .concat(),
                    is_managed: has_managed_rule_on_reading(authority),
                }),
            },
        }
    }

    /// For the person, at launch.
    pub(crate) fn withheld_history(&self) -> Option<String> {
        let authority = self.authority();
        let has_rules = |verdict| !on_paths(&authority, verdict, Capability::Read).is_empty();
        let view = || self.view(&authority, super::now(), Vec::new(), Role::Foreground);
        (has_rules(Verdict::Deny) || has_rules(Verdict::Ask))
            .then(|| self.workspace.withheld_history(&view().exposure))?
    }

    /// Has the values in secret files masked from here on, wherever they turn up.
    pub(crate) fn learn_secrets(&self) {
        self.masker.add_from_files(self.workspace.new_secret_values());
    }

    /// What a command's gate is told of authority. The workspace adds what it knows of the tree.
    fn terms(&self, authority: &Authority, at: i64) -> Terms {
        let paths = |all: &[AbsPath]| all.iter().map(|it| it.to_path_buf()).collect();
        let trust = writable_places(authority, at).into_iter();
        Terms {
            denied: on_paths(authority, Verdict::Deny, Capability::Write),
            asked: on_paths(authority, Verdict::Ask, Capability::Write),
            own_files: paths(&self.guarded),
            own_directories: paths(&self.ground.own_directories),
            trust: trust.map(|(place, trust)| (place.to_string(), trust)).collect(),
            attended: self.is_attended,
            ..Terms::default()
        }
    }
}

fn has_managed_rule_on_reading(authority: &Authority) -> bool {
    let mut rules =
        [Verdict::Deny, Verdict::Ask].into_iter().flat_map(|it| authority.policy.rules(it));
    rules.any(|(layer, rule)| {
        layer.kind == LayerKind::Managed
            && rule.capability == Capability::Read
            && rule.names_its_object()
    })
}

fn on_paths(authority: &Authority, verdict: Verdict, capability: Capability) -> Vec<Rule> {
    let rules = authority.policy.rules(verdict).map(|(_, rule)| rule);
    rules.filter(|it| it.capability == capability && it.names_its_object()).cloned().collect()
}

/// The writable roots, and the places beneath them that a trust rule names.
pub(super) fn writable_places(authority: &Authority, at: i64) -> Vec<(AbsPath, Trust)> {
    let roots = authority.reach(at).into_iter().filter(|it| it.writable);
    let roots: Vec<_> = roots.map(|it| it.path).collect();
    let ruled = authority.trust_rules().filter_map(|rule| rule.subject.path());
    let ruled = ruled.filter(|path| roots.iter().any(|root| root.contains(path)));
    let trust = authority.trust_of_paths();
    let places: BTreeMap<_, _> =
        roots.iter().chain(ruled).map(|it| (it.clone(), trust(it))).collect();
    places.into_iter().collect()
}

type Discovery = LazyLock<Toolchains, Box<dyn FnOnce() -> Toolchains + Send>>;

/// The toolchains, which are looked for while the session's first records go to disk.
pub(super) struct Found(Arc<Discovery>);

impl Found {
    pub fn start(env: Env, ground: Ground) -> Self {
        let discovery: Arc<Discovery> = Arc::new(LazyLock::new(Box::new(move || {
            let own: Vec<_> = ground.own_directories.iter().map(|it| it.to_path_buf()).collect();
            Toolchains::discover(&env.0, &ground.home, &own)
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
