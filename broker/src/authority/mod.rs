//! Changes of authority.

pub(crate) mod grant;
pub(crate) mod side;
pub(crate) mod vouch;
pub(crate) mod vouch_files;
