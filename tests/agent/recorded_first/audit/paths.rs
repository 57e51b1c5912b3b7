//! `audit export --path`: whether a file went to a provider.

use super::check::findings;
use crate::harness::*;

const FILE: &str = "customers/list.csv";

fn with_customers() -> World {
    let world = World::new();
    world.write(FILE, "name\nheron\n");
    world.write("src/main.c", "int main;\n");
    world.sh("git add customers src; git commit -qm two");
    world
}

/// How each call came by the file, and who was then sent the conversation.
fn accesses(world: &World) -> Vec<(String, String)> {
    let rows = world.vouchsafe(&["audit", "export", "--all", "--json", "--path", FILE]);
    let rows = rows.exits(0).events().into_iter();
    rows.map(|it| (it["access"].as_str().unwrap().to_owned(), it["sentTo"].to_string())).collect()
}

#[test]
fn every_way_to_a_file_is_found_with_the_provider_that_then_had_it() {
    let ways = [
        (read(FILE), "read it"),
        (grep("heron", "."), "found text in it"),
        (bash("cat cust*/*"), "may have read it: it was opened"),
        (background("cat cust*/*"), "may have read it"),
        (bash("git show HEAD:./customers/list.csv"), "may have read it"),
    ];
    for (reply, expected) in ways {
        let world = with_customers();
        world.turn(ASSISTED, [reply]).exits(0);
        let [(access, sent_to)] = &accesses(&world)[..] else { panic!("{expected}: not one row") };
        access.has(expected);
        sent_to.has(&format!("openai-compatible at {}", world.model.host()));
        let verb = if expected.starts_with("may") { "may have gone to" } else { "went to openai" };
        world.vouchsafe(&["audit", "export", "--format", "csv", "--path", FILE]).stderr.has(verb);
    }
}

#[test]
fn a_call_that_cannot_have_had_the_file_is_no_row() {
    let world = with_customers();
    let script = [read("src/main.c"), grep("main", "."), list("customers"), bash("cat src/*")];
    world.turn(ASSISTED, script).exits(0);
    assert!(accesses(&world).is_empty());

    // Without their content, the search and the command could have had anything.
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    let unknown = accesses(&world);
    assert_eq!(unknown.len(), 2);
    unknown.iter().for_each(|(access, _)| _ = access.has("may have read it").has("unknown"));
}

#[test]
fn a_later_provider_and_a_forks_get_it_too_but_not_an_earlier_one() {
    let mut world = with_customers();
    world.turn(ASSISTED, []).exits(0);
    let mut hosts = vec![world.model.host()];
    for (flags, script) in [
        (&["--continue"][..], vec![read(FILE)]),
        (&["--continue"], vec![]),
        (&["--continue", "--fork"], vec![]),
    ] {
        // The earlier one keeps its port, so that no two have the same.
        std::mem::forget(std::mem::replace(&mut world.model, Model::start()));
        world.turn(flags, script).exits(0);
        hosts.push(world.model.host());
    }
    let sent_to: String = accesses(&world).into_iter().map(|(_, it)| it).collect();
    sent_to.lacks(&hosts[0]).has(&hosts[1]).has(&hosts[2]).has(&hosts[3]);
}

/// The sentence that sums up where a file went.
fn conclusion(world: &World, flags: &[&str]) -> String {
    let export = world.vouchsafe(&[&["audit", "export", "--all", "--json"], flags].concat());
    export.exits(0).stderr.clone()
}

#[test]
fn it_is_found_from_a_subdirectory_in_a_clone_and_by_a_link() {
    for launched_in in ["work/customers", "clone/customers"] {
        let mut world = with_customers();
        world.sh("git clone -q . ../clone; ln -s customers people");
        let top = std::mem::replace(&mut world.work, world.home.join(launched_in));
        world.turn(ASSISTED, [read("list.csv")]).exits(0);
        world.work = top;
        for path in [FILE, "people/list.csv", world.work.join(FILE).to_str().unwrap()] {
            conclusion(&world, &["--path", path]).has("By 1 call").has("went to openai");
        }
        conclusion(&world, &["--path", "src"]).has("No row shows");
    }
}

#[test]
fn a_filter_does_not_hide_that_it_was_sent_again() {
    let world = with_customers();
    world.turn(ASSISTED, [read(FILE)]).exits(0);
    let since = world.sh("date -u +%FT%T.%NZ");
    let flags = ["--path", FILE, "--since", since.trim()];
    conclusion(&world, &flags).has("No row shows");
    world.turn(&["--continue"], []).exits(0);
    conclusion(&world, &flags).has("went to openai");
    conclusion(&world, &["--path", FILE, "--class", "remote"]).has("went to openai");
}

#[test]
fn a_host_that_gave_no_reply_only_may_have_got_it() {
    let mut world = with_customers();
    world.turn(ASSISTED, [read(FILE)]).exits(0);
    let first = std::mem::replace(&mut world.model, Model::start()).host();
    assert!(!world.turn(&["--continue"], [Reply::Raw(401, String::new())]).status.success());
    conclusion(&world, &["--path", FILE])
        .has(&format!("went to openai-compatible at {first}."))
        .has(&format!("may have gone to openai-compatible at {}.", world.model.host()));
}

#[test]
fn piped_text_may_have_been_any_file() {
    let world = with_customers();
    Process::start_with_input(&mut world.headless(ASSISTED, []), "heron").finish().exits(0);
    conclusion(&world, &["--path", FILE]).has("may have gone to");
}

#[test]
fn a_provider_after_a_rewind_does_not_get_what_was_rewound() {
    let mut world = with_customers();
    let mut terminal = world.terminal(ASSISTED, [read(FILE)]);
    terminal.enter("Go.").shows("Done.").idles();
    terminal.enter("/rewind 1").shows("Rewind what?").keys("\r").shows("to before turn 1").idles();
    terminal.signal(rustix::process::Signal::TERM);
    terminal.ends();
    let first = std::mem::replace(&mut world.model, Model::start());
    world.turn(&["--continue"], []).exits(0);
    world.model.heard().lacks("heron");
    conclusion(&world, &["--path", FILE]).has(&first.host()).lacks(&world.model.host());
}

#[test]
fn a_hard_link_is_one_of_a_files_names() {
    let ways = [
        (read("alias"), "went to", "breach deny"),
        (grep("heron", "alias"), "went to", "breach deny"),
        (bash("cat alias"), "may have gone to", "undetermined deny"),
        (bash("cat alias; rm alias"), "may have gone to", "undetermined deny"),
    ];
    for (reply, verb, finding) in ways {
        let world = with_customers();
        world.sh(&format!("ln {FILE} alias"));
        world.turn(ASSISTED, [reply]).exits(0);
        // Nothing that is on the disk now tells.
        world.sh(&format!("rm -f alias; cp {FILE} new; mv new {FILE}"));
        conclusion(&world, &["--path", FILE]).has(verb);
        conclusion(&world, &["--path", "src"]).has("No row shows");
        assert_eq!(findings(&world, "deny = ['read:./customers']", &[]), [finding]);
        assert!(findings(&world, "deny = ['read:./src', 'read:~/.ssh']", &[]).is_empty());
    }
}

#[test]
fn and_one_that_lies_out_of_reach_is_no_pass() {
    let world = with_customers();
    world.sh("mkdir ../private; echo 1 >../private/plan; ln ../private/plan alias");
    world.turn(ASSISTED, [read("alias")]).exits(0);
    assert_eq!(findings(&world, "deny = ['read:~/private']", &[]), ["undetermined deny"]);
    let policy = "deny = ['read:./customers']";
    assert!(findings(&world, policy, &[]).is_empty());
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    assert_eq!(findings(&world, policy, &[]), ["undetermined deny"]);
}

#[test]
fn a_rename_is_followed_whether_or_not_git_knows_of_it() {
    // Saving it as an editor does makes a new file.
    let edit = "echo egret | cat moved - >new; mv new moved";
    for (file, by_agent, by_person) in [
        (FILE, "true", format!("mv {FILE} moved; {edit}")),
        (FILE, "true", format!("mv {FILE} moved; {edit}; git commit -qam gone")),
        ("untracked", "true", "mv untracked moved; echo egret >>moved".to_owned()),
        ("untracked", "sed -i s/heron/ibis/ untracked; mv untracked moved", edit.to_owned()),
    ] {
        for reply in [read(file), bash(&format!("cat {file}"))] {
            let world = with_customers();
            world.write("untracked", "heron\n");
            world.turn(ASSISTED, [reply]).exits(0);
            let first = super::witness::latest(&world);
            world.turn(ASSISTED, [bash(by_agent)]).exits(0);
            world.sh(&format!("{by_person}; echo other >unrelated"));
            let rows = world.vouchsafe(&["audit", "export", "--all", "--json", "--path", "moved"]);
            let rows = rows.exits(0).events();
            let row = rows.iter().find(|it| it["sessionId"] == first.as_str()).expect(&by_person);
            row["access"].as_str().unwrap().has("may have");
            conclusion(&world, &["--path", "unrelated"]).has("No row shows");
        }
    }
}

#[test]
fn so_is_one_to_a_later_name_and_one_between_the_agents_edits() {
    for script in [
        vec![bash(&format!("mv {FILE} t; cat t; mv t {FILE}"))],
        vec![bash(&format!("mv {FILE} t")), read("t")],
    ] {
        let world = with_customers();
        world.turn(ASSISTED, script).exits(0);
        conclusion(&world, &["--path", FILE]).has("may have gone to");
        conclusion(&world, &["--path", "src"]).has("No row shows");
    }
    let world = with_customers();
    world.write("plan", "heron\n");
    world.turn(ASSISTED, [read("plan"), edit("plan", "heron", "egret")]).exits(0);
    world.sh("mv plan moved");
    conclusion(&world, &["--path", "moved"]).has("may have gone to");
    world.turn(ASSISTED, [write("moved", "ibis\n")]).exits(0);
    conclusion(&world, &["--path", "moved"]).has("may have gone to");
}
