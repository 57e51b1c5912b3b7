//! Asks a server which models it has and how much context it really gives them.

use serde_json::Value;
use vouchsafe_common::cancel::Cancel;

use super::http::Http;
use super::preset::{GEMINI, LLAMA_CPP, OLLAMA};
use super::wire::{Format, items, text};
use super::{Endpoint, ProviderError};

/// Where each server puts the window. llama.cpp's `n_ctx_train` is left out on purpose: it is
/// what the model could take, not what this server will.
const WINDOW: [&str; 5] =
    ["/meta/n_ctx", "/max_model_len", "/context_length", "/context_window", "/max_input_tokens"];

#[derive(Clone)]
pub struct Served {
    pub id: String,
    pub window: Option<u64>,
}

pub(super) fn list(
    http: &Http,
    endpoint: &Endpoint,
    cancel: Option<&Cancel>,
) -> Result<Vec<Served>, ProviderError> {
    let mut url = endpoint.url("models");
    if endpoint.preset.format == Format::Messages {
        url.query_pairs_mut().append_pair("limit", "1000");
    }
    let listing = http.get(url, cancel)?;
    // Gemini lists a name with a prefix that requests leave out.
    let prefix = if *endpoint.preset == GEMINI { "models/" } else { "" };
    let models = items(listing.get("data").unwrap_or(&listing)).iter().map(|model| Served {
        id: endpoint.quote(text(&model["id"]).strip_prefix(prefix).unwrap_or(text(&model["id"]))),
        window: WINDOW.iter().find_map(|place| size(model.pointer(place)?)),
    });
    Ok(models.filter(|model| !model.id.is_empty()).collect())
}

/// The endpoint's model, or else the server's first one that can chat.
pub(super) fn served(
    http: &Http,
    endpoint: &Endpoint,
    cancel: Option<&Cancel>,
) -> Result<Served, ProviderError> {
    let mut models = match list(http, endpoint, cancel) {
        Err(ProviderError::WrongAddress { .. }) if endpoint.model().is_some() => Vec::new(),
        Err(ProviderError::WrongAddress { detail } | ProviderError::Rejected { detail }) => {
            return Err(ProviderError::NoModel {
                detail: format!("{detail}; does the base URL end in /v1?"),
            });
        }
        models => models?,
    }
    .into_iter();
    let mut served = match endpoint.model() {
        Some(id) => models
            .find(|model| model.id == id)
            .unwrap_or(Served { id: id.to_owned(), window: None }),
        None => models
            .find(|model| !model.id.contains("embed"))
            .ok_or(ProviderError::NoModel { detail: "it lists none that can chat".to_owned() })?,
    };
    if served.window.is_none() {
        served.window = native_window(http, endpoint, &served.id, cancel);
    }
    Ok(served)
}

/// These two servers tell the window in their own API, beside `/v1`.
pub(super) fn native_window(
    http: &Http,
    endpoint: &Endpoint,
    model: &str,
    cancel: Option<&Cancel>,
) -> Option<u64> {
    if *endpoint.preset == LLAMA_CPP {
        let props = http.get(endpoint.url("../props"), cancel).ok()?;
        size(&props["default_generation_settings"]["n_ctx"])
    } else if *endpoint.preset == OLLAMA {
        let loaded = http.get(endpoint.url("../api/ps"), cancel).ok()?;
        let named = |entry: &&Value| {
            entry["name"] == model || text(&entry["name"]).strip_suffix(":latest") == Some(model)
        };
        size(&items(&loaded["models"]).iter().find(named)?["context_length"])
    } else {
        None
    }
}

fn size(value: &Value) -> Option<u64> {
    value.as_u64().filter(|&tokens| tokens > 0)
}
