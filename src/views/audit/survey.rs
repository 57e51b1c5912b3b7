//! Verifying many sessions: all of this machine's, or those in a fleet's bundles.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{
    Bundle, Contents, Damage, Disclosure, Head, Ledger, Problem, PublicKey, RefusedLaunch, Store,
    Verification,
};
use vouchsafe_common::text::{Inert, count};

use crate::config::{UsageError, read_text};
use crate::views::row;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    pub session_id: String,
    pub verified: bool,
    pub records: u64,
    pub head: Option<Head>,
    pub erased: u64,
    pub damage: Option<Damage>,
}

impl Checked {
    fn new(id: &str, Verification { records, head, erased, damage, .. }: Verification) -> Self {
        Self { session_id: id.into(), verified: damage.is_none(), records, head, erased, damage }
    }

    fn failure(&self) -> Option<String> {
        self.damage.map(|damage| format!("{}: {damage}", self.session_id))
    }
}

/// `audit verify --all`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    pub verified: bool,
    pub public_key: PublicKey,
    pub sessions: Vec<Checked>,
    /// `None` if there is no ledger.
    pub ledger: Option<Checked>,
    /// In the ledger, but deleted or replaced.
    pub missing: Vec<String>,
    /// Not in the ledger. A crash as a session starts can cause that, so it is no failure.
    pub unlisted: Vec<String>,
    pub refused_launches: Vec<RefusedLaunch>,
}

impl Survey {
    pub fn of(store: &Store) -> Result<Self, JournalError> {
        let public_key = store.public_key()?;
        let ids = store.sessions()?;
        let listed = store.ledger()?;
        let sessions =
            ids.iter().map(|id| Ok(Checked::new(id, listed.judge(id, store.verify(id)?))));
        let sessions: Vec<_> = sessions.collect::<Result<_, JournalError>>()?;
        let ledger = listed.verification.map(|it| Checked::new("the ledger", it));
        let verified = sessions.iter().all(|it| it.verified)
            && ledger.as_ref().map_or(sessions.is_empty(), |it| it.verified)
            && listed.missing.is_empty();
        let Ledger { missing, unlisted, refused: refused_launches, .. } = listed;
        Ok(Self { verified, public_key, sessions, ledger, missing, unlisted, refused_launches })
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said = if self.verified {
            "Verified: every session holds, and none is missing."
        } else {
            "FAILED."
        };
        writeln!(to, "{said}")?;
        row(to, "Trusted key", [self.public_key])?;
        row(to, "Sessions", [self.sessions.len()])?;
        row(to, "Verified records", [self.sessions.iter().map(|it| it.records).sum::<u64>()])?;
        let lost = (self.ledger.is_none() && !self.sessions.is_empty())
            .then(|| "the ledger is missing".to_owned());
        let failed = self.sessions.iter().chain(&self.ledger).filter_map(Checked::failure);
        row(to, "Failed", failed.chain(lost))?;
        row(to, "Missing", &self.missing)?;
        row(to, "Not in the ledger", &self.unlisted)?;
        row(to, "Refused launches", self.refused_launches.iter().map(refusal))
    }
}

pub(super) fn refusal(RefusedLaunch { time, user, workspace, why }: &RefusedLaunch) -> String {
    format!("{time:.0}, {user} in {workspace}: {why}")
}

/// The keys to trust, each with its machine's name. A machine that has changed its key has several.
#[derive(Clone, Debug, Default)]
pub struct Roster(Vec<(PublicKey, String)>);

impl Roster {
    /// A key in hex, or a file whose every line is a key and perhaps a name.
    #[expect(clippy::disallowed_methods, reason = "reads the file that a person named")]
    pub fn load(given: &str) -> Result<Self, UsageError> {
        if let Ok(key) = given.parse::<PublicKey>() {
            return Ok(Self(vec![(key, key.to_string())]));
        }
        let missing =
            || UsageError(format!("{given} is neither a file nor a key of 64 hex digits"));
        let text = read_text(Path::new(given))?.ok_or_else(missing)?;
        let mut roster = Self::default();
        let mut names = BTreeMap::new();
        for (number, line) in (1..).zip(text.lines()) {
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (key, name) = line.split_once(char::is_whitespace).unwrap_or((line, line));
            let bad = |why: &str| UsageError(format!("{given}:{number}: {why}"));
            let key = key.parse::<PublicKey>().map_err(bad)?;
            let name = name.trim();
            if names.insert(key.to_string(), name).is_some_and(|known| known != name) {
                return Err(bad("an earlier line gives this key to another machine"));
            }
            roster.0.push((key, name.to_owned()));
        }
        if roster.0.is_empty() {
            Err(UsageError(format!("{given} lists no key")))
        } else {
            Ok(roster)
        }
    }

    pub fn keys(&self) -> Vec<PublicKey> {
        self.0.iter().map(|(key, _)| *key).collect()
    }

    pub fn keys_of(&self, machine: &str) -> Vec<PublicKey> {
        self.0.iter().filter(|(_, name)| name == machine).map(|(key, _)| *key).collect()
    }

    fn name(&self, key: &PublicKey) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, name)| name.as_str())
    }
}

/// `audit verify --bundle`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub verified: bool,
    pub machines: Vec<Machine>,
    /// The files that are no bundle by a trusted key.
    pub refused: Vec<Refused>,
    /// On the roster, with no bundle.
    pub missing_machines: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Refused {
    pub file: String,
    pub error: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub name: String,
    pub bundles: Vec<Packed>,
    /// In its ledger, and in none of its bundles.
    pub missing_sessions: Vec<String>,
    /// Sessions whose later copy does not go on from the earlier.
    pub rewritten_sessions: Vec<String>,
    pub refused_launches: Vec<RefusedLaunch>,
    /// By session.
    #[serde(skip)]
    pub disclosures: BTreeMap<String, Vec<Disclosure>>,
    /// The longest copy of each session.
    #[serde(skip)]
    pub sessions: BTreeMap<String, (Store, Option<Head>)>,
    #[serde(skip)]
    listed: BTreeSet<String>,
    #[serde(skip)]
    sent_all: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Packed {
    pub file: String,
    pub public_key: PublicKey,
    pub created: Timestamp,
    pub content: Contents,
    pub sessions: Vec<Checked>,
    pub ledger: Option<Checked>,
}

impl Fleet {
    /// Only a `whole` collection is expected to hold every machine and every session.
    pub fn of(
        bundles: impl Iterator<Item = (String, Result<Bundle, JournalError>)>,
        roster: &Roster,
        whole: bool,
    ) -> Result<Self, JournalError> {
        let mut fleet = Self::default();
        let mut machines = BTreeMap::<_, Machine>::new();
        for (file, bundle) in bundles {
            match bundle {
                Ok(bundle) => {
                    let name = roster.name(&bundle.manifest.public_key).unwrap_or_default();
                    machines.entry(name).or_default().add(file, &bundle)?;
                }
                Err(error) => fleet.refused.push(Refused { file, error: error.to_string() }),
            }
        }
        let names: BTreeSet<_> = roster.0.iter().map(|(_, name)| name.as_str()).collect();
        let absent = names.into_iter().filter(|name| whole && !machines.contains_key(name));
        fleet.missing_machines = absent.map(str::to_owned).collect();
        for (name, mut machine) in machines {
            machine.missing_sessions =
                machine.absent().filter(|_| whole || machine.sent_all).cloned().collect();
            fleet.machines.push(Machine { name: name.to_owned(), ..machine });
        }
        fleet.verified = fleet.problems().is_empty();
        Ok(fleet)
    }

    pub fn problems(&self) -> Vec<String> {
        let mut all: Vec<_> =
            self.refused.iter().map(|it| format!("{}: {}", it.file, it.error)).collect();
        all.extend(self.missing_machines.iter().map(|name| format!("{name} sent no bundle")));
        for Machine { name, bundles, missing_sessions, rewritten_sessions, .. } in &self.machines {
            for Packed { file, sessions, ledger, .. } in bundles {
                let failed = sessions.iter().chain(ledger).filter_map(Checked::failure);
                let lost = ledger.is_none().then(|| "the ledger is missing".to_owned());
                all.extend(failed.chain(lost).map(|why| format!("{file}: {why}")));
            }
            all.extend(missing_sessions.iter().map(|id| format!("{name} did not send {id}")));
            let differs = |id| format!("{name} sent two histories of {id}");
            all.extend(rewritten_sessions.iter().map(differs));
        }
        all
    }
}

impl Machine {
    /// When its latest bundle was made.
    pub fn exported(&self) -> Option<Timestamp> {
        self.bundles.iter().map(|it| it.created).max()
    }

    /// Whether every session that it had made is at hand.
    pub fn is_whole(&self) -> bool {
        self.absent().next().is_none()
    }

    /// The sessions that end before its ledger says.
    pub fn rolled_back(&self) -> impl Iterator<Item = &String> {
        let sessions = self.bundles.iter().flat_map(|it| &it.sessions);
        let is_cut = |it: &&Checked| it.damage.is_some_and(|it| it.problem == Problem::RolledBack);
        sessions.filter(is_cut).map(|it| &it.session_id)
    }

    /// The sessions that are in its ledger, and in none of its bundles.
    pub fn absent(&self) -> impl Iterator<Item = &String> {
        self.listed.iter().filter(|id| !self.sessions.contains_key(*id))
    }

    fn add(&mut self, file: String, bundle: &Bundle) -> Result<(), JournalError> {
        let manifest = &bundle.manifest;
        let ledger = bundle.ledger()?;
        let mut sessions = Vec::new();
        for id in manifest.sessions.keys() {
            let checked = Checked::new(id, ledger.judge(id, bundle.verify(id)?));
            let mut copies = vec![(bundle.store.clone(), checked.head)];
            copies.extend(self.sessions.remove(id));
            let has_content = |store: &Store| store.contents() == Contents::Included;
            copies.sort_by_key(|(store, head)| (head.map(|it| it.seq), has_content(store)));
            if let [(_, Some(earlier)), (later, _)] = &copies[..]
                && !later.holds(id, *earlier)?
            {
                self.rewritten_sessions.push(id.clone());
            }
            self.sessions.extend(copies.pop().map(|longest| (id.clone(), longest)));
            sessions.push(checked);
        }
        self.listed.extend(ledger.sessions);
        // A later ledger goes on from an earlier one.
        if ledger.refused.len() > self.refused_launches.len() {
            self.refused_launches = ledger.refused;
        }
        for (id, disclosures) in ledger.disclosures {
            self.disclosures.entry(id).or_default().extend(disclosures);
        }
        self.sent_all |= manifest.whole;
        self.bundles.push(Packed {
            file,
            public_key: manifest.public_key,
            created: manifest.created,
            content: manifest.content,
            sessions,
            ledger: ledger.verification.map(|it| Checked::new("the ledger", it)),
        });
        Ok(())
    }
}

impl fmt::Display for Fleet {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problems = self.problems();
        match problems.len() {
            0 => writeln!(to, "Verified: every bundle holds.")?,
            found => writeln!(to, "FAILED: {}.", count(found, "problem"))?,
        }
        problems.iter().try_for_each(|it| writeln!(to, "  {}", Inert::line(it)))?;
        for machine in &self.machines {
            writeln!(to)?;
            row(to, "Machine", [&machine.name])?;
            let keys: BTreeSet<_> =
                machine.bundles.iter().map(|it| it.public_key.to_string()).collect();
            row(to, "Trusted key", keys)?;
            let held = machine.sessions.len();
            let made = machine.listed.len();
            row(to, "Sessions", [format!("{held}, of {made} in its ledger")])?;
            let said = |it: &Packed| {
                let content = if it.content == Contents::Included { "with" } else { "without" };
                format!("{}, made {:.0}, {content} content", it.file, it.created)
            };
            row(to, "Bundles", machine.bundles.iter().map(said))?;
            row(to, "Refused launches", machine.refused_launches.iter().map(refusal))?;
        }
        Ok(())
    }
}
