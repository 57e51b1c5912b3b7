//! The `landlock` tier, which has no namespaces.
//!
//! Landlock is the wall, but it cannot take a file out of a tree that it allows, and it ignores
//! modes, times and addresses. So in place of an init each command has a *supervisor*, to which
//! seccomp (`filter`) hands the calls that Landlock cannot judge (`call`). The supervisor copies a
//! call's arguments once (`caller`), judges the objects that they lead to (`places`), and makes
//! the call itself (`open`, `change`, `sockets`), so nothing can be swapped after the check. It
//! has no capabilities and the command's own Landlock rules.

mod call;
mod caller;
mod change;
mod filter;
mod git;
mod layout;
mod open;
mod places;
mod processes;
mod scratch;
mod server;
mod sockets;
mod supervisor;

pub use scratch::Scratch;
pub use supervisor::run;

/// An error here is the one that the command's call returns.
type Answer<T = server::Reply> = rustix::io::Result<T>;

fn errno(error: std::io::Error) -> rustix::io::Errno {
    rustix::io::Errno::from_io_error(&error).unwrap_or(rustix::io::Errno::IO)
}
