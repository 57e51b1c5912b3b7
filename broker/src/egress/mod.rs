//! The plumbing between a command's loopback and the network. It decides nothing: every connection
//! goes where a [`Gate`] routes it, for as long as the gate says that it holds.

mod certificates;
mod door;
mod echo;
mod errand;
mod exchange;
mod fetch;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod names;
mod onward;
mod opened;
mod protocols;
mod proxy;
mod purpose;
mod push;
mod route;
mod serve;
mod stand_in;
mod variables;
mod vault;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use vouchsafe_policy::Host;

pub use certificates::Certificates;
pub(crate) use door::{Door, Way};
pub use fetch::{MAX_PAGE, Page, client, get};
pub use names::Names;
pub use purpose::Purpose;
pub use push::{RefUpdate, ref_updates};
pub use route::{Route, Router, host_of};
pub(crate) use serve::serve;
pub use stand_in::{Secret, is_stand_in, stand_in_for};
pub use variables::{
    DESK_VARIABLE, JAVA_OPTIONS, PASSWORD_PREFIX, Password, add_to, is_proxy_variable,
    point_at_proxy,
};
pub use vault::{BadRequest, Loan, Vault, Want};

/// How often open connections and ports are checked against the authority in force.
pub(crate) const RECHECK: Duration = Duration::from_millis(100);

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
    #[error("The host closed the connection.")]
    Dropped,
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
    /// With none, it is a plain HTTP proxy.
    fn vault(&self) -> Option<&dyn Vault> {
        None
    }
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
