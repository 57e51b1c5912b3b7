//! What a person has set up to reach providers: named providers, stored logins and the environment.
//! All of it comes from outside the workspace.

mod aws;
mod command;
mod keyring;
mod logins;
mod oauth;
mod secrets;
mod select;
mod server;
mod target;

use std::path::PathBuf;

use vouchsafe_broker::host::Launcher;
use vouchsafe_policy::AbsPath;

use self::logins::Logins;
use super::endpoint::Address;
use super::preset::{VENDORS, preset_names};
use super::{Choice, Endpoint, SetupError};
use crate::config::models::definition::Definitions;
use crate::config::{Dirs, Env, Settings, Sources, UsageError};

pub(super) use self::aws::add_signature;
pub(super) use self::keyring::Keyring;
pub use self::keyring::MAX_KEY;
pub use self::oauth::Pending;
pub use self::secrets::Secrets;
pub(super) use self::select::keyring;
pub use self::server::ServerLogin;
pub use self::target::{Method, Target};

#[derive(Clone)]
pub struct Access {
    pub(super) definitions: Definitions,
    sources: Sources,
    logins: Logins,
    env: Env,
    home: PathBuf,
    launcher: Launcher,
}

impl Access {
    #[expect(clippy::disallowed_methods, reason = "runs the person's key commands")]
    pub fn new(settings: &Settings, dirs: &Dirs, env: &Env, workspace: &AbsPath) -> Self {
        Self {
            definitions: settings.providers.clone(),
            sources: settings.sources.clone(),
            logins: Logins::new(dirs),
            env: env.clone(),
            home: dirs.home.to_path_buf(),
            launcher: Launcher::new(dirs, env.clone(), [workspace.clone()]),
        }
    }

    /// It runs no key command and contacts nobody.
    pub fn endpoint(&self, choice: &Choice) -> Result<Endpoint, SetupError> {
        let choice = self.sources.settle(choice).map_err(|it| SetupError::Managed(it.0))?;
        Endpoint::resolve_with(&choice, &|name| self.env.text(name), Some(self))
    }

    /// The person's own providers, then the presets.
    pub fn names(&self) -> Vec<String> {
        let presets = preset_names().filter(|name| self.definitions.get(name).is_none());
        self.definitions.names().chain(presets).map(str::to_owned).collect()
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.get(name).is_some()
    }

    /// What a login for this choice would be stored for.
    pub fn target(&self, choice: &Choice) -> Result<Target, UsageError> {
        // No login is for a gateway that only a variable names.
        let is_gateway = |name: &str| VENDORS.iter().any(|it| it.gateway_variable() == Some(name));
        let env = |name: &str| self.env.text(name).filter(|_| !is_gateway(name));
        let address = Address::of(&self.sources.settle(choice)?, &env, Some(self));
        let address = address.map_err(|error| match error {
            // The name is not repeated, since a key typed in its place would be.
            SetupError::NoProvider | SetupError::UnknownProvider { .. } => {
                UsageError(format!("name a provider to log in to: {}", self.names().join(", ")))
            }
            other => UsageError::from_cause(other),
        })?;
        Target::new(self, &address)
    }

    /// Removes one provider's logins, or all. Returns the providers that had any.
    pub fn log_out(&self, provider: Option<&str>) -> Result<Vec<String>, UsageError> {
        self.logins.remove(provider).map_err(UsageError)
    }

    /// The providers that have a stored login.
    pub fn logged_in(&self) -> Result<Vec<String>, UsageError> {
        self.logins.providers().map_err(UsageError)
    }
}
