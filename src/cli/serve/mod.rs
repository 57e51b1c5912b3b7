//! vouchsafe as other programs' hands. Both servers speak JSON-RPC on the standard streams, and are
//! clients of `session` like the terminal.

pub mod acp;
pub mod mcp;
mod wire;

use std::io::{self, IsTerminal};
use std::thread::{self, JoinHandle};

use vouchsafe_common::text::clip;

use super::output;
use crate::config::{Dirs, Settings};
use crate::session::Retention;

/// What a program calls itself, as it is recorded.
fn client_name(said: Option<(&str, &str)>) -> String {
    let name = said.map(|(name, version)| format!("{} {}", clip(name, 100), clip(version, 40)));
    name.unwrap_or_else(|| "(unnamed)".to_owned())
}

/// Somebody who starts a server by hand would otherwise see a program that hangs.
fn greet_a_terminal(peer: &str) {
    if io::stdin().is_terminal() {
        output::error(&format!("waiting for {peer} on standard input; Ctrl-D ends it"));
    }
}

/// Retention holds for somebody who never starts the interface, too.
fn sweep(settings: &Settings, dirs: &Dirs, open: &str) -> Option<JoinHandle<()>> {
    let retention = Retention::of(settings, dirs)?;
    let open = open.to_owned();
    Some(thread::spawn(move || retention.sweep(&open).tell(output::error)))
}
