//! Signs requests to Amazon Bedrock with Signature Version 4.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::Request;
use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::keyring::{Keyring, trimmed};
use super::secrets;
use crate::provider::endpoint::Env;

const SERVICE: &str = "bedrock-mantle";
/// The AWS CLI knows profiles, single sign-on and roles. A key is one word, so the JSON is joined.
pub(super) const EXPORT: &str = "keys=$(aws configure export-credentials --format process) && \
    printf %s \"$keys\" | tr -d ' \\n'";

/// As the AWS CLI exports them. This JSON stands where another provider has a key.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

pub(super) fn keys_in(env: Env<'_>) -> Option<SecretString> {
    let value = |name| Some(trimmed(&env(name)?)?.expose_secret().to_owned());
    let keys = Keys {
        access_key_id: value("AWS_ACCESS_KEY_ID")?,
        secret_access_key: value("AWS_SECRET_ACCESS_KEY")?,
        session_token: value("AWS_SESSION_TOKEN"),
    };
    serde_json::to_string(&keys).ok().map(Into::into)
}

impl Keyring {
    /// Has the secrets among the keys masked.
    pub(super) fn learn_aws_keys(&self, keys: &str) {
        let Ok(keys) = serde_json::from_str::<Keys>(keys) else { return };
        for secret in [&keys.secret_access_key].into_iter().chain(&keys.session_token) {
            secrets::learn(secret);
            self.note(secret);
        }
    }
}

/// Adds the signature of the request as it stands. No error repeats a key.
pub(in crate::provider) fn add_signature(
    request: &mut Request,
    keys: &SecretString,
    region: &str,
    time: SystemTime,
) -> Result<(), Box<dyn std::error::Error>> {
    let keys: Keys =
        serde_json::from_str(keys.expose_secret()).or(Err("the AWS CLI printed no credentials"))?;
    let Keys { access_key_id, secret_access_key, session_token } = keys;
    let identity =
        Credentials::new(access_key_id, secret_access_key, session_token, None, "").into();
    let params = SigningParams::builder().identity(&identity).region(region).name(SERVICE);
    let params = params.time(time).settings(SigningSettings::default()).build()?.into();
    let headers = request.headers().iter();
    let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(request.body().and_then(|it| it.as_bytes()).unwrap_or_default());
    let signable =
        SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)?;
    let (additions, _) = sign(signable, &params)?.into_parts();
    for (name, value) in additions.headers() {
        let mut value = HeaderValue::from_str(value)?;
        value.set_sensitive(true);
        request.headers_mut().insert(HeaderName::try_from(name)?, value);
    }
    Ok(())
}
