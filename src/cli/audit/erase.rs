//! `audit erase`.

use super::args::Erase;
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::Format;
use crate::config::{Ceiling, UsageError};
use crate::history::Erasure;
use crate::session::Launch;

const MAX_REASON: usize = 500;

pub fn run(place: &Launch, flags: &Erase, format: Format) -> Result<Exit, Failure> {
    Ceiling::load()?.admit_erasure()?;
    if flags.reason.len() > MAX_REASON {
        return Err(UsageError(format!("a reason has {MAX_REASON} bytes at most")).into());
    }
    let store = place.dirs.store();
    let mut erasure =
        Erasure::plan(&store, &super::sources::ids(place, &flags.sessions)?, flags.before);
    if flags.yes {
        erasure.carry_out(&store, &flags.reason);
    }
    format.show(&erasure)?;
    Ok(match () {
        () if !erasure.left.is_empty() => Exit::Failed,
        () if !flags.yes && !erasure.sessions.is_empty() => Exit::NeededApproval,
        () => Exit::Done,
    })
}
