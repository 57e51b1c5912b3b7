//! The words by which programs show that the sandbox stopped them.

use std::sync::LazyLock;

use regex::Regex;
use vouchsafe_policy::BuiltIn;

/// Causes that no grant lifts, with the words that give each away.
pub const FIXED: [(&[&str], BuiltIn, &str); 3] = [
    (
        &[
            "Could not resolve host", "name resolution", "Network is unreachable", "EAI_AGAIN",
            "UnknownHostException", "no such host",
        ],
        BuiltIn::Network,
        "the only ways out are TCP to a permitted host, by a name with a dot in it, and the proxy in $HTTPS_PROXY.",
    ),
    (
        &[
            "could not read Username", "Permission denied (publickey", "gh auth login",
            "docker.sock",
        ],
        BuiltIn::ConfinedCommand,
        "the person's keys and services are not in the sandbox. Git can use their remotes, and a [credentials] table in their config.toml gives a program a token. Anything else needs outside_sandbox.",
    ),
    (
        &[
            "unshare failed", "create new namespace", "No usable sandbox", "no new privileges",
            "must be superuser",
        ],
        BuiltIn::ConfinedCommand,
        "commands get no privileges, mounts or namespaces. That needs outside_sandbox.",
    ),
];
pub const OUT_OF_SPACE: [&str; 2] = ["No space left on device", "ENOSPC"];
pub const OUT_OF_PROCESSES: [&str; 4] =
    ["fork: retry", "fork: Resource", "Cannot fork", "can't start new thread"];
pub const UNREADABLE: [&str; 6] =
    ["No such file", "ENOENT", "Permission denied", "EACCES", "not found", "does not exist"];
pub const UNWRITABLE: [&str; 2] = ["Read-only file system", "EROFS"];
pub const CREATING: [&str; 5] = ["not create", "to create", "cannot touch", "mkdir", "for writing"];

pub static PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|[\s'"`‘(=])((?:~|\.\.)?/[^\s'"`’:,()]+)"#));
/// A line of a diff, or one that starts with its number, as grep prints it.
pub static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[-+]|(?:\S+[:-])?[0-9]+[:-])"));
pub static PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:localhost|127\.0\.0\.1)(?:[:/]|', |"?[^\n]{0,20}?port[ =])([0-9]{2,5})\b"#)
});
pub static UNSET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"KeyError: '([A-Z][A-Z0-9_]+)'|\b([A-Z][A-Z0-9_]{2,})[`'\x22]?:? (?:unbound variable|(?:environment variable )?(?:is not set|must be set|not set|is required|is not defined)|parameter (?:null or )?not set)",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns above are valid")
}
