//! The opening question: whether the workspace is trusted and, in a subdirectory of a checkout,
//! whether to work in all of that instead.

use vouchsafe_broker::{Grantor, Lifetime, Offer};
use vouchsafe_policy::{AbsPath, Trust};

use super::app::App;
use super::ask::{About, Reply, yes_or_no};
use crate::session::{AuthorityFlags, Launch, Request, Resume, trust_answer};

impl App {
    pub fn ask_trust(&mut self) {
        let workspace = &self.launch.workspace;
        let checkout = self.state.authority.checkout.as_ref();
        let title = format!("Do you trust {}?", checkout.unwrap_or(workspace));
        let mut notes = vec![
            "Either way the agent can read, edit, build and test here, in the sandbox.".to_owned(),
        ];
        let mut keys = yes_or_no(
            "yes: load its AGENTS.md and policy, and believe its files",
            "no: load nothing from it, and treat what it says as untrusted",
        );
        let remember = "yes, and remember (N remembers a no)".to_owned();
        keys.push(('Y', remember, Reply::Yes(Offer::Once, Lifetime::Workspace)));
        keys.push(('N', String::new(), Reply::No(Lifetime::Workspace)));
        if let Some(inside) = checkout.and_then(|top| workspace.strip_prefix(top).ok()) {
            notes.push(format!(
                "You are in its directory {}. The agent can read the whole checkout, and asks before \
                 it writes in the rest.",
                inside.display()
            ));
            if self.can_move() {
                let whole = "yes, and work in the whole checkout (u does so untrusted)".to_owned();
                keys.push(('w', whole, Reply::WholeCheckout(Trust::Trusted)));
                keys.push(('u', String::new(), Reply::WholeCheckout(Trust::Untrusted)));
            }
        }
        self.open_ask(About::Trust, title, notes, keys);
    }

    /// A resumed session, and what a flag names, belong to the directory of the launch.
    fn can_move(&self) -> bool {
        let AuthorityFlags { add_dirs, grants, vouches, approvals, policy, .. } =
            &self.launch.flags;
        self.launch.resume == Resume::No
            && policy.is_none()
            && [add_dirs, grants, vouches, approvals].iter().all(|it| it.is_empty())
    }

    pub(super) fn answer_trust(&mut self, reply: Reply, by: Grantor) {
        let (trust, lifetime) = match reply {
            Reply::Yes(_, lifetime) => (Trust::Trusted, lifetime),
            Reply::No(lifetime) => (Trust::Untrusted, lifetime),
            Reply::NoBecause => (Trust::Untrusted, Lifetime::Session),
            Reply::WholeCheckout(trust) => {
                let top = self.state.authority.checkout.clone();
                top.into_iter().for_each(|top| self.move_to(top));
                (trust, Lifetime::Session)
            }
        };
        let grants =
            trust_answer(&self.launch.workspace, self.state.authority.checkout.as_ref(), trust);
        self.send_and_settle(Request::Grant { grants, by, lifetime });
    }

    fn move_to(&mut self, workspace: AbsPath) {
        let moved = self.restart(Launch { workspace, ..self.launch.again() });
        self.report(moved);
    }
}
