//! What a person keeps on disk for vouchsafe: its directories, settings and policy files.

pub mod address;
pub mod discovery;
mod entered;
mod managed;
pub mod models;
mod notes;
mod outbound;
mod pins;
pub mod plugins;
mod policy;
mod settings;
mod sources;
mod state;
mod swept;

pub use entered::{EnteredLine, EnteredLines, Run, text_of_runs};
pub use managed::Ceiling;
pub use notes::{Note, Notebook};
pub use outbound::{Program, Syslog, Telemetry};
pub use pins::{Pin, PinFile};
pub use policy::{CheckedLayer, check_policy, load_policy};
pub use settings::{DEFAULT_MAX_TURNS, LaunchSettings, Setting, Settings, store_profile};
pub use sources::{Source, Sources};
pub use state::{Nowhere, Progressed, WorkspaceState};
pub use swept::Swept;
pub use vouchsafe_broker::Origin;
pub use vouchsafe_broker::managed::SETTINGS as MANAGED_SETTINGS;
pub use vouchsafe_broker::policy_files::{LoadedPolicy, user_policy_path};
pub use vouchsafe_broker::{Dirs, SessionKind, workspace_id};
pub(crate) use vouchsafe_common::disk::make_private;
pub use vouchsafe_common::own_files::UsageError;
pub(crate) use vouchsafe_common::own_files::{
    lock_directory, read_json, read_text, write_json, write_text,
};

pub use vouchsafe_common::env::Env;
