//! The login for an MCP server, which is kept and masked like a provider's.

use serde_json::Value;

use super::logins::{Login, Logins, Slot};
use super::secrets;
use crate::config::Dirs;

/// It serves only a server of this name at this address.
pub struct ServerLogin(Slot);

impl ServerLogin {
    pub fn new(dirs: &Dirs, name: &str, url: &str) -> Self {
        Self(Logins::new(dirs).slot(&format!("mcp:{name}"), url))
    }

    pub fn get(&self) -> Result<Option<Value>, String> {
        let stored = self.0.get()?;
        stored.iter().flat_map(Login::secrets).for_each(secrets::learn);
        Ok(if let Some(Login::Server(login)) = stored { Some(login) } else { None })
    }

    /// Replaces it while no other process can, since a refresh token may work only once.
    pub fn replace(
        &self,
        renew: impl FnOnce(Option<Value>) -> Result<Value, String>,
    ) -> Result<Value, String> {
        let held = self.0.hold()?;
        let login = renew(self.get()?)?;
        self.0.put(Login::Server(login.clone()), &held)?;
        Ok(login)
    }
}
