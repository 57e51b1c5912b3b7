//! Has a running command's changes marked, from the moment that something untrusted can steer it.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use vouchsafe_common::sync::lock;
use vouchsafe_policy::{Authority, Cause};

use super::control::Control;
use super::limit::Limit;
use crate::clock::now;
use crate::reach::untrusted_parts;
use crate::refusal::Refusal;

pub(crate) fn unkept(error: io::Error) -> Refusal {
    Refusal::Failed(format!("The workspace's marks cannot be kept: {error}."))
}

impl Control {
    /// Whether its output is untrusted, by what it has drawn on so far.
    pub fn draws_on_untrusted(&self) -> bool {
        !self.vouched.load(Relaxed) && !lock(&self.sources).is_empty()
    }

    /// Call this when it gains a source or loses its vouch, before it can act on that.
    pub(crate) fn reconsider(&self) {
        if self.draws_on_untrusted() {
            self.suspect(Cause::UntrustedOutput, true);
        }
    }

    pub(super) fn follow_taint(&self, session: &Authority) {
        if session.tainted() {
            self.suspect(Cause::Tainted, false);
        } else if !self.vouched.load(Relaxed)
            && !untrusted_parts(&self.authority(session), now()).is_empty()
        {
            self.suspect(Cause::UntrustedOutput, false);
        }
    }

    fn suspect(&self, cause: Cause, wholly: bool) {
        if let Some(Err(error)) = lock(&self.span).as_mut().map(|it| it.suspect(cause, wholly)) {
            self.stop(Limit::Stopped(unkept(error).to_string()));
        }
    }
}
