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
pub const JAVA_OPTIONS: [&str; 4] = ["MAVEN_OPTS", "GRADLE_OPTS", "ANT_OPTS", "JAVA_OPTS"];

/// Tells the programs that stand in for the person's signer and `ssh` where the broker is.
pub const DESK_VARIABLE: &str = "VOUCHSAFE_BROKER";
/// The supervisor can lead only a TCP connection to the broker, so lookups go by that, and by a
/// name as it is given.
const RESOLVER: [(&str, &str); 2] = [("RES_OPTIONS", "use-vc"), ("LOCALDOMAIN", ".")];

/// The password of one command's proxy.
pub struct Password(String);

impl Password {
    pub fn new() -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(format!("{PASSWORD_PREFIX}{}", hex::encode(random))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is(&self, shown: &str) -> bool {
        shown.as_bytes().ct_eq(self.0.as_bytes()).into()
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

pub fn point_at_proxy(env: &mut Vec<(OsString, OsString)>, port: u16, password: &Password) {
    let Password(password) = password;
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
    JAVA_OPTIONS.into_iter().for_each(|name| add_to(env, name, &java));
    env.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
    env.push((DESK_VARIABLE.into(), format!("{port} {password}").into()));
    env.extend(RESOLVER.map(|(name, value)| (name.into(), value.into())));
}

/// Adds options to a variable that may hold some already.
pub fn add_to(env: &mut Vec<(OsString, OsString)>, name: &str, options: &str) {
    match env.iter_mut().find(|(known, _)| known == name) {
        Some((_, earlier)) => earlier.push(format!(" {options}")),
        None => env.push((name.into(), options.into())),
    }
}
