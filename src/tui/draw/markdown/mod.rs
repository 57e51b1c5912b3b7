//! Renders Markdown as it streams in.
//!
//! Blocks are recognised here, a line at a time and never looking back, so the rows cannot depend
//! on how the text was split and no text is parsed twice. pulldown-cmark reads what is inside them.

mod blocks;
mod inline;
mod table;

use super::{Line, Theme};
use blocks::Blocks;

/// How many bytes of an unfinished line are previewed, which bounds the cost of a frame.
const PREVIEW: usize = 8192;

pub struct Markdown {
    blocks: Blocks,
    partial: String,
}

impl Markdown {
    pub fn new(theme: Theme, width: usize) -> Self {
        Self { blocks: Blocks::new(theme, width), partial: String::new() }
    }

    /// Applies to rows that are not yet final.
    pub fn set_width(&mut self, width: usize) {
        self.blocks.width = width;
    }

    /// Returns the rows that `delta` made final.
    pub fn push(&mut self, delta: &str) -> Vec<Line> {
        for piece in delta.split_inclusive('\n') {
            self.partial.push_str(piece);
            if piece.ends_with('\n') {
                self.blocks.line(self.partial.lines().next().unwrap_or_default());
                self.partial.clear();
            }
        }
        std::mem::take(&mut self.blocks.rows)
    }

    /// The rest, as it would look if the text ended here.
    pub fn pending(&self) -> Vec<Line> {
        let start = self.partial.ceil_char_boundary(self.partial.len().saturating_sub(PREVIEW));
        let tail = self.partial[start..].trim_end_matches('\r');
        let partial = if start == 0 { tail.to_owned() } else { format!("…{tail}") };
        Self { blocks: self.blocks.clone(), partial }.finish()
    }

    pub fn finish(mut self) -> Vec<Line> {
        if !self.partial.is_empty() {
            self.blocks.line(&self.partial);
        }
        self.blocks.close_leaf();
        self.blocks.rows
    }
}

/// Renders a whole text.
pub fn markdown(text: &str, theme: Theme, width: usize) -> Vec<Line> {
    let mut stream = Markdown::new(theme, width);
    let mut rows = stream.push(text);
    rows.extend(stream.finish());
    rows
}
