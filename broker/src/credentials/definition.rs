//! A `[credentials.NAME]` table of the person's settings. No project can define one.

use std::collections::BTreeMap;

use serde::Deserialize;
use vouchsafe_policy::{Host, SIGNING, UsageRule, is_variable};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Definition>")]
pub struct Definitions(pub(super) BTreeMap<String, Definition>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Definition {
    pub host: Host,
    /// The variable in which commands find the stand-in. It holds the value, unless `command` gives that.
    pub env: Option<String>,
    pub command: Option<String>,
    /// The name that goes with the value in Basic authentication.
    pub user: Option<String>,
    /// One that it may go in, besides the usual ones.
    pub header: Option<String>,
    pub allow: Option<Vec<UsageRule>>,
}

impl TryFrom<BTreeMap<String, Definition>> for Definitions {
    type Error = String;

    fn try_from(tables: BTreeMap<String, Definition>) -> Result<Self, String> {
        let mut all = BTreeMap::<String, Definition>::new();
        for (name, table) in tables {
            let name = name.to_ascii_lowercase();
            let table = Definition { host: table.host.or_at_port(Host::HTTPS_PORT), ..table };
            let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
            let shares = |other: &Definition| {
                other.host.covers(&table.host) || other.env.is_some() && other.env == table.env
            };
            let fault = match all.iter().find(|(known, other)| **known == name || shares(other)) {
                _ if name.is_empty() || !is_plain => {
                    "its name may have only letters, digits, - and _".to_owned()
                }
                _ if name == SIGNING => "that name stands for your signing key".to_owned(),
                _ if table.host.name().contains('*') => "it is for one host, with no *".to_owned(),
                _ if table.env.as_deref().is_some_and(|it| !is_variable(it)) => {
                    "env is a variable's name, such as FORGE_TOKEN".to_owned()
                }
                Some((other, _)) => format!("it has the name, host or env of credentials.{other}"),
                None => {
                    all.insert(name, table);
                    continue;
                }
            };
            return Err(format!("credentials.{name}: {fault}"));
        }
        Ok(Self(all))
    }
}
