//! Heads on their way to each kind of witness, and a policy that requires one.

use std::fs;
use std::net::{TcpListener, UdpSocket};

use vouchsafe_journal::Writer;

use super::witness::{configure, latest, testimony, watched};
use crate::harness::*;

#[test]
fn a_real_rsyslog_keeps_heads_that_verify() {
    as_each_user(|world| {
        let (place, ports) = (world.home.join("syslog"), ["udp", "tcp"]);
        let (socket, log) = (place.join("socket"), place.join("messages"));
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let rules = format!(
            r#"global(workDirectory={place:?})
            module(load="imudp") input(type="imudp" address="127.0.0.1" port="{udp}")
            module(load="imtcp") input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName={:?})
            module(load="imuxsock" SysSock.Use="off") input(type="imuxsock" Socket={socket:?})
            template(name="line" type="string" string="%inputname% %programname% %timereported% %msg%\n")
            action(type="omfile" file={log:?} template="line")
            "#,
            place.join("port"),
        );
        let rules = world.write(place.join("rsyslog.conf"), rules);
        let mut daemon = world.command("/usr/sbin/rsyslogd");
        let _daemon = Process::start(daemon.args(["-n", "-iNONE", "-f"]).arg(rules));
        let port = || fs::read_to_string(place.join("port")).unwrap_or_default();
        eventually("rsyslogd listens", || socket.exists() && !port().is_empty());
        let remote = ports.iter().zip([udp.to_string(), port()]);
        let remote = remote.map(|(way, port)| (*way, format!("{way}://127.0.0.1:{port}")));
        for (input, address) in [("uxsock", socket.display().to_string())].into_iter().chain(remote)
        {
            configure(&world, &format!("[witness]\nsyslog = {address:?}\n"));
            world.vouchsafe(&["run", "--", "echo", "one\n<0>forged: line"]).exits(0);
            world.vouchsafe(&["audit", "flush"]).exits(0);
            let head = world.read(world.state.join(format!("heads/{}.json", latest(&world))));
            // The copy has a time, and so another signature.
            let (head, _) = head.split_once(r#","sig""#).unwrap();
            eventually("the head is logged", || {
                let text = fs::read_to_string(&log).unwrap_or_default();
                let from = format!("im{input} vouchsafe ");
                text.lines().any(|it| it.starts_with(&from) && it.contains(head))
            });
        }
        world.read(&log).lacks("forged");
        let found = testimony(&world, &log, &["--all"], 0);
        assert_fields(&found, json!({"ignored": 0, "unwitnessed": []}));
        fs::remove_dir_all(world.session()).unwrap();
        assert_eq!(testimony(&world, &log, &["--all"], 4)["findings"][0]["problem"], "deleted");
    });
}

#[test]
fn nothing_is_sent_or_kept_by_default_or_on_a_projects_word() {
    let world = World::new();
    let heads = watched(&world);
    let settings = world.state.join("config.toml");
    world.write(".vouchsafe/config.toml", world.read(&settings));
    fs::remove_file(settings).unwrap();
    world.turn(ASSISTED, []).exits(0);
    world.vouchsafe(&["audit", "flush"]).exits(0).stdout.has("Nothing is sent anywhere");
    assert!(!world.state.join("outbox").exists());
    assert_eq!(fs::read_dir(heads).unwrap().count(), 1);
}

#[test]
fn heads_are_sent_while_a_program_is_still_running() {
    let world = World::new();
    let log = world.root.join("log");
    let settings =
        format!("[witness]\ninterval_seconds = 1\ncommand = ['/bin/tee', '-a', {log:?}]");
    configure(&world, &settings);
    let wait = "until [ -e stop ]; do sleep 0.05; done";
    let run = Process::start(world.command(&world.program).args(["run", "--", "sh", "-c", wait]));
    eventually("a head arrives", || fs::read_to_string(&log).is_ok_and(|it| it.ends_with('\n')));
    // With no turn ending and nothing closing, only the interval can send this one.
    let store = vouchsafe_journal::Store::new(world.state.clone());
    Writer::create(&store, "meanwhile", &json!({})).unwrap().commit().unwrap();
    eventually("the next arrives", || world.read(&log).contains("meanwhile"));
    world.write("stop", "");
    run.finish().exits(0);
    assert_eq!(testimony(&world, &log, &[], 0)["witnessed"][0]["whole"], true);
}

#[test]
fn a_turns_head_is_sent_as_it_ends_and_the_interface_shows_the_health() {
    let world = World::new();
    let heads = world.root.join("heads");
    fs::create_dir(&heads).unwrap();
    configure(&world, &format!("[witness]\ndirectory = {heads:?}\ninterval_seconds = 3600"));
    let mut terminal = world.terminal(&["--trust"], [say("All finished.")]);
    terminal.enter("hello").shows("All finished.").idles();
    let whole = || testimony(&world, &heads, &[], 0)["witnessed"][0]["whole"] == true;
    eventually("the turn is witnessed", whole);
    terminal
        .enter("/telemetry")
        .shows("Last success")
        .shows(&format!("directory {}", heads.display()));
    terminal.quit();
}

#[test]
fn a_witness_that_hangs_holds_up_no_work_and_is_sent_to_later() {
    let world = World::new();
    let (log, open) = (world.root.join("log"), world.root.join("open"));
    let script = format!("test -e {open:?} || sleep 600; env >>{log:?}; cat >>{log:?}");
    configure(&world, &format!("[witness]\ncommand = ['/bin/sh', '-c', '{script}']"));
    world.turn(&[], []).exits(0).stderr.has("no answer in time");
    world.write(open, "");
    let health = world.vouchsafe(&["audit", "flush", "--json"]).exits(0).json();
    assert_eq!(health["destinations"][0]["lastError"]["message"], "no answer in time");
    assert_eq!(testimony(&world, &log, &[], 0)["witnessed"][0]["whole"], true);
    world.read(&log).has("HOME=").lacks(KEY).lacks(ENV_SECRET);
}

#[test]
fn a_required_witness_stops_new_work_once_its_grace_is_over() {
    let world = World::new();
    let require = |grace: &str| {
        world.write(world.state.join("policy.toml"), format!("require_witness = {grace:?}"))
    };
    require("72h");
    world.turn(&[], []).exits(1).stderr.has("no witness is configured").has("[witness]");
    let heads = world.root.join("unmounted");
    configure(&world, &format!("[witness]\ndirectory = {heads:?}"));
    world.turn(&[], []).exits(0).stderr.has("cannot send to directory");
    let health = world.vouchsafe(&["audit", "flush", "--json"]).exits(4).json();
    assert_eq!(health["destinations"][0]["backlog"]["sessions"], 1);

    require("0s");
    // A longer grace in another layer lifts nothing.
    world.write("../longer.toml", "require_witness = '30d'");
    let refused = world.turn(&["--policy", "../longer.toml"], []);
    refused.exits(1).stderr.has("\"0s\"").has("not found").has("audit flush");
    world.turn(&["--continue"], []).exits(1);
    world.vouchsafe(&["run", "--", "touch", "ran"]).exits(125);
    assert!(!world.has("ran"));
    assert_eq!(world.model.requests().len(), 1);

    require("1s");
    fs::create_dir(&heads).unwrap();
    world.turn(&[], []).exits(0);
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    require("soon");
    world.turn(&[], []).exits(2).stderr.has("policy.toml:1").has("72h");
}

#[test]
fn an_open_session_takes_no_prompt_while_its_witness_is_overdue() {
    let world = World::new();
    world.write(world.state.join("policy.toml"), "require_witness = '0s'");
    let heads = world.root.join("unmounted");
    configure(&world, &format!("[witness]\ndirectory = {heads:?}"));
    let mut terminal = world.terminal(&["--trust"], [say("Back at work.")]);
    terminal.enter("hello").shows("require_witness");
    assert!(world.model.requests().is_empty());
    fs::create_dir(&heads).unwrap();
    terminal.idles().enter("hello again").shows("Back at work.").idles();
    terminal.quit();
}

#[test]
fn the_agent_cannot_change_a_witness() {
    let world = World::new();
    let heads = watched(&world);
    let (kept, beside) = (heads.join("README"), world.root.join("beside"));
    let grant = format!("write:{}", heads.display());
    let script = [
        write(beside.to_str().unwrap(), "changed"),
        write(heads.join("new").to_str().unwrap(), "changed"),
        bash(&format!("echo changed > {kept:?}; rm -f {kept:?}")),
    ];
    let _ = world.turn(&[FULL_ACCESS, &["--grant", &grant]].concat(), script);
    assert_eq!([world.read(beside), world.read(kept)], ["changed", "Not a head.\n"]);
    assert!(!heads.join("new").exists());

    let script = world.write("send.sh", "cat");
    configure(&world, &format!("[witness]\ncommand = ['/bin/sh', {script:?}]"));
    world.turn(&[], []).exits(2).stderr.has("is in the workspace");
}

#[test]
fn bad_settings_and_closed_ports_are_named() {
    let world = World::new();
    for (settings, advice) in [
        ("[witness]\nsyslog = 'logs'", "udp://HOST"),
        ("[witness]\ndirectory = 'heads'", "absolute path"),
        ("[witness]\ncommand = []", "program's absolute path"),
        ("[telemetry]\nendpoint = 'grpc://127.0.0.1'", "http://"),
        ("[telemetry]\nendpoint = 'http://me:made-up@127.0.0.1'", "headers_env"),
    ] {
        configure(&world, settings);
        world.vouchsafe(&["audit", "flush"]).exits(2).stderr.has(advice).lacks("made-up");
    }
    world.vouchsafe(&["run", "--", "true"]).exits(0).stderr.has("nothing is sent");
    // Our own ports: one is connected elsewhere, and the other is that connection's near end.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tcp = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.connect(udp.local_addr().unwrap()).unwrap();
    for (way, address) in [("tcp", tcp.local_addr()), ("udp", udp.local_addr())] {
        configure(&world, &format!("[witness]\nsyslog = '{way}://{}'", address.unwrap()));
        world.vouchsafe(&["audit", "flush"]).exits(4).stdout.has("refused").has("in 1 session");
    }
}
