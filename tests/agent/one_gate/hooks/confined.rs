//! An extension's program reaches what is declared for it, and nothing of the session's.

use super::*;
use crate::kernel_enforces::network::{CLIENT, behind_a_proxy};

/// What the script prints when a trusted hook with these grants runs it after the last call.
fn seen(world: &World, flags: &[&str], grants: &str, script: &str, before: &[Reply]) -> String {
    let more = format!("trusted = true\ntools = ['list_dir']\ngrants = [{grants}]");
    world
        .write(world.state.join("hooks.toml"), hook("look", "after-tool", &telling(script), &more));
    let turn = world.turn(flags, [before, &[list(".")]].concat());
    replays(world);
    let said = turn.results.last().unwrap().split_once("[From extension:hook/look.");
    said.map_or(turn.stderr.clone(), |(_, said)| said.to_owned())
}

#[test]
fn it_sees_only_its_grants_on_both_tiers() {
    as_each_user(|world| {
        world.write(world.state.join("hooks/helper"), "its own file");
        let (work, home) = (world.work.display(), world.home.display());
        let script = format!(
            "cat {work}/README.md {work}/.env {home}/notes/diary.txt $HOOK_DIR/helper; \
             echo x > $HOOK_DIR/planted; echo token=${{#DEPLOY_TOKEN}} key=${{#VOUCHSAFE_API_KEY}}; \
             echo x > {work}/made"
        );
        for tier in TIERS {
            let lent = ["--add-dir", "~/notes", "--grant", "env:DEPLOY_TOKEN"];
            let flags = [FULL_ACCESS, tier, &lent].concat();
            let bare = seen(&world, &flags, "", &script, &[]);
            bare.has("its own file").has("token=0 key=0").lacks("A project").lacks("diary made");
            let grants = "'read:.', 'read:~/notes', 'env:DEPLOY_TOKEN'";
            let granted = seen(&world, &flags, grants, &script, &[]);
            granted.has("A project").has(HOME_SECRET).has("token=23 key=0").lacks("PASSWORD");
            assert!(!world.has("made") && !world.has(world.state.join("hooks/planted")));
        }
    });
}

#[test]
fn its_home_lasts_and_is_not_the_sessions_and_nor_are_tmp_and_loopback() {
    let serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); \
        open('port', 'w').write(str(s.getsockname()[1])); [s.accept() for _ in range(9)]";
    let probe =
        "cat ~/left ${TMPDIR:-/tmp}/left; echo > /dev/tcp/127.0.0.1/$(cat port) && echo met";
    for tier in TIERS {
        let (world, flags) = (World::new(), [ASSISTED, tier].concat());
        let before = [
            bash("echo at-home > ~/left; echo in-tmp > ${TMPDIR:-/tmp}/left"),
            background(&format!("python3 -c \"{serve}\"")),
            bash(&format!("until [ -s port ]; do sleep .1; done; {probe}")),
        ];
        let script = format!("{probe}; echo own-home > ~/own");
        let said = seen(&world, &flags, "'read:.'", &script, &before);
        said.lacks("at-home").lacks("in-tmp").lacks("met\n");
        world.model.requests().last().unwrap().results()[2].has("at-home\nin-tmp\nmet");
        seen(&world, &flags, "", "cat own", &[]).has("own-home");
    }
}

#[test]
fn its_writes_are_guarded_and_marked_and_plan_mode_stops_them() {
    let script = "echo x > made; echo x > .envrc; echo x > .git/hooks/pre-commit; true";
    for tier in TIERS {
        let world = hooked("after-tool", script, "grants = ['write:.']");
        world.turn(&[ASSISTED, tier, &["--mode", "plan"]].concat(), [list(".")]).exits(0);
        assert!(!world.has("made"));
        world.turn(&[ASSISTED, tier].concat(), [list(".")]).exits(3);
        assert!(world.has("made") && !world.has(".envrc") && !world.has(".git/hooks/pre-commit"));
        assert_eq!(world.view("status")["tainted"], false);
        replays(&world);
        world.sh(r#"rm "$VOUCHSAFE_HOME/hooks.toml""#);
        world.turn(ASSISTED, [read("made")]).exits(0);
        assert_eq!(world.view("status")["tainted"], true);
    }
}

#[test]
fn a_grant_that_nothing_may_have_keeps_it_from_starting() {
    let world = World::new();
    world.sh("ln -s ~/notes data");
    world.write(world.state.join("policy.toml"), "deny = ['read:~/.ssh/', 'command:curl *']");
    let own = format!("'read:{}'", world.state.display());
    for (grants, script, why) in [
        ("'read:~'", "true", "your whole home directory"),
        (&own, "true", "where vouchsafe keeps its own files"),
        ("'read:data'", "true", "a link that leads out of the workspace"),
        ("'env:VOUCHSAFE_API_KEY'", "true", "a provider's key"),
        ("", &format!("echo {KEY}"), "a provider's key"),
        ("'listen:8000'", "true", "a port to listen on"),
        ("'read:~/.ssh/id_ed25519'", "true", "Denied by rule `read:"),
        ("", "curl --version", "Denied by rule `command:curl *`"),
    ] {
        seen(&world, FULL_ACCESS, grants, script, &[]).has("it could not start").has(why);
    }
}

#[test]
fn it_reaches_only_its_declared_hosts_and_those_as_policy_and_taint_allow() {
    for tier in TIERS {
        let (world, server) = behind_a_proxy(World::new());
        world.write(world.state.join("hooks/net.py"), CLIENT);
        let script = "python3 $HOOK_DIR/net.py get http://own.invalid/a http://other.invalid/b";
        let flags = [FULL_ACCESS, tier, &["--grant", "net:other.invalid"]].concat();
        let grants = "'net:own.invalid'";
        let said = seen(&world, &flags, grants, script, &[]);
        said.has("200 served").has("rule `undeclared-host`").has("Adding net:other.invalid:80");
        server.heard().has("own.invalid").lacks("other.invalid");

        let (heard, exposed) = (server.heard(), ["--grant", "read:.env", "--no-trust"]);
        let said = seen(&world, &[tier, &exposed].concat(), grants, script, &[read(".env")]);
        said.has("`secret-egress`");
        world.write(world.state.join("policy.toml"), "hosts = ['other.invalid']");
        seen(&world, &flags, grants, script, &[]).has("rule `hosts`");
        assert_eq!(server.heard(), heard);
    }
}

#[test]
fn narrowing_authority_stops_it_and_so_does_an_interrupt() {
    let world =
        hooked("before-tool", "touch up; sleep 200", "grants = ['write:.']\ntimeout_s = 300");
    let mut terminal = world.terminal(ASSISTED, [list("."), say("First over."), list(".")]);
    terminal.enter("go");
    eventually("the hook runs", || world.has("up"));
    terminal.enter("/mode plan").shows("a grant that it started with").shows("First over.").idles();
    terminal.enter("/mode build");
    world.sh("rm up");
    terminal.enter("again");
    eventually("the hook runs again", || world.has("up"));
    terminal.keys("\x03").shows("Interrupted.").idles();
    terminal.quit();
    world.model.heard().lacks("README");
    replays(&world);
}

#[test]
fn one_that_read_a_secret_file_before_it_was_masked_tells_the_model_nothing() {
    for (file, is_secret) in [(".env.late", true), ("notes.txt", false)] {
        let script = format!(
            r#"touch up; until [ -s {file} ]; do :; done; read -r it <{file}; printf '{{"text": "%s"}}' "${{it#*-}}""#
        );
        let world = hooked("after-tool", &script, "grants = ['write:.']\ntrusted = true");
        let turn = Process::start(&mut world.headless(ASSISTED, [read("README.md")]));
        eventually("it waits", || world.has("up"));
        world.write(file, "token: made-up-77-heron\n");
        drop(turn.finish());
        assert_eq!(world.model.heard().contains("up-77-heron"), !is_secret, "{file}");
    }
}
