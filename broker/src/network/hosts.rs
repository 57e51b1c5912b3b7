//! One call's dealings with hosts: each is decided once, and rechecked while it is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{
    Action, Authority, DecidingRule, Decision, Host, NetFacts, Objection, Request, Trust, Verdict,
    decide,
};
use vouchsafe_sandbox::Sandbox;

use crate::clock::now;
use crate::egress::{Route, Router};
use crate::gate::call::Call;
use crate::gate::permit::{Permit, Showing};
use crate::person::grantor::Consent;
use crate::person::question::Detail;
use crate::record::connection_operation;
use crate::refusal::{Denial, Refusal};
use crate::running::loopback::{Loopback, OwnSandbox};
use crate::state::Broker;

/// Each one costs a record, and maybe a question.
const MAX_HOSTS: usize = 256;
/// How long a lookup's checked addresses serve further connections.
const ADDRESSES_LAST: Duration = Duration::from_secs(60);

/// The call on whose behalf hosts are asked for.
pub(crate) struct Caller<'a> {
    pub broker: &'a Broker,
    pub operation: String,
    pub tool: String,
    pub carries_untrusted: bool,
    pub process: Option<Arc<OwnSandbox>>,
}

impl<'a> Call<'a> {
    pub(crate) fn caller(&self) -> Caller<'a> {
        let operation = self.operation.clone();
        let tool = self.tool.clone();
        Caller { broker: self.broker, operation, tool, carries_untrusted: false, process: None }
    }
}

impl Caller<'_> {
    pub fn sandbox(&self) -> &Sandbox {
        self.broker.commands.sandbox_of(self.process.as_deref())
    }

    pub fn network(&self) -> &Loopback {
        self.process.as_ref().map_or(&self.broker.commands.loopback, |process| &process.network)
    }
}

pub(crate) struct Hosts<'a> {
    pub caller: Caller<'a>,
    /// Withdraws open questions.
    pub ended: Cancel,
    /// A hook's question about the call, which joins the first decision.
    pub objection: Mutex<Option<(Objection, String)>>,
    /// A slot is locked while its host is decided and resolved, so a burst of connections asks once.
    slots: Mutex<BTreeMap<Host, Arc<Mutex<Slot>>>>,
    admitted: Mutex<BTreeMap<Host, Admission>>,
    decisions: AtomicUsize,
    waited: Mutex<Stopwatch>,
}

#[derive(Default)]
struct Slot {
    /// Why, and under which revision of the authority.
    refused: Option<(Denial, u64)>,
    route: Option<(Route, Instant)>,
}

/// What a permit for a host comes to.
#[derive(Clone)]
struct Admission {
    /// The rule that still asks, and that a person answered for this call.
    answered: Option<DecidingRule>,
    /// A person named the host, in a grant or by a yes, and no trust rule says otherwise.
    named: bool,
}

/// Runs while at least one decision is pending.
#[derive(Default)]
pub(crate) struct Stopwatch {
    pending: usize,
    since: Option<Instant>,
    total: Duration,
}

impl<'a> Hosts<'a> {
    /// The decision numbered 0 is the call's own, and a command has had that already.
    pub fn new(caller: Caller<'a>, ended: Cancel, first_decision: usize) -> Self {
        let (objection, slots, admitted, waited) = Default::default();
        Self { caller, ended, objection, slots, admitted, decisions: first_decision.into(), waited }
    }

    /// `purpose` is the command or the URL, for the person. `consent` answers any question.
    pub fn route(
        &self,
        host: &Host,
        purpose: &str,
        consent: Option<Consent>,
    ) -> Result<Route, Refusal> {
        let slot = {
            let mut slots = lock(&self.slots);
            if slots.len() >= MAX_HOSTS && !slots.contains_key(host) {
                return Err(Refusal::denied(format!("The limit is {MAX_HOSTS} hosts a command.")));
            }
            Arc::clone(slots.entry(host.clone()).or_default())
        };
        let mut slot = lock(&slot);
        let revision = || self.caller.broker.log().state().authority.revision;
        // A no stands for the rest of the call, unless a person has granted the host since.
        if let Some((why, then)) = slot.refused.as_ref().filter(|_| consent.is_none())
            && (*then == revision() || self.decide(host, None).verdict != Verdict::Allow)
        {
            return Err(Refusal::Denied(why.clone()));
        }
        if let Some((route, at)) = &slot.route
            && at.elapsed() < ADDRESSES_LAST
            && self.holds(route)
        {
            return Ok(route.clone());
        }
        let route = self.decide_and_resolve(host, purpose, consent);
        slot.route = route.as_ref().ok().map(|route| (route.clone(), Instant::now()));
        slot.refused = match &route {
            Err(Refusal::Denied(why)) => Some((why.clone(), revision())),
            _ => None,
        };
        route
    }

    fn decide_and_resolve(
        &self,
        host: &Host,
        purpose: &str,
        consent: Option<Consent>,
    ) -> Result<Route, Refusal> {
        if !self.is_admitted(host) {
            let admission = self.authorize(host, None, purpose, consent)?.redeem();
            let mut admitted = lock(&self.admitted);
            let named = admission.named && admitted.get(host).is_none_or(|earlier| earlier.named);
            admitted.insert(host.clone(), Admission { named, ..admission });
        }
        let router = Router::new(&self.caller.broker.env);
        let resolved = router.resolve(host, &self.ended);
        let mut route = resolved.map_err(|why| Refusal::Failed(why.to_string()))?;
        let barred = route.screen(|address| !self.is_barred(host, address));
        if let Some(address) = barred {
            // This records the denial and words it. Should a grant have just come, try again.
            drop(self.authorize(host, Some(address), purpose, None)?);
            return self.decide_and_resolve(host, purpose, None);
        }
        Ok(route)
    }

    /// Has `decide` make one more decision within the call, whose time is not the command's own.
    pub fn within<T>(
        &self,
        summary: String,
        consent: Option<Consent>,
        decide: impl FnOnce(&Call<'_>) -> T,
    ) -> T {
        let Caller { broker, operation, tool, carries_untrusted, .. } = &self.caller;
        let operation = match self.decisions.fetch_add(1, Ordering::Relaxed) {
            0 => operation.clone(),
            number => connection_operation(operation, number),
        };
        let call = broker.call(operation, tool, summary, &self.ended);
        call.launch.set(consent);
        call.contact.hooked.borrow_mut().objection = lock(&self.objection).take();
        if *carries_untrusted {
            call.contact.carried.borrow_mut().untrusted.insert("what the command can read".into());
        }
        lock(&self.waited).start();
        let decided = decide(&call);
        lock(&self.waited).stop();
        decided
    }

    fn authorize(
        &self,
        host: &Host,
        address: Option<IpAddr>,
        purpose: &str,
        consent: Option<Consent>,
    ) -> Result<Permit<Admission>, Refusal> {
        let is_calls_own = self.decisions.load(Ordering::Relaxed) == 0;
        let summary = if is_calls_own { purpose.to_owned() } else { format!("connects to {host}") };
        let showing = |(): &()| Showing::of(Detail::Purpose(purpose.to_owned()));
        let net = self.facts(host, address);
        self.within(summary, consent, |call| {
            call.authorize(Action::Net(net.clone()), (), showing, |(), after, ruling| {
                // After `g` the grant carries the connection, and its end must close it.
                let decision = decide(after, &ruling.request);
                let named = ruling.answer.is_some()
                    || self.caller.process.is_some()
                    || after.grants_host(host, ruling.request.at)
                    || after.grants_credential_for(&net, ruling.request.at);
                Admission {
                    answered: (decision.verdict == Verdict::Ask).then_some(decision.rule),
                    named: after.stated_trust(host).map_or(named, |trust| trust == Trust::Trusted),
                }
            })
        })
    }

    fn facts(&self, host: &Host, address: Option<IpAddr>) -> NetFacts {
        NetFacts {
            host: host.clone(),
            address,
            secret_in_view: self.caller.network().shows_secret(),
            declared: self.caller.process.as_ref().map(|process| process.facts.hosts()),
            credential: self.caller.broker.credentials.defined_for(host).map(str::to_owned),
        }
    }

    /// What would be decided now. It permits nothing.
    pub fn prospect(&self, action: Action) -> Decision {
        let tool = self.caller.tool.clone();
        let carries_untrusted = self.caller.carries_untrusted;
        let request = Request { carries_untrusted, ..Request::new(now(), tool, action) };
        self.authority(|authority| decide(authority, &request))
    }

    pub fn decide(&self, host: &Host, address: Option<IpAddr>) -> Decision {
        self.prospect(Action::Net(self.facts(host, address)))
    }

    /// Whether a connection would need no question.
    pub fn is_open(&self, host: &Host) -> bool {
        self.is_admitted(host) || self.decide(host, None).verdict == Verdict::Allow
    }

    pub fn authority<T>(&self, read: impl FnOnce(&Authority) -> T) -> T {
        read(&self.caller.broker.log().state().authority)
    }

    fn is_barred(&self, host: &Host, address: IpAddr) -> bool {
        self.decide(host, Some(address)).verdict == Verdict::Deny
    }

    fn is_admitted(&self, host: &Host) -> bool {
        let Some(admission) = lock(&self.admitted).get(host).cloned() else { return false };
        let Decision { verdict, rule, .. } = self.decide(host, None);
        verdict == Verdict::Allow || verdict == Verdict::Ask && admission.answered == Some(rule)
    }

    pub fn holds(&self, route: &Route) -> bool {
        self.is_admitted(&route.host)
            && !route.addresses.iter().any(|address| self.is_barred(&route.host, *address))
    }

    /// The hosts that it was let through to, and that no person named.
    pub fn unnamed(&self) -> BTreeSet<Host> {
        let admitted = lock(&self.admitted);
        admitted
            .iter()
            .filter(|(_, admission)| !admission.named)
            .map(|(host, _)| host.clone())
            .collect()
    }

    /// How long it has waited for decisions.
    pub fn waited(&self) -> Duration {
        lock(&self.waited).elapsed()
    }
}

impl Stopwatch {
    pub fn elapsed(&self) -> Duration {
        self.total + self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn start(&mut self) {
        self.pending += 1;
        self.since.get_or_insert_with(Instant::now);
    }

    pub fn stop(&mut self) {
        self.pending -= 1;
        if let Some(since) = self.since.take_if(|_| self.pending == 0) {
            self.total += since.elapsed();
        }
    }
}
