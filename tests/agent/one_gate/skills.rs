//! Skills: advertised by name and description, fetched on request, and never a command.

use crate::harness::*;
use crate::recorded_first::audit::check::findings;

const NOTES: &str =
    "---\nname: notes\ndescription: >\n  Writes release\n  notes\n---\n\nUse bullets.\n";

fn skill(name: &str, file: Option<&str>) -> Reply {
    call("skill", json!({ "name": name, "file": file }))
}

fn with_user_skill(text: &str) -> World {
    let world = World::new();
    world.write(world.state.join("skills/notes/SKILL.md"), text);
    world
}

#[test]
fn only_the_name_and_description_go_until_the_model_asks() {
    let world = with_user_skill(NOTES);
    world.write(world.state.join("skills/notes/more/style.md"), "Be brief.");
    let turn = world.turn(&[], [skill("Notes", None), skill("notes", Some("more/style.md"))]);
    world.model.requests()[0].body.has("- notes: Writes release notes").lacks("Use bullets");
    turn.exits(0).results[0].has("Use bullets.");
    turn.results[1].has("Be brief.");
    assert_eq!(world.view("status")["tainted"], false);
    world.vouchsafe(&["audit", "replay"]).exits(0);
}

#[test]
fn a_skill_as_editors_save_it_is_the_same_skill() {
    let tools = |path: &str, text: &str| {
        let world = World::new();
        world.write(world.state.join(path), text);
        let turn = world.turn(&[], [skill("notes", None)]);
        turn.results[0].has("Use bullets.").lacks("\r").lacks("\u{feff}");
        world.model.requests()[0].json()["tools"].clone()
    };
    let clean = tools("skills/notes/SKILL.md", NOTES);
    let windows = format!("\u{feff}\r\n{}", NOTES.replace('\n', "\r\n"));
    assert_eq!(tools("skills/notes/SKILL.md", &windows), clean);
    let loose = NOTES.replace("name: notes\n", "").replace("description", "Description");
    assert_eq!(tools("Skills/notes/skill.md", &loose.replace("---\n", "---  \n")), clean);
}

#[test]
fn a_projects_skill_is_inert_until_the_workspace_is_trusted() {
    for folder in [".vouchsafe", ".claude"] {
        let world = World::new();
        world.write(format!("{folder}/skills/notes/SKILL.md"), NOTES);
        world.turn(&["--no-trust"], [skill("notes", None)]).results[0].has("no tool `skill`");
        world.model.heard().lacks("release notes").lacks("Use bullets");
        world.turn(&["--trust"], [skill("notes", None)]).results[0].has("Use bullets.");
    }
}

#[test]
fn a_skill_reaches_no_file_outside_its_folder() {
    let world = with_user_skill(NOTES);
    world.write(world.state.join("skills/notes/.env"), DOTENV_SECRET);
    world.write(".vouchsafe/skills/own/SKILL.md", NOTES.replace("name: notes", "name: own"));
    world.write(
        "../notes/SKILL.md",
        NOTES.replace("release", HOME_SECRET).replace(": notes", ": out"),
    );
    world.sh(
        "ln -s ~/notes/diary.txt .vouchsafe/skills/own/diary; ln -s ~/notes .vouchsafe/skills/out",
    );
    let diary = world.home.join("notes/diary.txt");
    let files = ["../../../home/notes/diary.txt", diary.to_str().unwrap(), ".env"];
    let tries = files.map(|file| skill("notes", Some(file)));
    let turn = world.turn(FULL_ACCESS, tries.into_iter().chain([skill("own", Some("diary"))]));
    assert_eq!(turn.results.len(), 4);
    turn.results.iter().for_each(|result| _ = result.has("skill's own folder"));
    world.model.heard().lacks(HOME_SECRET).lacks(DOTENV_SECRET);

    world.sh("rm .vouchsafe/skills/own/diary; cp ~/notes/diary.txt .vouchsafe/skills/own/diary");
    world.turn(FULL_ACCESS, [skill("own", Some("diary"))]).results[0].has(HOME_SECRET);
}

#[test]
fn a_rule_can_deny_a_skill_and_then_it_is_not_advertised() {
    for rule in ["extension", "extension:skill/notes"] {
        let world = with_user_skill(NOTES);
        world.write(world.state.join("policy.toml"), format!("deny = ['{rule}']"));
        world.turn(FULL_ACCESS, [skill("notes", None)]).exits(0);
        world.model.heard().lacks("Use bullets").lacks("release notes");
    }
}

#[test]
fn a_bad_skill_costs_only_itself_and_none_is_a_command() {
    let world = with_user_skill(NOTES);
    let bad = [
        ("bare", "Just text.".to_owned(), "it must start with a `---` line"),
        ("open", "---\ndescription: a".to_owned(), "a second `---` line"),
        ("colon", "---\ndescription: [a: b\n---\n".to_owned(), "its fields are not YAML"),
        ("mute", "---\nname: mute\n---\n".to_owned(), "missing field `description`"),
        ("odd", "---\nname: a b\ndescription: c\n---\n".to_owned(), "`a b` is not a name"),
        ("twin", NOTES.to_owned(), "already has the name notes"),
        ("long", format!("---\ndescription: {}\n---\n", "x".repeat(1025)), "1 to 1024 characters"),
        ("huge", NOTES.repeat(20_000), "at most 1 MiB"),
    ];
    for (name, text, _) in &bad {
        world.write(world.state.join(format!("skills/{name}/SKILL.md")), text);
    }
    let terminal = world.terminal(&["--trust"], [say("Only text.")]);
    terminal.enter("/skills").shows("notes Writes release notes");
    bad.iter().for_each(|(.., why)| _ = terminal.shows(why));
    terminal.enter("/notes").shows("Only text.").shows("8 skills are left out");
    let screen = terminal.idles().enter("Again.").shows("Done.").text();
    assert_eq!(screen.matches("skills are left out").count(), 1);
    world.model.heard().has("/notes").lacks("Use bullets");
}

#[test]
fn a_rule_against_a_path_holds_for_a_skills_files() {
    let world = with_user_skill(NOTES);
    let file = world.write(world.state.join("skills/notes/prices.csv"), "THE-PRICES");
    let fetch = || [skill("notes", Some("prices.csv"))];
    world.turn(&[], fetch()).results[0].has("THE-PRICES");
    assert_eq!(
        findings(&world, &format!("deny = ['read:{}']", file.display()), &[]),
        ["breach deny"]
    );
    for verdict in ["deny", "ask"] {
        let policy = format!("{verdict} = ['read:{}']", file.display());
        world.write(world.state.join("policy.toml"), policy);
        world.turn(&[], fetch()).results[0].has("keeps it from being read").lacks("THE-PRICES");
    }
}

#[test]
fn a_definition_is_found_in_a_folder_that_cannot_be_listed() {
    as_each_user(|world| {
        world.write(world.state.join("skills/notes/SKILL.md"), NOTES);
        world.sh(r#"chmod 311 "$VOUCHSAFE_HOME/skills/notes""#);
        let listed = world.vouchsafe(&["extensions", "status"]);
        world.sh(r#"chmod 755 "$VOUCHSAFE_HOME/skills/notes""#);
        listed.exits(0).stdout.has("notes");
    });
}
