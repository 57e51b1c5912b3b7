//! `vouchsafe audit`.

pub mod activity;
pub mod args;
mod attest;
mod bar;
mod blame;
mod check;
mod erase;
mod export;
mod git;
mod key;
mod locate;
mod present;
mod sources;
mod witness;

use std::path::PathBuf;
use std::sync::Arc;

use vouchsafe_broker::journal::Progress;

use self::args::{Audit, Sources};
use self::bar::Bar;
use self::sources::Opened;
use super::exit::{Exit, Failure};
use super::interactive::mode;
use super::output::{self, Format};
use crate::config::UsageError;
use crate::outbox::Health;
use crate::session::Launch;
use crate::tui::draw::Mode;
use crate::views::Verified;
use crate::views::audit::{Found, Replay, Replays, Survey, Testimony, WithWitness, for_each};

pub fn run(place: &Launch, command: Audit, format: Format, plain: bool) -> Result<Exit, Failure> {
    match command {
        Audit::Verify { sources, attestation: Some(file), base, .. } => {
            attest::verify(place, &file, &sources, base.as_deref(), format)
        }
        Audit::Verify { sources, witness, .. } => {
            let is_rich = format == Format::Text && mode(plain, &place.env) == Mode::Rich;
            verify(place, &sources, &witness, format, is_rich.then(Bar::on_a_terminal).flatten())
        }
        Audit::Check { sources, standard, period } => {
            let compliance = check::run(place, &sources, &standard, period.into())?.compliance;
            format.show(&compliance).map(|_| verdict(compliance.passed))
        }
        Audit::Blame { file, bundles } => blame::run(place, &file, bundles, format),
        Audit::Attest { range, output } => attest::sign(place, &range, &output, format),
        Audit::Flush => flush(place, format),
        Audit::Replay { sources, policy } => replay(place, &sources, policy.as_deref(), format),
        Audit::Export(flags) => export::run(place, flags, format),
        Audit::Erase(flags) => erase::run(place, &flags, format),
        Audit::Key { action, pem } => key::run(&place.dirs.store(), action, pem, format),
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
    if sources.bundles.bundle.is_some() && sources.sessions.session.is_some() {
        return Err(UsageError("a bundle is verified whole; leave out --session".into()).into());
    }
    // Before the journals, which may grow meanwhile.
    let heads = (!witnesses.is_empty()).then(|| witness::heads(witnesses)).transpose()?;
    if sources.bundles.bundle.is_none() && sources.sessions.all {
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
    let heard = heads.map(|heads| witness::testimony(place, sources, &opened, heads));
    if let Some(fleet) = &opened.fleet {
        return conclude(fleet.verified, fleet, heard.transpose()?, format);
    }
    let Found { store, id, .. } = &opened.sessions[0];
    let verified = Verified::check(&store.clone().reporting(bar), id)?;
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
    let candidate = policy.map(|name| check::candidate(place, name)).transpose()?;
    let opened = Opened::of(place, sources)?;
    let mut replays =
        Replays::from_iter(for_each(&opened.sessions, |it| Replay::of(it, candidate.as_ref()))?);
    let problems = opened.problems();
    problems.iter().for_each(|it| output::error(it));
    replays.consistent &= problems.is_empty();
    match &replays.sessions[..] {
        [one] if !sources.sessions.all && sources.bundles.bundle.is_none() => {
            let error = one.error.clone().or(problems.into_iter().next());
            format.show(&Replay { consistent: replays.consistent, error, ..one.clone() })?
        }
        _ => format.show(&replays)?,
    };
    if format == Format::Text {
        output::progress(
            "That is by the policy that each session had. `audit check --policy FILE` holds them to yours.",
        );
    }
    Ok(verdict(replays.consistent))
}
