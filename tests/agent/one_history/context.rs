//! `/context` and its subcommand.

use vouchsafe_journal::{Erase, Store, Writer};

use crate::harness::*;

fn column(context: &Value, field: &str) -> Vec<String> {
    let rows = context["contributors"].as_array().unwrap().iter();
    rows.map(|it| it[field].as_str().unwrap().to_owned()).collect()
}

/// With no model named, the server is asked for one, and gives its window too.
fn agent(world: &World, flags: &[&str]) -> std::process::Command {
    let mut command = world.command(&world.program);
    command.args(["--base-url", &world.model.url()]).args(flags);
    command
}

#[test]
fn each_contributor_has_its_origin_trust_and_size_and_no_content() {
    let world = World::new();
    world.write("AGENTS.md", "Be brief.\n");
    world.model.script([read("README.md"), bash("seq 20000")]);
    let mut command = agent(&world, FULL_ACCESS);
    command.args(["-p", "Do the task."]);
    world.finish(Process::start(&mut command)).exits(0);
    let first = world.view("context");
    let mut piped = agent(&world, &["--continue", "-p", "Go on."]);
    world.finish(Process::start_with_input(&mut piped, "a piped text")).exits(0);

    let context = world.view("context");
    let roles = "system tools instructions user assistant tool assistant tool assistant attachment user assistant";
    assert_eq!(column(&context, "role").join(" "), roles);
    let expected = json!({
        "estimatedTokens": 20_010, "effectiveCapacity": 200_000, "utilizationPercent": 11,
        "band": "green", "pinnedTurnCount": 0, "measurement": "provider-reported",
        "omissions": [{"itemId": "op2.1", "reason": "windowed"}], "cachedPrefixChange": null,
    });
    assert_fields(&context, expected);
    let readme = json!({
        "role": "tool", "inclusion": "whole", "provenance": world.work.join("README.md"),
        "trust": "trusted", "tokens": 8, "bytes": "1\tA project.\n".len(),
    });
    assert_eq!(context["contributors"][5], readme);
    assert_fields(
        &context["contributors"][9],
        json!({"provenance": "standard input", "trust": "untrusted"}),
    );
    assert_eq!(column(&context, "trust")[8..], ["trusted", "untrusted", "trusted", "untrusted"]);
    assert_ne!(first["manifestId"], context["manifestId"]);
    assert_eq!(world.view("context"), context);
    for shown in [context.to_string(), world.vouchsafe(&["context"]).exits(0).stdout.clone()] {
        shown
            .has("README.md")
            .lacks("A project")
            .lacks("Do the task")
            .lacks("piped text")
            .lacks("seq");
    }

    Process::start(&mut agent(&world, &["--continue", "--mode", "plan", "-p", "Plan."]))
        .finish()
        .exits(0);
    assert_eq!(world.view("context")["cachedPrefixChange"], Value::Null);
    world.write(world.state.join("policy.toml"), "untrusted = \"quarantine\"\n");
    Process::start(&mut agent(&world, &["--continue", "-p", "Go on."])).finish().exits(0);
    assert_eq!(world.view("context")["cachedPrefixChange"], "tools");
}

#[test]
fn without_reported_usage_the_footer_and_the_views_share_an_estimate() {
    let world = World::new();
    let reply = json!({"choices": [{"delta": {"content": "Fine."}, "finish_reason": "stop"}]});
    world.model.script([Reply::Raw(200, format!("data: {reply}\n\ndata: [DONE]\n\n"))]);
    world.write(world.state.join("config.toml"), "");
    let terminal = world.on_terminal(&agent(&world, ASSISTED), 120, 40);
    terminal.shows("ctx ?");
    terminal.enter("/ctx").shows("percentage unavailable");
    terminal.enter("Hello").shows("Fine.").shows("ctx 1%").idles();
    terminal.enter("/context").shows("user whole trusted 6 tok 5 B the person");
    assert_fields(
        &world.view("context"),
        json!({"measurement": "estimated", "utilizationPercent": 1}),
    );
    assert_eq!(world.view("status")["contextPercent"], 1);
}

#[test]
fn erased_content_is_an_omission() {
    let world = World::new();
    world.turn(ASSISTED, []).exits(0);
    assert_eq!(world.view("context")["omissions"], json!([]));
    let id = world.view("status")["sessionId"].as_str().unwrap().to_owned();
    let (mut writer, _) = Writer::open(&Store::new(world.state.clone()), &id).unwrap();
    writer.erase(Erase::All, vouchsafe_journal::Eraser::User, "a test").unwrap();
    drop(writer);
    let context = world.view("context");
    assert_eq!(column(&context, "inclusion"), ["erased"; 3]);
    assert_eq!(context["omissions"][3], json!({"itemId": "op1", "reason": "erased"}));
}
