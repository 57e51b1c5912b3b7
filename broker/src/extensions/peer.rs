//! An extension that answers calls: its program's pipes, or a route to where it runs. What is said
//! on them is left to the caller.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{PipeReader, PipeWriter};

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value, json};
use vouchsafe_common::text::clip;
use vouchsafe_policy::{Action, Authority, Host, NetFacts, Subject, Taint, Trust, TrustRule};

use super::process::{Admitted, EXTENSION_TOOL, summary};
use super::run::{ProcessHandle, Resident};
use crate::clock::now;
use crate::egress::Route;
use crate::gate::call::Call;
use crate::gate::permit::Permit;
use crate::labelled::Labelled;
use crate::network::fetch::target;
use crate::network::hosts::Hosts;
use crate::person::question::Detail;
use crate::record::{Label, connection_operation};
use crate::refusal::Refusal;
use crate::state::Broker;

/// Dropping it stops the extension's program.
pub struct Peer {
    name: String,
    way: Way,
}

/// A checked way to an extension that runs elsewhere.
pub struct Remote {
    pub url: Url,
    pub route: Route,
    pub headers: HashMap<HeaderName, HeaderValue>,
}

impl Peer {
    pub fn program(&self) -> Option<&ProcessHandle> {
        match &self.way {
            Way::Program(handle) => Some(handle),
            Way::Route(..) => None,
        }
    }
}

enum Way {
    Program(ProcessHandle),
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
    /// The value of a variable that a definition names. It is masked from now on.
    pub fn declared_variable(&self, name: &str) -> Option<String> {
        self.masker.add_variable(name);
        self.env.text(name)
    }
}

impl Permit<Admitted<'_>> {
    /// Starts its program, and gives its standard input and output.
    pub fn serve(self, name: &str) -> Result<(Peer, PipeWriter, PipeReader), Refusal> {
        let Resident { stdin, stdout, handle } = self.start()?;
        Ok((Peer { name: name.to_owned(), way: Way::Program(handle) }, stdin, stdout))
    }

    /// Has `open` connect to an extension that runs elsewhere, at a host that is declared for it.
    /// It can ask for routes to the other declared hosts, as a login needs. The outcome says
    /// whether the extension `answers`.
    pub fn dial<T>(
        self,
        url: &str,
        headers: &BTreeMap<String, String>,
        open: impl FnOnce(Remote, &dyn Fn(&str) -> Result<Route, Refusal>) -> Result<T, Refusal>,
        answers: impl FnOnce(&T) -> bool,
    ) -> Result<(Peer, T), Refusal> {
        let Admitted { caller, cancel, name, task } = self.redeem();
        let broker = caller.broker;
        broker.commands.retire(&task.control, None);
        let declared = caller.process.iter().flat_map(|it| it.facts.hosts()).collect();
        let mut call = broker.call(caller.operation.clone(), EXTENSION_TOOL, name.clone(), cancel);
        let hosts = Hosts::new(caller, cancel.clone(), 1);
        let reached = RefCell::new(BTreeSet::new());
        let route_to = |url: &str| {
            let (_, host) = target(None, url).map_err(failed)?;
            let route = hosts.route(&host, &format!("the MCP server {name}"), None)?;
            reached.borrow_mut().insert(host);
            Ok(route)
        };
        let open = || {
            let (url, _) = target(None, url).map_err(failed)?;
            let headers = broker.header_map(&url, headers)?;
            let route = route_to(url.as_str())?;
            let remote = Remote { url, route: route.clone(), headers };
            Ok::<_, Refusal>((open(remote, &route_to)?, route))
        };
        let opened = open();
        let greeted = opened.as_ref().is_ok_and(|(connection, _)| answers(connection));
        let said = if greeted { Ok("Connected.".into()) } else { Err("Not connected.".into()) };
        let mut outcome = Labelled::own(said);
        if let Ok((_, Route { host, .. })) = &opened {
            call.summary = summary(&name, &host.to_string());
        }
        outcome.evidence.facts.hosts.extend(reached.take());
        outcome.evidence.facts.process = Some(name.clone());
        call.finish(Ok(outcome))?;
        let (connection, route) = opened?;
        Ok((Peer { name, way: Way::Route(route.into(), declared) }, connection))
    }
}

impl Broker {
    fn header_map(
        &self,
        url: &Url,
        headers: &BTreeMap<String, String>,
    ) -> Result<HashMap<HeaderName, HeaderValue>, Refusal> {
        let mut sent = headers.values().map(String::as_str).chain([url.as_str()]);
        if sent.any(|it| self.masker.shows_provider_key(it.as_bytes())) {
            return Err(failed("Its definition holds a provider's key, which no extension gets."));
        }
        let header = |(name, value): (&String, &String)| {
            let token = value.rsplit(' ').next().unwrap_or_default();
            self.masker.add_if_secret(name, token.as_bytes());
            let header = name.parse().ok().zip(value.parse().ok());
            header.ok_or_else(|| failed(format!("`{}` is not a valid header.", clip(name, 64))))
        };
        headers.iter().map(header).collect()
    }
}

impl<'a> Call<'a> {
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
        let host = &route.host;
        let declared = Some(declared.to_vec());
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
    /// `send` gets the tool and its arguments, as they were judged.
    pub fn deliver<T, E>(
        self,
        to: &Peer,
        subject: &Subject,
        send: impl FnOnce(&str, Map<String, Value>) -> Result<T, E>,
    ) -> Result<Result<Labelled<T>, E>, Refusal> {
        let ToolUse { call, server, tool, arguments } = self.redeem();
        if to.name != server {
            return Err(failed("That is another server."));
        }
        if let Way::Route(route, declared) = &to.way {
            call.reach_again(route, declared)?;
        }
        let source = Taint::Subject(Subject::Extension(server));
        Ok(send(&tool, arguments).map(|answer| {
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
            answer.label.origin = source.to_string();
            answer
        }))
    }
}

/// Whether the source is a place that only a server's grant opens, such as the folder of its code,
/// and that no rule distrusts. What comes from there is as trusted as the server.
fn is_servers_own(authority: &Authority, source: &Taint) -> bool {
    let Some(place) = source.path() else { return false };
    let distrusts = |rule: &TrustRule| {
        rule.trust == Trust::Untrusted && rule.subject.path().is_some_and(|it| it.overlaps(place))
    };
    !authority.trust_rules().any(distrusts)
        && !authority.reach(now()).iter().any(|it| it.path.overlaps(place))
}
