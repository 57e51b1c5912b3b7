//! Kernel confinement.

mod plan;

pub use plan::{Access, FileId, Mount, MountKind, Plan, Source};
