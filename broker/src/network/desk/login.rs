//! Answers git, when a host has asked it to log in, with a stand-in. Nothing is read or run until a
//! request that carries it has been permitted.

use bstr::ByteSlice;
use vouchsafe_policy::Host;
use vouchsafe_sandbox::gitfiles::Checkout;

use super::wire::Frame;
use super::{Desk, failed};
use crate::credentials::{Credential, Source};
use crate::egress::{RECHECK, stand_in_for};
use crate::refusal::Refusal;

/// Forges that take a token for a password take this, or any name, beside it.
const USER: &str = "x-access-token";

impl Desk<'_> {
    pub(super) fn login(&self, query: &[u8]) -> Result<u8, Refusal> {
        let query = query.to_str_lossy();
        let field = |name: &str| {
            let value = query.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            // A helper could take what follows a carriage return for another host's name.
            value.filter(|it| !it.contains(char::is_control))
        };
        let port = if field("protocol") == Some("https") { Host::HTTPS_PORT } else { 80 };
        let host =
            field("host").filter(|it| !it.contains('*')).and_then(|it| it.parse::<Host>().ok());
        let host = host.ok_or_else(|| failed("Git named no host"))?.or_at_port(port);
        if field("protocol") != Some("https") && !host.is_localhost() {
            return Err(Refusal::denied(format!("Plain HTTP carries no credential to {host}.")));
        }
        let broker = self.lender.hosts.caller.broker;
        let asked = ["protocol", "host", "path", "username"]
            .map(|name| field(name).map(|it| format!("{name}={it}\n")));
        let asked: String = asked.into_iter().flatten().collect();
        let found = |origin: &str, source| Credential {
            stand_in: stand_in_for(&format!("git {} {asked}", self.root)),
            host: Some(host.clone()),
            origin: origin.to_owned(),
            source,
            header: None,
        };
        let in_settings =
            || self.git.login_for(&host).map(|it| found("git's settings", Source::Known(it)));
        let in_helper = || {
            // An untrusted repository's settings could name a helper.
            let git_dir =
                Checkout::around(&self.root).filter(|_| self.is_trusted).map(|it| it.git_dir);
            let source = Source::GitHelper { query: asked.clone(), git_dir };
            self.git.has_helper().then(|| found("git's credential helper", source))
        };
        let credential =
            broker.credentials.defined_value_for(&host).or_else(in_settings).or_else(in_helper);
        let credential = credential.ok_or_else(|| {
            failed(format!("The person has no credential for {host}: no helper of git's, and no [credentials] table"))
        })?;
        let reply = format!(
            "username={}\npassword={}\n",
            field("username").unwrap_or(USER),
            credential.stand_in
        );
        let was_tunnelled = broker.host_with_credential(&host).is_none();
        if was_tunnelled && host.is_localhost() {
            return Err(Refusal::denied(format!(
                "The narrowest grant is --grant credential:{host}."
            )));
        }
        broker.credentials.add(credential);
        if was_tunnelled {
            // Git would use its tunnel again, which closes by then.
            std::thread::sleep(RECHECK * 3);
        }
        self.reply(&Frame::Output(reply.into())).map(|()| 0)
    }
}
