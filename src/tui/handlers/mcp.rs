//! `/mcp` and `/confirms`.

use vouchsafe_broker::{Grant, Grantor, Lifetime};
use vouchsafe_common::text::{clip, count};
use vouchsafe_policy::{Trust, TrustRule};

use super::words::keep_flag;
use super::{App, Done, first_word, refuse, usage};
use crate::commands::Command;
use crate::extensions::mcp::{ServerOrder, State};
use crate::session::{Request, Work};
use crate::tui::draw::Role;
use crate::tui::work::Queued;
use crate::views::Servers;

impl App {
    pub(super) fn mcp(&mut self, words: &str, by: Grantor) -> Done {
        let (verb, rest) = first_word(words);
        let (name, lifetime) = keep_flag(rest);
        let mut servers = self.session.extensions()?.servers;
        servers.items.retain(|it| name.is_empty() || it.name.eq_ignore_ascii_case(name));
        if servers.items.is_empty() && !name.is_empty() {
            return Err(refuse(format!(
                "There is no MCP server `{}`. /mcp lists them.",
                clip(name, 64)
            )));
        }
        let order =
            |order| Request::Server { name: (!name.is_empty()).then(|| name.to_string()), order };
        match (verb.as_str(), &servers.items[..]) {
            ("trust" | "untrust", [server]) => {
                let trust = if verb == "trust" { Trust::Trusted } else { Trust::Untrusted };
                let rule = TrustRule { subject: server.trust_subject.clone(), trust };
                self.send(Request::Grant { grants: vec![Grant::Trust(rule)], by, lifetime });
            }
            _ if lifetime == Lifetime::Workspace => return Err(usage(Command::Mcp)),
            ("" | "status", _) | ("start" | "restart" | "stop", []) => {
                self.show(&Servers(servers))?
            }
            ("start" | "restart", all) => {
                let wanted =
                    all.iter().filter(|it| !name.is_empty() || it.state != State::Disabled);
                for server in wanted {
                    let work =
                        Work::StartServer { name: server.name.clone(), afresh: verb == "restart" };
                    self.queue
                        .push_back(Queued::command(&format!("/mcp {verb} {}", server.name), work));
                }
            }
            ("stop", all) => {
                self.send(order(ServerOrder::Stop));
                let stopped = format!("Stopped {} until /mcp restart.", count(all.len(), "server"));
                self.feed.note(Role::Good, &stopped);
            }
            ("cancel", all) => {
                self.send(order(ServerOrder::Cancel));
                let calls = count(all.iter().map(|it| it.calls_in_flight).sum(), "call");
                self.feed.note(Role::Good, &format!("Cancelled {calls}."));
            }
            _ => return Err(usage(Command::Mcp)),
        }
        Ok(())
    }

    pub(super) fn confirms(&mut self, words: &str, by: Grantor) -> Done {
        let authority = &self.state.authority;
        let tools = authority.assisted_tools.iter().map(|it| (it, "writes within reach unasked"));
        let servers =
            authority.allowed_extensions.iter().map(|it| (it, "every call to it is allowed"));
        let prefixes =
            authority.allowed_prefixes.iter().map(|it| (it, "such commands run unasked"));
        let (verb, name) = first_word(words);
        let named = tools
            .chain(servers)
            .chain(prefixes)
            .filter(|(it, _)| name.is_empty() || it.eq_ignore_ascii_case(name));
        let (grants, lines): (Vec<_>, _) =
            named.map(|(it, what)| (Grant::Confirm(it.clone()), format!("{it}: {what}"))).unzip();
        match verb.as_str() {
            "reset" if !grants.is_empty() => {
                self.send(Request::Grant { grants, by, lifetime: Lifetime::Session });
                Ok(())
            }
            "reset" if !name.is_empty() => {
                Err(refuse(format!("/confirms does not list `{}`.", clip(name, 64))))
            }
            "" | "reset" => {
                self.list(lines, "No question has been answered with t or p in this session.")
            }
            _ => Err(usage(Command::Confirms)),
        }
    }
}
