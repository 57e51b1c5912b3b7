//! A resumed conversation goes on with the provider that is set up now, which may not be its own.

use vouchsafe_policy::Host;

use crate::config::UsageError;
use crate::history::{Line, Record};

/// What to say before the history goes to `host`, which no flag named. A conversation that has
/// stayed on the person's own machine or network does not leave it unasked.
pub fn announce_move(earlier: &[Line], host: &str) -> Result<Option<String>, UsageError> {
    let last = earlier.iter().rev().find_map(|line| match &line.record {
        Record::Request { provider, host, .. } => Some((provider, host)),
        _ => None,
    });
    let Some((provider, before)) = last.filter(|(_, before)| *before != host) else {
        return Ok(None);
    };
    let said = format!("This session last used {provider} at {before}");
    let is_local = |host: &str| host.parse::<Host>().is_ok_and(|it| it.is_local());
    if is_local(before) && !is_local(host) {
        return Err(UsageError(format!(
            "{said}, and going on would send all of it to {host}. Say which you mean with \
             --provider or --base-url."
        )));
    }
    Ok(Some(format!("{said}. It now goes to {host}.")))
}
