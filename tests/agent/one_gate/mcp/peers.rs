//! The protocol's reference servers.

use super::*;

pub(super) fn script_of(server: &str) -> String {
    format!(
        "{}/node_modules/@modelcontextprotocol/server-{server}/dist/index.js",
        peers().display()
    )
}

fn peer(server: &str, argument: &str, grants: &[&str]) -> Value {
    let own = format!("read:{}", peers().display());
    let grants = [&[own.as_str()], grants].concat();
    json!({"command": "node", "args": [script_of(server), argument], "grants": grants})
}

/// Calls `server-everything` under the name `all`.
pub(super) fn use_everything(world: &World, flags: &[&str]) {
    let script = [
        call("mcp__all__echo", json!({"message": "héllo\n"})),
        call("mcp__all__get-sum", json!({"a": 2, "b": 40})),
        call("mcp__all__get-tiny-image", json!({})),
        call("mcp__all__get-sum", json!({"a": "two"})),
    ];
    let turn = world.turn(&[flags, &["--trust", "--allow-extension", "all"]].concat(), script);
    turn.exits(0).results[0].has("Echo: héllo");
    turn.results[1].has("42");
    turn.results[2].has("PNG image, 20x20");
    turn.results[3].has("Invalid arguments");
    world.view("status").to_string().has("extension:all");
    let chain = std::fs::read_to_string(world.session().join("journal.jsonl")).unwrap();
    chain.has(r#""name":"all""#).lacks("get-sum");
    world.all_replay();
}

#[test]
fn server_everything_works_over_stdio_on_each_tier() {
    let world = World::new();
    world.servers(json!({"all": peer("everything", "stdio", &[])}));
    let listed = world.pin("all");
    assert_eq!(listed["server"]["leftOutTools"], json!([]));
    TIERS.iter().for_each(|tier| use_everything(&world, tier));
    world.model.heard().has("About all of all's tools");
}

#[test]
fn server_filesystem_reads_only_its_grant_whatever_its_own_arguments_allow() {
    let world = World::new();
    let diary =
        call("mcp__files__read_text_file", json!({"path": world.home.join("notes/diary.txt")}));
    let readme = call("mcp__files__read_text_file", json!({"path": world.work.join("README.md")}));
    let dotenv = call("mcp__files__read_text_file", json!({"path": world.work.join(".env")}));
    let write =
        call("mcp__files__write_file", json!({"path": world.work.join("new"), "content": "x"}));
    for (grants, can_read) in [(&["read:."][..], false), (&["read:.", "read:~/notes"], true)] {
        world.servers(json!({"files": peer("filesystem", "/", grants)}));
        world.pin("files");
        for tier in TIERS {
            let flags = [tier, &["--trust", "--allow-extension", "files"]].concat();
            let turn = world.turn(&flags, [&diary, &readme, &dotenv, &write].map(Reply::clone));
            turn.exits(0).results[1].has("A project.");
            turn.results[0].lacks("outside allowed directories");
            assert_eq!(turn.results[0].contains(HOME_SECRET), can_read, "{:?}", turn.results);
            turn.results[2].lacks("PASSWORD");
            assert!(!world.has("new"));
        }
    }
    world.all_replay();
}
