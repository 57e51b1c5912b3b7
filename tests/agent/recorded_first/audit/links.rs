//! Rules that are written through symbolic links, in `audit check`.

use super::check::{findings, with_customers};
use crate::harness::*;

/// The flags that check a bundle of all its sessions, with the links gone that were on the machine.
fn bundled(world: &World) -> Vec<String> {
    world
        .vouchsafe(&["audit", "export", "--all", "--include-content", "-o", "../all.tar"])
        .exits(0);
    world.sh("find .. -type l -delete");
    ["--bundle", "../all.tar", "--key", &world.public_key()].map(str::to_owned).into()
}

#[test]
fn a_rule_that_is_written_through_a_link_is_held_against_a_bundle() {
    let world = with_customers();
    world.sh(
        "ln -s customers clients; ln -s src code; ln -s work/customers ../crm; ln -s work ../app
        ln -s ../clients src/up; ln -s loop loop",
    );
    world.turn(ASSISTED, [read("customers/list.csv")]).exits(0);
    let flags = bundled(&world);
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    for (path, expected) in [
        ("./clients", &["breach deny"][..]),
        ("~/crm/*.csv", &["breach deny"]),
        ("~/app/clients", &["breach deny"]),
        ("./code/up", &["breach deny"]),
        ("./code", &[]),
        ("~/.ssh", &[]),
        ("~/app/code/main.c", &[]),
    ] {
        let policy = format!("deny = ['read:{path}']");
        assert_eq!(findings(&world, &policy, &flags), expected, "{path}");
        assert_eq!(findings(&world, &policy, &[]), expected, "{path}");
    }
    // It may be a link to anything.
    let distant = "deny = ['read:~/notes/project']";
    assert_eq!(findings(&world, distant, &flags), ["undetermined deny"]);
    assert!(findings(&world, distant, &[]).is_empty());
    let rows = world
        .vouchsafe(&[&["audit", "export", "--format=csv", "--path=clients"], &flags[..]].concat());
    rows.exits(0).stderr.has("went to");
}

#[test]
fn a_link_that_was_not_recorded_and_may_have_changed_is_no_pass_on_its_own_machine() {
    for change in ["rm crm", "ln -sfn ../work/src crm", "rm crm; mkdir crm", "rm -r ../deep"] {
        let world = with_customers();
        world.sh("mkdir ../deep; ln -s ../work/customers ../deep/crm; sleep .01");
        world.turn(ASSISTED, [read("customers/list.csv")]).exits(0);
        let policy = "deny = ['read:~/deep/crm']";
        assert_eq!(findings(&world, policy, &[]), ["breach deny"]);
        assert!(findings(&world, "deny = ['read:~/deep/other']", &[]).is_empty());
        world.sh(&format!("cd ../deep; {change}"));
        assert_eq!(findings(&world, policy, &[]), ["undetermined deny"], "{change}");
    }
}

#[test]
fn with_too_many_links_to_record_a_bundle_is_no_pass() {
    let world = with_customers();
    world.sh("mkdir farm; cd farm; ln -s $(seq -f ../src/%g 501) .");
    world.turn(ASSISTED, [read("src/main.c")]).exits(0);
    let policy = "deny = ['read:./customers/']";
    assert!(findings(&world, policy, &[]).is_empty());
    let flags = bundled(&world);
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    assert_eq!(findings(&world, policy, &flags), ["undetermined deny"]);
}

#[test]
fn each_launch_is_held_to_where_its_own_links_led() {
    for (file, expected) in [("src/main.c", &["breach deny"][..]), ("customers/list.csv", &[])] {
        let world = with_customers();
        world.sh("ln -s customers current");
        world.turn(ASSISTED, [read("README.md")]).exits(0);
        world.sh("ln -sfn src current");
        world.turn(&["--continue"], [read(file)]).exits(0);
        assert_eq!(findings(&world, "deny = ['read:current/**']", &[]), expected);
    }
}
