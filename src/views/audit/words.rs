//! Who allowed something, in words for a reader who has never used the program.

use std::collections::HashMap;

use vouchsafe_policy::{Change, Source};

use crate::history::{Line, Record, Resolution, Ruling, Vouch, Who, part};

/// What each key of a question means. Its capital also keeps the answer for the workspace.
const KEYS: [(char, &str); 10] = [
    ('y', "yes"),
    ('n', "no"),
    ('r', "no, with a reason for the model"),
    ('t', "yes, and allow this tool for the session"),
    ('p', "yes, and allow commands that start alike for the session"),
    ('v', "yes, and run this exact command unasked from now on"),
    ('g', "yes, and grant this access"),
    ('h', "yes, and trust this host"),
    ('e', "yes, and trust what was read"),
    ('d', "yes, to the command's other changes there too"),
];

/// Follows one session.
#[derive(Default)]
pub(super) struct Narrator {
    user: String,
    /// What each grant is, by its id.
    grants: HashMap<String, String>,
}

impl Narrator {
    pub fn follow(&mut self, line: &Line) {
        let (id, what, by) = match &line.record {
            Record::Session(header) => return self.user.clone_from(&header.user),
            Record::Authority { change: Change::Expand(it), by, .. } => {
                (&it.id, format!("the grant of {}", it.scope), by)
            }
            Record::Authority { change: Change::Vouch(id), by, .. } => {
                let command = line.json::<Vouch>(part::VOUCH).map(|it| format!("`{}`", it.command));
                (
                    id,
                    format!(
                        "the standing approval of {}",
                        command.as_deref().unwrap_or("a command")
                    ),
                    by,
                )
            }
            _ => return,
        };
        self.grants.insert(id.clone(), format!("{what} ({id}), made when {}", self.act(by)));
    }

    pub fn act(&self, by: &Who) -> String {
        let user = &self.user;
        match by {
            Who::Keystroke(typed) => match meaning_of(typed) {
                Some(meaning) => format!("{user} pressed {typed}: {meaning}"),
                None => format!("{user} typed {typed}"),
            },
            Who::Flag(flag) => format!("{user} launched it with {flag}"),
            Who::Editor(option) => format!("the editor of {user} answered {option}"),
            Who::Kept => format!("{user} kept it in an earlier session"),
            Who::PolicyFile => "the policy files were read".to_owned(),
            Who::Rule(rule) => format!("vouchsafe applied its own rule `{rule}`"),
        }
    }

    pub fn decider(&self, ruling: &Ruling) -> String {
        match (&ruling.answer, &ruling.decision.source) {
            (Some(Resolution::Yes(by) | Resolution::No(by)), _) => self.act(by),
            (Some(Resolution::Unanswered), _) => {
                "it needed a person, and none was there".to_owned()
            }
            (Some(Resolution::Withdrawn), _) => {
                "the turn was interrupted at the question".to_owned()
            }
            (None, Source::BuiltIn) => "a built-in rule, with no question".to_owned(),
            (None, Source::Profile { profile }) => {
                format!("the {profile} profile of {}, with no question", self.user)
            }
            (None, Source::Policy { layer, origin }) => format!("the {layer} policy {origin}"),
            (None, Source::Grant { id }) => match self.grants.get(id) {
                Some(grant) => grant.clone(),
                None => format!("an earlier answer of {} about {id}", self.user),
            },
        }
    }
}

/// From an attached terminal, the key is followed by that terminal's name.
fn meaning_of(typed: &str) -> Option<String> {
    let key: char = typed.split(' ').next()?.parse().ok()?;
    let (_, meaning) = KEYS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&key))?;
    Some(format!("{meaning}{}", if key.is_uppercase() { ", in later sessions too" } else { "" }))
}
