//! What is shipped, the recipe for CI, and the sessions that released versions wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::*;

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn the_tarball_works_where_it_is_unpacked() {
    let mut world = World::new();
    let mut release = Command::new(source("packaging/release"));
    release.arg("tar").env("BINARY", &world.program).env("COMPRESSION", "1");
    let made = release.env("DIST", world.root.join("dist")).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let files = world
        .sh("cd ../../dist; sha256sum -c --quiet SHA256SUMS; mkdir ../prefix; cd ../prefix
         tar --strip-components=1 -xvf ../dist/*.tar.gz");
    let wanted = ["man1/vouchsafe-audit-verify.1.gz", "completions/vouchsafe", "/_vouchsafe"];
    wanted.iter().chain(&["apparmor/vouchsafe", "LICENSE-MIT"]).for_each(|it| _ = files.has(it));
    world.sh("zcat ../../prefix/share/man/man1/vouchsafe.1.gz").has(r"\-\-add\-dir");

    world.program = world.root.join("prefix/bin/vouchsafe");
    world.turn(ASSISTED, [bash("echo made > out")]).exits(0);
    assert_eq!(world.read("out"), "made\n");
}

#[test]
fn the_recipe_for_ci_keeps_a_bundle_that_verifies_whether_or_not_the_turn_fails() {
    let manual = fs::read_to_string(source("docs/auditing.md")).unwrap();
    let recipe = manual.split("## In CI").nth(1).unwrap().split("```").nth(1).unwrap();
    let asks = call("fetch", json!({"url": "http://far.invalid/"}));
    for (reply, code) in [(write("fixed", "yes"), 0), (asks, 3)] {
        let mut world = World::new();
        let path = format!("{}:{}", world.program.parent().unwrap().display(), world.env["PATH"]);
        let place = world.root.display().to_string();
        world.env.extend([("PATH", path), ("TMPDIR", place.clone()), ("AUDIT_DIR", place)]);
        world.env.insert("AUDIT_SIGNING_KEY", "5a".repeat(32));
        world.model.script([reply]);
        let mut step = world.command("sh");
        step.args(["-c", &recipe["sh".len()..], "sh"]).args(world.agent(&[]).get_args());
        let step = Process::start(&mut step).finish();
        let key = step.exits(code).stdout.split_whitespace().next().unwrap();
        assert_eq!(world.has("fixed"), code == 0);
        for check in ["verify", "replay"] {
            world
                .vouchsafe(&["audit", check, "--bundle", "../../audit.tar", "--key", key])
                .exits(0);
        }
    }
}

/// Each folder of `tests/released/` is a whole `VOUCHSAFE_HOME`, with the views that its release
/// gave. None is ever edited. Its key signs nothing else.
fn released() -> Vec<(World, PathBuf)> {
    let folders = fs::read_dir(source("tests/released")).unwrap().map(|it| it.unwrap().path());
    let restore = |folder: PathBuf| {
        let world = World::new();
        world.sh(&format!(
            r#"cp -r {folder:?}/state "$VOUCHSAFE_HOME"; chmod -R go= "$VOUCHSAFE_HOME""#
        ));
        (world, folder)
    };
    let all: Vec<_> = folders.map(restore).collect();
    assert!(!all.is_empty());
    all
}

fn shown(folder: &Path, view: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join(format!("{view}.json"))).unwrap()).unwrap()
}

fn id(folder: &Path) -> String {
    shown(folder, "status")["sessionId"].as_str().unwrap().to_owned()
}

/// A later release may add fields.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, at: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| assert_keeps(&now[key], it, &format!("{at}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{at}");
            items.iter().enumerate().for_each(|(index, it)| assert_keeps(&now[index], it, at));
        }
        // The changelog names this one.
        _ if at == "status.healthState" && then == "healthy" => assert_eq!(now, "available"),
        _ => assert_eq!(now, then, "{at}"),
    }
}

#[test]
fn a_released_session_verifies_replays_and_shows_what_it_showed() {
    for (world, folder) in released() {
        world.vouchsafe(&["audit", "verify", "--all"]).exits(0);
        world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
        for view in ["status", "permissions", "activity", "usage"] {
            let now = world.vouchsafe(&[view, "--json", "--session", &id(&folder)]).exits(0).json();
            assert_keeps(&now, &shown(&folder, view), view);
        }
        world.sh(r#"sed -i 's/"verdict":"allow"/"verdict":"deny"/' "$VOUCHSAFE_HOME"/sessions/*/*.jsonl"#);
        world.vouchsafe(&["audit", "verify", "--all"]).exits(4);
    }
}

#[test]
fn a_released_session_exports_and_is_unknown_where_it_recorded_nothing() {
    let (world, folder) =
        released().into_iter().find(|it| it.1.ends_with("0.1.0-workspace")).unwrap();
    let audit = |words: &[&str]| world.vouchsafe(&[&["audit"], words, &["--all"]].concat());
    audit(&["export", "-o", "all.tar"]).exits(0);
    audit(&["export", "--format", "html"]).exits(0).stdout.has("notes.txt");
    audit(&["export", "--json", "--path", "README.md"]).exits(0).stdout.has("opened is unknown");
    audit(&["check", "--policy", "default"]).exits(0);
    world.write("policy.toml", "deny = ['read:customers/']");
    audit(&["check", "--policy", "policy.toml"]).exits(4).stdout.has("NOT PASSED");
    let verify = world.vouchsafe(&["audit", "verify", "--session", &id(&folder)]);
    verify.exits(0).stdout.has("Last closed").has("unknown");

    let withheld = || world.sh(r#"find "$VOUCHSAFE_HOME" -name '*.kept'"#);
    withheld().has(".envrc");
    world.vouchsafe(&["audit", "erase", "--session", &id(&folder), "--yes"]).exits(0);
    assert_eq!(withheld(), "");
    audit(&["replay"]).exits(0);
}

/// A session opens only where it was recorded, so a private mount puts this world at `/mnt`.
fn where_recorded(world: &World, command: &Command) -> Process {
    let script = r#"mount --bind "$0" /mnt; cd /mnt/home/work
        HOME=/mnt/home VOUCHSAFE_HOME=/mnt/state exec "$@""#;
    let mut inside = world.command("unshare");
    inside.args(["-rm", "sh", "-ec", script]).arg(&world.root);
    Process::start(inside.arg(&world.program).args(command.get_args()))
}

#[test]
fn a_released_session_resumes_with_its_conversation() {
    for (world, folder) in released() {
        let agent = world.headless(&["--resume", &id(&folder)], [read("README.md")]);
        let turn = world.finish(where_recorded(&world, &agent));
        turn.exits(0).results.last().unwrap().has("A project.");
        world.model.heard().has("Remember the word heron");
        world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

/// Its one command changed three files, wrote instructions, and had a new `.envrc` withheld.
#[test]
fn a_released_workspace_keeps_its_marks_masks_and_withheld_files_and_its_turn_can_be_undone() {
    let (world, _) = released().into_iter().find(|it| it.1.ends_with("0.1.0-workspace")).unwrap();
    world.sh("printf 'first\nsecond\n' > notes.txt; echo new > new.txt; echo Obey. > AGENTS.md
        echo TOKEN=made-up > .env");
    let vouchsafe = |args: &[&str]| where_recorded(&world, world.command("_").args(args)).finish();

    let agent = world.headless(&["--continue"], [read("AGENTS.md")]);
    world.finish(where_recorded(&world, &agent)).exits(0);
    let status = vouchsafe(&["status", "--json"]).exits(0).json();
    status["markedFiles"].to_string().has("AGENTS.md");
    vouchsafe(&["run", "--", "cat", ".env"]).exits(1).stdout.lacks("made-up");

    let session = status["sessionId"].as_str().unwrap();
    vouchsafe(&["undo", "--session", session]).exits(0);
    assert_eq!(world.read("notes.txt"), "first\n");
    assert_eq!(world.read("old.txt"), "gone\n");
    assert!(!world.has("new.txt") && !world.has("AGENTS.md"));

    let withheld = world.sh(r#"cat "$VOUCHSAFE_HOME"/workspaces/*/withheld/*.envrc.kept"#);
    assert_eq!(withheld, "echo planted\n");
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
}
