//! The rules of vouchsafe as pure functions: no I/O, no clock, no `unsafe`.
//!
//! [`Authority`] is a fold over [`Change`]s, and [`decide`] maps an authority and a [`Request`] to
//! a [`Decision`]. A journal that holds the changes and the requests can therefore be replayed.

#![forbid(unsafe_code)]

mod agent_limits;
mod authority;
mod checkouts;
mod command;
mod credential_scope;
mod credential_text;
mod credentials;
mod decide;
mod deciding_rule;
mod extension_process;
mod grace;
mod layer;
mod net;
mod path;
mod prefix;
mod request;
mod rule;
mod scope;
mod sensitive;
mod setting;
mod shell;
mod taint;
mod trust;
mod usage;

pub use agent_limits::AgentLimits;
pub use authority::{Authority, Change, Expansion, Ground, Mode, Profile, Reach, ReachError};
pub use checkouts::Checkouts;
pub use command::{CommandFacts, VouchState};
pub use credential_scope::CredentialScope;
pub use credential_text::{
    MAX_HANDWRITTEN, holds_only_certificates, literal_credentials, spells_out_a_credential,
};
pub use credentials::{
    Likeness, has_a_word_for_credentials, is_directory_of_credentials, is_named_like_data,
    is_secret_name, likeness_of_file, names_the_secret_itself,
};
pub use decide::{Decision, EVALUATOR, Source, Verdict, decide};
pub use deciding_rule::{BuiltIn, DecidingRule};
pub use extension_process::{ApprovalStatus, ProcessFacts};
pub use grace::Grace;
pub use layer::{Handling, Layer, LayerError, LayerKind, LeastTier, Policy, Resolve};
pub use net::is_local;
pub use path::AbsPath;
pub use request::{Action, FileFacts, NetFacts, Objection, Request};
pub use rule::{Capability, Rule};
pub use scope::{Host, Scope, is_variable};
pub use sensitive::{Protected, is_secret, may_be_secret, protection};
pub use setting::Setting;
pub use shell::Script;
pub use taint::Taint;
pub use trust::{Cause, Subject, Trust, TrustRule};
pub use usage::{
    CredentialFacts, Listing, RefChange, SIGNING, Signed, Usage, UsageRule, repository_name,
};

/// Text that is not a valid path, scope, rule or name, with what was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Gives each variant of a plain enum one public name, read in any letter case.
macro_rules! named {
    ($type:ident, $what:literal, { $($variant:ident => $name:literal),+ $(,)? }) => {
        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                to.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let named = |it: &Self| it.name().eq_ignore_ascii_case(text.trim());
                Self::ALL.iter().copied().find(named).ok_or_else(|| {
                    let names = [$($name),+].join(", ");
                    $crate::Invalid(format!("`{text}` is not {}; use one of: {names}", $what))
                })
            }
        }

        $crate::serde_as_text!($type);
    };
}

pub(crate) use {named, serde_as_text};
