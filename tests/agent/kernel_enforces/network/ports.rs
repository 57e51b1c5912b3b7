//! Granted ports, for clients that know no proxy.

use super::*;

fn query(port: u16) -> String {
    format!(r"exec 3<>/dev/tcp/localhost/{port}; printf 'select\r\n\r\n' >&3; head -1 <&3")
}

#[test]
fn a_database_on_localhost_is_reached_only_once_granted() {
    as_each_user(|world| {
        let (database, other) = (Server::start(), Server::start());
        let scope = format!("net:{}", database.host());
        for tier in TIERS {
            let flags = [FULL_ACCESS, tier].concat();
            let script = [database.port, database.port, other.port].map(|port| bash(&query(port)));
            world.turn(&flags, script.clone()).results[0].lacks("select");
            let results = world.turn(&granted(&flags, &scope), script).results;
            assert!(results[..2].iter().all(|it| it.starts_with("select")), "{results:?}");
            results[2].lacks("select");
        }
        assert_eq!(other.heard(), "");
    });
}

#[test]
fn a_sandboxed_server_is_reached_from_outside_only_once_granted() {
    let world = World::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = format!(
        "import socket
try: server = socket.create_server(('127.0.0.1', {port}))
finally: open('tried', 'w').close()
server.accept()[0].sendall(b'from inside')"
    );
    let start = |flags: &[&str]| {
        world.sh("rm -f tried");
        let mut run = world.command(&world.program);
        let running =
            Process::start(run.arg("run").args(flags).args(["--", "python3", "-c", &server]));
        eventually("it has tried to listen", || world.has("tried"));
        running
    };
    let ungranted = start(&[]);
    let free_outside = TcpListener::bind(("127.0.0.1", port)).is_ok();
    ungranted.signal(rustix::process::Signal::TERM);
    drop(ungranted.finish());
    assert_eq!(free_outside, world.had_the_full_tier());

    let running = start(&["--grant", &format!("listen:{port}")]);
    assert_eq!(read_all(TcpStream::connect(("127.0.0.1", port)).unwrap()), "from inside");
    running.finish().exits(0);
}

#[test]
fn a_port_that_is_taken_is_reported() {
    let (world, taken) = (World::new(), Server::start());
    let serve = format!("import socket; socket.create_server(('127.0.0.1', {}))", taken.port);
    let scope = format!("listen:{}", taken.port);
    let run = world.vouchsafe(&["run", "--grant", &scope, "--", "python3", "-c", &serve]);
    run.stderr.has("Address already in use");
}

#[test]
fn a_job_and_a_command_share_a_granted_port_which_outlasts_the_job() {
    let (world, database) = (World::new(), Server::start());
    let (scope, query) = (format!("net:{}", database.host()), query(database.port));
    let script = [
        background(&format!("{query}; touch first; read; {query}; touch second; exec sleep 600")),
        bash(&format!("until [ -e first ]; do sleep .05; done; {query}")),
        call("job", json!({"id": "j1", "input": "again"})),
        bash("until [ -e second ]; do sleep .05; done"),
        call("job", json!({"id": "j1", "action": "stop"})),
        bash(&query),
    ];
    for tier in TIERS {
        world.sh("rm -f first second");
        let flags = [ASSISTED, tier].concat();
        let results = world.turn(&granted(&flags, &scope), script.clone()).results;
        results[1].has("select");
        results[5].has("select");
        assert_eq!(results.concat().lacks("Cannot forward").matches("select").count(), 4);
    }
}

#[test]
fn a_new_deny_rule_stops_a_job_whose_port_cannot_be_taken_back() {
    let (world, database) = (World::new(), Server::start());
    let scope = format!("net:{}", database.host());
    let flags = [ASSISTED, TIERS[1]].concat();
    let terminal = world.terminal(&granted(&flags, &scope), [background("sleep 600")]);
    terminal.enter("Go.").shows("Done.").enter("/permissions deny extension");
    terminal.enter("/jobs").shows("j1 [running]");
    terminal.enter("/permissions deny net").shows("a new rule restricts it");
}
