//! `audit erase`.

use std::io::{self, IsTerminal, Read};

use vouchsafe_broker::journal::Eraser;

use super::args::{Erase, Sessions};
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, Format};
use crate::config::{Ceiling, UsageError};
use crate::history::{Erasure, Target, Text};
use crate::session::Launch;

const MAX_REASON: usize = 500;
const MAX_TEXT: u64 = 64 << 10;

pub fn run(place: &Launch, flags: &Erase, format: Format) -> Result<Exit, Failure> {
    Ceiling::load()?.admit_erasure()?;
    if flags.reason.len() > MAX_REASON {
        return Err(UsageError(format!("a reason has {MAX_REASON} bytes at most")).into());
    }
    let mut sessions = flags.sessions.clone();
    let target = match (&flags.text, flags.before) {
        (Some(_), _) => {
            sessions = Sessions { session: None, all: true };
            Target::Holding(text(&flags.reason)?)
        }
        (None, Some(before)) => Target::UnusedSince(Some(before)),
        (None, None) => Target::Sessions { every: sessions.all },
    };
    let store = place.dirs.store();
    let mut erasure = Erasure::plan(&store, &super::sources::ids(place, &sessions)?, target);
    if flags.yes {
        erasure.carry_out(&store, Eraser::User, &flags.reason);
    }
    format.show(&erasure)?;
    Ok(match () {
        () if !erasure.left.is_empty() => Exit::Failed,
        () if !flags.yes && !erasure.is_empty() => Exit::NeededApproval,
        () if !erasure.still_in.is_empty() || !erasure.parts_in.is_empty() => Exit::Failed,
        () => Exit::Done,
    })
}

fn text(reason: &str) -> Result<Text, Failure> {
    if io::stdin().is_terminal() {
        output::progress("Enter the text to erase, and then Ctrl-D.");
    }
    let given = io::read_to_string(io::stdin().take(MAX_TEXT + 1))
        .map_err(|why| UsageError(format!("cannot read the text to erase: {why}")))?;
    if given.len() as u64 > MAX_TEXT {
        return Err(UsageError("the text to erase has 64 KiB at most".to_owned()).into());
    }
    let text = Text::new(&given)?;
    if text.is_in(reason.as_bytes()) {
        return Err(
            UsageError("the reason holds that text, and is kept for good".to_owned()).into()
        );
    }
    Ok(text)
}
