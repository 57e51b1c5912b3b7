//! Turns authority into what one command can see.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::target::Target;
use vouchsafe_policy::{
    AbsPath, Action, Authority, Capability, Change, LayerKind, Mode, Reach, Request, Rule, Scope,
    Taint, Verdict, decide,
};
use vouchsafe_sandbox::write_gate::{Fence, Terms};
use vouchsafe_sandbox::{Access, Mount, MountKind, Plan, Tier};

use crate::clock::now;
use crate::reach::{untrusted_parts, writable_places};
use crate::record::Ruling;
use crate::setup::Setup;
use crate::state::Broker;
use crate::workspace::{Exposure, PathRules, Root};

/// A command's view, before it is given a home and the workspace adds its masks.
pub(crate) struct View {
    pub plan: Plan,
    pub exposure: Exposure,
    /// The untrusted places in its reach.
    pub untrusted: Vec<Taint>,
    pub shows_secret: bool,
    pub is_planning: bool,
}

impl View {
    /// What a command can read of the person's where no watch tells of it: a file that is granted by
    /// itself, toolchains, and the settings of which it gets copies.
    pub(super) fn unwatched(&self, setup: Option<&Setup>) -> Vec<String> {
        let is_watched = |path: &Path| {
            self.exposure.roots.iter().any(|it| it.path == path) && disk::is(path, Kind::Directory)
        };
        let mounted = self.plan.mounts.iter().filter_map(|mount| match &mount.kind {
            MountKind::Host { source, .. } => Some(&*source.path).filter(|it| !is_watched(it)),
            _ => None,
        });
        let copied = setup.into_iter().flat_map(Setup::originals);
        mounted.chain(copied).map(|it| it.to_string_lossy().into_owned()).collect()
    }
}

impl Broker {
    /// Why the tier is not `full`, and the fix, if a policy requires that tier.
    pub(crate) fn sandbox_weakness(&self) -> Option<String> {
        self.log().state().authority.policy.requires_full_tier()?;
        let found = Some(self.commands.sandbox.confinement()).filter(|it| it.tier != Tier::Full)?;
        Some(match self.commands.sandbox.cause_of_fallback().or(found.problem.as_deref()) {
            Some(problem) => format!("That tier is not available: {problem}"),
            None => "--sandbox chose a weaker tier; start again without it.".to_owned(),
        })
    }

    pub(crate) fn view(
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
        // Permission to read a secret is not permission to change it.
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
                diversion: None,
                recorded_places: Vec::new(),
                gate: self.terms(authority, at),
            },
            untrusted: untrusted_parts(authority, at),
            shows_secret: authority.sensitive_transfer() || !unmasked.is_empty(),
            is_planning: authority.mode == Mode::Plan,
            exposure: Exposure {
                marked: Vec::new(),
                git_files: Arc::default(),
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
    pub fn withheld_history(&self) -> Option<String> {
        let authority = self.authority();
        let has_rules = |verdict| !on_paths(&authority, verdict, Capability::Read).is_empty();
        let view = || self.view(&authority, now(), Vec::new(), Role::Foreground);
        (has_rules(Verdict::Deny) || has_rules(Verdict::Ask))
            .then(|| self.workspace.withheld_history(&view().exposure))?
    }

    /// What a command's gate is told of authority. The workspace adds what it knows of the tree.
    fn terms(&self, authority: &Authority, at: i64) -> Terms {
        let paths = |all: &[AbsPath]| all.iter().map(|it| it.to_path_buf()).collect();
        let trust = writable_places(authority, at).into_iter();
        Terms {
            denied: on_paths(authority, Verdict::Deny, Capability::Write),
            asked: on_paths(authority, Verdict::Ask, Capability::Write),
            fence: fence(authority, at),
            own_files: paths(&self.guarded),
            own_directories: paths(&self.ground.own_directories),
            trust: trust.map(|(place, trust)| (place.to_string(), trust)).collect(),
            attended: self.attendant.is_present,
            ..Terms::default()
        }
    }
}

/// Git's own directory is open, so that committing the workspace's files asks nothing.
fn fence(authority: &Authority, at: i64) -> Option<Fence> {
    let top = authority.checkout_in_reach()?.to_path_buf();
    let granted = authority.granted_reach(at).into_iter().filter(|it| it.writable);
    let open = granted.map(|it| it.path.to_path_buf()).chain([top.join(".git")]).collect();
    Some(Fence { top, open })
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

/// The authority that a command's view is built from. A read-only subagent's is plan mode's.
pub(crate) fn narrowed<'a>(authority: &'a Authority, ruling: &Ruling) -> Cow<'a, Authority> {
    let mut authority = Cow::Borrowed(authority);
    if ruling.request.limits.as_ref().is_some_and(|it| it.read_only) {
        authority.to_mut().apply(&Change::Mode(Mode::Plan));
    }
    authority
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Foreground,
    Job,
    /// An extension's program.
    Extension,
    /// It only looks: it can write nothing that lasts, and has no network.
    Probe,
}
