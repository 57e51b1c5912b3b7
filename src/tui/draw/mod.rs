//! Turns text into styled rows, and rows into bytes for the terminal. Nothing here decides
//! anything, and nothing that passes through can drive the terminal.

mod diff;
mod highlight;
mod markdown;
mod pager;
mod paint;
mod picker;
mod screen;
#[cfg(test)]
mod tests;
mod theme;
mod wrap;

pub use diff::{diff, diff_stat};
pub use markdown::{Markdown, markdown};
pub use pager::{Pager, PagerAction, PagerRow};
pub use paint::Mode;
pub use picker::{Choice, Picker, PickerAction};
pub use screen::{Screen, restore_terminal};
pub use theme::{Role, Theme, UnknownTheme};
pub use wrap::{plain, truncate, wrap, wrap_exact};

/// One row of styled text.
pub type Line = ratatui::text::Line<'static>;
type Span = ratatui::text::Span<'static>;
