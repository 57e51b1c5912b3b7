//! The plumbing between a command's loopback and the network. It decides nothing: every connection
//! goes where a [`Gate`] routes it, for as long as the gate says that it holds.

mod door;
mod fetch;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod proxy;
mod route;
mod serve;
mod variables;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use vouchsafe_policy::Host;

pub(crate) use door::{Door, Way};
pub use fetch::{MAX_PAGE, Page, client, get};
pub use route::{Route, Router, host_of};
pub(crate) use serve::serve;
pub use variables::{Credential, PASSWORD_PREFIX, is_proxy_variable, point_at_proxy};

/// How often open connections and ports are checked against the authority in force.
const RECHECK: Duration = Duration::from_millis(100);

/// Why there is no connection. The client reads it.
#[derive(Debug, thiserror::Error)]
pub enum NoConnection {
    /// The gate's own words.
    #[error("{0}")]
    Refused(String),
    #[error("vouchsafe could not decide on it.")]
    Undecided,
    #[error("Cannot resolve {0}: {1}.")]
    Unresolved(String, std::io::Error),
    #[error("Cannot reach {0}: {1}.")]
    Unreachable(Host, std::io::Error),
}

/// The broker, as one command's connections see it.
pub trait Gate: Sync {
    /// Decides, asks, records and resolves, so it may block.
    fn admit(&self, host: &Host) -> Result<Route, NoConnection>;
    /// Whether a connection that was admitted may stay open.
    fn holds(&self, route: &Route) -> bool;
    fn reached(&self, host: &Host);
    /// Something that the command's result should say, since few clients show a proxy's words.
    fn note(&self, text: String);
    /// The granted ports that are open now.
    fn doors(&self) -> Vec<Arc<Door>>;
    /// Whether a client with this `Proxy-Authorization`, or none, is this command.
    fn recognises(&self, authorization: Option<&[u8]>) -> bool;
    /// An unbound TCP socket on the commands' side.
    fn socket_inside(&self, v6: bool) -> io::Result<OwnedFd>;
}

/// Ends once `holds` is false.
async fn lapse(holds: impl Fn() -> bool) {
    loop {
        tokio::time::sleep(RECHECK).await;
        if !holds() {
            return;
        }
    }
}

pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

#[cfg(test)]
mod tests;
