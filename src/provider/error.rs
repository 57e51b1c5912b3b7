//! What can go wrong, and the table that reads each server's way of saying it.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::Value;

use super::Endpoint;
use crate::config::address::BadUrl;

/// No variant holds a key or a whole URL, which may have a secret in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    #[error(
        "no model provider is set up. Set one of these keys:\n\n  \
         export ANTHROPIC_API_KEY=...\n  \
         export OPENAI_API_KEY=...\n  \
         export OPENROUTER_API_KEY=...\n\n\
         or store one with `vouchsafe login PROVIDER`,\n\
         or name a server of your own, which needs no key:\n\n  \
         vouchsafe --provider ollama\n  \
         vouchsafe --base-url http://127.0.0.1:8080/v1\n\n\
         To look around with no model at all:\n\n  \
         vouchsafe demo"
    )]
    NoProvider,
    #[error("this provider needs a key. Give it one with:\n\n  {login}{}", export(.variable.as_deref()))]
    NoKey { variable: Option<String>, login: String },
    #[error("{variable} holds a space or a character that no key has; copy the key again")]
    BadKey { variable: String },
    #[error("the header {name} takes its value from {variable}, which {why}")]
    BadHeader { name: String, variable: String, why: &'static str },
    #[error("{secret} would reach {host} unencrypted; use an https:// base URL, or do without it")]
    KeyInClear { secret: String, host: String },
    #[error("{0}")]
    Logins(String),
    /// The administrator's policy or settings stand in the way.
    #[error("{0}")]
    Managed(String),
    #[error("{name:?} is not a provider; use one of {known}, or give --base-url")]
    UnknownProvider { name: String, known: String },
    #[error(
        "openai-compatible needs the server's address, such as --base-url http://127.0.0.1:8080/v1"
    )]
    NoBaseUrl,
    #[error(transparent)]
    BadUrl(#[from] BadUrl),
    #[error("this provider needs the variable {0}, or --base-url")]
    Unset(&'static str),
    #[error("{variable} must hold {wanted}")]
    BadValue { variable: &'static str, wanted: &'static str },
    #[error("the client certificate cannot be used: {0}")]
    BadIdentity(String),
    #[error("{variable} cannot be used: {why}")]
    BadGateway { variable: &'static str, why: BadUrl },
    #[error(
        "{variable} sends requests to {host}, which gets a key only from the environment and never \
         a stored one. Set {key}, or unset {variable}, or name another provider or --base-url"
    )]
    GatewayWithoutKey { variable: &'static str, host: String, key: String },
}

/// A `detail` is one bounded line with the key removed. It can hold a server's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProviderError {
    #[error("cancelled")]
    Cancelled,
    #[error(
        "the conversation does not fit the model's context window ({detail}); shorten it, or use a model with a larger window"
    )]
    Overflow { window: Option<u64>, detail: String },
    #[error("the provider refused access ({detail}); {advice}")]
    Auth { advice: String, detail: String },
    /// No key could be had, so nothing was sent.
    #[error("{0}")]
    Credential(String),
    #[error(
        "the account's quota or credit is spent ({detail}); add to it, or use another provider"
    )]
    Quota { detail: String },
    #[error("the provider is busy or failing ({detail}); try again {}", when(*.retry_after))]
    Busy { retry: Retry, retry_after: Option<Duration>, detail: String },
    #[error(
        "cannot reach {host} ({detail}); check that the server is running and that the base URL is right"
    )]
    Unreachable { host: String, detail: String },
    #[error(
        "the certificate of {host} comes from an authority that this machine does not trust; if it is your company's, add that to the system's certificates, or set SSL_CERT_FILE to a file that holds it"
    )]
    UnknownIssuer { host: String },
    #[error("the reply broke off ({detail}) and none of it was used; try again")]
    BrokenStream { detail: String },
    #[error("the provider sent nothing for {} s; check the server and try again, or raise stall_timeout_s", .after.as_secs())]
    Stalled { after: Duration },
    #[error("the reply was dropped because it passed the limit of {limit}; ask for less at once")]
    TooLarge { limit: &'static str },
    #[error("the provider rejected the request ({detail}); check --model and --effort")]
    Rejected { detail: String },
    #[error(
        "no model answers at this address ({detail}); check --model, --provider, and that the base URL ends in /v1"
    )]
    WrongAddress { detail: String },
    /// Vouchsafe held it back, as when the budget allows no further attempt.
    #[error("{why}")]
    Withheld { why: String },
    #[error("the server did not name a model ({detail}); load one, or name one with --model")]
    NoModel { detail: String },
    #[error(
        "cannot start the HTTP client ({detail}); check the system's CA certificates and the limit on open files"
    )]
    Local { detail: String },
}

/// How long a busy server is worth waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The server said not to.
    Never,
    /// It failed, perhaps for a reason that lasts.
    Briefly,
    /// It is overloaded, or the account is at its rate limit.
    Patiently,
}

impl ProviderError {
    /// Follows the server's `x-should-retry`.
    pub(super) fn advised(self, should_retry: Option<bool>, retry_after: Option<Duration>) -> Self {
        match (self, should_retry) {
            (Self::Busy { retry_after, detail, .. }, Some(false)) => {
                Self::Busy { retry: Retry::Never, retry_after, detail }
            }
            (
                Self::Rejected { detail }
                | Self::WrongAddress { detail }
                | Self::Auth { detail, .. }
                | Self::Quota { detail },
                Some(true),
            ) => Self::Busy { retry: Retry::Briefly, retry_after, detail },
            (error, _) => error,
        }
    }

    pub(super) fn naming_request(mut self, id: Option<&str>) -> Self {
        if let Some(id) = id
            && let Self::Overflow { detail, .. }
            | Self::Auth { detail, .. }
            | Self::Quota { detail }
            | Self::Busy { detail, .. }
            | Self::BrokenStream { detail }
            | Self::Rejected { detail }
            | Self::WrongAddress { detail } = &mut self
        {
            *detail += &format!("; request id {id}");
        }
        self
    }

    /// The cause without the advice, for when a retry is already on its way.
    pub(super) fn reason(&self) -> String {
        match self {
            Self::Busy { detail, .. }
            | Self::Rejected { detail }
            | Self::WrongAddress { detail } => detail.clone(),
            Self::BrokenStream { detail } => format!("the reply broke off: {detail}"),
            Self::Unreachable { detail, .. } => format!("cannot connect: {detail}"),
            other => other.to_string(),
        }
    }
}

fn export(variable: Option<&str>) -> String {
    variable.map(|name| format!("\n\nor:\n\n  export {name}=...")).unwrap_or_default()
}

fn when(wait: Option<Duration>) -> String {
    wait.map_or("later".to_owned(), |wait| format!("in {} s", wait.as_secs().max(1)))
}

const OVERFLOW: &[&str] = &[
    "context_length_exceeded", "exceed_context_size", "request_too_large", "prompt is too long",
    "prompt too long", "input is too long", "maximum context length", "maximum prompt length",
    "maximum model length", "context window", "context size", "context length", "context limit",
    "exceeds the maximum number of tokens", "reduce the length of the messages",
    "range of input length", "exceeded model token limit",
];
/// The window is the number that follows one of these.
const WINDOW_FOLLOWS: &[&str] = &[
    "\"n_ctx\":", "maximum context length is", "maximum prompt length is",
    "maximum model length of", "context length of only", "available context size",
    "tokens allowed", "input length should be [1,", "model token limit:", " > ",
];
const QUOTA: &[&str] = &[
    "insufficient_quota", "billing_error", "billing_hard_limit", "credit balance",
    "insufficient credits", "insufficient balance", "usage limit", "spend limit", "spend_limit",
];
const OVERLOAD: &[&str] = &["overloaded", "rate_limit", "throttling", "resource_exhausted"];
/// A delay follows one of these, as `1.5s`, `6m0s` or `20 seconds`.
const DELAY_FOLLOWS: &[&str] = &["\"retrydelay\":\"", "try again in ", "retry in ", "retry after "];
/// An error event has no status. With one of these, sending the same request again cannot help.
const FINAL: &[&str] = &[
    "invalid_request_error", "not_found_error", "invalid_prompt", "_policy", "data_residency",
    "invalid_encrypted_content", "_image", "\"image_",
];
/// The last is how a LiteLLM gateway with no database refuses any key but its own.
const AUTH: &[&str] = &[
    "authentication_error", "permission_error", "invalid_api_key", "api key not valid",
    "pass a valid api key", "no connected db",
];

/// Reads an error body, or an error event when there is no `status`.
pub(super) fn classify(
    endpoint: &Endpoint,
    status: Option<u16>,
    body: &str,
    retry_after: Option<Duration>,
) -> ProviderError {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    // Writing it out again undoes escapes, which could hide a phrase or the key.
    let whole = if json.is_null() { body.to_owned() } else { json.to_string() };
    let places = [
        "/error/metadata/raw", "/error/message", "/0/error/message", "/error", "/message",
        "/detail",
    ];
    let message = places.iter().find_map(|place| json.pointer(place)?.as_str());
    let message = endpoint.quote(message.unwrap_or(&whole));
    let detail = match status {
        Some(status) if message.is_empty() => format!("HTTP {status}"),
        Some(status) => format!("HTTP {status}: {message}"),
        None => message,
    };

    let whole = whole.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| whole.contains(phrase));
    let code = status
        .map(u64::from)
        .or_else(|| json["error"]["code"].as_u64().filter(|code| (400..600).contains(code)));
    let is_overload = matches!(code, Some(429 | 503 | 529)) || says(OVERLOAD);
    let retry = if is_overload { Retry::Patiently } else { Retry::Briefly };
    let retry_after = retry_after.or_else(|| delay(&whole));
    match code {
        _ if code == Some(402) || says(QUOTA) => ProviderError::Quota { detail },
        _ if matches!(code, Some(401 | 403)) || says(AUTH) => {
            ProviderError::Auth { advice: endpoint.keyring.advice.clone(), detail }
        }
        Some(408 | 409 | 429) => ProviderError::Busy { retry, retry_after, detail },
        _ if code == Some(413) || says(OVERFLOW) => {
            ProviderError::Overflow { window: window(&whole), detail }
        }
        Some(404 | 405 | 501) => ProviderError::WrongAddress { detail },
        Some(500..) => ProviderError::Busy { retry, retry_after, detail },
        None if !says(FINAL) => ProviderError::Busy { retry, retry_after, detail },
        _ => ProviderError::Rejected { detail },
    }
}

fn delay(text: &str) -> Option<Duration> {
    DELAY_FOLLOWS.iter().find_map(|marker| {
        let words: Vec<_> = text.split_once(marker)?.1.split([' ', '"']).take(2).collect();
        let parse = |span: &str| span.trim_end_matches(['.', ',']).parse::<SignedDuration>().ok();
        parse(words[0]).or_else(|| parse(&words.join(" ")))?.try_into().ok()
    })
}

fn window(text: &str) -> Option<u64> {
    WINDOW_FOLLOWS.iter().find_map(|marker| {
        let rest = text.split_once(marker)?.1.trim_start_matches([' ', '(']);
        let digits = rest.chars().take_while(|c| c.is_ascii_digit() || *c == ',');
        digits
            .filter(char::is_ascii_digit)
            .collect::<String>()
            .parse()
            .ok()
            .filter(|&size| size > 0)
    })
}
