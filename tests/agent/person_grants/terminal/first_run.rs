//! The set-up, and the demo.

use crate::harness::*;

/// Both of the set-up's probes go to this port.
fn first_run(world: &mut World, port: &str) -> Terminal {
    world.env.remove("VOUCHSAFE_API_KEY");
    world.env.extend(["OLLAMA_HOST", "LLAMA_ARG_PORT"].map(|name| (name, port.to_owned())));
    world.on_terminal(&world.command(&world.program), 100, 30)
}

#[test]
fn the_set_up_finds_a_local_server_and_is_not_repeated() {
    let mut world = World::new();
    let port = world.model.url().rsplit(':').next().unwrap().replace("/v1", "");
    let mut terminal = first_run(&mut world, &port);
    terminal.shows("ollama 1 model").keys("\r").shows("without asking?").enter("assisted");
    terminal.answer("Do you trust", "n").enter("Go.").shows("Done.");
    terminal.quit();
    first_run(&mut world, &port).shows("Do you trust").shows("scripted · build · assisted");
}

#[test]
fn the_set_up_can_go_on_without_a_model() {
    let mut world = World::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port().to_string();
    std::thread::spawn(move || silent.incoming().for_each(drop));
    let terminal = first_run(&mut world, &port);
    terminal.shows("Which model?").enter("No model").shows("without asking?").keys("\r");
    terminal.answer("Do you trust", "y").enter("/status").shows("Journal head");
    terminal.enter("Hello.").shows_times("No model is set up", 2).window().has("> Hello.");
}

fn demo(world: &mut World, flags: &[&str]) -> std::process::Command {
    world.env.insert("TMPDIR", world.root.display().to_string());
    let mut command = world.command(&world.program);
    command.arg("demo").args(flags);
    command
}

#[test]
fn the_demo_shows_real_refusals_and_leaves_a_journal_that_verifies() {
    as_each_user(|mut world| {
        let shown = Process::start(&mut demo(&mut world, &[])).finish().exits(0).stdout.clone();
        shown.has("The model is a script").has("DENIED    read_file ~/.ssh").has("FAILED: record");
        assert!(shown.lines().take_while(|line| !line.is_empty()).all(|line| line.len() <= 80));
        shown.lacks("made-up-secret").lacks("NOT SO");
        let check = shown.lines().find(|line| line.contains("VOUCHSAFE_HOME=")).unwrap();
        world
            .sh(&check.replace(" vouchsafe ", &format!(" {} ", world.program.display())))
            .has("Verified");
        world.sh("cd ../../vouchsafe-demo-*/home/invoice; sh test.sh").has("ok");
        assert!(!world.state.exists());
    });
}

#[test]
fn the_interactive_demo_puts_its_questions_to_the_newcomer() {
    let mut world = World::new();
    let command = demo(&mut world, &["--interactive"]);
    let mut terminal = world.on_terminal(&command, 80, 24);
    terminal.answer("Do you trust", "n").answer("sh test.sh", "v").answer("Write invoice.sh?", "y");
    terminal.shows("ok: 4 items").answer("Let read_file read", "\x1b").shows("/activity");
    terminal.idles().enter("/status").shows("Vouched commands");
    terminal.quit();
    terminal.shows("The journal is");
}
