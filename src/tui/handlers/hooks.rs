use vouchsafe_broker::{Grant, Grantor, Lifetime};

use super::{App, Done, first_word, usage};
use crate::commands::Command;
use crate::views::Hooks;

impl App {
    pub(super) fn hooks(&mut self, words: &str, by: Grantor) -> Done {
        let (verb, name) = first_word(words);
        match (verb.as_str(), name) {
            ("", _) => self.show(&Hooks::from(self.session.extensions()?.hooks)),
            ("revoke", name) if !name.is_empty() => {
                let name = name.to_ascii_lowercase();
                let name = format!("hook/{}", name.trim_start_matches("hook/"));
                self.grant(Grant::Revoke(name), by, Lifetime::Session)
            }
            _ => Err(usage(Command::Hooks)),
        }
    }
}
