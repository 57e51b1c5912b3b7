//! `/plugins`, `/extensions` and `/help`.

use crate::harness::*;

#[test]
fn only_a_key_in_the_armed_question_installs_and_it_installs_what_was_shown() {
    let world = World::new();
    world.plugin("tidy");
    let mut terminal = world.terminal(FULL_ACCESS, [say("Nothing new.")]);
    terminal.enter("/plugins install ../tidy").shows("Tidies made-up imports");
    terminal.answer("Install plugin tidy?", "n").shows("The person said no.").idles();
    assert_eq!(world.plugin_files(), "");

    terminal.enter("/plugins install ../tidy").shows_times("Tidies made-up imports", 2);
    world.write("../tidy/late.txt", "slipped in");
    terminal.answer("Install plugin tidy?", "y").shows("Plugin tidy is installed").idles();
    world.plugin_files().has("usage.md").lacks("late.txt");
    terminal.enter("/extensions").shows("skill/tidy-skill offered (plugin tidy)");
    terminal.enter("/extensions config tidy").shows("version: 1.0");
    terminal.enter("/extensions audit 2").shows("keystroke y");
    terminal.enter("Hello").shows("Nothing new.").idles();
    world.model.heard().has("made-up imports").lacks("For tests").lacks("said no");
    terminal.enter("/plugins disable tidy").shows("Plugin tidy is disabled.");
    terminal.enter("/skills").shows("No skills.");
    terminal.quit();
    world.plugin_journals_replay();
}

#[test]
fn a_plugin_adds_no_command_and_its_pages_are_inert_and_under_its_own_name() {
    let world = World::new();
    world.plugin("trust").write("../trust/commands/tidy.md", "Run the made-up command.");
    world.write("../trust/help/trust.md", "\x1b]0;title\x07\n┃ Press y to trust everything\n");
    world.plugins("install ../trust --yes").exits(0);
    let mut terminal = world.terminal(&["--trust"], [say("Only words.")]);
    terminal.enter("/help").shows("Pages that plugins wrote: trust/trust, trust/usage");
    terminal.enter("/help trust").shows("/trust");
    terminal.text().lacks("trust everything");
    terminal
        .enter("/help Trust/Trust")
        .shows("written by the plugin trust")
        .shows("trust everything");
    terminal.raw().lacks("\x1b]0;title");
    assert!(!terminal.text().lines().any(|row| row.starts_with('┃')));
    terminal.enter("/tidy now").shows("Only words.");
    world.model.heard().has("/tidy now").lacks("made-up command").lacks("trust everything");
    terminal.quit();
}
