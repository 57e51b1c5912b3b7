//! Opening a directory that a person named.

use std::io;

use cap_std::fs::Dir;
use vouchsafe_common::target::Target;
use vouchsafe_policy::{AbsPath, Action};

use crate::gate::call::Call;
use crate::gate::permit::Permit;
use crate::person::grantor::Consent;
use crate::refusal::Refusal;

pub struct Folder(io::Result<Target>);

impl Call<'_> {
    pub fn read_folder(&self, path: &AbsPath, by: &Consent) -> Result<Permit<Folder>, Refusal> {
        self.broker.ground.admit(path).map_err(|why| Refusal::denied(why.to_string()))?;
        let read = Action::Read(self.broker.facts(path.clone(), None));
        self.authorize_all(vec![read], by, Folder(Target::locate(path)))
    }
}

impl Permit<Folder> {
    pub fn open(self) -> io::Result<Dir> {
        self.redeem().0?.open_directory()
    }
}
