//! The extensions and tools that a launch would have. Nothing starts, and no journal is left.

use std::sync::Arc;

use vouchsafe_broker::Broker;
use vouchsafe_broker::redact::Masker;

use super::plugins::anywhere;
use super::program::in_dry_run;
use super::{Launch, SessionError, Sink};
use crate::extensions::hooks::Summary;
use crate::extensions::{Extensions, Loaded, Report};
use crate::history::{Logged, State};
use crate::tools::Toolbox;
use crate::views::{Servers, Tools};

pub(super) fn loaded(launch: &Launch, broker: &Broker) -> Result<Extensions, SessionError> {
    let extensions = Extensions::new(&launch.dirs, &launch.workspace);
    extensions.refresh(broker)?;
    Ok(extensions)
}

fn survey<T>(
    launch: &Launch,
    state: Option<State>,
    look: impl FnOnce(&Extensions, &Broker) -> T,
) -> Result<T, SessionError> {
    let unheard: Sink = Arc::new(drop);
    in_dry_run(launch, state, &unheard, |broker| Ok(look(&loaded(launch, broker)?, broker)))
}

pub fn list_hooks(launch: &Launch) -> Result<Loaded<Summary>, SessionError> {
    survey(launch, None, |extensions, broker| extensions.hooks.report(broker))
}

pub fn list_servers(launch: &Launch) -> Result<Servers, SessionError> {
    Ok(Servers(survey(launch, None, Extensions::report)?.servers))
}

/// As they would stand if that session were resumed, or else in a new one.
pub fn list_tools(launch: &Launch, state: Option<State>) -> Result<Tools, SessionError> {
    survey(launch, state, |extensions, broker| {
        broker.probe()?;
        let toolbox = Toolbox::of(broker, extensions);
        Ok(Tools::of(toolbox, broker.log().state()))
    })?
}

pub fn survey_extensions(launch: &Launch) -> Result<(Report, Arc<Masker>), SessionError> {
    let (launch, _nowhere) = anywhere(launch)?;
    Ok((survey(&launch, None, Extensions::report)?, Arc::new(launch.masker())))
}
