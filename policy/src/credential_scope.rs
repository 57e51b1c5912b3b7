//! What follows `credential:` in a grant or a rule, and which uses that covers.

use std::fmt;
use std::str::FromStr;

use crate::rule::Object;
use crate::{
    Authority, CredentialFacts, Host, Invalid, Listing, NetFacts, Scope, Usage, UsageRule, Verdict,
};

/// In a rule that denies or asks, it stands for every credential.
const ANY: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CredentialScope {
    /// One that is not configured is named for its host.
    pub name: String,
    /// It takes the place of the credential's own list.
    pub rule: Option<Box<UsageRule>>,
}

impl CredentialScope {
    pub fn names_one(&self) -> bool {
        self.name != ANY
    }

    /// With no list, nothing names the request, so taint limits it as it does blanket permission.
    pub(crate) fn allows(&self, facts: &CredentialFacts, is_tainted: bool) -> bool {
        self.name == facts.name
            && match (&self.rule, facts.listing, &facts.usage) {
                (Some(rule), _, usage) => rule.allows(usage),
                (None, Listing::Listed, _) => true,
                (None, Listing::Unlisted, _) | (None, Listing::NoList, Usage::Push { .. }) => false,
                (None, Listing::NoList, usage) => usage.only_reads() || !is_tainted,
            }
    }

    /// A host's name stands for every credential of that host, whatever a person has called it.
    pub(crate) fn restricts(&self, facts: &CredentialFacts) -> bool {
        let is_for_host = facts.host.as_ref().is_some_and(|it| it.credential_name() == self.name);
        (!self.names_one() || self.name == facts.name || is_for_host)
            && self.rule.as_ref().is_none_or(|rule| rule.names(&facts.usage))
    }

    /// A credential is of no use without a connection to its host.
    pub(crate) fn opens(&self, net: &NetFacts) -> bool {
        net.credential.as_ref() == Some(&self.name)
            || net.host.port() != Some(Host::SSH_PORT) && net.host.credential_name() == self.name
    }
}

impl CredentialFacts {
    /// The grants that could let this use through: the credential's own list, or this use alone.
    pub fn scopes(&self) -> Vec<CredentialScope> {
        let narrowest = self.usage.narrowest_rule().map(|it| Some(it.into()));
        let mut rules: Vec<_> = [None].into_iter().chain(narrowest).collect();
        // One that is named for its host has no list but `read`, which would not let a push finish.
        if matches!(self.usage, Usage::StartPush { .. })
            && self.host.as_ref().is_some_and(|it| it.credential_name() == self.name)
        {
            rules.reverse();
        }
        rules.into_iter().map(|rule| CredentialScope { name: self.name.clone(), rule }).collect()
    }
}

impl Authority {
    /// The credentials that expansions and allow rules name.
    pub fn granted_credentials(&self, now: i64) -> impl Iterator<Item = &CredentialScope> {
        let expanded = self.active_expansions(now).filter_map(|it| match &it.scope {
            Scope::Credential(scope) => Some(scope),
            _ => None,
        });
        let allowed = self.policy.rules(Verdict::Allow).filter_map(|(_, it)| match &it.object {
            Object::Credential(scope) => Some(scope),
            _ => None,
        });
        expanded.chain(allowed)
    }

    pub fn grants_credential_for(&self, net: &NetFacts, now: i64) -> bool {
        self.granted_credentials(now).any(|it| it.opens(net))
    }
}

impl FromStr for CredentialScope {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let (name, rule) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let name = match name.parse::<Host>() {
            _ if name == ANY => ANY.to_owned(),
            Ok(host) if !name.contains('*') => host.credential_name(),
            _ => return Err(Invalid(format!("`{name}` is not a credential's name, nor a host"))),
        };
        let rule = (!rule.is_empty()).then(|| rule.parse().map(Box::new)).transpose()?;
        Ok(Self { name, rule })
    }
}

impl fmt::Display for CredentialScope {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(&self.name)?;
        self.rule.iter().try_for_each(|rule| write!(to, " {rule}"))
    }
}
