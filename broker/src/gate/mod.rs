//! The one gate. A request is resolved to a handle, decided, put to a person if need be, and
//! recorded. Only then does its permit exist. Start with `permit`, and then read `call`.

pub(crate) mod attachment;
pub(crate) mod call;
pub(crate) mod contact;
pub mod explain;
pub(crate) mod finished;
pub(crate) mod named;
pub(crate) mod objection;
pub(crate) mod offers;
pub(crate) mod permit;
pub(crate) mod sealing;
pub mod window;
