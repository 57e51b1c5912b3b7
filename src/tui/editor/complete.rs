//! The menu beneath the editor: commands after `/`, and files after `@`.

use std::ops::Range;
use std::sync::Arc;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};

use super::draft::{Draft, Unit, text};
use super::submit::is_mention;
use crate::commands::{Argument, Command};

const MAX_FILES: usize = 50;

pub type FileNames<'a> = &'a dyn Fn() -> Arc<Vec<String>>;

pub struct Completions {
    /// The word that a choice replaces.
    pub word: Range<usize>,
    pub choices: Vec<Choice>,
    pub selected: usize,
}

pub struct Choice {
    pub text: String,
    pub note: &'static str,
    /// Whether Enter on it also sends the line.
    pub sends: bool,
}

impl Completions {
    pub fn of(draft: &Draft, files: FileNames<'_>) -> Option<Self> {
        let in_word = |character: char| !character.is_whitespace();
        let word = draft.back(draft.cursor, in_word)..draft.on(draft.cursor, in_word);
        let units = &draft.units[word.clone()];
        let query = text(units.get(1..).filter(|rest| rest.len() < 256)?);
        let choices = match units[0] {
            _ if draft.units[0].char() == '!' || draft.cursor == word.start => return None,
            // A choice counts as typed, so a pasted word must not lead to one.
            Unit::Typed('/') if word.start == 0 && units.iter().all(Unit::is_typed) => {
                commands(&query, draft.units.len() > word.end)
            }
            _ if is_mention(&draft.units, word.start) && query.len() < 256 => {
                paths(&query, &files())
            }
            _ => return None,
        };
        (!choices.is_empty()).then_some(Self { word, choices, selected: 0 })
    }

    pub fn step(&mut self, by: isize) {
        let length = self.choices.len() as isize;
        self.selected = (self.selected as isize + by).rem_euclid(length) as usize;
    }
}

fn commands(query: &str, has_argument: bool) -> Vec<Choice> {
    let exact = Command::named(query);
    let query = query.to_lowercase();
    let longer = Command::ALL
        .iter()
        .copied()
        .filter(|it| Some(*it) != exact && it.name().starts_with(&query));
    // `/model` comes before `/models`.
    let extends = |it: &Command| {
        longer.clone().any(|other| other != *it && it.name().starts_with(other.name()))
    };
    let (later, first): (Vec<_>, Vec<_>) = longer.clone().partition(extends);
    let choice = |command: Command| Choice {
        text: format!("/{}", command.name()),
        note: command.summary(),
        sends: if has_argument {
            Some(command) == exact
        } else {
            !matches!(command.argument(), Argument::Needed(_))
        },
    };
    exact.into_iter().chain(first).chain(later).map(choice).collect()
}

fn paths(query: &str, files: &[String]) -> Vec<Choice> {
    let pattern = Pattern::new(query, CaseMatching::Smart, Normalization::Smart, AtomKind::Fuzzy);
    let mut found = pattern.match_list(files, &mut Matcher::new(Config::DEFAULT.match_paths()));
    found.sort_by_key(|(name, score)| (*name != query, std::cmp::Reverse(*score), name.len()));
    // What is picked counts as typed, so a file's name must not be able to end the mention.
    let usable = |name: &&String| {
        !name.contains(|it: char| it == '"' || it.is_control())
            && !name.contains(" @")
            && !name.contains("(@")
    };
    let choice = |name: &String| Choice {
        text: if name.contains(char::is_whitespace) {
            format!("@\"{name}\"")
        } else {
            format!("@{name}")
        },
        note: "",
        sends: name == query,
    };
    found.into_iter().map(|(name, _)| name).filter(usable).take(MAX_FILES).map(choice).collect()
}
