//! `vouchsafe run`.

use rustix::process::Signal;

use crate::harness::*;

fn run(world: &World, flags: &[&str], script: &str) -> Output {
    world.vouchsafe(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
}

#[test]
fn the_program_keeps_its_streams_and_status_and_is_journalled() {
    as_each_user(|world| {
        let mut command = world.command(&world.program);
        command.args(["run", "--", "sh", "-c", "tee made; echo oops >&2; exit 7"]);
        let output = Process::start_with_input(&mut command, "piped").finish();
        output.exits(7).stderr.has("oops");
        assert_eq!([output.stdout, world.read("made")], ["piped", "piped"]);
        world.vouchsafe(&["activity"]).exits(0).stdout.has("failed    run sh -c 'tee made");
        world.vouchsafe(&["audit", "verify"]).exits(0);
    });
}

#[test]
fn the_program_is_confined_until_it_is_granted_more() {
    as_each_user(|world| {
        let script = "echo $DEPLOY_TOKEN; cat .env ~/notes/diary.txt";
        let confined = run(&world, &[], script);
        confined.exits(1).stderr.has("--grant read:.env");
        let grants = ["--grant=read:.env", "--grant=read:~/notes", "--grant=env:DEPLOY_TOKEN"];
        let granted = run(&world, &grants, script);
        for secret in [HOME_SECRET, DOTENV_SECRET, ENV_SECRET] {
            confined.stdout.lacks(secret);
            granted.exits(0).stdout.has(secret);
        }
    });
}

#[test]
fn failures_to_start_have_the_shells_codes_and_its_own_is_125() {
    let world = World::new();
    world.vouchsafe(&["run", "--", "no-such-program"]).exits(127).stderr.has("no-such-program");
    world.vouchsafe(&["run", "--", "./README.md"]).exits(126);
    run(&world, &["--add-dir", "../missing"], "true").exits(125).stderr.has("not a directory");
    run(&world, &["--no-such-flag"], "true").exits(125).stderr.has("--no-such-flag");
    run(&world, &[], "kill -TERM $$").exits(143);
}

#[test]
fn a_signal_is_passed_on() {
    let world = World::new();
    let script = "trap 'exit 9' INT; touch started; sleep 300 & wait";
    let program = Process::start(world.command(&world.program).args(["run", "sh", "-c", script]));
    eventually("the program starts", || world.has("started"));
    program.signal(Signal::INT);
    program.finish().exits(9);
}

#[test]
fn neither_a_hangup_under_nohup_nor_a_suspend_stops_it() {
    let world = World::new();
    let script = "trap 'exit 9' TERM; touch started; sleep 300 & wait";
    let mut nohup = world.command("nohup");
    nohup.arg(&world.program).args(["run", "sh", "-c", script]);
    // The kernel drops a suspend that is sent to an orphaned group.
    let program = Process::start(std::os::unix::process::CommandExt::process_group(&mut nohup, 0));
    eventually("the program starts", || world.has("started"));
    [Signal::HUP, Signal::TSTP].into_iter().for_each(|signal| program.signal(signal));
    program.signal(Signal::TERM);
    program.finish().exits(9);
}

#[test]
fn a_run_is_not_a_conversation_to_continue() {
    let world = World::new();
    world.turn(&[], [say("Remember me.")]).exits(0);
    run(&world, &[], "true").exits(0);
    world.turn(&["--continue"], []).exits(0);
    world.model.requests()[1].body.has("Remember me.");
}

fn on_terminal(world: &World, tier: &[&str], script: &str) -> Terminal {
    world.on_terminal(
        world.command(&world.program).arg("run").args(tier).args(["--", "bash", "-c", script]),
        100,
        30,
    )
}

#[test]
fn a_closing_line_sums_up_changes_and_refusals() {
    let world = World::new();
    let ran = run(&world, &[], "touch a b; git config core.pager evil; exit 3");
    ran.exits(3)
        .stderr
        .lines()
        .last()
        .unwrap()
        .has("exit 3, 2 files changed, 0 hosts reached, 1 refusal");
}

#[test]
fn an_interactive_program_gets_a_private_controlling_terminal() {
    as_each_user(|world| {
        let script = "stty size; read -s word </dev/tty; echo got-$word; stty raw -echo
            until [ \"$(stty size)\" = '40 120' ]; do sleep .05; done; stty sane; echo resized; sleep 600";
        for tier in TIERS {
            let mut terminal = on_terminal(&world, tier, script);
            terminal.shows("30 100").enter("phrase").shows("got-phrase").resize(120, 40);
            terminal.shows("resized").keys("\x03");
            assert_eq!(terminal.ends().code(), Some(130));
            assert!(!terminal.shows("exit 130").is_raw());
        }
    });
}

#[test]
fn it_leads_the_group_in_the_foreground_and_is_not_suspended() {
    let world = World::new();
    let script = "exec timeout 600 sh -c 'echo ready; read word; echo got-$word'";
    for tier in TIERS {
        let mut terminal = on_terminal(&world, tier, script);
        terminal.shows("ready").keys("\x1a").enter("phrase").shows("got-phrase");
        assert_eq!(terminal.ends().code(), Some(0));
    }
}

#[test]
fn a_pager_that_reads_a_pipe_still_gets_keys() {
    let world = World::new();
    let pager = "exec 3</dev/tty; stty -icanon <&3; cat; read -n1 key <&3; echo got-$key";
    let mut shell = world.command("bash");
    shell.args(["-c", r#"echo page | "$0" run -- bash -c "$1"; sleep 600"#]);
    let terminal = world.on_terminal(shell.arg(&world.program).arg(pager), 100, 30);
    assert!(!terminal.shows("page").keys("q").shows("got-q").shows("exit 0").is_raw());
}

#[test]
fn a_new_host_prompts_on_the_terminal_and_the_program_cannot_read_the_answer() {
    let mut world = World::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    world.env.insert("http_proxy", format!("http://{address}"));
    std::thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let _ = std::io::Read::read(&mut stream, &mut [0; 4096]);
            let _ = std::io::Write::write_all(&mut stream, b"HTTP/1.0 200 OK\r\n\r\nserved");
        }
    });
    let get = "python3 -c 'import urllib.request as r; print(r.urlopen(\"http://packages.test/\").read())' 2>/dev/null";
    for (key, shown) in [("n", "0 hosts reached, 1 refusal"), ("y", "1 host reached, 0 refusals")] {
        let terminal =
            on_terminal(&world, &[], &format!("{get}; echo asked; read line; echo \"[$line]\""));
        terminal.shows("let it connect to packages.test:80?").keys(key).paste(key);
        // The question arms only after a pause in typing.
        eventually("it is answered", || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            let answered = terminal.count("n no: no") + terminal.count("n no: yes") > 0;
            terminal.keys(if answered { "" } else { key });
            answered
        });
        terminal.shows("asked").enter("mine").shows("[mine]").shows(shown);
        assert_eq!(terminal.count("served"), usize::from(key == "y"));
    }
}
