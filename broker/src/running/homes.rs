//! Which home and which `/tmp` go with each level of trust.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use vouchsafe_sandbox::{Lending, Mount};

use crate::setup::Setup;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Clearance {
    pub is_trusted: bool,
    /// In `plan` mode commands run unasked, on the promise that they change nothing.
    pub is_planning: bool,
}

#[derive(Default)]
pub(crate) struct Homes(pub Mutex<Usage>);

#[derive(Default)]
pub(crate) struct Usage {
    /// The caches lent to each home, by whether the workspace was trusted then.
    pub lent: HashMap<(Clearance, Lending), Vec<Mount>>,
    /// The settings that were last copied into each home.
    pub copied: HashMap<Clearance, Arc<Setup>>,
    /// Whose each of the session's temporary directories is, by its number.
    pub temporary: Vec<Option<Clearance>>,
    pub latest: Option<Clearance>,
}

impl Clearance {
    pub fn directory(self) -> &'static str {
        match (self.is_trusted, self.is_planning) {
            (true, false) => "home-trusted",
            (true, true) => "home-trusted-plan",
            (false, false) => "home",
            (false, true) => "home-plan",
        }
    }
}

impl Usage {
    /// A conversation that becomes tainted keeps its files, and trusted commands start afresh.
    pub fn temporary_for(&mut self, clearance: Clearance) -> usize {
        let owned_by = |owner| self.temporary.iter().position(|it| *it == Some(owner));
        let found = owned_by(clearance).or(owned_by(Clearance { is_trusted: true, ..clearance }));
        let number = found.unwrap_or_else(|| {
            self.temporary.push(None);
            self.temporary.len() - 1
        });
        self.temporary[number] = Some(clearance);
        number
    }
}
