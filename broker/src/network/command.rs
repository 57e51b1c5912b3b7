//! A command's network: its proxy and the granted ports, from before it starts until it has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{io, thread};

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{Decision, Host, Scope, Source, Subject, Taint, Verdict};
use vouchsafe_sandbox::{Diversion, Plan, Tier};

use super::hosts::{Caller, Hosts};
use super::lending::Answers;
use crate::clock::now;
use crate::egress::{
    Door, Gate, JAVA_OPTIONS, NoConnection, Password, Route, Vault, Way, add_to, point_at_proxy,
    serve,
};
use crate::refusal::Refusal;
use crate::running::control::Control;
use crate::running::loopback::Loopback;
use crate::setup::Authorities;

const MAX_NOTES: usize = 8;

/// What became of a command's use of the network.
#[derive(Default)]
pub(crate) struct Traffic {
    pub reached: BTreeSet<Host>,
    /// Each refusal with its rule and remedy, and each failure.
    pub notes: Vec<String>,
}

pub(crate) struct Network<'a> {
    pub(super) hosts: Hosts<'a>,
    pub(super) control: &'a Control,
    pub(super) line: String,
    pub(super) password: Password,
    /// Present if the command trusts the session's own authority.
    pub(super) authorities: Option<Arc<Authorities>>,
    pub(super) answers: Mutex<Answers>,
    /// Whether commands have a loopback of their own.
    isolated: bool,
    shows_secret: bool,
    /// Whether any client was recognised, once one has called.
    recognised: Mutex<Option<bool>>,
    proxy: Mutex<Option<Door>>,
    proxy_port: u16,
    /// The granted ports, or why each cannot be opened.
    doors: Mutex<BTreeMap<Way, io::Result<Arc<Door>>>>,
    reached: Mutex<BTreeSet<Host>>,
}

impl<'a> Network<'a> {
    /// Opens the ports, and tells the plan about them.
    pub fn open(
        caller: Caller<'a>,
        control: &'a Control,
        line: &str,
        shows_secret: bool,
        authorities: Option<Arc<Authorities>>,
        plan: &mut Plan,
    ) -> io::Result<Self> {
        let password = Password::new()?;
        // First, because the first socket settles which tier is in force.
        let inside = |v6| caller.sandbox().tcp_socket(v6).map_err(io::Error::other);
        let proxy = Door::open(Way::Proxy, inside)?;
        point_at_proxy(&mut plan.env, proxy.port, &password);
        plan.ports.push(proxy.port);
        let tier = caller.sandbox().observed().tier;
        let isolated = tier == Tier::Full;
        // Java asks the list of users for the home. The `landlock` tier tells it of its own.
        let home = caller.broker.ground.home.as_str();
        if isolated && !home.contains(char::is_whitespace) {
            JAVA_OPTIONS
                .into_iter()
                .for_each(|it| add_to(&mut plan.env, it, &format!("-Duser.home={home}")));
        }
        if let Some(authorities) = &authorities {
            authorities.add_to(plan, tier, caller.broker.credentials.has_definitions());
        }
        let hosts = Hosts::new(caller, Cancel::new()?, 1);
        let shared = hosts.caller.network();
        lock(&shared.proxies).insert(proxy.port);
        shared.with_secret.fetch_add(shows_secret.into(), SeqCst);
        shared.started.fetch_add(1, SeqCst);
        shared.running.fetch_add(1, SeqCst);
        let network = Self {
            hosts,
            control,
            line: line.to_owned(),
            password,
            authorities,
            answers: Mutex::default(),
            isolated,
            shows_secret,
            proxy_port: proxy.port,
            proxy: Mutex::new(Some(proxy)),
            recognised: Mutex::default(),
            doors: Mutex::default(),
            reached: Mutex::default(),
        };
        plan.diversion = Some(Diversion {
            proxy_port: network.proxy_port,
            password: network.password.as_str().to_owned(),
            local_ports: network.local_ports_with_credentials(),
        });
        if network.isolated {
            network.doors();
        } else {
            plan.ports.extend(network.ways().into_iter().filter_map(|way| network.direct(way)));
        }
        Ok(network)
    }

    /// Serves the command for as long as `run` lasts. `run` is given a clock of the time that the
    /// command has spent waiting for a person.
    pub fn during<T>(self, run: impl FnOnce(&dyn Fn() -> Duration) -> T) -> (T, Traffic) {
        struct Ending<'a>(&'a Cancel);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }
        let ended = &self.hosts.ended;
        let proxy = lock(&self.proxy).take();
        let failed = |error| self.note(format!("The command's proxy did not start: {error}."));
        let result = thread::scope(|scope| {
            let _even_on_a_panic = Ending(ended);
            let serving = || proxy.map(|it| serve(it, &self, ended).map_err(failed));
            let _ = thread::Builder::new().spawn_scoped(scope, serving).map_err(failed);
            run(&|| self.hosts.waited())
        });
        for (way, door) in lock(&self.doors).iter() {
            match (way, door) {
                (Way::In(port), Err(why)) => {
                    self.note(format!("Cannot open listen:{port}: {why}."))
                }
                // A machine need not have IPv6.
                (Way::Out(at), Err(why)) if at.is_ipv4() => {
                    self.note(format!("Cannot forward localhost:{}: {why}.", at.port()));
                }
                _ => {}
            }
        }
        if *lock(&self.recognised) == Some(false) {
            self.note("A client did not send the proxy the password in $HTTPS_PROXY.".to_owned());
        }
        let reached = std::mem::take(&mut *lock(&self.reached));
        (result, Traffic { reached, notes: lock(&self.control.network_notes).clone() })
    }

    /// Any other port on `localhost` stays the command's own.
    fn local_ports_with_credentials(&self) -> Vec<u16> {
        let hosts =
            self.authorities.as_ref().map(|_| self.hosts.caller.broker.hosts_with_credentials());
        let is_granted = |host: &Host| {
            host.is_localhost() && self.hosts.decide(host, None).verdict != Verdict::Deny
        };
        hosts.into_iter().flatten().filter(is_granted).filter_map(|it| it.port()).collect()
    }

    /// What the command prints and writes from now on may draw on this untrusted host.
    pub(super) fn draw_on(&self, host: &Host) {
        lock(&self.control.sources).insert(Taint::Subject(Subject::Host(host.clone())));
        self.control.reconsider();
    }

    /// The ports that grants open now.
    fn ways(&self) -> BTreeSet<Way> {
        let (outward, inward): (Vec<_>, Vec<_>) = self.hosts.authority(|authority| {
            let authority = self.control.authority(authority);
            let outward = authority.granted_hosts(now()).filter(|host| host.is_localhost());
            let inward = authority.active_expansions(now()).filter_map(|it| match it.scope {
                Scope::Listen(port) => Some(port),
                _ => None,
            });
            (outward.filter_map(Host::port).collect(), inward.collect())
        });
        self.control.has_had_a_port.fetch_or(!inward.is_empty(), SeqCst);
        let forbidden = |port: u16| {
            let decision = self.hosts.decide(&Host::localhost(port), None);
            decision.verdict == Verdict::Deny && matches!(decision.source, Source::Policy { .. })
        };
        let inward = inward.into_iter().filter(|port| !forbidden(*port)).map(Way::In);
        let loopback = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
        let outward = outward.into_iter().flat_map(|port| loopback.map(|it| (it, port)));
        outward.map(|at| Way::Out(SocketAddr::from(at))).chain(inward).collect()
    }

    /// Where the command shares the machine's loopback nothing stands between it and a port, so
    /// it gets only those that need no question.
    fn direct(&self, way: Way) -> Option<u16> {
        match way {
            Way::Out(at) => {
                let host = Host::localhost(at.port());
                let Decision { verdict, rule, .. } = self.hosts.decide(&host, None);
                if verdict != Verdict::Allow {
                    lock(&self.control.rules).extend(rule.built_in());
                    self.note(format!("Rule `{rule}` kept {host} from this command."));
                }
                (verdict == Verdict::Allow).then_some(at.port())
            }
            Way::In(port) => Some(port),
            Way::Proxy => None,
        }
    }

    fn shared(&self) -> &Loopback {
        self.hosts.caller.network()
    }

    fn open_door(&self, way: Way) -> io::Result<Arc<Door>> {
        let mut shared = lock(&self.shared().doors);
        if let Some(door) = shared.get(&way).and_then(Weak::upgrade) {
            return Ok(door);
        }
        let door = Arc::new(Door::open(way, |v6| self.socket_inside(v6))?);
        shared.insert(way, Arc::downgrade(&door));
        Ok(door)
    }
}

impl Drop for Network<'_> {
    fn drop(&mut self) {
        self.shared().with_secret.fetch_sub(self.shows_secret.into(), SeqCst);
        lock(&self.shared().proxies).remove(&self.proxy_port);
        self.shared().running.fetch_sub(1, SeqCst);
    }
}

impl Gate for Network<'_> {
    fn admit(&self, host: &Host) -> Result<Route, NoConnection> {
        self.hosts.route(host, &self.line, None).map_err(|refusal| {
            lock(&self.control.rules).extend(refusal.rule());
            let why = match refusal {
                Refusal::Failed(why) => why,
                Refusal::Cancelled => format!("The question about {host} was withdrawn."),
                refusal => format!("No connection to {host}. {refusal}"),
            };
            self.note(why.clone());
            NoConnection::Refused(why)
        })
    }

    fn holds(&self, route: &Route) -> bool {
        let holds = self.hosts.holds(route);
        if !holds {
            self.note(format!("A connection to {} was closed: its grant ended.", route.host));
        }
        holds
    }

    fn reached(&self, host: &Host) {
        lock(&self.reached).insert(host.clone());
        if self.hosts.unnamed().contains(host) {
            self.draw_on(host);
        }
    }

    fn note(&self, text: String) {
        let mut notes = lock(&self.control.network_notes);
        match notes.len() {
            _ if notes.contains(&text) => {}
            ..MAX_NOTES => notes.push(text),
            MAX_NOTES => notes.push("More connections failed or were refused.".to_owned()),
            _ => {}
        }
    }

    fn doors(&self) -> Vec<Arc<Door>> {
        let ways = if self.isolated { self.ways() } else { BTreeSet::new() };
        let looped = |port| ways.iter().any(|it| matches!(it, Way::Out(at) if at.port() == port));
        let open = |way: &Way| match way {
            Way::In(port) if looped(*port) => {
                Err(io::Error::other(format!("net:localhost:{port} would lead it back to itself")))
            }
            _ => self.open_door(*way),
        };
        let mut doors = lock(&self.doors);
        *doors = ways.iter().map(|way| (*way, open(way))).collect();
        doors.values().flatten().cloned().collect()
    }

    /// This is asked only of a client that the command's supervisor has not spoken for.
    fn recognises(&self, authorization: Option<&[u8]>) -> bool {
        let known = authorization.is_some_and(|shown| self.password.matches(shown));
        // Many clients try without a password first, which is no failure.
        *lock(&self.recognised).get_or_insert(known) |= known;
        known
    }

    fn socket_inside(&self, v6: bool) -> io::Result<OwnedFd> {
        self.hosts.caller.sandbox().tcp_socket(v6).map_err(io::Error::other)
    }

    fn vault(&self) -> Option<&dyn Vault> {
        Some(self)
    }
}
