//! What a vouch binds, and how a lapse is shown.

use crate::harness::*;

/// Each line, and the files that it runs.
const BOUND: &[(&str, &[&str])] = &[
    ("./tool | sh a.sh && python3 b.py; sub/tool", &["tool", "a.sh", "b.py", "sub/tool"]),
    ("env A=1 timeout 5 nice ./tool", &["tool"]),
    ("echo x | xargs -n1 sh plain", &["plain"]),
    ("sh -c 'true; bash plain'", &["plain"]),
    ("echo $(./tool)", &["tool"]),
    ("(cd sub && env ./tool); cd ..", &["sub/tool"]),
    ("env -C sub ./tool", &["sub/tool"]),
    ("PATH=sub:$PATH tool", &["sub/tool"]),
    ("python3 -m pkg.cli", &["pkg/__init__.py", "pkg/cli.py"]),
    ("python3.12 -m pytest", &["pytest.py", "pyproject.toml"]),
    ("sh < plain", &["plain"]),
    ("cat plain | bash -e", &["plain"]),
    ("sh *.sh", &["a.sh", "new.sh"]),
    ("make test", &["Makefile", "rules/one.mk", "rules/deep", "local.mk"]),
    ("timeout 9 make -C sub", &["sub/Makefile"]),
    ("npm test", &["package.json", ".npmrc"]),
    ("timeout 5 cat sub/data; python3 b.py < data", &["b.py"]),
];

#[test]
fn a_vouch_binds_what_every_stage_runs_and_not_its_data() {
    let world = World::new();
    world.sh(
        r"mkdir sub pkg rules; touch tool sub/{tool,data,Makefile} a.sh b.py plain data pkg/cli.py
        chmod +x tool sub/tool; touch rules/deep; echo 'include rules/deep' >rules/one.mk
        printf 'include \\\r\n rules/*.mk\r\n-include local.mk main.d # data\r\n' >Makefile",
    );
    let flags: Vec<_> = BOUND.iter().flat_map(|(line, _)| ["--vouch", line]).collect();
    world.turn(&flags, []).exits(0);
    let vouches = || {
        world.turn(&["--continue"], []).exits(0);
        world.view("status")["vouchedCommands"].as_array().unwrap().clone()
    };
    world.sh("for data in data sub/data main.d README.md; do echo 1 >>$data; done; touch tool");
    vouches().iter().for_each(|it| assert_eq!(it["lapsed"], false, "{it}"));
    let mut files: Vec<_> = BOUND.iter().flat_map(|(_, files)| *files).copied().collect();
    files.sort();
    files.dedup();
    world.sh(&format!("for file in {}; do echo '#' >>$file; done", files.join(" ")));
    for (vouch, (_, files)) in vouches().iter().zip(BOUND) {
        let changed = vouch["changed"].as_array().unwrap();
        files.iter().for_each(|file| assert!(changed.contains(&json!(file)), "{file}: {vouch}"));
    }
}

#[test]
fn a_lapse_is_shown_with_its_reason_until_the_file_is_as_it_was() {
    let world = World::new();
    world.write("check.sh", "echo first");
    let terminal = world.terminal(&["--trust", "--vouch", "sh check.sh"], [bash("sh check.sh")]);
    terminal.enter("/vouch").shows_times("sh check.sh", 2).text().lacks("lapsed");
    world.write("check.sh", "echo other");
    let lapsed = "(lapsed: check.sh changed) sh check.sh";
    terminal.enter("/vouch").shows(lapsed).enter("/status").shows_times(lapsed, 2);
    terminal.enter("Go.").answer("Its vouch has lapsed: check.sh changed.", "n").shows("Done.");
    world.write("check.sh", "echo first");
    world.model.script([bash("sh check.sh")]);
    terminal.idles().enter("Again.").shows("holds again").shows_times("Done.", 2);
    world.model.heard().has("first").lacks("other\\n");
}

#[test]
fn a_kept_digest_does_not_hide_a_change_of_the_same_size_and_time() {
    let world = World::new();
    let script = world.write("check.sh", "echo first");
    // A digest is kept only for a file that has been left alone for a while.
    let age = || script.metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default();
    eventually("the script has settled", || age().as_secs() > 3);
    let swap = "touch -r check.sh /tmp/t; printf 'echo other' >check.sh; touch -r /tmp/t check.sh";
    let flags = ["--trust", "--vouch", "sh check.sh", "--vouch", swap];
    let turn = world.turn(&flags, [bash("sh check.sh"), bash(swap), bash("sh check.sh")]);
    turn.exits(3).results[0].has("first");
    turn.results[2].has("lapsed: check.sh changed");
}

#[test]
fn a_vouch_never_clears_a_taint() {
    let world = World::new();
    let flags = [FULL_ACCESS, &["--vouch", "true"]].concat();
    world.turn(&flags, [bash("true"), write("a", "x")]).exits(0);
    let turn = world.turn(&flags, [read("~/notes/diary.txt"), bash("true"), write("b", "x")]);
    turn.exits(3).results[1].has("[Exit code 0]");
    turn.results[2].has("taint");
}

#[test]
fn a_lapse_that_names_a_file_from_an_untrusted_makefile_taints() {
    for (changed, tainted) in [("Makefile", false), ("obey-me", true)] {
        let world = World::new();
        world.sh("touch obey-me; echo 'include obey-me' >Makefile");
        world.turn(&["--vouch", "make"], []).exits(0);
        world.sh(&format!("echo '#' >>{changed}"));
        world.turn(&["--continue"], [bash("make")]).exits(3).results[0].has(changed);
        assert_eq!(world.view("status")["tainted"], tainted);
    }
}
