//! `--effort`, the setting and `/effort`.

use crate::harness::*;

fn launch(world: &World, provider: &str, model: &str, flags: &[&str]) -> std::process::Command {
    let mut command = world.command(&world.program);
    command.args(["--provider", provider, "--model", model, "--base-url", &world.model.url()]);
    command.args(flags);
    command
}

fn turn(world: &World, provider: &str, model: &str, flags: &[&str]) -> Output {
    Process::start(launch(world, provider, model, flags).args(["-p", "Hi"])).finish()
}

fn last(world: &World) -> Value {
    world.model.requests().pop().unwrap().json()
}

#[test]
fn a_level_reaches_each_format_and_the_record() {
    let world = World::new();
    for (provider, model, level, place) in [
        ("openai", "gpt-5.4-2026-03-05", "none", "/reasoning/effort"),
        ("openai-compatible", "openai/gpt-5", "minimal", "/reasoning_effort"),
        ("anthropic", "claude-opus-4-6", "max", "/output_config/effort"),
    ] {
        turn(&world, provider, model, &["--effort", level]).exits(0);
        assert_eq!(last(&world).pointer(place), Some(&json!(level)));
        assert_eq!(world.view("status")["effort"], level);
    }
}

#[test]
fn a_flag_that_the_model_does_not_take_is_refused_with_the_list() {
    let world = World::new();
    for (provider, model, level, list) in [
        ("anthropic", "claude-opus-4-6", "xhigh", "it takes low, medium, high, max"),
        ("anthropic", "unlisted", "minimal", "it takes low, medium, high, xhigh, max"),
        ("openai", "gpt-4.1", "low", "it takes no level"),
    ] {
        turn(&world, provider, model, &["--effort", level]).exits(2).stderr.has(list);
    }
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_stored_level_is_left_out_for_a_model_that_does_not_take_it() {
    let world = World::new();
    world.write(world.state.join("config.toml"), "effort = 'high'\n");
    turn(&world, "openai", "gpt-4.1", &[]).exits(0).stderr.has("does not take the effort high");
    assert!(last(&world)["reasoning"].is_null() && last(&world)["include"].is_null());
    assert!(world.view("status")["effort"].is_null());
    turn(&world, "openai", "gpt-5", &[]).exits(0).stderr.lacks("does not take");
    assert_eq!(last(&world)["reasoning"]["effort"], "high");
}

#[test]
fn an_account_that_may_not_see_summaries_still_gets_its_effort() {
    let world = World::new();
    let message = "Your organization must be verified to generate reasoning summaries.";
    let refusal = Reply::Raw(400, json!({ "error": { "message": message } }).to_string());
    world.model.script([refusal, list(".")]);
    turn(&world, "openai", "gpt-5", &["--trust", "--effort", "low"]).exits(0);
    let asked: Vec<_> =
        world.model.requests().iter().map(|it| it.json()["reasoning"].take()).collect();
    let plain = json!({ "effort": "low" });
    assert_eq!(asked, [json!({ "effort": "low", "summary": "auto" }), plain.clone(), plain]);
}

#[test]
fn the_command_offers_only_the_models_levels_and_stores_only_the_choice() {
    let world = World::new();
    let settings = world.write(world.state.join("config.toml"), "");
    let flags = ["--trust", "--effort", "low"];
    let terminal = world.on_terminal(&launch(&world, "openai", "gpt-5", &flags), 100, 30);
    terminal.idles().enter("/effort max").shows("it takes minimal, low, medium, high");
    terminal.enter("/effort lots").shows("Use one of: minimal, low, medium, high.");
    terminal.enter("/thinking").shows("Choose the effort of gpt-5").shows("in use");
    terminal.window().lacks("xhigh");
    terminal.keys("\x1b[B\r").shows("The effort is medium").enter("Hi").shows("Done.").idles();
    assert_eq!(last(&world)["reasoning"]["effort"], "medium");
    assert_eq!(world.view("status")["effort"], "medium");
    assert_eq!(world.read(&settings).trim(), r#"effort = "medium""#);
    terminal.enter("/effort default").shows("the model's default");
    terminal.enter("Hi").shows_times("Done.", 2);
    assert!(last(&world)["reasoning"].is_null());
}
