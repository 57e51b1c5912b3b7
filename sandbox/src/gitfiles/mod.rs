//! What git's files mean, read without running git. The write gate and the workspace both go by it.

mod checkout;
pub mod config;
pub mod credentials;
pub mod history;
pub mod index;
pub mod masked;
pub mod pack_index;
pub mod packs;
pub mod reflogs;
pub mod refs;
mod reftable;
mod reftable_logs;
pub mod roles;
pub mod settings;

use std::path::{Path, PathBuf};

pub use checkout::{Checkout, named_in, pointer};

/// The hash function that names the objects of the repository whose common directory this is.
pub fn hash_of(common: &Path) -> gix_index::hash::Kind {
    let config = config::read_config(&common.join("config")).unwrap_or_default();
    match config.last("extensions", "objectformat") {
        Some(format) if format == "sha256" => gix_index::hash::Kind::Sha256,
        _ => gix_index::hash::Kind::Sha1,
    }
}

/// Where a repository keeps an object until that is packed. `id` is whole, in hexadecimal.
pub fn loose_file(common: &Path, id: &str) -> PathBuf {
    let (fan, rest) = id.split_at(2);
    common.join("objects").join(fan).join(rest)
}

/// The id of the object that has this file to itself.
pub fn loose_id(path: &Path) -> Option<String> {
    let fan = path.parent().filter(|it| it.parent().is_some_and(|it| it.ends_with("objects")))?;
    let id = [fan.file_name()?.to_str()?, path.file_name()?.to_str()?].concat();
    ([40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit())).then_some(id)
}
