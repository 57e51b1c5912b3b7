//! What the commands in one sandbox share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock, Weak};

use vouchsafe_common::sync::lock;
use vouchsafe_policy::ProcessFacts;
use vouchsafe_sandbox::Sandbox;

use crate::egress::{Door, Names, Way};

/// What the commands of a session share, since they share a loopback and `/tmp`.
#[derive(Default)]
pub(crate) struct Loopback {
    pub started: AtomicUsize,
    pub running: AtomicUsize,
    pub names: Names,
    pub with_secret: AtomicUsize,
    pub doors: Mutex<BTreeMap<Way, Weak<Door>>>,
    /// The port of each running command's proxy.
    pub proxies: Mutex<BTreeSet<u16>>,
}

impl Loopback {
    /// The ports that vouchsafe itself listens on there, or already leads to.
    pub fn own_ports(&self) -> BTreeSet<u16> {
        let doors: Vec<_> = lock(&self.doors).values().filter_map(Weak::upgrade).collect();
        lock(&self.proxies).iter().copied().chain(doors.iter().map(|door| door.port)).collect()
    }

    pub fn shows_secret(&self) -> bool {
        self.with_secret.load(SeqCst) > 0
    }
}

/// What an extension process has in place of the session's sandbox and network.
pub(crate) struct OwnSandbox {
    pub facts: ProcessFacts,
    pub sandbox: OnceLock<Sandbox>,
    pub network: Loopback,
}
