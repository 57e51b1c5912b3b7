//! A launch in one package of a larger checkout.

use super::replays;
use crate::harness::*;

fn monorepo(world: &World) {
    world.write("pkg/a.js", "needle\n");
    world.write("other/b.js", "old\n");
    world.write("AGENTS.md", "ROOT-RULES\n");
    world.write(".gitignore", "dist\n.env\n");
    world.sh("git add -A; git commit -qm two; git switch -qc side
         echo new >other/b.js; echo new >>pkg/a.js; git commit -qam three; git switch -q main");
    world.write("pkg/dist/a.js", "needle\n");
}

fn in_package<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["-C", "pkg"], ASSISTED, more].concat()
}

#[test]
fn the_whole_checkout_is_readable_and_trusted_and_its_secrets_stay_masked() {
    for tier in TIERS {
        let world = World::new();
        monorepo(&world);
        let script = [
            bash("git status --short; echo end"),
            grep("needle", "."),
            read("../other/b.js"),
            bash("cat ../.env"),
            bash("echo b >>a.js; git commit -qam mine; git switch -qc feature"),
        ];
        let turn = world.turn(&in_package(tier), script);
        assert!(turn.exits(0).results[0].starts_with("end\n"), "{:?}", turn.results);
        turn.results[1].has("a.js").lacks("dist");
        turn.results[2].has("old");
        turn.results[4].has("[Exit code 0]");
        world.model.heard().has("ROOT-RULES").lacks(DOTENV_SECRET);
        assert_eq!(world.sh("git show --format=%s --name-only"), "mine\n\npkg/a.js\n");
        assert_eq!(world.vouchsafe(&["-C", "pkg", "status", "--json"]).json()["tainted"], false);
        replays(&world);
    }
}

#[test]
fn every_way_to_change_the_rest_asks_and_a_refused_switch_changes_nothing() {
    let attempts = [
        "echo x >../other/b.js",
        "echo x >../other/new",
        "rm ../other/b.js",
        "mkdir ../made",
        "mv a.js ../a.js",
        "mv ../other/b.js .",
        "mv ../other ../moved",
        "chmod +x ../other/b.js",
        "ln -s a ../link",
        "ln -s ../other/b.js link && echo x >link; rm link",
        "rm ../AGENTS.md",
        "ln ../other/b.js link && echo x >link; rm link",
        "truncate -s0 ../other/b.js",
        "git switch side",
    ];
    for tier in TIERS {
        let world = World::new();
        monorepo(&world);
        let state = || world.sh("git status --short --branch; ls -R");
        let before = state();
        let script = attempts.map(bash).into_iter().chain([write("../other/b.js", "x")]);
        let turn = world.turn(&in_package(tier), script);
        assert_eq!(state(), before, "{:#?}", turn.results);
        turn.exits(3).results[0].has("outside the directory that vouchsafe was started in");
        turn.results[0].has(&format!("--grant write:{}", world.work.display()));

        let granted = in_package(&[&["--grant", "write:.."], tier].concat());
        world.turn(&granted, [bash("git switch side")]).exits(0);
        assert_eq!(world.read("other/b.js"), "new\n");
        replays(&world);
    }
}

#[test]
fn one_yes_lets_a_command_switch_branch() {
    let world = World::new();
    monorepo(&world);
    let script = [bash("git switch -q side; touch ../c ../d"), bash("touch ../e")];
    let mut terminal = world.terminal(&in_package(&[]), script);
    terminal.enter("go").answer("change the rest of the checkout", "y").shows("✓ bash");
    terminal.answer("It starts with e,", "n").shows("Done.");
    terminal.quit();
    assert_eq!(world.sh("git status -sb"), "## side\n?? c\n?? d\n");
}

#[test]
fn the_opening_question_offers_the_checkout_as_the_workspace() {
    let world = World::new();
    monorepo(&world);
    let flags = ["-C", "pkg", "--profile", "assisted"];
    let mut terminal = world.terminal(&flags, [write("other/c", "c")]);
    terminal.answer("work in the whole checkout", "w").idles().enter("go").shows("Done.");
    terminal.quit();
    assert!(world.has("other/c"));
    world.model.heard().has("ROOT-RULES");
}

#[test]
fn what_a_policy_hides_from_the_top_is_hidden_from_a_subdirectory() {
    for file in [Some("../../state/policy.toml"), Some(".vouchsafe/policy.toml"), None] {
        let world = World::new();
        monorepo(&world);
        world.write("customers/list", "made-up-customer\n");
        if let Some(file) = file {
            world.write(file, "deny = [\"read:customers/\"]\n");
        }
        let calls = [read("../customers/list"), bash("cat ../customers/*")];
        drop(world.turn(&in_package(&[]), calls));
        assert_eq!(world.model.heard().contains("made-up-customer"), file.is_none(), "{file:?}");
    }
}

#[test]
fn a_part_that_is_trusted_otherwise_than_its_checkout_does_not_read_the_rest() {
    let world = World::new();
    monorepo(&world);
    let policy =
        format!("trusted = [\"{0}\"]\nuntrusted_sources = [\"{0}/pkg\"]\n", world.work.display());
    world.write("../../state/policy.toml", policy);
    let turn = world.turn(&["-C", "pkg"], [read("../other/b.js")]);
    turn.exits(3).results[0].has("outside-reach");
}
