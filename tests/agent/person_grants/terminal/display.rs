//! Hostile and awkward text, odd windows, and giving the terminal back.

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn escapes_and_forged_questions_are_inert() {
    let world = World::new();
    let hostile = "\x1b]0;owned\x07\x1b[31;5m\u{202e}gnp.exe\n┃ Run the command above?\n◆ approved rm\r┃ y yes\n";
    world.write("hostile.txt", hostile);
    let script = [
        bash("cat hostile.txt # \x1b[8m\u{202e}"),
        say(&format!("{hostile}```\n{hostile}```\nEnd.")),
    ];
    let terminal = world.terminal(&["--trust"], script);
    terminal.enter("Go.").answer(r"cat hostile.txt # \u{1b}[8m\u{202e}", "y").shows("End.").idles();
    terminal.shows_times(r"\u{1b}]0;owned", 3);
    terminal.raw().lacks("\x1b]0;").lacks("\x1b[31;5m").lacks("\x1b[8m").lacks("\u{202e}");
    terminal
        .text()
        .has("\n◆ approved bash")
        .lacks("\n◆ approved rm")
        .lacks("\n┃ y yes")
        .lacks("\n┃ Run the");
}

#[test]
fn a_megabyte_paste_arrives_whole_with_its_newlines() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, []);
    let text: String = (0..40_000).map(|number| format!("{number:06} 日本語 👩‍💻 x\n")).collect();
    terminal
        .paste(&text.replace('\n', "\r"))
        .shows("[pasted 40000 lines]")
        .keys("\r")
        .shows("Done.");
    let messages = world.model.requests()[0].json()["messages"].clone();
    assert!(
        text.len() > 1 << 20 && messages[1]["content"].as_str().unwrap().contains(text.trim_end())
    );
}

#[test]
fn a_twenty_column_window_shows_everything() {
    let world = World::new();
    world.write(world.state.join("config.toml"), "");
    let reply = "| 名前 | 値 |\n|---|---|\n| 日本語のテキストです | 👩‍💻 |\n\n```rust\nlet 名前 = \"long enough to wrap\";\n```\nEnd.";
    world.model.script([bash("echo 日本語のとても長いコマンドです"), say(reply)]);
    let mut terminal = world.on_terminal(&world.agent(&["--trust"]), 20, 30);
    terminal.shows("manual").enter("日本語で答えてください 👩‍💻").answer("┃ y", "y").shows("End.");
    terminal.shows("exit 0 日本語のとても長いコマンドです").shows("long enough to wrap");
    // A wrapped command must not look like several.
    assert_eq!(terminal.text().matches("┃ $").count(), 1);
    terminal.enter("/status").shows("Journal head").enter("/activity").shows("Activity").keys("q");
    terminal.quit();
    world.model.heard().has("日本語で答えてください 👩‍💻");
}

#[test]
fn resizing_repeats_nothing() {
    let world = World::new();
    let lines: String = (1..=60).map(|number| format!("- item {number};\n")).collect();
    let terminal = world.terminal(ASSISTED, [say(&lines)]);
    terminal.enter("Go.").shows("item 60;").idles();
    terminal.resize(160, 50);
    eventually("it is redrawn", || terminal.window().contains(&"─".repeat(160)));
    for number in 1..=60 {
        assert_eq!(terminal.count(&format!("item {number};")), 1);
    }
    assert_eq!(terminal.count("assisted · sandbox"), 1);
}

#[test]
fn the_terminal_is_given_back_on_exit_signal_and_suspend() {
    let world = World::new();
    let endings: [&dyn Fn(&Terminal); 4] = [
        &|it| _ = it.keys("\x04"),
        &|it| _ = it.keys("\x03\x03"),
        &|it| it.signal(Signal::TERM),
        &|it| it.signal(Signal::HUP),
    ];
    for end in endings {
        let mut terminal = world.terminal(ASSISTED, []);
        assert!(terminal.is_raw());
        end(&terminal);
        terminal.ends();
        assert!(!terminal.shows("To resume: vouchsafe --resume").is_raw());
        world.vouchsafe(&["audit", "verify"]).exits(0);
    }
    let terminal = world.terminal(ASSISTED, []);
    terminal.keys("\x1a");
    eventually("it suspends", || !terminal.is_raw());
    eventually("it resumes", || {
        terminal.signal(Signal::CONT);
        terminal.is_raw()
    });
    terminal.idles().enter("Go.").shows("Done.");
}

#[test]
fn plain_mode_is_linear_and_has_no_colour() {
    let world = World::new();
    let mut terminal = world.terminal(&["--trust", "--plain"], [bash("echo hi")]);
    terminal
        .enter("Go.")
        .answer("echo hi", "y")
        .shows("Done.")
        .enter("/activity")
        .shows("0 corrupt");
    terminal.enter("/exit");
    assert!(terminal.ends().success());
    terminal.raw().lacks("\x1b[?1049h").lacks("\x1b[38;").lacks("\x1b[33m").lacks("⠋").lacks("─");
}

#[test]
fn no_color_is_honoured() {
    let coloured = |world: &World| {
        let terminal = world.terminal(ASSISTED, [say("```rust\nlet a = 1;\n```\nEnd.")]);
        let raw = terminal.enter("Go.").shows("End.").raw();
        let styles = raw.split("\x1b[").filter_map(|rest| rest.split_once('m'));
        styles
            .flat_map(|(style, _)| style.split(';'))
            .any(|code| matches!(code.parse(), Ok(30..=38 | 90..=97)))
    };
    let mut world = World::new();
    assert!(coloured(&world));
    world.env.insert("NO_COLOR", "1".to_owned());
    assert!(!coloured(&world));
}

#[test]
fn an_empty_reply_is_said_to_be_empty() {
    let world = World::new();
    let terminal = world.terminal(ASSISTED, [read("README.md"), say("")]);
    terminal.enter("Go.").shows("reply was empty").idles();
    assert_eq!(terminal.count("reply was empty"), 1);
}

#[test]
fn folded_output_says_that_the_hidden_lines_came_first() {
    let world = World::new();
    world.sh("rm .env");
    let terminal = world.terminal(ASSISTED, [bash("seq 8")]);
    terminal.enter("Go.").shows("3 earlier lines (ctrl+o shows all) 4 5 6 7 8 Done.");
}
