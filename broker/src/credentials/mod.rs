//! The credentials that a session knows of: those that the person has configured, and those found
//! in their tools' settings. Commands get a stand-in for each.

mod definition;
pub(crate) mod person_git;
pub(crate) mod program;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use vouchsafe_common::env::Env;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{CredentialFacts, Host, Listing, Usage, UsageRule};

pub use self::definition::Definitions;
use crate::egress::{Secret, stand_in_for};
use crate::redact::Masker;

/// Commands can have git ask for a login to any number of hosts.
const MAX_KNOWN: usize = 1_000;

#[rustfmt::skip]
const HEADERS: [&str; 11] = [
    "authorization", "x-api-key", "api-key", "apikey", "x-goog-api-key", "private-token", "job-token",
    "deploy-token", "x-auth-token", "x-vault-token", "x-jfrog-art-api",
];

#[derive(Clone)]
pub(crate) struct Credential {
    pub stand_in: String,
    /// With none, it is only withheld.
    pub host: Option<Host>,
    /// Where the value comes from, for the person.
    pub origin: String,
    pub source: Source,
    /// The header that the person sends it in, if that is none of the usual ones. It is in lower case.
    pub header: Option<String>,
}

impl Credential {
    pub fn mask_in(&self, masker: &Masker) {
        if let (Source::Known(secret), Some(_)) = (&self.source, &self.host) {
            masker.add_credential(secret);
        }
    }

    /// A server could store another header where a command can read it later.
    pub fn goes_in(&self, header: &str) -> bool {
        HEADERS.contains(&header) || self.header.as_deref() == Some(header)
    }
}

#[derive(Clone)]
pub(crate) enum Source {
    Known(Secret),
    /// A variable that the person has not set.
    Unset,
    /// A line for the person's shell, which prints the value.
    Command {
        line: String,
        user: Option<String>,
    },
    /// What `git credential fill` is to be asked, and for which repository, if its settings count.
    GitHelper {
        query: String,
        git_dir: Option<PathBuf>,
    },
}

pub(crate) struct Credentials {
    definitions: Definitions,
    /// By their stand-ins.
    known: Mutex<BTreeMap<String, Credential>>,
    /// What programs have printed, by the stand-ins.
    pub fetched: Mutex<BTreeMap<String, Secret>>,
}

fn stand_in_of_defined(name: &str) -> String {
    stand_in_for(&format!("credentials.{name}"))
}

impl Credentials {
    pub fn new(definitions: Definitions, env: &Env, masker: &Masker) -> Self {
        let all = Self { definitions, known: Mutex::default(), fetched: Mutex::default() };
        for (name, table) in &all.definitions.0 {
            let user = table.user.clone();
            let (origin, source) = match (&table.command, &table.env) {
                (Some(line), _) => (
                    format!("the command of credentials.{name}"),
                    Source::Command { line: line.clone(), user },
                ),
                (None, Some(variable)) => {
                    let value = env.text(variable).map(|value| Secret { user, value });
                    (format!("${variable}"), value.map_or(Source::Unset, Source::Known))
                }
                // It only names, and gives a list to, what is found for its host.
                (None, None) => continue,
            };
            let host = Some(table.host.clone());
            let header = table.header.as_deref().map(str::to_ascii_lowercase);
            let credential =
                Credential { stand_in: stand_in_of_defined(name), host, origin, source, header };
            credential.mask_in(masker);
            all.add(credential);
        }
        all
    }

    pub fn add(&self, credential: Credential) {
        let known = &mut *lock(&self.known);
        if known.len() < MAX_KNOWN {
            known.insert(credential.stand_in.clone(), credential);
        }
    }

    pub fn get(&self, stand_in: &str) -> Option<Credential> {
        lock(&self.known).get(stand_in).cloned()
    }

    /// Each configured variable, with its stand-in.
    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        self.definitions.0.iter().filter_map(|(name, table)| {
            let held = self
                .get(&stand_in_of_defined(name))
                .filter(|it| !matches!(it.source, Source::Unset));
            Some((table.env.as_deref()?, held?.stand_in))
        })
    }

    pub fn hosts(&self) -> Vec<Host> {
        let defined = self.definitions.0.values().map(|it| it.host.clone());
        defined.chain(lock(&self.known).values().filter_map(|it| it.host.clone())).collect()
    }

    /// The host of the credential that a grant would name so.
    pub fn host_of(&self, name: &str) -> Option<Host> {
        let as_host = || name.parse::<Host>().ok().filter(|_| name.contains(['.', ':']));
        let defined = self.definitions.0.get(name).map(|it| it.host.clone());
        Some(defined.or_else(as_host)?.or_at_port(Host::HTTPS_PORT))
    }

    pub fn has_definitions(&self) -> bool {
        !self.definitions.0.is_empty()
    }

    /// The name that the person has given to this host's credential.
    pub fn defined_for(&self, host: &Host) -> Option<&str> {
        self.definitions
            .0
            .iter()
            .find(|(_, it)| it.host.covers(host))
            .map(|(name, _)| name.as_str())
    }

    /// The same for a host that is reached over SSH, and so at another port.
    pub fn defined_for_ssh(&self, host: &Host) -> Option<&str> {
        let by_name = || self.definitions.0.iter().find(|(_, it)| it.host.name() == host.name());
        self.defined_for(host).or_else(|| by_name().map(|(name, _)| name.as_str()))
    }

    /// The configured one, if it has a value of its own.
    pub fn defined_value_for(&self, host: &Host) -> Option<Credential> {
        self.get(&stand_in_of_defined(self.defined_for(host)?))
    }

    /// One that nobody has configured is named for its host, and its list allows only reading.
    pub fn facts(&self, defined: Option<&str>, host: &Host, usage: Usage) -> CredentialFacts {
        let reading = [UsageRule::reading()];
        let rules = match defined.and_then(|name| self.definitions.0.get(name)) {
            Some(table) => table.allow.as_deref(),
            None => Some(&reading[..]),
        };
        let listing = match rules {
            None => Listing::NoList,
            Some(rules) if rules.iter().any(|it| it.allows(&usage)) => Listing::Listed,
            Some(_) => Listing::Unlisted,
        };
        let name = defined.map_or_else(|| host.credential_name(), str::to_owned);
        CredentialFacts { name, host: Some(host.clone()), usage, listing, secret_in_view: false }
    }
}
