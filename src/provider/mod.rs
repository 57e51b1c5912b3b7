//! Model providers, behind one blocking interface.

mod access;
mod anthropic;
mod catalog;
mod chat;
mod client;
mod cloud;
mod discover;
mod effort;
mod endpoint;
mod error;
mod estimate;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod history;
mod http;
mod image;
mod json;
mod message;
mod ping;
mod price;
mod quirks;
mod responses;
mod retry;
mod sse;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use vouchsafe_common::cancel::Cancel;

use crate::config::models::preset;
pub use access::{Access, MAX_KEY, Method, Pending, Secrets, ServerLogin, Target};
pub use client::Client;
pub use discover::Served;
pub use effort::{Efforts, UnsupportedEffort};
pub use endpoint::Endpoint;
pub use error::{ProviderError, Retry, SetupError};
pub use estimate::{estimate_tokens, room_for_reply, tokens_in, with_margin};
pub(crate) use http::{builder_for, cause, retry_after};
pub use image::{BadImage, Image, ImageFacts, ImageFormat};
pub use message::*;
pub use ping::{ConnectionState, Ping, Probe};
pub use price::dollars;

pub use crate::config::models::price::{Price, Rates, Usd};
pub use crate::config::models::{Choice, Effort};

pub trait Model: Send + Sync {
    fn describe(&self) -> Result<ModelInfo, ProviderError>;

    /// As `describe`, for a model that may have to ask its server.
    fn describe_unless(&self, _cancel: &Cancel) -> Result<ModelInfo, ProviderError> {
        self.describe()
    }

    /// Gets its key ready, so that the masker knows it before a prompt is recorded.
    fn prepare(&self, _cancel: &Cancel) {}

    /// Returns one whole reply or none, so a retry can never run a tool twice.
    fn complete(
        &self,
        request: Request<'_>,
        cancel: &Cancel,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Completion, ProviderError>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelInfo {
    pub provider: String,
    pub model: String,
    /// A person named the model; otherwise it is a default, or the server's own.
    pub chosen: bool,
    pub effort: Option<Effort>,
    pub host: String,
    pub context_window: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Box<Price>>,
}

impl ModelInfo {
    /// The price of one request, if the model has one.
    pub fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        self.price.as_ref().map(|price| price.of(usage))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// Attempt number `attempt` starts after `wait`. Whatever was streamed so far is void.
    Retrying {
        attempt: u32,
        of: u32,
        wait: Duration,
        reason: &'a str,
    },
    Warning(&'a str),
    Attempt(Attempt<'a>),
}

/// The course of one HTTP request. No header is ever part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt<'a> {
    /// `path` follows the base URL.
    Sending {
        path: &'a str,
        body: &'a str,
    },
    Status(u16),
    Failed(&'a ProviderError),
}
