//! Tools and the turn loop can have no effect but through the broker. Clippy enforces that, and
//! these tests keep its bans in force. What a `Permit` itself rules out is in its doctests.

use std::fs;
use std::path::Path;

use crate::harness::Text;

const FORBID: &str = "\n#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]\n";

fn source(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn sources(directory: &Path) -> String {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { sources(&path) } else { source(path) }).collect()
}

/// The modules that the code in `directory` uses and that lift a ban, the broker aside.
fn lifters_used_by(directory: &str) -> Vec<String> {
    let code = sources(directory.as_ref());
    code.lacks("crate::{").lacks("super::super");
    let named = code.split("crate::").skip(1);
    let mut modules: Vec<_> = named
        .filter_map(|rest| rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next())
        .collect();
    // The provider's effect is the model request, which the turn loop records first.
    modules.retain(|name| !["broker", "provider", "tools"].contains(name));
    modules.retain(|name| name.starts_with(char::is_lowercase));
    let lifts = |name: &&str| {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name);
        let code = if file.is_dir() { sources(&file) } else { source(file.with_extension("rs")) };
        code.replace(FORBID, "").contains("clippy::disallowed_")
    };
    modules.into_iter().filter(lifts).map(str::to_owned).collect()
}

#[test]
fn tools_and_the_turn_loop_forbid_lifting_the_bans() {
    for module in ["src/tools/mod.rs", "src/agent/mod.rs", "src/extensions/mod.rs"] {
        source(module).has(FORBID);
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
    let folders = ["journal/tests/journal", "policy/tests/policy"];
    let files = folders.iter().flat_map(|it| std::fs::read_dir(root.join(it)).unwrap());
    let of_crates: String =
        files.filter_map(|it| std::fs::read_to_string(it.unwrap().path()).ok()).collect();
    for test in named {
        let elsewhere = of_crates.contains(&format!("#[test]\nfn {test}()"));
        assert!(listed.contains(&format!("::{test}: test")) || elsewhere, "{test}");
    }
}
