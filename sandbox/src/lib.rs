//! Kernel confinement.
//!
//! Four processes take part. The *agent* (`client`, `spawner`) starts one *holder* (`holder`,
//! `stage`), which owns the session's namespaces. For each command the holder clones an *init*
//! (`init`, `view`), which builds the file system, forks the *command* (`command`, `rules`,
//! `seccomp`) and is its `supervisor` until it ends (`oversight`). The holder never reads a plan:
//! the agent talks to each init over a socket of its own. In the `landlock_tier` there are no
//! namespaces, and the supervisor does their work too.

pub mod gitfiles;
pub mod write_gate;

mod choice;
mod client;
mod command;
mod confinement;
mod diversion;
mod error;
mod holder;
mod init;
mod landlock_tier;
mod limits;
mod listeners;
mod memory;
mod mount;
mod oversight;
mod plan;
mod probe;
mod root_only;
mod rules;
mod running;
mod seccomp;
mod spawner;
mod stage;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod terminal;
mod toolchains;
mod view;
mod wire;

pub use choice::{Sandbox, TierChoice};
pub use confinement::{Confinement, Tier};
pub use diversion::{Diversion, Errand};
pub use error::SandboxError;
pub use landlock_tier::remove_private_dir;
pub use limits::MAX_TASKS;
pub use plan::{Access, Mount, MountKind, Plan, Source};
pub use running::{Exit, Running};
pub use spawner::{NAME as HOLDER_NAME, run_holder_if_asked, share_holders_of};
pub use toolchains::{AUTHORITY_VARIABLES, Lending, Toolchains, is_of_certificates, lend_caches};
pub use view::is_system_path;
