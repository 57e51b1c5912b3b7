//! The records that the broker writes, the log that takes them, and the fold that gives authority.

pub mod part;
pub mod upkeep;

pub(crate) mod ci;
pub(crate) mod client;
pub(crate) mod decision;
pub(crate) mod fold;
pub(crate) mod fork;
pub(crate) mod header;
pub(crate) mod kinds;
pub(crate) mod log;
mod masking;
pub(crate) mod operation;
pub(crate) mod origin;
pub(crate) mod outcome;
#[cfg(test)]
mod tests;

pub use ci::CiRun;
pub use client::{Client, Protocol, editor_may_approve};
pub use decision::{OwnRule, Resolution, Ruling, Who};
pub use fold::{Approval, AuthorityState, Vouch};
pub use fork::{Fork, OMITTED};
pub use header::{Header, Parent, SessionKind};
pub use kinds::{AgentFacts, Annotation, Content, Record, Step, parse, unreadable};
pub use log::{Follower, Journal, Log, Tagged, content_of};
pub use operation::*;
pub use origin::Origin;
pub use outcome::*;
