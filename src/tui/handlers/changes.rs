//! `/diff`, `/undo` and `/redo`.

use vouchsafe_broker::Grantor;
use vouchsafe_common::text::clip;

use super::{App, Done, usage};
use crate::commands::Command;
use crate::session::Work;
use crate::tui::Line;
use crate::tui::cards::Pen;
use crate::tui::draw::{PagerRow, Role, diff_stat};
use crate::tui::menu::{Opens, Start};
use crate::undo::{Direction, OnEdit};
use crate::views::{Diff, FileDiff};

/// One minified line would fill many screens.
const MAX_LINE: usize = 2_000;

impl App {
    pub(super) fn diff(&mut self) -> Done {
        let Diff { files, notes } = Diff::of(&self.launch.dirs.store(), &self.session.id)?;
        if files.is_empty() {
            self.feed.note(Role::Dim, "None of the agent's changes to files remain.");
            notes.iter().for_each(|note| self.feed.note(Role::Dim, note));
            return Ok(());
        }
        let pen = Pen { width: self.feed.pen.width.saturating_sub(2), ..self.feed.pen };
        let heading = |file: &FileDiff| {
            let path = file.path.strip_prefix(&self.launch.workspace).unwrap_or(&file.path);
            let (added, removed) = diff_stat(&file.hunks);
            let stat = (added + removed > 0).then(|| format!("+{added} -{removed}"));
            let about: Vec<_> = stat.into_iter().chain(file.notes.iter().cloned()).collect();
            let name = pen.span(Role::Strong, &format!("{} {}", file.kind.verb(), path.display()));
            let about = pen.span(Role::Dim, &format!("  {}", about.join(", ")));
            pen.marked(Role::Accent, "·", vec![name, about])
        };
        let mut rows: Vec<_> = files.iter().flat_map(heading).collect();
        rows.extend(notes.iter().flat_map(|note| pen.note(Role::Dim, note)));
        for file in files.iter().filter(|file| !file.hunks.is_empty()) {
            rows.push(Line::default());
            // The list has just named a lone file.
            rows.extend(heading(file).into_iter().filter(|_| files.len() > 1));
            let short = |line: &str| match line.len() {
                ..=MAX_LINE => line.to_owned(),
                _ => clip(line, MAX_LINE) + "\n",
            };
            rows.extend(pen.diff(&file.hunks.split_inclusive('\n').map(short).collect::<String>()));
        }
        let rows = rows.into_iter().map(|line| PagerRow { line, id: None }).collect();
        self.page("Changes", rows, "", Opens::Nothing, Start::Top);
        Ok(())
    }

    pub(super) fn undo(&mut self, direction: Direction, words: &str, by: Grantor) -> Done {
        let on_edit = match words.to_lowercase().as_str() {
            "" => OnEdit::Refuse,
            "rest" => OnEdit::Skip,
            _ if direction == Direction::Redo => return Err(usage(Command::Redo)),
            "all" => OnEdit::TakeServed,
            _ => return Err(usage(Command::Undo)),
        };
        self.start_alone(Work::Undo { direction, on_edit, by })
    }
}
