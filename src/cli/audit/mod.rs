//! `vouchsafe audit`.

pub mod args;
mod erase;
mod export;
mod key;
mod sources;

use self::args::{Audit, Sources};
use self::sources::Opened;
use super::exit::{Exit, Failure};
use super::output::{self, Format};
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::Verified;
use crate::views::audit::{Candidate, Replay, Replays, Survey};

pub fn run(place: &Launch, command: Audit, format: Format) -> Result<Exit, Failure> {
    match command {
        Audit::Verify(sources) => verify(place, &sources, format),
        Audit::Replay { sources, policy } => replay(place, &sources, policy.as_deref(), format),
        Audit::Export(flags) => export::run(place, flags, format),
        Audit::Erase(flags) => erase::run(place, &flags, format),
        Audit::Key { action } => key::run(&place.dirs.store(), action, format),
    }
}

fn verdict(good: bool) -> Exit {
    if good { Exit::Done } else { Exit::Unverified }
}

fn verify(place: &Launch, sources: &Sources, format: Format) -> Result<Exit, Failure> {
    if sources.bundle.is_some() && sources.sessions.session.is_some() {
        return Err(UsageError("a bundle is verified whole; leave out --session".into()).into());
    }
    let opened = Opened::of(place, sources)?;
    let good = match (&opened.fleet, opened.sessions.first()) {
        (Some(fleet), _) => format.show(fleet).map(|_| fleet.verified)?,
        (None, Some(one)) if !sources.sessions.all => {
            let verified = Verified::check(&one.store, &one.id)?;
            format.show(&verified).map(|_| verified.verified)?
        }
        (None, _) => {
            let survey = Survey::of(&sources::local(place, sources)?)?;
            format.show(&survey).map(|_| survey.verified)?
        }
    };
    Ok(verdict(good))
}

fn replay(
    place: &Launch,
    sources: &Sources,
    policy: Option<&str>,
    format: Format,
) -> Result<Exit, Failure> {
    let ground = place.dirs.ground(place.workspace.clone());
    let candidate = policy.map(|name| Candidate::load(name, &ground)).transpose()?;
    let opened = Opened::of(place, sources)?;
    let each = opened.sessions.iter().map(|it| Replay::of(&it.store, &it.id, candidate.as_ref()));
    let mut replays: Replays = each.collect::<Result<_, _>>()?;
    let problems = opened.problems();
    problems.iter().for_each(|it| output::error(it));
    replays.consistent &= problems.is_empty();
    match &replays.sessions[..] {
        [one] if !sources.sessions.all && sources.bundle.is_none() => format.show(one)?,
        _ => format.show(&replays)?,
    };
    Ok(verdict(replays.consistent))
}
