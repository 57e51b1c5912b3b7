//! `vouchsafe connections`, `models` and `ping`. They work before there is any session.

use super::args::{ModelArgs, Which};
use super::exit::{Exit, Failure};
use super::output::Format;
use crate::config::WorkspaceState;
use crate::provider::{Choice, ConnectionState, Probe};
use crate::session::Launch;
use crate::views::{Connections, Contacts, Models, Pinged};

pub fn list(place: &Launch, which: Which, format: Format) -> Result<Exit, Failure> {
    let settings = place.settings()?;
    let access = place.access(settings);
    let chosen = access.endpoint(&settings.choice(Choice::default())).ok();
    format.show(&Connections::of(&access, chosen.as_ref(), &contacts(place, which)?))
}

pub fn models(
    place: &Launch,
    which: Which,
    flags: ModelArgs,
    format: Format,
) -> Result<Exit, Failure> {
    let settings = place.settings()?;
    let contacts = contacts(place, which)?;
    let access = place.access(settings);
    let stored = settings.choice(Choice::default());
    let endpoint = if flags != ModelArgs::default() {
        Ok(super::endpoint(place, settings, flags)?)
    } else if contacts.model.is_some() {
        let why = "the set-up does not lead to the session's endpoint, so it was not asked; name \
            one with --provider or --base-url";
        contacts.endpoint(&access, &stored).ok_or_else(|| why.to_owned())
    } else {
        access.endpoint(&stored).map_err(|error| error.to_string())
    };
    format.show(&match endpoint {
        Ok(endpoint) => Models::of(&Probe::of(&endpoint), endpoint.model(), &contacts),
        Err(why) => Models::unasked(&contacts, &why),
    })
}

pub fn ping(place: &Launch, flags: ModelArgs, format: Format) -> Result<Exit, Failure> {
    let endpoint = super::endpoint(place, place.settings()?, flags)?;
    let pinged = Pinged::of(&Probe::of(&endpoint));
    format.show(&pinged)?;
    Ok(if pinged.state == ConnectionState::Available { Exit::Done } else { Exit::Failed })
}

fn contacts(place: &Launch, which: Which) -> Result<Contacts, Failure> {
    if which.session.is_none() && place.dirs.latest_session(&place.workspace, None).is_none() {
        return Ok(Contacts::default());
    }
    Ok(Contacts::of(&super::stored(place, which)?)?)
}
