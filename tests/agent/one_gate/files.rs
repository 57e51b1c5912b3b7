//! The file tools on files as people keep them.

use crate::harness::*;

#[test]
fn an_edit_keeps_line_endings_and_bytes_that_are_not_utf_8() {
    let world = World::new();
    let path = world.write("a", b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\nend");
    let script = [read("a"), grep("^(one|two)$", "."), edit("a", "one\ntwo", "1\n2\n3")];
    let turn = world.turn(ASSISTED, script);
    turn.exits(0).results[0].has("1\tone\n2\ttwo\n");
    turn.results[1].has("a:1:one\na:2:two\n");
    assert_eq!(std::fs::read(path).unwrap(), b"\xef\xbb\xbf1\r\n2\r\n3\r\ncaf\xe9\nend");
}

#[test]
fn an_ambiguous_edit_changes_nothing() {
    let world = World::new();
    world.write("a", "}\n}\n}\n");
    let turn = world.turn(ASSISTED, [edit("a", "}", "]"), edit("a", "}\n}\n", "]\n")]);
    turn.exits(0).results.iter().for_each(|result| _ = result.has("Quote more"));
    assert_eq!(world.read("a"), "}\n}\n}\n");
}

#[test]
fn writes_keep_the_mode_and_follow_a_permitted_link() {
    as_each_user(|world| {
        world.sh("echo old > run.sh; chmod 750 run.sh; ln -s run.sh link; touch by-shell");
        let script = [edit("link", "old", "new"), write("link", "newer"), write("a/b/fresh", "")];
        world.turn(ASSISTED, script).exits(0);
        assert_eq!(world.sh("stat -c %a run.sh; readlink link; cat run.sh"), "750\nrun.sh\nnewer");
        assert_eq!(world.sh("stat -c %a a/b/fresh"), world.sh("stat -c %a by-shell"));
    });
}

#[test]
fn a_read_only_file_is_not_replaced() {
    as_each_user(|world| {
        world.sh("chmod 444 README.md");
        world.turn(ASSISTED, [write("README.md", "x")]).exits(0).results[0].has("read-only");
        assert_eq!(world.read("README.md"), "A project.\n");
    });
}

#[test]
fn only_a_file_whose_content_changed_is_stale() {
    let world = World::new();
    let script = [
        read("README.md"),
        bash("cp README.md copy; mv copy README.md; touch -d tomorrow README.md"),
        write("README.md", "first"),
        bash("echo theirs > README.md"),
        write("README.md", "second"),
        read("README.md"),
        write("README.md", "third"),
    ];
    let turn = world.turn(ASSISTED, script);
    turn.exits(0).results[2].has("Updated");
    turn.results[4].has("changed since it was read");
    turn.results[5].has("theirs");
    assert_eq!(world.read("README.md"), "third");
}

#[test]
fn one_minified_line_does_not_flood_the_context() {
    let world = World::new();
    world.write("min.js", "needle;".repeat(200_000));
    let turn = world.turn(ASSISTED, [read("min.js"), grep("needle", "."), bash("cat min.js")]);
    for (result, notice) in turn.exits(0).results.iter().zip(["line cut", "…", "Shortened"]) {
        assert!(result.has(notice).len() < 3_000, "{} bytes", result.len());
    }
}

#[test]
fn grep_shows_the_match_in_a_long_line() {
    let world = World::new();
    world.write("min.js", format!("{0}needle{0}", "é;".repeat(10_000)));
    world.turn(ASSISTED, [grep("needle", ".")]).exits(0).results[0].has("é;needleé;");
}

#[test]
fn grep_finds_a_match_on_either_side_of_its_first_read() {
    let (world, first_read) = (World::new(), 64 << 10);
    let sizes = [7, first_read - 1, first_read, first_read + 1, first_read + 3, 3 * first_read];
    for size in sizes {
        world.write(format!("{size}.txt"), format!("{}\nneedle", "x".repeat(size - 7)));
    }
    world.write("empty.txt", "");
    let turn = world.turn(ASSISTED, [grep("needle$", ".")]);
    let found = turn.exits(0).results[0].lacks("empty.txt");
    for size in sizes {
        found.has(&format!("{size}.txt:2:needle"));
    }
}

#[test]
fn a_long_file_is_read_in_pages() {
    let world = World::new();
    world.sh("seq 20000 > numbers");
    let page = call("read_file", json!({ "path": "numbers", "offset": 19_998, "limit": 2 }));
    let turn = world.turn(&[], [read("numbers"), page]);
    assert!(turn.exits(0).results[0].has("of 20000. Continue with offset").len() < 36_000);
    turn.results[1].has("19998\t19998\n19999\t19999\n[");
}

#[test]
fn the_middle_of_a_long_result_can_be_read_later() {
    let world = World::new();
    let window = world.turn(ASSISTED, [bash("seq 50000")]).exits(0).results[0].clone();
    window.has("1\n2\n").has("50000\n[").has("[Exit code 0]").lacks("\n25000\n");
    let path = window.rsplit(' ').next().unwrap().trim_end_matches(']');
    let middle = call("read_file", json!({ "path": path, "offset": 25_000, "limit": 1 }));
    world.turn(&["--continue"], [middle]).exits(0).results[1].has("25000\t25000");
}

#[test]
fn searches_skip_what_git_ignores() {
    let world = World::new();
    world.write(".gitignore", "\u{feff}built/\r\n*.log\r\n!kept.log\r\n");
    world.write(".git/info/exclude", "scratch\n");
    for path in ["built/a", "src/a.log", "src/kept.log", "src/deep/b.rs", "src/scratch"] {
        world.write(path, "needle");
    }
    let script = [glob("*", "src"), grep("needle", "."), grep("needle", "built"), list("src")];
    let turn = world.turn(&[], script);
    assert_eq!(turn.exits(0).results[0], "src/deep/b.rs\nsrc/kept.log\n");
    turn.results[1].has("src/deep/b.rs:1:needle\nsrc/kept.log:1:needle\n").lacks("built");
    turn.results[2].has("built/a:1:needle");
    assert_eq!(turn.results[3], "a.log\ndeep/\nkept.log\nscratch\n");
}

#[test]
fn a_name_that_is_not_utf_8_is_reported_and_stops_nothing() {
    let world = World::new();
    world.sh(r"rm -rf .env .git; mkdir $'caf\xe9'; echo project > $'caf\xe9/a'");
    let turn = world.turn(ASSISTED, [grep("project", "."), bash("cat caf*/a")]);
    assert_eq!(turn.exits(0).results[0], "README.md:1:A project.\n[1 path could not be opened]\n");
    turn.results[1].has("project\n[Exit code 0]");
}

#[test]
fn a_search_of_many_batches_finds_every_file_and_opens_no_secret() {
    let world = World::new();
    (0..300).for_each(|it| _ = world.write(format!("d{}/f{it}", it % 7), "needle\n"));
    world.write("d3/.env", format!("needle {DOTENV_SECRET}"));
    world.sh("ln d3/.env d5/twin");
    let turn = world.turn(&[], [grep("needle", "."), glob("**/f*", ".")]);
    assert_eq!(turn.results[0].matches(":1:needle").count(), 300);
    turn.results[0].has("3 paths not searched").lacks(DOTENV_SECRET);
    assert_eq!(turn.results[1].matches("/f").count(), 300);
}
