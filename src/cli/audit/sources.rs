//! Finds the sessions that an audit is about: this machine's, or those in bundles.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vouchsafe_broker::journal::{Bundle, Progress, Store};

use super::args::{Sessions, Sources};
use crate::cli::args::Which;
use crate::cli::exit::Failure;
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::audit::{Fleet, Machine, Roster};

pub struct Found {
    pub store: Store,
    pub id: String,
    /// Its machine's name on the roster.
    pub machine: Option<String>,
}

pub struct Opened {
    pub sessions: Vec<Found>,
    pub fleet: Option<Fleet>,
    /// The sessions that this machine's ledger lists and that are gone, if all were asked for.
    missing: Vec<String>,
    _unpacked: Option<tempfile::TempDir>,
}

impl Opened {
    pub fn of(place: &Launch, sources: &Sources) -> Result<Self, Failure> {
        Self::reporting(place, sources, None)
    }

    /// Bundles are verified as they are opened, and `progress` hears of that.
    pub fn reporting(
        place: &Launch,
        sources: &Sources,
        progress: Option<Arc<dyn Progress>>,
    ) -> Result<Self, Failure> {
        if let (Some(path), Some(key)) = (&sources.bundle, &sources.key) {
            return Self::unpack(
                path,
                &Roster::load(key)?,
                sources.sessions.session.as_deref(),
                progress,
            );
        }
        let store = local(place, sources)?;
        let found = |id| Found { store: store.clone(), id, machine: None };
        let sessions = ids(place, &sources.sessions)?.into_iter().map(found).collect();
        let missing = if sources.sessions.all { store.ledger()?.missing } else { Vec::new() };
        Ok(Self { sessions, fleet: None, missing, _unpacked: None })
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
        for Machine { name, sessions: held, bundles, .. } in &fleet.machines {
            // A bare key is no name.
            let named =
                bundles.iter().all(|it| !it.public_key.to_string().eq_ignore_ascii_case(name));
            let wanted = held.iter().filter(|(id, _)| only.is_none_or(|only| only == *id));
            sessions.extend(wanted.map(|(id, (store, _))| Found {
                store: store.clone(),
                id: id.clone(),
                machine: named.then(|| name.clone()),
            }));
        }
        if let Some(id) = only.filter(|_| sessions.is_empty() && fleet.verified) {
            return Err(UsageError(format!("{} holds no session {id}", path.display())).into());
        }
        Ok(Self { sessions, fleet: Some(fleet), missing: Vec::new(), _unpacked: Some(unpacked) })
    }

    /// What is wrong with the collection, beyond each session's own journal.
    pub fn problems(&self) -> Vec<String> {
        let gone = self.missing.iter().map(|id| format!("{id} is in the ledger, but is gone"));
        self.fleet.iter().flat_map(Fleet::problems).chain(gone).collect()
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
    let Some(given) = &sources.key else { return Ok(place.dirs.store()) };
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
    if ids.is_empty() && store.ledger()?.sessions.is_empty() {
        return Err(UsageError(format!("{} holds no session yet", place.dirs.state)).into());
    }
    Ok(ids)
}
