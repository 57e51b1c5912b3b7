//! Marketplaces.

use super::git::GitServer;
use crate::harness::*;

impl World {
    /// Each entry is a name, a source and further keys.
    fn index(&self, name: &str, entries: &[(&str, &str, &str)]) -> &Self {
        let entry = |(name, source, more): &(_, _, _)| {
            format!("[[plugin]]\r\nname = '{name}'\r\nsource = '{source}'\r\n{more}\r\n")
        };
        let entries: String = entries.iter().map(entry).collect();
        self.write(format!("../{name}/marketplace.toml"), format!("name = '{name}'\r\n{entries}"));
        self
    }
}

#[test]
fn a_marketplace_is_added_searched_refreshed_and_removed() {
    let world = World::new();
    world.plugin("tidy").sh("mkdir -p ~/shop/all; mv ~/tidy ~/shop/all");
    world.index("shop", &[("tidy", "./all/tidy", "description = 'Sorts Imports'")]).commit("shop");
    world.plugins("install tidy").exits(2).stderr.has("No marketplace lists tidy");
    world.plugins("marketplace add ../shop#main").exits(0).stdout.has("It lists 1 plugin.");
    world.plugins("search imports SORTS").exits(0).stdout.has("tidy@shop");
    world.plugins("search exports").exits(0).stdout.lacks("tidy");
    world.plugins("install tidy --yes").exits(0).stdout.has("listed by shop");

    let wrong = format!("digest = '{}'", "0".repeat(64));
    world.index("shop", &[("tidy", "all/tidy", &wrong), ("other", "all/tidy", "")]).commit("shop");
    world.plugins("update").exits(0).stdout.has("up to date");
    world.plugins("marketplace refresh").exits(0).stdout.has("It lists 2 plugins.");
    world.plugins("update --yes").exits(1).stderr.has("its marketplace lists 0000");
    world.plugins("install other --yes").exits(1).stderr.has("calls itself tidy");

    world.index("stall", &[("tidy", "tidy", "")]).plugins("marketplace add ../stall").exits(0);
    world.plugins("install tidy").exits(2).stderr.has("tidy@shop or tidy@stall");
    world.plugins("marketplace remove shop").exits(0);
    world.plugins("marketplace").exits(0).stdout.has("stall").lacks("shop");
    assert_eq!(world.installed()[0]["state"], "loaded");
    world.plugin_journals_replay();
}

#[test]
fn an_index_leads_to_no_path_outside_itself_and_to_no_host_unasked() {
    let mut world = World::new();
    world.plugin("tidy").commit("tidy");
    let (near, far) = (GitServer::start(&world), GitServer::as_proxy(&mut world));
    let path = world.home.join("tidy").display().to_string();
    let (file, local) = (format!("file://{path}"), format!("http://127.0.0.1:{}/tidy", near.port));
    for (source, code, why) in [
        ("../tidy", 2, "No marketplace lists"),
        (&*path, 2, "No marketplace lists"),
        (&*file, 2, "No marketplace lists"),
        ("link", 2, "a link leads it elsewhere"),
        (&*local, 1, "local-address"),
        ("http://far.invalid/tidy", 3, "--grant net:far.invalid:80"),
    ] {
        world.index("shop", &[("tidy", source, "")]).sh("ln -sfn ../tidy ~/shop/link");
        world.plugins("marketplace add ../shop").exits(0);
        world.plugins("install tidy@shop --yes").exits(code).stderr.has(why);
    }
    assert_eq!(near.heard() + &far.heard(), "");
    world.plugins("install tidy@shop --yes --grant net:far.invalid").exits(0);
    world.plugins("update").exits(0).stdout.has("up to date");
    world.plugin_journals_replay();
}
