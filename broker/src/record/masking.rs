//! Masks each part of a record in the way that its format needs.

use std::borrow::Cow;

use serde_json::Value;

use super::part;
use crate::redact::{Audience, Masker};
use crate::workspace::Images;

pub(crate) fn mask<'a>(masker: &Masker, name: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    match name {
        part::TEXT | part::FULL => masker.mask(bytes, Audience::Model),
        part::REQUEST | part::RESPONSE => json(masker, bytes, Audience::Record),
        part::REPLY | part::AGENTS => json(masker, bytes, Audience::Model),
        part::CHANGES | part::OPENED if !masker.finds(bytes) => bytes.into(),
        part::CHANGES | part::OPENED => json(masker, bytes, Audience::Record),
        part::IMAGES => Images::mask(bytes, |image| masker.mask(image, Audience::Record)),
        _ => masker.mask(bytes, Audience::Record),
    }
}

fn json<'a>(masker: &Masker, bytes: &'a [u8], audience: Audience) -> Cow<'a, [u8]> {
    let Ok(mut value) = serde_json::from_slice(bytes) else { return masker.mask(bytes, audience) };
    if strings(masker, &mut value, audience) {
        value.to_string().into_bytes().into()
    } else {
        bytes.into()
    }
}

/// Masks every string within, and says whether any changed.
fn strings(masker: &Masker, value: &mut Value, audience: Audience) -> bool {
    match value {
        Value::String(text) => {
            let Cow::Owned(masked) = masker.mask(text.as_bytes(), audience) else { return false };
            *text = String::from_utf8_lossy(&masked).into_owned();
            true
        }
        Value::Array(items) => {
            items.iter_mut().fold(false, |any, it| strings(masker, it, audience) | any)
        }
        Value::Object(fields) => {
            // An undo goes by the path, so it must stay the real one.
            let changed: Vec<_> = (fields.iter_mut().filter(|(name, _)| *name != "path"))
                .filter_map(|(name, it)| strings(masker, it, audience).then(|| name.clone()))
                .collect();
            // A provider refuses reasoning that no longer fits its signature, so it is not sent back.
            if changed.iter().any(|name| name == "text" || name == "opaque") {
                fields.remove("opaque");
            }
            !changed.is_empty()
        }
        _ => false,
    }
}
