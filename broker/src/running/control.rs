//! Stops a running command from outside. It keeps the view that it started with, so it must not
//! outlive the authority behind that view.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{
    Action, Authority, BuiltIn, Capability, Expansion, Host, ProcessFacts, Reach, Request, Rule,
    Scope, Taint, Verdict, decide,
};
use vouchsafe_sandbox::Tier;

use super::homes::Clearance;
use super::limit::Limit;
use super::tether::Tether;
use crate::clock::now;
use crate::refusal::Refusal;
use crate::workspace::Withheld;
use crate::workspace::marks::{Marked, Running};

pub(crate) struct Control {
    pub stop: Cancel,
    why: Mutex<Option<Limit>>,
    pub process: Option<ProcessFacts>,
    /// What it was given.
    reach: Vec<Reach>,
    expansions: Vec<Expansion>,
    sensitive_transfer: bool,
    restrictions: Vec<Rule>,
    ports: BTreeSet<u16>,
    /// The untrusted sources that its output may draw on so far.
    pub sources: Mutex<BTreeSet<Taint>>,
    /// Its output is trusted while it runs as it was vouched for, with no input from the model.
    pub vouched: AtomicBool,
    /// A port of the person's machine has led to the commands' network while it ran.
    pub has_had_a_port: AtomicBool,
    /// It may have read a secret file that was not yet masked, so what it prints is withheld.
    pub may_know_a_secret: AtomicBool,
    pub span: Mutex<Option<Running>>,
    /// Whose home it has. An extension process has its own.
    pub clearance: Mutex<Option<Clearance>>,
    /// The files that were marked when it started.
    pub marked: OnceLock<Vec<Marked>>,
    /// Each refusal of a connection so far, with its rule and remedy, and each failure.
    pub network_notes: Mutex<Vec<String>>,
    /// The built-in rules that have refused it something.
    pub rules: Mutex<BTreeSet<BuiltIn>>,
    /// Present while a command that outlasts its call is running.
    pub tether: Mutex<Option<Arc<Tether>>>,
    pub interim: Mutex<Interim>,
    /// Looks after a command that outlasts its call.
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// What the accounts before a command's last have held.
#[derive(Default)]
pub(crate) struct Interim {
    pub has_belated_refusal: bool,
    pub files_changed: usize,
    pub withheld: Vec<Withheld>,
}

impl Control {
    pub fn stop(&self, why: Limit) {
        let mut known = lock(&self.why);
        if known.as_ref().is_none_or(|it| it.can_wait() && !why.can_wait()) {
            *known = Some(why);
        }
        drop(known);
        self.stop.cancel();
    }

    /// `attend` runs the command beside the session, and records its end.
    pub fn run_beside(&self, attend: impl FnOnce() + Send + 'static) -> Result<(), Refusal> {
        *lock(&self.thread) = Some(thread::Builder::new().spawn(attend).map_err(Refusal::not_run)?);
        Ok(())
    }

    /// Stops a command that runs beside the session, and returns once its end is recorded.
    pub fn end(&self, why: &str) {
        self.stop(Limit::Ended(why.to_owned()));
        // Held while it waits, so that a second caller waits too.
        let mut thread = lock(&self.thread);
        let _ = thread.take().map(JoinHandle::join);
    }

    pub fn why_stopped(&self) -> Option<Limit> {
        lock(&self.why).clone()
    }

    /// When the first grant that is built into its view runs out.
    pub fn expires_at(&self, tier: Tier) -> Option<i64> {
        self.built_in(tier).filter_map(|expansion| expansion.expires_at).min()
    }

    /// The proxy rechecks its own connections, so those grants end without ending the command.
    fn built_in(&self, tier: Tier) -> impl Iterator<Item = &Expansion> {
        self.expansions.iter().filter(move |expansion| match &expansion.scope {
            Scope::Net(host) => tier != Tier::Full && host.is_localhost(),
            Scope::Listen(_) => tier != Tier::Full,
            Scope::Credential(_) => false,
            Scope::Read(_) | Scope::Write(_) | Scope::Env(_) => true,
        })
    }

    /// The part of the session's authority that is its own.
    pub fn authority<'a>(&self, session: &'a Authority) -> Cow<'a, Authority> {
        let own = self.process.as_ref().map(|process| session.of_extension(&process.grants));
        own.map_or(Cow::Borrowed(session), Cow::Owned)
    }

    pub(super) fn outreaches(&self, session: &Authority, tier: Tier) -> bool {
        let authority = &*self.authority(session);
        if let Some(process) = &self.process {
            let start =
                Request::new(now(), "", Action::ExtensionProcess(Box::new(process.clone())));
            let decision = decide(session, &start);
            let weak = tier != Tier::Full && session.policy.requires_full_tier().is_some();
            if decision.verdict == Verdict::Deny
                || decision.rule.is(BuiltIn::UnapprovedExtension)
                || weak
            {
                return true;
            }
        }
        let reach = authority.reach(now());
        let covered = |old: &Reach| {
            reach.iter().any(|it| it.path.contains(&old.path) && it.writable >= old.writable)
        };
        !self.reach.iter().all(covered)
            || !self.built_in(tier).all(|expansion| authority.expansions.contains(expansion))
            || (self.sensitive_transfer && !authority.sensitive_transfer())
            || !(self.reach.is_empty()
                || restrictions(authority).all(|rule| self.restrictions.contains(rule)))
            || (tier != Tier::Full && !self.ports.is_subset(&ports(authority, now())))
    }
}

/// The granted ports on `localhost`. Only the `full` tier can take one back from a command.
fn ports(authority: &Authority, at: i64) -> BTreeSet<u16> {
    let outward = authority.granted_hosts(at).filter(|it| it.is_localhost()).filter_map(Host::port);
    let inward = authority.active_expansions(at).filter_map(|it| match it.scope {
        Scope::Listen(port) => Some(port),
        _ => None,
    });
    let denied = |port| {
        let policy = &authority.policy;
        let host = Host::localhost(port);
        policy.excludes(&host).is_some()
            || policy.rules(Verdict::Deny).any(|(_, it)| it.covers_host(&host))
    };
    outward.chain(inward).filter(|port| !denied(*port)).collect()
}

/// The rules that shape a command's view, or forbid commands.
fn restrictions(authority: &Authority) -> impl Iterator<Item = &Rule> {
    let rules = |verdict| authority.policy.rules(verdict).map(|(_, rule)| rule);
    let on_files = |rule: &&Rule| matches!(rule.capability, Capability::Read | Capability::Write);
    let denied =
        rules(Verdict::Deny).filter(move |it| on_files(it) || it.capability == Capability::Command);
    denied.chain(rules(Verdict::Ask).filter(on_files).filter(|rule| rule.names_its_object()))
}

impl Control {
    pub(super) fn new(
        authority: &Authority,
        at: i64,
        stop: Cancel,
        process: Option<ProcessFacts>,
    ) -> Self {
        Self {
            stop,
            why: Mutex::default(),
            process,
            reach: authority.reach(at),
            expansions: authority.active_expansions(at).cloned().collect(),
            sensitive_transfer: authority.sensitive_transfer(),
            restrictions: restrictions(authority).cloned().collect(),
            ports: ports(authority, at),
            sources: Mutex::default(),
            vouched: AtomicBool::new(false),
            may_know_a_secret: AtomicBool::new(false),
            has_had_a_port: AtomicBool::new(false),
            span: Mutex::default(),
            clearance: Mutex::default(),
            marked: OnceLock::new(),
            network_notes: Mutex::default(),
            rules: Mutex::default(),
            tether: Mutex::default(),
            interim: Mutex::default(),
            thread: Mutex::default(),
        }
    }
}
