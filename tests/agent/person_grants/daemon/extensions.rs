//! Plugins, hooks and tools across the socket, for the owner and for an observer.

use super::*;

#[test]
fn the_owner_manages_extensions_and_an_observer_can_only_look_at_them() {
    let world = World::new();
    let _daemon = world.daemon();
    world.write("tidy/plugin.toml", "name = 'tidy'\n");
    world
        .write("tidy/hooks.toml", "[[hook]]\nname = 'h'\nevent = 'after-turn'\ncommand = 'true'\n");
    let owner = world.attach(ASSISTED, []);
    owner.enter("/plugins install ./tidy").answer("Install plugin tidy?", "y");
    owner
        .shows("Plugin tidy is installed")
        .idles()
        .enter("/tools disable fetch")
        .shows("fetch: disabled");

    let observer = join(&world, &["--observe"]);
    observer.shows("observing");
    for (looks, sees) in [
        ("/hooks", "Runs: true"),
        ("/plugins list", "loaded"),
        ("/extensions config", "is told:"),
        ("/tools inspect bash", "Parameters"),
        ("/jobs", "No jobs."),
        ("/keepwarm", "Keep warm off"),
        ("/vouch", "No vouched commands"),
    ] {
        observer.enter(looks).shows(sees);
    }
    let acts = [
        "/tools enable fetch", "/plugins remove tidy", "/hooks revoke h", "/mcp stop",
        "/jobs stop", "/keepwarm auto", "/side status of this?", "/vouch list", "/budget 1",
    ];
    let before = observer.count("This terminal only observes");
    for (done, act) in acts.into_iter().enumerate() {
        observer.enter(act).shows_times("This terminal only observes", before + done + 1);
    }
    world.vouchsafe(&["audit", "replay"]).exits(0);
}
