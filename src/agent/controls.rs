//! What a session shares with the turn that it runs.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

#[derive(Default)]
pub struct Controls {
    /// Threads take turns at changing the tree, so that each change belongs to one call.
    pub changing: Mutex<()>,
    /// A person's prompt waits. The turn ends before its next request, so that the prompt goes in it.
    pub gives_way: AtomicBool,
    /// The latest prompt asked for a review, which uses no tool that could change anything.
    pub only_reads: AtomicBool,
}
