//! What an entered line is: a command, a shell line or a prompt. Only typed characters count.

use super::draft::{Unit, text};
use crate::commands::{Invocation, recognise};
use crate::keyboard::{Keystroke, Typed};

#[derive(Debug)]
pub enum Submission {
    /// `attach` holds each way to read the words that follow a typed `@`.
    Prompt {
        text: String,
        attach: Vec<String>,
        typed: Typed,
    },
    Command(Invocation),
    Shell {
        line: String,
        typed: Typed,
    },
}

/// The error is a hint, and the line stays in the editor.
pub fn submit(units: &[Unit], enter: Keystroke) -> Result<Submission, String> {
    let line = text(units);
    let typed = enter.into_typed();
    let untyped = |what: &str| {
        format!(
            "{what} was pasted, not typed, so it does not run. Type it, or put a space before it to send it as text."
        )
    };
    if let Some((command, argument)) = recognise(&line) {
        let word = line.chars().take_while(|it| !it.is_whitespace()).count();
        if !units.iter().take(word).all(Unit::is_typed) {
            return Err(untyped(&format!("/{}", command.name())));
        }
        return Ok(Submission::Command(Invocation::new(command, argument.to_owned(), typed)));
    }
    match (line.strip_prefix('!').map(str::trim), units.first()) {
        (Some(""), _) => Err("Type a command after the !.".to_owned()),
        (Some(line), Some(Unit::Typed(_))) => {
            Ok(Submission::Shell { line: line.to_owned(), typed })
        }
        (Some(_), _) => Err(untyped("The !")),
        (None, _) => Ok(Submission::Prompt { attach: mentions(units), text: line, typed }),
    }
}

/// Whether a typed `@` starts a word here.
pub fn is_mention(units: &[Unit], at: usize) -> bool {
    let starts_word = at == 0 || matches!(units[at - 1].char(), '(' | ' ' | '\n' | '\t');
    starts_word && units.get(at) == Some(&Unit::Typed('@'))
}

fn mentions(units: &[Unit]) -> Vec<String> {
    let mut paths = Vec::new();
    for at in (0..units.len()).filter(|at| is_mention(units, *at)) {
        let rest = units[at + 1..].iter().map(Unit::char);
        let word: String = match rest.clone().next() {
            Some('"') => rest.skip(1).take_while(|it| *it != '"').collect(),
            _ => rest.take_while(|it| !it.is_whitespace()).collect(),
        };
        // The end of a sentence is not part of the name, but `@..` is not `@.` either.
        let bare = word.trim_end_matches([',', '.', ':', ';', '?', '!', ')']);
        let bare = if bare.ends_with('/') { &word } else { bare };
        for path in [&*word, bare] {
            if !path.is_empty() && !paths.iter().any(|known| known == path) {
                paths.push(path.to_owned());
            }
        }
    }
    paths
}
