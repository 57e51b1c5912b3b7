//! What a boundary expansion names.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use crate::{AbsPath, CredentialScope, Invalid, serde_as_text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Read(AbsPath),
    Write(AbsPath),
    Net(Host),
    Listen(u16),
    Env(String),
    Credential(CredentialScope),
}

impl Scope {
    /// Parses a scope whose path, if it has one, `resolve` makes absolute.
    pub fn parse_with(
        text: &str,
        resolve: impl Fn(&str) -> Result<AbsPath, Invalid>,
    ) -> Result<Self, Invalid> {
        let (kind, object) = text.split_once(':').unwrap_or_default();
        match kind.trim().to_ascii_lowercase().as_str() {
            "read" if !object.is_empty() => resolve(object).map(Self::Read),
            "write" if !object.is_empty() => resolve(object).map(Self::Write),
            "net" => object.parse().map(Self::Net),
            "listen" => port(object).map(Self::Listen),
            "env" if is_variable(object) => Ok(Self::Env(object.to_owned())),
            "credential" if !object.trim_start().starts_with('*') => {
                object.parse().map(Self::Credential)
            }
            _ => Err(Invalid(format!(
                "`{text}` is not a scope; use read:PATH, write:PATH, net:HOST[:PORT], \
                 listen:PORT, env:NAME or credential:NAME"
            ))),
        }
    }

    pub fn path(&self) -> Option<&AbsPath> {
        match self {
            Self::Read(path) | Self::Write(path) => Some(path),
            Self::Net(_) | Self::Listen(_) | Self::Env(_) | Self::Credential(_) => None,
        }
    }

    /// As it is typed, with its path as `shown` writes it.
    pub fn shown_with(&self, shown: impl Fn(&AbsPath) -> String) -> String {
        match self {
            Self::Read(path) => format!("read:{}", shown(path)),
            Self::Write(path) => format!("write:{}", shown(path)),
            other => other.to_string(),
        }
    }

    pub(crate) fn host(&self) -> Option<&Host> {
        if let Self::Net(host) = self { Some(host) } else { None }
    }
}

/// Whether an environment variable can have this name.
pub fn is_variable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn port(text: &str) -> Result<u16, Invalid> {
    let port = text.parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| Invalid(format!("`{text}` is not a port from 1 to 65535")))
}

impl FromStr for Scope {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse_with(text, str::parse)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(to, "read:{path}"),
            Self::Write(path) => write!(to, "write:{path}"),
            Self::Net(host) => write!(to, "net:{host}"),
            Self::Listen(port) => write!(to, "listen:{port}"),
            Self::Env(name) => write!(to, "env:{name}"),
            Self::Credential(scope) => write!(to, "credential:{scope}"),
        }
    }
}

serde_as_text!(Scope);

/// A host name or address, with an optional port. `*.` before a name stands for its subdomains.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    name: String,
    port: Option<u16>,
}

impl Host {
    pub const HTTPS_PORT: u16 = 443;
    pub const SSH_PORT: u16 = 22;

    pub fn at(address: IpAddr, port: Option<u16>) -> Self {
        let name = match address.to_canonical() {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("[{address}]"),
        };
        Self { name, port }
    }

    pub fn localhost(port: u16) -> Self {
        Self { name: "localhost".to_owned(), port: Some(port) }
    }

    /// An IPv6 address is in brackets.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn or_at_port(self, port: u16) -> Self {
        Self { port: self.port.or(Some(port)), ..self }
    }

    /// What its credential is called if no person has named it. HTTPS and SSH share that.
    pub fn credential_name(&self) -> String {
        let port = self.port.filter(|it| ![Self::HTTPS_PORT, Self::SSH_PORT].contains(it));
        Self { name: self.name.clone(), port }.to_string()
    }

    /// The address, if it is one and not a name.
    pub fn address(&self) -> Option<IpAddr> {
        self.name.trim_matches(['[', ']']).parse().ok()
    }

    /// `localhost`, or one of the two addresses that it stands for.
    pub fn is_localhost(&self) -> bool {
        let own = |address| address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST;
        self.name == "localhost" || self.address().is_some_and(own)
    }

    /// Whether it is known to be local without a lookup.
    pub fn is_local(&self) -> bool {
        self.is_localhost() || self.address().is_some_and(crate::is_local)
    }

    pub fn covers(&self, other: &Self) -> bool {
        let names_match = match self.name.strip_prefix('*') {
            Some(dotted_suffix) => other.name.ends_with(dotted_suffix) && other.address().is_none(),
            None if self.name == "localhost" => other.is_localhost(),
            None if other.name == "localhost" => self.is_localhost(),
            None => self.name == other.name,
        };
        names_match && self.port.is_none_or(|port| other.port == Some(port))
    }

    /// Whether some destination is covered by both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let port = self.port.or(other.port);
        let at_port = |host: &Self| Self { name: host.name.clone(), port };
        let shared = |host| self.covers(&host) && other.covers(&host);
        shared(at_port(self)) || shared(at_port(other))
    }

    /// Of two hosts that cover a third, the more specific has the greater value.
    pub(crate) fn specificity(&self) -> usize {
        self.name.trim_start_matches('*').len() * 2 + usize::from(self.port.is_some())
    }
}

impl FromStr for Host {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || {
            Invalid(format!("`{text}` is not a host; write example.com, *.example.com or [::1]:80"))
        };
        if text.contains('/') {
            return Err(invalid());
        }
        let (name, port) = match text.rsplit_once(':') {
            Some((name, number)) if !text.ends_with(']') => (name, Some(port(number)?)),
            _ => (text, None),
        };
        if let Some(address) = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let address: Ipv6Addr = address.parse().map_err(|_| invalid())?;
            return Ok(Self::at(address.into(), port));
        }
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let valid = name.strip_prefix("*.").unwrap_or(&name).split('.').all(is_label);
        if valid && name.len() <= 253 { Ok(Self { name, port }) } else { Err(invalid()) }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(to, "{}:{port}", self.name),
            None => to.write_str(&self.name),
        }
    }
}

serde_as_text!(Host);
