//! The sessions that an audit is about, and going through them on every core.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use vouchsafe_broker::journal::{Disclosure, Store};

use super::Peers;

pub struct Found {
    pub store: Store,
    pub id: String,
    /// Its machine's name on the roster.
    pub machine: Option<String>,
    /// It was recorded on this machine, so its paths mean something here.
    pub is_local: bool,
    /// The sessions of that machine.
    pub peers: Arc<Peers>,
    /// The collectors that the ledger says were sent its content.
    pub disclosures: Vec<Disclosure>,
}

/// The results are in the order of the sessions.
pub fn for_each<T: Send, E: Send>(
    sessions: &[Found],
    work: impl Fn(&Found) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        positions.map_while(|at| Some((at, work(sessions.get(at)?)))).collect::<Vec<_>>()
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(sessions.len());
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_turns)).collect();
        let mut results = take_turns();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
