//! What a session may do, as a fold over the changes made to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::trust::{ByPath, longest_match};
use crate::{
    AbsPath, Capability, Cause, LayerKind, Policy, Scope, Subject, Taint, Trust, TrustRule,
    Verdict, named,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plan,
    Build,
}

named!(Mode, "a work mode", { Plan => "plan", Build => "build" });

/// Ordered from the most prompts to the fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    Manual,
    Assisted,
    FullAccess,
}

named!(Profile, "a profile", {
    Manual => "manual",
    Assisted => "assisted",
    FullAccess => "full-access",
});

/// The places that a session's rules are relative to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ground {
    pub workspace: AbsPath,
    pub home: AbsPath,
    /// Where vouchsafe keeps its keys, journals and configuration.
    pub own_directories: Vec<AbsPath>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReachError {
    #[error("{0} holds your whole home directory; use a project's own directory instead")]
    WholeHome(AbsPath),
    #[error(
        "{0} overlaps {1}, where vouchsafe keeps its own files; use a narrower directory, or set \
         VOUCHSAFE_HOME to a place outside it"
    )]
    OwnFiles(AbsPath, AbsPath),
    #[error("{0} is an interface to the kernel, not files to work on")]
    Kernel(AbsPath),
}

impl Ground {
    /// Whether this path may become part of the reach.
    pub fn admit(&self, path: &AbsPath) -> Result<(), ReachError> {
        if path.contains(&self.home) {
            return Err(ReachError::WholeHome(path.clone()));
        }
        if is_kernel_interface(path) {
            return Err(ReachError::Kernel(path.clone()));
        }
        match self.own_directories.iter().find(|own| own.overlaps(path)) {
            Some(own) => Err(ReachError::OwnFiles(path.clone(), own.clone())),
            None => Ok(()),
        }
    }
}

/// These expose devices and the agent's own memory and environment.
pub(crate) fn is_kernel_interface(path: &AbsPath) -> bool {
    let in_shared_memory = path.starts_with("/dev/shm") && path.as_str() != "/dev/shm";
    ["/proc", "/sys", "/dev"].iter().any(|root| path.starts_with(root)) && !in_shared_memory
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expansion {
    pub id: String,
    pub scope: Scope,
    /// Milliseconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "kebab-case")]
pub enum Change {
    /// Replaces the layers that came from presets and files.
    Policy(Policy),
    /// The session's own rule for a whole capability, or its removal.
    Rule {
        capability: Capability,
        verdict: Option<Verdict>,
    },
    Mode(Mode),
    Profile(Profile),
    SensitiveTransfer(bool),
    Trust(TrustRule),
    AddDirectory(AbsPath),
    /// The top of the checkout that the workspace is a part of, or that there is none any more.
    Checkout(Option<AbsPath>),
    Expand(Expansion),
    /// Names a vouch, whose command and digests are content and so are kept apart.
    Vouch(String),
    /// Names a project's extension, whose digests are content and so are kept apart.
    Approve(String),
    /// Ends the expansion or vouch with this id, or the approval with this name.
    Revoke(String),
    /// Treats this tool as `assisted` does.
    Assist(String),
    /// Allows every call to this extension, while nothing but its own results taints.
    AllowExtension(String),
    /// Treats commands that start with these words as `assisted` does.
    AllowPrefix(String),
    /// Makes the tool, extension or prefix of this name ask again.
    Confirm(String),
    /// Untrusted content from this source entered the conversation.
    Taint(Taint),
    Endorse(Taint),
    /// The conversation could have seen a secret file.
    SecretSeen,
    Mark {
        paths: Vec<AbsPath>,
        cause: Cause,
    },
    Unmark(Vec<AbsPath>),
    /// What a vouch binds was found to differ in these files. With none, it is intact again.
    Lapse {
        id: String,
        changed: Vec<String>,
    },
}

/// One root of what the agent can reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    pub path: AbsPath,
    pub writable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Authority {
    pub ground: Ground,
    pub policy: Policy,
    pub mode: Mode,
    chosen_profile: Profile,
    sensitive_transfer: bool,
    trust: Vec<TrustRule>,
    pub added_directories: Vec<AbsPath>,
    /// The top of the checkout above the workspace. See [`Self::checkout_in_reach`].
    pub checkout: Option<AbsPath>,
    /// Those not revoked, expired ones included.
    pub expansions: Vec<Expansion>,
    pub vouches: Vec<String>,
    pub approved: BTreeSet<String>,
    /// It is an extension process's, which reaches the workspace only through an expansion.
    pub(crate) is_extension: bool,
    /// The vouches that were last found lapsed, with what had changed.
    pub lapses: BTreeMap<String, Vec<String>>,
    /// Shared, because there can be many and an authority is often cloned.
    pub marks: Arc<BTreeMap<AbsPath, Cause>>,
    pub assisted_tools: BTreeSet<String>,
    pub allowed_extensions: BTreeSet<String>,
    pub allowed_prefixes: BTreeSet<String>,
    pub taint: BTreeSet<Taint>,
    pub secret_seen: bool,
    /// Rises with every change.
    pub revision: u64,
}

impl Change {
    /// How the name of an approval begins if that pins an MCP server's tools. The server's name follows.
    pub const TOOL_PIN: &str = "tools/";
}

impl Authority {
    pub fn new(ground: Ground, policy: Policy) -> Self {
        Self {
            chosen_profile: policy.default_profile(),
            ground,
            policy,
            mode: Mode::Build,
            sensitive_transfer: false,
            trust: Vec::new(),
            added_directories: Vec::new(),
            checkout: None,
            expansions: Vec::new(),
            vouches: Vec::new(),
            approved: BTreeSet::new(),
            is_extension: false,
            lapses: BTreeMap::new(),
            marks: Arc::default(),
            assisted_tools: BTreeSet::new(),
            allowed_extensions: BTreeSet::new(),
            allowed_prefixes: BTreeSet::new(),
            taint: BTreeSet::new(),
            secret_seen: false,
            revision: 0,
        }
    }

    pub fn apply(&mut self, change: &Change) {
        match change.clone() {
            // These two follow from what the model reads, so they repeat; a repeat is no change.
            Change::Taint(source) if self.taint.contains(&source) => return,
            Change::SecretSeen if self.secret_seen => return,
            Change::Taint(source) => drop(self.taint.insert(source)),
            Change::SecretSeen => self.secret_seen = true,
            Change::Endorse(source) => drop(self.taint.remove(&source)),
            Change::Assist(tool) => drop(self.assisted_tools.insert(tool)),
            Change::AllowExtension(name) => drop(self.allowed_extensions.insert(name)),
            Change::AllowPrefix(words) => drop(self.allowed_prefixes.insert(words)),
            Change::Checkout(top) => self.checkout = top,
            Change::Confirm(name) => {
                self.allowed_prefixes.remove(&name);
                self.assisted_tools.remove(&name);
                self.allowed_extensions.remove(&name);
            }
            Change::Policy(mut policy) => {
                policy.layers.extend(self.policy.take_session_layer());
                self.policy = policy;
            }
            Change::Rule { capability, verdict } => self.policy.set(capability, verdict),
            Change::Mode(mode) => self.mode = mode,
            Change::Profile(profile) => {
                self.chosen_profile = profile;
                self.sensitive_transfer &= profile == Profile::FullAccess;
            }
            Change::SensitiveTransfer(on) => {
                self.sensitive_transfer = on && self.profile() == Profile::FullAccess;
            }
            Change::Trust(rule) => self.set_trust(rule),
            Change::AddDirectory(path) => {
                let subject = Subject::Path(path.clone());
                self.set_trust(TrustRule { subject, trust: Trust::Trusted });
                self.added_directories.retain(|known| *known != path);
                self.added_directories.push(path);
            }
            Change::Expand(expansion) => self.expansions.push(expansion),
            Change::Vouch(id) => self.vouches.push(id),
            Change::Approve(name) => drop(self.approved.insert(name)),
            Change::Lapse { id, changed } if changed.is_empty() => drop(self.lapses.remove(&id)),
            Change::Lapse { id, changed } => drop(self.lapses.insert(id, changed)),
            Change::Mark { paths, cause } => {
                Arc::make_mut(&mut self.marks).extend(paths.into_iter().map(|it| (it, cause)));
            }
            Change::Unmark(paths) => {
                let marks = Arc::make_mut(&mut self.marks);
                paths.iter().for_each(|path| _ = marks.remove(path));
            }
            Change::Revoke(id) => {
                self.expansions.retain(|expansion| expansion.id != id);
                self.vouches.retain(|vouch| *vouch != id);
                self.approved.remove(&id);
            }
        }
        self.revision += 1;
    }

    fn set_trust(&mut self, rule: TrustRule) {
        self.trust.retain(|known| known.subject != rule.subject);
        self.trust.push(rule);
    }

    /// The chosen profile, as far as every layer allows it.
    pub fn profile(&self) -> Profile {
        self.policy.cap(self.chosen_profile)
    }

    /// Whether full access was chosen, even if a layer now caps it.
    pub fn chose_full_access(&self) -> bool {
        self.chosen_profile == Profile::FullAccess
    }

    pub fn sensitive_transfer(&self) -> bool {
        self.sensitive_transfer && self.profile() == Profile::FullAccess
    }

    pub fn tainted(&self) -> bool {
        !self.taint.is_empty()
    }

    /// Every trust rule: the policy's, then the session's.
    pub fn trust_rules(&self) -> impl Iterator<Item = &TrustRule> {
        let from_policy = self.policy.layers.iter().flat_map(|layer| {
            let narrows_only = layer.kind == LayerKind::Project;
            layer.trust.iter().filter(move |rule| !narrows_only || rule.trust == Trust::Untrusted)
        });
        from_policy.chain(&self.trust)
    }

    /// The administrator's untrusted sources, which no closer rule lifts.
    fn never_trusted(&self) -> impl Iterator<Item = &TrustRule> {
        let managed = self.policy.layers.iter().filter(|layer| layer.kind == LayerKind::Managed);
        managed.flat_map(|layer| &layer.trust).filter(|rule| rule.trust == Trust::Untrusted)
    }

    pub fn trust_of(&self, subject: &Subject) -> Trust {
        if self.never_trusted().any(|rule| rule.covers(subject)) {
            return Trust::Untrusted;
        }
        longest_match(self.trust_rules(), subject)
    }

    pub fn trust_of_path(&self, path: &AbsPath) -> Trust {
        self.trust_of(&Subject::Path(path.clone()))
    }

    pub fn trusts_workspace(&self) -> bool {
        self.trust_of_path(&self.ground.workspace) == Trust::Trusted
    }

    /// [`Self::trust_of_path`], for as many paths as there are rules.
    pub fn trust_of_paths(&self) -> impl Fn(&AbsPath) -> Trust {
        let ceiling = ByPath::new(self.never_trusted());
        let rules = ByPath::new(self.trust_rules());
        move |path| {
            ceiling.closest(path).or_else(|| rules.closest(path)).unwrap_or(Trust::Untrusted)
        }
    }

    /// Whether a person's yes lies behind any trust in this path. A project file cannot turn its
    /// tree untrusted to make tainted writes to it go unasked.
    pub(crate) fn holds_trusted_part(&self, root: &AbsPath) -> bool {
        let granted = || self.policy.widening().flat_map(|layer| &layer.trust).chain(&self.trust);
        let rules = ByPath::new(granted());
        let trusted = |path: &AbsPath| rules.closest(path) == Some(Trust::Trusted);
        trusted(root) || paths_beneath(granted(), root).any(trusted)
    }

    /// An untrusted place at or beneath `root`, if there is one.
    pub fn untrusted_part<'a>(&'a self, root: &'a AbsPath) -> Option<&'a AbsPath> {
        let mut places = std::iter::once(root).chain(paths_beneath(self.trust_rules(), root));
        let trust = self.trust_of_paths();
        places.find(|path| trust(path) == Trust::Untrusted)
    }

    pub fn active_expansions(&self, now: i64) -> impl Iterator<Item = &Expansion> {
        self.expansions.iter().filter(move |it| it.expires_at.is_none_or(|end| now < end))
    }

    /// The part of its reach that can be written, or could be outside `plan` mode.
    pub fn writable_roots(&self, now: i64) -> Vec<AbsPath> {
        let building = Self { mode: Mode::Build, ..self.clone() };
        building.reach(now).into_iter().filter(|it| it.writable).map(|it| it.path).collect()
    }

    /// The checkout can be read, and writing in it asks. That holds only while it is trusted as the
    /// workspace is: an untrusted part must not read the rest, nor the rest taint a trusted part.
    pub fn checkout_in_reach(&self) -> Option<&AbsPath> {
        let is_alike =
            |top: &&AbsPath| self.trust_of_path(top) == self.trust_of_path(&self.ground.workspace);
        self.checkout.as_ref().filter(|_| !self.is_extension).filter(is_alike)
    }

    /// All that the agent can read, and what of it a write may come to change.
    pub fn reach(&self, now: i64) -> Vec<Reach> {
        let writable = self.mode == Mode::Build;
        let mut reach = self.granted_reach(now);
        reach.extend(self.checkout_in_reach().map(|top| Reach { path: top.clone(), writable }));
        reach
    }

    /// The workspace, the added directories and the paths that expansions name.
    pub fn granted_reach(&self, now: i64) -> Vec<Reach> {
        let building = self.mode == Mode::Build;
        let workspace = (!self.is_extension).then_some(&self.ground.workspace);
        let homes = workspace.into_iter().chain(&self.added_directories);
        let expanded = self.active_expansions(now).filter_map(|expansion| {
            let writable = building && matches!(expansion.scope, Scope::Write(_));
            Some(Reach { path: expansion.scope.path()?.clone(), writable })
        });
        homes.map(|path| Reach { path: path.clone(), writable: building }).chain(expanded).collect()
    }
}

fn paths_beneath<'a>(
    rules: impl Iterator<Item = &'a TrustRule>,
    root: &'a AbsPath,
) -> impl Iterator<Item = &'a AbsPath> {
    rules.filter_map(|rule| rule.subject.path()).filter(|path| root.contains(path))
}
