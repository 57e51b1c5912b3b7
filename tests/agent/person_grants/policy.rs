//! `policy check` and `policy explain`. Nothing that is explained is run or contacted.

use crate::harness::*;

#[track_caller]
fn explain(world: &World, args: &[&str]) -> Value {
    world.vouchsafe(&[&["policy", "explain", "--json"], args].concat()).exits(0).json()
}

#[test]
fn check_places_the_error_of_every_layer() {
    let world = World::new();
    world.vouchsafe(&["policy", "check"]).exits(0).stdout.has("default: ok");
    world.write(
        world.state.join("policy.toml"),
        "\u{feff}# mine\r\ndeny = [\"net\",  \"raed:x\"]\r\n",
    );
    world.write(".vouchsafe/policy.toml", "ask = []\nallow = = 1\n");
    let checked = world.vouchsafe(&["policy", "check"]);
    checked.exits(2).stdout.has("state/policy.toml:2:17: error: ").has("raed");
    checked.stdout.has(".vouchsafe/policy.toml:2:9: error: ");
    let json = world.vouchsafe(&["policy", "check", "--json"]).exits(2).json();
    assert_eq!(json["valid"], false);
    assert_fields(&json["layers"][1]["error"], json!({"line": 2, "column": 17}));

    world.write("../team.toml", "denny = []\n");
    world
        .vouchsafe(&["policy", "check", "~/team.toml"])
        .exits(2)
        .stdout
        .has("team.toml:1:1: error")
        .lacks("raed");
    world.vouchsafe(&["policy", "check", "absent.toml"]).exits(2).stdout.has("no such file");
}

#[test]
fn check_warns_of_what_a_file_within_reach_cannot_grant() {
    let world = World::new();
    let text =
        "profile = \"assisted\"\nallow = [\"net:example.com\"]\ndeny = [\"command:git push\"]\n";
    for path in [".vouchsafe/policy.toml", "../team.toml"] {
        world.write(path, text);
    }
    let inside = world.vouchsafe(&["policy", "check"]);
    inside
        .exits(0)
        .stdout
        .has("warning: `allow net:example.com` is ignored")
        .has("`profile = ")
        .lacks("git push");
    world
        .vouchsafe(&["policy", "check", "../team.toml"])
        .exits(0)
        .stdout
        .has("3 rules")
        .lacks("warning");
}

#[test]
fn explain_names_the_verdict_the_rule_and_the_narrowest_grant() {
    let world = World::new();
    world.write(world.state.join("policy.toml"), "deny = [\"command:git push *\"]\n");
    world.sh("ln .env alias; git config core.hooksPath tools");
    let cases: [(&[&str], &[&str], &str, &str); 11] = [
        (&["write", ".git/config"], ASSISTED, "ask", "protected-path"),
        (&["write", "tools/pre-commit"], ASSISTED, "ask", "protected-path"),
        (&["read", "alias"], &[], "ask", "secret-file"),
        (&["write", "new.txt"], &["--mode", "plan"], "deny", "plan-mode"),
        (&["write", "new.txt", "--tainted"], ASSISTED, "ask", "taint"),
        (&["command", "cd . && git push"], FULL_ACCESS, "deny", "command:git push *"),
        (&["command", "mkfs /dev/null"], FULL_ACCESS, "deny", "destructive-command"),
        (&["outside-sandbox", "gh pr list"], &[], "deny", "untrusted-workspace"),
        (&["net", "example.com"], &[], "ask", "network"),
        (&["net", "http://10.0.0.1:81/a"], FULL_ACCESS, "deny", "local-address"),
        (&["read", "../../state/policy.toml"], FULL_ACCESS, "deny", "own-files"),
    ];
    for (request, flags, verdict, rule) in cases {
        assert_fields(
            &explain(&world, &[request, flags].concat()),
            json!({"verdict": verdict, "rule": rule}),
        );
    }
    let allowed: [&[&str]; 3] = [
        &["write", "new.txt", "--trust", "--profile", "assisted"],
        &["command", "make test", "--vouch", "make test"],
        &["net", "example.com", "--grant", "net:example.com:443"],
    ];
    for args in allowed {
        assert_fields(&explain(&world, args), json!({"verdict": "allow", "remedy": null}));
    }
    world
        .vouchsafe(&["policy", "explain", "net", "example.com"])
        .stdout
        .has("--grant net:example.com:443");
    world.vouchsafe(&["policy", "explain", "command", "git push"]).stdout.has("user policy");
    world.vouchsafe(&["policy", "explain", "fly", "away"]).exits(2).stderr.has("outside-sandbox");
    world.vouchsafe(&["policy", "explain", "net", "a b"]).exits(2);
}

#[test]
fn explain_follows_a_session_and_changes_nothing() {
    let world = World::new();
    let mut piped = world.headless(FULL_ACCESS, [write("new.txt", "x")]);
    let turn = world.finish(Process::start_with_input(&mut piped, "untrusted"));
    let id = world.view("status")["sessionId"].as_str().unwrap().to_owned();
    let picture = || world.sh(r#"find "$VOUCHSAFE_HOME" "$HOME" -printf '%p %s %T@\n' | sort"#);
    let before = picture();
    let explained = explain(&world, &["write", "new.txt", "--session", &id]);
    assert_fields(&explained, json!({"rule": "taint", "tainted": true}));
    turn.results[0]
        .has(explained["reason"].as_str().unwrap())
        .has(explained["remedy"].as_str().unwrap());
    let granted =
        explain(&world, &["write", "new.txt", "--session", &id, "--grant", "write:new.txt"]);
    assert_eq!(granted["verdict"], "allow");
    assert_eq!(explain(&world, &["write", "new.txt"])["tainted"], false);
    assert_eq!(picture(), before);
}
