//! What an auditor asks of journals: that they are whole, that they followed policy, and a report.

mod candidate;
mod editor;
mod html;
mod lab;
mod plugins;
mod replay;
mod report;
mod survey;
mod threads;
mod witness;

pub use candidate::{Candidate, Comparison};
pub use lab::{Pair, Trial};
pub use replay::{Replay, Replays};
pub use report::{Filter, Report};
pub use survey::{Fleet, Machine, Roster, Survey};
pub use witness::{Signer, Testimony, WithWitness};
