//! MCP servers: connecting to one, pinning what it tells the model, and calling its tools.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value, json};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{clip, count, unified_diff};
use vouchsafe_policy::{Action, Authority, Host, NetFacts, Subject, Trust, TrustRule};

use super::gate::Showing;
use super::guest::{GUEST_TOOL, summary};
use super::net::Hosts;
use super::{
    Admitted, Broker, Call, Detail, Grant, Grantor, Guest, GuestHandle, Labelled, Lifetime, Permit,
    Refusal, Resident, Url, net_fetch, now,
};
use crate::config::{Pin, PinFile};
use crate::egress::Route;
use crate::history::{Approval, Label, connection_operation};
use crate::link::{Catalog, Link, Patience, Silence, Wire};
use crate::redact::Audience;

/// The tool that the records of every call to a server name.
pub const SERVER_TOOL: &str = "mcp";
const PIN_TOOL: &str = "mcp_pin";

/// What starting a server takes of the broker. Like a [`Call`], it asks and cannot grant.
#[derive(Clone, Copy)]
pub struct Hosting<'a> {
    broker: &'a Broker,
    pub cancel: &'a Cancel,
}

/// Dropping it stops the server. Only a permit sends it a call.
pub struct Connection {
    name: String,
    link: Link,
    way: Way,
}

enum Way {
    Program(GuestHandle),
    /// With the hosts that are declared for it.
    Route(Box<Route>, Vec<Host>),
}

pub struct ToolUse<'c, 'a> {
    call: &'c Call<'a>,
    server: String,
    tool: String,
    arguments: Map<String, Value>,
}

fn failed(why: impl std::fmt::Display) -> Refusal {
    Refusal::Failed(why.to_string())
}

impl Broker {
    pub fn hosting<'a>(&'a self, cancel: &'a Cancel) -> Hosting<'a> {
        Hosting { broker: self, cancel }
    }

    /// The value of a variable that a definition names. It is masked from now on.
    pub(crate) fn declared_variable(&self, name: &str) -> Option<String> {
        self.masker.add_variable(name);
        self.env.text(name)
    }

    /// Records that a list which a person pinned earlier is about to reach the model.
    pub(crate) fn inherit_pin(&self, server: &str, pin: &Pin) -> Result<(), Refusal> {
        self.note_tools(server, pin, &Grantor::kept())
    }

    fn note_tools(&self, server: &str, pin: &Pin, by: &Grantor) -> Result<(), Refusal> {
        let (name, digest) = (format!("tools/{server}"), pin.digest.clone());
        if self.log().state().approval(&name).is_some_and(|it| it.digest == digest) {
            return Ok(());
        }
        let approval = Approval { name, digest, parts: BTreeMap::new() };
        Ok(self.grant(Grant::Approve(approval), by, Lifetime::Session)?)
    }
}

impl<'a> Hosting<'a> {
    pub fn authority<T>(&self, read: impl FnOnce(&Authority) -> T) -> T {
        read(&self.broker.log().state().authority)
    }

    /// How many prompts there have been.
    pub fn round(&self) -> u64 {
        self.broker.log().state().totals.rounds
    }

    pub fn masked(&self, text: String) -> String {
        self.broker.masker.mask_text(text, Audience::Record)
    }

    pub fn admit(&self, guest: &Guest) -> Result<Permit<Admitted<'a>>, Refusal> {
        self.broker.guest(guest, self.cancel)
    }

    /// Shows a person the list, or how it differs from the one `before`, and keeps it on a yes.
    /// `launch` is a command line that asked for this very thing.
    pub fn pin(
        &self,
        server: &str,
        (pin, before): (&Pin, Option<&Pin>),
        file: &PinFile,
        launch: Option<Grantor>,
    ) -> Result<(), Refusal> {
        let Self { broker, cancel } = *self;
        // The definition changed, and what the model would read did not.
        if before.is_some_and(|it| it.digest == pin.digest) {
            broker.inherit_pin(server, pin)?;
            return file.store(pin).map_err(failed);
        }
        let operation = broker.next_guest_operation();
        let call = broker.call(operation, PIN_TOOL, server.to_owned(), cancel);
        call.launch.set(launch);
        let text = pin.catalog.to_string();
        let showing = |(): &()| Showing {
            detail: match before {
                Some(before) => Detail::Diff(unified_diff(&before.catalog.to_string(), &text)),
                None => Detail::Text(text.clone()),
            },
            notes: vec![format!("Its digest is {}.", pin.digest)],
            ..Showing::default()
        };
        let action = Action::Catalog { name: server.to_owned() };
        let yes = call.authorize(action, (), showing, |(), _, it| it.approver().cloned())?;
        let who = yes.redeem().ok_or(Refusal::Cancelled)?;
        broker.note_tools(server, pin, &Grantor(who))?;
        broker.log().commit()?;
        let stored = file.store(pin).map_err(|error| error.to_string());
        let said =
            stored.clone().map(|()| format!("Pinned {}.", count(pin.catalog.tools.len(), "tool")));
        call.finish(Ok(Labelled::own(said)))?;
        stored.map_err(failed)
    }
}

impl Permit<Admitted<'_>> {
    /// Starts its program, to speak MCP on its standard input and output.
    pub fn serve(self, name: &str) -> Result<Connection, Refusal> {
        let Resident { stdin, stdout, handle } = self.start()?;
        let wire = Wire::Pipes { input: stdin.into(), output: stdout.into() };
        let link = Link::open(wire).map_err(failed)?;
        Ok(Connection { name: name.to_owned(), link, way: Way::Program(handle) })
    }

    /// Connects to a server that runs elsewhere, at a host that is declared for it.
    pub fn dial(
        self,
        url: &str,
        headers: &BTreeMap<String, String>,
        patience: Patience<'_>,
    ) -> Result<Connection, Refusal> {
        let Admitted { caller, cancel, name, task } = self.redeem();
        let broker = caller.broker;
        broker.retire(&task.control, None);
        let declared = caller.guest.iter().flat_map(|it| it.facts.hosts()).collect();
        let mut call = broker.call(caller.operation.clone(), GUEST_TOOL, name.clone(), cancel);
        let open = || {
            let (url, host) = net_fetch::target(None, url).map_err(failed)?;
            let headers = broker.header_map(&url, headers).map_err(failed)?;
            let route = Hosts::new(caller, cancel.clone(), 1)
                .route(&host, &format!("the MCP server {name}"))?;
            let wire = Wire::Http { url, route: Box::new(route.clone()), headers };
            Ok::<_, Refusal>((Link::open(wire).map_err(failed)?, route))
        };
        let opened = open();
        let greeted = opened.as_ref().is_ok_and(|(link, _)| link.catalog(patience).is_ok());
        let said = if greeted { Ok("Connected.".into()) } else { Err("Not connected.".into()) };
        let mut outcome = Labelled::own(said);
        if let Ok((_, Route { host, .. })) = &opened {
            call.summary = summary(&name, &host.to_string());
            outcome.evidence.facts.hosts.insert(host.clone());
        }
        outcome.evidence.facts.guest = Some(name.clone());
        call.finish(Ok(outcome))?;
        let (link, route) = opened?;
        Ok(Connection { name, link, way: Way::Route(route.into(), declared) })
    }
}

impl Broker {
    fn header_map(
        &self,
        url: &Url,
        headers: &BTreeMap<String, String>,
    ) -> Result<HashMap<HeaderName, HeaderValue>, String> {
        let mut sent = headers.values().map(String::as_str).chain([url.as_str()]);
        if sent.any(|it| self.masker.shows_provider_key(it.as_bytes())) {
            return Err("Its definition holds a provider's key, which no extension gets.".into());
        }
        let header = |(name, value): (&String, &String)| {
            let token = value.rsplit(' ').next().unwrap_or_default();
            self.masker.add_if_secret(name, token.as_bytes());
            let header = name.parse().ok().zip(value.parse().ok());
            header.ok_or_else(|| format!("`{}` is not a valid header.", clip(name, 64)))
        };
        headers.iter().map(header).collect()
    }
}

/// The host of a server's URL, which its definition declares by naming it.
pub fn host_of_server(url: &str) -> Result<Host, String> {
    net_fetch::target(None, url).map(|(_, host)| host)
}

impl Connection {
    pub fn catalog(&self, patience: Patience<'_>) -> Result<Arc<Catalog>, Silence> {
        self.link.catalog(patience)
    }

    pub fn latest(&self) -> Option<Arc<Catalog>> {
        self.link.latest()
    }

    pub fn fault(&self) -> Option<&str> {
        self.link.fault()
    }

    pub fn program(&self) -> Option<&GuestHandle> {
        match &self.way {
            Way::Program(handle) => Some(handle),
            Way::Route(..) => None,
        }
    }

    /// Closes its input, which asks a program to end.
    pub fn hang_up(&self, why: &str) {
        self.link.close(why);
    }

    /// Waits until its program has ended, or until `deadline`.
    pub fn await_end(&self, deadline: Instant) {
        while self.program().is_some_and(|it| it.ended().is_none()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn close(&self, why: &str) {
        self.link.close(why);
        self.program().inspect(|it| it.stop(why));
    }
}

impl<'a> Call<'a> {
    pub fn hosting(&self) -> Hosting<'a> {
        self.broker.hosting(self.cancel)
    }

    /// For a result in vouchsafe's own words.
    pub fn own_words(&self, text: String) -> Labelled<Result<String, String>> {
        Labelled::own(Ok(text))
    }

    pub fn server_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<Permit<ToolUse<'_, 'a>>, Refusal> {
        let held = ToolUse { call: self, server: server.into(), tool: tool.into(), arguments };
        self.permit(Action::Extension { name: server.to_owned() }, held, |it| Detail::Arguments {
            tool: it.tool.clone(),
            json: format!("{:#}", json!(it.arguments)),
        })
    }

    /// A connection that stays open is judged again for each call that it carries.
    fn reach_again(&self, route: &Route, declared: &[Host]) -> Result<(), Refusal> {
        let (host, declared) = (&route.host, Some(declared.to_vec()));
        let by_name = NetFacts { declared, ..NetFacts::by_name(host.clone()) };
        let at = |address: &_| Action::Net(NetFacts { address: Some(*address), ..by_name.clone() });
        let verdict = |it: &Action| self.broker.prospect(it.clone()).verdict;
        let worst = route.addresses.iter().map(at).max_by_key(verdict);
        let operation = connection_operation(&self.operation, 1);
        let call =
            self.broker.call(operation, &self.tool, format!("connects to {host}"), self.cancel);
        let action = worst.unwrap_or(Action::Net(by_name));
        call.permit(action, (), |()| Detail::Purpose(self.summary.clone())).map(drop)
    }
}

impl Permit<ToolUse<'_, '_>> {
    /// The answer is untrusted unless a person trusts `subject`, which stands for the server.
    pub fn deliver(
        self,
        to: &Connection,
        subject: &Subject,
        patience: Patience<'_>,
    ) -> Result<Result<Labelled<Result<Value, String>>, Silence>, Refusal> {
        let ToolUse { call, server, tool, arguments } = self.redeem();
        if to.name != server {
            return Err(failed("That is another server."));
        }
        if let Way::Route(route, declared) = &to.way {
            call.reach_again(route, declared)?;
        }
        let source = Subject::Extension(server).to_string();
        Ok(to.link.call(&tool, arguments, patience).map(|answer| {
            let mut answer = match &to.way {
                Way::Program(handle) => handle.label(answer),
                Way::Route(route, _) => {
                    let mut answer = Labelled::new(answer, Label::default());
                    answer.evidence.facts.hosts.insert(route.host.clone());
                    answer
                }
            };
            let log = call.broker.log();
            let authority = &log.state().authority;
            answer.label.untrusted.retain(|it| !is_servers_own(authority, it));
            match authority.trust_of(subject) {
                Trust::Trusted => answer.label.untrusted.remove(&source),
                Trust::Untrusted => answer.label.untrusted.insert(source.clone()),
            };
            answer.label.origin = source;
            answer
        }))
    }
}

/// Whether the source is a place that only a server's grant opens, such as the folder of its code,
/// and that no rule distrusts. What comes from there is as trusted as the server.
fn is_servers_own(authority: &Authority, source: &str) -> bool {
    let Ok(Subject::Path(place)) = source.parse() else { return false };
    let distrusts = |rule: &TrustRule| {
        rule.trust == Trust::Untrusted && rule.subject.path().is_some_and(|it| it.overlaps(&place))
    };
    !authority.trust_rules().any(distrusts)
        && !authority.reach(now()).iter().any(|it| it.path.overlaps(&place))
}
