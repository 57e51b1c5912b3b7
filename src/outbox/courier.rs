//! Sends for a live session, on a thread for each destination.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Outbox;
use super::route::{GLANCE, Patience, Route};

/// How long a closing session waits for what is still being sent.
const PARTING: Duration = Duration::from_secs(2);
/// How many sessions of the backlog are sent before the live one is looked at again.
const STRIDE: usize = 32;

/// Dropping it sends once more, so drop it after the last commit.
pub struct Courier {
    pub outbox: Outbox,
    patience: Patience,
    threads: Vec<(SyncSender<()>, JoinHandle<()>)>,
}

impl Courier {
    /// `warn` hears of each destination's first failure.
    pub fn start(
        outbox: Outbox,
        session: &str,
        warn: impl Fn(String) + Clone + Send + 'static,
    ) -> std::io::Result<Self> {
        let patience = Patience::default();
        let mut threads = Vec::new();
        for route in &outbox.routes {
            let (nudge, nudges) = sync_channel(1);
            let round = Round {
                route: Arc::clone(route),
                session: session.to_owned(),
                interval: outbox.interval,
                patience: patience.clone(),
            };
            let warn = warn.clone();
            threads.push((nudge, thread::Builder::new().spawn(move || round.go(&nudges, warn))?));
        }
        Ok(Self { outbox, patience, threads })
    }

    /// Has the session's head sent soon. It never waits.
    pub fn nudge(&self) {
        // A full channel holds a nudge already.
        self.threads.iter().for_each(|(nudge, _)| _ = nudge.try_send(()));
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.patience.end_in(PARTING);
        let threads: Vec<_> = self.threads.drain(..).map(|(_, thread)| thread).collect();
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

struct Round {
    route: Arc<Route>,
    session: String,
    interval: Duration,
    patience: Patience,
}

impl Round {
    fn go(self, nudges: &Receiver<()>, warn: impl Fn(String)) {
        let Self { route, session, interval, patience } = &self;
        let mut warned = false;
        let mut closing = false;
        let mut swept = None::<Instant>;
        // The journal of `run` appears only with its decision.
        while !route.has_session(session) && !closing {
            closing = nudges.recv_timeout(4 * GLANCE) == Err(RecvTimeoutError::Disconnected);
        }
        loop {
            let due = closing || swept.is_none_or(|last| last.elapsed() >= *interval);
            let backlog = if due { route.sessions() } else { Vec::new() };
            swept = if due { Some(Instant::now()) } else { swept };
            let mut strides = backlog.chunks(STRIDE);
            let failed = loop {
                let earlier = strides.next().unwrap_or_default().iter().filter(|it| *it != session);
                let ids: Vec<_> = [session].into_iter().chain(earlier).cloned().collect();
                match route.deliver(&ids, patience) {
                    Ok(()) | Err(super::Fault::Session(_)) if strides.len() > 0 => {}
                    outcome => break outcome.err(),
                }
            };
            if let Some(fault) = failed.filter(|_| !warned) {
                warn(format!("cannot send to {route}: {fault}. It will be tried again."));
                warned = true;
            }
            if closing {
                return;
            }
            let rest = swept.map_or(*interval, |last| interval.saturating_sub(last.elapsed()));
            closing = nudges.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected);
        }
    }
}
