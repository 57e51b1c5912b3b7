//! What taints a conversation, and what a question then says.

use crate::harness::*;
use crate::untrusted_text::marks::{marked, taints};

/// `vendor` is untrusted, but for `vendor/ours`, in a workspace that is trusted.
fn with_vendor() -> World {
    let world = World::new();
    world
        .sh("mkdir -p vendor/ours vendor/empty; echo theirs >vendor/lib; echo mine >vendor/ours/a");
    let mut terminal = world.terminal(&["--trust"], []);
    terminal.enter("/untrust vendor --keep").shows_times("kept for this workspace", 1);
    terminal.enter("/trust vendor/ours --keep").shows_times("kept for this workspace", 2);
    terminal.quit();
    world
}

#[test]
fn a_search_is_labelled_by_its_results_and_no_more_widely() {
    let world = with_vendor();
    let clean = [
        grep("project", "."),
        grep("mine", "vendor"),
        grep("absent", "vendor/lib"),
        glob("a", "vendor"),
        list("."),
        list("vendor/ours"),
        list("vendor/empty"),
    ];
    for (number, call) in clean.into_iter().enumerate() {
        assert!(!taints(&world, call), "call {number}");
    }
    for call in [grep("theirs|project", "."), grep("theirs", "vendor/lib"), glob("lib", ".")] {
        assert!(taints(&world, call));
        assert_eq!(world.view("status")["taintSources"], json!([world.work.join("vendor/lib")]));
    }
    assert!(taints(&world, list("vendor")));
    world.sh("touch vendor/many{1..20}");
    assert!(taints(&world, glob("many*", ".")));
    assert_eq!(world.view("status")["taintSources"], json!([world.work.join("vendor")]));
}

#[test]
fn a_link_does_not_launder_a_label() {
    let world = with_vendor();
    world.sh("ln -s vendor/lib soft; ln -s vendor dir; ln vendor/lib hard
        ln -s README.md good-soft; ln README.md good-hard");
    for call in [read("soft"), read("dir/lib"), list("dir"), read("hard"), grep("theirs", "hard")] {
        assert!(taints(&world, call));
    }
    assert!(!taints(&world, read("good-soft")) && !taints(&world, read("good-hard")));
}

#[test]
fn a_rename_out_of_an_untrusted_place_does_not_launder_a_label_even_if_vouched() {
    let world = with_vendor();
    world.sh(
        "echo out >.gitignore; mkdir vendor/out; echo built >vendor/out/b; echo 1 >vendor/kept",
    );
    let line = "ln vendor/kept c; mv vendor/lib lib; mv vendor/out/b b; mv vendor/ours/a a; mv README.md read";
    world.turn(&["--trust", "--vouch", line], [bash(line)]).exits(0);
    assert_eq!(world.view("status")["tainted"], false);
    assert_eq!(marked(&world), ["b", "c", "lib"]);
    assert!(taints(&world, read("lib")) && !taints(&world, read("a")));
}

#[test]
fn an_error_that_quotes_an_untrusted_links_target_taints() {
    let world = with_vendor();
    world.sh("ln -s ../obey-me vendor/link; ln -s obey-me link");
    for call in [read("vendor/link"), list("vendor/link"), write("vendor/link", "x")] {
        assert!(taints(&world, call));
        world.model.requests().last().unwrap().results()[0].has("obey-me");
    }
    world.sh("rm obey-me");
    assert!(!taints(&world, read("link")) && !taints(&world, read("vendor/absent")));
}

#[test]
fn a_note_beside_trusted_output_names_no_untrusted_file() {
    let world = with_vendor();
    world.write("vendor/obey-me/.env", "made-up");
    world.turn(&["--trust", "--vouch", "true"], [bash("true")]).results[0]
        .has("masks .env")
        .lacks("obey-me");
    assert_eq!(world.view("status")["tainted"], false);
    assert!(taints(&world, bash("true")));
    world.model.heard().has("obey-me");
}

#[test]
fn a_question_names_the_source_and_endorsing_it_outlasts_a_resume() {
    let world = with_vendor();
    world.turn(ASSISTED, [read("vendor/lib")]).exits(0);
    world.turn(&["--continue"], [write("a", "x")]).exits(3);
    let mut terminal = world.terminal(&["--continue"], [write("a", "x"), write("b", "x")]);
    let source = format!("untrusted text from {}/vendor/lib", world.work.display());
    terminal.enter("Go.").shows(&source).answer("endorse what was read", "e").shows("Done.");
    terminal.idles();
    terminal.quit();
    world.turn(&["--continue"], [write("c", "x")]).exits(0);
    assert!(["a", "b", "c"].iter().all(|it| world.has(it)));
}

#[test]
fn a_question_asked_for_another_reason_mentions_the_taint_and_offers_no_endorsement() {
    let world = with_vendor();
    let terminal = world.terminal(ASSISTED, [write("AGENTS.md", "x")]);
    terminal.enter("Go.").shows("(rule protected-path)").shows("Press y");
    terminal.text().lacks("untrusted text");
    terminal.answer("Write AGENTS.md", "n").shows("Done.").idles();
    world.model.script([read("vendor/lib"), write("AGENTS.md", "x")]);
    terminal.enter("Again.").shows("Also, the conversation holds untrusted text from");
    terminal.shows("Press y").text().lacks("endorse");
}
