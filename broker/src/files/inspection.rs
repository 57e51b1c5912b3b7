//! What the gate knows of a file, for code that decides whether to ask for it at all.

use vouchsafe_common::sync::lock;
use vouchsafe_policy::{AbsPath, Action, Decision};

use crate::gate::call::{Call, file_label};
use crate::labelled::Labelled;
use crate::record::Label;
use crate::refusal::Refusal;

pub struct Inspection {
    /// With every link followed.
    pub path: AbsPath,
    /// What would be decided about reading it. It permits nothing.
    pub decision: Decision,
    /// That of its text.
    label: Label,
}

impl Inspection {
    /// Whether neither the file nor a link on the way to it is untrusted, marked or secret.
    pub fn is_plainly_trusted(&self) -> bool {
        self.label.untrusted.is_empty() && !self.label.secret
    }

    /// Labels what is said to be a copy of its text.
    pub fn label_copy<T>(self, origin: String, copy: T) -> Labelled<T> {
        Labelled::new(copy, Label { origin, copy_of: Some(self.path), ..self.label })
    }
}

impl Call<'_> {
    pub fn inspect(&self, path: &str) -> Result<Inspection, Refusal> {
        let (facts, _) = self.find(path)?;
        let mut label = file_label(&facts, self.broker.sources_of_file(&facts.path));
        label.untrusted.extend(lock(&self.quoted).iter().cloned());
        let path = facts.path.clone();
        Ok(Inspection { path, decision: self.broker.prospect(Action::Read(facts)), label })
    }

    /// Whether an untrusted link has led any of this call's paths.
    pub fn met_untrusted_link(&self) -> bool {
        !lock(&self.quoted).is_empty()
    }
}
