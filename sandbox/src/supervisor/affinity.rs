//! Keeps a caller and its supervisor on one processor while a descriptor is handed over.
//!
//! The caller has to wake to take it, and then wakes the supervisor. The kernel would wake each on
//! an idle processor, which takes longer than all the rest of the call.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The thread must wait in its call throughout, so that none of its own code sees this.
pub fn keeping_near<T>(thread: i32, hand_over: impl FnOnce() -> T) -> T {
    let here = sched_getcpu();
    let _both = [Confined::to(here, None), Confined::to(here, Pid::from_raw(thread))];
    hand_over()
}

/// A thread that runs on one processor until this is dropped.
struct Confined {
    /// `None` is this one.
    thread: Option<Pid>,
    allowed: CpuSet,
}

impl Confined {
    fn to(processor: usize, thread: Option<Pid>) -> Option<Self> {
        let allowed = sched_getaffinity(thread).ok()?;
        if processor >= CpuSet::MAX_CPU || !allowed.is_set(processor) {
            return None;
        }
        let mut only = CpuSet::new();
        only.set(processor);
        sched_setaffinity(thread, &only).ok().map(|()| Self { thread, allowed })
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        // This fails only if the thread has been killed.
        let _ = sched_setaffinity(self.thread, &self.allowed);
    }
}
