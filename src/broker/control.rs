//! Stops a running command from outside. It keeps the view that it started with, so it must not
//! outlive the authority behind that view.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle};

use vouchsafe_common::cancel::Cancel;
use vouchsafe_policy::{
    Action, Authority, BuiltIn, Capability, Expansion, GuestFacts, Host, Reach, Request, Rule,
    Scope, Verdict, decide,
};
use vouchsafe_sandbox;
use vouchsafe_sandbox::Tier;

use super::homes::Clearance;
use super::writes::Tether;
use super::{Broker, Limit, Refusal, lock, now};
use crate::workspace::Withheld;
use crate::workspace::marks::{Marked, Running};

/// Each one costs a descriptor and an idle process.
const MAX_RETIRED: usize = 500;

#[derive(Default)]
pub(super) struct Commands {
    pub running: Vec<Weak<Control>>,
    /// Ended commands whose views must stay whole. See [`Broker::retire`].
    retired: Vec<vouchsafe_sandbox::Running>,
}

pub(super) struct Control {
    pub stop: Cancel,
    why: Mutex<Option<Limit>>,
    pub guest: Option<GuestFacts>,
    /// What it was given.
    reach: Vec<Reach>,
    expansions: Vec<Expansion>,
    sensitive_transfer: bool,
    restrictions: Vec<Rule>,
    ports: BTreeSet<u16>,
    /// The untrusted sources that its output may draw on so far.
    pub sources: Mutex<BTreeSet<String>>,
    /// Its output is trusted while it runs as it was vouched for, with no input from the model.
    pub vouched: AtomicBool,
    pub span: Mutex<Option<Running>>,
    /// Whose home it has. A guest has its own.
    pub clearance: Mutex<Option<Clearance>>,
    /// The files that were marked when it started.
    pub marked: OnceLock<Vec<Marked>>,
    /// Each refusal of a connection so far, with its rule and remedy, and each failure.
    pub network_notes: Mutex<Vec<String>>,
    /// Present while a command that outlasts its call is running.
    pub tether: Mutex<Option<Arc<Tether>>>,
    pub interim: Mutex<Interim>,
    /// Looks after a command that outlasts its call.
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// What the accounts before a command's last have held.
#[derive(Default)]
pub(super) struct Interim {
    pub has_belated_refusal: bool,
    pub files_changed: usize,
    pub withheld: Vec<Withheld>,
}

impl Control {
    pub fn stop(&self, why: Limit) {
        lock(&self.why).get_or_insert(why);
        self.stop.cancel();
    }

    /// `attend` runs the command beside the session, and records its end.
    pub fn run_beside(&self, attend: impl FnOnce() + Send + 'static) -> Result<(), Refusal> {
        *lock(&self.thread) = Some(thread::Builder::new().spawn(attend).map_err(Refusal::not_run)?);
        Ok(())
    }

    /// Stops a command that runs beside the session, and returns once its end is recorded.
    pub fn end(&self, why: &str) {
        self.stop(Limit::Stopped(why.to_owned()));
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
            Scope::Read(_) | Scope::Write(_) | Scope::Env(_) => true,
        })
    }

    /// The part of the session's authority that is its own.
    pub fn authority<'a>(&self, session: &'a Authority) -> Cow<'a, Authority> {
        let own = self.guest.as_ref().map(|guest| session.of_guest(&guest.grants));
        own.map_or(Cow::Borrowed(session), Cow::Owned)
    }

    fn outreaches(&self, session: &Authority, tier: Tier) -> bool {
        let authority = &*self.authority(session);
        if let Some(guest) = &self.guest {
            let start = Request::new(now(), "", Action::Guest(Box::new(guest.clone())));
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
        let (policy, host) = (&authority.policy, Host::localhost(port));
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

impl Broker {
    /// Call it with the log locked, so that no change of authority can pass unseen.
    pub(super) fn control(
        &self,
        authority: &Authority,
        at: i64,
        stop: Cancel,
        guest: Option<GuestFacts>,
    ) -> Arc<Control> {
        let control = Arc::new(Control {
            stop,
            why: Mutex::default(),
            guest,
            reach: authority.reach(at),
            expansions: authority.active_expansions(at).cloned().collect(),
            sensitive_transfer: authority.sensitive_transfer(),
            restrictions: restrictions(authority).cloned().collect(),
            ports: ports(authority, at),
            sources: Mutex::default(),
            vouched: AtomicBool::new(false),
            span: Mutex::default(),
            clearance: Mutex::default(),
            marked: OnceLock::new(),
            network_notes: Mutex::default(),
            tether: Mutex::default(),
            interim: Mutex::default(),
            thread: Mutex::default(),
        });
        lock(&self.running).running.push(Arc::downgrade(&control));
        control
    }

    /// A command can hand an open directory to another, and the kernel does not promise that masks
    /// beneath it outlast the first one's mount namespace. So an ended command is kept until no other runs.
    pub(super) fn retire(&self, ended: &Arc<Control>, handle: Option<vouchsafe_sandbox::Running>) {
        let Commands { running, retired } = &mut *lock(&self.running);
        running.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(ended));
        // A guest shares no loopback or `/tmp` with them.
        retired.extend(handle.filter(|_| ended.guest.is_none()));
        let commands = || running.iter().filter_map(Weak::upgrade).filter(|it| it.guest.is_none());
        if commands().next().is_none() {
            retired.clear();
        } else if retired.len() >= MAX_RETIRED {
            let why = format!(
                "it has run beside {MAX_RETIRED} commands, which is the limit; start it again"
            );
            commands().for_each(|it| it.stop(Limit::Stopped(why.clone())));
        }
    }

    pub(super) fn stop_outreaching(&self, authority: &Authority) {
        self.suspect_running(authority);
        for control in lock(&self.running).running.iter().filter_map(Weak::upgrade) {
            if control.outreaches(authority, self.sandbox.observed().tier) {
                control.stop(Limit::Narrowed);
            }
        }
    }
}
