//! Records the launches that a policy or a locked setting stops. They get no journal of their own.

use std::fmt::Display;

use vouchsafe_broker::journal::RefusedLaunch;
use vouchsafe_broker::managed;
use vouchsafe_common::text::clip;

use super::Launch;
use crate::config::{Ceiling, Settings, UsageError};
use crate::provider::{Choice, Endpoint, SetupError};

/// The ledger's records must stay short.
const MAX_CHARACTERS: usize = 500;

impl Launch {
    /// The launch fails either way, so an error here is not reported in place of the refusal.
    #[expect(clippy::disallowed_methods, reason = "records a refusal")]
    pub(super) fn note_refusal(&self, why: &impl Display) {
        let _ = self.dirs.store().note_refused_launch(&RefusedLaunch {
            time: jiff::Timestamp::now(),
            user: super::launch::user(),
            workspace: clip(self.workspace.as_str(), MAX_CHARACTERS),
            why: clip(&why.to_string(), MAX_CHARACTERS),
        });
    }

    /// Call this first in a launch. A file of the administrator's that is in doubt stops it.
    pub fn admit_managed_files(&self) -> Result<(), UsageError> {
        let admitted = Ceiling::load().and_then(|_| managed::read(managed::SETTINGS));
        admitted.map(drop).inspect_err(|why| self.note_refusal(why))
    }

    /// The endpoint with which a conversation is to start.
    pub fn first_endpoint(
        &self,
        settings: &Settings,
        choice: &Choice,
    ) -> Result<Endpoint, SetupError> {
        self.access(settings).endpoint(choice).inspect_err(|error| {
            if matches!(error, SetupError::Managed(_)) {
                self.note_refusal(error);
            }
        })
    }
}
