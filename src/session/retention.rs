//! `retention_days`. One launch names the sessions that have gone unused, and a later one erases
//! their content. A client sweeps on a thread of its own, so start-up never waits for it.

use std::num::NonZeroU32;

use jiff::{SignedDuration, Timestamp};
use vouchsafe_broker::journal::Eraser;
use vouchsafe_common::text::count;

use super::launch::ID_TIME;
use crate::config::{Ceiling, Dirs, Settings, Source, Swept, UsageError};
use crate::history::{Erasure, Target};

/// The most sessions in one warning. It also bounds the work of one launch.
const MAX_NAMED: usize = 100;

pub struct Retention {
    dirs: Dirs,
    days: NonZeroU32,
    managed: bool,
}

/// What a sweep has to say. A session counts as named only once that has been shown.
#[must_use]
pub struct Notice {
    dirs: Dirs,
    messages: Vec<String>,
    changed: Option<Swept>,
}

impl Retention {
    pub fn of(settings: &Settings, dirs: &Dirs) -> Option<Self> {
        let managed = settings.sources.of("retention_days") == Source::Managed;
        Some(Self { dirs: dirs.clone(), days: settings.retention_days?, managed })
    }

    /// `open` is the session of this launch.
    pub fn sweep(self, open: &str) -> Notice {
        let before = Swept::load(&self.dirs);
        let mut messages = Vec::new();
        let after = self.go_through(&before, open, &mut messages);
        let after =
            after.map_err(|why| messages.push(format!("retention_days is not applied: {why}")));
        Notice { dirs: self.dirs, messages, changed: after.ok().filter(|after| *after != before) }
    }

    fn go_through(
        &self,
        before: &Swept,
        open: &str,
        say: &mut Vec<String>,
    ) -> Result<Swept, UsageError> {
        let ceiling = Ceiling::load()?;
        if !self.managed {
            ceiling.admit_erasure()?;
        }
        let store = self.dirs.store();
        let days = self.days.get();
        let age = SignedDuration::from_hours(24 * i64::from(days));
        let cutoff = Timestamp::now().checked_sub(age).unwrap_or_default();
        let cutoff = cutoff.max(Timestamp::UNIX_EPOCH);
        // An id starts with the time of its making, so the younger ones need no look.
        let young = cutoff.strftime(ID_TIME).to_string();
        let length = |id: &str| Some(store.journal_path(id).ok()?.metadata().ok()?.len());
        let reason =
            format!("retention_days = {days}{}", if self.managed { " (managed)" } else { "" });
        let mut after = Swept::default();
        let mut named = Vec::new();
        let mut erased = Vec::new();
        for id in store.sessions().map_err(UsageError::from_cause)? {
            let old = *id.trim_start_matches("lab-") < *young && id != open;
            let Some(now) = old.then(|| length(&id)).flatten() else { continue };
            if before.settled.get(&id) == Some(&now) {
                after.settled.insert(id, now);
                continue;
            }
            let warned_at = before.named.get(&id).copied();
            if warned_at.is_none() && named.len() >= MAX_NAMED {
                continue;
            }
            let mut plan =
                Erasure::plan(&store, std::slice::from_ref(&id), Target::UnusedSince(None));
            match (plan.sessions.first().map(|it| it.last_used), plan.left.first()) {
                (_, Some(left)) => {
                    say.push(format!("Retention leaves session {id} as it is: {}", left.error));
                    after.settled.insert(id, now);
                }
                (Some(last_used), _) if last_used >= cutoff => {}
                (Some(_), _) if warned_at != Some(now) => {
                    after.named.insert(id.clone(), now);
                    named.push(id);
                }
                (Some(_), _) => {
                    let by = if self.managed { Eraser::Administrator } else { Eraser::User };
                    plan.carry_out(&store, by, &reason);
                    match plan.left.first() {
                        Some(left) => {
                            say.push(format!("Session {id} is not erased yet: {}", left.error));
                            after.named.insert(id, now);
                        }
                        None => {
                            after.settled.extend(length(&id).map(|it| (id.clone(), it)));
                            erased.push(id);
                        }
                    }
                }
                (None, None) => {
                    // The launch that erased it may have ended before it could say so.
                    erased.extend(warned_at.map(|_| id.clone()));
                    after.settled.insert(id, now);
                }
            }
        }
        let these = |ids: &[String]| {
            format!(
                "{} unused for over {}",
                count(ids.len(), "session"),
                count(days as usize, "day")
            )
        };
        if !erased.is_empty() {
            let these = these(&erased);
            let ids = erased.join(", ");
            say.push(format!("Erased the content of {these}, under {reason}: {ids}"));
        }
        if !named.is_empty() {
            let these = these(&named);
            let ids = named.join(", ");
            say.push(format!(
                "The next launch erases the content of {these}, under {reason}: {ids}. To keep \
                 one, --resume it and send a prompt, or run `vouchsafe audit export \
                 --include-content --session ID -o FILE.tar`."
            ));
        }
        Ok(after)
    }
}

impl Notice {
    pub fn tell(self, mut show: impl FnMut(&str)) {
        self.messages.iter().for_each(|message| show(message));
        if let Some(Err(why)) = self.changed.map(|swept| swept.store(&self.dirs)) {
            show(&format!("retention_days is not applied: {why}"));
        }
    }
}
