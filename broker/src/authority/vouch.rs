//! Binds a vouched command to what it runs.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use cap_std::fs::MetadataExt;
use sha2::{Digest, Sha256};
use vouchsafe_common::paths::resolve;
use vouchsafe_common::sync::lock;
use vouchsafe_common::target::{Target, identity};
use vouchsafe_policy::{Change, Taint, VouchState, is_secret};

use super::vouch_files::{files_of, is_manifest};
use crate::clock::now;
use crate::reach::untrusted_parts;
use crate::record::{OwnRule, Record, Vouch};
use crate::refusal::JournalError;
use crate::state::Broker;

/// A larger file is bound by its first this many bytes and its size.
const MAX_DIGESTED: u64 = 1 << 30;
/// A file that changed more recently could change again and keep its change time.
const SETTLED_SECONDS: i64 = 2;

impl Broker {
    pub(crate) fn bind(&self, command: &str) -> Vouch {
        let path = self.toolchains().env.iter().filter(|(name, _)| name == "PATH");
        let path: Vec<_> = path.flat_map(|(_, path)| std::env::split_paths(path)).collect();
        let files = files_of(command, &self.ground.workspace, &path);
        let digests = files.iter().map(|it| (self.shown(it), self.digest(it))).collect();
        Vouch { command: command.to_owned(), directory: self.ground.workspace.to_string(), digests }
    }

    pub(crate) fn is_vouched(&self, command: &str) -> bool {
        matches!(self.check_vouch(command), Ok((Some(VouchState::Intact(_)), _)))
    }

    /// How this command stands to its vouch, if it has one, and what has changed since.
    pub(crate) fn check_vouch(
        &self,
        command: &str,
    ) -> Result<(Option<VouchState>, Vec<String>), JournalError> {
        let latest = {
            let log = self.log();
            let same = log.state().active_vouches().filter(|(_, it)| it.command == command.trim());
            same.last().map(|(id, vouch)| (id.clone(), vouch.clone()))
        };
        let Some((id, then)) = latest else { return Ok((None, Vec::new())) };
        let changed = self.compare(&id, &then)?;
        let state = if changed.is_empty() { VouchState::Intact } else { VouchState::Lapsed };
        Ok((Some(state(id)), changed))
    }

    pub(crate) fn review_vouches(&self) -> Result<(), JournalError> {
        let all: Vec<_> =
            self.log().state().active_vouches().map(|(id, it)| (id.clone(), it.clone())).collect();
        all.iter().try_for_each(|(id, vouch)| self.compare(id, vouch).map(drop))
    }

    /// Gives the files that differ from what the vouch binds, and records them if that is news.
    fn compare(&self, id: &str, then: &Vouch) -> Result<Vec<String>, JournalError> {
        let now = self.bind(&then.command);
        let digest = |of: &Vouch, file: &str| of.digests.get(file).cloned().flatten();
        let files: BTreeSet<_> = then.digests.keys().chain(now.digests.keys()).collect();
        let differing = files.into_iter().filter(|it| digest(then, it) != digest(&now, it));
        let mut changed: Vec<_> = differing.cloned().collect();
        changed.extend((now.directory != then.directory).then(|| "its directory".to_owned()));
        let mut log = self.log();
        if log.state().authority.lapses.get(id).map_or(&[][..], Vec::as_slice) != changed {
            let change = Change::Lapse { id: id.to_owned(), changed: changed.clone() };
            log.append(Record::by_rule(OwnRule::Vouch, change), &[])?;
        }
        Ok(changed)
    }

    /// A name that neither the line nor the table of manifests gives was found in the reach.
    pub(crate) fn sources_of_lapse(&self, line: &str, changed: &[String]) -> Vec<Taint> {
        let found = |name: &&String| {
            let mut parts = name.split('/');
            Path::new(name).is_relative() && !parts.all(|it| line.contains(it) || is_manifest(it))
        };
        match changed.iter().find(found) {
            Some(_) => untrusted_parts(&self.log().state().authority, now()),
            None => Vec::new(),
        }
    }

    /// Something that cannot be read is bound by when it last changed, and so is a secret, which
    /// could be guessed from its digest.
    fn digest(&self, path: &Path) -> Option<String> {
        let real = resolve(path).ok()?;
        let target = Target::locate(&real).ok()?;
        let metadata = target.metadata.as_ref()?;
        let id = identity(metadata);
        let version = (metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        if let Some((_, digest)) = lock(&self.digests).get(&id).filter(|it| it.0 == version) {
            return Some(digest.clone());
        }
        let settled = version.1 + SETTLED_SECONDS < now() / 1000;
        let Some(digest) = (!is_secret(&real)).then(|| hash(&target)).flatten() else {
            return Some(format!("changed at {}.{:09}", version.1, version.2));
        };
        lock(&self.digests).extend(settled.then(|| (id, (version, digest.clone()))));
        Some(digest)
    }
}

fn hash(target: &Target) -> Option<String> {
    let file = target.open_file().ok()?;
    let mut hasher = Sha256::new_with_prefix(file.metadata().ok()?.len().to_le_bytes());
    let mut file = file.take(MAX_DIGESTED);
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(hex::encode(hasher.finalize())),
            read => hasher.update(&buffer[..read]),
        }
    }
}
