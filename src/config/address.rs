//! The URL of a server that a person named.

use std::net::IpAddr;

use reqwest::Url;

/// It never repeats the URL, which may have a secret in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadUrl {
    #[error(
        "the base URL is not an http:// or https:// address; write it like http://127.0.0.1:8080/v1"
    )]
    NotHttp,
    #[error(
        "the base URL holds a user name or password; remove it and put the key in VOUCHSAFE_API_KEY"
    )]
    Credentials,
}

pub fn parse_base(text: &str) -> Result<Url, BadUrl> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(BadUrl::NotHttp)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(BadUrl::Credentials);
    }
    Ok(url)
}

/// Whether a secret sent there is hidden from the network.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// `NAME:PORT`, as a policy names a host.
pub fn host_and_port(url: &Url) -> String {
    let name = url.host_str();
    let port = url.port_or_known_default();
    format!("{}:{}", name.unwrap_or_default(), port.unwrap_or_default())
}
