//! Finds the sessions that an audit is about: this machine's, or those in bundles.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use vouchsafe_broker::journal::{Bundle, Ledger, Progress, RefusedLaunch, Store};
use vouchsafe_common::text::{count, some_of};

use super::args::{Bundles, Sessions, Sources};
use crate::cli::args::Which;
use crate::cli::exit::Failure;
use crate::config::UsageError;
use crate::session::{Launch, is_part_of};
use crate::views::audit::{Fleet, Found, Machine, Peers, Period, Roster};

pub struct Opened {
    pub sessions: Vec<Found>,
    pub fleet: Option<Fleet>,
    /// What this machine's ledger says of the sessions that were asked for.
    ledger: Ledger,
    /// They were all asked for, so the ledger itself must be sound.
    needs_ledger: bool,
    _unpacked: Option<tempfile::TempDir>,
}

impl Opened {
    pub fn of(place: &Launch, sources: &Sources) -> Result<Self, Failure> {
        let mut opened = Self::unchecked(place, sources)?;
        if opened.fleet.is_none() {
            let is_wanted =
                |id: &str| sources.sessions.all || opened.sessions.iter().any(|it| it.id == id);
            opened.ledger = local(place, sources)?.ledger_for(is_wanted)?;
            for found in &mut opened.sessions {
                found.disclosures = opened.ledger.disclosures.remove(&found.id).unwrap_or_default();
            }
            opened.needs_ledger = sources.sessions.all;
        }
        Ok(opened)
    }

    /// This machine's sessions are not set against its ledger. Those in bundles are.
    pub fn unchecked(place: &Launch, sources: &Sources) -> Result<Self, Failure> {
        Self::reporting(place, sources, None)
    }

    /// Bundles are verified as they are opened, and `progress` hears of that.
    pub fn reporting(
        place: &Launch,
        sources: &Sources,
        progress: Option<Arc<dyn Progress>>,
    ) -> Result<Self, Failure> {
        if let Bundles { bundle: Some(path), key: Some(key) } = &sources.bundles {
            let only = sources.sessions.session.as_deref();
            return Self::unpack(path, &Roster::load(key)?, only, progress);
        }
        let ids = ids(place, &sources.sessions)?;
        Self::on_this_machine(local(place, sources)?, ids)
    }

    pub fn on_this_machine(store: Store, ids: Vec<String>) -> Result<Self, Failure> {
        // Reading the key for each of thousands of sessions would take longer than verifying them.
        let store =
            if ids.is_empty() { store } else { store.clone().trusting(store.public_key()?) };
        let peers =
            Arc::new(Peers::new(store.sessions()?.into_iter().map(|id| (id, store.clone())), true));
        let found = |id| Found {
            store: store.clone(),
            id,
            machine: None,
            is_local: true,
            disclosures: Vec::new(),
            peers: Arc::clone(&peers),
        };
        Ok(Self::new(ids.into_iter().map(found).collect(), None, None))
    }

    fn new(
        sessions: Vec<Found>,
        fleet: Option<Fleet>,
        unpacked: Option<tempfile::TempDir>,
    ) -> Self {
        Self {
            sessions,
            fleet,
            ledger: Ledger::default(),
            needs_ledger: false,
            _unpacked: unpacked,
        }
    }

    #[expect(clippy::disallowed_methods, reason = "reads the bundles that a person named")]
    fn unpack(
        path: &Path,
        roster: &Roster,
        only: Option<&str>,
        progress: Option<Arc<dyn Progress>>,
    ) -> Result<Self, Failure> {
        let unusable =
            |why: io::Error| UsageError(format!("cannot read {}: {why}", path.display()));
        let whole = path.metadata().map_err(unusable)?.is_dir();
        let files = if whole { listing(path).map_err(unusable)? } else { vec![path.to_owned()] };
        let unpacked =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        let keys = roster.keys();
        let bundles = files.iter().enumerate().map(|(number, file)| {
            let into = unpacked.path().join(number.to_string());
            let bundle = Bundle::unpack(file, &keys, into);
            let watched = |it: Bundle| Bundle { store: it.store.reporting(progress.clone()), ..it };
            (file.display().to_string(), bundle.map(watched))
        });
        let fleet = Fleet::of(bundles, roster, whole)?;
        let mut sessions = Vec::new();
        for machine @ Machine { name, sessions: held, bundles, .. } in &fleet.machines {
            let stores = held.iter().map(|(id, (store, _))| (id.clone(), store.clone()));
            let peers = Arc::new(Peers::new(stores, machine.is_whole()));
            // A bare key is no name.
            let named =
                bundles.iter().all(|it| !it.public_key.to_string().eq_ignore_ascii_case(name));
            let wanted =
                held.iter().filter(|(id, _)| only.is_none_or(|only| is_part_of(only.trim(), id)));
            sessions.extend(wanted.map(|(id, (store, _))| Found {
                store: store.clone(),
                id: id.clone(),
                machine: named.then(|| name.clone()),
                is_local: false,
                disclosures: machine.disclosures.get(id).cloned().unwrap_or_default(),
                peers: Arc::clone(&peers),
            }));
        }
        if let Some(id) = only.filter(|_| sessions.is_empty() && fleet.verified) {
            return Err(UsageError(format!("{} holds no session {id}", path.display())).into());
        }
        if let Some(id) = only.filter(|_| sessions.len() > 1) {
            let ids = some_of(sessions.iter().map(|it| it.id.clone())).unwrap_or_default();
            return Err(UsageError(format!("`{id}` could be any of {ids}")).into());
        }
        Ok(Self::new(sessions, Some(fleet), Some(unpacked)))
    }

    /// The sessions whose journals are gone, have been rolled back, or are in none of the bundles.
    pub fn lost(&self) -> impl Iterator<Item = String> {
        let absent = self.machines().flat_map(|it| it.absent().chain(it.rolled_back()));
        self.ledger.missing.iter().chain(self.ledger.rolled_back.keys()).chain(absent).cloned()
    }

    fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.fleet.iter().flat_map(|it| &it.machines)
    }

    /// When each machine's latest bundle was made.
    pub fn exported(&self) -> BTreeMap<String, Timestamp> {
        self.machines().filter_map(|it| Some((it.name.clone(), it.exported()?))).collect()
    }

    /// Why the bundles may not have all that was asked about.
    pub fn omissions(&self, sources: &Sources, period: Period) -> Vec<String> {
        let stale = self.exported().into_iter().filter(|(_, time)| period.is_missed_by(*time));
        let stale = stale.map(|(machine, time)| {
            format!("the latest bundle of {machine} was made at {time:.0}, so it does not cover that period")
        });
        self.partial_bundle(sources).into_iter().chain(stale).collect()
    }

    /// Says so if a single bundle has only some of its machine's sessions. Whoever made it chose those.
    fn partial_bundle(&self, sources: &Sources) -> Option<String> {
        let unreported = self.machines().filter(|it| it.missing_sessions.is_empty());
        let absent = unreported.flat_map(Machine::absent).count();
        (absent > 0 && sources.sessions.session.is_none()).then(|| {
            format!(
                "the bundle leaves out {} of its machine; have it made with --all, or name one with --session",
                count(absent, "session")
            )
        })
    }

    /// Whether no session was named, so that only the latest of this machine's was taken.
    pub fn is_only_the_latest(&self, sources: &Sources) -> bool {
        self.fleet.is_none() && !sources.sessions.all && sources.sessions.session.is_none()
    }

    /// What is wrong with the collection, beyond each session's own journal.
    pub fn problems(&self) -> Vec<String> {
        let Ledger { missing, rolled_back, verification, .. } = &self.ledger;
        let gone = missing.iter().map(|id| format!("{id} is in the ledger, but is gone"));
        let rolled_back = rolled_back.iter().map(|(id, damage)| format!("{id}: {damage}"));
        let unsound = match verification {
            _ if !self.needs_ledger => None,
            Some(found) => found.damage.map(|damage| format!("the ledger: {damage}")),
            None => Some("the ledger is missing".to_owned()),
        };
        self.fleet
            .iter()
            .flat_map(Fleet::problems)
            .chain(gone)
            .chain(rolled_back)
            .chain(unsound)
            .collect()
    }

    /// By machine.
    pub fn refused_launches(&self) -> BTreeMap<String, Vec<RefusedLaunch>> {
        let mut all: BTreeMap<_, _> =
            self.machines().map(|it| (it.name.clone(), it.refused_launches.clone())).collect();
        all.entry(vouchsafe_common::env::host_name())
            .or_default()
            .extend(self.ledger.refused.clone());
        all.retain(|_, launches| !launches.is_empty());
        all
    }
}

#[expect(clippy::disallowed_methods, reason = "reads the bundles that a person named")]
fn listing(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = folder.read_dir()?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|it| it.extension().is_some_and(|it| it.eq_ignore_ascii_case("tar")));
    files.sort();
    Ok(files)
}

/// This machine's store, trusting the key that was given or else its own.
pub fn local(place: &Launch, sources: &Sources) -> Result<Store, Failure> {
    let Some(given) = &sources.bundles.key else { return Ok(place.dirs.store()) };
    match Roster::load(given)?.keys()[..] {
        [key] => Ok(place.dirs.store().trusting(key)),
        _ => Err(UsageError("a roster of several keys needs --bundle".to_owned()).into()),
    }
}

pub fn ids(place: &Launch, Sessions { session, all }: &Sessions) -> Result<Vec<String>, Failure> {
    let store = place.dirs.store();
    if !*all {
        let exists = |id: &str| store.exists(id).map(|()| vec![id.to_owned()]);
        return crate::cli::on_session(place, Which { session: session.clone() }, exists);
    }
    let ids = store.sessions()?;
    if ids.is_empty() && store.ledger().map(|it| it.sessions.is_empty() && it.refused.is_empty())? {
        return Err(UsageError(format!("{} holds no session yet", place.dirs.state)).into());
    }
    Ok(ids)
}
