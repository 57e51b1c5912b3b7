//! The keystroke rule across the socket. A terminal makes a `Grantor` from a key, as it always does,
//! and sends what was typed. This is the only place where that becomes a `Grantor` again.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::Grantor;

const MAX_NAME: usize = 32;
const MAX_CLAIM: usize = 64;

/// The command or key that a client says was typed. It carries no authority.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Claim(String);

impl TryFrom<String> for Claim {
    type Error = &'static str;

    fn try_from(what: String) -> Result<Self, Self::Error> {
        let plain = what.bytes().all(|it| it == b' ' || it.is_ascii_graphic());
        let fits = plain && (1..=MAX_CLAIM).contains(&what.len()) && !what.contains(" via ");
        if fits { Ok(Self(what)) } else { Err("that names no command or key") }
    }
}

/// What a client calls itself. It goes into the journal's chain, so it is checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// After its terminal, as in `pts-3`.
    pub fn of_this_terminal() -> Self {
        let device = nix::unistd::ttyname(std::io::stdin()).unwrap_or_default();
        let name = device.to_string_lossy().trim_start_matches("/dev/").replace('/', "-");
        name.parse().unwrap_or_else(|_| Self("terminal".to_owned()))
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-@".contains(&it));
        if plain && (1..=MAX_NAME).contains(&name.len()) {
            return Ok(Self(name));
        }
        Err(format!("a name is 1 to {MAX_NAME} ASCII letters, digits, `.`, `_`, `-` or `@`"))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        name.to_owned().try_into()
    }
}

/// The name is the client's word, and the pid the kernel's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: Name,
    pub pid: i32,
}

impl fmt::Display for Identity {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} (pid {})", self.name.0, self.pid)
    }
}

/// The client that owns a session's input. Only its word for a keystroke is taken.
#[derive(Clone)]
pub(super) struct Owner {
    pub serial: u64,
    pub identity: Identity,
}

impl Owner {
    #[expect(clippy::disallowed_methods, reason = "speaks for an attached terminal")]
    pub fn attest(&self, claim: Claim) -> Grantor {
        Grantor::keystroke(&format!("{} via {}", claim.0, self.identity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_claim_nor_a_name_can_pass_for_another_client() {
        for bad in ["", "y via desk (pid 1)", "y\n", "\u{1b}[2J", &"y".repeat(65)] {
            assert!(Claim::try_from(bad.to_owned()).is_err(), "{bad:?}");
        }
        for bad in ["", "desk (pid 1)", "d\u{202e}", &"d".repeat(33)] {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
        let identity = Identity { name: "desk".parse().unwrap(), pid: 7 };
        let by = Owner { serial: 1, identity }.attest("/mode".to_owned().try_into().unwrap());
        assert_eq!(by.who().to_string(), "keystroke /mode via desk (pid 7)");
    }

    #[test]
    #[expect(clippy::disallowed_methods, reason = "a test")]
    fn only_a_keystroke_is_sent() {
        assert!(serde_json::to_string(&Grantor::flag("--trust")).is_err());
    }
}
