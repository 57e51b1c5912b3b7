//! `check` and `/check`.

use crate::harness::*;

fn states(check: &Value) -> Vec<String> {
    let probes = check["probes"].as_array().unwrap().iter();
    probes.map(|it| format!("{} {}", it["runtime"], it["state"]).replace('"', "")).collect()
}

#[test]
fn each_runtime_is_verified_missing_broken_or_too_old() {
    let mut world = World::new();
    world.write("pyproject.toml", "\u{feff}requires-python = \">=3.0\"\r\n");
    let first = world.view("check");
    assert_eq!(states(&first), ["python3 verified", "git verified"]);
    assert_eq!(first["overall"], "all-verified");
    assert_ne!(first["evidenceId"], world.view("check")["evidenceId"]);

    world.write("../bin/uv", "#!/bin/sh\nexit 3\n");
    world.write("../bin/poetry", "#!/bin/sh\nexec no-such-interpreter\n");
    world.sh("chmod +x ~/bin/*; touch uv.lock");
    world.env.insert("PATH", format!("{}/bin:/usr/bin:/bin", world.home.display()));
    assert_fields(&world.view("check"), json!({"overall": "unknown"}));
    world.sh("touch poetry.lock; echo 'requires-python = \">=99\"' >pyproject.toml");
    let check = world.view("check");
    assert_eq!(
        states(&check),
        ["python3 incompatible", "uv probe-failed", "poetry prerequisite-blocker", "git verified"]
    );
    assert_eq!(check["overall"], "blocked");
}

#[test]
fn a_runtime_in_the_home_directory_is_found_in_each_tier() {
    let mut world = World::new();
    world.write("../bin/uv", "#!/bin/sh\ncat \"$PWD/uv.lock\"\n");
    world.sh("chmod +x ~/bin/uv; echo uv 1.2 >uv.lock");
    world.env.insert("PATH", format!("{}/bin:/usr/bin:/bin", world.home.display()));
    for tier in TIERS {
        world.terminal(&[ASSISTED, tier].concat(), []).enter("/check").shows("verified 1.2");
    }
}

#[test]
fn a_probe_changes_nothing_and_taints_nothing() {
    let mut world = World::new();
    world.write("../bin/uv", "#!/bin/sh\ntouch made; touch ~/made; cat .env; echo uv 1.2\n");
    world.sh("chmod +x ~/bin/uv; touch uv.lock");
    world.env.insert("PATH", format!("{}/bin:/usr/bin:/bin", world.home.display()));
    let mut terminal = world.terminal(&["--no-trust"], []);
    terminal.enter("/check").shows("verified 1.2 (for uv.lock)");
    terminal.quit();
    let session = world.view("status");
    world.vouchsafe(&["check"]).exits(0).stdout.has("all-verified");
    assert_fields(
        &world.view("status"),
        json!({"tainted": false, "sessionId": session["sessionId"]}),
    );
    assert_eq!(world.sh(r#"find .. "$VOUCHSAFE_HOME" -name made"#), "");
    world.stored().lacks(DOTENV_SECRET);
    world.vouchsafe(&["run", "uv"]).exits(0);
    assert!(world.has("made"));
}
