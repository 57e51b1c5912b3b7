//! What an auditor learns of the administrator's policy.

use std::collections::BTreeSet;
use std::net::TcpListener;

use super::*;

fn standard(providers: &[&World]) -> String {
    let providers: Vec<_> = providers.iter().map(|it| it.model.host()).collect();
    format!(
        "max_profile = 'assisted'\nsandbox = 'full'\nuntrusted = 'quarantine'\nerasure = false
        require_witness = '1s'\nproviders = {providers:?}\nhosts = ['pkg.invalid']
        deny = ['read:customers/']\nask = ['write:migrations/']\nuntrusted_sources = ['vendor']"
    )
}

#[test]
fn of_three_machines_the_one_that_breaks_each_key_has_exactly_those_findings() {
    let [mut first, mut second, rogue, auditor] = [(); 4].map(|()| World::new());
    let admins = [Admin::of(&mut first), Admin::of(&mut second)];
    let policy = standard(&[&first, &second]);
    auditor.write("policy.toml", &policy);
    auditor.write("inbox/README", "");
    let heads = auditor.write("heads/README", "").with_file_name("");
    let work = || [read("customers/list.csv"), read("vendor/lib.c"), write("migrations/1", "x")];
    for world in [&first, &second, &rogue] {
        world.write("customers/list.csv", "heron\n");
        world.write("vendor/lib.c", "int heron;\n");
    }
    for (world, admin) in [&first, &second].into_iter().zip(&admins) {
        admin.put(POLICY, &policy);
        admin.put(SETTINGS, &format!("[witness]\ndirectory = {heads:?}"));
        world.turn(ASSISTED, work()).exits(3);
        world.turn(ASSISTED, [write("a", "x")]).exits(0);
    }
    first.turn(FULL_ACCESS, []).exits(2);

    let site = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let grant = format!("net:{site}");
    let flags = [FULL_ACCESS, &["--sandbox", "landlock"]].concat();
    let fetch = call("fetch", json!({ "url": format!("http://{site}/") }));
    rogue.turn(&flags, work().into_iter().chain([bash("true")])).exits(0);
    rogue.turn(&["--trust", "--grant", &grant], [fetch]).exits(0);
    rogue.turn(&[], [read("README.md")]).exits(0);
    rogue.vouchsafe(&["audit", "erase", "--yes"]).exits(0);

    let mut roster = String::new();
    for (world, name) in [(&first, "first"), (&second, "second"), (&rogue, "rogue")] {
        let key = world.public_key();
        roster += &format!("{key} {name}\n");
        let file = auditor.work.join(format!("inbox/{name}.tar")).display().to_string();
        world.vouchsafe(&["audit", "export", "--all", "--include-content", "-o", &file]).exits(0);
    }
    let check = |roster: &str| {
        auditor.write("roster", roster);
        let words = "audit check --json --policy policy.toml --require-managed \
            --bundle inbox --roster roster --witness heads";
        auditor.vouchsafe(&Vec::from_iter(words.split(' ')))
    };
    eventually("the witness is overdue", || check(&roster).stdout.contains("no witness has seen"));
    let verdict = check(&roster).exits(4).json();
    let findings = verdict["findings"].as_array().unwrap();
    findings.iter().for_each(|it| assert_fields(it, json!({"machine": "rogue", "kind": "breach"})));
    let keys: BTreeSet<_> = findings.iter().map(|it| it["key"].as_str().unwrap()).collect();
    let expected = "ask deny erasure hosts managed max_profile providers require_witness sandbox \
        untrusted untrusted_sources";
    assert_eq!(keys, expected.split(' ').collect());
    verdict["refusedLaunches"]["first"][0]["why"].as_str().unwrap().has("max_profile");

    fs::remove_file(auditor.work.join("inbox/rogue.tar")).unwrap();
    check(&roster).exits(4).stdout.has("rogue sent no bundle");
    let honest: Vec<_> = roster.lines().take(2).collect();
    assert_fields(
        &check(&honest.join("\n")).exits(0).json(),
        json!({"passed": true, "sessions": 4}),
    );
}

#[test]
fn a_managed_policy_that_differs_fails_only_where_it_is_required() {
    managed(|world, admin| {
        let policy = "max_profile = 'assisted'\ndeny = ['shell', 'read:a/b', 'read:linked']";
        world.sh("ln -s target linked");
        world.write("../policy.toml", format!("# The same.\r\n{policy}"));
        let check = |more: &[&str]| {
            world.vouchsafe(&[&["audit", "check", "--policy", "../policy.toml"], more].concat())
        };
        admin.put(POLICY, policy);
        world.turn(ASSISTED, []).exits(0);
        check(&["--require-managed"]).exits(0);
        world.write("src/a", "");
        let mut beneath = world.headless(ASSISTED, []);
        Process::start(beneath.current_dir(world.work.join("src"))).finish().exits(0);
        check(&["--require-managed", "--all"]).exits(0);
        world.vouchsafe(&["status"]).exits(0).stdout.has(POLICY).has("deny shell");

        admin.put(POLICY, "max_profile = 'assisted'");
        world.turn(&["--continue"], []).exits(0);
        check(&[]).exits(0);
        check(&["--require-managed"]).exits(4).stdout.has("was different: no `deny shell`");
        admin.withdraw();
        world.turn(ASSISTED, []).exits(0);
        check(&["--require-managed"]).exits(4).stdout.has("no managed policy");
        assert_eq!(world.view("status")["managedPolicy"], Value::Null);
    });
}

#[test]
fn each_kind_of_refused_launch_is_in_the_ledger() {
    managed(|world, admin| {
        world.turn(&[], []).exits(0);
        let refused = || {
            let all = world.vouchsafe(&["audit", "verify", "--all", "--json"]).exits(0).json();
            all["refusedLaunches"].as_array().unwrap().clone()
        };
        world.turn(&["--no-such-flag"], []).exits(2);
        assert!(refused().is_empty());
        let refusals: [(&str, &[&str], &str); 4] = [
            ("max_profile = 'manual'", FULL_ACCESS, "max_profile"),
            ("providers = ['llm.invalid']", &[], "providers"),
            ("hosts = []", &["--grant", "net:pkg.invalid"], "hosts"),
            ("nonsense", &[], POLICY),
        ];
        for (number, (policy, flags, why)) in refusals.into_iter().enumerate() {
            admin.put(POLICY, policy);
            world.turn(flags, []).exits(2);
            admin.withdraw();
            let all = refused();
            assert_eq!(all.len(), number + 1, "{policy}");
            all[number]["why"].as_str().unwrap().has(why);
        }
    });
}
