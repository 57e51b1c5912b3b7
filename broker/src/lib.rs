//! The capability broker. Every effect that a model, a repository or an extension asks for needs a
//! [`Permit`], which exists only once its decision is signed and on disk.
//!
//! Whoever opens a session gets its [`Console`], through which a person grants. The agent gets the
//! [`Broker`], and each of its tools a [`Call`].
//!
//! Each module uses only those that are listed before it.

#![forbid(unsafe_code)]

// What the broker stands on.
mod clock;
mod colour;

pub mod managed;

mod dirs;

mod checkouts;
pub mod egress;
pub mod host;
pub mod journal;
pub mod policy_files;
pub mod redact;
pub mod workspace;

mod credentials;

mod setup;

// What it records and holds.
pub mod record;

mod diagnosis;
mod person;

mod labelled;
mod reach;
mod refusal;

mod running;

mod state;

// How it decides.
mod provenance;

mod authority;

mod gate;

// What its permits do.
mod files;
mod network;
mod subagent;

mod commands;

mod dry_run;
mod extensions;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

pub use authority::grant::{Grant, GrantError};
pub use checkouts::{checkouts_around, older_checkouts, worktrees_under};
pub use clock::now;
pub use colour::without_colour;
pub use commands::change_notes;
pub use commands::jobs::{Background, JobInput, JobView};
pub use commands::reference::{Piped, Reveal};
pub use commands::run::Command;
pub use commands::unconfined::Unconfined;
pub use commands::watch::{Streams, Tap};
pub use credentials::Definitions as CredentialDefinitions;
pub use diagnosis::{Cause, Diagnose, Failure};
pub use dirs::{Dirs, workspace_id};
pub use dry_run::DryRun;
pub use egress::{MAX_PAGE, Page};
pub use extensions::approval::Pending;
pub use extensions::peer::{Peer, Remote};
pub use extensions::process::{Admitted, EXTENSION_TOOL, ExtensionProcess};
pub use extensions::run::{ProcessHandle, Ran, Resident};
pub use files::definition_text::{SkillFile, skill_action};
pub use files::definitions::{DefinitionDir, Unusable};
pub use files::inspection::Inspection;
pub use files::read_write::{MAX_FILE, Read, Write};
pub use files::restore;
pub use files::search::{Entry, EntryKind, Found, Search};
pub use gate::attachment::INSTRUCTIONS_TOOL;
pub use gate::call::Call;
pub use gate::finished::Finished;
pub use gate::named::Named;
pub use gate::objection::SERVER_TOOL;
pub use gate::permit::Permit;
pub use gate::{explain, window};
pub use labelled::Labelled;
pub use network::desk::wire as desk;
pub use network::fetch::{BadUrl, target as parse_url};
pub use person::grantor::{Consent, Grantor, Lifetime};
pub use person::kept::{Keeper, Kept};
pub use person::question::{Answer, Detail, Offer, Person, Question};
pub use record::{Origin, SessionKind};
pub use refusal::{Denial, JournalError, Refusal};
pub use reqwest::Url;
pub use running::limit::{Limit, MAX_EXTENSION_OUTPUT, MAX_OUTPUT};
pub use setup::git::{AS_HELPER, AS_SSH};
pub use setup::settings_files;
pub use state::{Broker, Console, Parts};
pub use subagent::{Delegation, step_content};
