//! What git's settings and index mean for a workspace, read without running git.

mod committed;
mod config;
mod denied_history;
mod global;
mod lfs;
mod packed_stashes;
mod programs;
mod progress;
mod references;
mod reflogs;
mod secret_objects;
mod staged;
mod stashes;
mod tracked;

pub use committed::committed_content;
pub use config::path_value;
pub use denied_history::Histories;
pub use global::{Global, MOUNTED_AT, OWN_SETTINGS, environment, mount_of};
pub use packed_stashes::PackedCredential;
pub use programs::{is_command, scripts};
pub use progress::Progress;
pub use references::{Reference, references};
pub use reflogs::{Reflogs, SIGNS_OF_A_TRANSFER};
pub(super) use secret_objects::{Owner, SecretObjects};
pub use tracked::{Tracked, blobs_of, loose_files_for};
