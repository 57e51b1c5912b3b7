//! What the proxy needs of the broker to add credentials, and to serve clients that know nothing of it.

use std::collections::BTreeSet;
use std::net::TcpStream;

use vouchsafe_policy::Host;

use super::{Certificates, Names, NoConnection, Purpose, Route, Router, Secret};

pub trait Vault: Sync {
    fn has_password(&self, password: &str) -> bool;
    fn names(&self) -> &Names;
    fn router(&self) -> Router;
    /// The host as its credential names it. Only such a host's TLS is opened.
    fn host_with_credential(&self, host: &Host) -> Option<Host>;
    fn certificates(&self) -> Option<&Certificates>;
    /// Refuses a host that a rule denies. Any question waits for the first request.
    fn screen(&self, host: &Host) -> Result<(), NoConnection>;
    /// Decides, asks and records, so it may block.
    fn lend(&self, want: &Want) -> Result<Loan, NoConnection>;
    /// The host has turned down the value that this stands for.
    fn note_rejected(&self, stand_in: &str);
    /// Serves one request to use the person's signer, `ssh` or login.
    fn attend_desk(&self, client: TcpStream);
}

/// A request that carries stand-ins.
#[derive(Clone, Debug)]
pub struct Want {
    pub host: Host,
    /// Each with the name of its header.
    pub stand_ins: BTreeSet<(String, String)>,
    pub purpose: Purpose,
    /// It can be sent again, should the host turn out to need the credential.
    pub may_try_without: bool,
}

/// Permission for one request.
pub struct Loan {
    pub route: Route,
    /// Each stand-in, with what it stands for. With none, the request goes without them.
    pub secrets: Vec<(String, Secret)>,
}

/// Why a request is refused before any decision.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequest {
    #[error("it names another host than its connection does")]
    OtherName,
    #[error("CONNECT and TRACE are not passed on")]
    Method,
    #[error("plain HTTP carries a credential only to localhost")]
    InTheClear,
    #[error("its reply is compressed, and so cannot be searched for the credential")]
    Compressed,
    #[error(
        "its path has dots, escapes or other signs that a server could read in two ways, or is over 1,024 bytes"
    )]
    Path,
    #[error("its body is framed so that a server could find a second request in it")]
    Framing,
    #[error("it asks the server to act on another method, path or host than its own")]
    Override,
    #[error("its body broke off, or is over 8 MiB and has to be read first")]
    Body,
    #[error("it is not a well-formed git push")]
    MalformedPush,
    #[error("a push may change 1,000 refs at most")]
    LargePush,
    #[error("push options and signed pushes could do more than change refs, and are not passed on")]
    PushExtras,
    #[error(
        "the credential's value has a line break, or another character that no header can hold"
    )]
    UnusableSecret,
}
