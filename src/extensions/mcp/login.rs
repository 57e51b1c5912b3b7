//! The token that goes to a server which runs elsewhere.

use reqwest::Url;
use reqwest::header::HeaderValue;
use vouchsafe_broker::Refusal;
use vouchsafe_broker::egress::Route;
use vouchsafe_common::text::{clip, shell_quote};

use crate::config::Dirs;
use crate::config::address::is_private;
use crate::mcp_client::Lapse;
use crate::mcp_client::oauth::{self, LoginOptions};
use crate::provider::ServerLogin;

const IN_CLEAR: &str = "a login needs https:// addresses, or ones on loopback";

/// What the next connection does about its login.
#[derive(Default)]
pub(super) enum LoginStep {
    /// It uses the stored token, if there is one, and renews it when it is due.
    #[default]
    Usual,
    /// The server has refused the stored token.
    Renew,
    /// A person has asked to log in.
    New(LoginOptions),
}

pub(super) struct Login<'a> {
    pub dirs: &'a Dirs,
    pub server: &'a str,
    pub step: LoginStep,
}

impl Login<'_> {
    /// The value of `Authorization`, if there is a login.
    pub fn header(
        &self,
        url: &Url,
        route_to: &dyn Fn(&str) -> Result<Route, Refusal>,
    ) -> Result<Option<HeaderValue>, String> {
        let route = |url: &Url| match is_private(url) {
            true => {
                route_to(url.as_str()).map_err(|why| format!("its login needs another host. {why}"))
            }
            false => Err(IN_CLEAR.to_owned()),
        };
        let slot = ServerLogin::new(self.dirs, self.server, url.as_str());
        let login = match (&self.step, slot.get()?) {
            (LoginStep::New(options), _) => {
                let login = oauth::log_in(url, options, &route, is_private)?;
                slot.replace(|_| Ok(login))?
            }
            (_, None) => return Ok(None),
            (LoginStep::Usual, Some(login)) if !oauth::is_due(&login) => login,
            (_, Some(old)) => slot.replace(|stored| match stored {
                None => Err("its login has been removed".to_owned()),
                // Another process has renewed it meanwhile.
                Some(login) if login != old => Ok(login),
                Some(login) => oauth::renew(url, &login, &route).map_err(|why| {
                    let advice = advice(self.server, &Lapse::Login);
                    format!("its login could not be renewed ({}){advice}", clip(&why, 300))
                }),
            })?,
        };
        let token = oauth::access_token(&login).ok_or("its login holds no token")?;
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .or(Err("its token is not one line of text"))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

/// What follows the words for a failure.
pub(super) fn advice(server: &str, lapse: &Lapse) -> String {
    match lapse {
        Lapse::Session => String::new(),
        Lapse::Login => format!("; run: vouchsafe mcp login {server}"),
        Lapse::Scope(scope) => {
            let scope = shell_quote(&format!("--scope={}", clip(scope, 300)));
            format!("; run: vouchsafe mcp login {server} {scope}")
        }
    }
}
