//! Usage, settings and the first run.

use crate::harness::*;

#[test]
fn with_no_key_it_says_how_to_set_one_up() {
    let world = World::new();
    let output = world.vouchsafe(&["-p", "Hello"]);
    output.exits(2).stderr.has("export ANTHROPIC_API_KEY=").has("--base-url");
    assert!(!world.state.join("sessions").exists());
}

#[test]
fn bad_usage_exits_2_and_asks_no_model() {
    let world = World::new();
    for flags in [&["--profile", "reckless"][..], &["-C", "missing"], &["--policy", "missing"]] {
        world.turn(flags, []).exits(2).stderr.has(flags[1]);
    }
    Process::start(&mut world.agent(&["-p", " "])).finish().exits(2).stderr.has("empty");
    world.vouchsafe(&["status"]).exits(2).stderr.has("no session");
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_slash_command_is_refused_as_a_prompt_and_a_path_is_not() {
    let world = World::new();
    let prompt = |text| Process::start(&mut world.agent(&["-p", text])).finish();
    prompt("/mode build").exits(2).stderr.has("--mode");
    prompt("/etc/hosts is wrong").exits(0);
    world.model.heard().has("/etc/hosts is wrong").lacks("/mode");
}

#[test]
fn settings_and_policy_saved_on_windows_work() {
    let world = World::new();
    let url = world.model.url();
    let settings = format!("\u{feff}\r\nprovider = 'Anthropic'\r\n\r\nbase_url = '{url}'\r\n");
    world.write(world.state.join("config.toml"), settings + "effort = 'High'\r\n");
    world.write(world.state.join("policy.toml"), "\u{feff}profile = 'Assisted'\r\n\r\n");
    world.model.script([write("a", "x")]);
    world.vouchsafe(&["--trust", "-p", "Hello"]).exits(0);
    assert!(world.has("a"));
    assert_eq!(world.model.requests()[0].wire, Wire::Messages);
}

#[test]
fn a_mistake_in_a_settings_or_policy_file_names_the_file() {
    let world = World::new();
    for name in ["config.toml", "policy.toml"] {
        let path = world.write(world.state.join(name), "modle = 'x'");
        world.turn(&[], []).exits(2).stderr.has(name).has("modle");
        world.sh(&format!("rm {path:?}; mkfifo {path:?}"));
        world.turn(&[], []).exits(2).stderr.has(name).has("regular file");
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn a_base_url_alone_is_enough_and_files_follow_xdg() {
    let mut world = World::new();
    world.env.retain(|name, _| !name.starts_with("VOUCHSAFE"));
    world.vouchsafe(&["--base-url", &world.model.url(), "-p", "Hello"]).exits(0);
    assert_eq!(world.model.requests()[0].json()["model"], "scripted");
    assert_eq!(world.sh("stat -c %a ~/.local/state/vouchsafe/sessions"), "700\n");
}

#[test]
fn doctor_names_the_tier_and_where_the_key_came_from() {
    as_each_user(|world| {
        let doctor = world.vouchsafe(&["doctor", "--base-url", &world.model.url()]);
        doctor.exits(0).stdout.has("full").has("127.0.0.1").has("VOUCHSAFE_API_KEY").lacks(KEY);
    });
}

#[test]
fn bash_accepts_its_completions() {
    let world = World::new();
    world.write("completions", &world.vouchsafe(&["completions", "bash"]).exits(0).stdout);
    world.sh(". ./completions; complete -p vouchsafe").has("_vouchsafe");
}
