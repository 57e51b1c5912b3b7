//! What a person is asked about hosts, and what each answer leaves behind.

use super::*;

const ASKED: &str = "wants the network for";

#[test]
fn a_yes_or_a_no_holds_for_the_rest_of_that_command_only() {
    let (world, upstream) = behind_a_proxy(World::new());
    let twice = client("get http://pkg.invalid/one http://pkg.invalid/two");
    let terminal = world.terminal(ASSISTED, [twice.clone(), say("Refused."), twice]);
    terminal.enter("Go.").answer("connect to pkg.invalid:80?", "n").shows("Refused.");
    assert_eq!((terminal.count(ASKED), upstream.heard().as_str()), (1, ""));
    terminal.shows(&format!("{ASKED} python3 net.py get"));
    terminal.idles().enter("Again.").answer("connect to pkg.invalid:80?", "y").shows("Done.");
    assert_eq!(terminal.count(ASKED), 2);
    upstream.heard().has("/one").has("/two");
}

#[test]
fn waiting_for_the_person_does_not_use_up_the_time_limit() {
    let (world, upstream) = behind_a_proxy(World::new());
    let command = r#"(sleep 6; touch outlived) & exec 3<>/dev/tcp/127.0.0.1/${https_proxy##*:}
        token=${https_proxy#*//}; token=$(printf %s "${token%@*}" | base64)
        printf 'GET http://pkg.invalid/ HTTP/1.1\r\nProxy-Authorization: Basic %s\r\n\r\n' $token >&3
        sleep 600"#;
    let limited = call("bash", json!({ "command": command, "timeout_s": 5 }));
    let terminal = world.terminal(ASSISTED, [limited]);
    terminal.enter("Go.");
    eventually("it outlives its limit", || world.has("outlived"));
    terminal.answer("pkg.invalid:80?", "y").shows("Done.");
    upstream.heard().has("pkg.invalid");
    world.model.heard().has("reached its time limit of 5 s");
}

#[test]
fn a_question_is_withdrawn_when_its_command_ends() {
    let (world, upstream) = behind_a_proxy(World::new());
    let brief =
        bash("python3 net.py get http://pkg.invalid & until [ -e end ]; do sleep .05; done");
    let terminal = world.terminal(ASSISTED, [brief, say("Thinking").stalled()]);
    terminal.enter("Go.").shows("Press y");
    world.write("end", "");
    eventually("the turn goes on", || world.model.heard().contains("was withdrawn"));
    eventually("the question goes", || !terminal.window().contains("Press y"));
    assert_eq!(upstream.heard(), "");
}

#[test]
fn revoking_a_grant_closes_its_connections() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let terminal = world.terminal(ASSISTED, [client("hold pkg.invalid:443")]);
    terminal.enter("Go.").answer("pkg.invalid:443?", "g");
    eventually("it is connected", || world.has("holding"));
    let text = terminal.shows("granted b").text();
    let id = text.split("granted ").nth(1).unwrap().split_whitespace().next().unwrap();
    assert_eq!(world.model.requests().len(), 1);
    terminal.enter(&format!("/boundaries revoke {id}"));
    terminal.shows("then: b''");
}

#[test]
fn a_grant_that_expires_closes_its_connections() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let terminal = world.terminal(ASSISTED, [client("hold pkg.invalid:443")]);
    terminal.enter("/boundaries grant net:pkg.invalid --for 10s").enter("Go.").shows("Done.");
    world.model.heard().has("came back: echo").has("was closed: its grant ended");
}

#[test]
fn a_fetch_can_grant_its_host_with_or_without_trusting_it() {
    let (world, _upstream) = behind_a_proxy(World::new());
    let (docs, blog) = (fetch("http://docs.invalid/a?q=1"), fetch("http://blog.invalid/"));
    let script = [docs.clone(), docs, bash("touch one"), blog, bash("touch two")];
    let terminal = world.terminal(ASSISTED, script);
    terminal.enter("Go.").answer("Fetch from docs.invalid:80?", "h");
    terminal.shows(&format!("{ASKED} http://docs.invalid/a?q=1"));
    terminal
        .answer("Fetch from blog.invalid:80?", "g")
        .shows("untrusted text from net:blog.invalid");
    assert!(world.has("one") && !world.has("two"));
    assert_eq!(terminal.count(ASKED), 2);
}
