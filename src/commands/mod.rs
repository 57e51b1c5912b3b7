//! The slash commands. Their names are compiled in, and running one takes a [`Typed`].

pub mod help;
mod kinds;
mod registry;

pub use kinds::{Argument, Group};
pub use registry::Command;

use crate::keyboard::Typed;

/// A command that a person typed. Dispatch takes nothing else.
///
/// ```
/// use vouchsafe::commands::{Command, Invocation};
/// fn typed(proof: vouchsafe::keyboard::Typed) -> Invocation {
///     Invocation::new(Command::AddDir, "/".to_owned(), proof)
/// }
/// ```
///
/// ```compile_fail,E0061
/// use vouchsafe::commands::{Command, Invocation};
/// let untyped = Invocation::new(Command::AddDir, "/".to_owned());
/// ```
#[derive(Debug)]
pub struct Invocation {
    command: Command,
    argument: String,
    typed: Typed,
}

impl Invocation {
    pub fn new(command: Command, argument: String, typed: Typed) -> Self {
        Self { command, argument, typed }
    }

    /// Whether a person might have put a key in its argument, which is then neither shown nor saved.
    pub fn may_hold_a_key(&self) -> bool {
        self.command == Command::Login
    }

    pub fn into_parts(self) -> (Command, String, Typed) {
        (self.command, self.argument, self.typed)
    }
}

/// The command that a line starts with, and its argument as written. This runs nothing.
pub fn recognise(line: &str) -> Option<(Command, &str)> {
    let line = line.strip_prefix('/')?;
    let (word, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((Command::named(word)?, argument))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn only_a_whole_word_at_the_start_is_a_command() {
        for text in ["/statusline", "/etc/hosts is wrong", " /status", "see /status", "/", "/st/x"]
        {
            assert_eq!(recognise(text), None, "{text}");
        }
        assert_eq!(recognise("/st"), Some((Command::Status, "")));
        assert_eq!(recognise("/ADD-DIR  a b "), Some((Command::AddDir, " a b ")));
    }

    #[test]
    fn no_name_or_alias_shadows_another() {
        let mut seen = HashSet::new();
        for command in Command::ALL {
            assert!(command.names().all(|name| seen.insert(name)), "{command:?}");
        }
    }
}
