//! Remembers each thread's umask briefly, since asking for it takes as long as making a file.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use vouchsafe_common::sync::lock;

use super::Answer;
use super::caller::Caller;

/// Far too short for a thread's number to be used again.
const LIFETIME: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Umasks(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_thread: HashMap<i32, Mode>,
    since: Option<Instant>,
    /// The threads that have lately set a mask. They may not have got to it yet.
    setters: HashMap<i32, Instant>,
}

impl Umasks {
    pub fn of(&self, caller: &Caller) -> Answer<Mode> {
        let mut known = lock(&self.0);
        if known.since.is_none_or(|since| since.elapsed() > LIFETIME) {
            known.by_thread.clear();
            known.since = Some(Instant::now());
        }
        if let Some(umask) = known.by_thread.get(&caller.thread) {
            return Ok(*umask);
        }
        let umask = Mode::from_raw_mode(caller.status()?.number("Umask:", 8)? as u32);
        known.setters.retain(|thread, when| *thread != caller.thread && when.elapsed() < LIFETIME);
        if known.setters.is_empty() {
            known.by_thread.insert(caller.thread, umask);
        }
        Ok(umask)
    }

    /// Call this when a thread is about to set its mask, which others may share.
    pub fn forget(&self, setter: i32) {
        let mut known = lock(&self.0);
        known.by_thread.clear();
        known.setters.retain(|_, when| when.elapsed() < LIFETIME);
        known.setters.insert(setter, Instant::now());
    }
}
