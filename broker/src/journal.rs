//! The journal as code outside the core gets it: all that reads, verifies and exports, and no
//! `Writer`. That code does not depend on the journal's crate, so it cannot append to one itself.

pub use vouchsafe_journal::{
    Agreement, Authenticity, Bundle, ContentError, ContentReader, ContentRef, Contents, Cursor,
    Damage, Disclosure, Entry, Erase, Eraser, Error, Glance, Hash, Head, HeadLine, Ledger,
    MAX_ENVELOPE, Problem, Progress, PublicKey, Reading, Recent, RefusedLaunch, Result, Rotation,
    Store, Stored, Verification, kind, open_envelope, verify,
};
