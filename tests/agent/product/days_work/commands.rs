//! What a model's command meets, and what the model is told of it.

use super::{replays, take_offer};
use crate::harness::*;

fn bash_in(directory: &str, command: &str) -> Reply {
    call("bash", json!({"command": command, "cwd": directory}))
}

#[test]
fn a_command_starts_in_a_directory_within_reach() {
    for tier in TIERS {
        let world = World::new();
        world.write("pkg/f", "");
        let script = [bash_in("pkg", "ls"), bash_in("../notes", "ls"), bash_in("../absent", "ls")];
        let turn = world.turn(&[ASSISTED, tier].concat(), script);
        assert!(turn.results[0].starts_with("f\n"), "{:?}", turn.results);
        turn.results[1].has("not a directory within reach");
        assert_eq!(turn.results[1], turn.results[2]);
    }
}

#[test]
fn a_vouch_or_an_allow_rule_does_not_follow_its_words_to_another_directory() {
    let world = World::new();
    world.write("check.sh", "echo own");
    world.write("pkg/check.sh", "echo other");
    let policy = world.write(world.home.join("policy.toml"), "allow = [\"command:sh check.sh\"]\n");
    for flags in [["--vouch", "sh check.sh"], ["--policy", policy.to_str().unwrap()]] {
        let turn = world.turn(&flags, [bash("sh check.sh"), bash_in("pkg", "sh check.sh")]);
        turn.exits(3).results[0].has("own");
        turn.results[1].has("needs approval").lacks("other").lacks("--vouch");
    }
    replays(&world);
}

#[test]
fn git_opens_no_editor_unless_the_command_names_one() {
    let world = World::new();
    world.sh("git config core.editor 'sleep 600;'; git config sequence.editor 'sleep 600;'
         git switch -qc side; echo a >README.md; git commit -qam a; git switch -q -
         echo b >README.md; git commit -qam b; git rebase side || true");
    let script = [
        bash("echo c >README.md; git add README.md; git rebase --continue; git rebase -i HEAD~1"),
        bash(
            "GIT_EDITOR=\"sed -i '1s/^pick/drop/'\" git rebase -qi HEAD~1; git log -1 --format=%s",
        ),
    ];
    let turn = world.turn(ASSISTED, script);
    turn.results[0].has("[Exit code 0]");
    assert!(turn.results[1].starts_with("a\n"), "{:?}", turn.results);
}

#[test]
fn colour_codes_are_dropped_before_a_secret_is_looked_for() {
    let world = World::new();
    let (start, end) = ENV_SECRET.split_at(8);
    let line = format!(r"printf '\033[32mpassed\033[0m {start}\033[1m{end}\n\033]stray\nlast\n'");
    let flags = [ASSISTED, &["--grant", "env:DEPLOY_TOKEN", "--json"]].concat();
    let turn = world.turn(&flags, [bash(&line), background(&line)]);
    for result in &turn.results {
        result.has("passed [masked-secret:").has("stray\nlast").lacks("[32m");
    }
    turn.stdout.lacks(ENV_SECRET);
}

#[test]
fn a_note_on_a_refusal_survives_a_pipe() {
    let world = World::new();
    world.write("log.txt", "cat: /srv/old: No such file\n");
    let script =
        [bash("cat ~/notes/diary.txt 2>&1 | tail -1"), bash("grep -n such log.txt | tail -1")];
    let turn = world.turn(ASSISTED, script);
    turn.results[0].has("Rule `outside-reach`").has("[Exit code 0]");
    turn.results[1].lacks("Rule `outside-reach`");
}

#[test]
fn a_write_that_went_to_the_private_home_says_so() {
    for tier in TIERS {
        let world = World::new();
        let script =
            [bash("echo hi >~/NOTES.md"), bash("mkdir -p ~/.cache/a; ls"), bash("echo hi >../b")];
        let turn = world.turn(&[ASSISTED, tier].concat(), script);
        turn.results[0].has("~/NOTES.md went to the sandbox's private home");
        turn.results[1].lacks("private home");
        assert!(turn.results[2].contains("~/b went") || turn.results[2].contains("[Exit code 1]"));
        assert!(!world.has("../NOTES.md") && !world.has("../b"));
    }
}

#[test]
fn a_jobs_start_gives_its_first_output_and_its_end_is_told_once() {
    let world = World::new();
    let job = background(
        "sleep 1.2; echo ready; until [ -e go ]; do sleep 0.05; done; echo private; exit 7",
    );
    let turn = world.turn(ASSISTED, [job, bash("touch go; sleep 1.5"), bash("true")]);
    turn.exits(0).results[0].has("ready").has("is running");
    let last = world.model.requests().pop().unwrap().body;
    assert_eq!(last.matches("Job j1 has ended. Exit code 7.").count(), 1, "{last}");
    last.lacks("private\\n");
}

#[test]
fn a_jobs_port_is_one_key_away() {
    let world = World::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = background(&format!("python3 -um http.server -b 127.0.0.1 {port}"));
    let mut terminal = world.terminal(ASSISTED, [server]);
    terminal.enter("go").shows("Done.").idles();
    let is_open = || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
    // The landlock tier has no loopback of its own, so there is nothing to open.
    if world.had_the_full_tier() {
        assert!(!is_open());
        take_offer(&terminal, &format!("opens localhost:{port}"), &format!("listen:{port}"));
        terminal.window().lacks("ctrl+x opens");
    }
    eventually("the port is open", is_open);
    terminal.quit();
}
