//! The part of a checkout that lies beyond the workspace. A command can read it, and its first
//! write there asks once, for all of them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::frames::words;
use vouchsafe_common::paths::is_within;

use super::ledger::Refusal;
use super::{Gate, Outcome, Stop, Turn, Write};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fence {
    /// The top of the checkout.
    #[serde(with = "words::path")]
    pub top: PathBuf,
    /// The places in it where writing does not ask.
    #[serde(with = "words::paths")]
    pub open: Vec<PathBuf>,
}

impl Fence {
    fn bars(&self, path: &Path) -> bool {
        is_within(path, &self.top) && !self.open.iter().any(|place| is_within(path, place))
    }
}

impl Turn<'_> {
    /// Call this before anything is done about a change at `path`.
    pub(super) fn pass_fence(&self, path: &Path) -> Outcome<()> {
        let Some(fence) = self.gate.terms.fence.as_ref().filter(|it| it.bars(path)) else {
            return Ok(());
        };
        match self.gate.may_pass_fence.get() {
            Some(true) => Ok(()),
            Some(false) => {
                // Git would go on, and leave the branch switched for only a part of the tree.
                self.gate.spoil_checkout(path, self.actor.thread);
                Err(self.refuse(&fence.top, Refusal::Unapproved))
            }
            None => Err(Stop::Fenced(path.to_owned())),
        }
    }
}

impl Gate {
    /// Has the broker decide, unless it has. `first` is the path that the command wants to change.
    pub(super) fn ask_about_fence(&self, first: &Path) {
        let Some(Fence { top, .. }) = &self.terms.fence else { return };
        self.may_pass_fence.get_or_init(|| {
            let first = first.strip_prefix(top).unwrap_or(first).display();
            let notes = vec![format!("It starts with {first}, and may change any file there.")];
            self.ask(Write { path: top.clone(), protected: None, diff: String::new(), notes })
        });
    }
}
