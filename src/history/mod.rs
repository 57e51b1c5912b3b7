//! The records of a session, and everything that is derived by folding them: its authority, its
//! totals and the model's context. A live session and a stored one go through the same fold.

mod agents;
mod budget;
mod ci;
mod client;
mod compaction;
mod conversation;
mod erasure;
mod fork;
mod log;
mod masking;
mod operation;
mod outcome;
pub mod part;
mod plugin;
mod record;
mod rewind;
mod size;
mod state;
mod summary;
mod threads;
mod timeline;
mod trace;
mod warmth;

pub use agents::{Agent, AgentFacts, AgentText};
pub use budget::{Allowance, Budget, OverBudget};
pub use ci::CiRun;
pub use client::{Client, Protocol, editor_may_approve};
pub use compaction::{Authorship, Compaction, Run, Trigger};
pub use conversation::{Conversation, Kind};
pub use erasure::Erasure;
pub use fork::{Fork, Parent};
pub use log::{Log, load};
pub use operation::*;
pub use outcome::*;
pub use plugin::{PluginChange, PluginFact};
pub use record::*;
pub use rewind::{Point, Rewind, Rewound, read};
pub use size::{Band, ContextSize, Measurement};
pub use state::{Approval, State, Vouch};
pub use summary::Summary;
pub use threads::{Step, Thread, Threads};
pub use timeline::{Changes, Span, Timeline};
pub use trace::{Capture, Trace, TracedAttempt};
pub use warmth::{Cooled, Warming, Warmth};
