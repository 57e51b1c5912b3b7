//! Who stands behind a grant or an answer.

use serde::{Deserialize, Serialize};

use crate::record::Who;

/// Says which act of a person's stands behind a change of authority. It does nothing without the
/// session's `Console`.
///
/// The broker cannot see a key pressed or an editor's answer, so the constructors are public. Clippy
/// bans each of them, and `docs/architecture.md` names the few places that lift the ban.
#[derive(Debug)]
pub struct Grantor(pub(crate) Who);

impl Grantor {
    pub fn flag(name: &str) -> Self {
        Self(Who::Flag(name.to_owned()))
    }

    /// `what` is the command or key, for the journal.
    pub fn keystroke(what: &str) -> Self {
        Self(Who::Keystroke(what.to_owned()))
    }

    /// The option that was chosen in the editor.
    pub fn chosen_in_editor(what: &'static str) -> Self {
        Self(Who::Editor(what.to_owned()))
    }

    pub(crate) fn kept() -> Self {
        Self(Who::Kept)
    }

    pub fn who(&self) -> Who {
        self.0.clone()
    }

    /// The same act of a person, for the next thing that it named.
    pub fn again(&self) -> Self {
        Self(self.0.clone())
    }
}

/// An attached terminal tells the daemon what was typed. No other grantor crosses the socket.
impl Serialize for Grantor {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Who::Keystroke(what) => to.serialize_str(what),
            other => Err(serde::ser::Error::custom(format!("{other} is no keystroke"))),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifetime {
    Session,
    /// New sessions in this workspace inherit it. Only trust, expansions, vouches and approvals can.
    Workspace,
}

/// A person's yes, given before its question is asked. Only a `Console` makes one.
#[derive(Debug)]
pub struct Consent(pub(crate) Who);
