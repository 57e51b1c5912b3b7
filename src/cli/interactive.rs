//! `vouchsafe` with no task on its command line: the terminal interface.

use std::io::{self, IsTerminal};

use vouchsafe_common::text::{Inert, shell_quote};

use super::exit::{Exit, Failure};
use super::output;
use crate::config::{Env, UsageError};
use crate::tui::draw::Mode;
use crate::tui::{self, Options};

pub fn mode(plain: bool, env: &Env) -> Mode {
    if plain || env.get("TERM").is_some_and(|term| term == "dumb") {
        Mode::Plain
    } else {
        Mode::Rich
    }
}

/// Only keystrokes grant authority, so the interface never reads a pipe.
pub fn require_terminal() -> Result<(), UsageError> {
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        return Ok(());
    }
    let advice = "the interface needs a terminal; for a script or a pipe use -p PROMPT";
    Err(UsageError(advice.to_owned()))
}

pub fn run(options: Options) -> Result<Exit, Failure> {
    require_terminal()?;
    let attach = if options.attach.is_some() { " --attach" } else { "" };
    let (id, workspace) = tui::run(options)?;
    let here = std::env::current_dir().is_ok_and(|here| here == *workspace);
    let place =
        if here { String::new() } else { format!(" -C {}", shell_quote(workspace.as_str())) };
    // After a hang-up there is no terminal left to tell.
    let _ = output::out(&format!(
        "To resume: vouchsafe{}{attach} --resume {id}\n",
        Inert::line(&place)
    ));
    Ok(Exit::Done)
}
