//! Ending marks: `/trust changes`, endorsing what was read from one, and `/trust` on a marked file.

use vouchsafe_broker::Grantor;
use vouchsafe_broker::workspace::marks::Marked;
use vouchsafe_common::text::count;
use vouchsafe_policy::{AbsPath, Taint};

use super::{App, Done};
use crate::session::Request;
use crate::tui::ask::{About, HeldAnswer, yes_or_no};
use crate::tui::draw::Role;
use crate::views::marked_diffs;

impl App {
    pub(super) fn trust_changes(&mut self) -> Done {
        self.require_room_to_ask()?;
        let files = self.launch.marks().all()?;
        if files.is_empty() {
            return self.list(Vec::new(), "No file is marked.");
        }
        self.ask_about_marks(files, None);
        Ok(())
    }

    /// Endorsing what was read from a marked file would last only until it is read again.
    pub(in crate::tui) fn ask_about_marks_among(
        &mut self,
        sources: &[Taint],
        waiting: Option<HeldAnswer>,
    ) {
        let mut files = self.launch.marks().all().unwrap_or_default();
        files.retain(|file| sources.iter().any(|it| it.covers_marked(&file.path)));
        self.ask_about_marks(files, waiting);
    }

    /// The differences go to the scrollback, and a yes covers only the versions that were shown.
    fn ask_about_marks(&mut self, files: Vec<Marked>, waiting: Option<HeldAnswer>) {
        let pen = self.feed.pen;
        let diffs = marked_diffs(&self.launch.dirs.store(), &files);
        let mut seen = Vec::new();
        let mut unseen = 0;
        for (file, diff) in files.into_iter().zip(diffs) {
            let path = file.path.strip_prefix(&self.launch.workspace).unwrap_or(&file.path);
            let link = if file.is_link() { "a link, " } else { "" };
            let hidden = diff.as_ref().err().map(|why| format!("; not shown, as {why}"));
            let about = format!("  {link}{}{}", file.cause.in_words(), hidden.unwrap_or_default());
            let name = pen.span(Role::Strong, &path.to_string_lossy().replace('\n', "\\n"));
            self.feed.print(pen.marked(Role::Accent, "·", vec![name, pen.span(Role::Dim, &about)]));
            match diff {
                Ok(hunks) => {
                    self.feed.print(pen.diff(&hunks));
                    seen.push(file);
                }
                Err(_) => unseen += 1,
            }
        }
        let rest = format!(
            "What is not shown stays marked ({}). /trust PATH trusts a file unseen.",
            count(unseen, "file")
        );
        if seen.is_empty() {
            if unseen > 0 {
                self.feed.note(Role::Dim, &rest);
            }
            return waiting.into_iter().for_each(|(to, answer)| drop(to.send(answer)));
        }
        let title = format!("Trust the changes to {} above?", count(seen.len(), "file"));
        let yes = "yes: the model may read them without tainting the conversation";
        let keys = yes_or_no(yes, "no: they stay marked");
        self.open_ask(
            About::Marks(seen, waiting),
            title,
            Vec::from_iter((unseen > 0).then_some(rest)),
            keys,
        );
    }

    /// Ends this very file's mark, and says whether it had one. Trusting a directory ends none,
    /// since that is also how a workspace comes to be trusted at all.
    pub(super) fn trust_marked(&mut self, path: &AbsPath, by: &Grantor) -> std::io::Result<bool> {
        let seen = self.launch.marks().among([path].into_iter())?;
        if !seen.is_empty() {
            self.send(Request::TrustFiles { seen, by: by.again() });
            return Ok(true);
        }
        let beneath = self.state.authority.marks.keys().filter(|it| path.contains(it)).count();
        if beneath > 0 {
            let files = count(beneath, "file");
            self.feed
                .note(Role::Warn, &format!("Still marked there: {files}. See /trust changes."));
        }
        Ok(false)
    }
}
