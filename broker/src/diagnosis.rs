//! What is needed to say why a command failed. The reading of its output is not trusted, and is
//! left to a function that the session supplies.

use vouchsafe_policy::{Authority, BuiltIn, Scope};
use vouchsafe_sandbox::{Confinement, Plan};

use crate::redact::Masker;

/// Adds the likely causes that it finds in the end of the command's output. They only ever become
/// words for the model, and grants to offer a person.
pub type Diagnose = fn(&Failure<'_>, &str, &mut Vec<Cause>);

/// A command that failed, or a part of which may have, and what it ran under.
pub struct Failure<'a> {
    pub seems_to_succeed: bool,
    pub line: &'a str,
    pub plan: &'a Plan,
    pub authority: &'a Authority,
    pub at: i64,
    pub confinement: &'a Confinement,
    pub masker: &'a Masker,
}

pub struct Cause {
    pub note: String,
    /// The built-in rule that the note names.
    pub rule: Option<BuiltIn>,
    pub grant: Option<Scope>,
}
