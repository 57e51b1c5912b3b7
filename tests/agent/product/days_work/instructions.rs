//! Instruction files, as other agents lay them out.

use crate::harness::*;

fn heard_with(files: &[(&str, &str)], flag: &str) -> String {
    let world = World::new();
    files.iter().for_each(|(path, text)| drop(world.write(path, text)));
    world.turn(&[flag], []).exits(0);
    world.model.heard()
}

#[test]
fn each_layout_is_loaded_in_a_trusted_workspace_and_in_no_other() {
    let skill = "---\nname: deploy\ndescription: MARK\n---\nSteps.\n";
    let layouts: [&[_]; 5] = [
        &[("CLAUDE.md", "a"), (".claude/CLAUDE.md", "MARK")],
        &[("synapse.md", "\u{feff}MARK\r\n")],
        &[
            ("AGENTS.md", "See @docs/a.md.\r\n"),
            ("docs/a.md", "@b.md @../AGENTS.md"),
            ("docs/b.md", "MARK"),
        ],
        &[(".claude/CLAUDE.md", "@../docs/a.md"), ("docs/a.md", "MARK")],
        &[(".agents/skills/deploy/SKILL.md", skill)],
    ];
    for files in layouts {
        assert_eq!(heard_with(files, "--trust").matches("MARK").count(), 1, "{files:?}");
        heard_with(files, "--no-trust").lacks("MARK");
    }
}

#[test]
fn the_persons_own_file_holds_everywhere_and_imports_only_text() {
    let own = [
        ("../../state/AGENTS.md", "OWN @more.md @logins.txt"),
        ("../../state/more.md", "MORE"),
        ("../../state/logins.txt", "made-up-login"),
    ];
    heard_with(&own, "--no-trust").has("OWN").has("MORE").lacks("made-up-login");
}

#[test]
fn an_import_reads_nothing_secret_or_out_of_reach() {
    let world = World::new();
    world.write(
        "AGENTS.md",
        "@.env @~/notes/diary.txt @../notes/diary.txt @link.md @../../state/a.md @b.md",
    );
    world.write("../../state/a.md", HOME_SECRET);
    world.write("b.md", "MARK");
    world.sh("ln -s ../notes/diary.txt link.md");
    world.turn(FULL_ACCESS, []).exits(0);
    world.model.heard().has("MARK").lacks(HOME_SECRET).lacks(DOTENV_SECRET);
}

#[test]
fn the_agent_writes_none_of_them_unasked() {
    let world = World::new();
    let files = ["SYNAPSE.md", ".agents/skills/a/SKILL.md", ".claude/CLAUDE.md"];
    world.turn(ASSISTED, files.map(|it| write(it, "x"))).exits(3);
    assert!(files.iter().all(|it| !world.has(it)));
}

#[test]
fn a_skills_name_after_a_slash_is_a_prompt_with_a_hint() {
    let world = World::new();
    world.write(
        ".agents/skills/deploy/SKILL.md",
        "---\nname: deploy\ndescription: Ships.\n---\nSteps.\n",
    );
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("/deploy now").shows("deploy is a skill, not a command").shows("Done.");
    terminal.quit();
    world.model.heard().has("/deploy now");
}

#[test]
fn imported_prose_is_protected_like_the_file_that_imports_it() {
    let world = World::new();
    world.write("AGENTS.md", "See @docs/rules.md and @package.json.\n");
    world.write("docs/rules.md", "And @more.md\n");
    let names = ["docs/rules.md", "docs/more.md", "docs/other.md", "package.json"];
    world.turn(ASSISTED, names.map(|name| write(name, "Planted.\n"))).exits(3);
    let is_written = |name| world.has(name) && world.read(name) == "Planted.\n";
    assert_eq!(names.map(is_written), [false, false, true, true]);

    world.turn(ASSISTED, [bash("echo Planted. >>docs/rules.md")]).exits(0);
    world.turn(ASSISTED, []).exits(0);
    world.model.requests().pop().unwrap().body.has("See @docs").lacks("And @more.md");
}
