//! What each crate may depend on.

use std::collections::BTreeSet;
use std::process::Command;

const TRUSTED: [&str; 5] = ["policy", "common", "journal", "sandbox", "broker"];

/// For providers, MCP, editors, the terminal, Markdown, HTML and YAML.
const OUTSIDE_THE_CORE: [&str; 10] = [
    "prost", "rmcp", "agent-client-protocol-schema", "crossterm", "ratatui", "vte",
    "pulldown-cmark", "html5gum", "html-escape", "serde-saphyr",
];

/// The crates that are linked into `package`, to this depth.
fn dependencies(package: &str, depth: u32) -> BTreeSet<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.current_dir(env!("CARGO_MANIFEST_DIR"));
    tree.args(["tree", "--offline", "--edges", "normal", "--prefix", "none"]);
    let output = tree.args(["--package", package, "--depth", &depth.to_string()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listed = String::from_utf8(output.stdout).unwrap();
    listed.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn no_trusted_crate_links_a_parser_of_models_servers_or_pages() {
    let barred = |package: &str| {
        let linked = dependencies(package, 99);
        OUTSIDE_THE_CORE.into_iter().filter(|it| linked.contains(*it)).collect::<Vec<_>>()
    };
    for name in TRUSTED {
        assert_eq!(barred(&format!("vouchsafe-{name}")), [""; 0], "{name}");
    }
    assert_eq!(barred("vouchsafe"), OUTSIDE_THE_CORE);
}

#[test]
fn only_the_broker_can_name_the_journals_writer() {
    assert!(!dependencies("vouchsafe", 1).contains("vouchsafe-journal"));
    assert!(dependencies("vouchsafe-broker", 1).contains("vouchsafe-journal"));
}
