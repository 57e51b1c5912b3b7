//! Permits for effects that the broker does not carry out itself, and judges by name alone.

use vouchsafe_journal::Hash;
use vouchsafe_policy::{Action, Host, NetFacts};

use super::call::Call;
use super::permit::{Permit, Showing};
use crate::person::grantor::Consent;
use crate::person::question::Detail;
use crate::record::{Ruling, Who};
use crate::refusal::Refusal;

pub enum Named {
    /// Installing it. With no digest, only fetching it.
    Plugin { name: String, digest: Option<Hash> },
    /// Giving an extension's program this host, which no person has named.
    Host(Host),
}

/// What such a permit comes to.
pub struct Approved(Option<Who>);

impl Named {
    pub fn action(self) -> Action {
        match self {
            Self::Plugin { name, digest } => Action::Plugin {
                name: format!("plugin/{name}"),
                digest: digest.map(|it| it.to_string()),
            },
            Self::Host(host) => Action::Net(NetFacts::by_name(host)),
        }
    }
}

impl Call<'_> {
    /// A person is shown `detail`, unless they have given their `consent` already.
    pub fn ask_for(
        &self,
        named: Named,
        detail: Detail,
        consent: Option<Consent>,
    ) -> Result<Permit<Approved>, Refusal> {
        self.launch.set(consent);
        let approved = |(), _: &_, ruling: &Ruling| Approved(ruling.approver().cloned());
        let permit = self.authorize(named.action(), (), |()| Showing::of(detail), approved);
        // Consent that was not needed must not answer the call's next question.
        self.launch.take();
        permit
    }
}

impl Permit<Approved> {
    /// Who said yes, if the rules asked for that.
    pub fn approver(self) -> Option<Who> {
        self.redeem().0
    }
}
