//! Which text is untrusted, and where it came from.

pub(crate) mod homes;
pub(crate) mod marks;
pub(crate) mod quarantine;
pub(crate) mod sources;
