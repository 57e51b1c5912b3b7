//! What the protocol library's errors mean.

use std::error::Error;

use rmcp::service::{ClientInitializeError as Greeting, ServiceError};
use rmcp::transport::streamable_http_client::StreamableHttpError;

type Http = StreamableHttpError<reqwest::Error>;

/// Why a server turned a request away without acting on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lapse {
    /// It has forgotten the session.
    Session,
    /// It wants a token, or another one.
    Login,
    /// It wants a token with these scopes.
    Scope(String),
}

/// The transport's own error, where there is one beneath.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Greeting::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => &*error.error,
        _ => error,
    }
}

pub(super) fn lapse(error: &(dyn Error + 'static)) -> Option<Lapse> {
    match beneath(error).downcast_ref()? {
        Http::SessionExpired => Some(Lapse::Session),
        Http::AuthRequired(_) => Some(Lapse::Login),
        Http::InsufficientScope(it) => {
            Some(it.required_scope.clone().map_or(Lapse::Login, Lapse::Scope))
        }
        _ => None,
    }
}

pub(super) fn is_refusal_of_handshake(error: &(dyn Error + 'static)) -> bool {
    matches!(error.downcast_ref(), Some(Greeting::JsonRpcError(_)))
        || matches!(beneath(error).downcast_ref(), Some(Http::UnexpectedServerResponse(said)) if said.contains("400"))
}

/// The innermost cause, which names neither a Rust type nor a URL that may hold a token.
pub(super) fn in_words(error: &(dyn Error + 'static)) -> String {
    let error = beneath(error);
    match error.downcast_ref() {
        Some(Http::Client(cause)) => in_words(cause),
        Some(Http::AuthRequired(_) | Http::InsufficientScope(_)) => "it wants a login".to_owned(),
        _ => error.source().map_or_else(|| error.to_string(), in_words),
    }
}
