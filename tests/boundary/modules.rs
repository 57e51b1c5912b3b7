//! What Cargo cannot hold, because it lies within one crate: the order of modules, and who may
//! lift clippy's bans.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The modules of `src`, lowest first, as `docs/architecture.md` gives them.
const PROGRAM: &[&str] = &[
    "keyboard", "commands", "mcp_client", "config", "provider", "history", "outbox", "diagnosis",
    "undo", "extensions", "tools", "agent", "views", "session", "daemon", "tui", "inside", "cli",
    "fuzz", "main",
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Each file beneath `src` but tests, with its code less comments and tests.
fn code_in(src: &str) -> Vec<(String, String)> {
    let src = root().join(src);
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&src).unwrap().to_str().unwrap().to_owned();
        if !name.ends_with(".rs") || name == "lib.rs" || name.contains("tests") {
            return None;
        }
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        Some((name, code.join("\n")))
    };
    files(&src).into_iter().filter_map(read).collect()
}

/// Each file that uses a module later in `order` than its own, with that module.
fn against(order: &[&str], src: &str) -> BTreeSet<(String, String)> {
    let rank = |name: &str| {
        order.iter().position(|it| *it == name).unwrap_or_else(|| panic!("{name} has no place"))
    };
    let mut found = BTreeSet::new();
    for (file, code) in code_in(src) {
        assert!(!code.contains("use crate::{"), "{file} must name one module in each `use`");
        let own = rank(file.split(['/', '.']).next().unwrap());
        for rest in code.split("crate::").skip(1) {
            let used = rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next().unwrap();
            if used.starts_with(char::is_lowercase) && rank(used) > own {
                found.insert((file.clone(), used.to_owned()));
            }
        }
    }
    found
}

#[test]
fn a_module_of_the_program_uses_only_those_before_it() {
    assert_eq!(against(PROGRAM, "src"), BTreeSet::new());
    let reversed: Vec<_> = PROGRAM.iter().rev().copied().collect();
    assert_ne!(against(&reversed, "src"), BTreeSet::new());
}

#[test]
fn a_module_of_the_broker_uses_only_those_before_it() {
    let lib = fs::read_to_string(root().join("broker/src/lib.rs")).unwrap();
    let declared = lib.lines().filter_map(|it| it.trim_start_matches("pub ").strip_prefix("mod "));
    let order: Vec<_> = declared.map(|it| it.trim_end_matches(';')).collect();
    assert_eq!(against(&order, "broker/src"), BTreeSet::new());
}

#[test]
fn what_a_model_steers_forbids_lifting_the_bans_and_no_module_lifts_them_whole() {
    let whole_module = |(file, code): (String, String)| {
        let mut attributes = code.split("#![").skip(1).map(|it| it.split(']').next().unwrap());
        let attribute = attributes.find(|it| it.contains("disallowed_"))?;
        Some(format!("{file}: {attribute}"))
    };
    let found: BTreeSet<_> = code_in("src").into_iter().filter_map(whole_module).collect();
    let forbidding = ["agent", "diagnosis", "extensions", "tools"];
    let expected = forbidding.map(|it| format!("{it}/mod.rs: forbid(clippy::disallowed_methods)"));
    assert_eq!(found, expected.into());
}

#[test]
fn the_architecture_page_names_every_file_that_speaks_for_a_person() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let acts =
        ["Grantor::flag", "Grantor::keystroke", "Grantor::chosen_in_editor", "Console::open"];
    let mut speakers = code_in("src");
    speakers.retain(|(_, code)| acts.iter().any(|act| code.contains(act)));
    assert!(speakers.iter().any(|(file, _)| file == "keyboard/mod.rs"));
    for (file, _) in speakers {
        assert!(page.contains(&format!("`src/{file}`")), "{file}");
    }
}
