//! What git's files mean, read without running git. The write gate and the workspace both go by it.

mod checkout;
pub mod config;
pub mod credentials;
pub mod history;
pub mod index;
pub mod packs;
pub mod reflogs;
pub mod refs;
mod reftable;
mod reftable_logs;
pub mod roles;
pub mod settings;

pub use checkout::{Checkout, named_in, pointer};

/// The hash function that names the objects of the repository whose common directory this is.
pub fn hash_of(common: &std::path::Path) -> gix_index::hash::Kind {
    let config = config::read_config(&common.join("config")).unwrap_or_default();
    match config.last("extensions", "objectformat") {
        Some(format) if format == "sha256" => gix_index::hash::Kind::Sha256,
        _ => gix_index::hash::Kind::Sha1,
    }
}
