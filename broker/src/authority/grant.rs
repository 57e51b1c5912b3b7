//! Changes of authority. Each needs a [`Grantor`].

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use vouchsafe_common::own_files::UsageError;
use vouchsafe_policy::{
    AbsPath, Capability, Change, Expansion, Host, Layer, Mode, Policy, Profile, ReachError,
    SIGNING, Scope, Subject, Taint, Trust, TrustRule, Verdict,
};

use crate::egress::is_proxy_variable;
use crate::person::grantor::{Grantor, Lifetime};
use crate::person::kept::{Keeper, Kept};
use crate::record::{Approval, AuthorityState, Client, Log, OwnRule, Record, Vouch, Who, part};
use crate::refusal::{JournalError, Refusal};
use crate::state::{Broker, Console};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grant {
    Mode(Mode),
    Profile(Profile),
    Trust(TrustRule),
    AddDirectory(AbsPath),
    Expand {
        scope: Scope,
        expires_at: Option<i64>,
    },
    Vouch(String),
    /// A project's hook or server, as it stood.
    Approve(Approval),
    AssistTool(String),
    AllowExtension(String),
    AllowPrefix(String),
    /// Takes back one of the three above, by its name.
    Confirm(String),
    Endorse(Taint),
    SensitiveTransfer(bool),
    /// The session's own rule for a whole capability, or its removal.
    Rule(Capability, Option<Verdict>),
    /// Ends the vouch or expansion with this id, in later sessions too.
    Revoke(String),
    /// A vouch with the digests that it had when it was given.
    Rebind(Vouch),
}

impl From<Kept> for Grant {
    fn from(kept: Kept) -> Self {
        match kept {
            Kept::Trust(rule) => Self::Trust(rule),
            Kept::Expansion { scope, expires_at } => Self::Expand { scope, expires_at },
            Kept::Vouch(vouch) => Self::Rebind(vouch),
            Kept::Approval(approval) => Self::Approve(approval),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("{0}")]
    Refused(String),
    /// It would pass a limit that a policy sets.
    #[error("rule `{key}` in {origin} forbids {what}")]
    Forbidden { key: &'static str, origin: String, what: String },
    #[error(transparent)]
    Reach(#[from] ReachError),
    #[error(transparent)]
    Keep(#[from] UsageError),
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl From<GrantError> for Refusal {
    fn from(error: GrantError) -> Self {
        match error {
            GrantError::Journal(error) => Self::Journal(error),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl Console {
    /// The change is durable with the next commit, which comes before any effect that rests on it.
    pub fn grant(&self, grant: Grant, by: &Grantor, lifetime: Lifetime) -> Result<(), GrantError> {
        self.grant_in(&mut self.log(), grant, by, lifetime)
    }

    /// Puts the policy files as they now read in force, and says whether that changed anything.
    pub fn reload_policy(&self, policy: Policy) -> Result<bool, JournalError> {
        self.replace_policy(&mut self.log(), policy)
    }

    /// Records the checkout that the workspace is a part of, unless that is as it was.
    pub fn find_checkout(&self) -> Result<(), GrantError> {
        let top = self.dirs.checkout_above(&self.ground.workspace);
        let mut log = self.log();
        if log.state().authority.checkout == top {
            return Ok(());
        }
        // Commands may come to write there, so no host program is looked for in it from now on.
        top.iter().try_for_each(|top| self.dirs.note_added(top))?;
        Ok(log.append(Record::by_rule(OwnRule::Checkout, Change::Checkout(top)), &[])?)
    }

    /// Full access lasts only as long as the launch that asked for it.
    pub fn drop_full_access(&self) -> Result<(), JournalError> {
        let mut log = self.log();
        let authority = &log.state().authority;
        if !authority.chose_full_access() {
            return Ok(());
        }
        let change = Change::Profile(authority.policy.default_profile());
        log.append(Record::by_rule(OwnRule::Resume, change), &[])
    }

    /// Records which program drives the session, and what it calls itself.
    pub fn note_client(&self, client: Client, name: &str) -> Result<(), JournalError> {
        self.log().append(Record::Client(client), &[(part::SUMMARY, name.as_bytes())])
    }

    /// Gives a new session what a person kept for its workspace. A grant that can no longer be
    /// made is left out, and its error returned.
    pub fn inherit(&self, kept: Vec<Kept>) -> Result<Vec<GrantError>, JournalError> {
        let mut left_out = Vec::new();
        for grant in kept {
            match self.grant(grant.into(), &Grantor::kept(), Lifetime::Session) {
                Err(GrantError::Journal(error)) => return Err(error),
                granted => left_out.extend(granted.err()),
            }
        }
        Ok(left_out)
    }
}

impl Broker {
    /// Says whether that changed anything.
    pub(crate) fn replace_policy(
        &self,
        log: &mut Log,
        policy: Policy,
    ) -> Result<bool, JournalError> {
        if log.state().authority.policy.stored_layers().eq(&policy.layers) {
            return Ok(false);
        }
        let change = Change::Policy(policy);
        log.append(Record::Authority { change, by: Who::PolicyFile, kept: false }, &[])?;
        self.commands.stop_outreaching(&log.state().authority);
        Ok(true)
    }

    fn keeper(&self) -> Keeper {
        Keeper::new(&self.dirs, &self.ground.workspace)
    }

    pub(crate) fn grant_in(
        &self,
        log: &mut Log,
        grant: Grant,
        by: &Grantor,
        lifetime: Lifetime,
    ) -> Result<(), GrantError> {
        let (change, binding) = self.check(log.state(), grant)?;
        let subject = binding.clone().or_else(|| keepable(log.state(), &change));
        // What a person takes back must not return with the next session.
        let taken_back = matches!(by.0, Who::Keystroke(_))
            && matches!(
                &change,
                Change::Revoke(_) | Change::Trust(TrustRule { trust: Trust::Untrusted, .. })
            );
        let json = match &binding {
            Some(Kept::Vouch(vouch)) => Some((part::VOUCH, serde_json::to_vec(vouch))),
            Some(Kept::Approval(it)) => Some((part::APPROVAL, serde_json::to_vec(it))),
            _ => None,
        };
        let content: Vec<_> =
            json.iter().filter_map(|(name, json)| Some((*name, json.as_deref().ok()?))).collect();
        let kept = lifetime == Lifetime::Workspace && subject.is_some();
        log.append(Record::Authority { change, by: by.0.clone(), kept }, &content)?;
        self.commands.stop_outreaching(&log.state().authority);
        match subject {
            Some(subject) if kept => {
                log.commit()?;
                self.keeper().keep(subject)?;
            }
            Some(subject) if taken_back => self.keeper().forget(&subject)?,
            _ => {}
        }
        Ok(())
    }

    /// The change that a grant comes to, if it can be made.
    fn check(
        &self,
        state: &AuthorityState,
        grant: Grant,
    ) -> Result<(Change, Option<Kept>), GrantError> {
        let authority = &state.authority;
        let refuse = |why: String| Err(GrantError::Refused(why));
        let forbid = |key, layer: &Layer, what: &dyn Display| {
            Err(GrantError::Forbidden { key, origin: layer.origin.clone(), what: what.to_string() })
        };
        // A record's own sequence number makes an id that is never reused.
        let id = |prefix: char| format!("{prefix}{}", state.seq + 1);
        let mut binding = None;
        let change = match grant {
            Grant::Mode(mode) => Change::Mode(mode),
            Grant::Profile(profile) if let Some(layer) = authority.policy.forbids(profile) => {
                return forbid("max_profile", layer, &profile);
            }
            Grant::Profile(profile) => Change::Profile(profile),
            Grant::Trust(TrustRule { subject: Subject::Path(path), .. }) if !path.exists() => {
                return refuse(format!("there is no {path}; a host is written net:HOST"));
            }
            Grant::Trust(rule) => Change::Trust(rule),
            Grant::AddDirectory(path) => {
                self.ground.admit(&path)?;
                if self.ground.workspace.contains(&path) {
                    return refuse(format!("{path} is already inside the workspace"));
                }
                if !path.is_dir() {
                    return refuse(format!("{path} is not a directory"));
                }
                self.dirs.note_added(&path)?;
                Change::AddDirectory(path)
            }
            Grant::Expand { scope, expires_at } => {
                let excluding = match &scope {
                    Scope::Net(host) => authority.policy.excludes(host),
                    Scope::Listen(port) => authority.policy.excludes(&Host::localhost(*port)),
                    Scope::Credential(it)
                        if it.name != SIGNING && self.credentials.host_of(&it.name).is_none() =>
                    {
                        let name = &it.name;
                        return refuse(format!(
                            "config.toml has no [credentials.{name}], and that is no host's name"
                        ));
                    }
                    Scope::Read(_) | Scope::Write(_) | Scope::Env(_) | Scope::Credential(_) => None,
                };
                if let Some(layer) = excluding {
                    return forbid("hosts", layer, &scope);
                }
                self.admit_scope(&scope)?;
                if let Scope::Write(path) = &scope {
                    self.dirs.note_added(path)?;
                }
                Change::Expand(Expansion { id: id('b'), scope, expires_at })
            }
            Grant::Vouch(command) if command.trim().is_empty() => {
                return refuse("there is no command to vouch for".to_owned());
            }
            // A vouch is kept as its exact text.
            Grant::Vouch(command) if self.masker.finds(command.as_bytes()) => {
                return refuse("that command holds a secret; pass it in a variable".to_owned());
            }
            Grant::Vouch(command) => {
                binding = Some(Kept::Vouch(self.bind(command.trim())));
                Change::Vouch(id('v'))
            }
            Grant::Rebind(vouch) => {
                binding = Some(Kept::Vouch(vouch));
                Change::Vouch(id('v'))
            }
            Grant::Approve(approval) => {
                let name = approval.name.clone();
                binding = Some(Kept::Approval(approval));
                Change::Approve(name)
            }
            Grant::AssistTool(tool) => Change::Assist(tool),
            Grant::AllowExtension(name) => Change::AllowExtension(name),
            Grant::AllowPrefix(words) => Change::AllowPrefix(words),
            Grant::Confirm(name) => Change::Confirm(name),
            Grant::Endorse(source) => Change::Endorse(source),
            Grant::SensitiveTransfer(true) if authority.profile() != Profile::FullAccess => {
                return refuse(
                    "the sensitive-transfer override needs the full-access profile".into(),
                );
            }
            Grant::SensitiveTransfer(on) => Change::SensitiveTransfer(on),
            Grant::Rule(capability, Some(Verdict::Allow)) if !capability.can_be_allowed() => {
                return refuse(match capability {
                    Capability::Credential => "a credential is granted only by its name".to_owned(),
                    _ => format!("{capability} needs a person each time"),
                });
            }
            Grant::Rule(capability, verdict) => Change::Rule { capability, verdict },
            Grant::Revoke(id) => {
                let expansions = authority.expansions.iter().map(|expansion| &expansion.id);
                let mut ids = expansions.chain(&authority.vouches).chain(&authority.approved);
                match ids.find(|it| it.eq_ignore_ascii_case(&id)) {
                    Some(known) => Change::Revoke(known.clone()),
                    None => return refuse(format!("no vouch or expansion has the id {id}")),
                }
            }
        };
        Ok((change, binding))
    }

    /// Whether anything may be granted this scope.
    pub(crate) fn admit_scope(&self, scope: &Scope) -> Result<(), GrantError> {
        let why = match scope {
            Scope::Read(path) | Scope::Write(path) => return Ok(self.ground.admit(path)?),
            Scope::Env(name) if self.masker.holds_provider_key(name) => {
                format!("{name} is a provider's key, which no command gets")
            }
            Scope::Env(name) if is_proxy_variable(name) => {
                format!("{name} stays outside; a command's own proxy already follows it")
            }
            Scope::Env(_) | Scope::Net(_) | Scope::Listen(_) | Scope::Credential(_) => {
                return Ok(());
            }
        };
        Err(GrantError::Refused(why))
    }
}

/// What a change gives or takes back, if that is something that can be kept.
fn keepable(state: &AuthorityState, change: &Change) -> Option<Kept> {
    let expansion =
        |it: &Expansion| Kept::Expansion { scope: it.scope.clone(), expires_at: it.expires_at };
    match change {
        Change::Trust(rule) => Some(Kept::Trust(rule.clone())),
        Change::Expand(granted) => Some(expansion(granted)),
        Change::Revoke(id) => {
            let revoked = state.authority.expansions.iter().find(|it| it.id == *id);
            let vouch = || state.vouches.get(id).cloned().map(Kept::Vouch);
            let approval = || state.approvals.get(id).cloned().map(Kept::Approval);
            revoked.map(expansion).or_else(vouch).or_else(approval)
        }
        _ => None,
    }
}
