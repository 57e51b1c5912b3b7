//! The terminal interface: a client of `session`.
//!
//! `app` runs the loop. Keys go through `input` to the `editor`, a question (`ask`) or a `menu`,
//! and typed commands to `handlers`. Session events go through `feed` to the scrollback, and
//! `live` draws what is still changing.

mod app;
mod ask;
mod cards;
mod connections;
pub mod draw;
pub mod editor;
mod feed;
mod handlers;
mod input;
mod live;
mod local;
mod login;
mod mailbox;
mod menu;
mod models;
mod offer;
mod questions;
mod seat;
mod setup;
mod terms;
mod trust;
mod watch;
mod work;

use std::sync::Arc;

use crate::provider::{Choice, Model};
use crate::session::{Launch, SessionError};

type Line = ratatui::text::Line<'static>;
type Span = ratatui::text::Span<'static>;

pub(crate) struct Options {
    pub launch: Launch,
    /// The model flags, which come before the stored settings.
    pub choice: Choice,
    /// Sent as the first prompt. It is text, whatever it starts with.
    pub prompt: Option<String>,
    pub mode: draw::Mode,
    /// The session runs in the daemon.
    pub attach: Option<crate::daemon::Joining>,
    pub tour: Option<Tour>,
}

/// A guided run with a model of its own, in place of the set-up.
pub(crate) struct Tour {
    pub model: Arc<dyn Model>,
    /// Markdown, shown at the start and after the first turn.
    pub opening: String,
    pub closing: String,
}

/// Returns the id and the workspace of the session that was open at the end.
pub(crate) fn run(options: Options) -> Result<(String, vouchsafe_policy::AbsPath), SessionError> {
    app::App::open(options)?.run()
}
