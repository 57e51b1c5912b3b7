//! Replacing the signing key. Every chain is checked under the old key and then signed with the
//! new, so that afterwards the old key is trusted for nothing.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use serde::Serialize;

use crate::error::{At, Error, Problem, Result};
use crate::files::{self, Lock, Place};
use crate::key::{Key, PublicKey};
use crate::record::kind;
use crate::store::{self, Store};
use crate::writer::{Files, Writer};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    pub retired_key: PublicKey,
    pub public_key: PublicKey,
    /// How many chains the new key now vouches for, the ledger's included.
    pub signed: usize,
    /// The chains that failed verification. Signing them would hide that.
    pub left: Vec<String>,
}

impl Store {
    /// Needs every session closed. If it is cut short, the store refuses work until it is run again.
    pub fn rotate_key(&self) -> Result<Rotation> {
        let path = self.key_path();
        let next = self.next_key_path();
        let old = Key::load(&path)?;
        let keys = files::parent(&path);
        let _alone =
            Lock::try_take(&File::open(keys).at(keys)?).at(keys)?.ok_or(Error::KeyInUse)?;
        let new = Key::load_or_create(&next)?;
        let retired_key = old.public();
        let public_key = new.public();
        let mut rotation = Rotation { retired_key, public_key, signed: 0, left: Vec::new() };
        let sessions = self.sessions()?.into_iter().map(|id| self.place(&id));
        let ledger = Some(self.ledger_place()).filter(|it| it.dir.exists()).map(Ok);
        for place in sessions.chain(ledger) {
            let place = place?;
            match self.sign_over(&place, &old, &new) {
                Ok(()) => rotation.signed += 1,
                Err(Error::Damaged(_)) => rotation.left.push(place.id),
                Err(other) => return Err(other),
            }
        }
        fs::rename(&next, &path).at(&path)?;
        files::sync_dir(keys)?;
        Ok(rotation)
    }

    fn sign_over(&self, place: &Place, old: &Key, new: &Key) -> Result<()> {
        // A rotation that was cut short has signed this already, though perhaps not its head.
        let found = store::findings(place, &new.public(), self.contents)?;
        match found.verification.damage.map(|it| it.problem) {
            None => return Ok(()),
            Some(Problem::HeadInvalid) if found.verified.records > 0 => {
                let locked = || Error::Locked(place.id.clone());
                let files = Files::lock(&place.dir)?.ok_or_else(locked)?;
                let reading = store::read(place.clone(), &new.public(), self.contents)?;
                if reading.entries.last().is_some_and(|it| it.kind == kind::KEY_ROTATED) {
                    let writer = Writer::resume(place.clone(), old.clone(), files, found.verified)?;
                    return writer.hand_over(new);
                }
            }
            Some(_) => {}
        }
        store::take_over(place.clone(), old.clone())?.0.hand_over(new)
    }

    /// Held by every writer, so that no rotation starts beside one.
    pub(crate) fn lease_key(&self) -> Result<Lock> {
        let path = self.key_path();
        let keys = files::parent(&path);
        let directory = match File::open(keys) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::Key(path)),
            opened => opened.at(keys)?,
        };
        let lease = Lock::try_share(&directory).at(keys)?;
        self.refuse_while_rotating()?;
        lease.ok_or(Error::Rotating)
    }

    /// As [`Store::lease_key`], for a caller that makes the key if there is none.
    pub(crate) fn lease_new_key(&self) -> Result<Lock> {
        files::ensure_dir(files::parent(&self.key_path()))?;
        self.lease_key()
    }

    pub(crate) fn refuse_while_rotating(&self) -> Result<()> {
        let next = self.next_key_path();
        if next.try_exists().at(&next)? { Err(Error::Rotating) } else { Ok(()) }
    }

    fn next_key_path(&self) -> PathBuf {
        self.key_path().with_file_name("next.key")
    }
}
