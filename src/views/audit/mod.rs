//! What an auditor asks of journals: that they are whole, that they followed policy, who wrote a
//! line, and a report.

mod access;
pub mod attestation;
pub mod blame;
mod candidate;
mod check;
mod conditions;
mod editor;
mod found;
mod html;
mod inheritance;
mod lab;
mod other_projects;
mod period;
mod plugins;
mod renames;
mod replay;
mod report;
mod sheet;
mod survey;
mod threads;
mod witness;
mod words;

pub use candidate::{Candidate, Comparison};
pub use check::{Compliance, Standard};
pub use conditions::ManagedPolicy;
pub use found::{Found, for_each};
pub use inheritance::Peers;
pub use lab::{Pair, Trial};
pub use period::Period;
pub use renames::Renames;
pub use replay::{Replay, Replays};
pub use report::{Filter, Locate, Located, Report};
pub use survey::{Fleet, Machine, Roster, Survey};
pub use witness::{Signer, Testimony, WithWitness};

/// The call that an operation belongs to. A job's end has its call's operation with a suffix.
fn without_job_suffix(operation: &str) -> &str {
    crate::history::starter_of_job(operation).unwrap_or(operation)
}
