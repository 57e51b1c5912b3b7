//! Starting an MCP server at a person's word, and pinning its tools from a command line.

use vouchsafe_broker::{Grantor, Refusal};
use vouchsafe_common::cancel::Cancel;

use super::actor::Actor;
use super::survey::loaded;
use super::{Event, Launch, SessionError, Sink};
use crate::config::{SessionKind, UsageError};
use crate::history::{Logged, TurnEnd};
use crate::mcp_client::Catalog;
use crate::mcp_client::oauth::LoginOptions;
use crate::views::Listing;

/// What to do with the tools that a server lists.
pub enum PinWhen {
    Never,
    Always,
    IfDigestIs(String),
}

pub(super) fn refused(refusal: Refusal) -> SessionError {
    match refusal {
        Refusal::Journal(error) => error.into(),
        Refusal::Invalid(why) => UsageError(why).into(),
        other => SessionError::Refused(other.to_string()),
    }
}

impl Actor {
    pub(super) fn start_server(
        &self,
        name: &str,
        afresh: bool,
        cancel: &Cancel,
    ) -> Result<TurnEnd, SessionError> {
        let broker = &self.broker;
        let servers = &self.extensions.servers;
        self.extensions.refresh(broker)?;
        let started = match afresh {
            true => servers.retest(broker, name, cancel),
            false => servers.start(broker, name, cancel),
        };
        broker.log().commit()?;
        started.map_err(refused)?;
        (self.sink)(Event::Retested(format!("The MCP server {name} is running.")));
        Ok(TurnEnd::Finished)
    }
}

/// Starts the server in a session of its own.
#[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
pub fn inspect_server(
    launch: &Launch,
    name: &str,
    when: &PinWhen,
    login: Option<LoginOptions>,
    sink: &Sink,
) -> Result<Listing, SessionError> {
    let (broker, _courier) = launch.open(SessionKind::Run, None, sink)?;
    let pin = |catalog: &Catalog| match when {
        PinWhen::Never => None,
        PinWhen::IfDigestIs(digest) if !digest.eq_ignore_ascii_case(&catalog.digest()) => None,
        PinWhen::Always | PinWhen::IfDigestIs(_) => Some(broker.consent(&Grantor::flag("mcp pin"))),
    };
    let listed = loaded(launch, &broker).and_then(|it| {
        let login = login.map(|options| it.servers.prepare_login(&broker, name, options));
        login.transpose().map_err(refused)?;
        it.servers.inspect(&broker, name, &Cancel::new()?, pin).map_err(refused)
    });
    broker.close()?;
    let (server, catalog) = listed?;
    let digest = catalog.digest();
    match when {
        PinWhen::IfDigestIs(wanted) if !wanted.eq_ignore_ascii_case(&digest) => {
            Err(SessionError::Refused(format!(
                "not pinned: its tools have the digest {digest}; `vouchsafe mcp tools {}` shows them",
                server.name
            )))
        }
        _ => Ok(Listing { server, digest, catalog }),
    }
}
