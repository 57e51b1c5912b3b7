//! Under quarantine nothing taints the conversation, so this tracks what commands could find.

use std::collections::HashSet;

use vouchsafe_common::sync::lock;
use vouchsafe_policy::{AbsPath, ProcessFacts, Taint, Trust};

use crate::clock::now;
use crate::record::{AuthorityState, Label};
use crate::running::control::Control;
use crate::state::Broker;

impl Broker {
    pub fn quarantines(&self) -> bool {
        self.log().state().authority.policy.quarantines()
    }

    /// Adds to the sources of a command's output what it is fed or could find left behind. Says
    /// whether its connections are to be judged as tainted, as they would be without quarantine.
    pub(crate) fn expose(&self, control: &Control, input: &Label) -> bool {
        let mut residue = residue(self.log().state());
        // An extension has its own `/tmp` and home, so only the files in its reach can hold any.
        let reads = |process: &ProcessFacts| process.grants.iter().any(|it| it.path().is_some());
        residue.retain(|_| control.process.as_ref().is_none_or(reads));
        let on = self.quarantines();
        let mut sources = lock(&control.sources);
        sources.extend(residue.into_iter().chain(input.untrusted.iter().cloned()));
        // A hook is given a result before the conversation is.
        (on && !sources.is_empty()) || (control.process.is_some() && !input.untrusted.is_empty())
    }

    /// Under quarantine a name is untrusted if an untrusted command may have made it up.
    pub(crate) fn invented_names(&self, shown: &[AbsPath]) -> Option<Taint> {
        let shown: HashSet<_> = self.quarantines().then(|| shown.iter().map(|it| &**it))?.collect();
        let invented = self.marks.all().map_or(true, |all| {
            let mut new = all.iter().filter(|it| it.before.is_none());
            new.any(|it| it.path.ancestors().any(|path| shown.contains(path)))
        });
        invented.then_some(Taint::MarkedFilesNames)
    }
}

/// The untrusted sources that any command could find in a marked file, or left in `/tmp` or the
/// private home. With no taint to remember them, it would print them as trusted.
pub(crate) fn residue(state: &AuthorityState) -> Vec<Taint> {
    let authority = &state.authority;
    if !authority.policy.quarantines() {
        return Vec::new();
    }
    let reach = authority.reach(now());
    let marked = authority.marks.keys().any(|file| reach.iter().any(|it| it.path.contains(file)));
    let stands = |source: &&Taint| match source {
        Taint::Subject(subject) => authority.trust_of(subject) == Trust::Untrusted,
        Taint::Other(_) => true,
        // Marks are looked at afresh, since they can have ended.
        Taint::MarkedFile(_)
        | Taint::MarkedFilesIn(_)
        | Taint::MarkedFilesInReach
        | Taint::MarkedFilesNames => false,
    };
    let left = state.residue.iter().filter(stands).cloned();
    left.chain(marked.then_some(Taint::MarkedFilesInReach)).collect()
}
