//! How other threads reach the write gate of a command that is running.

use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex};

use vouchsafe_common::frames;
use vouchsafe_common::sync::lock;
use vouchsafe_sandbox::write_gate::Order;

use crate::workspace::Guard;

/// How other threads reach the gate of a command that is running.
pub(crate) struct Tether {
    pub guard: Arc<Guard>,
    pub socket: UnixStream,
    /// How many checkpoints have been asked for, and how many recorded. Locked to send anything.
    pub checkpoints: Mutex<(u64, u64)>,
    pub recorded: Condvar,
}

impl Tether {
    /// If this fails the command has ended.
    pub fn send(&self, order: &Order) {
        let _sending = lock(&self.checkpoints);
        let _ = frames::send(&self.socket, order);
    }

    /// Gives the checkpoint's number, unless there is nothing for one to record.
    pub fn ask_for_checkpoint(&self) -> Option<u64> {
        let mut checkpoints = self.guard.has_news().then(|| lock(&self.checkpoints))?;
        frames::send(&self.socket, &Order::Checkpoint).ok()?;
        checkpoints.0 += 1;
        Some(checkpoints.0)
    }

    pub fn count_recorded(&self, count: u64) {
        let mut checkpoints = lock(&self.checkpoints);
        checkpoints.1 = checkpoints.1.saturating_add(count);
        self.recorded.notify_all();
    }
}
