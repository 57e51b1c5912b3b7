//! `/trace`.

use vouchsafe_broker::Grantor;

use super::{App, Done, first_word, usage};
use crate::commands::Command;
use crate::history::Capture;
use crate::session::Request;
use crate::tui::draw::Role;
use crate::views::Traces;

impl App {
    pub(super) fn trace(&mut self, words: &str, by: Grantor) -> Done {
        let words = words.to_lowercase();
        let (word, rest) = first_word(&words);
        let (capture, what, flag) = match (word.as_str(), rest) {
            ("" | "status", "") => {
                let store = self.launch.dirs.store();
                return self.show(&Traces::of(&store, &self.session.id, Capture::Shape)?);
            }
            ("next", "") => (Capture::Shape, "without its bodies", ""),
            ("next", "content") => (Capture::Content, "with its bodies", " --include-content"),
            _ => return Err(usage(Command::Trace)),
        };
        self.send(Request::Trace { capture, by });
        let export = format!("`vouchsafe trace export{flag}`");
        let said = format!("The next request will be traced, {what}. {export} then prints it.");
        self.feed.note(Role::Good, &said);
        Ok(())
    }
}
