//! The person: how they are asked, how their acts are named, and what they have kept.

pub(crate) mod grantor;
pub(crate) mod kept;
pub(crate) mod question;
