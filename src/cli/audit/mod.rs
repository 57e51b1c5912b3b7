//! `vouchsafe audit`.

pub mod args;
mod bar;
mod erase;
mod export;
mod key;
mod sources;
mod witness;

use std::path::PathBuf;
use std::sync::Arc;

use vouchsafe_broker::journal::Progress;

use self::args::{Audit, Sources};
use self::bar::Bar;
use self::sources::{Found, Opened};
use super::exit::{Exit, Failure};
use super::interactive::mode;
use super::output::{self, Format};
use crate::config::UsageError;
use crate::outbox::Health;
use crate::session::Launch;
use crate::tui::draw::Mode;
use crate::views::Verified;
use crate::views::audit::{Candidate, Replay, Replays, Roster, Survey, Testimony, WithWitness};

pub fn run(place: &Launch, command: Audit, format: Format, plain: bool) -> Result<Exit, Failure> {
    match command {
        Audit::Verify { sources, witness } => {
            let is_rich = format == Format::Text && mode(plain, &place.env) == Mode::Rich;
            verify(place, &sources, &witness, format, is_rich.then(Bar::on_a_terminal).flatten())
        }
        Audit::Flush => flush(place, format),
        Audit::Replay { sources, policy } => replay(place, &sources, policy.as_deref(), format),
        Audit::Export(flags) => export::run(place, flags, format),
        Audit::Erase(flags) => erase::run(place, &flags, format),
        Audit::Key { action } => key::run(&place.dirs.store(), action, format),
    }
}

fn verdict(good: bool) -> Exit {
    if good { Exit::Done } else { Exit::Unverified }
}

fn flush(place: &Launch, format: Format) -> Result<Exit, Failure> {
    let outbox = place.outbox()?;
    place.dirs.store().sessions()?;
    outbox.flush();
    let health = Health::of(&outbox);
    format.show(&health)?;
    Ok(verdict(health.delivered))
}

fn verify(
    place: &Launch,
    sources: &Sources,
    witnesses: &[PathBuf],
    format: Format,
    bar: Option<Arc<dyn Progress>>,
) -> Result<Exit, Failure> {
    if sources.bundle.is_some() && sources.sessions.session.is_some() {
        return Err(UsageError("a bundle is verified whole; leave out --session".into()).into());
    }
    // Before the journals, which may grow meanwhile.
    let heads = (!witnesses.is_empty()).then(|| witness::heads(witnesses)).transpose()?;
    if sources.bundle.is_none() && sources.sessions.all {
        // To a witness, a store with no session left is a finding.
        if heads.is_none() {
            sources::ids(place, &sources.sessions)?;
        }
        let store = sources::local(place, sources)?;
        let survey = Survey::of(&store.clone().reporting(bar))?;
        let heard =
            heads.map(|heads| Testimony::of(&heads, witness::local(&store, store.sessions()?)?));
        return conclude(survey.verified, survey, heard.transpose()?, format);
    }
    let opened = Opened::reporting(place, sources, bar.clone())?;
    if let (Some(fleet), Some(key)) = (&opened.fleet, &sources.key) {
        let signers = witness::fleet(fleet, &Roster::load(key)?);
        let heard = heads.map(|heads| Testimony::of(&heads, signers));
        return conclude(fleet.verified, fleet, heard.transpose()?, format);
    }
    let Found { store, id, .. } = &opened.sessions[0];
    let verified = Verified::check(&store.clone().reporting(bar), id)?;
    let heard = heads.map(|mut heads| {
        heads.retain(|head| head.session == *id);
        Testimony::of(&heads, witness::local(store, vec![id.clone()])?)
    });
    conclude(verified.verified, verified, heard.transpose()?, format)
}

fn conclude(
    good: bool,
    view: impl std::fmt::Display + serde::Serialize,
    testimony: Option<Testimony>,
    format: Format,
) -> Result<Exit, Failure> {
    let Some(testimony) = testimony else { return format.show(&view).map(|_| verdict(good)) };
    let good = good && testimony.agrees();
    format.show(&WithWitness { view, testimony }).map(|_| verdict(good))
}

fn replay(
    place: &Launch,
    sources: &Sources,
    policy: Option<&str>,
    format: Format,
) -> Result<Exit, Failure> {
    let ground = place.dirs.ground(place.workspace.clone());
    let candidate = policy.map(|name| Candidate::load(name, name.as_ref(), &ground)).transpose()?;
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
