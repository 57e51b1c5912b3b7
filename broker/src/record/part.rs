//! The names of a record's pieces of content.

/// One line that says what a call asked for, or the whole command.
pub const SUMMARY: &str = "summary";
pub const TEXT: &str = "text";
pub const REPLY: &str = "reply";
/// An attached picture, as its file held it.
pub const PICTURE: &str = "picture";
pub const TOOLS: &str = "tools";
/// What was written in each subagent's definition.
pub const AGENTS: &str = "agents";
/// A result too long to be shown whole.
pub const FULL: &str = "full";
/// What the model was given in place of a quarantined result, which `FULL` holds.
pub const REFERENCE: &str = "reference";
/// A processor's system prompt.
pub const SYSTEM: &str = "system";
/// The bodies of a traced request.
pub const REQUEST: &str = "request";
pub const RESPONSE: &str = "response";
pub const DIFF: &str = "diff";
pub const DIGEST: &str = "digest";
pub const VOUCH: &str = "vouch";
pub const APPROVAL: &str = "approval";
pub const CHANGES: &str = "changes";
/// The files that a command may have read, or in which a search found text.
pub const OPENED: &str = "opened";
/// The last output of a job.
pub const OUTPUT: &str = "output";
/// The scopes that would likely have let a failed command through.
pub const GRANTS: &str = "grants";
/// The contents of the files in `CHANGES`, before and after.
pub const IMAGES: &str = "images";

/// Whether it is left on disk until it is asked for.
pub fn is_bulky(name: &str) -> bool {
    [FULL, IMAGES, OPENED, OUTPUT, REQUEST, RESPONSE].contains(&name)
}
