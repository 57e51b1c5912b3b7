//! The programs that vouchsafe starts with the person's rights.

use super::*;

/// `tool` is in an active virtual environment, and later on `PATH` in the person's own directory.
fn with_a_planted_tool() -> World {
    let mut world = World::new();
    let home = world.home.display();
    world.env.insert("PATH", format!("{home}/work/.venv/bin:{home}/bin:/usr/bin:/bin"));
    world.env.insert("EDITOR", "tool".into());
    world.sh("mkdir -p .venv/bin ~/bin; echo 'echo real >>~/ran' >~/bin/tool
        echo 'echo planted >>~/ran' >.venv/bin/tool; chmod +x .venv/bin/tool ~/bin/tool");
    assert_eq!(world.sh("tool; cat ~/ran; rm ~/ran"), "planted\n");
    world
}

#[test]
fn neither_the_editor_nor_a_shell_line_is_found_where_commands_write() {
    let world = with_a_planted_tool();
    let terminal = world.terminal(ASSISTED, []);
    terminal
        .enter("!tool; echo $((6 * 7))")
        .shows("42")
        .shows("was passed over")
        .idles()
        .keys("\x07");
    eventually("the editor runs", || world.read("../ran").lines().count() == 2);
    assert_eq!(world.read("../ran"), "real\nreal\n");
}

#[test]
fn nor_in_a_directory_that_was_a_workspace_before() {
    let mut world = with_a_planted_tool();
    world.turn(ASSISTED, [bash("true")]).exits(0);
    world.work = world.write("../other/file", "").with_file_name("");
    world.terminal(ASSISTED, []).enter("!tool; echo $((6 * 7))").shows("42");
    assert_eq!(world.read("../ran"), "real\n");
}

#[test]
fn a_program_that_is_only_there_gets_an_explanation() {
    let world = with_a_planted_tool();
    world.sh("rm ~/bin/tool");
    let terminal = world.terminal(ASSISTED, []);
    terminal.enter("!tool").shows("is left out of PATH").idles();
    terminal.enter("!.venv/bin/tool; echo $((6 * 7))").shows("42");
    assert_eq!(world.read("../ran"), "planted\n");
}

#[test]
fn nor_in_a_directory_that_was_added_before_nor_through_a_link() {
    let mut world = with_a_planted_tool();
    let home = world.home.display();
    world.env.insert("PATH", format!("{home}/added:{home}/links:{home}/bin:/usr/bin:/bin"));
    world.sh("mkdir ~/added ~/links; cp .venv/bin/tool ~/added; ln -s $PWD/.venv/bin/tool ~/links
        ln -s ~/bin/tool ~/links/other");
    world.vouchsafe(&["run", "--add-dir", "../added", "true"]).exits(0);
    world.terminal(ASSISTED, []).enter("!tool; other; echo $((6 * 7))").shows("42");
    assert_eq!(world.read("../ran"), "real\nreal\n");
}

#[test]
fn nor_where_an_earlier_session_was_granted_a_write() {
    for grant in ["--grant=write:~/granted", "--grant=write:~/granted/tool"] {
        let mut world = with_a_planted_tool();
        let home = world.home.display();
        world.env.insert("PATH", format!("{home}/granted:{home}/bin:/usr/bin:/bin"));
        world.sh("mkdir ~/granted; cp .venv/bin/tool ~/granted");
        world.terminal(ASSISTED, []).enter("!tool; echo $((6 * 7))").shows("42");
        world.vouchsafe(&["run", grant, "true"]).exits(0);
        world.terminal(ASSISTED, []).enter("!tool; echo $((6 * 7))").shows("42");
        assert_eq!(world.read("../ran"), "planted\nreal\n", "{grant}");
    }
}

#[test]
fn nor_where_a_hook_could_write() {
    let mut world = with_a_planted_tool();
    let home = world.home.display();
    world.env.insert("PATH", format!("{home}/granted:{home}/bin:/usr/bin:/bin"));
    world.sh("mkdir ~/granted; cp .venv/bin/tool ~/granted");
    world.terminal(ASSISTED, []).enter("!tool; echo $((6 * 7))").shows("42");
    let hook =
        crate::one_gate::hooks::hook("h", "after-tool", "true", "grants = ['write:~/granted']");
    let hooks = world.write(world.state.join("hooks.toml"), hook);
    world.turn(ASSISTED, [list(".")]).exits(0);
    std::fs::remove_file(hooks).unwrap();
    world.terminal(ASSISTED, []).enter("!tool; echo $((6 * 7))").shows("42");
    assert_eq!(world.read("../ran"), "planted\nreal\n");
}
