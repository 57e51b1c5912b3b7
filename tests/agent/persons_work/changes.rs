//! Change tracking, `/diff` and `/undo`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use sha2::{Digest, Sha256};

use crate::harness::*;

const CONTINUE: &[&str] = &["--continue"];

/// Every name, type, mode, link and content under a directory, git's own aside.
fn picture(world: &World, dir: &str) -> String {
    world.sh(&format!(
        "find {dir} -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {{}} + | sort"
    ))
}

/// A headless turn, then the same session on a terminal.
fn after(world: &World, script: impl IntoIterator<Item = Reply>) -> Terminal {
    let turn = world.turn(ASSISTED, script);
    turn.exits(0).results.iter().for_each(|it| _ = it.lacks("denied").lacks("[Exit code 1"));
    world.terminal(CONTINUE, [])
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[test]
fn a_record_lists_files_with_digests_that_stay_out_of_the_chain() {
    let world = World::new();
    world.sh("echo target > .gitignore; touch old same");
    let script =
        "echo new >README.md; rm old; touch made same; mkdir -p target/x; touch target/{a,x/b}";
    let turn = world.turn(ASSISTED, [bash(script), bash("true")]);
    let files = "[Files: created made; changed README.md; deleted old; 2 ignored files in target.]";
    turn.exits(0).results[0].has(files);
    turn.results[1].lacks("Files");
    let (before, after) = (digest("A project.\n"), digest("new\n"));
    world.stored().has(&before).has(&after);
    world.read(world.session().join("journal.jsonl")).lacks(&before).lacks(&after);
    let activity = world.view("activity");
    let ours = |row: &&Value| row["safeSummary"].as_str().unwrap().contains("echo new");
    let row = activity["records"].as_array().unwrap().iter().find(ours).unwrap();
    let terminal = world.terminal(&["--continue", "--plain"], []);
    terminal.enter(&format!("/activity {}", row["sequence"]));
    terminal.shows(&format!("README.md ({before:.12} 644 -> {after:.12} 644)"));
}

#[test]
fn an_ignore_file_hides_no_protected_tracked_or_simultaneous_change() {
    let world = World::new();
    world.sh("printf '\\xef\\xbb\\xbfout/\\r\\n' >.gitignore; mkdir out; touch out/forced; git add -f out");
    let script = [
        bash("touch out/AGENTS.md out/plain; echo 1 >out/forced"),
        bash("echo '*' >.gitignore; touch planted"),
        bash("echo 1 >README.md; echo 1 >planted; touch later"),
    ];
    let results = world.turn(ASSISTED, script).results;
    results[0].has("created out/AGENTS.md; changed out/forced; 1 ignored file in out.");
    results[1].has("created planted; changed .gitignore.");
    results[2].has("changed README.md, planted; 1 ignored file in the workspace.");
}

#[test]
fn undo_restores_everything_turn_by_turn_and_leaves_git_alone() {
    as_each_user(|world| {
        world.sh("mkdir -p d/empty swap; echo 1 >d/f; printf '\\0\\377\\r\\n' >bin; chmod 700 d
            echo 1 >x; chmod 755 x; ln -s x link; ln -s x gone; echo 1 >plain; echo 1 >swap/in; git add x");
        let start = picture(&world, ".");
        let first = "rm -r d gone plain swap; echo 2 >bin; chmod 600 x; ln -sfn bin link
            mkdir -p plain/deep; touch plain/deep/f; ln -s . swap";
        world.turn(ASSISTED, [bash(first), write("a/b/new", "1")]).exits(0).results[0]
            .has("code 0");
        let middle = picture(&world, ".");
        let second = [edit("README.md", "A", "The"), bash("mv README.md moved; git add moved")];
        world.turn(CONTINUE, second).exits(0);
        world.turn(CONTINUE, [bash("true")]).exits(0);
        let git = || world.sh("find .git -type f -exec cksum {} + | sort");
        let (staged, mut terminal) = (git(), world.terminal(CONTINUE, []));
        terminal.enter("/undo").shows("Restored README.md").shows("Removed moved");
        assert_eq!(picture(&world, "."), middle);
        terminal.quit();
        let terminal = world.terminal(CONTINUE, []);
        terminal.enter("/undo").shows("Removed a/b/new").idles();
        assert_eq!((picture(&world, "."), git()), (start, staged));
        terminal.enter("/undo").shows("nothing to undo").idles();
        terminal.enter("/diff").shows("None of the agent's changes");
        world.vouchsafe(&["audit", "verify"]).exits(0);
    });
}

#[test]
fn undo_works_without_git_and_in_added_directories_and_the_model_is_told() {
    let world = World::new();
    world.sh("rm -rf .git");
    let start = picture(&world, ". ../notes");
    let flags = [ASSISTED, &["--add-dir", "../notes"]].concat();
    let terminal = world.terminal(&flags, [bash("rm README.md ../notes/diary.txt")]);
    terminal.enter("Tidy up.").shows("Done.").idles();
    assert!(!world.has("../notes/diary.txt"));
    terminal.enter("/undo").shows("Restored README.md").idles();
    assert_eq!(picture(&world, ". ../notes"), start);
    terminal.enter("Next.").shows_times("Done.", 2);
    world.model.heard().has("The person undid").has("Restored README.md");
    let journal = world.read(world.session().join("journal.jsonl"));
    let at = |text| journal.find(text).unwrap();
    assert!(at(r#""tool":"undo","action":{"type":"write""#) < at(r#""undoes":"#));
}

#[test]
fn a_later_edit_stops_the_whole_undo_until_it_is_told_to_skip_it() {
    let world = World::new();
    let terminal = after(&world, [bash("echo 1 >a; echo 1 >README.md; echo 1 >z")]);
    world.write("z", "mine");
    let edited = picture(&world, ".");
    terminal.enter("/undo").shows("overwrite a later edit to z.").idles();
    assert_eq!(picture(&world, "."), edited);
    terminal.enter("/undo rest").shows("Not undone: z");
    assert_eq!([world.read("README.md"), world.read("z")], ["A project.\n", "mine"]);
    assert!(!world.has("a"));
}

#[test]
fn an_edit_between_two_calls_of_a_turn_is_not_overwritten() {
    let world = World::new();
    let terminal = world.terminal(&["--trust"], [bash("echo one >>f"), bash("echo two >>f")]);
    terminal.enter("Go.").answer("echo one", "y").shows("echo two");
    world.sh("echo mine >>f");
    terminal.answer("echo two", "y").shows("Done.").idles();
    terminal.enter("/undo").shows("later edit to f.");
    assert_eq!(world.read("f"), "one\nmine\ntwo\n");
}

#[test]
fn undo_does_not_follow_a_swapped_link() {
    let world = World::new();
    world.sh("mkdir d ../elsewhere; echo old | tee d/changed d/deleted f");
    let terminal = after(&world, [bash("echo new | tee d/changed f; rm d/deleted")]);
    world.sh("mv d f ../elsewhere; ln -s ../elsewhere/d d; ln -s ../elsewhere/f f");
    let outside = picture(&world, "../elsewhere");
    terminal.enter("/undo").shows("later edit to d/changed, d/deleted, f.").idles();
    terminal.enter("/undo rest").shows("Not undone: f").idles();
    assert_eq!(picture(&world, "../elsewhere"), outside);
}

#[test]
fn plan_mode_denies_undo() {
    let world = World::new();
    let terminal = after(&world, [write("made", "1")]);
    terminal.enter("/mode plan").enter("/undo").shows("plan-mode").idles();
    assert!(world.has("made"));
    terminal.enter("/mode build").enter("/undo").shows("Removed made");
}

#[test]
fn large_and_ignored_files_come_back_and_a_name_that_cannot_is_said() {
    let world = World::new();
    world.sh("echo data >.gitignore; mkdir data; echo rare >data/set; truncate -s 9M big");
    let start = picture(&world, "data big");
    let odd = "touch $'\\377'";
    let terminal =
        after(&world, [bash(&format!("mv data set; rm big; {odd}")), bash("mv set/set here")]);
    terminal.enter("/undo").shows("Restored big").shows("not UTF-8").idles();
    assert_eq!(picture(&world, "data big"), start);
    assert!(!world.has("here") && !world.has("set"));
}

#[test]
fn a_secret_that_changes_leaves_neither_content_nor_digest() {
    let world = World::new();
    world.write("control", "an-ordinary-text");
    world.sh("ln .env alias");
    let flags = [ASSISTED, &["--grant", "write:.env", "--grant", "write:alias"]].concat();
    let turn = world.turn(&flags, [bash("echo A=1 >>.env; mv alias other; rm control")]);
    turn.exits(0).results[0].has("changed .env");
    let terminal = world.terminal(&["--continue", "--plain"], []);
    terminal.enter("/diff").shows("not shown: it is secret").enter("/undo");
    terminal
        .shows(".env (it is secret")
        .shows("other (it was moved there")
        .text()
        .lacks(DOTENV_SECRET);
    let old = digest(&dotenv());
    world.stored().has("an-ordinary-text").lacks(DOTENV_SECRET).lacks(&old);
    world.model.heard().lacks(DOTENV_SECRET);
}

#[test]
fn diff_shows_the_agents_changes_and_not_the_persons() {
    let world = World::new();
    let script = "echo by-shell >>README.md; printf '\\0' >blob; printf '\\33[2Jloud' >esc";
    let terminal = after(&world, [bash(script), write("tool", "by-tool\n")]);
    world.sh("echo by-person | tee -a README.md own");
    terminal.enter("/diff").shows("changed README.md +1 -0").shows("+ by-shell").shows("+ by-tool");
    terminal.shows("binary, 0 -> 1 bytes").shows("[2Jloud").window().lacks("by-person");
}

#[test]
fn undo_restores_the_persons_protected_files_and_assembles_no_repository() {
    let world = World::new();
    world.sh("mkdir project; echo mine >project/.envrc");
    let parts = "mkdir x; cp .git/HEAD x; git config -f x/config core.pager evil";
    world.turn(ASSISTED, [bash(parts)]).exits(0);
    let rest = "rm -r x/HEAD project; mkdir x/objects x/refs";
    world.turn(CONTINUE, [bash(rest)]).exits(0);
    let terminal = world.terminal(CONTINUE, []);
    world.sh("touch x/objects/mine x/refs/mine");
    terminal.enter("/undo").shows("Not undone: x/HEAD (a command chose").idles();
    assert!(!world.has("x/HEAD"));
    assert_eq!(world.read("project/.envrc"), "mine\n");
}

#[test]
fn an_approved_write_to_a_protected_file_can_be_undone() {
    let world = World::new();
    world.write(".envrc", "old");
    let terminal = world.terminal(ASSISTED, [write(".envrc", "new")]);
    terminal.enter("Go.").answer(".envrc", "y").shows("Done.").idles();
    assert_eq!(world.read(".envrc"), "new");
    terminal.enter("/undo").shows("Restored .envrc");
    assert_eq!(world.read(".envrc"), "old");
}

#[test]
fn a_jobs_changes_are_undone_with_the_turn_that_they_were_made_in() {
    let world = World::new();
    world.write(".envrc", "old");
    let job = background("touch by-job; sleep 300");
    let script = [job, say("Started."), write(".envrc", "new"), bash("touch made")];
    let terminal = world.terminal(ASSISTED, script);
    terminal.enter("Start.").shows("Started.").idles();
    eventually("the job writes", || world.has("by-job"));
    world.write("by-person", "");
    let journal = world.session().join("journal.jsonl");
    eventually("that is recorded", || world.read(&journal).contains(r#""kind":"changes""#));
    terminal.enter("/diff").shows("created by-job").window().lacks("by-person");
    terminal.keys("q").idles().enter("Go.").answer(".envrc", "y").shows("Done.").idles();
    terminal.enter("/undo").shows("Restored .envrc").idles();
    assert!(world.read(".envrc") == "old" && world.has("by-job") && !world.has("made"));
    terminal.enter("/undo").shows("Removed by-job").idles();
    assert!(world.has("by-person"));
}

#[test]
fn what_an_earlier_job_does_between_turns_neither_goes_with_a_later_one_nor_holds_up_its_undo() {
    let world = World::new();
    world.sh("echo request >.gitignore; touch server.log data");
    let server =
        "while :; do date >>server.log; [ -e request ] && cat request >data; sleep 0.1; done";
    let script =
        [background(server), say("Started."), write("made", "x"), say("Made."), say("Because.")];
    let terminal = world.terminal(ASSISTED, script);
    terminal.enter("Start.").shows("Started.").idles().enter("Make.").shows("Made.").idles();
    world.write("request", "the person's entry");
    eventually("the job stores it", || world.read("data") == "the person's entry");
    world.sh("rm request");
    let journal = world.session().join("journal.jsonl");
    let is_of_it =
        |line: &str| line.contains(r#""kind":"changes""#) && line.contains(r#""filesChanged":2"#);
    eventually("that is recorded", || world.read(&journal).lines().any(is_of_it));
    terminal.enter("Why?").shows("Because.").idles();
    terminal.enter("/undo").shows("Removed made").shows("Not undone: data").idles();
    assert_eq!(world.read("data"), "the person's entry");
    terminal.enter("/redo").shows("Restored made").idles();
}

#[test]
fn what_the_person_may_have_entered_through_a_jobs_server_is_undone_only_if_they_say_so() {
    for tier in TIERS {
        let world = World::new();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = format!(
            "import socket
server = socket.create_server(('127.0.0.1', {port}))
while True:
    with server.accept()[0] as client, open('data', 'wb') as data: data.write(client.recv(99))"
        );
        let script =
            [write("server.py", &server), background("python3 server.py"), say("Started.")];
        let grant = format!("--grant=listen:{port}");
        // Where the loopback is shared, the server needs no grant.
        let grant = [grant.as_str()];
        let flags = [ASSISTED, if tier.is_empty() { &grant } else { tier }].concat();
        let terminal = world.terminal(&flags, script);
        terminal.enter("Start.").shows("Started.").idles();
        let enter = || {
            let mut connection = TcpStream::connect(("127.0.0.1", port))?;
            connection.write_all(b"mine")?;
            connection.read_to_end(&mut Vec::new())
        };
        eventually("the server stores it", || enter().is_ok() && world.has("data"));
        terminal.enter("/undo").shows("a server changed data").idles();
        terminal.enter("/undo rest").shows("Removed server.py").idles();
        assert_eq!(world.read("data"), "mine");
        terminal.enter("/redo").shows("Restored server.py").idles();
        terminal.enter("/undo all").shows("Removed data").idles();
    }
}

#[test]
fn and_so_is_what_a_server_under_run_has_stored() {
    for tier in TIERS {
        let world = World::new();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let grant = format!("--grant=listen:{port}");
        let server = format!(
            "import socket; socket.create_server(('127.0.0.1', {port})); open('data', 'w')"
        );
        world
            .vouchsafe(&[&["run", &grant], tier, &["--", "python3", "-c", &server]].concat())
            .exits(0);
        world.vouchsafe(&["undo"]).exits(1).stdout.has("`--all` takes it too");
        world.vouchsafe(&["undo", "--all"]).exits(0).stdout.has("Removed data");

        let worker = "import socket; it = socket.socket(socket.AF_UNIX); it.bind('own.socket')
it.listen(); import os; os.remove('own.socket'); open('data', 'w')";
        world.vouchsafe(&[&["run"], tier, &["--", "python3", "-c", worker]].concat()).exits(0);
        world.vouchsafe(&["undo"]).exits(0).stdout.has("Removed data");
    }
}

#[test]
fn undo_names_the_later_runs_that_it_passes_over() {
    let world = World::new();
    world.sh("echo out >.gitignore");
    for script in ["echo 2 >>README.md", "git commit -qam two", "touch out", "true"] {
        world.vouchsafe(&["run", "--trust", "--", "sh", "-c", script]).exits(0);
    }
    let undone = world.vouchsafe(&["undo"]);
    undone
        .stdout
        .has("Restored README.md")
        .has("which only committed")
        .has("which only made ignored files");
    assert_eq!(undone.stdout.matches("Passed over").count(), 2);
}

#[test]
fn undo_gives_directories_their_modes_back() {
    as_each_user(|world| {
        world.sh("mkdir -p private/keys shut open; touch private/keys/a shut/b; chmod -R go= private; chmod 500 shut");
        let modes = || world.sh("find private shut open -printf '%m %p\\n' | sort");
        let before = modes();
        let script = "chmod -R 777 private shut; rm shut/b; touch open/c; chmod 500 open";
        world.vouchsafe(&["run", "--", "sh", "-c", script]).exits(0);
        assert_ne!(modes(), before);
        world.vouchsafe(&["undo"]).exits(0);
        assert_eq!(modes(), before);
        world.vouchsafe(&["run", "--", "chmod", "755", "private"]).exits(0);
        world.vouchsafe(&["undo"]).exits(0).stdout.has("private");
        assert_eq!(modes(), before);
    });
}

#[test]
fn a_turn_that_was_killed_after_it_removed_only_ignored_files_is_undone() {
    let world = World::new();
    world.sh("echo data >.gitignore; mkdir data; echo rows >data/table");
    let mut terminal = world.terminal(ASSISTED, [bash("rm data/table; sleep 300")]);
    terminal.enter("Go.");
    eventually("it is removed", || !world.has("data/table"));
    terminal.signal(rustix::process::Signal::KILL);
    terminal.ends();
    world.vouchsafe(&["undo"]).exits(0);
    assert_eq!(world.read("data/table"), "rows\n");
}
