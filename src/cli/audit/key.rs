//! `audit key`.

use std::fmt;
use std::io::{self, IsTerminal, Read};

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use vouchsafe_broker::journal::{PublicKey, Rotation, Store};

use super::args::KeyAction;
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, Format};
use crate::config::UsageError;
use crate::views::row;

/// As text it is the key alone, which is a roster of one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown {
    public_key: PublicKey,
}

#[derive(Serialize)]
struct Rotated(Rotation);

#[expect(clippy::disallowed_methods, reason = "changes the signing key, at the person's command")]
pub fn run(
    store: &Store,
    action: Option<KeyAction>,
    pem: bool,
    format: Format,
) -> Result<Exit, Failure> {
    let public_key = match action {
        // A new key would not verify the journals of a lost one.
        None if store.sessions()?.is_empty() => store.ensure_key()?,
        None => store.public_key()?,
        Some(KeyAction::Import) if io::stdin().is_terminal() => {
            return Err(UsageError("pipe the key in, so that it is not shown".to_owned()).into());
        }
        Some(KeyAction::Import) => {
            let seed = SecretString::from(io::read_to_string(io::stdin().take(4096))?);
            store.import_key(seed.expose_secret())?
        }
        Some(KeyAction::Rotate) => {
            let rotated = Rotated(store.rotate_key()?);
            format.show(&rotated)?;
            return Ok(super::verdict(rotated.0.left.is_empty()));
        }
    };
    if pem {
        return Ok(output::out(&public_key.to_pem()).map(|()| Exit::Done)?);
    }
    format.show(&Shown { public_key })
}

impl fmt::Display for Shown {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "{}", self.public_key)
    }
}

impl fmt::Display for Rotated {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rotation { retired_key, public_key, signed, left } = &self.0;
        writeln!(to, "The key is replaced. Add the new one to your roster, if there is one.")?;
        row(to, "Public key", [public_key])?;
        row(to, "Retired key", [retired_key])?;
        row(to, "Journals signed", [signed])?;
        row(to, "Left as damaged", left)
    }
}
