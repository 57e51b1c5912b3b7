//! The records of a session, and everything that is derived by folding them: its authority, its
//! totals and the model's context. A live session and a stored one go through the same fold.

mod conversation;
mod log;
mod masking;
mod record;
mod size;
mod state;
mod timeline;

pub use conversation::Conversation;
pub use log::{Log, load};
pub use record::*;
pub use size::{Band, ContextSize, Measurement};
pub use state::{State, Vouch};
pub use timeline::{Changes, Span, Timeline};
