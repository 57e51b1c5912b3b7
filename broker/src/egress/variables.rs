//! How a command learns where its proxy is.

use std::ffi::OsString;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

const USER: &str = "vouchsafe";
/// Gives the password a shape, by which it is masked wherever a command prints it.
pub const PASSWORD_PREFIX: &str = "vsproxy";

/// Yarn 2 and later read only their own. Curl reads only the lower-case `http_proxy`.
#[rustfmt::skip]
const PROXY: [&str; 8] = [
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy",
    "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY",
];
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// Java reads no variable. `JAVA_TOOL_OPTIONS` would reach every JVM, but each would print it.
const JAVA_OPTIONS: [&str; 4] = ["MAVEN_OPTS", "GRADLE_OPTS", "ANT_OPTS", "JAVA_OPTS"];

/// The password of one command's proxy.
pub struct Credential(String);

impl Credential {
    pub fn new() -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(format!("{PASSWORD_PREFIX}{}", hex::encode(random))))
    }

    pub fn matches(&self, authorization: &[u8]) -> bool {
        let expected = BASE64_STANDARD.encode(format!("{USER}:{}", self.0));
        authorization.split_at_checked("Basic ".len()).is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"Basic ") && bool::from(token.ct_eq(expected.as_bytes()))
        })
    }
}

pub fn is_proxy_variable(name: &str) -> bool {
    PROXY.contains(&name) || NO_PROXY.contains(&name)
}

pub fn point_at_proxy(env: &mut Vec<(OsString, OsString)>, port: u16, credential: &Credential) {
    let Credential(password) = credential;
    let url = format!("http://{USER}:{password}@127.0.0.1:{port}");
    env.retain(|(name, _)| !name.to_str().is_some_and(is_proxy_variable));
    env.extend(PROXY.map(|name| (name.into(), url.as_str().into())));
    // A command's `localhost` is its own loopback.
    env.extend(NO_PROXY.map(|name| (name.into(), "localhost,127.0.0.1,0.0.0.0,::1".into())));

    let properties = ["http", "https"].map(|it| {
        format!(
            "-D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={port} -D{it}.proxyUser={USER} \
             -D{it}.proxyPassword={password}"
        )
    });
    let java = format!("{} -Daether.connector.http.useSystemProperties=true", properties.join(" "));
    for name in JAVA_OPTIONS {
        match env.iter_mut().find(|(known, _)| known == name) {
            Some((_, granted)) => granted.push(format!(" {java}")),
            None => env.push((name.into(), java.as_str().into())),
        }
    }
    env.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
}
