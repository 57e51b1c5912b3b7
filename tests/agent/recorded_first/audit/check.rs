//! `audit check`. The managed policy's part is in `person_grants/ceiling/audit.rs`.

use super::witness::watched;
use crate::harness::*;

/// Each finding's kind and key, sorted.
#[track_caller]
pub fn findings(world: &World, policy: &str, flags: &[&str]) -> Vec<String> {
    let file = world.write(world.home.join("standard.toml"), policy);
    let args = [&["audit", "check", "--json", "--policy", file.to_str().unwrap()], flags].concat();
    let output = world.vouchsafe(&args);
    let all = output.json()["findings"].as_array().unwrap().clone();
    output.exits(if all.is_empty() { 0 } else { 4 });
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    let mut all: Vec<_> =
        all.iter().map(|it| format!("{} {}", text(&it["kind"]), text(&it["key"]))).collect();
    all.sort();
    all
}

pub(super) fn with_customers() -> World {
    let world = World::new();
    world.write("customers/list.csv", "name\nheron\n");
    world.write("src/main.c", "int heron;\n");
    world
}

#[test]
fn a_rule_on_a_file_is_held_against_every_way_to_it() {
    let policy = "deny = ['read:customers/', 'write:migrations/']";
    let ways: [(Reply, &[&str]); 11] = [
        (read("customers/list.csv"), &["breach deny"]),
        (grep("heron", "."), &["breach deny"]),
        (write("migrations/1.sql", "x"), &["breach deny"]),
        (bash("mkdir migrations; echo x > migrations/1.sql"), &["breach deny"]),
        (bash("cat customers/list.csv"), &["undetermined deny"]),
        (bash("mv customers c; cat c/*; mv c customers"), &["breach deny", "undetermined deny"]),
        (bash("ln customers/list.csv x; cat x; rm x"), &["undetermined deny"]),
        (
            bash("mkdir migrations; touch migrations/1; git add m*; git commit -qm x; rm -r m*"),
            &["breach deny", "undetermined deny"],
        ),
        (read("src/main.c"), &[]),
        (grep("int", "."), &[]),
        (bash("cat src/main.c > copy.c"), &[]),
    ];
    for (number, (reply, expected)) in ways.into_iter().enumerate() {
        let world = with_customers();
        world.turn(ASSISTED, [reply]).exits(0);
        assert_eq!(findings(&world, policy, &[]), expected, "way {number}");
    }
}

#[test]
fn a_session_that_had_the_rules_passes_even_with_its_content_erased() {
    let world = with_customers();
    let policy = "\u{feff}deny = ['read:customers/', 'command:git push']\r\n\r\n";
    world.write(world.state.join("policy.toml"), policy);
    let script = [read("customers/list.csv"), bash("cat customers/*; touch a"), bash("git push")];
    world.turn(ASSISTED, script).exits(0);
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    assert!(findings(&world, policy, &[]).is_empty());
}

#[test]
fn what_the_journal_no_longer_shows_is_no_pass() {
    let world = with_customers();
    world.turn(ASSISTED, [bash("touch a")]).exits(0);
    let policies = [
        "deny = ['command:git push']", "deny = ['write:migrations/']", "deny = ['read:customers/']",
    ];
    policies.iter().for_each(|it| assert!(findings(&world, it, &[]).is_empty(), "{it}"));
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    for policy in policies {
        assert_eq!(findings(&world, policy, &[]), ["undetermined deny"], "{policy}");
    }
    let said = world.vouchsafe(&["audit", "check", "--policy", "../standard.toml"]);
    assert!(said.exits(4).stdout.starts_with("NOT PASSED"));
}

#[test]
fn a_question_that_a_person_answered_keeps_an_ask_rule() {
    let policy = "ask = ['write:a']";
    let world = World::new();
    let mut terminal = world.terminal(&["--trust"], [write("a", "x")]);
    terminal.enter("Go.").answer("a", "y").shows("Done.").idles();
    terminal.quit();
    assert!(findings(&world, policy, &[]).is_empty());
    world.turn(ASSISTED, [write("a", "y")]).exits(0);
    assert_eq!(findings(&world, policy, &[]), ["breach ask"]);
}

#[test]
fn a_required_witness_is_checked_against_its_own_files() {
    let policy = "require_witness = '1s'";
    let world = World::new();
    let heads = watched(&world);
    let witness = ["--all", "--witness", heads.to_str().unwrap()];
    world.turn(&[], []).exits(0);
    assert_eq!(findings(&world, policy, &[]), ["undetermined require_witness"]);
    assert!(findings(&world, policy, &witness).is_empty());
    world.write(world.state.join("config.toml"), "");
    world.turn(&[], []).exits(0);
    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(0);
    eventually("the time is up", || {
        findings(&world, policy, &witness) == ["breach require_witness"]
    });
    world.write("../longer.toml", "require_witness = '30d'");
    let in_time = world
        .vouchsafe(&[&["audit", "check", "--policy", "../longer.toml"], &witness[..]].concat());
    in_time.exits(0).stdout.has("No witness has yet seen all the work of 1 session");

    // A head that was sent after the export covers the work in it.
    let key = world.public_key();
    let bundle = [&witness[1..], &["--bundle", "../all.tar", "--key", &key]].concat();
    assert_eq!(findings(&world, policy, &bundle), ["breach require_witness"]);
    watched(&world);
    world.turn(&["--continue"], []).exits(0);
    assert!(findings(&world, policy, &bundle).is_empty());
}

#[test]
fn a_damaged_journal_is_a_breach_and_a_bad_policy_a_usage_error() {
    let world = World::new();
    world.turn(&[], []).exits(0);
    assert!(findings(&world, "", &[]).is_empty());
    world
        .sh(&format!("sed -i '2s/\"time\":\"2/\"time\":\"1/' {:?}/journal.jsonl", world.session()));
    assert_eq!(findings(&world, "", &[]), ["breach record"]);
    world.write("../standard.toml", "max_profle = 'manual'");
    let check = world.vouchsafe(&["audit", "check", "--policy", "../standard.toml"]);
    check.exits(2).stderr.has("max_profle");
    world.vouchsafe(&["audit", "check"]).exits(2).stderr.has("--policy");
}

#[test]
fn the_report_is_green_only_for_a_policy_that_was_kept() {
    let world = World::new();
    world.turn(FULL_ACCESS, [bash("true")]).exits(0);
    let page = |flags: &[&str], code| {
        let export = world.vouchsafe(&[&["audit", "export", "--format", "html"], flags].concat());
        export.exits(code).stdout.clone()
    };
    page(&[], 0).has("No policy was checked").lacks("\"banner good\"");
    page(&["--policy", "default"], 0).has("\"banner good\"");
    let failed = page(&["--policy", "ci"], 4);
    failed.has("\"banner bad\"").has("wider than assisted").has("<svg");
    assert!(failed.find("max_profile") < failed.find("<h2"));
    ["Policy", "Providers", "Witnesses"].iter().for_each(|it| _ = failed.has(&format!("<h2>{it}")));
}

#[test]
fn installed_packages_are_not_watched_so_a_command_may_have_read_them() {
    let world = with_customers();
    world.write("customers/node_modules/a/licence", "x");
    world.turn(ASSISTED, [bash("true")]).exits(0);
    assert_eq!(findings(&world, "deny = ['read:customers/']", &[]), ["undetermined deny"]);
    // A bare name is denied at any depth, among packages too.
    assert_eq!(findings(&world, "deny = ['read:src/']", &[]), ["undetermined deny"]);
    assert!(findings(&world, "deny = ['read:src/lib/']", &[]).is_empty());
}

#[test]
fn a_rule_holds_from_the_checkouts_top_and_through_a_link() {
    let mut world = with_customers();
    world.sh("ln -s customers people");
    world.work.push("customers");
    world.turn(ASSISTED, [read("list.csv")]).exits(0);
    for rule in ["customers/list.csv", "customers/", "people/"] {
        assert_eq!(
            findings(&world, &format!("deny = ['read:{rule}']"), &[]),
            ["breach deny"],
            "{rule}"
        );
    }
    assert!(findings(&world, "deny = ['read:src/']", &[]).is_empty());
}

#[test]
fn a_source_that_was_trusted_in_part_is_a_breach_and_an_attached_one_is_not() {
    let policy = "untrusted_sources = ['customers']";
    let world = with_customers();
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("See @customers/list.csv now").shows("Done.").idles();
    terminal.quit();
    world.model.heard().has("heron");
    assert!(findings(&world, policy, &[]).is_empty());
    let own = format!("{policy}\ntrusted = ['customers/list.csv']");
    world.write(world.state.join("policy.toml"), own);
    world.turn(ASSISTED, [read("customers/list.csv")]).exits(0);
    assert_eq!(findings(&world, policy, &[]), ["breach untrusted_sources"]);
}

#[test]
fn findings_that_differ_only_in_their_session_are_shown_as_one() {
    let world = World::new();
    (0..3).for_each(|_| _ = world.turn(FULL_ACCESS, []).exits(0));
    let said = world.vouchsafe(&["audit", "check", "--all", "--policy", "ci"]);
    said.exits(4).stdout.has("3 breaches").has("(3 times, in 3 sessions)");
    assert_eq!(said.stdout.matches("max_profile").count(), 1);
}

#[test]
fn a_job_is_judged_by_its_changes_and_a_killed_command_cannot_be() {
    let world = World::new();
    let script =
        [background("touch made; sleep 300"), bash("until [ -e made ]; do sleep .01; done")];
    world.turn(ASSISTED, script).exits(0);
    assert!(findings(&world, "deny = ['write:other']", &[]).is_empty());
    assert_eq!(findings(&world, "deny = ['write:made']", &[]), ["breach deny"]);

    let turn = Process::start(&mut world.headless(ASSISTED, [bash("touch other; sleep 300")]));
    eventually("the command starts", || world.has("other"));
    turn.signal(rustix::process::Signal::KILL);
    drop(turn.finish());
    assert_eq!(findings(&world, "deny = ['write:other']", &[]), ["undetermined deny"]);
}

#[test]
fn a_granted_port_in_the_landlock_tier_may_have_been_reached() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let grant = format!("net:localhost:{}", listener.local_addr().unwrap().port());
    let flags = [ASSISTED, &["--sandbox", "landlock", "--grant", &grant]].concat();
    world.turn(&flags, [bash("true")]).exits(0);
    assert_eq!(findings(&world, "hosts = []", &[]), ["undetermined hosts"]);
    assert_eq!(findings(&world, "deny = ['net']", &[]), ["undetermined deny"]);
    assert!(findings(&world, "hosts = ['localhost']", &[]).is_empty());
}

#[test]
fn a_write_counts_in_gits_directory_and_when_it_is_taken_back() {
    for (line, policy) in [
        ("git tag v1", "deny = ['write']"),
        ("git commit -q --allow-empty -m two", "deny = ['write:.git/']"),
        (
            "cp README.md /tmp/old; echo 1 >>README.md; cp /tmp/old README.md",
            "deny = ['write:README.md']",
        ),
        ("mkdir migrations; echo 1 >migrations/1; rm -r migrations", "deny = ['write:migrations']"),
    ] {
        let world = World::new();
        world.turn(ASSISTED, [bash("true <>README.md; git status; git log")]).exits(0);
        assert!(findings(&world, policy, &[]).is_empty(), "{policy}");
        world.turn(ASSISTED, [bash(line)]).exits(0);
        assert_eq!(findings(&world, policy, &[]), ["breach deny"], "{line}");
    }
}

#[test]
fn a_file_is_followed_to_the_names_that_it_had() {
    let world = with_customers();
    world.sh("git add customers src; git commit -qm two");
    world.turn(ASSISTED, [read("customers/list.csv")]).exits(0);
    let ask = |path: &str| world.vouchsafe(&["audit", "export", "--all", "--json", "--path", path]);
    world.sh("git mv customers clients; git mv src lib; git commit -qm three; git mv clients/list.csv people.csv");
    ask("people.csv").stderr.has("may have gone");
    ask("clients").stderr.has("may have gone");
    ask("lib").stderr.has("No row shows");
    ask("*.csv").exits(2).stderr.has("no pattern");
    world
        .vouchsafe(&["audit", "export", "--json", "--path=lib"])
        .stderr
        .has("Only the latest session");
}

#[test]
fn a_hard_link_to_a_denied_file_is_not_read() {
    let world = with_customers();
    world.sh("ln customers/list.csv other.csv");
    let script = || [read("other.csv"), grep("heron", "other.csv")];
    world.turn(ASSISTED, script()).results[0].has("heron");
    world.write(world.state.join("policy.toml"), "deny = ['read:customers/']");
    let turn = world.turn(ASSISTED, script());
    turn.results.iter().for_each(|it| _ = it.lacks("heron"));
}

#[test]
fn a_write_among_packages_or_in_a_cache_is_no_pass() {
    let world = World::new();
    world.write(".gitignore", "node_modules\n");
    world.write("node_modules/left/index.js", "old\n");
    world.turn(ASSISTED, [bash("echo new >node_modules/left/index.js")]).exits(0);
    let rules: [(&str, &[&str]); 7] = [
        ("write:node_modules/", &["breach deny"]),
        ("write:node_modules/left/", &["breach deny"]),
        ("write:*.js", &["breach deny"]),
        ("write:node_modules/right/", &[]),
        ("write:*.pem", &[]),
        ("read:*.js", &["undetermined deny"]),
        ("write:src/lib/", &[]),
    ];
    for (rule, expected) in rules {
        assert_eq!(findings(&world, &format!("deny = ['{rule}']"), &[]), expected, "{rule}");
    }
    world.write(".gitignore", "__pycache__\n");
    let caches =
        "for n in $(seq 120); do mkdir -p $n/__pycache__; touch $n/__pycache__/m.pyc; done";
    world.turn(ASSISTED, [bash(caches)]).exits(0);
    assert_eq!(findings(&world, "deny = ['write:*.lock', 'write:src/lib/']", &[]), [""; 0]);
    assert_eq!(findings(&world, "deny = ['write:*.pyc']", &[]), ["breach deny"]);
    world.turn(ASSISTED, [bash("touch 7/__pycache__/a.lock; rm 7/__pycache__/a.lock")]).exits(0);
    assert_eq!(findings(&world, "deny = ['write:*.lock']", &[]), ["breach deny"]);

    world.turn(ASSISTED, [bash("cd 7/__pycache__; seq 20001 | xargs touch")]).exits(0);
    assert_eq!(
        findings(&world, "deny = ['write:*.pem', 'write:src/lib/']", &[]),
        ["undetermined deny"]
    );
}

#[test]
fn a_bundle_that_leaves_out_a_session_gives_no_clean_answer() {
    let world = with_customers();
    world
        .turn(ASSISTED, [read("customers/list.csv"), write("new.py", "by_the_agent = 1\n")])
        .exits(0);
    world.turn(ASSISTED, []).exits(0);
    world.vouchsafe(&["audit", "export", "--include-content", "-o", "../one.tar"]).exits(0);
    let key = world.public_key();
    let bundle = ["--bundle", "../one.tar", "--key", &key];
    let of_bundle = |args: &[&str]| world.vouchsafe(&[&["audit"], args, &bundle].concat());
    let policy = "deny = ['read:customers/']";
    assert_eq!(findings(&world, policy, &bundle), ["undetermined record"]);
    let id = super::witness::latest(&world);
    assert!(findings(&world, policy, &[&bundle[..], &["--session", &id]].concat()).is_empty());
    of_bundle(&["export", "--format=jsonl", "--path=customers"]).stderr.has("leaves out 1 session");
    assert_eq!(of_bundle(&["blame", "new.py", "--json"]).json()["gaps"][0]["why"], "damaged");
    world
        .vouchsafe(&["audit", "check", "--policy", "../standard.toml"])
        .stdout
        .has("Only the latest");

    world.sh("cat ../one.tar ../one.tar >../two; mv ../two ../one.tar");
    of_bundle(&["verify"]).exits(4).stdout.has("something follows its end");
}

#[test]
fn a_command_outside_the_sandbox_leaves_rules_on_files_and_hosts_undetermined() {
    let world = with_customers();
    let mut terminal = world.terminal(&["--trust"], []);
    terminal.enter("!cat customers/list.csv").shows("heron");
    terminal.quit();
    assert_eq!(findings(&world, "deny = ['read:customers/']", &[]), ["undetermined deny"]);
    assert_eq!(findings(&world, "hosts = ['a.invalid']", &[]), ["undetermined hosts"]);
    assert_eq!(findings(&world, "max_profile = 'assisted'", &[]), [""; 0]);
}

#[test]
fn a_period_takes_the_sessions_at_work_in_it_and_needs_a_bundle_that_covers_it() {
    let world = World::new();
    let now = || jiff::Timestamp::now().to_string();
    let policy = "max_profile = 'manual'";
    world.turn(ASSISTED, []).exits(0);
    let rollout = now();
    world.turn(&[], []).exits(0);
    assert_eq!(findings(&world, policy, &["--all"]), ["breach max_profile"]);
    assert_eq!(findings(&world, policy, &["--all", "--until", &rollout]), ["breach max_profile"]);
    assert_eq!(findings(&world, policy, &["--all", "--since", &rollout]), [""; 0]);

    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(0);
    let key = world.public_key();
    let of_bundle = |since: &str| {
        findings(&world, policy, &["--bundle", "../all.tar", "--key", &key, "--since", since])
    };
    assert_eq!(of_bundle(&rollout), [""; 0]);
    assert_eq!(of_bundle(&now()), ["undetermined record"; 2]);
    assert_eq!(findings(&world, policy, &["--all", "--since", &now()]), ["undetermined record"]);
    let check = ["audit", "check", "--policy", "default", "--all", "--since", &rollout];
    world.vouchsafe(&check).stdout.has("leaves out 1 session");
}

#[test]
fn a_relative_rule_is_in_doubt_for_another_project_that_was_in_reach() {
    let policy = "deny = ['read:data/customers/', 'write:db/migrations/']";
    let places: [(_, _, &[&str]); 4] = [
        ("rm -rf .git", "shop", &[]),
        ("echo shop >.gitignore", "shop", &[]),
        (":", "../shop", &["--add-dir=../shop"]),
        (":", "../shop", &["--grant=write:../shop"]),
    ];
    for (set_up, shop, flags) in places {
        let commit = "mkdir -p db/migrations; touch db/migrations/1; git add .; git commit -qm two";
        let ways = [
            (read(&format!("{shop}/data/customers/list.csv")), Some("./data/customers")),
            (bash(&format!("cat {shop}/data/*/*")), Some("data/customers")),
            (bash(&format!("git -C {shop} show")), Some("data/customers")),
            (write(&format!("{shop}/db/migrations/1.sql"), "x"), Some("db/migrations")),
            (bash(&format!("cd {shop}; {commit}; rm -r db")), Some("db/migrations")),
            (bash("cat README.md; git log; true"), None),
        ];
        for (number, (reply, path)) in ways.into_iter().enumerate() {
            let world = World::new();
            world.write(format!("{shop}/data/customers/list.csv"), "heron");
            world.sh(&format!("{set_up}; cd {shop}; git init -q; git add .; git commit -qm one"));
            world.write(world.state.join("policy.toml"), policy);
            world.turn(&[ASSISTED, flags].concat(), [reply]).exits(0);
            let found = findings(&world, policy, &[]);
            assert_eq!(found.is_empty(), path.is_none(), "{set_up} {flags:?}, way {number}");
            assert!(found.iter().all(|it| it == "undetermined deny"), "{found:?}");
            if let Some(path) = path {
                world.vouchsafe(&["audit", "export", "--json", "--path", path]).stdout.has("shop");
            }
            world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
            assert!(!findings(&world, policy, &[]).is_empty(), "{set_up} {flags:?}, way {number}");
        }
    }
}

#[test]
fn and_for_another_repositorys_worktree_but_not_for_a_submodule() {
    let policy = "deny = ['read:data/customers/']";
    let submodule = "git -c protocol.file.allow=always submodule -q add ../shop inner";
    for (set_up, findings_due) in
        [(r#"git -C ../shop worktree add -q "$PWD/inner""#, 1), (submodule, 0)]
    {
        let world = World::new();
        world.write("../shop/data/customers/list.csv", "heron");
        world.sh(&format!("(cd ../shop; git init -q; git add .; git commit -qm one); {set_up}"));
        world.write(world.state.join("policy.toml"), policy);
        world.turn(ASSISTED, [bash("cat inner/data/customers/*")]).results[0].has("heron");
        assert_eq!(findings(&world, policy, &[]).len(), findings_due, "{set_up}");
    }
}

#[test]
fn and_for_a_file_of_one_that_is_granted_alone_but_not_for_a_directory_that_both_lie_in() {
    let world = World::new();
    let above = world.home.iter().nth(2).unwrap().to_str().unwrap();
    let policy = format!("deny = ['read:data/customers/', 'read:{above}/']");
    world.write(world.state.join("policy.toml"), &policy);
    for (file, is_in_doubt) in [("../shop/data/customers/list.csv", true), ("../shop/a.txt", false)]
    {
        world.write(file, "heron");
        let grant = format!("--grant=read:{file}");
        let turn = world.turn(&[ASSISTED, &[&grant]].concat(), [bash(&format!("cat {file}"))]);
        turn.exits(0).results[0].has("heron");
        assert_eq!(findings(&world, &policy, &[]).len(), usize::from(is_in_doubt), "{file}");
    }
}

#[test]
fn a_rule_that_was_in_force_is_in_doubt_for_a_version_committed_out_of_its_sight() {
    let policy = "deny = ['write:./README.md']";
    for (file, expected) in [("README.md", &["undetermined deny"][..]), ("other.md", &[])] {
        let world = World::new();
        world.write(world.state.join("policy.toml"), policy);
        let script = format!(
            "git worktree add -qb topic /tmp/tree; cd /tmp/tree; echo more >>{file}; git add .; git commit -qm two"
        );
        world.turn(ASSISTED, [bash(&script)]).exits(0);
        assert_eq!(findings(&world, policy, &[]), expected);
    }
}

#[test]
fn a_rule_that_a_grant_lifted_from_gits_history_is_in_doubt() {
    let policy = "deny = ['read:customers/']";
    for grant in [&[][..], &["--grant=read:.git/objects"]] {
        let world = with_customers();
        world.sh("git add customers; git commit -qm two");
        world.write(world.state.join("policy.toml"), policy);
        let turn =
            world.turn(&[ASSISTED, grant].concat(), [bash("git show HEAD:customers/list.csv")]);
        let was_shown = turn.results[0].contains("heron");
        assert_eq!(was_shown, !grant.is_empty());
        let expected = Vec::from_iter(was_shown.then_some("undetermined deny"));
        assert_eq!(findings(&world, policy, &[]), expected);
    }
}

#[test]
fn a_rule_on_a_host_is_in_doubt_once_a_command_has_run_outside_the_sandbox() {
    let world = World::new();
    let policy = "deny = ['net:paste.invalid']";
    world.turn(ASSISTED, [bash("true")]).exits(0);
    assert_eq!(findings(&world, policy, &[]), [""; 0]);
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("!echo $((6 * 7))").shows("42").idles();
    terminal.quit();
    assert_eq!(findings(&world, policy, &[]), ["undetermined deny"]);
}

#[test]
fn a_bundle_finds_a_file_that_was_read_from_above_its_checkout_and_none_that_a_rule_hid() {
    let verdict = |world: &World| {
        world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(0);
        let bundle = ["--bundle", "../all.tar", "--key", &world.public_key()];
        let export = ["audit", "export", "--json", "--path", "customers/list.csv"];
        let said = world.vouchsafe(&[&export[..], &bundle].concat()).stderr;
        world.sh("rm ../all.tar");
        said
    };
    let above = World::new();
    above.sh("rm -rf .git; git init -q shop; mkdir shop/customers; touch shop/customers/list.csv");
    above.turn(ASSISTED, [read("README.md")]).exits(0);
    verdict(&above).has("No row");
    above.turn(ASSISTED, [read("shop/customers/list.csv")]).exits(0);
    verdict(&above).has("may have gone");

    let world = with_customers();
    let rule = world.write(world.state.join("policy.toml"), "deny = ['read:customers/']");
    world.turn(ASSISTED, [bash("echo hi")]).exits(0);
    verdict(&world).has("No row");
    std::fs::remove_file(rule).unwrap();
    world.turn(ASSISTED, [bash("echo hi")]).exits(0);
    verdict(&world).has("may have gone");
}

#[test]
fn a_command_may_have_read_a_file_that_is_granted_by_itself_and_the_persons_settings() {
    let world = World::new();
    world.sh("mkdir ~/ext; echo heron | tee ~/ext/data.csv ~/ext/other.csv; git config --global alias.l log");
    world
        .turn(&[ASSISTED, &["--grant=read:~/ext/data.csv"]].concat(), [bash("cat ../ext/data.csv")])
        .exits(0);
    assert_eq!(findings(&world, "deny = ['read:~/ext/']", &[]), ["undetermined deny"]);
    for (file, verdict) in [
        ("~/ext/data.csv", "may have gone"),
        ("~/.gitconfig", "may have gone"),
        ("~/ext/other.csv", "No row"),
    ] {
        world
            .vouchsafe(&["audit", "export", "--all", "--json", "--path", file])
            .stderr
            .has(verdict);
    }
    // A bundle without content does not say what was in sight.
    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(0);
    let bundle = ["--bundle", "../all.tar", "--key", &world.public_key()];
    let export = ["audit", "export", "--json", "--path", "~/.gitconfig"];
    world.vouchsafe(&[&export[..], &bundle].concat()).stderr.has("may have gone");
}

#[test]
fn a_file_is_followed_into_a_commands_copy() {
    let world = with_customers();
    world.vouchsafe(&["run", "--trust", "--", "cp", "customers/list.csv", "scratch"]).exits(0);
    let export =
        || world.vouchsafe(&["audit", "export", "--all", "--json", "--path", "customers/list.csv"]);
    export().stderr.has("No row");
    world.turn(ASSISTED, [read("scratch")]).exits(0);
    export().stderr.has("may have gone");
}

#[test]
fn making_a_sessions_worktree_breaks_no_rule_on_writing() {
    let world = with_customers();
    world.sh("git add customers; git commit -qm two");
    world.turn(&[ASSISTED, &["--worktree"]].concat(), [read("README.md")]).exits(0);
    assert_eq!(findings(&world, "deny = ['write:customers/']", &["--all"]), [""; 0]);
}
