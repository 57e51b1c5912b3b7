//! `vouchsafe login` and `logout`.

use std::fmt;
use std::io::{self, IsTerminal, Read, Write};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use rustix::termios::{QueueSelector, tcflush};
use serde::Serialize;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::Inert;

use super::exit::{Exit, Failure};
use super::output::{self, Format};
use crate::config::{Settings, UsageError};
use crate::provider::SetupError;
use crate::provider::{Choice, MAX_KEY, Method, ProviderError};
use crate::session::Launch;

#[derive(Serialize)]
struct Done {
    providers: Vec<String>,
    message: String,
}

impl fmt::Display for Done {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "{}", Inert::block(&self.message))
    }
}

pub fn log_in(
    place: &Launch,
    provider: Option<String>,
    base_url: Option<String>,
    key_command: Option<String>,
    format: Format,
) -> Result<Exit, Failure> {
    let settings = place.settings()?;
    let with_url = if base_url.is_some() { " with the same --base-url" } else { "" };
    let access = place.access(settings);
    let flags = Choice { provider, base_url, ..Choice::default() };
    let choice = settings.choice(flags);
    let target = access.target(&choice)?;
    let failed = |error: ProviderError| Failure { exit: Exit::Failed, message: error.to_string() };
    let mut message = match (key_command, target.method()) {
        (Some(line), _) => target.store_command(&line).map_err(failed)?,
        (None, Method::Device) => target
            .approve_in_browser(&Cancel::new()?, |pending| output::progress(&pending.instructions))
            .map_err(failed)?,
        (None, Method::Key) => {
            let key = if io::stdin().is_terminal() {
                read_unseen(&format!("Key for {} at {} (unseen): ", target.provider, target.host))?
            } else {
                let mut piped = Vec::new();
                io::stdin().take(MAX_KEY as u64 + 1).read_to_end(&mut piped)?;
                Some(piped)
            };
            let Some(key) = key else { return Ok(Exit::Interrupted) };
            target.store_key(&String::from_utf8_lossy(&key))?
        }
    };
    let usual = access.endpoint(&settings.choice(Choice::default()));
    if !usual.is_ok_and(|it| it.provider_id() == target.provider && it.host() == target.host) {
        message += &match access.endpoint(&choice) {
            Err(gateway @ SetupError::GatewayWithoutKey { .. }) => format!("\nBut {gateway}."),
            _ => format!("\n--provider {}{with_url} uses it.", target.provider),
        };
    }
    format.show(&Done { providers: vec![target.provider], message })
}

pub fn log_out(
    place: &Launch,
    provider: Option<String>,
    all: bool,
    format: Format,
) -> Result<Exit, Failure> {
    // A mistake in the settings must not keep a key on disk.
    let access = place.access(&Settings::default());
    if provider.is_none()
        && !all
        && let several @ [_, _, ..] = &*access.logged_in()?
    {
        let several = several.join(", ");
        return Err(UsageError(format!("name one of {several}, or give --all")).into());
    }
    let providers = access.log_out(provider.as_deref())?;
    let message = match providers.join(", ") {
        none if none.is_empty() => "There was no such login to remove.".to_owned(),
        names => {
            format!("Logged out of {names}. What was stored works until its issuer revokes it.")
        }
    };
    format.show(&Done { providers, message })
}

/// One line from the terminal, with no echo. `None` if the person gives up.
fn read_unseen(prompt: &str) -> io::Result<Option<Vec<u8>>> {
    const CTRL_C: u8 = 3;
    const CTRL_D: u8 = 4;
    const CTRL_U: u8 = 21;
    let read = || {
        write!(io::stderr(), "{}", Inert::line(prompt))?;
        let mut line = Vec::new();
        for byte in io::stdin().lock().bytes() {
            match byte? {
                b'\r' | b'\n' => return Ok(Some(line)),
                CTRL_C | CTRL_D => break,
                CTRL_U => line.clear(),
                0x08 | 0x7f => drop(line.pop()),
                byte if line.len() <= MAX_KEY => line.push(byte),
                _ => {}
            }
        }
        Ok(None)
    };
    enable_raw_mode()?;
    let line = read();
    // The rest of a paste must not reach the shell.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    disable_raw_mode()?;
    output::progress("");
    line
}
