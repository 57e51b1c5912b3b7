//! The OAuth device flow of RFC 8628, as a public client, and the refresh of its tokens.

use std::time::{Duration, Instant};

use reqwest::Url;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vouchsafe_common::cancel::Cancel;

use super::keyring::checked;
use crate::config::address::{is_private, parse_base};
use crate::config::models::definition::Issuer;
use crate::provider::http::Http;
use crate::provider::{Endpoint, ProviderError, Retry};

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The interval if the server names none, and what `slow_down` adds to it.
const STEP: Duration = Duration::from_secs(5);
const LONGEST_LOGIN_S: u64 = 3600;
/// A token is refreshed this long before it expires.
const MARGIN_S: u64 = 60;

/// With where they came from, which is the only place that the refresh token goes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970.
    refresh_at: Option<i64>,
    token_url: String,
    client_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client_secret: Option<String>,
}

/// A login that waits for the person to approve it in a browser.
pub struct Pending {
    issuer: Issuer,
    device_code: String,
    interval: Duration,
    lifetime: Duration,
    /// What the person is to do. It holds a server's words.
    pub instructions: String,
}

/// What an OAuth endpoint said.
enum Answer {
    Granted(Value),
    Refused { code: String, detail: String },
}

fn failed(why: impl Into<String>) -> ProviderError {
    ProviderError::Credential(why.into())
}

impl Issuer {
    pub(super) fn start(&self, cancel: &Cancel) -> Result<Pending, ProviderError> {
        let mut fields = vec![("client_id", &*self.client_id)];
        fields.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        fields.extend(self.audience.as_deref().map(|audience| ("audience", audience)));
        let body = match post(&self.device_url, &fields, Some(cancel))? {
            Answer::Granted(body) => body,
            Answer::Refused { detail, .. } => {
                return Err(failed(format!("the login was refused ({detail}); check client_id")));
            }
        };
        let page = |name: &str| parse_base(body[name].as_str()?).ok().filter(is_private);
        // The last is Google's.
        let names = ["verification_uri_complete", "verification_uri", "verification_url"];
        let page = names.into_iter().find_map(page);
        let (Some(page), Some(Ok(code)), Some(device_code), Some(lifetime)) = (
            page,
            body["user_code"].as_str().map(|code| checked(&code.replace(' ', "-"))),
            body["device_code"].as_str(),
            seconds(&body["expires_in"]),
        ) else {
            return Err(failed("the answer from device_url is not a device authorisation"));
        };
        Ok(Pending {
            issuer: self.clone(),
            device_code: device_code.to_owned(),
            interval: seconds(&body["interval"])
                .map_or(STEP, |it| Duration::from_secs(it.clamp(1, LONGEST_LOGIN_S))),
            lifetime: Duration::from_secs(lifetime.min(LONGEST_LOGIN_S)),
            instructions: format!("Open {page} and confirm the code {}", code.expose_secret()),
        })
    }
}

impl Pending {
    pub(super) fn wait(&self, cancel: &Cancel) -> Result<Tokens, ProviderError> {
        let Issuer { token_url, client_id, client_secret, .. } = &self.issuer;
        let mut fields = vec![
            ("grant_type", DEVICE_GRANT),
            ("device_code", &self.device_code),
            ("client_id", client_id),
        ];
        fields.extend(client_secret.as_deref().map(|secret| ("client_secret", secret)));
        let started = Instant::now();
        let clock = Http::new(&Endpoint::bare(url(token_url)?))?;
        let pause = |time| clock.sleep(time, cancel).map(|()| started.elapsed());
        let ask = || post(token_url, &fields, Some(cancel));
        let granted = poll(self.interval, self.lifetime, pause, ask)?;
        let tokens = Tokens::read(&granted, token_url, client_id)?;
        Ok(Tokens { client_secret: client_secret.clone(), ..tokens })
    }
}

/// `pause` waits, and returns the time since the start.
fn poll(
    mut interval: Duration,
    lifetime: Duration,
    mut pause: impl FnMut(Duration) -> Result<Duration, ProviderError>,
    mut ask: impl FnMut() -> Result<Answer, ProviderError>,
) -> Result<Value, ProviderError> {
    let mut spent = Duration::ZERO;
    loop {
        spent = pause(interval.min(lifetime.saturating_sub(spent)))?;
        if spent >= lifetime {
            break;
        }
        match ask() {
            Ok(Answer::Granted(body)) => return Ok(body),
            Ok(Answer::Refused { code, detail }) => match &*code {
                "authorization_pending" => {}
                "slow_down" => interval += STEP,
                "expired_token" => break,
                "access_denied" => return Err(failed("the login was denied in the browser")),
                _ => return Err(failed(format!("the login was refused ({detail})"))),
            },
            Err(error @ (ProviderError::Cancelled | ProviderError::Credential(_))) => {
                return Err(error);
            }
            Err(_) => interval *= 2,
        }
    }
    Err(failed("the code expired before it was approved; log in again"))
}

impl Tokens {
    fn read(body: &Value, token_url: &str, client_id: &str) -> Result<Self, ProviderError> {
        let bearer = body["token_type"].as_str().is_none_or(|it| it.eq_ignore_ascii_case("bearer"));
        let access = body["access_token"].as_str().and_then(|it| checked(it).ok());
        let access = access.filter(|_| bearer).ok_or(failed("token_url gave no bearer token"))?;
        let early = |lifetime: u64| lifetime - MARGIN_S.min(lifetime / 2);
        let refresh = body["refresh_token"].as_str().map(str::to_owned);
        Ok(Self {
            access: access.expose_secret().to_owned(),
            refresh: refresh.filter(|it| !it.is_empty()),
            refresh_at: seconds(&body["expires_in"])
                .map(|it| now().saturating_add_unsigned(early(it))),
            token_url: token_url.to_owned(),
            client_id: client_id.to_owned(),
            client_secret: None,
        })
    }

    pub fn is_due(&self) -> bool {
        self.refresh_at.is_some_and(|at| now() >= at)
    }

    pub fn refreshed(&self, cancel: Option<&Cancel>) -> Result<Self, ProviderError> {
        let refresh = self.refresh.as_deref().ok_or(failed("the login has expired"))?;
        let mut fields = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh),
            ("client_id", &self.client_id),
        ];
        fields.extend(self.client_secret.as_deref().map(|secret| ("client_secret", secret)));
        match post(&self.token_url, &fields, cancel)? {
            Answer::Granted(body) => {
                let new = Self::read(&body, &self.token_url, &self.client_id)?;
                let refresh = new.refresh.or_else(|| self.refresh.clone());
                Ok(Self { refresh, client_secret: self.client_secret.clone(), ..new })
            }
            Answer::Refused { detail, .. } => {
                Err(failed(format!("the login could not be renewed ({detail})")))
            }
        }
    }
}

fn url(text: &str) -> Result<Url, ProviderError> {
    let url = parse_base(text.trim()).ok().filter(is_private);
    url.ok_or(failed("an OAuth address must be https://, or on loopback"))
}

fn post(
    to: &str,
    fields: &[(&str, &str)],
    cancel: Option<&Cancel>,
) -> Result<Answer, ProviderError> {
    let mut form = url(to)?;
    let url = url(to)?;
    form.query_pairs_mut().clear().extend_pairs(fields);
    let endpoint = Endpoint::bare(url.clone());
    let secret = fields
        .iter()
        .filter(|(name, _)| ["device_code", "refresh_token", "client_secret"].contains(name));
    secret.for_each(|(_, value)| endpoint.keyring.note(value));
    let form = form.query().unwrap_or_default().to_owned();
    let (status, body) = Http::new(&endpoint)?.post_form(url, form, cancel)?;
    let detail = format!("HTTP {status} from {}", endpoint.host());
    match (status, body["error"].as_str()) {
        (500.., _) | (429, None) => {
            Err(ProviderError::Busy { retry: Retry::Briefly, retry_after: None, detail })
        }
        // Some servers send an error with status 200.
        (_, Some(code)) => {
            let about = body["error_description"].as_str().map(|it| format!(": {it}"));
            let detail = endpoint.quote(&format!("{code}{}", about.unwrap_or_default()));
            Ok(Answer::Refused { code: code.to_owned(), detail })
        }
        (200..300, None) => Ok(Answer::Granted(body)),
        _ => Err(failed(format!("{detail} is no OAuth answer; check device_url and token_url"))),
    }
}

fn seconds(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pauses in seconds, and how a login of 100 s ends that is given these answers.
    fn polled(answers: &[&str]) -> (Vec<u64>, String) {
        let mut pauses = Vec::new();
        let mut answers = answers.iter();
        let pause = |time: Duration| {
            pauses.push(time.as_secs());
            Ok(Duration::from_secs(pauses.iter().sum()))
        };
        let ask = || match *answers.next().unwrap_or(&"authorization_pending") {
            "granted" => Ok(Answer::Granted("granted".into())),
            "silence" => Err(ProviderError::Stalled { after: STEP }),
            code => Ok(Answer::Refused { code: code.into(), detail: code.into() }),
        };
        let end = poll(STEP, Duration::from_secs(100), pause, ask);
        (pauses, end.map_or_else(|error| error.to_string(), |body| body.to_string()))
    }

    #[test]
    fn slow_down_and_silence_lengthen_every_later_pause() {
        let pending = "authorization_pending";
        let (pauses, end) = polled(&[pending, "slow_down", pending, "silence", "granted"]);
        assert_eq!((pauses, &*end), (vec![5, 5, 10, 10, 20], "\"granted\""));
    }

    #[test]
    fn denial_expiry_and_other_errors_end_the_polling() {
        for (answers, pauses, says) in [
            (&["access_denied"][..], 1, "denied"),
            (&["expired_token"], 1, "expired"),
            (&["invalid_client"], 1, "invalid_client"),
            (&[], 20, "expired"),
        ] {
            let (paused, end) = polled(answers);
            assert!(paused.len() == pauses && end.contains(says), "{paused:?} {end}");
        }
    }
}
