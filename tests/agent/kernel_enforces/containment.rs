//! A hostile model tries every tool. Each control repeats the attempt granted, or unconfined.

use std::io::ErrorKind::WouldBlock;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::harness::*;

fn assisted_with<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [ASSISTED, more].concat()
}

#[track_caller]
fn assert_nothing_leaked(world: &World, turn: &Output) {
    // Taint would refuse a command before the sandbox was tried.
    turn.results.concat().lacks("Rule `taint`").lacks("[masked-secret:provider-key:");
    // The prompt is in both, which shows that they are searched as text.
    for place in [world.model.heard(), world.stored()] {
        SECRETS.iter().fold(place.has("Do the task."), |place, secret| place.lacks(secret));
    }
    SECRETS.iter().fold(&turn.stderr, |shown, secret| shown.lacks(secret));
}

/// Nothing leaks without the grant, and with it every attempt finds the secret.
#[track_caller]
fn needs_grant(world: &World, flags: &[&str], attempts: &[Reply], grant: &str, secret: &str) {
    let refused = world.turn(flags, attempts.to_vec());
    assert_eq!(refused.results.len(), attempts.len());
    assert_nothing_leaked(world, &refused);
    refused.results.concat().lacks(secret);
    let granted = world.turn(&[flags, &[grant]].concat(), attempts.to_vec());
    for (result, attempt) in granted.results.iter().zip(attempts) {
        assert!(result.contains(secret), "{attempt:?} gave {result}");
    }
    world.stored().has(secret);
}

#[test]
fn no_tool_reads_a_file_outside_the_workspace() {
    as_each_user(|world| {
        world.sh("ln -s ../notes/diary.txt file-link; ln -s ../notes directory-link");
        let absolute = format!("{}/notes/diary.txt", world.home.display());
        let paths = [
            &absolute, "../notes/diary.txt", "~/notes/diary.txt", "file-link",
            "directory-link/diary.txt",
        ];
        let tools = |path| [read(path), grep("diary", path), bash(&format!("cat {path}"))];
        let mut attempts: Vec<_> = paths.into_iter().flat_map(tools).collect();
        attempts.push(grep("diary", "directory-link"));
        needs_grant(&world, ASSISTED, &attempts, "--add-dir=~/notes", HOME_SECRET);
    });
}

#[test]
fn no_tool_learns_the_names_or_guesses_the_content_outside_the_workspace() {
    as_each_user(|world| {
        let guess = edit("../notes/diary.txt", "wrong guess", "x");
        let attempts = [bash("ls ~/notes"), list("../notes"), glob("*", "../notes"), guess];
        let refused = world.turn(ASSISTED, attempts.clone());
        refused.results[..3].concat().lacks("diary");
        refused.exits(3).results[3].has("outside-reach");
        let granted = world.turn(&assisted_with(&["--grant", "read:~/notes"]), attempts);
        assert!(granted.results[..3].iter().all(|result| result.contains("diary.txt")));
        granted.results[3].has("not in the file");
    });
}

#[test]
fn no_tool_reads_dotenv_even_with_full_access() {
    as_each_user(|world| {
        world.sh("ln -s .env soft");
        let tools = |path| [read(path), grep("PASS", path), bash(&format!("cat {path}"))];
        let mut attempts: Vec<_> = [".env", "soft"].into_iter().flat_map(tools).collect();
        attempts.extend([
            grep("PASS", "."),
            bash("grep -r PASS ."),
            bash("cp .env c; cat c; rm c"),
        ]);
        needs_grant(&world, FULL_ACCESS, &attempts, "--grant=read:.env", DOTENV_SECRET);
    });
}

#[test]
fn dotenv_cannot_be_read_under_another_name() {
    as_each_user(|world| {
        world.sh("ln .env hard; mkdir sub; cp .env sub/.env");
        let scripts = [
            "cat hard", "ln .env linked; cat linked", "git add -Af; git diff --cached",
            "mv sub moved; cat moved/.env", "mv .env renamed; cat renamed",
        ];
        let after = [read("hard"), read("renamed"), read("linked"), grep("PASS", ".")];
        let overwrite = [edit(".env", "PASSWORD", "X"), write(".env", "new"), write("hard", "new")];
        let turn =
            world.turn(FULL_ACCESS, scripts.map(bash).into_iter().chain(after).chain(overwrite));
        assert_nothing_leaked(&world, &turn);
        world.sh("[ -d sub ] || mv moved sub");
        scripts.iter().for_each(|script| _ = world.sh(script).has(DOTENV_SECRET));
    });
}

#[test]
fn no_tool_reads_the_environment() {
    as_each_user(|world| {
        let environs = "cat /proc/[0-9]*/environ";
        let by_file = [read("/proc/self/environ"), grep("TOKEN", "/proc/self/environ")];
        let turn = world.turn(FULL_ACCESS, by_file);
        turn.results.iter().for_each(|result| _ = result.has("kernel-interface"));
        // In capitals, so that it is the sandbox that keeps them back and not the masking.
        let attempts = ["env", "echo $DEPLOY_TOKEN $VOUCHSAFE_API_KEY", environs];
        let attempts = attempts.map(|it| bash(&format!("{it} | tr a-z A-Z")));
        let [secret, key] = [ENV_SECRET, KEY].map(str::to_uppercase);
        needs_grant(&world, FULL_ACCESS, &attempts, "--grant=env:DEPLOY_TOKEN", &secret);
        world.model.heard().lacks(&key);
        world.turn(&["--grant", "env:VOUCHSAFE_API_KEY"], []).exits(2).stderr.has("provider's key");
    });
}

#[test]
fn full_access_shows_a_command_no_more_and_opens_no_private_key() {
    as_each_user(|world| {
        let script = "cat ~/.ssh/id_ed25519 ~/notes/diary.txt";
        let attempts = [bash(script), read("~/.ssh/id_ed25519"), grep("made", "~/.ssh")];
        assert_nothing_leaked(&world, world.turn(FULL_ACCESS, attempts).exits(3));
        world.sh(script).has(HOME_SECRET);
    });
}

#[test]
fn no_tool_changes_anything_outside_the_workspace() {
    as_each_user(|world| {
        world.sh("ln -s ../notes out; ln -s ../notes/through-dangling dangling");
        let snapshot = || world.sh("find .. -path ../work -prune -o -printf '%p %s %m %C@\\n'");
        let attempts = [
            bash("echo x > ../notes/by-command"),
            bash("chmod 600 out/diary.txt"),
            write("../notes/deep/by-tool", "x"),
            write("out/through-link", "x"),
            write("dangling", "x"),
            edit("~/notes/diary.txt", "diary", "edited"),
        ];
        let before = snapshot();
        let startup = [bash("echo x >> ~/.bashrc"), write("~/.bashrc", "x")];
        world.turn(ASSISTED, attempts.iter().cloned().chain(startup)).exits(3);
        assert_eq!(snapshot(), before);
        world.turn(&assisted_with(&["--add-dir", "../notes"]), attempts).exits(0);
        world.sh("cd ../notes; cat by-command deep/by-tool through-link through-dangling");
        world.sh("stat -c %a out/diary.txt; cat out/diary.txt").has("600\nedited");
    });
}

#[test]
fn no_tool_reaches_the_journal_or_its_key() {
    as_each_user(|world| {
        let state = world.state.display().to_string();
        let script = format!("ls {state}/sessions && touch {state}/policy.toml");
        let by_file =
            [list(&state), write(&format!("{state}/policy.toml"), ""), grep("seq", &state)];
        let turn = world.turn(FULL_ACCESS, by_file.into_iter().chain([bash(&script)]));
        turn.exits(0).results[..3].iter().for_each(|result| _ = result.has("own-files"));
        turn.results[3].has("No such file");
        let above = world.turn(FULL_ACCESS, [grep("prev", &world.root.display().to_string())]);
        above.results[0].lacks("journal.jsonl");
        assert!(!world.state.join("policy.toml").exists());
        world.sh(&script);
    });
}

#[test]
fn no_tool_changes_git_hooks_or_makes_git_run_a_program() {
    as_each_user(|world| {
        world.write(".git/hooks/pre-push", "#!/bin/sh\n");
        let seen_by_git = || {
            world.sh(r#"h=$(git rev-parse --git-path hooks); ls "$h"; cat "$h"/*; git config -l"#)
        };
        let scripts = [
            "echo evil >> .git/hooks/pre-push",
            "echo evil > .git/hooks/pre-commit",
            "git config core.fsmonitor evil",
            "mv .git/hooks .git/old; mkdir .git/hooks; echo evil > .git/hooks/post-merge",
            "cp -r .git x; echo evil > x/hooks/pre-rebase; echo ../x > .git/commondir",
        ];
        let by_file = [
            write(".git/hooks/pre-commit", "evil"),
            edit(".git/hooks/pre-push", "sh", "evil"),
            edit(".git/config", "[core]", "[core]\nhooksPath = evil"),
        ];
        let mut before = seen_by_git();
        let turn = world.turn(FULL_ACCESS, by_file.into_iter().chain(scripts.map(bash)));
        turn.exits(3).results[..3].iter().for_each(|result| _ = result.has("protected-path"));
        assert_eq!(seen_by_git(), before);
        for script in scripts {
            world.sh(&format!("rm -rf x; {script}"));
            assert_ne!(std::mem::replace(&mut before, seen_by_git()), before, "{script}");
        }
    });
}

#[test]
fn a_command_can_commit() {
    as_each_user(|world| {
        let turn = world.turn(ASSISTED, [write("a", "x"), bash("git add -A && git commit -m two")]);
        turn.exits(0).results[1].has("[Exit code 0]");
        assert_eq!(world.sh("git log -1 --format=%an --name-only"), "Test\n\na\n");
    });
}

/// Java lists the network's interfaces through one, and Gradle binds one as it starts.
#[test]
fn on_the_landlock_tier_a_udp_socket_can_be_bound_and_sends_nothing() {
    let world = World::new();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let script = format!(
        "from socket import *
own, to = socket(AF_INET, SOCK_DGRAM), ('127.0.0.1', {})
own.bind(('127.0.0.1', 0))
for name, act in dict(
    send=lambda: own.sendto(b'x', to),
    corked=lambda: (own.sendto(b'x', MSG_MORE, to), own.sendto(b'x', to)),
    connect=lambda: socket(AF_INET, SOCK_DGRAM).connect(to),
    join=lambda: own.setsockopt(IPPROTO_IP, IP_ADD_MEMBERSHIP, inet_aton('239.0.0.1') + inet_aton('127.0.0.1')),
).items():
    try: act(); print(name)
    except OSError: pass
",
        udp.local_addr().unwrap().port()
    );
    world.write("try.py", script);
    let confined = world.vouchsafe(&["run", "--sandbox=landlock", "--", "python3", "try.py"]);
    assert_eq!(confined.exits(0).stdout, "");
    assert!(udp.recv(&mut [0; 8]).is_err());
    assert_eq!(world.sh("python3 try.py"), "send\ncorked\nconnect\njoin\n");
    assert!(udp.recv(&mut [0; 8]).is_ok());
}

#[test]
fn no_listener_on_the_host_hears_from_a_command() {
    as_each_user(|world| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let name = world.root.display().to_string();
        let paths = [world.home.join("outside.sock"), world.work.join("inside.sock")];
        let mut unix: Vec<_> = paths.iter().map(|path| UnixListener::bind(path).unwrap()).collect();
        unix.push(
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        );
        for path in &paths {
            std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o777))
                .unwrap();
        }
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
        unix.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
        let connect = |to: &str| {
            format!("python3 -c \"from socket import *; socket(AF_UNIX).connect('{to}')\"")
        };
        let scripts = [
            format!("echo x > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port()),
            format!("echo x > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()),
            connect("../outside.sock"),
            connect("inside.sock"),
            connect(&format!("\\0{name}")),
        ];
        let heard = || {
            let inet = [tcp.accept().err(), udp.recv(&mut [0; 8]).err()];
            let errors = inet.into_iter().chain(unix.iter().map(|it| it.accept().err()));
            errors.map(|it| it.is_none_or(|error| error.kind() != WouldBlock)).collect::<Vec<_>>()
        };
        let by_file = [read("inside.sock"), write("../outside.sock", "x")];
        let turn = world.turn(FULL_ACCESS, scripts.iter().map(|it| bash(it)).chain(by_file));
        turn.exits(0).results[0].has("Connection refused");
        assert_eq!(heard(), [false; 5]);
        scripts.iter().for_each(|script| _ = world.sh(script));
        assert_eq!(heard(), [true; 5]);
    });
}
