//! What a list of sessions shows of each. It is a hint from an unverified journal, and no
//! authority rests on it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::{ContentRef, Entry, Glance};
use vouchsafe_policy::AbsPath;

use super::{Header, part};
use crate::config::SessionKind;

const PROMPT: &str = "prompt";
const NAMED: &str = "named";
const FORKED: &str = "forked";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub purpose: SessionKind,
    pub workspace: AbsPath,
    pub forked_from: Option<String>,
    pub started: Timestamp,
    pub updated: Timestamp,
    pub turns: usize,
    /// These two say where the text is, so that erasing it leaves no copy here.
    pub name: Option<ContentRef>,
    pub first_prompt: Option<ContentRef>,
}

impl Summary {
    /// `None` if the journal does not start with a header that this build can read.
    pub fn of(glance: &Glance) -> Option<Self> {
        glance.summary(&[PROMPT, NAMED, FORKED], Self::make)
    }

    fn make(entries: &[Entry]) -> Option<Self> {
        let header: Header = entries.first()?.body().ok()?;
        let prompts = || entries.iter().filter(|it| it.kind == PROMPT);
        // A fork does not take its parent's name, and its own record has none.
        let named = entries.iter().rfind(|it| it.kind == NAMED || it.kind == FORKED);
        Some(Self {
            purpose: header.purpose,
            workspace: header.ground.workspace,
            forked_from: header.forked_from.map(|parent| parent.session),
            started: entries.first()?.time,
            updated: entries.last()?.time,
            turns: prompts().count(),
            name: named.and_then(|it| it.content.get(part::SUMMARY).cloned()),
            first_prompt: prompts().next().and_then(|it| it.content.get(part::TEXT).cloned()),
        })
    }
}
