//! `connections` and `ping`. The first contacts nobody: it joins the set-up to the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_common::text::count;

use super::{Stored, row, token};
use crate::history::Record;
use crate::provider::{
    Access, Choice, ConnectionState as State, Endpoint, ModelInfo, Probe, SetupError,
};

const QUARANTINE_AFTER: usize = 3;

/// What a session has seen of the providers, by name.
#[derive(Default)]
pub struct Contacts {
    seen: BTreeMap<String, Contact>,
    /// The model that it last used.
    pub model: Option<ModelInfo>,
}

pub(super) struct Contact {
    host: String,
    latest: State,
    /// In a row.
    failures: usize,
    /// The request that has no answer yet, and its model.
    waiting: Option<(String, String)>,
    pub answered: BTreeSet<String>,
    /// The models whose latest request failed.
    pub failed: BTreeSet<String>,
}

impl Contacts {
    pub fn of(stored: &Stored) -> Result<Self, JournalError> {
        let mut contacts = Self { model: stored.state()?.model, ..Self::default() };
        stored.lines().for_each(|(_, line)| contacts.apply(&line.record));
        Ok(contacts)
    }

    fn apply(&mut self, record: &Record) {
        match record {
            Record::Model(info) => _ = self.at(&info.provider, &info.host),
            Record::Ping(ping) => self.at(&ping.provider, &ping.host).saw(ping.state),
            Record::Request { operation, provider, host, model, .. } => {
                self.at(provider, host).waiting = Some((operation.clone(), model.clone()));
            }
            Record::Reply { operation, .. } => self.ended(operation, State::Available),
            Record::Failure { operation, cancelled: false, .. } => {
                self.ended(operation, State::Unhealthy);
            }
            Record::Failure { .. } | Record::TurnEnd { .. } | Record::Resumed { .. } => {
                self.seen.values_mut().for_each(|contact| contact.waiting = None);
            }
            _ => {}
        }
    }

    fn ended(&mut self, operation: &str, state: State) {
        for contact in self.seen.values_mut() {
            if let Some((_, model)) = contact.waiting.take_if(|(it, _)| it == operation) {
                contact.saw(state);
                contact.failed.remove(&model);
                let worked = state == State::Available;
                if worked { &mut contact.answered } else { &mut contact.failed }.insert(model);
            }
        }
    }

    /// What was seen at another host says nothing of this one.
    fn at(&mut self, provider: &str, host: &str) -> &mut Contact {
        let fresh = || {
            let (failures, waiting, answered, failed) = Default::default();
            let host = host.to_owned();
            let latest = State::Configured;
            Contact { host, latest, failures, waiting, answered, failed }
        };
        let contact = self.seen.entry(provider.to_owned()).or_insert_with(fresh);
        if contact.host != host {
            *contact = fresh();
        }
        contact
    }

    /// How the provider of the session's model stands.
    pub(super) fn state_of_model(&self) -> State {
        let contact = self.model.as_ref().and_then(|it| self.with(&it.provider, &it.host));
        contact.map_or(State::Unconfigured, Contact::state)
    }

    pub(super) fn with(&self, provider: &str, host: &str) -> Option<&Contact> {
        self.seen.get(provider).filter(|contact| contact.host == host)
    }

    /// The session's own endpoint, if the set-up still leads there. A journal never supplies an
    /// address.
    pub fn endpoint(&self, access: &Access, stored: &Choice) -> Option<Endpoint> {
        let info = self.model.as_ref()?;
        let named = Choice { provider: Some(info.provider.clone()), ..Choice::default() };
        let same = |it: &Endpoint| it.provider_id() == info.provider && it.host() == info.host;
        [stored.clone(), named].into_iter().find_map(|choice| {
            let choice = Choice { model: Some(info.model.clone()), ..choice };
            access.endpoint(&choice).ok().filter(same)
        })
    }
}

impl Contact {
    fn saw(&mut self, state: State) {
        match state {
            State::Available => (self.latest, self.failures) = (state, 0),
            State::Unavailable | State::Unhealthy => {
                (self.latest, self.failures) = (state, self.failures + 1);
            }
            _ => {}
        }
    }

    fn state(&self) -> State {
        match self.waiting {
            Some(_) => State::Checking,
            None if self.failures >= QUARANTINE_AFTER => State::Quarantined,
            None => self.latest,
        }
    }
}

#[derive(Serialize)]
pub struct Connections {
    connections: Vec<Connection>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Connection {
    provider_id: String,
    state: State,
    in_use: bool,
    consecutive_failures: usize,
    detail: Option<String>,
}

impl Connections {
    /// `chosen` is the endpoint that a new request would go to.
    pub fn of(access: &Access, chosen: Option<&Endpoint>, contacts: &Contacts) -> Self {
        let in_use = contacts.model.as_ref().map(|info| &*info.provider);
        let in_use = in_use.or(chosen.map(Endpoint::provider_id));
        let mut names = access.names();
        let gone: Vec<_> = contacts.seen.keys().filter(|it| !names.contains(it)).cloned().collect();
        names.extend(gone);
        let connection = |name: String| {
            let contact = contacts.seen.get(&name);
            let (state, detail) = match contact {
                Some(contact) => (contact.state(), None),
                None if chosen.is_some_and(|it| it.provider_id() == name) => {
                    (State::Configured, None)
                }
                None => set_up(access, &name),
            };
            let advice =
                (state == State::Quarantined).then(|| "a reply or a /ping clears it".into());
            Connection {
                in_use: in_use == Some(&name),
                provider_id: name,
                state,
                consecutive_failures: contact.map_or(0, |it| it.failures),
                detail: detail.or(advice),
            }
        };
        Self { connections: names.into_iter().map(connection).collect() }
    }
}

/// The state of a provider that the session has not used.
fn set_up(access: &Access, name: &str) -> (State, Option<String>) {
    let choice = Choice { provider: Some(name.to_owned()), ..Choice::default() };
    match access.endpoint(&choice) {
        Ok(_) if access.defines(name) => (State::Configured, None),
        Ok(endpoint) if endpoint.has_own_key() => (State::Configured, None),
        Ok(_) | Err(SetupError::NoBaseUrl | SetupError::Unset(_)) => (State::Unconfigured, None),
        Err(SetupError::NoKey { login, .. }) => (State::Unconfigured, Some(format!("run {login}"))),
        Err(error) => (State::Unavailable, Some(error.to_string())),
    }
}

impl fmt::Display for Connections {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for it in &self.connections {
            let mut words = vec![token(&it.state)];
            words.extend(it.in_use.then(|| "in use".to_owned()));
            let failures = Some(it.consecutive_failures).filter(|failures| *failures > 0);
            words.extend(failures.map(|it| format!("{} in a row", count(it, "failure"))));
            words.extend(it.detail.clone());
            row(to, &it.provider_id, [words.join("; ")])?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pinged {
    provider_id: String,
    pub state: State,
    latency_ms: u64,
    detail: String,
}

impl Pinged {
    pub fn of(Probe { ping, models }: &Probe) -> Self {
        let detail = match models {
            Ok(models) => format!("it lists {}", count(models.len(), "model")),
            Err(error) => error.to_string(),
        };
        Self {
            provider_id: ping.provider.clone(),
            state: ping.state,
            latency_ms: ping.millis,
            detail,
        }
    }
}

impl fmt::Display for Pinged {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { provider_id, state, latency_ms, detail } = self;
        row(to, provider_id, [&format!("{}; {latency_ms} ms", token(state)), detail])
    }
}
