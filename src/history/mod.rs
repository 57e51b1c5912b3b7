//! All of a session's records, and what is folded from them besides authority: its totals and the
//! model's context. A live session and a stored one go through the same fold.

mod agents;
mod budget;
mod compaction;
mod conversation;
mod erasure;
mod log;
mod pinning;
mod plugin;
mod record;
mod rewind;
mod shared_budget;
mod size;
mod state;
mod summary;
mod threads;
mod timeline;
mod trace;
mod warmth;

pub use agents::{Agent, AgentText};
pub use budget::{Allowance, Budget, OverBudget};
pub use compaction::{Authorship, Compaction, Run, Trigger};
pub use conversation::{Conversation, Kind};
pub use erasure::{Erasure, Target, Text};
pub use log::{Log, Logged, Transcript, load};
pub use pinning::Pinning;
pub use plugin::{PluginChange, PluginFact};
pub use record::*;
pub use rewind::{Point, Rewind, Rewound, read};
pub use shared_budget::{account_for, share_budget};
pub use size::{Band, ContextSize, Measurement};
pub use state::{ASK_TOOL, State, TASKS_TOOL};
pub use summary::Summary;
pub use threads::{Step, Thread, Threads};
pub use timeline::{Changes, MAX_PASSED_OVER, Span, Timeline};
pub use trace::{Capture, Trace, TracedAttempt};
pub use vouchsafe_broker::record::{
    AgentFacts, Approval, CiRun, Client, Fork, Header, JobMark, Label, Outcome, Parent, Protocol,
    Resolution, Ruling, Status, Vouch, Who, editor_may_approve, part,
};
pub use vouchsafe_broker::record::{
    asked_in, call_of, call_operation, is_aside, is_warming, processor_operation, starter_of_job,
    summary_operation, thread_of, warming_operation, within_thread,
};
pub use warmth::{Cooled, Warming, Warmth};

/// The origin of text that was piped in with a prompt.
pub const PIPED: &str = "standard input";
/// The tool of the commands with which vouchsafe makes a worktree and applies its changes.
pub const WORKTREE_TOOL: &str = "worktree";
