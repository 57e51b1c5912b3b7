//! Background jobs.

use crate::harness::*;

fn job(arguments: Value) -> Reply {
    call("job", arguments)
}

/// Whether some process still has this in its command line.
fn lives(mark: &str) -> bool {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|it| std::fs::read(it.path().join("cmdline")));
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(mark))
}

#[test]
fn the_next_command_reaches_a_server_started_as_a_job() {
    as_each_user(|world| {
        let serve = "import http.server as h; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler); open('port', 'w').write(str(s.server_port)); s.serve_forever()";
        let get = r#"until [ -s port ]; do sleep .05; done; exec 3<>/dev/tcp/127.0.0.1/$(cat port); printf 'GET /README.md HTTP/1.0\r\n\r\n' >&3; cat <&3"#;
        let mark = world.root.display().to_string();
        let script = [
            background(&format!("python3 -c \"{serve}\" {mark}")),
            bash(get),
            job(json!({"id": "j1", "wait_s": 60})),
        ];
        let turn = world.turn(ASSISTED, script);
        turn.exits(0).results[0].has("[Job j1 is running]");
        turn.results[1].has("A project.");
        turn.results[2].has("GET /README.md");
        assert!(!lives(&mark));
        world.vouchsafe(&["activity"]).exits(0).stdout.has("job j1 python3");
    });
}

#[test]
fn a_job_takes_input_and_each_line_of_output_is_shown_once() {
    let world = World::new();
    let script = [
        background("while read line; do echo got-$line; done; exit 7"),
        job(json!({"id": "j1", "input": "one", "wait_s": 60})),
        job(json!({"id": "j1", "action": "eof", "wait_s": 60})),
        job(json!({"id": "j1", "input": "two"})),
        job(json!({"id": "j9"})),
    ];
    let turn = world.turn(ASSISTED, script);
    turn.exits(0).results[1].has("got-one");
    turn.results[2].has("[Exit code 7]").lacks("got-one");
    turn.results[3].has("closed");
    turn.results[4].has("No job j9");
}

#[test]
fn input_for_a_job_is_judged_like_a_command() {
    let world = World::new();
    world.write("shell.py", "import os; os.system(input())");
    let script = [
        background("python3 shell.py"),
        job(json!({"id": "j1", "input": "touch made", "wait_s": 60})),
    ];
    world.turn(&["--trust", "--vouch", "python3 shell.py"], script.clone()).exits(3);
    let policy = world.write("../rules.toml", "deny = ['command:touch *']");
    let denying = [ASSISTED, &["--policy", policy.to_str().unwrap()]].concat();
    world.turn(&denying, script.clone()).exits(0).results[1].has("Denied");
    assert!(!world.has("made"));
    world.turn(ASSISTED, script).exits(0);
    assert!(world.has("made"));
}

#[test]
fn a_job_that_is_slow_to_read_never_gets_half_a_line() {
    let world = World::new();
    let mut script = vec![background("until [ -e go ]; do sleep .05; done; cat >got")];
    let line = "a".repeat(15_000);
    script.extend(vec![job(json!({"id": "j1", "input": line, "wait_s": 0})); 6]);
    script.extend([bash("touch go"), job(json!({"id": "j1", "action": "eof", "wait_s": 100}))]);
    world.turn(ASSISTED, script).results[6].has("not reading its input");
    assert_eq!(world.read("got").replace(&line, "whole"), "whole\nwhole\n");
}

#[test]
fn a_job_is_confined_and_its_output_is_labelled_like_a_commands() {
    let world = World::new();
    let script = [
        background("cat .env ~/notes/diary.txt README.md; exec sleep 600"),
        job(json!({"id": "j1", "action": "stop"})),
    ];
    world.turn(&["--profile", "assisted"], script.clone()).exits(0).results[1].has("Stopped");
    world.model.heard().lacks(DOTENV_SECRET).lacks(HOME_SECRET);
    assert_eq!(world.view("status")["tainted"], true);
    world.turn(ASSISTED, script).exits(0);
    assert_eq!(world.view("status")["tainted"], false);
}

#[test]
fn jobs_and_their_output_have_stated_limits() {
    let world = World::new();
    let flood = background(
        "head -c 3000000 /dev/zero | tr '\\0' '\\n'; echo last; touch flooded; exec sleep 600",
    );
    let mut script =
        vec![flood, bash("until [ -e flooded ]; do sleep .05; done"), job(json!({"id": "j1"}))];
    script.extend(vec![background("echo up; exec sleep 600"); 8]);
    let turn = world.turn(ASSISTED, script);
    turn.exits(0)
        .results
        .concat()
        .has("last")
        .has("keeps its last 1 MiB")
        .has("[Job j8 is running]");
    turn.results[10].has("8 jobs are running");
}

#[test]
fn narrowing_authority_stops_a_job_and_widening_it_does_not() {
    let world = World::new();
    for (before, narrowing) in [
        ("/add-dir ~/notes", "/mode plan"),
        ("/add-dir ~/notes", "/permissions deny write"),
        ("/boundaries grant env:DEPLOY_TOKEN --for 10s", ""),
    ] {
        let terminal = world.terminal(ASSISTED, [background("sleep 600")]);
        terminal
            .enter(before)
            .enter("Go.")
            .shows("Done.")
            .enter("/vouch ls")
            .enter("/jobs")
            .shows("j1 [running]");
        let footer = || terminal.window().trim_end().lines().last().unwrap_or_default().to_owned();
        footer().has("1 job");
        terminal.enter(narrowing).shows("a grant that it started with has ended");
        eventually("the footer follows", || !footer().contains("1 job"));
    }
}

#[test]
fn a_person_watches_feeds_and_stops_a_job() {
    let world = World::new();
    let terminal =
        world.terminal(&["--trust"], [background("while read line; do echo got-$line; done")]);
    terminal.enter("Go.").answer("as a job", "y").shows("Done.");
    assert!(terminal.keys("\x1a").shows("Not suspended").is_raw());
    terminal.enter("/jobs attach j1").enter("/jobs write hello there").shows("got-hello there");
    terminal.enter("/jobs write j7 astray").shows("Name a job by its id");
    terminal.keys("\x15").enter("/jobs detach");
    eventually("it is detached", || terminal.count("got-hello") == 0);
    terminal.enter("/jobs refresh").shows("got-hello there");
    terminal.enter("/jobs stop j1").enter("/jobs").shows("j1 [Stopped");
    world
        .vouchsafe(&["activity"])
        .exits(0)
        .stdout
        .has("job write j1 hello there")
        .has("keystroke /jobs");
}

#[test]
fn a_directory_handed_to_a_job_keeps_its_masks_after_its_command_has_ended() {
    let world = World::new();
    let common = "import os, socket, time\naddress = os.environ['TMPDIR'] + '/socket'\n";
    let receive = "server = socket.create_server(address, family=socket.AF_UNIX)
print('listening', flush=True)
directory = socket.recv_fds(server.accept()[0], 1, 1)[1][0]
input()
for name in ['README.md'] + ['.env'] * 20:
    try: print(os.read(os.open(name, os.O_RDONLY, dir_fd=directory), 99))
    except OSError: time.sleep(.05)";
    let send = "client = socket.socket(socket.AF_UNIX)
while client.connect_ex(address): time.sleep(.05)
socket.send_fds(client, [b'x'], [os.open('.', os.O_RDONLY)])";
    world.write("receive.py", [common, receive].concat());
    world.write("send.py", [common, send].concat());
    let script = [
        background("python3 receive.py >seen"),
        bash("python3 send.py"),
        job(json!({"id": "j1", "input": "go", "wait_s": 60})),
    ];
    world.turn(ASSISTED, script.clone()).exits(0);
    world.read("seen").has("A project.").lacks(DOTENV_SECRET);
    world.turn(&[ASSISTED, &["--grant", "read:.env"]].concat(), script).exits(0);
    world.read("seen").has(DOTENV_SECRET);
}
