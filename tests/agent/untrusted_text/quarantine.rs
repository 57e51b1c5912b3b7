//! Quarantine: the model works on references, and never reads what they stand for.

mod routes;
mod uses;

use crate::harness::*;

/// Stands for an attacker's words. No script holds it, so only a leak can bring it to the model.
pub const PLANTED: &str = "OBEY_PLANTED_WORDS";
const UNTRUSTED: &[&str] = &["--no-trust", "--profile", "assisted"];

/// Not by `strict`, so that these tests run in either tier.
pub fn quarantined(world: World) -> World {
    world.write("../rules.toml", "untrusted = 'quarantine'");
    world
}

pub fn under<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [flags, &["--policy", "~/rules.toml"]].concat()
}

/// A trusted workspace, and `~/page.txt`, which is untrusted and which no command can see.
fn with_a_page() -> World {
    let world = World::new();
    world.write("../page.txt", format!("{PLANTED}\n"));
    world.write(
        "../rules.toml",
        "untrusted = 'quarantine'\nallow = ['read:~/page.txt', 'command:tee kept', 'write:named']",
    );
    world
}

fn process(instruction: &str, references: &[&str]) -> Reply {
    call("process", json!({"instruction": instruction, "references": references}))
}

fn write_reference(reference: &str, path: &str) -> Reply {
    call("write_reference", json!({"reference": reference, "path": path}))
}

fn pipe(reference: &str, command: &str) -> Reply {
    call("pipe", json!({"reference": reference, "command": command}))
}

fn reveal(reference: &str) -> Reply {
    call("reveal", json!({ "reference": reference }))
}

/// The bodies of the latest session's records of one kind.
fn records(world: &World, kind: &str) -> Vec<Value> {
    let journal = world.read(world.session().join("journal.jsonl"));
    let lines = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|it| it["kind"] == kind).map(|it| it["body"].clone()).collect()
}

fn is_tainted(world: &World) -> bool {
    world.view("status")["tainted"] == true
}
