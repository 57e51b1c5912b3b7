//! `activity`, on this machine or in a bundle.

use vouchsafe_common::text::count;

use super::args::{self, Sessions, Sources};
use super::sources::Opened;
use super::verdict;
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, Format};
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::{Activity, Evidence, Order, Stored};

pub fn run(place: &Launch, flags: args::Activity, format: Format) -> Result<Exit, Failure> {
    let sessions = Sessions { session: flags.session, all: false };
    let sources = Sources { sessions, bundles: flags.bundles };
    let opened = Opened::of(place, &sources)?;
    let problems = opened.problems();
    problems.iter().for_each(|it| output::error(it));
    let Some(found) = opened.sessions.iter().max_by_key(|it| &it.id) else {
        let empty = || UsageError("the bundle holds no session".to_owned());
        return if problems.is_empty() { Err(empty().into()) } else { Ok(Exit::Unverified) };
    };
    if opened.sessions.len() > 1 {
        let others = opened.sessions.iter().filter(|it| it.id != found.id).map(|it| it.id.clone());
        let others = vouchsafe_common::text::some_of(others.rev()).unwrap_or_default();
        let all = count(opened.sessions.len(), "session");
        output::progress(&format!(
            "This is the latest of {all}. --session shows another: {others}."
        ));
    }
    let limit = if flags.record.is_some() { 0 } else { flags.limit };
    let (mut activity, is_sound) = match Activity::recent(&found.store, &found.id, limit)? {
        Some(recent) => (recent, true),
        None => {
            let stored = Stored::read(&found.store, &found.id)?;
            (Activity::of(&stored, limit), stored.damage.is_empty())
        }
    };
    activity.complete &= opened.lost().all(|id| id != found.id);
    match flags.record {
        Some(number) => {
            let row = activity.records.iter().find(|row| row.evidence().any(|seq| seq == number));
            let row = row.ok_or_else(|| {
                UsageError(format!("session {} shows no record {number}", found.id))
            })?;
            format.show(&Evidence::of(&found.store, &found.id, row)?)?
        }
        None if flags.in_order => {
            format.show(&Activity { order: Order::AsTheyHappened, ..activity })?
        }
        None => format.show(&activity)?,
    };
    Ok(verdict(is_sound && problems.is_empty()))
}
