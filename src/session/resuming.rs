//! Finds the session that a launch goes on with, forks it if asked, and reopens its journal.

use vouchsafe_broker::JournalError;
use vouchsafe_broker::record::{Log, unreadable};
use vouchsafe_policy::Ground;

use super::SessionError;
use super::launch::{Launch, Resume, new_id};
use super::lookup::{Among, can_go_on, is_here};
use crate::config::{Progressed, UsageError, WorkspaceState};
use crate::history::{Fork, Line, Record, State, part};

impl Launch {
    /// The session that this launch would go on with, unless it makes a new one.
    pub fn earlier_id(&self) -> Result<Option<String>, SessionError> {
        match &self.resume {
            Resume::Fork(_) => Ok(None),
            Resume::No => Ok(None),
            resume => {
                self.note_repository()?;
                self.resumed_id(resume, &self.dirs.ground(self.workspace.clone()))
            }
        }
    }

    /// The session to reopen. A fork is made here, and then resumed like any other.
    pub(super) fn resumed_id(
        &self,
        resume: &Resume,
        ground: &Ground,
    ) -> Result<Option<String>, SessionError> {
        match resume {
            Resume::No => Ok(None),
            Resume::Id(id) => self.find_session(id, Among::Conversations).map(Some),
            Resume::ToUndo(id) => Ok(Some(id.clone())),
            Resume::Latest => {
                let none = || UsageError(format!("{} has no session to continue", self.workspace));
                let latest = self.latest_conversation().ok_or_else(none)?;
                self.refuse_if_predecessor(&latest)?;
                Ok(Some(latest))
            }
            Resume::Fork(of) => {
                self.resumed_id(of, ground)?.map(|parent| self.fork(&parent, ground)).transpose()
            }
        }
    }

    pub(super) fn latest_conversation(&self) -> Option<String> {
        let latest = |kind| self.dirs.latest_session(&self.workspace, Some(kind));
        latest(Progressed::Conversation).or_else(|| latest(Progressed::Opened))
    }

    #[expect(clippy::disallowed_methods, reason = "opens a session")]
    fn fork(&self, parent: &str, ground: &Ground) -> Result<String, SessionError> {
        let store = self.dirs.store();
        let id = new_id()?;
        let fork = Fork::of(&store, parent).map_err(unopened)?;
        store.refuse_rollback(parent)?;
        let theirs = fork.header();
        can_go_on(parent, theirs, ground)?;
        let launch = self.header(theirs.purpose, ground.clone(), &theirs.policy);
        fork.write(&store, &id, launch)?;
        self.dirs.note_session(&self.workspace, &id, Progressed::Conversation)?;
        Ok(id)
    }

    /// Gives the log, the state that its first record makes, and its lines.
    #[expect(clippy::disallowed_methods, reason = "opens a session")]
    pub(super) fn reopen(
        &self,
        id: &str,
        ground: &Ground,
    ) -> Result<(Log, State, Vec<Line>), SessionError> {
        self.dirs.store().refuse_rollback(id).or_else(|rollback| {
            // Any other damage says more.
            let damage = self.dirs.store().verify(id).map_err(unopened)?.damage;
            Err::<(), SessionError>(damage.map_or(rollback, JournalError::Damaged).into())
        })?;
        let (mut log, entries) =
            Log::resume(self.dirs.store(), id, self.masker()).map_err(unopened)?;
        let reader = log.store().content(id)?;
        let lines = entries.into_iter().map(|entry| {
            crate::history::load(&entry, &reader, |name| !part::is_bulky(name))
                .ok_or_else(|| unreadable(entry.seq))
        });
        let mut lines: Vec<Line> = lines.collect::<Result<_, _>>()?;
        let Record::Session(header) = &lines[0].record else { return Err(unreadable(0).into()) };
        match self.resume {
            Resume::ToUndo(_) => is_here(id, header, ground)?,
            _ => can_go_on(id, header, ground)?,
        }
        let resumed = Record::Resumed { build: crate::BUILD.to_owned() };
        resumed.annotating(|kind, body| log.annotate(kind, body, &[]))?;
        let first_state = State::new(id, header);
        lines.push(Line {
            seq: log.state().seq,
            record: resumed,
            content: Default::default(),
            text_bytes: 0,
        });
        Ok((log, first_state, lines))
    }
}

/// An id that a person gave was found on disk, so only the latest session's can lead nowhere.
fn unopened(error: JournalError) -> SessionError {
    match error {
        JournalError::NotFound(id) => SessionError::LatestMissing(id),
        other => other.into(),
    }
}
