//! Sends signed heads to witnesses, and records to a collector. `docs/witnesses.md` is the manual.
//!
//! There is no queue. The journals are the backlog, and each destination has a cursor in each.

mod collector;
mod courier;
mod health;
mod otlp;
mod route;
mod witness;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use vouchsafe_policy::{AbsPath, Policy};

pub use self::courier::Courier;
pub use self::health::Health;
use self::route::{Patience, Route, Target};
use self::witness::Witness;
use crate::config::{Dirs, Env, Settings, Source, UsageError};
use crate::history::Record;

/// How long overdue heads are tried again before work is refused.
const LAST_CHANCE: Duration = Duration::from_secs(10);

/// Why something was not sent.
#[derive(Debug, thiserror::Error)]
enum Fault {
    /// It would fail for any session.
    #[error("{0}")]
    Destination(String),
    /// Other sessions may still get through.
    #[error("{0}")]
    Session(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Destination(error.to_string())
    }
}

/// Every destination in the settings. With none, it does nothing.
#[derive(Clone, Default)]
pub struct Outbox {
    routes: Vec<Arc<Route>>,
    interval: Duration,
    paths: Vec<AbsPath>,
    /// What each session records, if a collector is sent content.
    pub disclosure: Option<Record>,
}

impl Outbox {
    pub fn new(settings: &Settings, dirs: &Dirs, env: &Env) -> Self {
        let Settings { witness, telemetry, sources, .. } = settings.clone();
        let interval = witness.interval();
        let paths = witness.paths();
        let witnesses = [
            witness.syslog.map(Witness::Syslog),
            witness.directory.map(|it| Witness::Directory(it.0)),
            witness.command.map(|it| Witness::command(it, dirs, env)),
        ];
        let is_managed = sources.of("telemetry") == Source::Managed;
        let collector = collector::Collector::of(&telemetry, is_managed, env);
        let host = collector.as_ref().and_then(collector::Collector::host_for_content);
        let disclosure = host.map(|host| Record::Collector { host, managed: is_managed });
        let collector = collector.map(Target::Collector);
        let targets = witnesses.into_iter().flatten().map(Target::Witness).chain(collector);
        let routes = targets.map(|target| Arc::new(Route::new(target, dirs))).collect();
        Self { routes, interval, paths, disclosure }
    }

    /// Sends all that waits, to every destination at once.
    pub fn flush(&self) {
        sweep(self.routes.iter(), &Patience::default());
    }

    /// A witness whose files are the agent's to change would prove nothing.
    pub fn keep_out_of(&self, workspace: &AbsPath) -> Result<(), UsageError> {
        let inside = |path: &&AbsPath| {
            workspace.contains(path)
                || vouchsafe_common::paths::resolve(path)
                    .is_ok_and(|real| workspace.contains(&real))
        };
        self.paths.iter().find(inside).map_or(Ok(()), |path| {
            Err(UsageError(format!(
                "[witness] names {path}, which is in the workspace; move it out"
            )))
        })
    }

    /// Why no new work may start, if the policy requires a witness and one is behind.
    pub fn objection(&self, policy: &Policy) -> Option<String> {
        let (layer, grace) = policy.required_witness()?;
        let rule = format!("{} sets require_witness = \"{grace}\"", layer.origin);
        let witnesses: Vec<_> = self.routes.iter().filter(|it| it.is_witness()).collect();
        if witnesses.is_empty() {
            return Some(format!(
                "{rule}, and no witness is configured. Add syslog, directory or command under \
                 [witness] in config.toml."
            ));
        }
        let now = Timestamp::now();
        let overdue = |route: &Route| {
            let since = route.backlog().oldest?;
            (now.as_millisecond() - since.as_millisecond() > grace.duration().as_millis() as i64)
                .then_some(since)
        };
        let late: Vec<_> = witnesses.into_iter().filter(|it| overdue(it).is_some()).collect();
        sweep(late.iter().copied(), &Patience::lasting(LAST_CHANCE));
        let (route, since) = late.into_iter().find_map(|it| Some((it, overdue(it)?)))?;
        let cause = route.status().last_error.map(|it| format!(" ({})", it.message));
        Some(format!(
            "{rule}, and a head has waited since {since:.0} for {route}{}. Reconnect or mend that \
             witness, then run `vouchsafe audit flush`.",
            cause.unwrap_or_default()
        ))
    }
}

fn sweep<'a>(routes: impl Iterator<Item = &'a Arc<Route>>, patience: &Patience) {
    std::thread::scope(|scope| {
        for route in routes {
            // The route keeps its own error, for whoever reports its health.
            scope.spawn(move || drop(route.deliver(&route.sessions(), patience)));
        }
    });
}
