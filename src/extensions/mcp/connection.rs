//! A connection to an MCP server, over the pipes or the route that the broker gave.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::AUTHORIZATION;
use vouchsafe_broker::egress::Route;
use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::{
    Admitted, Broker, Consent, Detail, ExtensionProcess, Labelled, Peer, Permit, ProcessHandle,
    Refusal, Remote,
};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{count, unified_diff};
use vouchsafe_policy::Authority;

use super::definition::Definition;
use super::login::Login;
use crate::config::{Pin, PinFile};
use crate::extensions::admission::admit;
use crate::history::Logged;
use crate::mcp_client::{Catalog, McpClient, Patience, Silence, ToolFilter, Wire};

const PIN_TOOL: &str = "mcp_pin";

/// Dropping it stops the server.
pub struct Connection {
    pub(super) client: McpClient,
    pub(super) peer: Peer,
    /// It sends the token of a stored login.
    pub(super) has_login: bool,
}

fn failed(why: impl std::fmt::Display) -> Refusal {
    Refusal::Failed(why.to_string())
}

/// What starting a server takes of the broker. It asks and cannot grant.
#[derive(Clone, Copy)]
pub struct Hosting<'a> {
    pub broker: &'a Broker,
    pub cancel: &'a Cancel,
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
        self.broker.masker().mask_text(text, Audience::Record)
    }

    pub fn admit(&self, process: &ExtensionProcess) -> Result<Permit<Admitted<'a>>, Refusal> {
        admit(self.broker, process, self.cancel)
    }

    /// Shows a person the list, or how it differs from the one `before`, and keeps it on a yes.
    pub fn pin(
        &self,
        server: &Definition,
        (pin, before): (&Pin, Option<&Pin>),
        file: &PinFile,
        consent: Option<Consent>,
    ) -> Result<(), Refusal> {
        let Self { broker, cancel } = *self;
        let name = &server.name;
        // The definition changed, and what the model would read did not.
        let gains_resources = |it: &Pin| pin.catalog.has_resources && !it.catalog.has_resources;
        if before.is_some_and(|it| it.digest == pin.digest && !gains_resources(it)) {
            broker.inherit_tools(&server.definition_dir.origin, name, &pin.digest)?;
            return file.store(pin).map_err(failed);
        }
        let call = broker.call(broker.next_process_operation(), PIN_TOOL, name.clone(), cancel);
        let text = pin.catalog.to_string();
        let detail = match before {
            Some(before) => Detail::Diff(unified_diff(&before.catalog.to_string(), &text)),
            None => Detail::Text(text),
        };
        call.approve_tools(name, &pin.digest, detail, consent)?;
        let stored = file.store(pin).map_err(|error| error.to_string());
        let said =
            stored.clone().map(|()| format!("Pinned {}.", count(pin.catalog.tools.len(), "tool")));
        call.finish(Ok(Labelled::own(said)))?;
        stored.map_err(failed)
    }
}

impl Connection {
    /// Starts its program, to speak MCP on its standard input and output.
    pub fn start(permit: Permit<Admitted<'_>>, server: &Definition) -> Result<Self, Refusal> {
        let (peer, stdin, stdout) = permit.serve(&server.name)?;
        let wire = Wire::Pipes { input: stdin.into(), output: stdout.into() };
        let client = McpClient::open(wire, server.filter.clone());
        Ok(Self { client: client.map_err(failed)?, peer, has_login: false })
    }

    pub(super) fn dial(
        permit: Permit<Admitted<'_>>,
        url: &str,
        headers: &BTreeMap<String, String>,
        filter: &ToolFilter,
        login: &Login<'_>,
        patience: Patience<'_>,
    ) -> Result<Self, Refusal> {
        let mut has_login = false;
        let open = |remote, route_to: &dyn Fn(&str) -> Result<Route, Refusal>| {
            let Remote { url, route, mut headers } = remote;
            if let Some(value) = login.header(&url, route_to).map_err(failed)? {
                has_login = true;
                headers.insert(AUTHORIZATION, value);
            }
            let wire = Wire::Http { url, route: Box::new(route), headers };
            McpClient::open(wire, filter.clone()).map_err(failed)
        };
        let (peer, client) =
            permit.dial(url, headers, open, |client| client.catalog(patience).is_ok())?;
        Ok(Self { client, peer, has_login })
    }

    pub fn catalog(&self, patience: Patience<'_>) -> Result<Arc<Catalog>, Silence> {
        self.client.catalog(patience)
    }

    pub fn latest(&self) -> Option<Arc<Catalog>> {
        self.client.latest()
    }

    pub fn fault(&self) -> Option<&str> {
        self.client.fault()
    }

    pub fn program(&self) -> Option<&ProcessHandle> {
        self.peer.program()
    }

    /// Closes its input, which asks a program to end.
    pub fn hang_up(&self, why: &str) {
        self.client.close(why);
    }

    /// Waits until its program has ended, or until `deadline`.
    pub fn await_end(&self, deadline: Instant) {
        while self.program().is_some_and(|it| it.ended().is_none()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn close(&self, why: &str) {
        self.client.close(why);
        self.program().inspect(|it| it.stop(why));
    }
}
