//! An append-only, hash-chained, signed journal, with erasable content kept beside it.
//!
//! `docs/journal-format.md` specifies the bytes. Start at [`Store`]; [`verify`] checks a journal
//! that lives anywhere else.
#![forbid(unsafe_code)]

mod bundle;
mod chain;
mod content;
mod content_reader;
mod envelope;
mod error;
mod files;
mod glance;
mod hash;
mod head;
mod key;
mod ledger;
mod progress;
mod reading;
mod recent;
mod record;
mod rotation;
mod scan;
mod store;
mod verification;
mod witness;
mod writer;

pub use bundle::{Bundle, MAX_BUNDLE, Manifest};
pub use content::{ContentRef, Contents, Erase, MAX_CONTENT};
pub use content_reader::{ContentError, ContentReader};
pub use envelope::{MAX_ENVELOPE, open_envelope};
pub use error::{Damage, Error, Problem, Result};
pub use glance::Glance;
pub use hash::Hash;
pub use head::Head;
pub use key::PublicKey;
pub use ledger::{Disclosure, Ledger, RefusedLaunch};
pub use progress::Progress;
pub use reading::Reading;
pub use recent::Recent;
pub use record::{Authenticity, Entry, FORMAT, MAX_LINE, kind};
pub use rotation::Rotation;
pub use store::Store;
pub use verification::{Verification, verify};
pub use witness::{Agreement, Cursor, HeadLine, Stored};
pub use writer::{Eraser, Writer};
