//! `/memory`. A note steers later sessions, so changing one takes a [`Grantor`] and no tool can.

use serde::{Deserialize, Serialize};
use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::{Console, GrantError, Grantor, JournalError};

use crate::config::{Note, Notebook};
use crate::history::{Logged, NoteChange, Record, part};

const ORIGIN: &str = "this workspace's memory";

#[derive(Serialize, Deserialize)]
pub enum NoteOrder {
    Add(String),
    Forget(u64),
}

pub fn change_notes(
    broker: &Console,
    notebook: &Notebook,
    order: NoteOrder,
    by: Grantor,
) -> Result<(), GrantError> {
    notebook.edit(|notes| {
        let (change, note) = match order {
            NoteOrder::Add(text) if broker.masker().finds(text.as_bytes()) => {
                let why = "That note holds a secret, so it was not kept.";
                return Err(GrantError::Refused(why.to_owned()));
            }
            NoteOrder::Add(text) => (NoteChange::Added, notes.add(&text)?),
            NoteOrder::Forget(id) => (NoteChange::Forgotten, notes.forget(id)?),
        };
        let mut log = broker.log();
        let record = Record::Memory { change, note: note.id, by: by.who() };
        log.append(record, &[(part::SUMMARY, note.text.as_bytes())])?;
        Ok(log.commit()?)
    })
}

/// Gives the model the notes as instructions, unless it has these very ones.
pub fn load_notes(broker: &Console, notes: &[Note]) -> Result<(), JournalError> {
    let loaded = broker.log().state().instructions.get(ORIGIN).cloned();
    let text = match notes {
        [] if loaded.is_none() => return Ok(()),
        [] => "The person has withdrawn all their earlier notes.".to_owned(),
        _ => {
            let listed = notes.iter().map(|it| format!("\n- {}", it.text.replace('\n', "\n  ")));
            let listed = String::from_iter(listed);
            format!("The person's notes, in place of any earlier ones:{listed}")
        }
    };
    let text = broker.masker().mask_text(text, Audience::Record);
    if loaded.as_ref() == Some(&text) {
        return Ok(());
    }
    broker.instruct(ORIGIN, &text)
}
