//! `audit check`, and the same check for a report.

use super::args::{Sources, StandardArgs};
use super::sources::Opened;
use super::witness;
use crate::cli::exit::Failure;
use crate::session::Launch;
use crate::views::audit::{Candidate, Compliance, Period, Standard, Testimony};

pub struct Checked {
    pub opened: Opened,
    pub compliance: Compliance,
    pub testimony: Option<Testimony>,
}

pub fn run(
    place: &Launch,
    sources: &Sources,
    flags: &StandardArgs,
    period: Period,
) -> Result<Checked, Failure> {
    let policy = flags.policy.as_deref().map(|name| candidate(place, name)).transpose()?;
    // Before the journals, which may grow meanwhile.
    let heads = (!flags.witness.is_empty()).then(|| witness::heads(&flags.witness)).transpose()?;
    let opened = Opened::of(place, sources)?;
    let testimony =
        heads.map(|heads| witness::testimony(place, sources, &opened, heads)).transpose()?;
    let standard = Standard { policy, require_managed: flags.require_managed, period, testimony };
    let mut compliance = Compliance::of(&opened.sessions, &opened.problems(), &standard)?;
    opened.omissions(sources, period).into_iter().for_each(|why| compliance.doubt_record(why));
    compliance.exported = opened.exported();
    compliance.is_only_the_latest = opened.is_only_the_latest(sources);
    compliance.refused_launches = opened.refused_launches();
    Ok(Checked { opened, compliance, testimony: standard.testimony })
}

pub fn candidate(place: &Launch, name: &str) -> Result<Candidate, Failure> {
    Ok(Candidate::load(name, name.as_ref(), &place.dirs.ground(place.workspace.clone()))?)
}
