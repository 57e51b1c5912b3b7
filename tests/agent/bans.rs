//! Tools and the turn loop can have no effect but through the broker. Clippy enforces that, and
//! these tests keep its bans in force. What a `Permit` itself rules out is in its doctests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::Text;

const FORBID: &str = "\n#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]\n";

/// The modules of `src`, lowest first, as `docs/architecture.md` gives them. Each uses only those
/// before it.
const ORDER: &[&str] = &[
    "sync", "text", "cancel", "paths", "env", "keyboard", "commands", "disk", "frames", "gitfiles",
    "write_gate", "sandbox", "workspace", "egress", "link", "config", "host", "provider", "redact",
    "history", "kept", "outbox", "wording", "broker", "extensions", "tools", "agent", "views",
    "session", "daemon", "tui", "cli", "fuzz", "main",
];

fn source(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn sources(directory: &Path) -> String {
    files(directory).into_iter().map(source).collect()
}

/// The top-level modules that `code` names.
fn modules_in(code: &str) -> Vec<&str> {
    code.lacks("crate::{");
    let named = code.split("crate::").skip(1);
    named
        .filter_map(|rest| rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next())
        .filter(|name| name.starts_with(char::is_lowercase))
        .collect()
}

/// The modules that the code in `directory` uses and that lift a ban, the broker aside.
fn lifters_used_by(directory: &str) -> Vec<String> {
    let code = sources(directory.as_ref());
    code.lacks("super::super");
    let mut modules = modules_in(&code);
    // The provider's effect is the model request, which the turn loop records first.
    modules.retain(|name| !["broker", "provider", "tools"].contains(name));
    let lifts = |name: &&str| {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name);
        let code = if file.is_dir() { sources(&file) } else { source(file.with_extension("rs")) };
        code.replace(FORBID, "").contains("clippy::disallowed_")
    };
    modules.into_iter().filter(lifts).map(str::to_owned).collect()
}

#[test]
fn tools_and_the_turn_loop_forbid_lifting_the_bans() {
    for module in ["tools", "agent", "extensions", "wording"] {
        source(format!("src/{module}/mod.rs")).has(FORBID);
    }
}

#[test]
fn files_processes_and_sockets_are_banned() {
    let bans: toml::Table = toml::from_str(&source("clippy.toml")).unwrap();
    let banned = |list: &str, path: &str| bans[list].as_array().unwrap().contains(&path.into());
    for path in ["std::fs::read", "std::fs::write", "cap_std::ambient_authority"] {
        assert!(banned("disallowed-methods", path), "{path}");
    }
    for path in ["std::fs::File", "std::process::Command", "std::net::TcpStream"] {
        assert!(banned("disallowed-types", path), "{path}");
    }
}

#[test]
fn tools_and_the_turn_loop_borrow_no_effect_from_another_module() {
    assert_eq!([lifters_used_by("src/tools"), lifters_used_by("src/agent")].concat(), [""; 0]);
    assert!(lifters_used_by("src/session").contains(&"sandbox".to_owned()));
}

#[test]
fn one_file_speaks_for_an_editor_and_one_for_an_attached_terminal() {
    for (maker, caller) in [
        ("chosen_in_editor", "src/cli/serve/acp/permission.rs"),
        ("attested", "src/daemon/attest.rs"),
    ] {
        let mut callers = files("src".as_ref());
        callers.retain(|it| it.extension() == Some("rs".as_ref()));
        callers.retain(|it| source(it).contains(&format!("::{maker}")));
        assert_eq!(callers, [Path::new(env!("CARGO_MANIFEST_DIR")).join(caller)]);
    }
}

#[test]
fn a_module_uses_only_those_before_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank = |name: &str| {
        ORDER.iter().position(|it| *it == name).unwrap_or_else(|| panic!("{name} is not in ORDER"))
    };
    let mut against = BTreeSet::new();
    for path in files(&src) {
        let file = path.strip_prefix(&src).unwrap().to_str().unwrap();
        if !file.ends_with(".rs") || file == "lib.rs" || file.contains("tests") {
            continue;
        }
        let own = rank(file.split(['/', '.']).next().unwrap());
        let text = source(&path);
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        let code = code.join("\n");
        let later = modules_in(&code).into_iter().filter(|used| rank(used) > own);
        against.extend(later.map(|used| (file.to_owned(), used.to_owned())));
    }
    assert_eq!(against, BTreeSet::new());
    assert_eq!(modules_in("use crate::cli::main;"), ["cli"]);
}

#[test]
fn every_test_that_the_security_notes_name_exists() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed =
        std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output();
    let listed = String::from_utf8(listed.unwrap().stdout).unwrap();
    let notes = std::fs::read_to_string(root.join("SECURITY.md")).unwrap();
    let cells =
        notes.lines().filter_map(|row| row.trim_end().strip_suffix("` |")?.rsplit_once("| `"));
    let named: Vec<_> = cells.flat_map(|(_, tests)| tests.split("`, `")).collect();
    assert!(named.len() > 30);
    let folders = ["journal/tests/journal", "policy/tests/policy", "src/daemon"];
    let in_other_binaries = folders.map(|it| sources(it.as_ref())).concat().replace("    ", "");
    for test in named {
        let elsewhere = in_other_binaries.contains(&format!("#[test]\nfn {test}()"));
        assert!(listed.contains(&format!("::{test}: test")) || elsewhere, "{test}");
    }
}
