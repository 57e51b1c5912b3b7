//! Whether a provider answers. It is asked for its models, which costs nothing.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Client, Endpoint, ProviderError, Served, discover};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConnectionState {
    Unconfigured,
    /// Nothing says yet whether it works.
    Configured,
    /// A request is on its way.
    Checking,
    Available,
    /// It cannot be reached, or it refuses the key.
    Unavailable,
    Unhealthy,
    /// It has failed several times in a row.
    Quarantined,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ping {
    pub provider: String,
    pub host: String,
    pub state: ConnectionState,
    pub millis: u64,
}

pub struct Probe {
    pub ping: Ping,
    pub models: Result<Vec<Served>, ProviderError>,
}

impl Probe {
    pub fn of(endpoint: &Endpoint) -> Self {
        let client = Client::new(endpoint.clone());
        let ready = endpoint.keyring.key(None).and_then(|_| client.http());
        let started = Instant::now();
        let served = ready.and_then(|http| discover::list(http, endpoint, None));
        let millis = started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let state = match &served {
            Ok(_) => ConnectionState::Available,
            // Some gateways serve models and do not list them.
            Err(ProviderError::WrongAddress { .. }) => ConnectionState::Configured,
            Err(
                ProviderError::Unreachable { .. }
                | ProviderError::UnknownIssuer { .. }
                | ProviderError::Auth { .. }
                | ProviderError::Credential(_)
                | ProviderError::Local { .. },
            ) => ConnectionState::Unavailable,
            Err(_) => ConnectionState::Unhealthy,
        };
        let provider = endpoint.provider_id().to_owned();
        let host = endpoint.host().to_owned();
        Self { ping: Ping { provider, host, state, millis }, models: served }
    }
}
