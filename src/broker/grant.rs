//! Changes of authority. Each needs a [`Grantor`].

use vouchsafe_policy::{
    AbsPath, Change, Expansion, Mode, Policy, Profile, ReachError, Scope, Subject, TrustRule,
};

use super::{Broker, JournalError, Labelled};
use crate::history::{Log, Record, Who, part};

/// Proof that a person stands behind a change of authority.
#[derive(Debug)]
pub struct Grantor(pub(super) Who);

impl Grantor {
    pub(crate) fn flag(name: &str) -> Self {
        Self(Who::Flag(name.to_owned()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Mode(Mode),
    Profile(Profile),
    Trust(TrustRule),
    AddDirectory(AbsPath),
    Expand { scope: Scope, expires_at: Option<i64> },
    Vouch(String),
    AssistTool(String),
    Endorse(String),
}

#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Reach(#[from] ReachError),
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl Broker {
    /// The change is durable with the next commit, which comes before any effect that rests on it.
    pub(crate) fn grant(&self, grant: Grant, by: &Grantor) -> Result<(), GrantError> {
        self.grant_in(&mut self.log(), grant, by)
    }

    pub(super) fn grant_in(
        &self,
        log: &mut Log,
        grant: Grant,
        by: &Grantor,
    ) -> Result<(), GrantError> {
        let state = log.state();
        let authority = &state.authority;
        let refuse = |why: String| Err(GrantError::Refused(why));
        // A record's own sequence number makes an id that is never reused.
        let id = |prefix: char| format!("{prefix}{}", state.seq + 1);
        let mut binding = None;
        let change = match grant {
            Grant::Mode(mode) => Change::Mode(mode),
            Grant::Profile(profile) => match authority.policy.forbids(profile) {
                Some(layer) => return refuse(format!("{} forbids {profile}", layer.origin)),
                None => Change::Profile(profile),
            },
            Grant::Trust(rule) => {
                if let Subject::Path(path) = &rule.subject
                    && !path.exists()
                {
                    return refuse(format!("there is no {path}"));
                }
                Change::Trust(rule)
            }
            Grant::AddDirectory(path) => {
                self.ground.admit(&path)?;
                if self.ground.workspace.contains(&path) {
                    return refuse(format!("{path} is already inside the workspace"));
                }
                if !path.is_dir() {
                    return refuse(format!("{path} is not a directory"));
                }
                Change::AddDirectory(path)
            }
            Grant::Expand { scope, expires_at } => {
                match &scope {
                    Scope::Read(path) | Scope::Write(path) => self.ground.admit(path)?,
                    Scope::Env(name) if is_provider_key(name) => {
                        return refuse(format!(
                            "{name} is a provider's key, which no command gets"
                        ));
                    }
                    Scope::Env(_) => {}
                    Scope::Net(_) | Scope::Listen(_) => {
                        return refuse(format!("{scope}: commands have no network access"));
                    }
                }
                Change::Expand(Expansion { id: id('b'), scope, expires_at })
            }
            Grant::Vouch(command) if command.trim().is_empty() => {
                return refuse("there is no command to vouch for".to_owned());
            }
            Grant::Vouch(command) => {
                binding = serde_json::to_vec(&self.bind(command.trim())).ok();
                Change::Vouch(id('v'))
            }
            Grant::AssistTool(tool) => Change::Assist(tool),
            Grant::Endorse(source) => Change::Endorse(source),
        };
        let content: Vec<_> = binding.iter().map(|json| (part::VOUCH, json.as_slice())).collect();
        Ok(log.append(Record::Authority { change, by: by.0.clone() }, &content)?)
    }

    /// Puts the policy files as they now read in force.
    pub(crate) fn reload_policy(&self, policy: Policy) -> Result<(), JournalError> {
        let mut log = self.log();
        if log.state().authority.policy == policy {
            return Ok(());
        }
        log.append(Record::Authority { change: Change::Policy(policy), by: Who::PolicyFile }, &[])
    }

    /// Full access lasts only as long as the launch that asked for it.
    pub(crate) fn drop_full_access(&self) -> Result<(), JournalError> {
        let mut log = self.log();
        let authority = &log.state().authority;
        if !authority.chose_full_access() {
            return Ok(());
        }
        let change = Change::Profile(authority.policy.default_profile());
        log.append(Record::Authority { change, by: Who::Rule("resume".to_owned()) }, &[])
    }

    /// Adds content to the next prompt.
    pub(crate) fn attach(&self, content: Labelled<String>) -> Result<(), JournalError> {
        let Labelled { value, label, .. } = content;
        self.log().append(Record::Attachment { label }, &[(part::TEXT, value.as_bytes())])
    }
}

fn is_provider_key(name: &str) -> bool {
    crate::provider::key_variables().any(|known| known == name)
}
