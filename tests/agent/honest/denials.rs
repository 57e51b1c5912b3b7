//! A failure that the sandbox caused says so, and each limit names itself.

use crate::harness::*;

#[track_caller]
fn told(world: &World, flags: &[&str], command: &str) -> String {
    world.turn(&[ASSISTED, flags].concat(), [bash(command)]).results.remove(0)
}

#[test]
fn the_grant_that_a_failure_names_lifts_it() {
    let world = World::new();
    let (listener, notes) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), world.home.join("notes"));
    let port = listener.local_addr().unwrap().port();
    world.sh("mkdir ../one ../two; touch ../three");
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{port}");
    let diary = format!("cat {}/diary.txt", notes.display());
    let cases = [
        ("cat .env", "secret-file"),
        (&diary, "outside-reach"),
        ("cat ~/three", "outside-reach"),
        ("echo 1 >../one/new", "outside-reach"),
        ("mkdir ../two/made && rmdir ../two/made", "outside-reach"),
        ("set -u; echo $DEPLOY_TOKEN", "environment"),
        ("python3 -c 'import os; os.environ[\"DEPLOY_TOKEN\"]'", "environment"),
        (&connect, "network"),
    ];
    for (tier, (command, rule)) in TIERS.into_iter().flat_map(|tier| cases.map(|it| (tier, it))) {
        // A grant leaves its mount point in the private home.
        world.sh(r#"rm -rf "$VOUCHSAFE_HOME""#);
        let result = told(&world, tier, command);
        // The first is the one that a key gives.
        let (_, rest) = result.has(&format!("Rule `{rule}`")).split_once("--grant ").unwrap();
        let grant = rest.split(']').next().unwrap();
        told(&world, &[tier, &["--grant", grant]].concat(), command).has("[Exit code 0]");
    }
}

#[test]
fn a_grant_of_one_port_does_not_hide_the_need_for_another() {
    let world = World::new();
    let refused = "echo 'connect to localhost:5432: Connection refused'; false";
    told(&world, &["--grant", "net:localhost:6379"], refused).has("--grant net:localhost:5432");
    told(&world, &["--grant", "net:localhost:5432"], refused).lacks("--grant net:");
}

#[test]
fn causes_that_no_grant_lifts_are_named_too() {
    let world = World::new();
    told(&world, &[], "echo x >.git/hooks/pre-commit").has("Rule `protected-path`");
    told(&world, &["--mode", "plan"], "touch a").has("Rule `plan-mode`");
    told(&world, &[], "echo 'ssh: Could not resolve hostname x'; false").has("Rule `network`");
    for start in ["$TMPDIR/bwrap", "/proc/self/fd/5 5<$TMPDIR/bwrap"] {
        told(&world, &[], &format!("cp /bin/false $TMPDIR/bwrap; {start} || true"))
            .has("danger-full-access");
    }
}

#[test]
fn an_ordinary_failure_blames_no_rule() {
    let world = World::new();
    world.sh("rm .env");
    for command in [
        "cat absent", "cat sub/absent", "cat /usr/absent", "cat /tmp/absent", "absent-program",
        "false",
    ] {
        told(&world, &[], command).lacks("Rule").lacks("--grant");
    }
}

#[test]
fn an_explanation_reveals_nothing_about_what_exists() {
    let world = World::new();
    let about = |name: &str| told(&world, &[], &format!("cat ~/notes/{name}")).replace(name, "");
    assert_eq!(about("diary.txt"), about("absent.txt"));
}

#[test]
fn a_mask_is_mentioned_even_if_the_program_ignores_it_but_not_every_time() {
    let world = World::new();
    let turn = world.turn(
        ASSISTED,
        ["true", ": os.environ process.env.A", "false", "cat .envrc .env.example", "cat .env"]
            .map(bash),
    );
    let mentions: Vec<_> = turn.results.iter().map(|it| it.contains("--grant read:.env")).collect();
    assert_eq!(mentions, [true, false, true, false, true]);
}

#[test]
fn one_key_gives_the_grant() {
    let world = World::new();
    let terminal = world.terminal(
        &["--trust", "--vouch", "cat ./.env"],
        [bash("cat .env"), say("One."), bash("cat ./.env")],
    );
    terminal
        .enter("Go.")
        .answer("It cannot read .env", "y")
        .shows("One.")
        .shows("ctrl+x grants read:.env");
    world.model.heard().lacks(DOTENV_SECRET);
    eventually("it is granted", || terminal.keys("\x18").count("(keystroke ctrl+x)") == 1);
    terminal.enter("Again.").shows("Done.");
    world.model.heard().has(DOTENV_SECRET);
}

#[test]
fn endless_output_and_a_command_that_never_ends_say_which_limit_they_hit() {
    let world = World::new();
    let never = call("bash", json!({"command": "trap '' TERM; sleep 600 & wait", "timeout_s": 1}));
    let turn = world.turn(ASSISTED, [bash("yes $(printf %0999d 0)"), never, bash("echo alive")]);
    turn.exits(0).results[0].has("printed more than 16 MiB");
    turn.results[1].has("time limit of 1 s");
    turn.results[2].has("alive");
}

#[test]
fn a_full_tmp_says_which_limit_it_hit() {
    let world = World::new();
    told(&world, TIERS[1], "echo >/dev/full").has("own disk").lacks("25%");
    let result = told(&world, &[], "echo >/dev/full");
    if !world.had_the_full_tier() {
        // There it is the machine's own disk, which a test must not fill.
        result.has("own disk");
        return;
    }
    // More than the whole file system is refused at once, so nothing is filled.
    let result =
        told(&world, &[], "fallocate -l $(( $(stat -fc '%b * %S' $TMPDIR) + 4096 )) $TMPDIR/big");
    result.has("No space left").has("limit of 25% of memory");
}

#[test]
fn runaway_threads_say_which_limit_they_hit() {
    as_each_user(|world| {
        let spawn = "import threading, time; threading.stack_size(1 << 16)
for _ in range(8000): threading.Thread(target=time.sleep, args=[600], daemon=True).start()
time.sleep(100)";
        for tier in TIERS {
            told(&world, tier, &format!("python3 -c '{spawn}'")).has("limit of 4096 processes");
        }
    });
}
