//! What ties a journal to its machine: the ledger's closing heads, the user, and inherited grants.

use super::witness::{latest, testimony, watched};
use crate::harness::*;

#[test]
fn an_older_journal_and_head_put_back_fail_here_and_in_a_bundle() {
    let world = World::new();
    world.turn(&[], []).exits(0);
    world.sh(r#"cp -a "$VOUCHSAFE_HOME" ../earlier"#);
    world.turn(&["--continue"], []).exits(0);
    world.vouchsafe(&["audit", "verify"]).exits(0);
    world.sh(r#"cp -a ../earlier/sessions "$VOUCHSAFE_HOME"
        cp -a ../earlier/heads/*.json "$VOUCHSAFE_HOME/heads""#);
    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(4);
    let key = world.public_key();
    for scope in [&[][..], &["--all"], &["--bundle", "../all.tar", "--key", &key]] {
        let audit = |words: &[&str]| world.vouchsafe(&[&["audit"], words, scope].concat());
        audit(&["verify", "--json"]).exits(4).stdout.has("rolledBack");
        audit(&["replay"]).exits(4).stdout.lacks("0 failed");
        audit(&["export", "--format", "html"]).exits(4).stdout.has("FAILED\nhead");
        audit(&["check", "--policy", "default"]).exits(4);
    }
    for scope in [&[][..], &["--bundle", "../all.tar", "--key", &key]] {
        let activity = world.vouchsafe(&[&["activity", "--json"], scope].concat());
        assert_eq!(activity.exits(4).json()["complete"], false);
    }
    for flags in [&["--continue"][..], &["--continue", "--fork"]] {
        world.turn(flags, []).exits(4).stderr.has("an older journal was put back");
    }
    // Going on from there with the ledger set aside, past its record, does not cover it up.
    world.sh(r#"mv "$VOUCHSAFE_HOME/ledger" "$VOUCHSAFE_HOME/heads/.ledger.json" .."#);
    world.turn(&["--continue"], [read("README.md"), read("README.md")]).exits(0);
    world.sh(r#"rm -r "$VOUCHSAFE_HOME/ledger"; mv ../ledger "$VOUCHSAFE_HOME"; mv ../.ledger.json "$VOUCHSAFE_HOME/heads""#);
    world.vouchsafe(&["audit", "verify", "--all", "--json"]).exits(4).stdout.has("rolledBack");
}

#[test]
fn the_user_is_the_uids_whatever_the_environment_says() {
    as_each_user(|mut world| {
        world.env.extend([("USER", "someone-else".into()), ("LOGNAME", "someone-else".into())]);
        world.turn(&[], []).exits(0);
        let rows = world.vouchsafe(&["audit", "export", "--json"]).exits(0).events();
        assert_eq!(rows[0]["user"], world.sh(r#"echo "$(id -un) (uid $(id -u))""#).trim());
    });
}

#[test]
fn a_machine_that_went_on_working_after_its_export_passes_the_witness() {
    let world = World::new();
    let heads = watched(&world);
    world.turn(&[], []).exits(0);
    let continued = latest(&world);
    world.vouchsafe(&["audit", "export", "--all", "-o", "../all.tar"]).exits(0);
    world.turn(&["--continue"], []).exits(0);
    world.turn(&[], []).exits(0);
    let found =
        testimony(&world, &heads, &["--bundle", "../all.tar", "--key", &world.public_key()], 0);
    let mut later = [continued, latest(&world)];
    later.sort();
    assert_fields(&found, json!({"findings": [], "afterExport": later}));
}

#[test]
fn a_kept_grant_is_followed_to_its_keystroke_and_a_forged_one_is_found() {
    let world = World::new();
    let mut terminal = world.terminal(&["--trust"], [bash("touch a")]);
    terminal.enter("Go.").answer("touch a", "V").shows("Done.").idles();
    terminal.quit();
    let source = latest(&world);
    world.turn(&["--trust"], [bash("touch a")]).exits(0);
    let replay = world.vouchsafe(&["audit", "replay", "--json"]).exits(0).json();
    assert_eq!(replay["sources"][0]["source"]["sessionId"], source);
    let page = world.vouchsafe(&["audit", "export", "--all", "--format", "html"]);
    page.exits(0).stdout.has("pressed V: yes, and run this exact command unasked");

    // A bundle of the heir alone cannot show it either way.
    world.vouchsafe(&["audit", "export", "-o", "../one.tar"]).exits(0);
    let bundle = ["--bundle", "../one.tar", "--key", &world.public_key()];
    world.vouchsafe(&[&["audit", "replay"], &bundle[..]].concat()).stdout.has("not at hand");
    world.vouchsafe(&[&["audit", "check", "--policy", "default"], &bundle[..]].concat()).exits(4);

    world.sh(r#"sed -i 's/touch a/touch b/' "$VOUCHSAFE_HOME"/workspaces/*/kept.json"#);
    world.turn(&["--trust"], []).exits(0);
    let replay = world.vouchsafe(&["audit", "replay", "--json"]).exits(4).json();
    assert_eq!(replay["findings"][0]["problem"], "untracedGrant");
}
