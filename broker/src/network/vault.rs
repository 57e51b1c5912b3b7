//! A command's network, as the proxy and the desk need it for credentials.

use std::net::TcpStream;

use vouchsafe_common::sync::lock;
use vouchsafe_policy::{Host, Trust, Verdict};

use super::command::Network;
use super::desk;
use super::lending::Lender;
use crate::clock::now;
use crate::egress::{Certificates, Gate, Loan, Names, NoConnection, Router, Vault, Want};
use crate::refusal::Refusal;
use crate::state::Broker;

impl Broker {
    /// Those that a grant names count too, so that git's first request to one is already read.
    pub(crate) fn hosts_with_credentials(&self) -> Vec<Host> {
        let mut hosts = self.credentials.hosts();
        let log = self.log();
        let granted = log.state().authority.granted_credentials(now());
        hosts.extend(granted.filter_map(|it| self.credentials.host_of(&it.name)));
        hosts
    }

    pub(crate) fn host_with_credential(&self, host: &Host) -> Option<Host> {
        self.hosts_with_credentials().into_iter().find(|it| it.covers(host))
    }
}

impl Network<'_> {
    fn lender(&self) -> Lender<'_> {
        Lender { hosts: &self.hosts, line: &self.line, answers: &self.answers }
    }

    /// Words a refusal for the client, and notes it for the command's result.
    fn explain(&self, start: &str, refusal: Refusal) -> String {
        lock(&self.control.rules).extend(refusal.rule());
        let why = match refusal {
            Refusal::Cancelled => format!("{start}The question was withdrawn."),
            refusal => format!("{start}{refusal}"),
        };
        self.note(why.clone());
        why
    }
}

impl Vault for Network<'_> {
    fn has_password(&self, password: &str) -> bool {
        self.password.is(password)
    }

    fn names(&self) -> &Names {
        &self.hosts.caller.network().names
    }

    fn router(&self) -> Router {
        Router::new(&self.hosts.caller.broker.env)
    }

    fn host_with_credential(&self, host: &Host) -> Option<Host> {
        self.authorities.as_ref().and_then(|_| self.hosts.caller.broker.host_with_credential(host))
    }

    fn certificates(&self) -> Option<&Certificates> {
        self.authorities.as_ref().map(|it| &it.certificates)
    }

    fn screen(&self, host: &Host) -> Result<(), NoConnection> {
        match self.hosts.decide(host, None).verdict {
            // This records the denial and words it.
            Verdict::Deny => self.admit(host).map(drop),
            Verdict::Ask | Verdict::Allow => Ok(()),
        }
    }

    fn lend(&self, want: &Want) -> Result<Loan, NoConnection> {
        let host = &want.host;
        let refuse = |why| {
            NoConnection::Refused(self.explain(&format!("A request to {host} was refused. "), why))
        };
        if self.hosts.caller.process.is_some() {
            return Err(refuse(Refusal::denied(
                "An extension gets none of the person's credentials.",
            )));
        }
        self.screen(host)?;
        let note = |why| {
            drop(self.explain(&format!("Requests to {host} go without its credential. "), why))
        };
        self.lender().lend(want, &note).map_err(refuse)
    }

    fn note_rejected(&self, stand_in: &str) {
        let known = &self.hosts.caller.broker.credentials;
        let defined = known.get(stand_in).and_then(|it| known.defined_value_for(&it.host?));
        lock(&known.fetched).remove(defined.as_ref().map_or(stand_in, |it| &it.stand_in));
    }

    fn attend_desk(&self, client: TcpStream) {
        let reached = |host: &Host| {
            self.reached(host);
            if self.hosts.authority(|it| it.stated_trust(host)) == Some(Trust::Untrusted) {
                self.draw_on(host);
            }
        };
        desk::attend(&self.lender(), &client, &reached, &|why| self.explain("", why));
    }
}
