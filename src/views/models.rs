//! `models`: what the provider in use lists, beside what the session has seen answer.

use std::fmt;

use serde::Serialize;

use super::{Contacts, row, token};
use crate::provider::{ConnectionState, Probe};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Models {
    provider_id: Option<String>,
    /// Why the provider's own list is missing.
    problem: Option<String>,
    models: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    model_id: String,
    state: State,
    in_use: bool,
    context_window: Option<u64>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    Available,
    /// Its latest request failed, or its provider does not answer.
    Unavailable,
    /// The provider does not list it, and it has not answered.
    Unresolved,
}

impl Models {
    /// `named` is the model that requests would ask for, if that is known.
    pub fn of(probe: &Probe, named: Option<&str>, contacts: &Contacts) -> Self {
        let Probe { ping, models } = probe;
        let recorded = (contacts.model.as_ref())
            .filter(|info| info.provider == ping.provider && info.host == ping.host);
        let in_use = named.or(recorded.map(|info| &*info.model));
        let listed = models.as_deref().unwrap_or_default();
        let contact = contacts.with(&ping.provider, &ping.host);
        let down = matches!(ping.state, ConnectionState::Unavailable | ConnectionState::Unhealthy);
        let entry = |id: &str, window: Option<u64>, is_listed: bool| Entry {
            model_id: id.to_owned(),
            state: match contact {
                _ if down => State::Unavailable,
                Some(contact) if contact.failed.contains(id) => State::Unavailable,
                Some(contact) if contact.answered.contains(id) => State::Available,
                _ if is_listed => State::Available,
                _ => State::Unresolved,
            },
            in_use: in_use == Some(id),
            context_window: window
                .or(recorded.filter(|info| info.model == id).and_then(|info| info.context_window)),
        };
        let unlisted = in_use.filter(|id| listed.iter().all(|it| it.id != *id));
        let entries = unlisted.map(|id| entry(id, None, false)).into_iter();
        Self {
            provider_id: Some(ping.provider.clone()),
            problem: models.as_ref().err().map(ToString::to_string),
            models: entries.chain(listed.iter().map(|it| entry(&it.id, it.window, true))).collect(),
        }
    }

    /// With no provider to ask, nothing is known to be available now.
    pub fn unasked(contacts: &Contacts, why: &str) -> Self {
        let entry = contacts.model.as_ref().map(|info| Entry {
            model_id: info.model.clone(),
            state: State::Unresolved,
            in_use: true,
            context_window: info.context_window,
        });
        Self {
            provider_id: contacts.model.as_ref().map(|info| info.provider.clone()),
            problem: Some(why.to_owned()),
            models: entry.into_iter().collect(),
        }
    }
}

impl fmt::Display for Models {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Provider", &self.provider_id)?;
        if let Some(problem) = &self.problem {
            row(to, "Problem", problem.lines().map(str::trim).filter(|it| !it.is_empty()))?;
        }
        let entry = |it: &Entry| {
            let in_use = if it.in_use { "; in use" } else { "" };
            let window = it.context_window.map(|it| format!("; {it} tokens")).unwrap_or_default();
            format!("{}  {}{in_use}{window}", it.model_id, token(&it.state))
        };
        row(to, "Models", self.models.iter().map(entry))
    }
}
