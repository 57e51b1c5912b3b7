//! Keeps the log of a ref before git shortens it. It may be all that leads to a commit.

use vouchsafe_common::disk::Kind;
use vouchsafe_common::sync::lock;

use super::invocation::Invocation;
use super::ledger::{Note, Refusal};
use super::site::{Loss, Site};
use super::{Found, Outcome, Turn};
use crate::gitfiles::roles::{GitPath, Role};

impl Turn<'_> {
    /// Call this before a change in a git directory. `file` is what is there now.
    pub(super) fn spare_log(
        &self,
        site: &Site,
        git: &GitPath,
        file: Option<&Found>,
        loss: Loss,
    ) -> Outcome<()> {
        // Only git writes reftables, so undo could not add the entries again.
        if git.inner == "reftable/tables.list.lock"
            && file.is_none()
            && Invocation::shortens_logs(self.actor.thread)
            && !self.is_agents(git)?
        {
            return Err(self.refuse(&git.dir, Refusal::LogInTables));
        }
        // Each stash comes back as a ref does.
        let is_a_log = git.role == Role::History
            && git.inner.starts_with("logs/")
            && git.inner != "logs/refs/stash";
        let is_lost = matches!(loss, Loss::Name | Loss::AllContent);
        if let Some(file) = file.filter(|it| is_a_log && is_lost && it.stat.kind == Kind::File)
            && !self.is_agents(git)?
            && let Some(copy) = self.keep(site.path, file, loss)?
        {
            self.gate.note(Note::LogReplaced { path: site.path.to_owned(), copy });
            self.gate.flush(&mut lock(&self.gate.tracker))?;
        }
        Ok(())
    }
}
