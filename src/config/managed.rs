//! The limits that the administrator's policy sets on providers and erasure.

use reqwest::Url;
use vouchsafe_broker::managed::{DIRECTORY, POLICY, read};
use vouchsafe_policy::{AbsPath, Ground, Host, Layer, LayerKind};

use super::UsageError;
use super::address::host_and_port;

/// The managed policy's limits on what happens outside any session's decisions.
#[derive(Debug, Default)]
pub struct Ceiling {
    providers: Option<Vec<Host>>,
    erasure: Option<bool>,
}

impl Ceiling {
    pub fn load() -> Result<Self, UsageError> {
        let Some(text) = read(POLICY)? else { return Ok(Self::default()) };
        // These limits name no path, so any ground will do.
        let place = AbsPath::new(DIRECTORY).map_err(UsageError::from_cause)?;
        let ground = Ground { workspace: place.clone(), home: place, own_directories: Vec::new() };
        let Layer { providers, erasure, .. } =
            Layer::parse(&text, LayerKind::Managed, POLICY, &ground)
                .map_err(UsageError::from_cause)?;
        Ok(Self { providers, erasure })
    }

    pub fn admit_provider(&self, url: &Url) -> Result<(), UsageError> {
        let Some(listed) = &self.providers else { return Ok(()) };
        let host = host_and_port(url);
        if host.parse().is_ok_and(|host| listed.iter().any(|it| it.covers(&host))) {
            return Ok(());
        }
        let listed: Vec<_> = listed.iter().map(Host::to_string).collect();
        let listed = if listed.is_empty() { "none".to_owned() } else { listed.join(", ") };
        Err(UsageError(format!(
            "rule `providers` in {POLICY} forbids a provider at {host}; it allows {listed}"
        )))
    }

    pub fn admit_erasure(&self) -> Result<(), UsageError> {
        match self.erasure {
            Some(false) => Err(UsageError(format!("rule `erasure` in {POLICY} forbids erasing"))),
            Some(true) | None => Ok(()),
        }
    }
}
