//! The JSON of `status`, `permissions` and `activity`, which scripts depend on.

use crate::harness::*;

fn worked() -> World {
    let world = World::new();
    let grants = ["--trust", "--vouch", "false", "--grant", "env:DEPLOY_TOKEN"];
    let script = [read("README.md"), bash("false"), write("a", "x"), call("nonsense", "{}")];
    world.turn(&grants, script).exits(3);
    world
}

#[test]
fn status_describes_the_session_and_omits_the_endpoint_and_key() {
    let world = worked();
    let status = world.view("status");
    let expected = json!({
        "name": null, "workspaceRoot": world.work, "addedDirectories": [], "workMode": "build",
        "permissionProfile": "manual", "fullAccess": false, "providerId": "openai-compatible",
        "modelId": "scripted", "modelSource": "chosen", "healthState": "available",
        "enforcementVerified": true, "tainted": false, "turns": 1,
        "costUsd": null,
    });
    assert_fields(&status, expected);
    assert!(status["contextPercent"].is_u64(), "{status}");
    let namespaces =
        World::new().vouchsafe(&["run", "--sandbox", "full", "--", "echo", "ran"]).stdout;
    let tier = if namespaces.contains("ran") { "full" } else { "landlock" };
    assert_eq!(status["confinement"]["tier"], tier);
    assert_eq!(status["vouchedCommands"][0]["command"], "false");
    assert_eq!(status["trustRules"][0]["trust"], "trusted");
    let verified = world.vouchsafe(&["audit", "verify", "--json"]).json();
    assert_eq!(status["journalHead"]["hash"].as_str().unwrap(), verified["head"]["hash"]);
    for shown in [status.to_string(), world.vouchsafe(&["status"]).stdout] {
        shown.has("scripted").lacks("127.0.0.1").lacks(KEY).lacks("API_KEY");
    }
}

#[test]
fn the_context_is_measured_against_the_window_that_the_server_reports() {
    let world = World::new();
    world.vouchsafe(&["--base-url", &world.model.url(), "-p", "Hello"]).exits(0);
    // 20,010 tokens of 200,000, rounded up.
    let expected = json!({ "contextPercent": 11, "modelSource": "defaulted" });
    assert_fields(&world.view("status"), expected);
}

#[test]
fn permissions_show_the_matrix_and_a_revision_that_rises() {
    let world = worked();
    let before = world.view("permissions");
    let expected = json!({
        "activationId": world.view("status")["sessionId"], "workMode": "build",
        "permissionProfile": "manual", "fullAccess": false, "sensitiveTransferOverride": false,
        "activeBoundaryExpansionCount": 1, "enforcementVerified": true,
    });
    assert_fields(&before, expected);
    world.turn(&["--continue", "--mode", "plan"], []).exits(0);
    let after = world.view("permissions");
    assert!(after["activationRevision"].as_u64() > before["activationRevision"].as_u64());
    assert_eq!(after["workspaceId"].as_str().unwrap(), before["workspaceId"]);
    for (view, verdict) in [(before, "ask"), (after, "deny")] {
        let cell = json!({ "request": "write within reach", "verdict": verdict });
        assert_fields(&view["matrix"][1], cell);
    }
}

#[test]
fn activity_has_every_proposed_call_once() {
    let activity = worked().view("activity");
    assert_fields(&activity, json!({ "truncatedCount": 0, "corruptCount": 0, "complete": true }));
    let records = activity["records"].as_array().unwrap();
    let effects: Vec<_> = records.iter().filter(|it| it["operationClass"] == "effect").collect();
    let statuses: Vec<_> = effects.iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["done", "failed", "denied", "invalid"]);
    let command = effects[1];
    assert_fields(command, json!({ "safeSummary": "bash false", "completeness": "complete" }));
    for name in ["eventId", "promptRoundId", "operationId", "evidenceRef", "decidedBy"] {
        assert!(command[name].is_string(), "{name} in {command}");
    }
    assert!(command["sequence"].is_u64() && command["authorityRevision"].is_u64());
    command["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[test]
fn a_limited_activity_says_that_it_is_incomplete() {
    let world = worked();
    let limited = |limit| world.vouchsafe(&["activity", "--json", "--limit", limit]).json();
    let total = limited("0")["records"].as_array().unwrap().len();
    assert_fields(&limited("2"), json!({ "truncatedCount": total - 2, "complete": false }));
}

#[test]
fn a_view_changes_nothing() {
    let world = worked();
    let before = world.stored();
    for view in [&["status"][..], &["permissions"], &["activity"], &["audit", "verify"]] {
        world.vouchsafe(view).exits(0);
    }
    assert!(world.stored() == before);
}
