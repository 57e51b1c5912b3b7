//! The screen, the model's context and the auditor's report all derive from the journal.

mod compaction;
mod context;
mod prefix;
mod resume;
mod rewind;
mod sessions;
mod usage;
mod views;
