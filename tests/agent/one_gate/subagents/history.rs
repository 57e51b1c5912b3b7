//! A subagent's records: in the views, after a crash, and under replay.

use vouchsafe_journal::{Store, Writer};

use super::{delegate, replays};
use crate::harness::*;
use crate::honest::budget::{PRICED, configured};

#[test]
fn every_view_attributes_a_subagents_records() {
    let world = configured(PRICED);
    let calls = ["TASK-A", "TASK-B"]
        .map(|it| delegate(&world, "explorer", it, [read("README.md"), say("REPORT")]));
    let turn = world.turn(&["--trust", "--json"], [Reply::together(calls), say("ANSWER")]);
    let events = turn.exits(0).events();
    let of_type = |kind: &'static str| events.iter().filter(move |it| it["type"] == kind);
    assert_eq!(
        of_type("text").map(|it| it["text"].as_str().unwrap()).collect::<String>(),
        "ANSWER"
    );
    assert_eq!((of_type("reply").count(), of_type("turn-end").count()), (2, 1));
    assert!(of_type("agent").any(|it| it["item"]["operationId"] == "explorer-2/op1.1"));

    let listed = world.view("workflows")["delegations"].clone();
    assert_fields(
        &listed[1],
        json!({
            "id": "explorer-2", "agent": "explorer", "state": "finished", "requests": 2, "calls": 1,
            "inputTokens": 40_000, "outputTokens": 20,
        }),
    );
    world.vouchsafe(&["workflows"]).stdout.has("explorer: TASK-A").has("cost $0.42");
    assert_fields(&world.view("usage"), json!({"calls": 6, "measurement": "provider-reported"}));

    let activity = world.view("activity");
    let rows = activity["records"].as_array().unwrap();
    let row = rows.iter().find(|it| it["operationId"] == "explorer-1/op1.1").unwrap();
    assert_fields(
        row,
        json!({"agent": "explorer-1", "safeSummary": "[explorer-1] read_file README.md"}),
    );
    assert!(rows.iter().all(|it| it["status"] != "unknown"), "{activity:#}");

    let context = world.view("context");
    let roles = context["contributors"].as_array().unwrap().iter().map(|it| it["role"].clone());
    let expected = ["system", "tools", "user", "assistant", "tool", "tool", "assistant"];
    assert_eq!(roles.collect::<Vec<_>>(), expected);
    assert_eq!(context["omissions"], json!([]));
}

#[test]
fn a_crash_in_a_delegation_leaves_it_unknown_and_keeps_the_reports_that_were_in() {
    let world = World::new();
    let slow = delegate(&world, "general", "TASK-A", [write("a", "x"), say("Hm").stalled()]);
    let quick = delegate(&world, "explorer", "TASK-B", [say("REPORT-B")]);
    let turn = Process::start(&mut world.headless(ASSISTED, [Reply::together([slow, quick])]));
    eventually("one stalls and the other has reported", || {
        let journal = || world.sh("cat $VOUCHSAFE_HOME/sessions/*/journal.jsonl");
        world.model.requests().len() == 4
            && journal().contains(r#""tool":"delegate","status":"done""#)
    });
    world.vouchsafe(&["workflows"]).stdout.has("running, ");
    turn.signal(rustix::process::Signal::KILL);
    let _ = turn.finish();
    eventually("nothing runs", || world.vouchsafe(&["workflows"]).stdout.contains("unknown, "));
    let resumed = world.turn(&["--continue"], []);
    resumed.exits(0).results[0].has("Outcome unknown");
    resumed.results[1].has("REPORT-B");
    assert_eq!((resumed.results.len(), world.model.requests().len()), (2, 5));
    world.vouchsafe(&["workflows"]).stdout.has("unknown, ").has("finished, ");
    replays(&world);
}

#[test]
fn replay_finds_forged_threads() {
    let remit = json!({"tools": ["glob", "grep", "list_dir", "read_file"], "readOnly": true});
    let started = |remit: &Value| {
        let agent =
            json!({"name": "explorer", "origin": null, "remit": remit, "maxRequests": null});
        let step = json!({"type": "started", "call": "op9.1", "agent": agent, "label": {}});
        ("thread", json!({"thread": "explorer-2", "step": step}))
    };
    let allowed = |operation: &str, tool: &str, action: Value, rule: &str| {
        let source = json!({"type": "profile", "profile": "assisted"});
        (
            "decision",
            json!({
                "operation": operation, "evaluator": vouchsafe_policy::EVALUATOR,
                "request": {"at": 0, "tool": tool, "action": action},
                "decision": {"verdict": "allow", "rule": rule, "source": source},
            }),
        )
    };
    let world = World::new();
    let leave = allowed(
        "op9.1",
        "delegate",
        json!({"type": "delegate", "name": "agent/explorer"}),
        "delegate",
    );
    let writing = |operation| {
        allowed(
            operation,
            "write_file",
            json!({"type": "write", "path": world.work.join("a")}),
            "write-in-reach",
        )
    };
    let step = |step: Value| ("thread", json!({"thread": "explorer-1", "step": step}));
    let cases = [
        (vec![leave.clone(), started(&remit), writing("op9.2")], None),
        (vec![started(&remit)], Some("no decision allowed it to start")),
        (vec![leave, started(&json!({}))], Some("not as its definition has it")),
        (vec![writing("explorer-1/op9.1")], Some("not judged by its agent's definition")),
        (vec![writing("ghost-7/op1.1")], Some("never started")),
        (vec![step(json!({"type": "steered", "by": {"type": "kept"}}))], Some("cannot steer")),
        (vec![step(json!({"type": "heard"}))], Some("what no person said")),
        (vec![("agents", json!({"agents": []}))], Some("after the session began")),
    ];
    for (records, finding) in cases {
        world.turn(ASSISTED, [delegate(&world, "explorer", "TASK", [])]).exits(0);
        let id = world.view("status")["sessionId"].as_str().unwrap().to_owned();
        let (mut writer, _) = Writer::open(&Store::new(world.state.clone()), &id).unwrap();
        records.iter().for_each(|(kind, body)| _ = writer.append(kind, body, &[]).unwrap());
        writer.commit().unwrap();
        let replay = world.vouchsafe(&["audit", "replay"]);
        replay
            .exits(if finding.is_some() { 4 } else { 0 })
            .stdout
            .has(finding.unwrap_or("Consistent"));
    }
}
