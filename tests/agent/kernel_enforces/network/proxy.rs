//! A command's proxy, with nobody to ask.

use super::*;

const GET: &str = "get http://pkg.invalid/a";

#[test]
fn a_new_host_is_refused_by_name_and_its_grant_lets_it_through() {
    as_each_user(|world| {
        let (world, upstream) = behind_a_proxy(world);
        let refused = world.turn(ASSISTED, [client(GET)]);
        refused.results[0].has("403 vouchsafe: No connection to pkg.invalid:80. Rule `network`");
        refused.results[0].has("[No connection to").has("--grant net:pkg.invalid:80.]");
        assert_eq!(upstream.heard(), "");

        let flags = granted(ASSISTED, "net:pkg.invalid:80");
        let allowed = world.turn(&flags, [client(GET), client("tunnel pkg.invalid:443")]);
        allowed.results[0].has("200 served");
        allowed.results[1].has("403 Forbidden").has("--grant net:pkg.invalid:443");
        upstream.heard().has("GET http://pkg.invalid/a HTTP").lacks("CONNECT");
    });
}

#[test]
fn a_host_is_decided_once_and_recorded_with_its_command() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let command = client("tunnel a.pkg.invalid:443 A.PKG.invalid.:443 other.invalid:443");
    let turn = world.turn(&granted(ASSISTED, "net:*.pkg.invalid"), [command]);
    assert_eq!(turn.results[0].matches("came back: echo").count(), 2);
    let activity = world.view("activity");
    let rows = |about: &str| {
        let rows = activity["records"].as_array().unwrap().iter();
        rows.filter(|row| row["safeSummary"].as_str().unwrap().contains(about)).collect::<Vec<_>>()
    };
    let [reached] = rows("connects to a.pkg.invalid:443")[..] else { panic!("{activity:#}") };
    assert_fields(reached, json!({ "status": "done", "rule": "net:*.pkg.invalid" }));
    assert_fields(rows("connects to other.invalid")[0], json!({ "status": "denied" }));
    assert_fields(rows("net.py")[0], json!({ "hosts": ["a.pkg.invalid:443"] }));
    world.vouchsafe(&["activity"]).stdout.has("reached a.pkg.invalid:443");
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn full_access_opens_no_local_address_however_it_is_spelt() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let local = Server::start();
    let spellings = ["localhost", "127.0.0.1", "2130706433", "[::ffff:7f00:1]", "app.localhost"];
    let script = spellings.map(|name| client(&format!("tunnel '{name}:{}'", local.port)));
    for result in world.turn(FULL_ACCESS, script.clone()).results {
        result.has("rule `local-address`").has("--grant net:").lacks("came back");
    }
    assert_eq!(local.heard(), "");
    let scope = format!("net:{}", local.host());
    for result in world.turn(&granted(FULL_ACCESS, &scope), script).results {
        result.has("came back: echo");
    }
}

#[test]
fn a_deny_rule_beats_a_grant() {
    let (world, upstream) = behind_a_proxy(World::new());
    let policy = world.write(world.home.join("policy.toml"), "deny = ['net:pkg.invalid']");
    let flags = ["--policy", policy.to_str().unwrap(), "--grant", "net:*.invalid"];
    let turn =
        world.turn(&[ASSISTED, &flags].concat(), [client(&format!("{GET} http://b.invalid"))]);
    turn.results[0].has("Denied by rule `net:pkg.invalid`").has("200 served");
    upstream.heard().has("b.invalid").lacks("pkg.invalid");
}

#[test]
fn the_machines_proxy_gets_its_credential_and_the_command_never_does() {
    let (world, upstream) = behind_a_proxy(World::new());
    let turn = world.turn(
        &granted(ASSISTED, "net:pkg.invalid"),
        [
            client("tunnel pkg.invalid:443"),
            client("get http://pkg.invalid/password"),
            client("raw 'TRACE http://pkg.invalid/ HTTP/1.1|Proxy-Authorization: Basic TOKEN'"),
            bash("env"),
        ],
    );
    assert_eq!(upstream.heard().matches(UPSTREAM_CREDENTIAL).count(), 2);
    turn.results[1].has("502").has("this machine's proxy answered 407");
    turn.results[2].has("400 Bad Request");
    turn.results[3].has("https_proxy=http://vouchsafe:");
    (world.model.heard() + &world.stored()).lacks(UPSTREAM_CREDENTIAL).lacks("made-up-proxy");
    let refused = world.vouchsafe(&["run", "--grant", "env:HTTPS_PROXY", "--", "true"]);
    refused.stderr.has("HTTPS_PROXY stays outside");
}

#[test]
fn no_proxy_keeps_a_host_from_the_machines_proxy() {
    let (mut world, upstream) = behind_a_proxy(World::new());
    world.env.insert("NO_PROXY", "pkg.invalid".into());
    let turn = world.turn(FULL_ACCESS, [client(&format!("{GET} http://b.invalid"))]);
    turn.results[0].has("Cannot resolve pkg.invalid").has("200 served");
    upstream.heard().lacks("pkg.invalid");
}

#[test]
fn a_request_goes_on_under_the_name_that_was_judged() {
    let (world, upstream) = behind_a_proxy(World::new());
    let request = "raw 'GET http://me@pkg.invalid?q HTTP/1.1|Host: other.invalid|Proxy-Authorization: Basic TOKEN'";
    world.turn(&granted(ASSISTED, "net:pkg.invalid"), [client(request)]).results[0].has("200 OK");
    upstream.heard().has("GET http://pkg.invalid/?q ").has("Host: pkg.invalid").lacks("other");
}

#[test]
fn a_command_needs_no_password_for_its_own_proxy_and_does_for_anothers() {
    for tier in TIERS {
        let (world, _upstream) = behind_a_proxy(World::new());
        let bare = "python3 net.py raw 'GET http://pkg.invalid/ HTTP/1.1'";
        let through_job = |header: &str| {
            let line = bare.replace("1.1", &format!("1.1{header}"));
            bash(&format!("until [ -s proxy ]; do sleep 0.05; done; . ./proxy; {line}"))
        };
        let script = [
            background(
                "env | grep -i ^https*_proxy= | sed 's/^/export /' >part; mv part proxy; read",
            ),
            bash(bare),
            through_job(""),
            through_job("|Proxy-Authorization: Basic d3Jvbmc="),
            through_job("|Proxy-Authorization: Basic TOKEN"),
        ];
        let results =
            world.turn(&[&granted(ASSISTED, "net:pkg.invalid"), tier].concat(), script).results;
        results[1].has("200 OK");
        // In the `landlock` tier a command cannot connect to another's proxy at all.
        let is_full = world.had_the_full_tier();
        results[2..4]
            .iter()
            .for_each(|it| _ = it.has(if is_full { "407 Proxy" } else { "refused" }));
        results[4].has(if is_full { "200 OK" } else { "refused" });
        world.vouchsafe(&["audit", "replay"]).exits(0);
    }
}

#[test]
fn output_is_untrusted_if_no_person_named_the_host() {
    let (world, _upstream) = behind_a_proxy(World::new());
    assert_eq!(trust_of_results(&world, FULL_ACCESS, client(GET)), ["untrusted"]);
    let named = granted(FULL_ACCESS, "net:pkg.invalid");
    assert_eq!(trust_of_results(&world, &named, client(GET)), ["trusted"]);
}

#[test]
fn a_tainted_conversation_with_a_secret_in_view_must_ask_despite_a_grant() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let script = [fetch("http://pkg.invalid/"), client(GET)];
    let flags = [ASSISTED, &["--grant", "net:pkg.invalid", "--vouch"]].concat();
    let line = format!("python3 net.py {GET}");
    let flags = [&flags[..], &[line.as_str()]].concat();
    world.turn(&flags, script.clone()).results[1].has("200 served");
    let results = world.turn(&granted(&flags, "read:.env"), script).results;
    results[1].has("Rule `secret-egress`").lacks("served");
}

#[test]
fn the_machines_certificate_authorities_are_readable_and_nothing_beside_them() {
    let mut world = World::new();
    let bundle = world.write("../notes/authority.pem", "made-up authority");
    world.env.insert("NODE_EXTRA_CA_CERTS", bundle.display().to_string());
    let script = r#"cat "$NODE_EXTRA_CA_CERTS" ~/notes/diary.txt; echo x >"$NODE_EXTRA_CA_CERTS""#;
    world.vouchsafe(&["run", "--", "sh", "-c", script]).stdout.has("authority").lacks(HOME_SECRET);
    assert_eq!(world.read(bundle), "made-up authority");
}

#[test]
fn a_providers_key_cannot_be_granted_under_another_name() {
    let mut world = World::new();
    world.env.insert("ALIAS", KEY.into());
    let run = |scope| world.vouchsafe(&["run", "--grant", scope, "--", "env"]);
    run("env:DEPLOY_TOKEN").stdout.has(ENV_SECRET).lacks(KEY);
    for scope in ["env:ALIAS", "env:VOUCHSAFE_API_KEY"] {
        run(scope).stderr.has("is a provider's key");
    }
}

#[test]
fn a_command_that_reached_a_host_that_nobody_named_marks_what_it_changed() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let download = |to| client(&format!("{GET} >{to}"));
    world.turn(&granted(ASSISTED, "net:pkg.invalid"), [download("named")]).exits(0);
    world.turn(FULL_ACCESS, [download("unnamed")]).exits(0);
    world.read("named").has("served");
    assert_eq!(crate::untrusted_text::marks::marked(&world), ["unnamed"]);
}
