//! Finds the stand-ins in a request's headers, and puts the real values in their place.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use regex::bytes::Regex;
use vouchsafe_journal::Hash;

use super::BadRequest;

const PREFIX: &str = "vouchsafe-stand-in-";
const BASIC: &str = "Basic ";

static STAND_IN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("{PREFIX}[0-9a-f]{{16}}")).expect("it is valid"));

/// What a stand-in stands for. It has no `Debug`, so that nothing prints it by accident.
#[derive(Clone)]
pub struct Secret {
    /// In Basic authentication, it replaces the name that the client gave.
    pub user: Option<String>,
    pub value: String,
}

impl Secret {
    /// The value, and the secret within one such as `Bearer TOKEN` or an encoded `user:password`.
    pub fn parts(&self) -> BTreeSet<String> {
        let last = self.value.rsplit(' ').next().unwrap_or_default();
        let login = BASE64_STANDARD.decode(last).ok().and_then(|it| String::from_utf8(it).ok());
        let password =
            login.as_deref().and_then(|it| it.split_once(':')).map(|(_, password)| password);
        [&*self.value, last].into_iter().chain(password).map(str::to_owned).collect()
    }
}

/// A stand-in is no secret, since each use of it is decided. It is the same from one session to the
/// next, as the private home that holds it is. `place` says where the real value is kept.
pub fn stand_in_for(place: &str) -> String {
    format!("{PREFIX}{:.16}", Hash::of(place.as_bytes()))
}

pub fn is_stand_in(text: &str) -> bool {
    text.starts_with(PREFIX)
}

/// Each stand-in, with the name of its header.
pub(super) fn find(headers: &HeaderMap) -> BTreeSet<(String, String)> {
    let of = |(name, value): (&HeaderName, _)| {
        let name = name.to_string();
        in_value(value).into_iter().map(move |stand_in| (stand_in, name.clone()))
    };
    headers.iter().flat_map(of).collect()
}

fn in_value(value: &HeaderValue) -> Vec<String> {
    let login = login_in(value);
    let found = STAND_IN.find_iter(login.as_deref().unwrap_or(value.as_bytes()));
    found.map(|it| it.as_bytes().to_str_lossy().into_owned()).collect()
}

/// The `user:password` of Basic authentication.
fn login_in(value: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, encoded) = value.as_bytes().split_at_checked(BASIC.len())?;
    let is_basic = scheme.eq_ignore_ascii_case(BASIC.as_bytes());
    BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| is_basic)
}

pub(super) fn remove(headers: &mut HeaderMap) {
    let carrying = headers.iter().filter(|(_, value)| !in_value(value).is_empty());
    let carrying: Vec<HeaderName> = carrying.map(|(name, _)| name.clone()).collect();
    carrying.iter().for_each(|name| drop(headers.remove(name)));
}

/// A secret as it was sent, and as the command knows it.
pub(super) struct Spelling {
    pub real: Vec<u8>,
    pub shown: Vec<u8>,
}

/// Gives each spelling that a reply could echo.
pub(super) fn replace(
    headers: &mut HeaderMap,
    secrets: &[(String, Secret)],
) -> Result<Vec<Spelling>, BadRequest> {
    let swap = |text: &[u8]| {
        secrets.iter().fold(text.to_vec(), |text, (stand_in, it)| text.replace(stand_in, &it.value))
    };
    let mut spellings = Vec::new();
    for value in headers.values_mut().filter(|it| !in_value(it).is_empty()) {
        let real = match login_in(value) {
            None => swap(value.as_bytes()),
            Some(login) => {
                let with_user = secrets.iter().find_map(|(stand_in, Secret { user, value })| {
                    let user = user.as_ref().filter(|_| login.contains_str(stand_in))?;
                    Some(format!("{user}:{value}").into_bytes())
                });
                let real = BASE64_STANDARD.encode(with_user.unwrap_or_else(|| swap(&login)));
                let shown = BASE64_STANDARD.encode(&login).into_bytes();
                spellings.push(Spelling { real: real.clone().into_bytes(), shown });
                format!("{BASIC}{real}").into_bytes()
            }
        };
        *value = HeaderValue::from_bytes(&real).map_err(|_| BadRequest::UnusableSecret)?;
        value.set_sensitive(true);
    }
    let parts = secrets
        .iter()
        .flat_map(|(stand_in, it)| it.parts().into_iter().map(move |part| (stand_in, part)));
    for (stand_in, value) in parts {
        let in_json = value.replace('\\', r"\\").replace('"', r#"\""#);
        let in_url = percent_encoding::utf8_percent_encode(&value, IN_URL).to_string();
        let forms = BTreeSet::from([value.clone(), in_json.replace('/', r"\/"), in_json, in_url]);
        let spelling =
            |real: String| Spelling { real: real.into(), shown: stand_in.clone().into() };
        spellings.extend(forms.into_iter().map(spelling));
    }
    // The whole goes before its parts.
    spellings.sort_by_key(|it| std::cmp::Reverse(it.real.len()));
    Ok(spellings)
}

const IN_URL: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
