//! A setting's token, with what it means in plain words.

use vouchsafe_policy::{Handling, Mode, Profile};

pub const VOUCHED: &str = "these run without asking, and their output is trusted";
pub const MARKED: &str = "untrusted text may have shaped these; /trust changes shows them";
pub const HEAD: &str = "the number and hash of the latest signed record";

pub fn mode(mode: Mode) -> String {
    let meaning = match mode {
        Mode::Plan => "the agent can look, and change nothing",
        Mode::Build => "the agent can change files",
    };
    format!("{mode} ({meaning})")
}

pub fn profile(profile: Profile) -> String {
    let meaning = match profile {
        Profile::Manual => "asks before each edit and command",
        Profile::Assisted => "edits and runs sandboxed commands without asking",
        Profile::FullAccess => "also uses hosts and files outside the workspace without asking",
    };
    format!("{profile} ({meaning})")
}

pub fn handling(handling: Handling) -> String {
    let meaning = match handling {
        Handling::Taint => "the model may read it, and more is asked from then on",
        Handling::Quarantine => "the model gets a reference to it, and never its text",
    };
    format!("{handling} ({meaning})")
}

pub fn taint(is_tainted: bool) -> &'static str {
    match is_tainted {
        true => "yes (the model has read untrusted text, which could be steering it)",
        false => "no (the model has read no untrusted text)",
    }
}

pub fn enforcement(is_verified: bool) -> &'static str {
    match is_verified {
        true => "verified (a test showed that the kernel confines commands)",
        false => "not verified",
    }
}
